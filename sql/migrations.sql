-- Retyping a source's columns under datasets, with changes waiting.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE FUNCTION types(name text) RETURNS TABLE (relation regclass, type text) LANGUAGE sql AS $$
    SELECT attrelid, format_type(atttypid, atttypmod) FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE attname = name AND relnamespace = 's'::regnamespace AND relkind IN ('r', 'p', 'v') AND NOT relispartition
    ORDER BY relname
$$;
CREATE VIEW files AS
SELECT oid, relfilenode FROM pg_class WHERE relnamespace IN ('s'::regnamespace, 'dlt_internal'::regnamespace) AND relkind IN ('r', 'i');
CREATE VIEW failed AS SELECT dataset, last_error FROM dlt.datasets WHERE state = 'failed' ORDER BY 1;

CREATE TABLE account (id int PRIMARY KEY, name varchar(5), credit int, rate numeric(9,2), seq int);
INSERT INTO account VALUES (1, 'ann', 10, 1.25, 1), (2, 'bob', 20, 2.5, 1), (3, 'cy', -30, 3, 1);
SELECT dlt.create_streaming_table('arrivals', 'SELECT * FROM STREAM(account, skip_changes => true)'),
       dlt.create_streaming_table('by_name', 'SELECT id, name FROM STREAM(arrivals)', partition_by => 'name'),
       dlt.create_streaming_table('declared', 'SELECT id, name, rate FROM STREAM(arrivals)',
                                  columns => 'id int PRIMARY KEY, name varchar(5) CHECK (name <> ''''), rate numeric(5,1)'),
       dlt.apply_changes('history', 'CHANGES(account)', keys => '{id}', stored_as_scd_type => 2),
       dlt.apply_changes('latest', 'arrivals', keys => '{name}', sequence_by => 'seq'),
       dlt.apply_changes('versions', 'arrivals', keys => '{name}', sequence_by => 'seq', stored_as_scd_type => 2),
       dlt.apply_changes_from_snapshot('snapshots', 'account', keys => '{id}', version => 'max(seq)', stored_as_scd_type => 2),
       dlt.create_materialized_view('totals', $$SELECT name, sum(credit) AS total, max(rate) AS rate FROM account WHERE name <> 'x' GROUP BY name$$,
                                    refresh_policy => 'incremental'),
       dlt.create_materialized_view('unconcerned', 'SELECT name FROM arrivals', refresh_policy => 'incremental strict'),
       dlt.create_materialized_view('whole_rows', 'SELECT to_jsonb(a) FROM account a') \gset
CREATE VIEW mine (who) WITH (security_barrier) AS SELECT name, credit + 1::bigint AS credit FROM arrivals WHERE name IN ('ann', 'bob', 'a longer name');
CREATE VIEW mine_too AS SELECT * FROM mine;
GRANT SELECT ON mine TO PUBLIC;
CREATE INDEX lower_name ON arrivals (lower(name));
SELECT dlt.create_materialized_view('through', 'SELECT m.*, l.seq FROM mine_too m JOIN latest l ON l.name = m.who', refresh_policy => 'incremental'),
       dlt.expect_or_quarantine('arrivals', 'small', 'credit < 1000 OR rate IS NULL'),
       dlt.create_demux('feed', stores => 'VALUES (1)'), dlt.add_route('feed', 'account', keys => '{id}', shared => true) \gset
SELECT count(*) FROM dlt.refresh();

-- A longer varchar reaches every dataset and view, and no table or index is written again.
INSERT INTO account VALUES (4, 'dee', 4000, 4, 2);
CREATE TEMP TABLE files_before AS TABLE files;
SELECT 'mine'::regclass::oid AS mine \gset
ALTER TABLE account ALTER name TYPE varchar(20);
SELECT * FROM types('name') UNION ALL SELECT * FROM types('who');
SELECT oid::regclass AS rewritten FROM (TABLE files_before EXCEPT TABLE files) f;
SELECT oid = :mine AS same, reloptions, has_table_privilege('public', oid, 'SELECT') FROM pg_class WHERE oid = 'mine'::regclass;
INSERT INTO account VALUES (5, 'a longer name', 50, 5, 3);
SELECT * FROM test.check();
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT id FROM arrivals WHERE lower(name) = 'ann';
RESET enable_seqscan;
RESET enable_bitmapscan;

-- A migration rolls back whole, also to a savepoint.
BEGIN;
UPDATE account SET credit = 11, seq = 4 WHERE id = 1;
SAVEPOINT before;
ALTER TABLE account ALTER credit TYPE bigint;
UPDATE account SET credit = 5000000000 WHERE id = 2;
ROLLBACK TO before;
SELECT test.sqlstate('ALTER TABLE account ALTER name TYPE int USING name::int');
COMMIT;
SELECT * FROM types('credit');

-- Several columns at once, as Django writes it, between writes.  A waiting delete is not lost.
DELETE FROM account WHERE id = 3;
BEGIN;
INSERT INTO account VALUES (6, 'ann', -60, 6.75, 5);
ALTER TABLE "account" ALTER COLUMN "id" TYPE bigint USING "id"::bigint, ALTER COLUMN "credit" TYPE numeric(20, 2) USING "credit"::numeric(20, 2),
    ALTER rate TYPE numeric(20,4), ALTER seq TYPE bigint, ADD note text;
INSERT INTO account VALUES (5000000000, 'ann', 0.5, 58.0215, 5000000000), (7, 'ann', 7, 7, 2);
COMMIT;
SELECT * FROM test.check();
SELECT * FROM types('rate') UNION ALL SELECT * FROM types('__start_at');
SELECT * FROM arrivals ORDER BY id;
SELECT id, credit, __end_at IS NULL AS is_current FROM history ORDER BY id, __start_at;
SELECT name, id, __start_at, __end_at FROM versions WHERE name = 'ann' ORDER BY __start_at;
SELECT name, id, seq FROM latest ORDER BY 1;
SELECT id, credit, __start_at, __end_at FROM snapshots ORDER BY 1, 3;
SELECT * FROM mine_too ORDER BY 1, 2;
SELECT key, value ->> 'rate' AS rate FROM feed ORDER BY key;
SELECT record FROM dlt.quarantine;
SELECT dlt.drop_expectation('arrivals', 'small');
SELECT * FROM dlt.replay('arrivals');

-- The same definitions still hold, and text is as cheap as a longer varchar.
SELECT dlt.create_streaming_table('declared', 'SELECT id, name, rate FROM STREAM(arrivals)',
                                  columns => 'id int PRIMARY KEY, name varchar(5) CHECK (name <> ''''), rate numeric(5,1), more int');
