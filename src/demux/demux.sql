CREATE FUNCTION dlt.read_feed(
        feed text, store text, after bigint DEFAULT 0, max_rows bigint DEFAULT NULL)
    RETURNS TABLE (seq bigint, record text, key jsonb, value jsonb)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dlt_read_feed';
COMMENT ON FUNCTION dlt.read_feed IS 'what has changed for one store, in order';

CREATE FUNCTION dlt.resend(sink text, store text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_resend';
COMMENT ON FUNCTION dlt.resend IS 'have a sink send one store, or all, their current data again';

CREATE FUNCTION dlt.resume_sink(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_resume_sink';
COMMENT ON FUNCTION dlt.resume_sink IS 'have a sink publish from this copy of its database, in place of any other';

CREATE VIEW dlt.sinks WITH (security_barrier) AS
SELECT d.name AS sink, s.server, s.topic, s.format, s.subject_strategy,
       nullif(s.copies, 0) AS copies, s.shared_topic,
       pg_catalog.jsonb_object(s.topic_config) AS topic_config, s.position AS published_seq
FROM dlt_internal.sink s
JOIN dlt_internal.visible_dataset d ON d.id = s.dataset_id;
COMMENT ON VIEW dlt.sinks IS 'each sink, and how far it has published';

CREATE FUNCTION dlt_internal.store_topics(sink oid)
    RETURNS TABLE (store text, topic text, shared boolean, state text, last_error text)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dlt_store_topics';

CREATE VIEW dlt.store_topics WITH (security_barrier) AS
SELECT d.name AS sink, t.store, t.topic, t.shared, t.state, t.last_error
FROM dlt_internal.visible_dataset d
CROSS JOIN LATERAL dlt_internal.store_topics(d.relation::oid) t
WHERE d.kind = 's';
COMMENT ON VIEW dlt.store_topics IS 'the topics that each open store reads, and whether they have all its entries';

CREATE FUNCTION dlt.store_status(sink text DEFAULT NULL)
    RETURNS TABLE (sink text, store text, state text, behind bigint, reported_at timestamptz,
                   sqlstate text, reporter text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_store_status';
COMMENT ON FUNCTION dlt.store_status IS 'how far each store has read its topics, and whether it is in trouble';

GRANT SELECT ON dlt.sinks, dlt.store_topics TO PUBLIC;

