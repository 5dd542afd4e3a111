-- The catalog.  Keep each table in step with the CatalogColumns in its C file; column.c
-- checks that.  An update may only add columns at the end, since a dropped one would
-- number a restored catalog differently.  The letters and flags in them are stored too.

-- Like regclass, but a name that does not resolve reads as 0.  A dump that leaves some
-- tables out would otherwise fail to restore the catalog rows of all the others.
CREATE TYPE dlt_internal.relation;
CREATE FUNCTION dlt_internal.relation_in(cstring) RETURNS dlt_internal.relation
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_relation_in';
CREATE FUNCTION dlt_internal.relation_out(dlt_internal.relation) RETURNS cstring
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_relation_out';
CREATE TYPE dlt_internal.relation (
    INPUT = dlt_internal.relation_in, OUTPUT = dlt_internal.relation_out, LIKE = pg_catalog.oid);
CREATE CAST (dlt_internal.relation AS pg_catalog.oid) WITHOUT FUNCTION AS IMPLICIT;

-- Like regrole, but a name that does not resolve reads as 0, and a dropped role is written as "-".
CREATE TYPE dlt_internal.role;
CREATE FUNCTION dlt_internal.role_in(cstring) RETURNS dlt_internal.role
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_role_in';
CREATE FUNCTION dlt_internal.role_out(dlt_internal.role) RETURNS cstring
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_role_out';
CREATE TYPE dlt_internal.role (
    INPUT = dlt_internal.role_in, OUTPUT = dlt_internal.role_out, LIKE = pg_catalog.oid);
CREATE CAST (dlt_internal.role AS pg_catalog.oid) WITHOUT FUNCTION AS IMPLICIT;

-- Numbers datasets, flows, expectations and sources.
CREATE SEQUENCE dlt_internal.object_id AS integer;
-- Numbers updates, events and quarantined rows.
CREATE SEQUENCE dlt_internal.update_id;
CREATE SEQUENCE dlt_internal.event_id;
CREATE SEQUENCE dlt_internal.quarantine_id;

CREATE TABLE dlt_internal.dataset (
    id integer PRIMARY KEY,
    relation dlt_internal.relation NOT NULL,
    kind "char" NOT NULL,
    pipeline text,                      -- NULL: named after the schema
    allow_reset boolean NOT NULL,
    refresh_policy "char" NOT NULL,
    cluster_by text[],
    clusters_for_readers boolean NOT NULL,  -- cluster_by => '{auto}'
    columns text,                       -- as declared
    constraint_names text[],            -- of the constraints in columns, in order
    keys text[],
    has_history boolean NOT NULL,       -- SCD type 2
    track_list text[],                  -- these two as declared
    track_except_list text[],
    value_columns text[],               -- all but keys that flows of apply_changes have kept, in
                                        -- the order of their coming
    tracked_columns text[],             -- those of them whose change starts a version
    sequence_columns text[],            -- where the rows of type 1 keep their sequence
    script_digest bigint,               -- of the statements that deployed it, until it is changed
    signature text,                     -- of the plan that built the view
    rebuild_reason text,                -- why the next refresh must be full
    last_refresh timestamptz,
    last_method text,
    last_full_id bigint,                -- of the last update that refreshed it fully
    extracts integer[],                 -- the steps of a view whose filtered rows it keeps
    state_rows bigint[],                -- in each of a view's state tables
    rebuild_row_ms double precision NOT NULL,   -- its last rebuild's time per source row, or 0
    rebuild_ms double precision NOT NULL,       -- and in all
    lost text,                          -- the error, if a cascade took a flow that it still lacks
    column_order text[],                -- as defined; NULL if the table has them in that order
    filled_oid oid NOT NULL,            -- the table's, if it is known to have rows; else 0.  This
                                        -- is a bare number, so that it differs after a restore.
    overruns integer NOT NULL,          -- refreshes in a row that were too slow from the changes
    overrun_changes bigint NOT NULL,    -- how many changes the last that was tried had
    overrun_sources bigint NOT NULL,    -- and a bit for each source that they were in
    adds_columns boolean NOT NULL,      -- new_columns => 'add'
    retention_column text,              -- rows expire by it
    retention_keep text,                -- an interval, in the style "postgres"
    retention_zone text,                -- the time zone, while the table has no flow
    retention_is_declared boolean NOT NULL, -- a script set it, and so may end it
    totals_names text[],                -- in the state, for each key and aggregate of the query
    totals_terms text[],                -- what each of those stands for; see define/terms.c
    totals_unfilled text[]              -- new measures that the old groups have yet to get
);
CREATE INDEX dataset_relation_idx ON dlt_internal.dataset (relation pg_catalog.oid_ops);

