\echo Use "ALTER EXTENSION dlt UPDATE" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

--
-- Lost flows, rows that exist nowhere else, and restores
--

ALTER TABLE dlt_internal.dataset ADD lost text, ADD column_order text[], ADD filled_oid oid,
    ADD overruns integer, ADD overrun_changes bigint, ADD overrun_sources bigint;
ALTER TABLE dlt_internal.dataset RENAME change_ms TO rebuild_ms;
ALTER VIEW dlt_internal.visible_dataset RENAME change_ms TO rebuild_ms;
UPDATE dlt_internal.dataset SET filled_oid = 0, overruns = 0, overrun_changes = 0,
    overrun_sources = 0, rebuild_ms = 0;
ALTER TABLE dlt_internal.dataset ALTER filled_oid SET NOT NULL, ALTER overruns SET NOT NULL,
    ALTER overrun_changes SET NOT NULL, ALTER overrun_sources SET NOT NULL;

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
CREATE TABLE dlt_internal.once_rows (
    flow_id integer NOT NULL,
    number integer NOT NULL,
    columns text[],                     -- that were hashed
    hashes bigint[],
    types text[],                       -- of those columns, where they are the server's own; else ''
    PRIMARY KEY (flow_id, number)
);

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.provenance', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.once_rows', '');

-- The events tell which flows a cascade has taken.
INSERT INTO dlt_internal.provenance (dataset_id, kind, is_default, relation, flow)
SELECT d.id, 'l', lost.flow = c.relname, '0', lost.flow
FROM dlt_internal.event e
JOIN dlt_internal.dataset d ON d.id = e.dataset_id
JOIN pg_class c ON c.oid = d.relation::oid
CROSS JOIN LATERAL (SELECT coalesce(substring(e.message, '^has lost its flow "(.*)", and keeps its rows$'),
                                    substring(e.message, '^has lost its route (.*)$'))) lost (flow)
WHERE e.event = 'changed' AND lost.flow IS NOT NULL
  AND NOT EXISTS (SELECT FROM dlt_internal.flow f WHERE f.dataset_id = d.id AND f.name = lost.flow)
  AND NOT EXISTS (SELECT FROM dlt_internal.event later
                  WHERE later.dataset_id = d.id AND later.id > e.id
                    AND later.message = 'its definition was changed')
GROUP BY d.id, c.relname, lost.flow;
UPDATE dlt_internal.dataset d
SET lost = format('flow "%s" was lost when something that it read was dropped; define it again, '
                  'or give it up with dlt.drop_flow', p.flow)
FROM dlt_internal.provenance p WHERE p.dataset_id = d.id;

-- Nothing recorded where a streaming table's rows came from.  They count as its present flows' if
-- the events since it was last empty show no change of flows, and add up to the rows that it has.
DO $$
DECLARE
    dataset record;
    emptied bigint;
    written bigint;
    stored bigint;
    is_known boolean;
BEGIN
    FOR dataset IN
        SELECT d.id, d.kind, c.oid::regclass AS name
        FROM dlt_internal.dataset d JOIN pg_class c ON c.oid = d.relation::oid WHERE d.kind IN ('a', 'k')
    LOOP
        SELECT max(id) INTO emptied FROM dlt_internal.event
        WHERE dataset_id = dataset.id AND (event IN ('created', 'reset') OR details ->> 'method' = 'full');

        SELECT coalesce(sum(CASE event WHEN 'refreshed' THEN (details ->> 'inserted')::bigint
                                       WHEN 'replayed' THEN (details ->> 'rows')::bigint
                                       WHEN 'purged' THEN -(details ->> 'deleted')::bigint END), 0),
               NOT coalesce(bool_or(message ~ '^(flow ".*" was dropped|has lost its flow)'), false)
        INTO written, is_known
        FROM dlt_internal.event WHERE dataset_id = dataset.id AND id >= coalesce(emptied, 0);

        IF dataset.kind = 'a' AND is_known THEN
            is_known := emptied IS NOT NULL AND NOT EXISTS (
                SELECT FROM dlt_internal.event loaded
                JOIN dlt_internal.event changed USING (dataset_id)
                WHERE dataset_id = dataset.id AND loaded.id >= emptied AND loaded.event = 'refreshed'
                  AND changed.id > loaded.id AND changed.message = 'its definition was changed');
        END IF;
        IF dataset.kind = 'a' AND is_known THEN
            EXECUTE format('SELECT count(*) FROM %s', dataset.name) INTO stored;
            is_known := stored = written;
        END IF;
        IF NOT is_known THEN
            INSERT INTO dlt_internal.provenance (dataset_id, kind, is_default, relation)
            VALUES (dataset.id, '?', false, '0');
        END IF;
    END LOOP;
END
$$;

-- Nor did anything record whether a reader of CHANGES has passed an update or a delete.
UPDATE dlt_internal.reader SET has_loss = true WHERE needs & 4 <> 0 AND started;

DO $$
DECLARE
    name regclass;
BEGIN
    FOR name IN
        SELECT c.oid FROM dlt_internal.dataset d JOIN pg_class c ON c.oid = d.relation::oid WHERE d.kind = 'a'
    LOOP
        EXECUTE format('CREATE TRIGGER dlt_guard BEFORE INSERT OR UPDATE ON %s'
                       ' FOR EACH ROW EXECUTE FUNCTION dlt_internal.guard()', name);
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER dlt_guard', name);
    END LOOP;
END
$$;
COMMENT ON FUNCTION dlt_internal.guard() IS 'refuse or record users'' own writes to a dataset';
GRANT EXECUTE ON FUNCTION dlt_internal.guard() TO PUBLIC;

DROP TRIGGER note_restore ON dlt_internal.pipeline;
DROP TRIGGER note_restore ON dlt_internal.update;
DROP FUNCTION dlt_internal.note_restore();

CREATE FUNCTION dlt_internal.follow_restore() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_follow_restore';
COMMENT ON FUNCTION dlt_internal.follow_restore() IS 'make way for what a dump drops';
REVOKE ALL ON FUNCTION dlt_internal.follow_restore() FROM PUBLIC;

