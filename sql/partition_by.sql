-- Streaming tables with partition_by.
SET dlt.fill_on_define = off;  -- to see what a definition itself leaves
\set SHOW_CONTEXT never
CREATE ROLE regress_grocer;
CREATE ROLE regress_heir;
GRANT regress_heir TO regress_grocer;
CREATE SCHEMA shop AUTHORIZATION regress_grocer;
CREATE SCHEMA attic AUTHORIZATION regress_heir;
SET ROLE regress_grocer;
SET search_path = shop;

CREATE FUNCTION parts(parent regclass)
RETURNS TABLE (partition regclass, bound text, identity "char") LANGUAGE sql AS $$
    SELECT c.oid, pg_get_expr(c.relpartbound, c.oid), c.relreplident
    FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid
    WHERE i.inhparent = parent ORDER BY c.relname COLLATE "C" $$;
CREATE FUNCTION refresh(selector text, full_refresh boolean DEFAULT false)
RETURNS TABLE (dataset text, method text, inserted bigint, deleted bigint, dropped bigint)
LANGUAGE sql AS $$
    SELECT dataset, method, inserted, deleted, dropped FROM dlt.refresh(selector, full_refresh, allow_loss => full_refresh) $$;

-- Readers are defined before there is any partition.
CREATE TABLE raw (id int, store int, price numeric, note text);
SELECT dlt.create_streaming_table('prices', 'SELECT id, store, price FROM STREAM(raw)',
                                  partition_by => 'Store', comment => 'by store');
SELECT dlt.expect_or_quarantine('prices', 'positive', 'price > 0');
SELECT dlt.create_streaming_table('copy', 'SELECT id FROM STREAM(prices, skip_changes => true)');
SELECT dlt.create_streaming_table('audit', 'SELECT id, store, _change_type FROM CHANGES(prices)');
SELECT dlt.create_materialized_view('totals', 'SELECT store, sum(price) FROM prices GROUP BY 1');
SELECT dataset, comment, partition_by FROM dlt.datasets ORDER BY 1;
SELECT dlt.explain('prices');
SELECT * FROM refresh('shop');

-- Each value gets a partition, whose rows keep their order.  A rejected row makes none.
INSERT INTO raw VALUES (5, 2, 1), (4, 1, 2), (3, NULL, 3), (2, 2, 4), (1, -1, 5), (6, 9, -6);
SELECT * FROM refresh('shop');
SELECT * FROM parts('prices');
SELECT tableoid::regclass, * FROM prices;

-- Only the partitions that get rows are locked, and the table's readers are not blocked.
INSERT INTO raw VALUES (7, 2, 1), (8, 3, 1);
BEGIN;
SELECT * FROM refresh('prices');
SELECT relation::regclass, mode FROM pg_locks
WHERE pid = pg_backend_pid() AND relation::regclass::text LIKE 'prices%'
  AND (relation = 'prices'::regclass OR mode = 'RowExclusiveLock')
ORDER BY relation::regclass::text COLLATE "C", mode;
ROLLBACK;
SELECT * FROM refresh('shop');

-- Replay, DML and purge reach the readers.
SELECT dlt.drop_expectation('prices', 'positive');
SELECT dlt.replay('prices');
INSERT INTO prices VALUES (9, 1, 10);
INSERT INTO prices_3 VALUES (10, 3, 10);
INSERT INTO prices VALUES (11, 77, 10);
UPDATE prices SET price = 100 WHERE id = 7;
SELECT dlt.purge('prices', 'id IN (2, 3, 4)');
SELECT * FROM refresh('shop');
SELECT * FROM totals ORDER BY 1;
SELECT * FROM audit WHERE _change_type <> 'insert' ORDER BY 1;

-- A partition may be a source in its own right.
SELECT dlt.create_materialized_view('second', 'SELECT count(*) FROM prices_2');
SELECT * FROM refresh('second');
INSERT INTO raw VALUES (12, 2, 1);
SELECT * FROM refresh('prices');
SELECT * FROM refresh('second');
TABLE second;
SELECT dlt.drop('second');