CREATE TABLE dlt_internal.flow (
    dataset_id integer NOT NULL,
    id integer NOT NULL,
    name text NOT NULL,
    kind "char" NOT NULL,
    is_default boolean NOT NULL,        -- made by a create_ function
    query text NOT NULL,                -- as written
    definition text NOT NULL,           -- the view that holds the bound query
    terms text,                         -- the view that holds the next three, bound
    sequence_by text,                   -- or the version of a snapshot
    apply_as_deletes text,
    apply_as_truncates text,
    ignore_null_updates boolean NOT NULL,
    column_list text[],
    except_column_list text[],
    settings text[] NOT NULL,
    done boolean NOT NULL,              -- a flow that runs once has run
    topics text[],                      -- that it reads, each as "server/topic"
    keys text[],                        -- these two for a route
    store_column text,                  -- NULL: shared
    signature text,                     -- of the plan by which a feed or a mirror last read it whole
    is_exact boolean NOT NULL,          -- a mirror whose target has no rows but those of its tables
    must_reread boolean NOT NULL,       -- such a one whose query has changed since its last refresh
    stalled text,                       -- why it could not follow a change of what it reads
    stars integer[],                    -- the inputs whose columns * passes on; see source/stars.c
    left_out text[],                    -- their new columns that an event has told of
    unfilled text[],                    -- new columns that the target's old rows have yet to get
    PRIMARY KEY (dataset_id, id)
);

CREATE TABLE dlt_internal.expectation (
    dataset_id integer NOT NULL,
    id integer NOT NULL,
    name text NOT NULL,
    action "char" NOT NULL,
    condition text NOT NULL,            -- as written
    definition text,                    -- the view that holds it; NULL until there are columns
    passed bigint NOT NULL,
    failed bigint NOT NULL,
    PRIMARY KEY (dataset_id, id)
);

-- Every version's library reads these columns, in order to capture changes.  Only add to the end.
CREATE TABLE dlt_internal.source (
    id integer PRIMARY KEY,
    relation dlt_internal.relation NOT NULL,
    needs integer NOT NULL,             -- the union of its readers' needs
    columns text[],                     -- and of their columns
    late_columns text[]                 -- triples: a name, the last batch that lacks that column,
                                        -- and its value there, or NULL if that is not known
);
CREATE INDEX source_relation_idx ON dlt_internal.source (relation pg_catalog.oid_ops);

CREATE TABLE dlt_internal.reader (
    flow_id integer NOT NULL,
    source_id integer NOT NULL,
    dataset_id integer NOT NULL,
    needs integer NOT NULL,
    columns text[],
    started boolean NOT NULL,           -- has read the rows that were there before it
    has_loss boolean NOT NULL,          -- the source no longer holds all that was read
    next_change_id bigint NOT NULL,
    last_changed_at timestamptz,        -- the last _changed_at that it has given
    consumed int8multirange NOT NULL,   -- the position: a set of batch ids
    cleaned int8multirange NOT NULL,    -- ids that are known to be gone from the log
    uncommitted bigint[],               -- pairs: the first and last batch of an open transaction,
                                        -- whose batches are in that set and yet to be read
    PRIMARY KEY (flow_id, source_id)
);
CREATE INDEX reader_source_idx ON dlt_internal.reader (source_id, flow_id);

CREATE TABLE dlt_internal.chunk (
    source_id integer NOT NULL,         -- a hypertable
    relation dlt_internal.relation NOT NULL
);
CREATE INDEX chunk_source_idx ON dlt_internal.chunk (source_id);
ALTER TABLE dlt_internal.chunk REPLICA IDENTITY FULL;

CREATE TABLE dlt_internal.quarantine (
    id bigint PRIMARY KEY,
    dataset_id integer NOT NULL,
    hash bigint NOT NULL,               -- of field_values
    flow text NOT NULL,
    reasons text[] NOT NULL,
    record jsonb,
    field_names text[],                 -- the record again, in a form that loses nothing
    field_values text[],
    raw bytea,                          -- these two for a record that never reached the query
    origin text,
    at timestamptz NOT NULL
);
CREATE INDEX quarantine_dataset_idx ON dlt_internal.quarantine (dataset_id, hash);

