-- The catalog of feeds and sinks.  The rules in catalog.sql hold here too.

-- Numbers the entries of all feeds, so that not even a feed that is defined again starts over.
CREATE SEQUENCE dlt_internal.feed_seq;

CREATE TABLE dlt_internal.sink (
    dataset_id integer PRIMARY KEY,
    copies integer NOT NULL,            -- 0: shared entries go to each store's own topic
    position bigint NOT NULL,           -- the seq that it has published up to
    server text NOT NULL,
    topic text NOT NULL,
    shared_topic text,
    format text NOT NULL,
    subject_strategy text NOT NULL,
    topic_config text[]                 -- names and values in turn
);

-- A feed's open stores, and the topics that a sink has brought up to its position.
CREATE TABLE dlt_internal.roster (
    dataset_id integer NOT NULL,
    name text COLLATE "C" NOT NULL,
    PRIMARY KEY (dataset_id, name)
);

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.feed_seq', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.sink', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.roster', '');