INSERT INTO account VALUES (8, 'eve', 8, 8, 5000000001);
ALTER TABLE account ALTER name TYPE text;
SELECT * FROM types('name');
SELECT * FROM test.check();
SELECT id, name FROM declared ORDER BY 1;
TABLE failed;
SELECT DISTINCT message FROM dlt.event_log WHERE dataset = 's.totals' AND event = 'changed' ORDER BY 1;
SET client_min_messages = error;
DROP TABLE account, arrivals, by_name, declared, history, latest, versions, snapshots, feed CASCADE;
RESET client_min_messages;

-- Prisma replaces an enum.  A history that has a retired label keeps it as text.
CREATE TYPE "Status" AS ENUM ('new', 'paid', 'void');
CREATE TABLE orders (id int PRIMARY KEY, status "Status" DEFAULT 'new', customer int, amount text);
CREATE TABLE customers (id int PRIMARY KEY);
INSERT INTO customers VALUES (1);
INSERT INTO orders VALUES (1, 'void', 1, '10'), (2, 'paid', 1, 'ten');
SELECT dlt.apply_changes('mirror', 'CHANGES(orders)', keys => '{id}'),
       dlt.apply_changes('history', 'CHANGES(orders)', keys => '{id}', stored_as_scd_type => 2),
       dlt.create_materialized_view('paid', $$SELECT status, count(*) FROM orders WHERE status IN ('paid', 'new') GROUP BY 1$$),
       dlt.create_materialized_view('lengths', 'SELECT id, length(amount) FROM orders'),
       dlt.create_materialized_view('joined', 'SELECT o.id, c.id AS customer FROM orders o JOIN customers c ON c.id = o.customer'),
       dlt.expect('mirror', 'known', $$status <> 'new'$$) \gset
