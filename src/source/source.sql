-- A stored definition spells STREAM(t) as (t CROSS JOIN dlt_internal.stream(false)), and
-- CHANGES(t) likewise.  A refresh replaces the pair, so these functions never run.
CREATE TYPE dlt_internal.no_columns AS ();

CREATE FUNCTION dlt_internal.stream(skip_changes boolean) RETURNS dlt_internal.no_columns
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dlt_stream_marker';

-- STREAM(t, on_error => 'quarantine').
CREATE FUNCTION dlt_internal.stream_with_quarantine(skip_changes boolean)
    RETURNS dlt_internal.no_columns
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dlt_stream_marker';

CREATE FUNCTION dlt_internal.changes(
        OUT _change_type text, OUT _changed_at timestamptz, OUT _change_id bigint)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dlt_stream_marker';

CREATE FUNCTION dlt_internal.changes_with_old_rows(
        OUT _change_type text, OUT _changed_at timestamptz, OUT _change_id bigint)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dlt_stream_marker';

-- A stored definition spells read_kafka as this, with the columns that it had when defined.
-- The options are names and values in turn.
CREATE FUNCTION dlt_internal.read_kafka(server text, options text[]) RETURNS SETOF record
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dlt_stream_marker';

