-- dlt.backfill() of tables that append.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql
SET client_min_messages = warning;
CREATE SCHEMA s;
SET search_path = s;
\set SHOW_CONTEXT never
CREATE FUNCTION rows_of(name text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT string_agg(t::text, '' '' ORDER BY t::text) FROM %s t', name) INTO result;
    RETURN result;
END
$$;
CREATE VIEW contents AS SELECT dataset, rows_of(dataset) FROM dlt.datasets ORDER BY 1;
-- The tables that a full refresh would change.
CREATE FUNCTION differing() RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    earlier text[] := ARRAY(SELECT c::text FROM contents c);
    result text[];
BEGIN
    PERFORM FROM dlt.refresh('s', full_refresh => true, allow_loss => true);
    result := ARRAY(SELECT c::text FROM contents c WHERE c::text <> ALL (earlier));
    RAISE division_by_zero;
EXCEPTION WHEN division_by_zero THEN
    RETURN result;
END
$$;
CREATE PROCEDURE start_over() LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT 'DROP TABLE ' || string_agg(dataset, ', ') || ' CASCADE' FROM dlt.datasets);
END
$$;

-- Tables below that copy, rename, compute or lack the condition's column; a diamond; a view; a mirror.
CREATE TABLE sales (id int PRIMARY KEY, day int, item text, amount int);
CREATE TABLE prices (item text PRIMARY KEY, price int);
CREATE TABLE extra (id int, day int);
INSERT INTO sales VALUES (1, 1, 'a', 1), (2, 2, 'a', 2), (3, 2, 'b', 3), (4, 3, 'a', 4);
INSERT INTO prices VALUES ('a', 10), ('b', 20);
INSERT INTO extra VALUES (100, 2);
SELECT count(*) FROM dlt.deploy($$
    CREATE OR REFRESH STREAMING TABLE bronze (id int PRIMARY KEY, day int, total int) AS
        SELECT id, day, amount * price AS total FROM STREAM(sales) JOIN prices USING (item);
    CREATE OR REFRESH STREAMING TABLE renamed AS SELECT day AS d, total FROM STREAM(bronze);
    CREATE OR REFRESH STREAMING TABLE by_id AS SELECT id, day + 100 AS later, total FROM STREAM(bronze);
    CREATE OR REFRESH STREAMING TABLE bare AS SELECT total + 1 AS more FROM STREAM(bronze);
    CREATE OR REFRESH STREAMING TABLE diamond AS
        SELECT d AS day, total FROM STREAM(renamed) UNION ALL SELECT day, -total FROM STREAM(bronze)
        UNION ALL SELECT day, id FROM STREAM(extra);
    CREATE OR REFRESH MATERIALIZED VIEW daily AS SELECT day, sum(total) FROM bronze GROUP BY day;
    CREATE OR REFRESH STREAMING TABLE mirror;
    AUTO CDC INTO mirror FROM CHANGES(bronze) KEYS (id);
$$, schema => 's');
SELECT count(*) FROM dlt.refresh('s');
SELECT * FROM dlt.backfill('bronze', 'day = 2');

-- A joined table is corrected while rows wait, in the range and outside it.
UPDATE prices SET price = 11 WHERE item = 'a';
INSERT INTO sales VALUES (5, 2, 'b', 5), (6, 4, 'b', 6);
SELECT * FROM dlt.backfill('bronze', 'day = 2');
SELECT dataset, method, rows_in FROM dlt.refresh('s');
TABLE contents;
SELECT * FROM dlt.backfill('bronze', 'day IN (SELECT day FROM sales WHERE item = ''a'')');
SELECT count(*) FROM dlt.refresh('s');
SELECT differing();
SELECT message, details FROM dlt.event_log WHERE event = 'backfilled' AND dataset = 's.bronze' ORDER BY message;

-- A correction of the source stops the stream, until a backfill covers it.
UPDATE sales SET amount = 7 WHERE id IN (1, 2);
SELECT count(*) FROM dlt.refresh('s');
SELECT * FROM dlt.backfill('bronze', 'day = 2');
SELECT * FROM dlt.backfill('bronze', 'day <= 2');
SELECT count(*) FROM dlt.refresh('s');
SELECT differing();

-- Rows that the source has lost stand in the way only of their own range.
DELETE FROM sales WHERE id = 1;
SELECT * FROM dlt.backfill('bronze', 'day = 1');
UPDATE prices SET price = 21 WHERE item = 'b';
SELECT * FROM dlt.backfill('bronze', 'day >= 2');
SELECT * FROM dlt.backfill('bronze', 'day = 1');
SELECT * FROM dlt.backfill('bronze', 'day = 1', allow_loss => true);
SELECT count(*) FROM dlt.refresh('s');
SELECT differing();

-- A table in the middle, after a change of its query.
SELECT dlt.create_streaming_table('renamed', 'SELECT day AS d, total * 2 AS total FROM STREAM(bronze) WHERE id <> 3');
SELECT * FROM dlt.backfill('renamed', 'd = 2');
SELECT rows_of('renamed'), rows_of('diamond');