CREATE EVENT TRIGGER dlt_clean ON ddl_command_start EXECUTE FUNCTION dlt_internal.follow_restore();
ALTER EVENT TRIGGER dlt_clean ENABLE ALWAYS;

CREATE FUNCTION dlt_internal.follow_names() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_follow_names';
COMMENT ON FUNCTION dlt_internal.follow_names() IS 'have datasets follow a table that is replaced';
REVOKE ALL ON FUNCTION dlt_internal.follow_names() FROM PUBLIC;

-- This one comes first, so that the others do not meet the copies which it takes out of the way.
CREATE EVENT TRIGGER dlt_before_ddl ON ddl_command_start
    WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE FOREIGN TABLE',
                 'CREATE VIEW', 'CREATE MATERIALIZED VIEW', 'CREATE SCHEMA', 'ALTER TABLE',
                 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER SCHEMA',
                 'DROP TABLE', 'DROP FOREIGN TABLE', 'DROP VIEW', 'DROP MATERIALIZED VIEW',
                 'DROP SCHEMA')
    EXECUTE FUNCTION dlt_internal.follow_names();
ALTER EVENT TRIGGER dlt_before_ddl ENABLE ALWAYS;

CREATE FUNCTION dlt.resume_stream(dataset text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_resume_stream';
COMMENT ON FUNCTION dlt.resume_stream IS 'go on with a stream whose table was replaced by a copy';

CREATE FUNCTION dlt_internal.begin_dry_run() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_begin_dry_run';
COMMENT ON FUNCTION dlt_internal.begin_dry_run() IS 'for pgdlt plan: make the rest of the transaction a dry run';

--
-- Text that stands for the present time
--

CREATE FUNCTION dlt_internal.note_clock_text(anyelement, text[]) RETURNS anyelement
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'dlt_note_clock_text';
COMMENT ON FUNCTION dlt_internal.note_clock_text(anyelement, text[]) IS 'tell a refresh of text that stands for the present time';

--
-- New arguments
--

-- These functions gain arguments, so they are made anew.  They keep their grants.
DO $$
DECLARE
    old record;
BEGIN
    FOR old IN
        SELECT oid::regprocedure AS signature, proname FROM pg_proc
        WHERE pronamespace = 'dlt'::regnamespace AND probin = 'MODULE_PATHNAME'
          AND proname IN ('create_streaming_table', 'create_materialized_view', 'create_table',
                          'append_flow', 'apply_changes', 'apply_changes_from_snapshot', 'reset', 'deploy')
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', old.signature, 'old_' || old.proname);
    END LOOP;
END
$$;

CREATE FUNCTION dlt.create_streaming_table(
        name text, query text DEFAULT NULL, columns text DEFAULT NULL,
        partition_by text DEFAULT NULL, allow_reset boolean DEFAULT NULL, comment text DEFAULT NULL,
        pipeline text DEFAULT NULL, reset boolean DEFAULT false, allow_loss boolean DEFAULT false,
        keep_rows boolean DEFAULT false, new_columns text DEFAULT NULL) RETURNS regclass
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_create_streaming_table';
COMMENT ON FUNCTION dlt.create_streaming_table IS 'define a table that new rows are appended to';

CREATE FUNCTION dlt.create_materialized_view(
        name text, query text, columns text DEFAULT NULL, refresh_policy text DEFAULT NULL,
        cluster_by text[] DEFAULT NULL, comment text DEFAULT NULL, pipeline text DEFAULT NULL,
        reset boolean DEFAULT false, allow_loss boolean DEFAULT false) RETURNS regclass
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_create_materialized_view';
COMMENT ON FUNCTION dlt.create_materialized_view IS 'define a table that is kept equal to a query';

CREATE FUNCTION dlt.create_table(
        name text, query text, columns text DEFAULT NULL, comment text DEFAULT NULL,
        pipeline text DEFAULT NULL, reset boolean DEFAULT false, allow_loss boolean DEFAULT false,
        keep_rows boolean DEFAULT false, new_columns text DEFAULT NULL) RETURNS regclass
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_create_table';
COMMENT ON FUNCTION dlt.create_table IS
    'define a streaming table if the query reads a stream, else a materialized view';

CREATE FUNCTION dlt.append_flow(
        target text, name text, query text, once boolean DEFAULT NULL,
        keep_rows boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_append_flow';
COMMENT ON FUNCTION dlt.append_flow IS 'add a flow to a streaming table';

CREATE FUNCTION dlt.apply_changes(
        target text, source text, keys text[], sequence_by text DEFAULT NULL,
        apply_as_deletes text DEFAULT NULL, apply_as_truncates text DEFAULT NULL,
        ignore_null_updates boolean DEFAULT NULL,
        column_list text[] DEFAULT NULL, except_column_list text[] DEFAULT NULL,
        stored_as_scd_type integer DEFAULT NULL, track_history_column_list text[] DEFAULT NULL,
        track_history_except_column_list text[] DEFAULT NULL, name text DEFAULT NULL,
        allow_reset boolean DEFAULT NULL, pipeline text DEFAULT NULL,
        reset boolean DEFAULT false, allow_loss boolean DEFAULT false,
        keep_rows boolean DEFAULT false, new_columns text DEFAULT NULL,
        once boolean DEFAULT NULL) RETURNS regclass
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_apply_changes';
COMMENT ON FUNCTION dlt.apply_changes IS
    'keep the latest row per key, or its history, from a stream of events';

CREATE FUNCTION dlt.apply_changes_from_snapshot(
        target text, source text, keys text[], version text DEFAULT NULL,
        column_list text[] DEFAULT NULL, except_column_list text[] DEFAULT NULL,
        stored_as_scd_type integer DEFAULT NULL, track_history_column_list text[] DEFAULT NULL,
        track_history_except_column_list text[] DEFAULT NULL, name text DEFAULT NULL,
        allow_reset boolean DEFAULT NULL, pipeline text DEFAULT NULL,
        reset boolean DEFAULT false, allow_loss boolean DEFAULT false,
        new_columns text DEFAULT NULL) RETURNS regclass
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_apply_changes_from_snapshot';
COMMENT ON FUNCTION dlt.apply_changes_from_snapshot IS
    'keep the latest row per key, or its history, by comparing with a table or query';

CREATE FUNCTION dlt.reset(selector text, allow_loss boolean DEFAULT false) RETURNS SETOF text
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dlt_reset';
COMMENT ON FUNCTION dlt.reset IS 'empty streaming tables, so that their next refresh starts afresh';

CREATE FUNCTION dlt.deploy(
        script text, pipeline text DEFAULT NULL, schema text DEFAULT NULL,
        variables jsonb DEFAULT NULL, reset text[] DEFAULT NULL, dry_run boolean DEFAULT false,
        allow_loss boolean DEFAULT false, keep_rows text[] DEFAULT NULL)
    RETURNS TABLE (dataset text, action text, reason text)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dlt_deploy';
COMMENT ON FUNCTION dlt.deploy IS 'apply a script of Pipeline SQL, all or nothing';

-- The same for pgdlt, which acts on the last two columns and never on the wording of a reason.
CREATE FUNCTION dlt_internal.deploy(
        script text, pipeline text DEFAULT NULL, schema text DEFAULT NULL,
        variables jsonb DEFAULT NULL, reset text[] DEFAULT NULL, dry_run boolean DEFAULT false,
        allow_loss boolean DEFAULT false, keep_rows text[] DEFAULT NULL,
        then_reset text DEFAULT NULL)
    RETURNS TABLE (dataset text, action text, reason text, changed text[], rebuilds boolean)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dlt_deploy';

DO $$
DECLARE
    pair record;
    command text;
BEGIN
    FOR pair IN
        SELECT o.oid::regprocedure AS old, o.proacl, n.oid::regprocedure AS new
        FROM pg_proc o JOIN pg_proc n ON (n.pronamespace, 'old_' || n.proname) = (o.pronamespace, o.proname)
        WHERE o.pronamespace = 'dlt'::regnamespace AND o.probin = 'MODULE_PATHNAME'
    LOOP
        FOR command IN
            SELECT format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', pair.new) WHERE pair.proacl IS NOT NULL
            UNION ALL
            SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s%s', pair.new,
                          coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
                          CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
            FROM aclexplode(pair.proacl)
        LOOP
            EXECUTE command;
        END LOOP;
        EXECUTE format('DROP FUNCTION %s', pair.old);
    END LOOP;
END
$$;

--
-- Capture
--

ALTER TABLE dlt_internal.reader ADD cleaned int8multirange, ADD uncommitted bigint[];
UPDATE dlt_internal.reader SET cleaned = '{}';
ALTER TABLE dlt_internal.reader ALTER cleaned SET NOT NULL;
DROP INDEX dlt_internal.reader_source_idx;
CREATE INDEX reader_source_idx ON dlt_internal.reader (source_id, flow_id);

CREATE TABLE dlt_internal.chunk (
    source_id integer NOT NULL,         -- a hypertable
    relation dlt_internal.relation NOT NULL
);
CREATE INDEX chunk_source_idx ON dlt_internal.chunk (source_id);
ALTER TABLE dlt_internal.chunk REPLICA IDENTITY FULL;
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.chunk', '');

CREATE FUNCTION dlt_internal.recast(anyelement, anycompatible) RETURNS anycompatible
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_recast';
COMMENT ON FUNCTION dlt_internal.recast(anyelement, anycompatible) IS 'convert a value to the type of another, by its text and by no cast';

CREATE FUNCTION dlt.rename_column(dataset text, old text, new text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_rename_column';
COMMENT ON FUNCTION dlt.rename_column IS 'rename a dataset''s column, keeping its values';

DROP EVENT TRIGGER dlt_ddl_start;
CREATE EVENT TRIGGER dlt_ddl_start ON ddl_command_start
    WHEN TAG IN ('DROP TABLE', 'DROP SCHEMA', 'ALTER TABLE', 'ALTER FOREIGN TABLE')
    EXECUTE FUNCTION dlt_internal.follow_ddl();
ALTER EVENT TRIGGER dlt_ddl_start ENABLE ALWAYS;
DROP EVENT TRIGGER dlt_ddl_end;
CREATE EVENT TRIGGER dlt_ddl_end ON ddl_command_end
    WHEN TAG IN ('CREATE TABLE', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA', 'CREATE TRIGGER',
                 'ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW',
                 'ALTER TYPE', 'ALTER TRIGGER', 'ALTER SERVER', 'CREATE VIEW', 'CREATE FUNCTION',
                 'CREATE EXTENSION')
    EXECUTE FUNCTION dlt_internal.follow_ddl();
ALTER EVENT TRIGGER dlt_ddl_end ENABLE ALWAYS;

-- TimescaleDB copies the trigger to new chunks as the hypertable's owner.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'timescaledb')
       AND EXISTS (SELECT FROM dlt_internal.source) THEN
        GRANT EXECUTE ON FUNCTION dlt_internal.capture() TO PUBLIC;
    END IF;
END
$$;

--
-- CHANGES and apply_changes
--

CREATE FUNCTION dlt_internal.stream_with_quarantine(skip_changes boolean)
    RETURNS dlt_internal.no_columns
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dlt_stream_marker';

COMMENT ON VIEW dlt.lineage IS 'what each dataset reads, and in what way';

CREATE FUNCTION dlt_internal.changes_with_old_rows(
        OUT _change_type text, OUT _changed_at timestamptz, OUT _change_id bigint)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dlt_stream_marker';

ALTER TABLE dlt_internal.flow
    ADD is_exact boolean NOT NULL DEFAULT false, ADD must_reread boolean NOT NULL DEFAULT false;
ALTER TABLE dlt_internal.flow ALTER is_exact DROP DEFAULT, ALTER must_reread DROP DEFAULT;

ALTER TABLE dlt_internal.flow ADD stalled text;
ALTER TABLE dlt_internal.flow ADD stars integer[], ADD left_out text[], ADD unfilled text[];
ALTER TABLE dlt_internal.dataset ADD adds_columns boolean;
UPDATE dlt_internal.dataset SET adds_columns = false;
ALTER TABLE dlt_internal.dataset ALTER adds_columns SET NOT NULL;

--
-- Materialized views
--

CREATE AGGREGATE dlt_internal.scale_tally_merge(bigint[]) (
    SFUNC = dlt_internal.scale_tally_combine, COMBINEFUNC = dlt_internal.scale_tally_combine,
    STYPE = bigint[], SSPACE = 64, INITCOND = '{}', PARALLEL = SAFE);

-- Sums of floats and of their squares with no rounding, and the sum of such sums.
CREATE FUNCTION dlt_internal.exact_sum_add(internal, double precision) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_exact_sum_add';
CREATE FUNCTION dlt_internal.exact_sum_add_square(internal, double precision) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_exact_sum_add_square';
CREATE FUNCTION dlt_internal.exact_sum_add_stored(internal, bytea) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_exact_sum_add_stored';
CREATE FUNCTION dlt_internal.exact_sum_combine(internal, internal) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_exact_sum_combine';
CREATE FUNCTION dlt_internal.exact_sum_store(internal) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_exact_sum_store';
CREATE FUNCTION dlt_internal.exact_sum_load(bytea, internal) RETURNS internal
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_exact_sum_load';
CREATE AGGREGATE dlt_internal.exact_sum(double precision) (
    SFUNC = dlt_internal.exact_sum_add, COMBINEFUNC = dlt_internal.exact_sum_combine,
    FINALFUNC = dlt_internal.exact_sum_store, SERIALFUNC = dlt_internal.exact_sum_store,
    DESERIALFUNC = dlt_internal.exact_sum_load, STYPE = internal, SSPACE = 128, PARALLEL = SAFE);
CREATE AGGREGATE dlt_internal.exact_squares(double precision) (
    SFUNC = dlt_internal.exact_sum_add_square, COMBINEFUNC = dlt_internal.exact_sum_combine,
    FINALFUNC = dlt_internal.exact_sum_store, SERIALFUNC = dlt_internal.exact_sum_store,
    DESERIALFUNC = dlt_internal.exact_sum_load, STYPE = internal, SSPACE = 128, PARALLEL = SAFE);
CREATE AGGREGATE dlt_internal.exact_sum_merge(bytea) (
    SFUNC = dlt_internal.exact_sum_add_stored, COMBINEFUNC = dlt_internal.exact_sum_combine,
    FINALFUNC = dlt_internal.exact_sum_store, SERIALFUNC = dlt_internal.exact_sum_store,
    DESERIALFUNC = dlt_internal.exact_sum_load, STYPE = internal, SSPACE = 128, PARALLEL = SAFE);

-- From a count and such sums, the results of sum(), avg(), and var_pop() and its kind.
CREATE FUNCTION dlt_internal.float_sum(bigint, bytea) RETURNS double precision
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_float_sum';
CREATE FUNCTION dlt_internal.real_sum(bigint, bytea) RETURNS real
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_real_sum';
CREATE FUNCTION dlt_internal.float_average(bigint, bytea) RETURNS double precision
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_float_average';
CREATE FUNCTION dlt_internal.float_variance(bigint, bytea, bytea, sample boolean, root boolean)
    RETURNS double precision
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_float_variance';

-- Operators that give the same as +, - and *, and are quicker for short values.
CREATE FUNCTION dlt_internal.decimal_add(numeric, numeric) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_decimal_add';
CREATE FUNCTION dlt_internal.decimal_subtract(numeric, numeric) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_decimal_subtract';
CREATE FUNCTION dlt_internal.decimal_multiply(numeric, numeric) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_decimal_multiply';

-- A last sort key, by which dlt.verify() has a query choose among ties as the view did.
CREATE FUNCTION dlt_internal.tie_break(bigint, bigint, bigint, bigint) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dlt_tie_break';

CREATE FUNCTION dlt_internal.follow_types() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_follow_types';
COMMENT ON FUNCTION dlt_internal.follow_types() IS 'keep views in step with DDL on the types and other objects that they use';
REVOKE ALL ON FUNCTION dlt_internal.follow_types() FROM PUBLIC;

CREATE EVENT TRIGGER dlt_types_start ON ddl_command_start
    WHEN TAG IN ('ALTER DOMAIN', 'ALTER TYPE', 'ALTER TABLE', 'ALTER FOREIGN TABLE')
    EXECUTE FUNCTION dlt_internal.follow_types();
CREATE EVENT TRIGGER dlt_types_end ON ddl_command_end
    WHEN TAG IN ('ALTER DOMAIN', 'ALTER TYPE', 'ALTER FUNCTION', 'ALTER ROUTINE', 'DROP FUNCTION',
                 'CREATE AGGREGATE', 'CREATE CAST', 'DROP CAST', 'CREATE OPERATOR', 'DROP OPERATOR',
                 'ALTER TEXT SEARCH CONFIGURATION', 'ALTER TEXT SEARCH DICTIONARY')
    EXECUTE FUNCTION dlt_internal.follow_types();

ALTER EVENT TRIGGER dlt_types_start ENABLE ALWAYS;
ALTER EVENT TRIGGER dlt_types_end ENABLE ALWAYS;

--
-- Roles and row security
--

-- Roles were kept by name.  The views that read them are emptied meanwhile, and not dropped, since
-- users' own views may be built on them.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s', attrelid::regclass,
                      string_agg(format('NULL::%s %s AS %I', format_type(atttypid, atttypmod),
                                        'COLLATE ' || nullif(attcollation, 0)::regcollation, attname),
                                 ', ' ORDER BY attnum))
        FROM pg_attribute
        WHERE attrelid = ANY ('{dlt.updates,dlt.event_log,dlt.pipelines}'::regclass[])
        GROUP BY attrelid
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;

DROP FUNCTION dlt_internal.acts_for(text);
CREATE FUNCTION dlt_internal.acts_for(role oid) RETURNS boolean
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'dlt_acts_for';

CREATE TYPE dlt_internal.role;
CREATE FUNCTION dlt_internal.role_in(cstring) RETURNS dlt_internal.role
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_role_in';
CREATE FUNCTION dlt_internal.role_out(dlt_internal.role) RETURNS cstring
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_role_out';
CREATE TYPE dlt_internal.role (
    INPUT = dlt_internal.role_in, OUTPUT = dlt_internal.role_out, LIKE = pg_catalog.oid);
CREATE CAST (dlt_internal.role AS pg_catalog.oid) WITHOUT FUNCTION AS IMPLICIT;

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

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.moved_input', '');

ALTER TABLE dlt_internal.update ALTER role TYPE dlt_internal.role USING quote_ident(role)::dlt_internal.role;
ALTER TABLE dlt_internal.event ALTER role TYPE dlt_internal.role USING quote_ident(role)::dlt_internal.role;

-- A pipeline whose role is gone gets no type, and so has no owner.
ALTER TABLE dlt_internal.pipeline RENAME owner TO owner_type;
DO $$
DECLARE
    declared record;
    type_name text;
BEGIN
    FOR declared IN
        SELECT p.name, r.rolname, row_number() OVER (ORDER BY p.name) AS number
        FROM dlt_internal.pipeline p LEFT JOIN pg_roles r ON r.rolname::text = p.owner_type
    LOOP
        type_name := '0';
        IF declared.rolname IS NOT NULL THEN
            type_name := format('dlt_internal.%I', format('pipeline_%s_owner',
                CASE WHEN octet_length(declared.name) <= 48 THEN declared.name
                     ELSE left(declared.name, 10) || declared.number END));
            EXECUTE format('CREATE TYPE %s AS ()', type_name);
            EXECUTE format('ALTER EXTENSION dlt DROP TYPE %s', type_name);
            EXECUTE format('REVOKE ALL ON TYPE %s FROM PUBLIC', type_name);
            EXECUTE format('ALTER TYPE %s OWNER TO %I', type_name, declared.rolname);
        END IF;
        UPDATE dlt_internal.pipeline SET owner_type = type_name WHERE name = declared.name;
    END LOOP;
END
$$;
ALTER TABLE dlt_internal.pipeline
    ALTER owner_type TYPE dlt_internal.relation USING owner_type::dlt_internal.relation,
    ADD had_schema boolean;
UPDATE dlt_internal.pipeline SET had_schema = EXISTS (SELECT FROM pg_namespace WHERE nspname::text = name);
ALTER TABLE dlt_internal.pipeline ALTER had_schema SET NOT NULL;

CREATE FUNCTION dlt_internal.drop_owned() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_drop_owned';
COMMENT ON FUNCTION dlt_internal.drop_owned() IS 'drop pipelines with the objects of their owner';
REVOKE ALL ON FUNCTION dlt_internal.drop_owned() FROM PUBLIC;

CREATE EVENT TRIGGER dlt_drop_owned ON sql_drop WHEN TAG IN ('DROP OWNED', 'DROP TYPE')
    EXECUTE FUNCTION dlt_internal.drop_owned();
ALTER EVENT TRIGGER dlt_drop_owned ENABLE ALWAYS;

CREATE OR REPLACE VIEW dlt.updates WITH (security_barrier) AS
SELECT u.id AS update_id, u.pipeline, u.state COLLATE "default" AS state, u.started_at,
       u.finished_at, u.error,
       u.selector, u.full_refresh, r.rolname::text COLLATE "default" AS role
FROM dlt_internal.update u
LEFT JOIN pg_catalog.pg_roles r ON r.oid = u.role::oid
WHERE dlt_internal.acts_for(u.role);
COMMENT ON VIEW dlt.updates IS 'each refresh or background update, and how it stands';

CREATE OR REPLACE VIEW dlt.event_log WITH (security_barrier) AS
SELECT e.update_id, e.at, e.level, e.event, coalesce(d.name, e.dataset) AS dataset, e.message,
       e.details, e.id AS event_id
FROM dlt_internal.event e
LEFT JOIN dlt_internal.visible_dataset d ON d.id = e.dataset_id
WHERE d.is_owned OR dlt_internal.acts_for(e.role);
COMMENT ON VIEW dlt.event_log IS 'what happened to each dataset';

-- Sinks and partitions get the row security that dlt now gives them.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', relation::oid::regclass)
        FROM dlt_internal.dataset JOIN pg_class c ON c.oid = relation::oid
        WHERE kind = 's' AND EXISTS (SELECT FROM pg_class WHERE relrowsecurity AND relpersistence <> 't')
        UNION ALL
        SELECT format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY%s', i.inhrelid::regclass,
                      CASE WHEN c.relforcerowsecurity THEN ', FORCE ROW LEVEL SECURITY' END)
        FROM dlt_internal.dataset d
        JOIN pg_class c ON c.oid = d.relation::oid
        JOIN pg_inherits i ON i.inhparent = c.oid
        WHERE c.relrowsecurity
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;

--
-- Retention and totals
--

ALTER TABLE dlt_internal.dataset ADD retention_column text, ADD retention_keep text,
    ADD retention_zone text, ADD retention_is_declared boolean,
    ADD totals_names text[], ADD totals_terms text[], ADD totals_unfilled text[];
UPDATE dlt_internal.dataset SET retention_is_declared = false;
ALTER TABLE dlt_internal.dataset ALTER retention_is_declared SET NOT NULL;

-- A whole number as such a sum, for totals whose integers have become floats.
CREATE FUNCTION dlt_internal.exact_sum_of(numeric) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_exact_sum_of';

CREATE FUNCTION dlt.set_retention(dataset text, "column" text, keep interval) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_set_retention';
COMMENT ON FUNCTION dlt.set_retention IS 'have each refresh purge the rows that have expired';

CREATE OR REPLACE VIEW dlt.flows WITH (security_barrier) AS
SELECT d.name AS dataset,
       f.name AS flow,
       CASE f.kind WHEN 'v' THEN 'view' WHEN 'o' THEN 'once'
                   WHEN 'a' THEN CASE d.kind WHEN 't' THEN 'aggregate' ELSE 'append' END
                   WHEN 's' THEN 'snapshot' WHEN 'r' THEN 'route' WHEN 'l' THEN 'stores'
                   WHEN 'p' THEN 'publish' ELSE 'apply_changes' END AS kind,
       d.pipeline_name AS pipeline,
       f.query,
       coalesce(f.keys, d.keys) AS keys,
       CASE WHEN d.kind = 'k' AND f.kind <> 's' THEN f.sequence_by END AS sequence_by,
       f.apply_as_deletes,
       f.apply_as_truncates,
       CASE WHEN d.kind = 'k' AND f.kind <> 's' THEN f.ignore_null_updates END AS ignore_null_updates,
       CASE WHEN f.kind = 's' THEN f.sequence_by END AS version,
       f.column_list,
       f.except_column_list,
       CASE WHEN d.has_history THEN 2 WHEN d.kind = 'k' THEN 1 END AS stored_as_scd_type,
       CASE WHEN d.has_history THEN coalesce(d.tracked_columns, '{}') END AS tracked_columns,
       f.settings,
       f.store_column
FROM dlt_internal.flow f
JOIN dlt_internal.visible_dataset d ON d.id = f.dataset_id;

--
-- State and events
--

CREATE FUNCTION dlt_internal.dataset_state(
        dataset oid, OUT state text, OUT last_error text, OUT pending_rows bigint,
        OUT staleness interval, OUT blocked_by text[])
    LANGUAGE c STABLE STRICT COST 100 AS 'MODULE_PATHNAME', 'dlt_backlog';

CREATE OR REPLACE VIEW dlt.datasets WITH (security_barrier) AS
SELECT d.name AS dataset,
       CASE d.kind WHEN 'v' THEN 'materialized view' WHEN 'f' THEN 'feed' WHEN 's' THEN 'sink'
                   ELSE 'streaming table' END AS kind,
       d.pipeline_name AS pipeline,
       -- Nothing is known of a dataset that was dropped after the query took its snapshot.
       coalesce((s.standing).state, 'refreshed') AS state,
       d.last_refresh,
       d.last_method,
       (s.standing).last_error,
       (s.standing).pending_rows,
       (s.standing).staleness,
       d.owner::regrole AS owner,
       CASE WHEN d.kind = 'v' THEN
           CASE d.refresh_policy WHEN 'a' THEN 'auto' WHEN 'i' THEN 'incremental'
                                 WHEN 's' THEN 'incremental strict' ELSE 'full' END
       END AS refresh_policy,
       CASE WHEN d.kind IN ('a', 'k', 't') THEN d.allow_reset END AS allow_reset,
       pg_catalog.obj_description(d.relation::oid, 'pg_class') AS comment,
       (SELECT a.attname::text COLLATE "default"
        FROM pg_catalog.pg_partitioned_table p
        JOIN pg_catalog.pg_attribute a ON (a.attrelid, a.attnum) = (p.partrelid, p.partattrs[0])
        WHERE p.partrelid = d.relation::oid AND d.kind = 'a') AS partition_by,
       (s.standing).blocked_by,
       stored.retention_column,
       stored.retention_keep::interval AS retention
FROM dlt_internal.visible_dataset d
JOIN dlt_internal.dataset stored ON stored.id = d.id
-- In this form the function is called once for each row, and not at all if its columns are unused.
CROSS JOIN LATERAL (SELECT dlt_internal.dataset_state(d.relation::oid) OFFSET 0) s (standing);
COMMENT ON VIEW dlt.datasets IS 'each dataset and how fresh it is';

DROP FUNCTION dlt_internal.backlog(oid);
CREATE FUNCTION dlt_internal.refreshes()
    RETURNS TABLE (pid integer, update_id bigint, dataset_id integer, started_at timestamptz)
    LANGUAGE c ROWS 4 AS 'MODULE_PATHNAME', 'dlt_refreshes';

CREATE FUNCTION dlt_internal.pipeline_state(name text) RETURNS text
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'dlt_pipeline_state';

CREATE OR REPLACE VIEW dlt.progress WITH (security_barrier) AS
SELECT j.pid, j.update_id, coalesce(u.pipeline, d.pipeline_name) AS pipeline, d.name AS dataset,
       j.started_at, pg_catalog.clock_timestamp() - j.started_at AS duration
FROM (SELECT * FROM dlt_internal.jobs() UNION ALL SELECT * FROM dlt_internal.refreshes()) j
LEFT JOIN dlt_internal.update u ON u.id = j.update_id
JOIN dlt_internal.visible_dataset d ON d.id = j.dataset_id;
COMMENT ON VIEW dlt.progress IS 'the dataset that each worker, or call of refresh, is refreshing';

CREATE OR REPLACE VIEW dlt.pipelines WITH (security_barrier) AS
SELECT n.name AS pipeline,
       CASE WHEN p.is_continuous THEN 'continuous' ELSE 'triggered' END AS mode,
       p.schedule,
       coalesce(p.is_development, false) AS development,
       coalesce(p.max_workers, 2) AS max_workers,
       coalesce(p.retries, 3) AS retries,
       CASE WHEN dlt_internal.acts_for(t.relowner) THEN p.notify END AS notify,
       pg_catalog.pg_get_userbyid(t.relowner)::text COLLATE "default" AS owner,
       dlt_internal.pipeline_state(n.name) AS state,
       p.next_run_at
FROM (SELECT pipeline_name FROM dlt_internal.visible_dataset
      UNION
      SELECT name COLLATE "default" FROM dlt_internal.pipeline
      LEFT JOIN pg_catalog.pg_class t ON t.oid = owner_type::oid
      WHERE dlt_internal.acts_for(coalesce(t.relowner, 0))) n (name)
LEFT JOIN dlt_internal.pipeline p ON p.name = n.name
LEFT JOIN pg_catalog.pg_class t ON t.oid = p.owner_type::oid;
COMMENT ON VIEW dlt.pipelines IS 'each pipeline and how it runs';

CREATE SEQUENCE dlt_internal.warning_serial;
CREATE SEQUENCE dlt_internal.error_serial;
CREATE SEQUENCE dlt_internal.change_serial;
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.warning_serial', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.error_serial', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.change_serial', '');

-- Sort the events on record into their classes, and number each class.
ALTER TABLE dlt_internal.event ADD class "char", ADD serial bigint;
UPDATE dlt_internal.event e
SET class = n.class::"char", serial = CASE WHEN n.class = 'r' THEN n.id ELSE n.serial END
FROM (SELECT id, class, row_number() OVER (PARTITION BY class ORDER BY id) AS serial
      FROM (SELECT id,
                   CASE WHEN event IN ('refreshed', 'update running', 'update completed') THEN 'r'
                        WHEN event = 'update failed' THEN 'w'
                        WHEN level = 'error' THEN 'e'
                        WHEN level = 'warning' AND update_id IS NOT NULL THEN 'w'
                        ELSE 'c' END AS class
            FROM dlt_internal.event) classified) n
WHERE n.id = e.id;
ALTER TABLE dlt_internal.event ALTER class SET NOT NULL, ALTER serial SET NOT NULL;
CREATE INDEX event_class_idx ON dlt_internal.event (class, serial);
SELECT setval(CASE class WHEN 'w' THEN 'dlt_internal.warning_serial'
                         WHEN 'e' THEN 'dlt_internal.error_serial'
                         ELSE 'dlt_internal.change_serial' END::regclass, max(serial))
FROM dlt_internal.event WHERE class <> 'r' GROUP BY class;

--
-- Files
--

ALTER TABLE dlt_internal.file
    ADD changed_at timestamptz, ADD born_at timestamptz,
    ADD gone_at timestamptz NOT NULL DEFAULT 'infinity', ADD loaded_as text,
    DROP CONSTRAINT file_pkey, ADD PRIMARY KEY (flow_id, path, gone_at);

CREATE OR REPLACE VIEW dlt.files WITH (security_barrier) AS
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

CREATE TABLE dlt_internal.convention (
    flow_id integer NOT NULL,
    path text COLLATE "C" NOT NULL,     -- as read_files is given it
    column_name text COLLATE "C" NOT NULL,  -- in the form that fields are matched by
    convention integer NOT NULL,        -- the decimal mark or the order of dates; or 0
    basis "char" NOT NULL,              -- a value, an option or the file's format
    currency text,
    file text NOT NULL,                 -- these two tell where it was settled
    line bigint NOT NULL,
    PRIMARY KEY (flow_id, path, column_name)
);

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.convention', '');

--
-- Reading Kafka
--

-- A flow's next refresh fills in the new columns and tables; see adopt_offsets().
ALTER TABLE dlt_internal.kafka_offset
    ADD furthest_offset bigint, ADD trusted_offset bigint, ADD message_count bigint, ADD ranks bigint[];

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

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.kafka_topic', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.kafka_event', '');