-- Repeating changes nothing, with or without partition_by; it cannot be changed.
SELECT dlt.create_streaming_table('prices', partition_by => 'store');
SELECT dlt.create_streaming_table('prices', 'SELECT id, store, price, note FROM STREAM(raw)');
SELECT dlt.create_streaming_table('prices', partition_by => 'id', reset => true);
SELECT dlt.create_streaming_table('copy', partition_by => 'id');
SELECT dlt.create_materialized_view('prices', 'SELECT * FROM raw', reset => true);
SELECT dlt.apply_changes('prices', 'raw', '{id}', 'price', reset => true);
SELECT dlt.create_streaming_table('prices', 'SELECT id, store::text, price, note FROM STREAM(raw)',
                                  reset => true);
SELECT dlt.create_streaming_table('bad', partition_by => 'store');
SELECT dlt.create_streaming_table('bad', 'SELECT * FROM STREAM(raw)', partition_by => 'stor');
SELECT dlt.create_streaming_table('bad', columns => 'p point', partition_by => 'p');
SELECT dlt.create_streaming_table('bad', columns => 'a int PRIMARY KEY, b int', partition_by => 'b');

-- Users' partitions may hold several values, and have their columns in any order.
CREATE TABLE far (note text, gone int, price numeric, store int, id int);
ALTER TABLE far DROP gone;
INSERT INTO far VALUES ('attached', 1, 20, 13);
ALTER TABLE prices ATTACH PARTITION far FOR VALUES IN (20, 21);
CREATE TABLE nested PARTITION OF prices FOR VALUES IN (30) PARTITION BY HASH (id);
CREATE UNLOGGED TABLE fleeting PARTITION OF prices FOR VALUES IN (30);
CREATE TABLE above (LIKE prices) PARTITION BY RANGE (id);
ALTER TABLE above ATTACH PARTITION prices DEFAULT;
ALTER TABLE prices_9 SET UNLOGGED;

-- The table's triggers fire as they do for an INSERT.
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% on %: %', TG_OP, TG_TABLE_NAME, (SELECT array_agg(r ORDER BY id) FROM rows r);
    RETURN NULL;
END $$;
CREATE TRIGGER tell_new AFTER INSERT ON prices REFERENCING NEW TABLE AS rows EXECUTE FUNCTION tell();
CREATE TRIGGER tell_old AFTER DELETE ON prices REFERENCING OLD TABLE AS rows EXECUTE FUNCTION tell();
CREATE FUNCTION move() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.store := CASE WHEN NEW.note = 'move' THEN 1 ELSE NEW.store END;
    RETURN NEW;
END $$;
CREATE TRIGGER move BEFORE INSERT ON prices_2 FOR EACH ROW EXECUTE FUNCTION move();
INSERT INTO raw VALUES (14, 21, 2, 'a'), (15, 4, 3, 'b'), (16, 20, 4, 'c'), (17, 2, 5, 'move');
SELECT * FROM refresh('shop');
DROP TRIGGER move ON prices_2;
SELECT * FROM refresh('shop');
SELECT dlt.purge('prices', 'id IN (16, 17)');
DROP FUNCTION tell CASCADE;
TABLE far;

-- A dropped or detached partition is made again.  A default partition takes all new values.
DROP TABLE prices_3;
ALTER TABLE prices DETACH PARTITION prices_4;
INSERT INTO raw VALUES (18, 3, 1), (19, 4, 1);
SELECT * FROM refresh('shop');
CREATE TABLE others PARTITION OF prices DEFAULT;
INSERT INTO raw VALUES (20, 50, 1), (21, 3, 1);
SELECT * FROM refresh('shop');
SELECT * FROM parts('prices');
TABLE others;
(SELECT store, sum(price) FROM prices GROUP BY 1 EXCEPT TABLE totals)
UNION ALL (TABLE totals EXCEPT SELECT store, sum(price) FROM prices GROUP BY 1);

-- A full refresh and a reset empty the partitions and keep them.
SELECT * FROM refresh('prices+', true);
SELECT dlt.drop('copy'), dlt.drop('audit');
SELECT dlt.create_streaming_table('prices', 'SELECT id, store, price FROM STREAM(raw)', reset => true, allow_loss => true);
SELECT count(*) FROM prices;
SELECT * FROM refresh('shop');
(SELECT store, sum(price) FROM raw GROUP BY 1 EXCEPT TABLE totals)
UNION ALL (TABLE totals EXCEPT SELECT store, sum(price) FROM raw GROUP BY 1);
SELECT dlt.drop('prices', cascade => true);