-- What is refused.
SELECT * FROM dlt.backfill('daily', 'true');
SELECT * FROM dlt.backfill('mirror', 'true');
SELECT * FROM dlt.backfill('bronze', 'day > random()');
SELECT * FROM dlt.backfill('bronze', 'ctid IS NULL');
SELECT * FROM dlt.backfill('bronze', 'id IN (SELECT id FROM by_id)');
SELECT * FROM dlt.backfill('bronze', 'nothing = 1');
SELECT * FROM dlt.backfill('bronze', NULL);
CALL start_over();

-- After a purge, it brings the rows back, and doubles none below.  Several flows; partitions; stamps.
CREATE TABLE log (day int, v int);
CREATE TABLE archive (day int, v int);
INSERT INTO log VALUES (1, 5), (2, 6), (2, 6);
INSERT INTO archive VALUES (2, 1), (0, 1);
SELECT dlt.create_streaming_table('raw', 'SELECT * FROM STREAM(log)'),
       dlt.append_flow('raw', 'old', 'SELECT * FROM archive', once => true),
       dlt.create_streaming_table('below', $$SELECT date '2020-01-01' + day AS at, day, v FROM STREAM(raw)$$,
                                  partition_by => 'at');
SELECT count(*) FROM dlt.refresh('s');
SELECT dlt.purge('raw', 'day = 2');
UPDATE archive SET v = 2 WHERE day = 2;
SELECT * FROM dlt.backfill('raw', 'day = 2');
SELECT rows_of('raw'), differing();
SELECT dlt.create_streaming_table('stamped', 'SELECT *, now() AS loaded FROM STREAM(raw)',
                                  columns => 'n int GENERATED ALWAYS AS IDENTITY, day int, v int, loaded timestamptz');
SELECT count(*) FROM dlt.refresh('s');
SELECT * FROM dlt.backfill('raw', 'true');
SELECT * FROM dlt.backfill('stamped', 'loaded < now()');

-- A user's own row is one that no flow gives.
INSERT INTO raw VALUES (3, 9);
SELECT * FROM dlt.backfill('raw', 'day = 3');
SELECT * FROM dlt.backfill('raw', 'day = 2');
CALL start_over();

-- Quarantine gets no row twice, and gives up those that now pass.  The counts stay.
CREATE TABLE texts (id int, day int, v text);
CREATE TABLE factor AS SELECT 1 AS f;
INSERT INTO texts VALUES (1, 1, '5'), (2, 1, '50'), (3, 1, '500'), (4, 1, 'x'), (5, 2, '500');
SELECT dlt.create_streaming_table('checked', $$SELECT id, day, v::int / f AS v FROM STREAM(texts, on_error => 'quarantine'), factor$$);
SELECT dlt.expect_or_quarantine('checked', 'small', 'v < 10');
SELECT count(*) FROM dlt.refresh('s');
SELECT * FROM dlt.backfill('checked', 'day = 1');
SELECT count(*) FROM dlt.quarantine;
UPDATE factor SET f = 10;
SELECT * FROM dlt.backfill('checked', 'day = 1');
SELECT rows_of('checked');
SELECT record FROM dlt.quarantine ORDER BY record::text;
SELECT passed, failed FROM dlt.expectations;
CALL start_over();

-- Files are read again as far as they have been loaded.
CALL test.put('days/1.csv', E'day,v\n1,1\n2,2\n');
CALL test.put('days/2.csv', E'day,v\n3,3\n');
SELECT dlt.create_streaming_table('loaded', $$SELECT day, v * f AS v FROM STREAM read_files('landing/days'), factor$$);
SELECT count(*) FROM dlt.refresh('s');
UPDATE factor SET f = 100;
CALL test.put('days/3.csv', E'day,v\n2,4\n');
SELECT * FROM dlt.backfill('loaded', 'day = 2');
SELECT method FROM dlt.refresh('s');
SELECT rows_of('loaded');
CALL start_over();

-- A purged row that came back would count twice in totals.
SELECT dlt.create_streaming_table('counted', 'SELECT * FROM STREAM(log)'),
       dlt.create_streaming_table('totals', 'SELECT count(*) FROM STREAM(counted)');
SELECT count(*) FROM dlt.refresh('s');
SELECT dlt.purge('counted', 'day = 1');
SELECT * FROM dlt.backfill('counted', 'true');
CALL start_over();

-- So would one that comes back while another key goes.
SELECT dlt.create_streaming_table('counted', 'SELECT day FROM STREAM(extra)', columns => 'day int PRIMARY KEY'),
       dlt.create_streaming_table('totals', 'SELECT count(*) FROM STREAM(counted)');
INSERT INTO extra VALUES (101, 3);
SELECT count(*) FROM dlt.refresh('s');
SELECT dlt.purge('counted', 'day = 2');
SELECT dlt.create_streaming_table('counted', 'SELECT day FROM STREAM(extra) WHERE day <> 3');
SELECT * FROM dlt.backfill('counted', 'true');
CALL start_over();