--
-- Feeds and sinks
--

CREATE TABLE dlt_internal.feed_era (
    dataset_id integer NOT NULL,
    first_seq bigint NOT NULL,
    last_seq bigint NOT NULL,
    server_start timestamptz NOT NULL,  -- these three tell where the era began.  The OIDs are
    database_oid oid NOT NULL,          -- only compared, and are meant to differ after a restore
    table_oid oid NOT NULL,
    PRIMARY KEY (dataset_id, first_seq)
);

-- All the numbers so far are one era, which has ended, so stores that poll go on from where they are.
INSERT INTO dlt_internal.feed_era
SELECT d.id, 1, s.last_value, '-infinity', 0, 0
FROM dlt_internal.dataset d, dlt_internal.feed_seq s WHERE d.kind = 'f';

CREATE TABLE dlt_internal.record_key (
    dataset_id integer NOT NULL,
    record text COLLATE "C" NOT NULL,
    names text[] NOT NULL,
    types text[] NOT NULL,              -- built-in types only; text stands for any other
    PRIMARY KEY (dataset_id, record)
);

-- A route that was dropped has left no entries to send.  The types are those of record_key_save().
WITH RECURSIVE key (dataset_id, record, name, number, type, typmod) AS (
    SELECT f.dataset_id, f.name, k.name, k.number, a.atttypid, a.atttypmod
    FROM dlt_internal.flow f
    CROSS JOIN unnest(f.keys) WITH ORDINALITY k (name, number)
    LEFT JOIN pg_attribute a
      ON a.attrelid = to_regclass(format('dlt_internal.%I', f.definition)) AND a.attname::text = k.name
    WHERE f.kind = 'r'
    UNION ALL
    SELECT k.dataset_id, k.record, k.name, k.number, t.typbasetype, t.typtypmod
    FROM key k JOIN pg_type t ON t.oid = k.type WHERE t.typtype = 'd')