-- New partitions have the table's constraints, indexes, defaults and generated columns.
TRUNCATE raw;
CREATE TABLE stores (store int PRIMARY KEY);
INSERT INTO stores VALUES (1), (2), (3);
SELECT dlt.create_streaming_table('strict', 'SELECT store, price FROM STREAM(raw, skip_changes => true)',
    partition_by => 'store', columns => $$
    n int GENERATED ALWAYS AS IDENTITY, store int REFERENCES stores, price numeric CHECK (price > 0),
    twice numeric GENERATED ALWAYS AS (price * 2) STORED, unit text NOT NULL DEFAULT 'kg',
    PRIMARY KEY (store, price)$$);
INSERT INTO raw VALUES (1, 2, 1), (2, 1, 2);
SELECT * FROM refresh('strict');
TABLE strict;
BEGIN;
INSERT INTO raw VALUES (3, 3, 1), (4, 3, 1);
SELECT * FROM refresh('strict');
ROLLBACK;
BEGIN;
INSERT INTO raw VALUES (3, 4, 1);
SELECT * FROM refresh('strict');
ROLLBACK;
BEGIN;
INSERT INTO raw VALUES (3, 3, 0);
SELECT * FROM refresh('strict');
ROLLBACK;

-- Making a partition leaves no lock that would keep out the writers of a table at either end of a foreign key.
CREATE TABLE labels (store int, price numeric, FOREIGN KEY (store, price) REFERENCES strict);
BEGIN;
INSERT INTO raw VALUES (3, 3, 1);
SELECT * FROM refresh('strict');
SELECT relation::regclass, mode FROM pg_locks
WHERE relation IN ('stores'::regclass, 'labels'::regclass) AND mode NOT IN ('AccessShareLock', 'RowShareLock');
INSERT INTO labels VALUES (3, 1);
DO $$BEGIN DELETE FROM strict WHERE store = 3; EXCEPTION WHEN foreign_key_violation THEN RAISE NOTICE 'refused'; END$$;
ROLLBACK;
DROP TABLE labels;

-- Partitions follow the table's replica identity, name, schema and owner.
SELECT * FROM parts('strict');
ALTER TABLE strict REPLICA IDENTITY USING INDEX strict_pkey;
ALTER TABLE strict RENAME TO moved;
ALTER TABLE moved SET SCHEMA attic;
ALTER TABLE attic.moved OWNER TO regress_heir;
GRANT USAGE ON SCHEMA shop TO regress_heir;
GRANT SELECT, TRIGGER ON raw TO regress_heir;
INSERT INTO raw VALUES (3, 3, 1);
SELECT * FROM refresh('attic.moved');
SELECT p.*, relowner::regrole FROM parts('attic.moved') p JOIN pg_class c ON c.oid = partition
ORDER BY bound;
DROP TABLE attic.moved;

-- Any value has a safe name, and equal values share a partition.
CREATE TABLE odd (word text, amount numeric, at timestamptz);
CREATE TYPE words_type AS (a int);
INSERT INTO odd VALUES ('North', 1.0, '2025-02-01 10:00+05:30'), ('north', 1.00, 'infinity'),
    (E'it''s "a"; \\', 'NaN', NULL), ('', 2, NULL), ('null', 2, NULL), (NULL, 2, NULL),
    ('type', 2, NULL), (repeat('ж', 40), 2, NULL), (repeat('ж', 41), 2, NULL);
SET DateStyle = 'SQL, DMY';
SET TimeZone = 'Asia/Kolkata';
SELECT dlt.create_streaming_table('words', 'SELECT * FROM STREAM(odd)', partition_by => 'word'),
       dlt.create_streaming_table('amounts', 'SELECT * FROM STREAM(odd)', partition_by => 'amount'),
       dlt.create_streaming_table('times', 'SELECT * FROM STREAM(odd)', partition_by => 'at');
SET DateStyle = ISO;
SET TimeZone = UTC;
SELECT * FROM refresh('words amounts times') ORDER BY 1;
SELECT tableoid::regclass, length(word) FROM words ORDER BY word COLLATE "C";
SELECT * FROM parts('amounts') UNION ALL SELECT * FROM parts('times');

-- A published table can be purged.
RESET ROLE;
SET client_min_messages = error;
CREATE PUBLICATION words FOR TABLE words;
SELECT dlt.purge('words', 'amount = 1');
DROP PUBLICATION words;
DROP SCHEMA shop, attic CASCADE;
DROP ROLE regress_grocer, regress_heir;
SELECT count(*) FROM dlt.datasets;
