-- A definition leaves no empty column and no empty table for a reader to see.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA fd;
SET search_path = fd;
CREATE TABLE t (id int PRIMARY KEY, amount int, note text);
INSERT INTO t VALUES (1, 10, 'a'), (2, 10, 'b');
SELECT dlt.create_streaming_table('s', 'SELECT * FROM STREAM(t)');
SELECT dlt.create_materialized_view('v', 'SELECT amount FROM t');

-- What was never refreshed is not loaded.
SELECT dlt.create_materialized_view('v', 'SELECT amount, id FROM t');
SELECT count(*) FROM v;
SELECT count(*) FROM dlt.refresh('fd');

-- A new column is filled, and no writer of the source is locked out meanwhile.
BEGIN;
SELECT dlt.create_materialized_view('v', 'SELECT amount, id, note FROM t');
SELECT DISTINCT mode FROM pg_locks WHERE relation = 't'::regclass AND pid = pg_backend_pid();
COMMIT;
TABLE v ORDER BY id;
UPDATE t SET note = 'c' WHERE id = 2;
SELECT count(*) FROM dlt.refresh('v');
UPDATE t SET note = 'd' WHERE id = 2;
SELECT method FROM dlt.refresh('v');
TABLE v ORDER BY id;

-- Old rows that break the new constraints are replaced.  If the new ones do too, nothing changes.
SELECT dlt.create_materialized_view('w', 'SELECT amount FROM t');
SELECT count(*) FROM dlt.refresh('w');
\set VERBOSITY terse
SELECT dlt.create_materialized_view('w', 'SELECT amount FROM t', columns => 'CHECK (amount > 10)');
\set VERBOSITY default
SELECT count(*), (SELECT state FROM dlt.datasets WHERE dataset = 'fd.w') FROM w;
SELECT dlt.create_materialized_view('w', 'SELECT DISTINCT amount FROM t', columns => 'PRIMARY KEY (amount)');
TABLE w;

-- A reset loads the table again.
BEGIN;
SELECT dlt.create_streaming_table('s', 'SELECT id, note FROM STREAM(t)', reset => true, allow_loss => true);
SELECT DISTINCT mode FROM pg_locks WHERE relation = 't'::regclass AND pid = pg_backend_pid();
COMMIT;
TABLE s ORDER BY id;
INSERT INTO t VALUES (3, 30, 'e');
SELECT inserted FROM dlt.refresh('s');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT dlt.create_streaming_table('s', 'SELECT id FROM STREAM(t)', reset => true);
COMMIT;
SELECT count(*) FROM s;

-- A script may put a new dataset above a view, and another on its new column.  A dry run loads nothing.
CREATE SEQUENCE calls;
\set script '''CREATE MATERIALIZED VIEW above AS SELECT id, amount, note, nextval($$fd.calls$$) AS call FROM t;'
\set script :script ' CREATE MATERIALIZED VIEW v AS SELECT amount, id, note, upper(note) AS big FROM above;'
\set script :script ' CREATE MATERIALIZED VIEW below AS SELECT big FROM v;'''
SELECT count(*) FROM dlt.deploy(:script, pipeline => 'p', schema => 'fd', dry_run => true);
SELECT is_called FROM calls;
SELECT count(*) FROM dlt.deploy(:script, pipeline => 'p', schema => 'fd');
TABLE v ORDER BY id;
SELECT count(*) FROM below;

-- It can be switched off.
SET dlt.fill_on_define = off;
SELECT dlt.create_materialized_view('w', 'SELECT DISTINCT amount, 1 AS one FROM t');
TABLE w;
RESET dlt.fill_on_define;

DROP SCHEMA fd CASCADE;