INSERT INTO dlt_internal.record_key
SELECT k.dataset_id, k.record, array_agg(k.name ORDER BY k.number),
       array_agg(CASE WHEN k.type < 10000 THEN format_type(k.type, k.typmod) ELSE 'text' END ORDER BY k.number)
FROM key k LEFT JOIN pg_type t ON t.oid = k.type WHERE t.typtype IS DISTINCT FROM 'd'
GROUP BY k.dataset_id, k.record;

-- Each sink belongs to this database, and claims its topics at its next refresh.
ALTER TABLE dlt_internal.sink ADD seq_floor bigint, ADD claim bigint, ADD takes_over boolean, ADD lost_topic text;
UPDATE dlt_internal.sink SET seq_floor = 0, claim = 0, takes_over = true;
ALTER TABLE dlt_internal.sink
    ALTER seq_floor SET NOT NULL, ALTER claim SET NOT NULL, ALTER takes_over SET NOT NULL;

CREATE TABLE dlt_internal.sink_home (
    dataset_id integer PRIMARY KEY,
    database_oid oid NOT NULL,
    timeline bigint NOT NULL
);

INSERT INTO dlt_internal.sink_home
SELECT s.dataset_id, d.oid, 0 FROM dlt_internal.sink s, pg_database d WHERE d.datname = current_database();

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

