CREATE FUNCTION dlt.seek(
        target text, to_position text, flow text DEFAULT NULL, topic text DEFAULT NULL)
    RETURNS integer
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_seek';
COMMENT ON FUNCTION dlt.seek IS 'move a dataset''s offsets in Kafka; returns in how many partitions';

CREATE FUNCTION dlt_internal.kafka_offsets()
    RETURNS TABLE (dataset text, flow text, server text, topic text, partition integer,
                   "position" bigint, end_offset bigint, lag bigint, is_live boolean)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dlt_kafka_offsets';

CREATE VIEW dlt.kafka_offsets AS SELECT * FROM dlt_internal.kafka_offsets();
COMMENT ON VIEW dlt.kafka_offsets IS 'where each flow is in each partition, and how far behind';
GRANT SELECT ON dlt.kafka_offsets TO PUBLIC;
