-- The catalog of positions in Kafka's topics.  The rules in catalog.sql hold here too.

CREATE TABLE dlt_internal.kafka_offset (
    flow_id integer NOT NULL,
    topic text COLLATE "C" NOT NULL,
    partition integer NOT NULL,
    last_checksum integer NOT NULL,     -- of the message at last_offset
    first_offset bigint NOT NULL,       -- the lowest that the flow has started from; -1 in a former topic
    next_offset bigint NOT NULL,        -- the position
    end_offset bigint NOT NULL,         -- of the partition, as last seen
    last_offset bigint NOT NULL,        -- of the last message read, or -1
    log_position bigint NOT NULL,       -- these two: how far Debezium's events had come
    logged_at timestamptz,
    furthest_offset bigint,             -- the highest that next_offset has been
    trusted_offset bigint,              -- missing messages before it are no cause for alarm
    message_count bigint,               -- read between first_offset and furthest_offset; null if unknown
    ranks bigint[],                     -- PartitionRanks, in offset.h
    PRIMARY KEY (flow_id, topic, partition)
);

CREATE TABLE dlt_internal.kafka_topic (
    flow_id integer NOT NULL,
    topic text COLLATE "C" NOT NULL,
    partition_count integer NOT NULL,   -- when it was last read
    is_of_sink boolean NOT NULL,        -- a sink writes it, and so refills it
    needs_floor boolean NOT NULL,       -- the target may hold ranks that are not accounted for here
    has_holes boolean NOT NULL,         -- offsets without a message were passed since caught_up_at
    caught_up_at timestamptz,           -- all that had been written by then has been read
    ranks bigint[],                     -- TopicRanks, in offset.h
    PRIMARY KEY (flow_id, topic)
);

-- The latest change events of a topic, by which one that is sent again is known.
CREATE TABLE dlt_internal.kafka_event (
    flow_id integer NOT NULL,
    topic text COLLATE "C" NOT NULL,
    end_number bigint NOT NULL,         -- events are numbered from 0, and these end before this one
    events bigint[] NOT NULL,           -- of RankedEvent, in offset.h
    PRIMARY KEY (flow_id, topic, end_number)
);
ALTER TABLE dlt_internal.kafka_event ALTER events SET STORAGE EXTERNAL;

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.kafka_offset', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.kafka_topic', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.kafka_event', '');