-- Where a dataset's rows came from, other than its present flows.
CREATE TABLE dlt_internal.provenance (
    dataset_id integer NOT NULL,
    kind "char" NOT NULL,
    is_default boolean NOT NULL,        -- of the flow
    relation dlt_internal.relation NOT NULL,    -- the table that the flow read, or 0
    flow text,
    input text,                         -- that table's name at the time, or a path or topic
    query text                          -- of a flow that is gone
);
CREATE INDEX provenance_dataset_idx ON dlt_internal.provenance (dataset_id);
ALTER TABLE dlt_internal.provenance REPLICA IDENTITY FULL;

-- The relations that a flow reads, and that have been renamed, replaced or dropped since.
CREATE TABLE dlt_internal.moved_input (
    flow_id integer NOT NULL,
    id integer NOT NULL,
    dataset_id integer NOT NULL,
    kind "char" NOT NULL,
    relation dlt_internal.relation NOT NULL,    -- 0 once it is dropped
    owner dlt_internal.role NOT NULL,   -- these two as the relation last had them
    relkind "char" NOT NULL,
    names text[],                       -- pairs: each schema and name that it has had, oldest first
    source_id integer NOT NULL,         -- whose log the flow streams it by, or 0
    spelling text,                      -- its name in the next
    query text,                         -- of a stalled flow, to be bound when the names are back
    functions text[],                   -- the signatures of those that it calls
    PRIMARY KEY (flow_id, id)
);

-- The sorted hashes of the rows that a flow gave when it ran once, in parts.
CREATE TABLE dlt_internal.once_rows (
    flow_id integer NOT NULL,
    number integer NOT NULL,
    columns text[],                     -- that were hashed
    hashes bigint[],
    types text[],                       -- of those columns, where they are the server's own; else ''
    PRIMARY KEY (flow_id, number)
);

CREATE TABLE dlt_internal.pipeline (
    name text COLLATE "C" PRIMARY KEY,
    owner_type dlt_internal.relation NOT NULL,  -- an empty type, whose owner owns the pipeline
    is_continuous boolean NOT NULL,
    schedule text,
    time_zone text,                     -- that the schedule is read in
    next_run_at timestamptz,
    is_development boolean NOT NULL,
    max_workers integer NOT NULL,
    retries integer NOT NULL,
    notify text[],
    had_schema boolean NOT NULL         -- a schema had its name when it was declared
);

CREATE TABLE dlt_internal.update (
    id bigint PRIMARY KEY,
    finished_at timestamptz,
    started_at timestamptz,
    role dlt_internal.role NOT NULL,
    pipeline text,
    selector text,
    full_refresh boolean NOT NULL,
    state text COLLATE "C" NOT NULL,
    error text,
    is_continuous boolean NOT NULL,     -- these four for one in the background
    allow_loss boolean NOT NULL,
    selected_ids bigint[],              -- NULL: the whole pipeline
    full_ids bigint[]                   -- the datasets that are to be refreshed fully
);
CREATE INDEX update_state_idx ON dlt_internal.update (state, id);

CREATE TABLE dlt_internal.event (
    id bigint PRIMARY KEY,
    at timestamptz NOT NULL,
    update_id bigint,
    role dlt_internal.role NOT NULL,
    dataset_id integer,
    dataset text,                       -- its name at the time
    level text NOT NULL,
    event text NOT NULL,
    message text NOT NULL,
    details jsonb,
    class "char" NOT NULL,              -- which others it competes with for dlt.max_events
    serial bigint NOT NULL              -- its number in that class
);
CREATE INDEX event_dataset_idx ON dlt_internal.event (dataset_id, at);
CREATE INDEX event_class_idx ON dlt_internal.event (class, serial);
CREATE SEQUENCE dlt_internal.warning_serial;
CREATE SEQUENCE dlt_internal.error_serial;
CREATE SEQUENCE dlt_internal.change_serial;

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.object_id', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.update_id', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.event_id', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.quarantine_id', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.dataset', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.flow', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.expectation', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.source', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.reader', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.quarantine', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.provenance', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.moved_input', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.once_rows', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.pipeline', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.update', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.event', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.warning_serial', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.error_serial', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.change_serial', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.chunk', '');
