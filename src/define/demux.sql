CREATE FUNCTION dlt.create_demux(
        name text, stores text DEFAULT NULL, comment text DEFAULT NULL, pipeline text DEFAULT NULL)
    RETURNS regclass
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_create_demux';
COMMENT ON FUNCTION dlt.create_demux IS 'define a feed, which gives each store one stream of its data';

CREATE FUNCTION dlt.add_route(
        feed text, source text, keys text[] DEFAULT NULL, store_column text DEFAULT NULL,
        shared boolean DEFAULT NULL, record text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_add_route';
COMMENT ON FUNCTION dlt.add_route IS 'send a table''s rows to their stores, or to every store';

CREATE FUNCTION dlt.drop_route(feed text, source text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_drop_route';
COMMENT ON FUNCTION dlt.drop_route IS 'take a route, named by its record or its source, out of a feed';

CREATE FUNCTION dlt.create_kafka_sink(
        name text, source text, server text DEFAULT NULL, topic text DEFAULT NULL,
        format text DEFAULT NULL, keys text[] DEFAULT NULL, record text DEFAULT NULL,
        copies integer DEFAULT NULL, shared_topic text DEFAULT NULL,
        topic_config jsonb DEFAULT NULL, subject_strategy text DEFAULT NULL,
        comment text DEFAULT NULL, pipeline text DEFAULT NULL) RETURNS regclass
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_create_kafka_sink';
COMMENT ON FUNCTION dlt.create_kafka_sink IS 'publish a feed, or a table''s changes, to Kafka';

CREATE FUNCTION dlt.drop_sink(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_drop_sink';
COMMENT ON FUNCTION dlt.drop_sink IS 'drop a sink, keeping its topics';

