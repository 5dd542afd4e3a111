-- Counts numeric values by scale, so that a sum can give up digits with the rows that
-- brought them.  The result holds pairs of a scale and a count, in order of scale.
CREATE FUNCTION dlt_internal.scale_tally_add(bigint[], numeric) RETURNS bigint[]
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_scale_tally_add';
CREATE FUNCTION dlt_internal.scale_tally_combine(bigint[], bigint[]) RETURNS bigint[]
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_scale_tally_combine';
CREATE AGGREGATE dlt_internal.scale_tally(numeric) (
    SFUNC = dlt_internal.scale_tally_add, COMBINEFUNC = dlt_internal.scale_tally_combine,
    STYPE = bigint[], SSPACE = 64, INITCOND = '{}', PARALLEL = SAFE);

-- From a count, a sum and a sum of squares, what var_pop() and its kind give for numerics.
CREATE FUNCTION dlt_internal.variance(bigint, numeric, numeric, sample boolean, root boolean)
    RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_variance';

-- Stands for the whole row of a subquery, whose field names show in JSON.
CREATE FUNCTION dlt_internal.named_row(text[], record) RETURNS record
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_named_row';

-- For a column that is the same throughout its group, but whose type cannot be grouped by.
CREATE FUNCTION dlt_internal.first_of(anyelement, anyelement) RETURNS anyelement
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS 'SELECT $1';
CREATE AGGREGATE dlt_internal.any_value(anyelement) (
    SFUNC = dlt_internal.first_of, STYPE = anyelement, PARALLEL = SAFE);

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

