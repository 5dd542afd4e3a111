\echo Use "CREATE EXTENSION dlt" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

-- Whoever owns the schema could replace what is in it.
DO $$
BEGIN
    IF NOT (SELECT r.rolsuper
            FROM pg_catalog.pg_namespace n
            JOIN pg_catalog.pg_roles r ON r.oid = n.nspowner
            WHERE n.nspname = 'dlt') THEN
        RAISE EXCEPTION 'schema "dlt" must belong to a superuser'
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'Rename the schema, or change its owner.';
    END IF;
    -- A function of the same name as one of ours could take its calls.
    IF EXISTS (SELECT FROM pg_catalog.pg_proc p
               JOIN pg_catalog.pg_roles r ON r.oid = p.proowner
               WHERE p.pronamespace = 'dlt'::pg_catalog.regnamespace::pg_catalog.oid
                 AND NOT r.rolsuper) THEN
        RAISE EXCEPTION 'schema "dlt" holds a function that does not belong to a superuser'
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'Move the function, or rename the schema.';
    END IF;
END
$$;

CREATE SCHEMA dlt_internal;
COMMENT ON SCHEMA dlt_internal IS 'catalog, change logs and state of dlt; not an interface';
GRANT USAGE ON SCHEMA dlt, dlt_internal TO PUBLIC;

-- Indexes are built on these two, so their results must never change.
CREATE FUNCTION dlt_internal.image_hash(VARIADIC "any") RETURNS bigint
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_image_hash';
COMMENT ON FUNCTION dlt_internal.image_hash("any") IS 'hash that agrees with binary equality';

CREATE FUNCTION dlt_internal.value_hash(VARIADIC "any") RETURNS bigint
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_value_hash';
COMMENT ON FUNCTION dlt_internal.value_hash("any") IS 'hash that agrees with GROUP BY';

CREATE FUNCTION dlt_internal.recast(anyelement, anycompatible) RETURNS anycompatible
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_recast';
COMMENT ON FUNCTION dlt_internal.recast(anyelement, anycompatible) IS 'convert a value to the type of another, by its text and by no cast';

CREATE FUNCTION dlt_internal.note_clock_text(anyelement, text[]) RETURNS anyelement
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'dlt_note_clock_text';
COMMENT ON FUNCTION dlt_internal.note_clock_text(anyelement, text[]) IS 'tell a refresh of text that stands for the present time';

