CREATE FUNCTION dlt_internal.capture() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_capture';
COMMENT ON FUNCTION dlt_internal.capture() IS 'log the changes of a source table';
REVOKE ALL ON FUNCTION dlt_internal.capture() FROM PUBLIC;

