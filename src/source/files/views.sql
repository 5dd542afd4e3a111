CREATE VIEW dlt.files WITH (security_barrier) AS
SELECT d.name AS dataset,
       w.name AS flow,
       f.path COLLATE "default" AS path,
       CASE WHEN f.is_replaced THEN 'replaced' ELSE 'loaded' END AS state,
       f.loaded_size AS size,
       f.modified_at,
       f.records AS rows,
       f.rescued,
       f.quarantined,
       f.loaded_at,
       f.update_id,
       NULLIF(f.gone_at, 'infinity') AS gone_at
FROM dlt_internal.file f
JOIN dlt_internal.flow w ON w.id = f.flow_id
JOIN dlt_internal.visible_dataset d ON d.id = w.dataset_id
WHERE d.is_owned;
COMMENT ON VIEW dlt.files IS 'the files that each flow has loaded';
GRANT SELECT ON dlt.files TO PUBLIC;
