-- The catalog of feeds and sinks.  The rules in catalog.sql hold here too.

-- Numbers the entries of all feeds, so that not even a feed that is defined again starts over.
CREATE SEQUENCE dlt_internal.feed_seq;

-- The numbers that a feed has given out, with a row for each run of a server; see numbering.c.
CREATE TABLE dlt_internal.feed_era (
    dataset_id integer NOT NULL,
    first_seq bigint NOT NULL,
    last_seq bigint NOT NULL,
    server_start timestamptz NOT NULL,  -- these three tell where the era began.  The OIDs are
    database_oid oid NOT NULL,          -- only compared, and are meant to differ after a restore
    table_oid oid NOT NULL,
    PRIMARY KEY (dataset_id, first_seq)
);

-- The key of each record that a feed has ever routed, since its deletes outlive its route.
CREATE TABLE dlt_internal.record_key (
    dataset_id integer NOT NULL,
    record text COLLATE "C" NOT NULL,
    names text[] NOT NULL,
    types text[] NOT NULL,              -- built-in types only; text stands for any other
    PRIMARY KEY (dataset_id, record)
);

-- A feed's open stores.
CREATE TABLE dlt_internal.roster (
    dataset_id integer NOT NULL,
    name text COLLATE "C" NOT NULL,
    PRIMARY KEY (dataset_id, name)
);

CREATE TABLE dlt_internal.sink (
    dataset_id integer PRIMARY KEY,
    copies integer NOT NULL,            -- 0: shared entries go to each store's own topic
    position bigint NOT NULL,           -- the seq that it has published up to
    server text NOT NULL,
    topic text NOT NULL,
    shared_topic text,
    format text NOT NULL,
    subject_strategy text NOT NULL,
    topic_config text[],                -- names and values in turn
    seq_floor bigint NOT NULL,          -- an entry with no higher seq is sent under the next number
    claim bigint NOT NULL,              -- of two writers of a topic the higher goes on; see claim.c
    takes_over boolean NOT NULL,        -- its next refresh makes a new claim
    lost_topic text                     -- the topic in which it has found a rival, and stopped
);

-- The database that a sink belongs to.  This is not dumped, so a restored sink belongs to none.
CREATE TABLE dlt_internal.sink_home (
    dataset_id integer PRIMARY KEY,
    database_oid oid NOT NULL,
    timeline bigint NOT NULL
);

-- What a sink knows of each of its topics.
CREATE TABLE dlt_internal.sink_topic (
    dataset_id integer NOT NULL,
    topic text COLLATE "C" NOT NULL,
    position bigint,                    -- NULL: that of the sink
    held bigint[],                      -- the seqs of entries up to there that could not be sent
    error text,                         -- why it is behind, or why those are held back
    is_doubtful boolean NOT NULL,       -- all of it has to be read back
    ends bigint[],                      -- for each partition, the offset up to which it is known
    start_sum bigint NOT NULL,          -- of the partitions' first offsets
    stamp bigint NOT NULL,              -- the latest timestamp of a message before those ends
    server_start timestamptz NOT NULL,  -- of the server that found all this
    max_bytes integer NOT NULL,         -- its max.message.bytes, or 0 if that is not known
    other_records integer[],            -- checksums of the records in it that had no route
    reset_seq bigint NOT NULL,          -- of the resets that are to end its refill, or 0
    PRIMARY KEY (dataset_id, topic)
);

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.feed_seq', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.sink', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.roster', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.feed_era', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.record_key', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.sink_topic', '');
