CREATE FUNCTION dlt.create_pipeline(
        name text, mode text DEFAULT NULL, schedule text DEFAULT NULL,
        development boolean DEFAULT NULL, max_workers integer DEFAULT NULL,
        retries integer DEFAULT NULL, notify text[] DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_create_pipeline';
COMMENT ON FUNCTION dlt.create_pipeline IS 'declare how a pipeline runs in the background';

CREATE FUNCTION dlt.drop_pipeline(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_drop_pipeline';
COMMENT ON FUNCTION dlt.drop_pipeline IS 'stop a pipeline and forget its options, keeping its datasets';

CREATE FUNCTION dlt.start(
        pipeline text, selector text DEFAULT NULL, full_refresh boolean DEFAULT false,
        allow_loss boolean DEFAULT false) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_start';
COMMENT ON FUNCTION dlt.start IS 'have workers update a pipeline, once this transaction commits';

CREATE FUNCTION dlt.wait(update_id bigint, timeout interval DEFAULT NULL) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_wait';
COMMENT ON FUNCTION dlt.wait IS 'wait for an update to end, and return its state';

CREATE FUNCTION dlt.stop(pipeline text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_stop';
COMMENT ON FUNCTION dlt.stop IS 'cancel the updates of a pipeline that are running or queued';

CREATE FUNCTION dlt_internal.drop_owned() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_drop_owned';
COMMENT ON FUNCTION dlt_internal.drop_owned() IS 'drop pipelines with the objects of their owner';
REVOKE ALL ON FUNCTION dlt_internal.drop_owned() FROM PUBLIC;

CREATE EVENT TRIGGER dlt_drop_owned ON sql_drop WHEN TAG IN ('DROP OWNED', 'DROP TYPE')
    EXECUTE FUNCTION dlt_internal.drop_owned();
ALTER EVENT TRIGGER dlt_drop_owned ENABLE ALWAYS;

CREATE FUNCTION dlt_internal.jobs()
    RETURNS TABLE (pid integer, update_id bigint, dataset_id integer, started_at timestamptz)
    LANGUAGE c ROWS 4 AS 'MODULE_PATHNAME', 'dlt_jobs';

CREATE FUNCTION dlt_internal.refreshes()
    RETURNS TABLE (pid integer, update_id bigint, dataset_id integer, started_at timestamptz)
    LANGUAGE c ROWS 4 AS 'MODULE_PATHNAME', 'dlt_refreshes';

-- A call of refresh has no row in dlt_internal.update until it ends.
CREATE VIEW dlt.progress WITH (security_barrier) AS
SELECT j.pid, j.update_id, coalesce(u.pipeline, d.pipeline_name) AS pipeline, d.name AS dataset,
       j.started_at, pg_catalog.clock_timestamp() - j.started_at AS duration
FROM (SELECT * FROM dlt_internal.jobs() UNION ALL SELECT * FROM dlt_internal.refreshes()) j
LEFT JOIN dlt_internal.update u ON u.id = j.update_id
JOIN dlt_internal.visible_dataset d ON d.id = j.dataset_id;
COMMENT ON VIEW dlt.progress IS 'the dataset that each worker, or call of refresh, is refreshing';

CREATE FUNCTION dlt_internal.pipeline_state(name text) RETURNS text
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'dlt_pipeline_state';

CREATE VIEW dlt.pipelines WITH (security_barrier) AS
SELECT n.name AS pipeline,
       CASE WHEN p.is_continuous THEN 'continuous' ELSE 'triggered' END AS mode,
       p.schedule,
       coalesce(p.is_development, false) AS development,
       coalesce(p.max_workers, 2) AS max_workers,
       coalesce(p.retries, 3) AS retries,
       CASE WHEN dlt_internal.acts_for(t.relowner) THEN p.notify END AS notify,
       pg_catalog.pg_get_userbyid(t.relowner)::text COLLATE "default" AS owner,
       dlt_internal.pipeline_state(n.name) AS state,
       p.next_run_at
FROM (SELECT pipeline_name FROM dlt_internal.visible_dataset
      UNION
      SELECT name COLLATE "default" FROM dlt_internal.pipeline
      LEFT JOIN pg_catalog.pg_class t ON t.oid = owner_type::oid
      WHERE dlt_internal.acts_for(coalesce(t.relowner, 0))) n (name)
LEFT JOIN dlt_internal.pipeline p ON p.name = n.name
LEFT JOIN pg_catalog.pg_class t ON t.oid = p.owner_type::oid;
COMMENT ON VIEW dlt.pipelines IS 'each pipeline and how it runs';

GRANT SELECT ON dlt.progress, dlt.pipelines TO PUBLIC;

