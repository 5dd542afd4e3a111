-- A role sees a dataset that it owns or may read.  What can hold row data (quarantine,
-- errors, events) is for the dataset's owner and the role that ran the update.

CREATE FUNCTION dlt_internal.dataset_state(
        dataset oid, OUT state text, OUT last_error text, OUT pending_rows bigint,
        OUT staleness interval, OUT blocked_by text[])
    LANGUAGE c STABLE STRICT COST 100 AS 'MODULE_PATHNAME', 'dlt_backlog';

CREATE FUNCTION dlt_internal.inputs(dataset oid) RETURNS TABLE (source text, kind text)
    LANGUAGE c STRICT ROWS 3 AS 'MODULE_PATHNAME', 'dlt_inputs';

-- The columns are spelled out, since an update could not put new ones in the middle of this view.
CREATE VIEW dlt_internal.visible_dataset AS
SELECT d.id, d.relation, d.kind, d.pipeline, d.allow_reset, d.refresh_policy, d.cluster_by,
       d.clusters_for_readers, d.columns, d.constraint_names, d.keys, d.has_history, d.track_list,
       d.track_except_list, d.value_columns, d.tracked_columns, d.sequence_columns, d.script_digest,
       d.signature, d.rebuild_reason, d.last_refresh, d.last_method, d.last_full_id, d.extracts,
       d.state_rows, d.rebuild_row_ms, d.rebuild_ms,
       pg_catalog.format('%I.%I', n.nspname, c.relname) COLLATE "default" AS name,
       coalesce(d.pipeline, n.nspname::text COLLATE "default") AS pipeline_name,
       c.relowner AS owner,
       pg_catalog.pg_has_role(c.relowner, 'USAGE') AS is_owned
FROM dlt_internal.dataset d
JOIN pg_catalog.pg_class c ON c.oid = d.relation::oid
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE pg_catalog.pg_has_role(c.relowner, 'USAGE')
   OR pg_catalog.has_table_privilege(c.oid, 'SELECT');

CREATE FUNCTION dlt_internal.acts_for(role oid) RETURNS boolean
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'dlt_acts_for';

CREATE VIEW dlt.datasets WITH (security_barrier) AS
SELECT d.name AS dataset,
       CASE d.kind WHEN 'v' THEN 'materialized view' WHEN 'f' THEN 'feed' WHEN 's' THEN 'sink'
                   ELSE 'streaming table' END AS kind,
       d.pipeline_name AS pipeline,
       -- Nothing is known of a dataset that was dropped after the query took its snapshot.
       coalesce((s.standing).state, 'refreshed') AS state,
       d.last_refresh,
       d.last_method,
       (s.standing).last_error,
       (s.standing).pending_rows,
       (s.standing).staleness,
       d.owner::regrole AS owner,
       CASE WHEN d.kind = 'v' THEN
           CASE d.refresh_policy WHEN 'a' THEN 'auto' WHEN 'i' THEN 'incremental'
                                 WHEN 's' THEN 'incremental strict' ELSE 'full' END
       END AS refresh_policy,
       CASE WHEN d.kind IN ('a', 'k', 't') THEN d.allow_reset END AS allow_reset,
       pg_catalog.obj_description(d.relation::oid, 'pg_class') AS comment,
       (SELECT a.attname::text COLLATE "default"
        FROM pg_catalog.pg_partitioned_table p
        JOIN pg_catalog.pg_attribute a ON (a.attrelid, a.attnum) = (p.partrelid, p.partattrs[0])
        WHERE p.partrelid = d.relation::oid AND d.kind = 'a') AS partition_by,
       (s.standing).blocked_by,
       stored.retention_column,
       stored.retention_keep::interval AS retention
FROM dlt_internal.visible_dataset d
JOIN dlt_internal.dataset stored ON stored.id = d.id
-- In this form the function is called once for each row, and not at all if its columns are unused.
CROSS JOIN LATERAL (SELECT dlt_internal.dataset_state(d.relation::oid) OFFSET 0) s (standing);
COMMENT ON VIEW dlt.datasets IS 'each dataset and how fresh it is';