-- A sink's roster listed the topics that are in step with it.  Their ends are not known, so its next
-- refresh reads them back once, and sends only what they lack.
WITH listed AS (
    DELETE FROM dlt_internal.roster r USING dlt_internal.sink s WHERE s.dataset_id = r.dataset_id
    RETURNING r.dataset_id, r.name)
INSERT INTO dlt_internal.sink_topic
    (dataset_id, topic, is_doubtful, start_sum, stamp, server_start, max_bytes, reset_seq)
SELECT dataset_id, name, false, 0, 0, '-infinity', 0, 0 FROM listed;

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.feed_era', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.record_key', '');
SELECT pg_catalog.pg_extension_config_dump('dlt_internal.sink_topic', '');

CREATE FUNCTION dlt.resume_sink(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_resume_sink';
COMMENT ON FUNCTION dlt.resume_sink IS 'have a sink publish from this copy of its database, in place of any other';

CREATE FUNCTION dlt.backfill(dataset text, condition text, allow_loss boolean DEFAULT false)
    RETURNS TABLE (dataset text, inserted bigint, updated bigint, deleted bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_backfill';
COMMENT ON FUNCTION dlt.backfill IS
    'replace a range of a streaming table, and of those below it, by what the flows give now';

-- The view is replaced and not dropped, since users' own views may be built on it.
ALTER FUNCTION dlt_internal.store_topics(oid) RENAME TO former_store_topics;
CREATE FUNCTION dlt_internal.store_topics(sink oid)
    RETURNS TABLE (store text, topic text, shared boolean, state text, last_error text)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dlt_store_topics';

CREATE OR REPLACE VIEW dlt.store_topics WITH (security_barrier) AS
SELECT d.name AS sink, t.store, t.topic, t.shared, t.state, t.last_error
FROM dlt_internal.visible_dataset d
CROSS JOIN LATERAL dlt_internal.store_topics(d.relation::oid) t
WHERE d.kind = 's';
COMMENT ON VIEW dlt.store_topics IS 'the topics that each open store reads, and whether they have all its entries';

DROP FUNCTION dlt_internal.former_store_topics(oid);

CREATE FUNCTION dlt.store_status(sink text DEFAULT NULL)
    RETURNS TABLE (sink text, store text, state text, behind bigint, reported_at timestamptz,
                   sqlstate text, reporter text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_store_status';
COMMENT ON FUNCTION dlt.store_status IS 'how far each store has read its topics, and whether it is in trouble';

--
-- Grants
--

-- The catalog holds every role's rows, some of the views could be written through, and the trigger
-- functions trust their arguments.  So nothing may be granted on them.
CREATE FUNCTION dlt_internal.revoke_grants(schemas text[]) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    FOR command IN
        WITH ours AS (SELECT * FROM pg_namespace
                      WHERE nspname IN ('dlt', 'dlt_internal') AND nspname = ANY (schemas))
        SELECT DISTINCT format('REVOKE %s ON %s FROM %s CASCADE', a.privilege_type, o.object,
                               CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM (SELECT 'SCHEMA ' || nspname, nspowner, nspacl, 'USAGE' FROM ours
              UNION ALL
              SELECT c.oid::regclass::text, c.relowner, c.relacl,
                     CASE WHEN n.nspname = 'dlt' THEN 'SELECT' END
              FROM pg_class c JOIN ours n ON n.oid = c.relnamespace
              WHERE n.nspname = 'dlt_internal' OR c.relkind = 'v'
              UNION ALL
              SELECT 'FUNCTION ' || p.oid::regprocedure, p.proowner, p.proacl,
                     -- TimescaleDB copies this trigger to new chunks as the hypertable's owner.
                     (SELECT 'EXECUTE' FROM pg_extension
                      WHERE extname = 'timescaledb' AND p.proname = 'capture')
              FROM pg_proc p JOIN ours n ON n.oid = p.pronamespace
              WHERE n.nspname = 'dlt_internal'
                AND (p.prorettype IN ('trigger'::regtype, 'event_trigger'::regtype)
                     OR p.proname = 'revoke_grants')
                AND p.proname <> 'guard'
             ) o (object, owner, grants, harmless),
             aclexplode(o.grants) a
        WHERE a.grantee <> o.owner AND a.privilege_type IS DISTINCT FROM o.harmless
    LOOP
        EXECUTE command;
    END LOOP;
    RETURN FOUND;
END
$$;
COMMENT ON FUNCTION dlt_internal.revoke_grants(text[]) IS 'take back what was granted on the objects of dlt';
REVOKE ALL ON FUNCTION dlt_internal.revoke_grants(text[]) FROM PUBLIC;

CREATE FUNCTION dlt_internal.follow_rights() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_follow_rights';
COMMENT ON FUNCTION dlt_internal.follow_rights() IS 'keep copies of rows, and pipelines, from other roles';
REVOKE ALL ON FUNCTION dlt_internal.follow_rights() FROM PUBLIC;

CREATE EVENT TRIGGER dlt_rights_start ON ddl_command_start WHEN TAG IN ('ALTER TABLE')
    EXECUTE FUNCTION dlt_internal.follow_rights();
CREATE EVENT TRIGGER dlt_rights_end ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER SCHEMA', 'GRANT',
                 'CREATE TABLE', 'CREATE VIEW', 'CREATE SEQUENCE')
    EXECUTE FUNCTION dlt_internal.follow_rights();
ALTER EVENT TRIGGER dlt_rights_start ENABLE ALWAYS;
ALTER EVENT TRIGGER dlt_rights_end ENABLE ALWAYS;

-- Protect each internal table as util/protect.c does those that are made later.  Then take back
-- what ALTER DEFAULT PRIVILEGES, or an older schema "dlt", has granted.
DO $$
DECLARE
    has_policies boolean := EXISTS (SELECT FROM pg_catalog.pg_class
                                    WHERE relrowsecurity AND relpersistence <> 't');
    relation pg_catalog.regclass;
BEGIN
    FOR relation IN
        SELECT oid FROM pg_catalog.pg_class
        WHERE relnamespace = 'dlt_internal'::pg_catalog.regnamespace AND relkind = 'r' ORDER BY oid
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE TRIGGER dlt_owner_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s'
            ' EXECUTE FUNCTION dlt_internal.guard()', relation);
        EXECUTE pg_catalog.format('ALTER TABLE %s ENABLE ALWAYS TRIGGER dlt_owner_only', relation);
        IF has_policies THEN
            EXECUTE pg_catalog.format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', relation);
        END IF;
    END LOOP;
    PERFORM dlt_internal.revoke_grants('{dlt,dlt_internal}');
END
$$;