CREATE VIEW paid_orders AS SELECT id, status FROM mirror WHERE status = 'paid';
SELECT count(*) FROM dlt.refresh();
UPDATE orders SET status = 'new' WHERE status = 'void';
CREATE TYPE "Status_new" AS ENUM ('new', 'paid');
ALTER TABLE orders ALTER COLUMN status DROP DEFAULT;
ALTER TABLE orders ALTER COLUMN status TYPE "Status_new" USING (status::text::"Status_new");
SELECT count(*) FROM dlt.refresh();
INSERT INTO orders VALUES (3, 'paid', 1, '30');
BEGIN;
ALTER TABLE orders ALTER COLUMN status TYPE "Status_new" USING (status::text::"Status_new");
ALTER TYPE "Status" RENAME TO "Status_old";
ALTER TYPE "Status_new" RENAME TO "Status";
DROP TYPE "Status_old";
ALTER TABLE orders ALTER COLUMN status SET DEFAULT 'new';
COMMIT;
SELECT * FROM test.check();
SELECT * FROM types('status');
SELECT id, status FROM history ORDER BY id, __start_at;
SELECT * FROM paid_orders ORDER BY 1;

-- The two sides of a join are retyped one after the other.
ALTER TABLE customers ALTER id TYPE varchar(10);
ALTER TABLE orders ALTER customer TYPE varchar(10);
SELECT * FROM test.check('joined');

-- What cannot follow keeps its rows and its position, and says so.
UPDATE orders SET amount = '20' WHERE id = 2;
SELECT count(*) FROM dlt.refresh();
DELETE FROM orders WHERE id = 3;
ALTER TABLE orders ALTER COLUMN amount TYPE integer USING CAST(amount AS integer);
TABLE failed;
SELECT * FROM lengths ORDER BY 1;
SELECT method FROM dlt.refresh('history');
SELECT method FROM dlt.refresh('history', full_refresh => true, allow_loss => true);
SELECT dlt.explain('history');
UPDATE orders SET amount = 11 WHERE id = 1;
SELECT dlt.apply_changes('history', 'SELECT id, status, customer, amount::text FROM CHANGES(orders)', keys => '{id}'),
       dlt.create_materialized_view('lengths', 'SELECT id, length(amount::text) FROM orders');
SELECT * FROM test.check();
SELECT id, amount, __end_at IS NULL AS is_current FROM history ORDER BY id, __start_at;

-- USING may give other values.  A view and a mirror take them, and a history asks first.
SELECT dlt.create_materialized_view('amounts', 'SELECT id, amount FROM orders') \gset
SELECT count(*) FROM dlt.refresh();
INSERT INTO orders VALUES (4, 'new', '1', 40);
ALTER TABLE orders ALTER amount TYPE int USING amount * 100;
TABLE failed;
SELECT dlt.apply_changes('history', 'SELECT id, status, customer, (amount / 100)::text AS amount FROM CHANGES(orders)', keys => '{id}');
SELECT count(*) FROM dlt.refresh();
SELECT id, m.amount, h.amount FROM mirror m JOIN history h USING (id) WHERE __end_at IS NULL ORDER BY 1;
DROP TABLE history;