CREATE VIEW dlt.flows WITH (security_barrier) AS
SELECT d.name AS dataset,
       f.name AS flow,
       CASE f.kind WHEN 'v' THEN 'view' WHEN 'o' THEN 'once'
                   WHEN 'a' THEN CASE d.kind WHEN 't' THEN 'aggregate' ELSE 'append' END
                   WHEN 's' THEN 'snapshot' WHEN 'r' THEN 'route' WHEN 'l' THEN 'stores'
                   WHEN 'p' THEN 'publish' ELSE 'apply_changes' END AS kind,
       d.pipeline_name AS pipeline,
       f.query,
       coalesce(f.keys, d.keys) AS keys,
       CASE WHEN d.kind = 'k' AND f.kind <> 's' THEN f.sequence_by END AS sequence_by,
       f.apply_as_deletes,
       f.apply_as_truncates,
       CASE WHEN d.kind = 'k' AND f.kind <> 's' THEN f.ignore_null_updates END AS ignore_null_updates,
       CASE WHEN f.kind = 's' THEN f.sequence_by END AS version,
       f.column_list,
       f.except_column_list,
       CASE WHEN d.has_history THEN 2 WHEN d.kind = 'k' THEN 1 END AS stored_as_scd_type,
       CASE WHEN d.has_history THEN coalesce(d.tracked_columns, '{}') END AS tracked_columns,
       f.settings,
       f.store_column
FROM dlt_internal.flow f
JOIN dlt_internal.visible_dataset d ON d.id = f.dataset_id;
COMMENT ON VIEW dlt.flows IS 'the definitions that fill each dataset';

CREATE VIEW dlt.lineage WITH (security_barrier) AS
SELECT i.source, d.name AS target, i.kind
FROM dlt_internal.visible_dataset d
CROSS JOIN LATERAL dlt_internal.inputs(d.relation::oid) i;
COMMENT ON VIEW dlt.lineage IS 'what each dataset reads, and in what way';

CREATE VIEW dlt.expectations WITH (security_barrier) AS
SELECT d.name AS dataset,
       e.name,
       e.condition,
       CASE e.action WHEN 'w' THEN 'warn' WHEN 'd' THEN 'drop' WHEN 'q' THEN 'quarantine'
                     ELSE 'fail' END AS action,
       e.passed,
       e.failed
FROM dlt_internal.expectation e
JOIN dlt_internal.visible_dataset d ON d.id = e.dataset_id;
COMMENT ON VIEW dlt.expectations IS 'each expectation, with the rows that passed and failed it';

CREATE VIEW dlt.quarantine WITH (security_barrier) AS
SELECT q.id, d.name AS dataset, q.flow, q.reasons, q.record, q.raw, q.origin, q.at
FROM dlt_internal.quarantine q
JOIN dlt_internal.visible_dataset d ON d.id = q.dataset_id
WHERE d.is_owned;
COMMENT ON VIEW dlt.quarantine IS 'rows that expectations set aside';

CREATE VIEW dlt.updates WITH (security_barrier) AS
SELECT u.id AS update_id, u.pipeline, u.state COLLATE "default" AS state, u.started_at,
       u.finished_at, u.error,
       u.selector, u.full_refresh, r.rolname::text COLLATE "default" AS role
FROM dlt_internal.update u
LEFT JOIN pg_catalog.pg_roles r ON r.oid = u.role::oid
WHERE dlt_internal.acts_for(u.role);
COMMENT ON VIEW dlt.updates IS 'each refresh or background update, and how it stands';

CREATE VIEW dlt.event_log WITH (security_barrier) AS
SELECT e.update_id, e.at, e.level, e.event, coalesce(d.name, e.dataset) AS dataset, e.message,
       e.details, e.id AS event_id
FROM dlt_internal.event e
LEFT JOIN dlt_internal.visible_dataset d ON d.id = e.dataset_id
WHERE d.is_owned OR dlt_internal.acts_for(e.role);
COMMENT ON VIEW dlt.event_log IS 'what happened to each dataset';

GRANT SELECT ON dlt.datasets, dlt.flows, dlt.lineage, dlt.expectations, dlt.quarantine,
    dlt.updates, dlt.event_log TO PUBLIC;

