-- Ordinary roles.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE ROLE regress_dlt_owner;
CREATE ROLE regress_dlt_other;
CREATE ROLE regress_dlt_writer;
GRANT ALL ON SCHEMA s TO PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO regress_dlt_other;
CREATE TABLE t (id serial, who text);
REVOKE ALL ON t FROM regress_dlt_other;
GRANT INSERT, TRUNCATE ON t TO regress_dlt_writer;
GRANT USAGE ON t_id_seq TO regress_dlt_writer;

-- Reading changes takes SELECT and TRIGGER, and a new schema takes CREATE.
SET ROLE regress_dlt_owner;
SELECT dlt.create_materialized_view('counts', 'SELECT who, count(*) FROM t GROUP BY who');
RESET ROLE;
GRANT SELECT ON t TO regress_dlt_owner;
SET ROLE regress_dlt_owner;
SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(t)');
RESET ROLE;
GRANT TRIGGER ON t TO regress_dlt_owner;
SET ROLE regress_dlt_owner;
SELECT test.sqlstate($$SELECT dlt.create_streaming_table('bronze.t', 'SELECT * FROM STREAM(t)')$$);
SELECT dlt.create_materialized_view('counts', 'SELECT who, count(*) FROM t GROUP BY who');
SELECT dlt.create_streaming_table('copied', 'SELECT *, current_user::text AS ran_as FROM STREAM(t, skip_changes => true)');
SELECT dlt.expect_or_quarantine('copied', 'named', 'who IS NOT NULL');
SELECT * FROM test.check();

-- A writer needs nothing of ours, and its lastval() is its own.
SET ROLE regress_dlt_writer;
TRUNCATE t;
INSERT INTO t (who) VALUES ('a'), ('b'), (NULL);
SELECT lastval();

-- Flows run as their owner, whoever refreshes.
RESET ROLE;
SELECT * FROM test.check();
SELECT DISTINCT ran_as FROM copied;

-- Another role sees and does nothing, whatever the default privileges.
SET ROLE regress_dlt_other;
SELECT (SELECT count(*) FROM dlt.datasets) + (SELECT count(*) FROM dlt.flows) + (SELECT count(*) FROM dlt.lineage) +
       (SELECT count(*) FROM dlt.expectations) + (SELECT count(*) FROM dlt.quarantine) +
       (SELECT count(*) FROM dlt.updates) + (SELECT count(*) FROM dlt.event_log) AS visible;
SELECT count(*) AS readable FROM pg_class
WHERE relnamespace = 'dlt_internal'::regnamespace AND relkind IN ('r', 'v') AND has_table_privilege(oid, 'SELECT');
SELECT call, test.sqlstate('SELECT dlt.' || call) FROM unnest(ARRAY[
    $$refresh('counts')$$, $$refresh('s')$$, $$verify('counts')$$, $$drop('counts')$$, $$purge('copied', 'true')$$,
    $$replay('copied')$$, $$discard('copied')$$, $$expect('copied', 'x', 'true')$$, $$drop_flow('copied', 'copied')$$,
    $$create_materialized_view('counts', 'SELECT 1 AS x')$$, $$explain('counts')$$, $$graph('counts')$$]) call;
SELECT * FROM test.refresh();

-- With SELECT it sees the dataset but not its quarantine, and may build on it.
RESET ROLE;
ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM regress_dlt_other;
GRANT SELECT, TRIGGER ON copied TO regress_dlt_other;
SET ROLE regress_dlt_other;
SELECT dataset, (SELECT count(*) FROM dlt.quarantine) AS quarantined FROM dlt.datasets;
SELECT dlt.create_materialized_view('theirs', 'SELECT count(*) FROM copied');
SELECT * FROM test.refresh('theirs');

-- Rights are checked at every refresh, even with nothing to do.
RESET ROLE;
REVOKE SELECT ON copied FROM regress_dlt_other;
SELECT * FROM test.refresh('theirs');
DROP TABLE theirs;

-- Rows that a policy hides never enter a view, and a stream refuses the table.
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_a ON t USING (who = 'a');
INSERT INTO t (who) VALUES ('a'), ('secret');
SELECT * FROM test.refresh('counts');
TABLE counts;
SELECT * FROM test.refresh('copied');
ALTER TABLE t DISABLE ROW LEVEL SECURITY;
SELECT * FROM test.check();

-- A view lends its owner's rights, so its tables are read through it.
CREATE VIEW lent AS SELECT id FROM t;
GRANT SELECT ON lent TO regress_dlt_other;
SET ROLE regress_dlt_other;
SELECT dlt.create_materialized_view('borrowed', 'SELECT count(*) FROM lent');
SELECT * FROM test.check();
SELECT * FROM test.check();
DROP TABLE borrowed;

-- The caller's path is not the flow's.
RESET ROLE;
CREATE FUNCTION shouted(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN upper($1); END';
SELECT dlt.create_materialized_view('loud', 'SELECT shouted(who), lower(who), count(*) FROM t GROUP BY who');
SELECT * FROM test.check('loud');
CREATE SCHEMA gold;
CREATE FUNCTION gold.upper(text) RETURNS text IMMUTABLE LANGUAGE sql RETURN 'wrong';
CREATE FUNCTION gold.lower(text) RETURNS text IMMUTABLE LANGUAGE sql RETURN 'wrong';
INSERT INTO t (who) VALUES ('New');
SET search_path = gold, pg_catalog;
SELECT method FROM dlt.refresh('s.loud');
SET search_path = s;
SELECT * FROM test.check('loud');

-- An owner's code does not run as the superuser who edits the dataset.
SET ROLE regress_dlt_owner;
CREATE FUNCTION as_owner(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF current_user <> 'regress_dlt_owner' THEN RAISE 'ran as another role'; END IF;
    RETURN $1;
END $$;
CREATE DOMAIN checked AS int CHECK (as_owner(VALUE) > 0);
SELECT dlt.create_materialized_view('indexed', 'SELECT id FROM t');
CREATE INDEX ON indexed ((id + as_owner(1)));
SELECT dlt.create_streaming_table('unbound');
SELECT dlt.expect('unbound', 'parsed_later', $$'{1}'::checked[] IS NOT NULL$$);
RESET ROLE;
SELECT dlt.expect('indexed', 'positive', 'id > 0'), dlt.append_flow('unbound', 'f', 'SELECT id FROM STREAM(t)');
SELECT * FROM test.refresh('indexed unbound');

-- A new owner takes the state too, so that the old one can be dropped.
GRANT SELECT ON t TO regress_dlt_other;
ALTER TABLE counts OWNER TO regress_dlt_other;
DROP OWNED BY regress_dlt_owner;
DROP ROLE regress_dlt_owner;
SET ROLE regress_dlt_other;
SELECT * FROM test.check();
SELECT dlt.drop('counts');
RESET ROLE;
DROP OWNED BY regress_dlt_other, regress_dlt_writer;
DROP ROLE regress_dlt_other, regress_dlt_writer;

\i :root/test/sql/cleanup.sql
