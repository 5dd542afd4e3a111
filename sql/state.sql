-- The state in dlt.datasets looks upstream, and is "fresh" only if a refresh would change nothing.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql

CREATE VIEW test.states AS
SELECT dataset, state, pending_rows AS pending,
       CASE WHEN staleness > '1 day' THEN 'days' WHEN staleness > '0' THEN 'some'
            WHEN staleness = '0' THEN 'none' END AS age,
       blocked_by, last_error
FROM dlt.datasets ORDER BY 1;
GRANT SELECT ON test.states TO PUBLIC;
CREATE PROCEDURE test.drop_all() LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT dataset FROM dlt.datasets LOOP
        EXECUTE format('DROP TABLE IF EXISTS %s CASCADE', name);
    END LOOP;
END
$$;

-- Changes and failures show below, through a plain view and through a partition.
CREATE TABLE t (id int, n int);
INSERT INTO t VALUES (1, 1);
SELECT dlt.create_streaming_table('a', 'SELECT id, 10 / n AS share FROM STREAM(t)', partition_by => 'id');
SELECT count(*) FROM dlt.refresh();
CREATE VIEW plain AS TABLE a;
SELECT dlt.create_materialized_view('b', 'SELECT id, share FROM plain'),
       dlt.create_materialized_view('c', 'SELECT count(*) FROM b'),
       dlt.create_materialized_view('of_partition', format('TABLE %s', min(inhrelid)::regclass))
FROM pg_inherits WHERE inhparent = 'a'::regclass;
TABLE test.states;
SELECT count(*) FROM dlt.refresh();
TABLE test.states;
INSERT INTO t VALUES (1, 0);
TABLE test.states;
SELECT test.sqlstate('SELECT dlt.refresh()');
TABLE test.states;

-- A reader learns which dataset is in the way, and not its error.
CREATE ROLE regress_dlt_reader;
GRANT USAGE ON SCHEMA s TO regress_dlt_reader;
GRANT SELECT ON c TO regress_dlt_reader;
SET ROLE regress_dlt_reader;
TABLE test.states;
RESET ROLE;

-- A reset ends a failure, and leaves work for all below.
SELECT dlt.reset('a');
TABLE test.states;
CALL test.drop_all();

-- Two failures above one dataset are both named, once.
SELECT dlt.create_materialized_view('left_side', 'SELECT 1 / n AS x FROM t'),
       dlt.create_materialized_view('right_side', 'SELECT 2 / n AS x FROM t'),
       dlt.create_materialized_view('middle', 'TABLE left_side'),
       dlt.create_materialized_view('bottom', 'TABLE right_side UNION TABLE middle UNION TABLE left_side');
SELECT test.sqlstate($$SELECT dlt.refresh('left_side')$$), test.sqlstate($$SELECT dlt.refresh('right_side')$$);
TABLE test.states;
DELETE FROM t WHERE n = 0;
SELECT count(*) FROM dlt.refresh();
TABLE test.states;
CALL test.drop_all();

-- A result that can change with no change to a table is never fresh, nor is what reads it.
CREATE TABLE timed (id int, at timestamptz);
SELECT dlt.create_materialized_view('recent', $$SELECT id FROM timed WHERE at > now() - interval '1 hour'$$),
       dlt.create_materialized_view('of_recent', 'TABLE recent'),
       dlt.create_materialized_view('sample', 'SELECT id FROM t WHERE random() < 2'),
       dlt.apply_changes_from_snapshot('snapshots', 't', '{id}');
SELECT count(*) FROM dlt.refresh();
TABLE test.states;
INSERT INTO timed VALUES (1, now());
TABLE test.states;
CALL test.drop_all();

-- DDL that changes a result, or stops a flow, shows before the next refresh.
CREATE ROLE regress_dlt_owner;
GRANT ALL ON SCHEMA s TO regress_dlt_owner;
GRANT ALL ON t TO regress_dlt_owner;
CREATE FUNCTION doubled(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 2;
CREATE VIEW picked AS SELECT id, n FROM t;
GRANT SELECT ON picked TO regress_dlt_owner;
SET ROLE regress_dlt_owner;
SELECT dlt.create_materialized_view('of_function', 'SELECT doubled(n) FROM t'),
       dlt.create_materialized_view('of_view', 'TABLE picked'),
       dlt.create_streaming_table('stream', 'SELECT * FROM STREAM(t)'),
       dlt.create_materialized_view('under_stream', 'TABLE stream');
SELECT count(*) FROM dlt.refresh();
RESET ROLE;
TABLE test.states;
BEGIN;
CREATE OR REPLACE FUNCTION doubled(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 3;
CREATE OR REPLACE VIEW picked AS SELECT id, n FROM t WHERE n > 5;
TABLE test.states;
ROLLBACK;
BEGIN;
REVOKE SELECT ON t FROM regress_dlt_owner;
TABLE test.states;
ROLLBACK;
BEGIN;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
TABLE test.states;
ROLLBACK;
BEGIN;
ALTER TABLE t SET UNLOGGED;
SELECT dataset, state, last_error FROM test.states;
ROLLBACK;
BEGIN;
UPDATE pg_trigger SET tgenabled = 'D' WHERE tgrelid = 't'::regclass;
TABLE test.states;
ROLLBACK;
BEGIN;
SET LOCAL client_min_messages = error;
DROP TABLE t CASCADE;
TABLE test.states;
ROLLBACK;
BEGIN;
CREATE OR REPLACE VIEW picked AS SELECT id, n FROM of_view;
SELECT dataset, state, last_error FROM test.states WHERE dataset = 's.of_view';
ROLLBACK;

-- The view keeps no lock on what it has looked at.
BEGIN;
SELECT state, count(*) FROM dlt.datasets GROUP BY 1;
SELECT count(*) FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
WHERE l.pid = pg_backend_pid() AND (c.relnamespace = 's'::regnamespace OR c.relname ~ '^log_');
COMMIT;
CALL test.drop_all();

-- A mirror whose query has changed has work to do, though its log is empty.
SELECT dlt.apply_changes('mirror', 'SELECT * FROM CHANGES(t)', '{id}');
SELECT count(*) FROM dlt.refresh();
SELECT dlt.apply_changes('mirror', 'SELECT * FROM CHANGES(t) WHERE n > 5', '{id}');
TABLE test.states;
SELECT count(*) FROM dlt.refresh();
TABLE test.states;
CALL test.drop_all();

-- Files wait from their own time on.
CALL test.put('a.csv', E'id\n1\n');
SELECT dlt.create_streaming_table('loaded', $$SELECT id FROM STREAM read_files('landing')$$),
       dlt.create_materialized_view('counted', 'SELECT count(*) FROM loaded');
SELECT count(*) FROM dlt.refresh();
TABLE test.states;
CALL test.put('b.csv', E'id\n2\n');
TABLE test.states;
SELECT count(*) FROM dlt.refresh();
TABLE test.states;
CALL test.drop_all();

CALL test.drop_volume();
DROP OWNED BY regress_dlt_reader, regress_dlt_owner;
DROP ROLE regress_dlt_reader, regress_dlt_owner;
\i :root/test/sql/cleanup.sql
