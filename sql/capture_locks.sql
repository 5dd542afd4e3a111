-- Whatever DDL has done to its needs, a refresh takes no more than a reader's lock on a source.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE t (id int PRIMARY KEY, a int, b int);
CREATE TABLE u (id int PRIMARY KEY, a int);
INSERT INTO t SELECT i, i % 3, i FROM generate_series(1, 9) i;
INSERT INTO u VALUES (1, 7);
CREATE VIEW w AS SELECT id, a FROM t;

-- What this transaction holds that a writer of a source would wait for.
CREATE VIEW test.held AS
SELECT regexp_replace(relname, '\d+', 'N') AS relation, mode
FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
WHERE pid = pg_backend_pid() AND mode NOT IN ('AccessShareLock', 'RowExclusiveLock')
  AND relname ~ '^(t|u|landed|log_\d+(_row)?)$' ORDER BY 1, 2;

CREATE FUNCTION test.check_locks(selector text)
RETURNS TABLE (method text, equal boolean, reason text, held text) LANGUAGE plpgsql AS $$
BEGIN
    SELECT c.method, c.equal, c.reason INTO method, equal, reason FROM test.check(selector) c;
    SELECT string_agg(h::text, ' ') INTO held FROM test.held h;
    RETURN NEXT;
END
$$;

SELECT dlt.create_materialized_view('v', 'SELECT a, count(*) FROM w GROUP BY a', refresh_policy => 'incremental strict');
SELECT * FROM test.check_locks('v');

-- A view that it reads comes to need another column.
CREATE OR REPLACE VIEW w AS SELECT id, a FROM t WHERE b > 2;
SELECT * FROM test.check_locks('v');
UPDATE t SET b = 0 WHERE id = 5;
SELECT * FROM test.check_locks('v');

-- It turns to another table, and the first loses its triggers.
CREATE OR REPLACE VIEW w AS SELECT id, a FROM u;
SELECT * FROM test.check_locks('v');
INSERT INTO u VALUES (2, 7);
SELECT * FROM test.check_locks('v');
SELECT DISTINCT tgrelid::regclass FROM pg_trigger WHERE tgname ~ '^dlt_capture';

-- The DDL has not committed, so capture cannot follow yet: each refresh reads the table whole.
BEGIN;
CREATE OR REPLACE VIEW w AS SELECT id, a FROM t;
SELECT * FROM test.check_locks('v');
DELETE FROM t WHERE id = 1;
SELECT * FROM test.check_locks('v');
DELETE FROM t WHERE id = 2;
COMMIT;

-- Then it follows by itself.
DO $$
BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 't'::regclass) LOOP
        PERFORM pg_sleep(0.01);
    END LOOP;
END
$$;
SELECT * FROM test.check_locks('v');
DELETE FROM t WHERE id = 3;
SELECT * FROM test.check_locks('v');

-- Capture begins after the snapshot, which the log cannot take on from.
CREATE OR REPLACE VIEW w AS SELECT id, a FROM u;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT * FROM test.check_locks('v');
SELECT * FROM test.check_locks('v');
COMMIT;
SELECT * FROM test.check_locks('v');
INSERT INTO u VALUES (3, 8);
SELECT * FROM test.check_locks('v');

-- Dropping the last reader keeps out writers, but not queries.
BEGIN;
SELECT dlt.drop('v');
TABLE test.held;
COMMIT;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'u'::regclass;
INSERT INTO u VALUES (4, 8);

-- A view of the whole row, whose table gains a column.
SELECT dlt.create_materialized_view('whole', 'SELECT to_jsonb(t) FROM t');
SELECT * FROM test.check_locks('whole');
ALTER TABLE t ADD c int DEFAULT 1;
SELECT * FROM test.check_locks('whole');
UPDATE t SET c = 2 WHERE id = 4;
SELECT * FROM test.check_locks('whole');

-- A transaction that has locked the table itself needs no other.
BEGIN;
ALTER TABLE t ADD d int DEFAULT 1;
SELECT method, equal FROM test.check('whole');
UPDATE t SET d = 2 WHERE id = 4;
SELECT method, equal FROM test.check('whole');
COMMIT;

-- A streaming table is a source that applications write: a refresh builds no index on it.
SELECT dlt.create_streaming_table('landed', 'SELECT id, a FROM STREAM(u)');
SELECT dlt.create_materialized_view('joined', 'SELECT t.id, l.id AS other FROM t JOIN landed l ON l.a = t.b');
SELECT * FROM test.check_locks('joined');
SELECT indexdef FROM pg_indexes WHERE tablename = 'landed';

-- A stream that has lost its reader gets one for a full refresh.  If that is rolled back, the
-- reader must not serve an ordinary refresh, which would take every row a second time.
SELECT dlt.create_streaming_table('rows', 'SELECT id FROM STREAM(u)');
SELECT method FROM test.refresh('rows');
DELETE FROM dlt_internal.reader
WHERE dataset_id = (SELECT id FROM dlt_internal.dataset WHERE relation::text = 's.rows');
ALTER TABLE rows SET (fillfactor = 90);
BEGIN;
SELECT method FROM test.refresh('rows', true);
TABLE test.held;
ROLLBACK;
SELECT method FROM test.refresh('rows');
SELECT method FROM test.refresh('rows', true);
INSERT INTO u VALUES (6, 9);
SELECT method FROM test.refresh('rows');
SELECT (SELECT count(*) FROM rows) = (SELECT count(*) FROM u) AS equal;

-- A table of another access method may change without firing triggers.
CREATE ACCESS METHOD regress_other TYPE TABLE HANDLER heap_tableam_handler;
CREATE TABLE other (id int) USING regress_other;
SELECT dlt.create_streaming_table('refused', 'SELECT id FROM STREAM(other)');
SELECT dlt.create_materialized_view('counted', 'SELECT count(*) FROM other');
SELECT * FROM test.check('counted');
INSERT INTO other VALUES (1);
SELECT * FROM test.check('counted');
ALTER TABLE other SET ACCESS METHOD heap;
SELECT * FROM test.check('counted');
INSERT INTO other VALUES (2);
SELECT * FROM test.check('counted');
DROP ACCESS METHOD regress_other;

\i :root/test/sql/cleanup.sql
