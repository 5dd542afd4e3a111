-- Counts numeric values by scale, so that a sum can give up digits with the rows that
-- brought them.  The result holds pairs of a scale and a count, in order of scale.
CREATE FUNCTION dlt_internal.scale_tally_add(bigint[], numeric) RETURNS bigint[]
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_scale_tally_add';
CREATE FUNCTION dlt_internal.scale_tally_combine(bigint[], bigint[]) RETURNS bigint[]
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_scale_tally_combine';
CREATE AGGREGATE dlt_internal.scale_tally(numeric) (
    SFUNC = dlt_internal.scale_tally_add, COMBINEFUNC = dlt_internal.scale_tally_combine,
    STYPE = bigint[], SSPACE = 64, INITCOND = '{}', PARALLEL = SAFE);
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

-- A whole number as such a sum, for totals whose integers have become floats.
CREATE FUNCTION dlt_internal.exact_sum_of(numeric) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dlt_exact_sum_of';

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

