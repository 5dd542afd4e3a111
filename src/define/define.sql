-- An optional argument that defaults to NULL keeps its value when a definition is repeated.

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

CREATE FUNCTION dlt.drop(name text, cascade boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_drop';
COMMENT ON FUNCTION dlt.drop IS 'drop a dataset';

CREATE FUNCTION dlt.drop_flow(target text, name text, cascade boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_drop_flow';
COMMENT ON FUNCTION dlt.drop_flow IS 'drop a flow, keeping the rows that it wrote';

CREATE FUNCTION dlt.rename_column(dataset text, old text, new text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_rename_column';
COMMENT ON FUNCTION dlt.rename_column IS 'rename a dataset''s column, keeping its values';

CREATE FUNCTION dlt.resume_stream(dataset text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_resume_stream';
COMMENT ON FUNCTION dlt.resume_stream IS 'go on with a stream whose table was replaced by a copy';

CREATE FUNCTION dlt.expect(dataset text, name text, condition text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_expect';
COMMENT ON FUNCTION dlt.expect IS 'count the rows that break a condition';

CREATE FUNCTION dlt.expect_or_drop(dataset text, name text, condition text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_expect_or_drop';
COMMENT ON FUNCTION dlt.expect_or_drop IS 'leave out the rows that break a condition';

CREATE FUNCTION dlt.expect_or_quarantine(dataset text, name text, condition text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_expect_or_quarantine';
COMMENT ON FUNCTION dlt.expect_or_quarantine IS 'set aside the rows that break a condition';

CREATE FUNCTION dlt.expect_or_fail(dataset text, name text, condition text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_expect_or_fail';
COMMENT ON FUNCTION dlt.expect_or_fail IS 'fail the refresh when a row breaks a condition';

CREATE FUNCTION dlt.drop_expectation(dataset text, name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_drop_expectation';
COMMENT ON FUNCTION dlt.drop_expectation IS 'drop an expectation';

CREATE FUNCTION dlt.reset(selector text, allow_loss boolean DEFAULT false) RETURNS SETOF text
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dlt_reset';
COMMENT ON FUNCTION dlt.reset IS 'empty streaming tables, so that their next refresh starts afresh';

CREATE FUNCTION dlt.set_retention(dataset text, "column" text, keep interval) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_set_retention';
COMMENT ON FUNCTION dlt.set_retention IS 'have each refresh purge the rows that have expired';
