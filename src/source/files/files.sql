-- A volume is a server of this wrapper.  Nobody but a superuser may use the wrapper itself.
CREATE FUNCTION dlt_internal.validate_volume(options text[], catalog oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dlt_validate_volume';
CREATE FOREIGN DATA WRAPPER dlt_files VALIDATOR dlt_internal.validate_volume;
COMMENT ON FOREIGN DATA WRAPPER dlt_files IS 'folders that read_files may read';

-- A stored definition spells read_files as this, with the columns that it had when defined.
-- The options are names and values in turn.  A refresh replaces a stream, so only the call
-- without STREAM ever runs.
CREATE FUNCTION dlt_internal.read_files(
        path text, options text[], is_stream boolean, keeps_rescued boolean) RETURNS SETOF record
    LANGUAGE c STRICT ROWS 10000 AS 'MODULE_PATHNAME', 'dlt_read_files';