-- Totals cannot take back a row that was joined to the table that they stream, or to a setting.
CREATE TABLE moves (id int, day int, v int);
INSERT INTO moves VALUES (1, 1, 5), (2, 2, 6);
SELECT dlt.create_streaming_table('moved', 'SELECT * FROM STREAM(moves)'),
       dlt.create_streaming_table('totals', 'SELECT sum(a.v * b.v) FROM STREAM(moved) a JOIN moved b USING (day)');
SELECT count(*) FROM dlt.refresh('s');
UPDATE moves SET v = 7 WHERE id = 1;
SELECT * FROM dlt.backfill('moved', 'day = 1');
DROP TABLE totals;
SELECT dlt.create_streaming_table('totals', $$SELECT sum(v * length(name)) FROM STREAM(moved), current_setting('application_name') name$$);
SELECT * FROM dlt.backfill('moved', 'day = 1');
DROP TABLE totals;
SELECT dlt.create_streaming_table('totals', 'SELECT sum(v * n) FROM STREAM(moved), generate_series(1, 2) n');
SELECT * FROM dlt.backfill('moved', 'day = 1');
TABLE totals;

-- An update that moves a row needs a range with both its places, or the row would be lost or doubled.
UPDATE moves SET day = 2 WHERE id = 1;
SELECT * FROM dlt.backfill('moved', 'day = 1');
SELECT * FROM dlt.backfill('moved', 'day = 2');
SELECT * FROM dlt.backfill('moved', 'day <= 2');

-- A stream that a swap has stopped may yet append all of the new table.
BEGIN;
CREATE TABLE moves_new AS SELECT 3 AS id, 3 AS day, 8 AS v;
ALTER TABLE moves RENAME TO moves_old;
ALTER TABLE moves_new RENAME TO moves;
COMMIT;
SELECT * FROM dlt.backfill('moved', 'day = 3');
CALL start_over();

-- A row that has expired by a stamp comes back with a new one, and replaces its copies below.
SELECT dlt.create_streaming_table('stamped', 'SELECT *, now() AS loaded FROM STREAM(extra)'),
       dlt.create_streaming_table('recent', 'SELECT id, day, loaded FROM STREAM(stamped)'),
       dlt.create_streaming_table('kept', 'SELECT * FROM STREAM(recent)');
SELECT count(*) FROM dlt.refresh('s');
SELECT dlt.set_retention(name, 'loaded', '1 microsecond') FROM unnest('{stamped,recent}'::text[]) name;
SELECT sum(deleted) FROM dlt.refresh('s');
SELECT * FROM dlt.backfill('stamped', 'day = 2');
SELECT id FROM kept ORDER BY 1;
CALL start_over();

-- An index on the source serves, also for the table below.
CREATE TABLE big AS SELECT i AS id, i / 100 AS day FROM generate_series(1, 10000) i;
CREATE INDEX ON big (day);
SELECT dlt.create_streaming_table('big_copy', 'SELECT * FROM STREAM(big)'),
       dlt.create_streaming_table('big_below', 'SELECT id, day AS d FROM STREAM(big_copy)');
SELECT count(*) FROM dlt.refresh('s');
CREATE INDEX ON big_copy (day);
CREATE INDEX ON big_below (d);
ANALYZE big, big_copy, big_below;
CREATE VIEW scanned AS SELECT sum(seq_tup_read) AS rows FROM pg_stat_xact_user_tables WHERE relname LIKE 'big%';
BEGIN;
SELECT rows AS earlier FROM scanned \gset
SELECT * FROM dlt.backfill('big_copy', 'day = 7');
SELECT rows - :earlier AS scanned FROM scanned;
COMMIT;
CALL start_over();

-- The condition runs as its caller, and the query as its owner.
CREATE ROLE regress_backfill;
GRANT USAGE, CREATE ON SCHEMA s TO regress_backfill;
GRANT USAGE ON SCHEMA dlt TO regress_backfill;
GRANT SELECT, TRIGGER ON log TO regress_backfill;
SET ROLE regress_backfill;
SELECT dlt.create_streaming_table('theirs', 'SELECT *, current_user::text AS who FROM STREAM(log)');
SELECT count(*) FROM dlt.refresh('s.theirs');
RESET ROLE;
CREATE FUNCTION is_caller(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    ASSERT current_user = session_user;
    RETURN $1 = 2;
END
$$;
SELECT dlt.purge('theirs', 'day = 2');
SELECT * FROM dlt.backfill('theirs', 'is_caller(day)');
SELECT rows_of('theirs');

-- Another role's table below is not written, and so must not be affected.
SELECT dlt.create_streaming_table('mine', 'SELECT day FROM STREAM(theirs)');
SELECT count(*) FROM dlt.refresh('s.mine');
SET ROLE regress_backfill;
SELECT * FROM dlt.backfill('theirs', 'day = 2');
SELECT dlt.purge('theirs', 'day = 2');
SELECT * FROM dlt.backfill('theirs', 'day = 2');
SELECT * FROM dlt.backfill('mine', 'true');
RESET ROLE;
DROP SCHEMA s CASCADE;
DROP OWNED BY regress_backfill;
DROP ROLE regress_backfill;
RESET search_path;
CALL test.drop_volume();
\i :root/test/sql/cleanup.sql
