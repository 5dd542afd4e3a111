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

CREATE FUNCTION dlt_internal.begin_dry_run() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_begin_dry_run';
COMMENT ON FUNCTION dlt_internal.begin_dry_run() IS 'for pgdlt plan: make the rest of the transaction a dry run';

CREATE FUNCTION dlt.diff(
        script text, pipeline text DEFAULT NULL, schema text DEFAULT NULL,
        variables jsonb DEFAULT NULL)
    RETURNS TABLE (dataset text, status text)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dlt_diff';
COMMENT ON FUNCTION dlt.diff IS 'tell which datasets were last deployed from these very statements';