-- A view whose values have no cast is built again at once.  A plain view that cannot follow holds back its dataset.
CREATE VIEW doubled AS SELECT amount * 2 AS amount FROM mirror;
ALTER TABLE orders ALTER amount TYPE timestamptz USING to_timestamp(amount);
SELECT * FROM amounts ORDER BY 1;
SELECT dataset FROM failed;
CREATE VIEW half AS SELECT id / 2 AS half FROM amounts;
ALTER TABLE orders ALTER id TYPE text;
SELECT * FROM failed WHERE dataset = 's.amounts';
SELECT * FROM half ORDER BY 1;

-- A plain view of the source itself is the server's business.
CREATE VIEW direct AS SELECT customer FROM orders;
SELECT test.sqlstate('ALTER TABLE orders ALTER customer TYPE text');

-- A partitioned source, a dataset of one of its partitions, and a column that came with a default.
CREATE TABLE parts (k int, v smallint) PARTITION BY LIST (k);
CREATE TABLE part_1 PARTITION OF parts FOR VALUES IN (1);
SELECT dlt.create_streaming_table('of_all', 'SELECT k, v FROM STREAM(parts)'),
       dlt.create_streaming_table('of_one', 'SELECT v FROM STREAM(part_1)') \gset
SELECT count(*) FROM dlt.refresh('of_all of_one');
INSERT INTO parts VALUES (1, -1);
ALTER TABLE parts ADD w int DEFAULT 7;
ALTER TABLE parts ALTER v TYPE bigint, ALTER w TYPE bigint;
INSERT INTO parts VALUES (1, 5000000000, 8);
SELECT dlt.create_streaming_table('of_all', 'SELECT k, v, w FROM STREAM(parts)') \gset
SELECT count(*) FROM dlt.refresh('of_all of_one');
SELECT * FROM of_all JOIN of_one USING (v) ORDER BY 1;

-- Tables of short rows get somewhere to put long values, also with a seed and a null in the key.
CREATE TABLE short (id int, k varchar(5), word varchar(5), seq int);
CREATE TABLE short_seed AS SELECT 1 AS id, NULL::varchar(5) AS k, 'old'::varchar(5) AS word, 0 AS seq;
INSERT INTO short VALUES (1, NULL, 'a', 1);
SELECT dlt.apply_changes('long_history', 'short', '{id,k}', 'seq', stored_as_scd_type => 2),
       dlt.apply_changes('long_history', 'short_seed', '{id,k}', 'seq', once => true),
       dlt.create_materialized_view('long_max', 'SELECT id, word, count(*) FROM short GROUP BY 1, 2') \gset
SELECT count(*) FROM dlt.refresh('long_history long_max');
ALTER TABLE short ALTER word TYPE varchar(50000);
INSERT INTO short SELECT 1, NULL, string_agg(md5(g::text), ''), 2 FROM generate_series(1, 1000) g;
SELECT * FROM test.check('long_history long_max');
SELECT length(word) FROM long_history ORDER BY __start_at;

-- The table's owner changes another role's dataset, but cannot have it run code.
CREATE ROLE regress_dlt_app;
GRANT USAGE, CREATE ON SCHEMA s TO regress_dlt_app;
CREATE TABLE theirs (word varchar(5));
ALTER TABLE theirs OWNER TO regress_dlt_app;
SELECT dlt.create_materialized_view('ours', 'SELECT word, upper(word) FROM theirs') \gset
SET ROLE regress_dlt_app;
ALTER TABLE parts ALTER v TYPE numeric;
ALTER TABLE theirs ALTER word TYPE varchar(9);
CREATE FUNCTION upper(int) RETURNS text LANGUAGE sql AS 'SELECT current_user::text';
ALTER TABLE theirs ALTER word TYPE int USING word::int;
RESET ROLE;
SELECT * FROM failed WHERE dataset = 's.ours';
SELECT * FROM types('word');
DROP OWNED BY regress_dlt_app;
DROP ROLE regress_dlt_app;

\i :root/test/sql/cleanup.sql
