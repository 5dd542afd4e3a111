-- A Kafka cluster is a server of this wrapper.  Nobody but a superuser may use the wrapper itself.
CREATE FUNCTION dlt_internal.validate_kafka(options text[], catalog oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dlt_validate_kafka';
CREATE FOREIGN DATA WRAPPER dlt_kafka VALIDATOR dlt_internal.validate_kafka;
COMMENT ON FOREIGN DATA WRAPPER dlt_kafka IS 'Kafka clusters for read_kafka and sinks';

