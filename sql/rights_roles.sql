-- Pipelines, updates and events follow a role, and not its name.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE ROLE regress_dlt_first;
CREATE ROLE regress_dlt_heir;
GRANT ALL ON SCHEMA s TO PUBLIC;
CREATE VIEW seen WITH (security_invoker) AS
SELECT (SELECT string_agg(concat_ws(' ', pipeline, owner, notify), ', ') FROM dlt.pipelines) AS pipelines,
       (SELECT string_agg(DISTINCT role, ', ') FROM dlt.updates) AS updates,
       (SELECT count(*) > 0 FROM dlt.event_log) AS events;
GRANT SELECT ON seen TO PUBLIC;

SET ROLE regress_dlt_first;
SELECT dlt.create_materialized_view('one', 'SELECT 1 AS id', pipeline => 'nightly'),
       dlt.create_pipeline('nightly', notify => '{first@example.com}');
SELECT method FROM dlt.refresh('nightly');
TABLE seen;

-- A renamed role keeps them, and a new role of its old name gets nothing.
RESET ROLE;
ALTER ROLE regress_dlt_first RENAME TO "regress_dlt_Renamed";
CREATE ROLE regress_dlt_first;
SET ROLE "regress_dlt_Renamed";
TABLE seen;
SET ROLE regress_dlt_first;
TABLE seen;
SELECT test.sqlstate($$SELECT dlt.create_pipeline('nightly', retries => 0)$$);

-- A role that owns a pipeline cannot be dropped.  REASSIGN OWNED hands the pipeline on.
RESET ROLE;
ALTER TABLE one OWNER TO regress_dlt_heir;
DROP ROLE "regress_dlt_Renamed";
REASSIGN OWNED BY "regress_dlt_Renamed" TO regress_dlt_heir;
DROP ROLE "regress_dlt_Renamed";
CREATE ROLE "regress_dlt_Renamed";
SET ROLE "regress_dlt_Renamed";
TABLE seen;
SET ROLE regress_dlt_heir;
TABLE seen;

-- A dump names no role that is gone, and a name that is missing restores as none.
RESET ROLE;
SELECT role FROM dlt_internal.update ORDER BY id DESC LIMIT 1;
SELECT name::dlt_internal.role FROM unnest(ARRAY['"regress_dlt_Renamed"', 'regress_dlt_missing', '-', '10']) name;

-- DROP OWNED drops the pipeline, on record.
DROP OWNED BY regress_dlt_heir;
SELECT count(*) FROM dlt.pipelines WHERE pipeline = 'nightly';
SELECT level, event FROM dlt.event_log WHERE message ~ '^pipeline "nightly"';
DROP ROLE regress_dlt_first, "regress_dlt_Renamed", regress_dlt_heir;

\i :root/test/sql/cleanup.sql
