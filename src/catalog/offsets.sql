-- The catalog of positions in Kafka's topics.  The rules in catalog.sql hold here too.

CREATE TABLE dlt_internal.kafka_offset (
    flow_id integer NOT NULL,
    topic text COLLATE "C" NOT NULL,
    partition integer NOT NULL,
    last_checksum integer NOT NULL,     -- of the message at last_offset
    first_offset bigint NOT NULL,       -- the lowest that the flow has started from
    next_offset bigint NOT NULL,        -- the position
    end_offset bigint NOT NULL,         -- of the partition, as last seen
    last_offset bigint NOT NULL,        -- of the last message read, or -1
    log_position bigint NOT NULL,       -- these two: how far Debezium's events had come
    logged_at timestamptz,
    PRIMARY KEY (flow_id, topic, partition)
);

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.kafka_offset', '');
