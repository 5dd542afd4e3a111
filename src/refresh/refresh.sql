CREATE FUNCTION dlt.refresh(
        selector text DEFAULT '*', full_refresh boolean DEFAULT false,
        upstream boolean DEFAULT true, allow_loss boolean DEFAULT false)
    RETURNS TABLE (dataset text, method text, rows_in bigint, inserted bigint, updated bigint,
                   deleted bigint, dropped bigint, duration interval, reason text)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dlt_refresh';
COMMENT ON FUNCTION dlt.refresh IS 'bring datasets, and all that they read, up to date';

CREATE FUNCTION dlt.verify(selector text DEFAULT '*')
    RETURNS TABLE (dataset text, ok boolean, missing bigint, extra bigint)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dlt_verify';
COMMENT ON FUNCTION dlt.verify IS 'refresh, then compare each materialized view with its query';

CREATE FUNCTION dlt.purge(dataset text, condition text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_purge';
COMMENT ON FUNCTION dlt.purge IS 'delete rows of a streaming table without stopping its streams';

CREATE FUNCTION dlt.backfill(dataset text, condition text, allow_loss boolean DEFAULT false)
    RETURNS TABLE (dataset text, inserted bigint, updated bigint, deleted bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_backfill';
COMMENT ON FUNCTION dlt.backfill IS
    'replace a range of a streaming table, and of those below it, by what the flows give now';

CREATE FUNCTION dlt.replay(dataset text, ids bigint[] DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_replay';
COMMENT ON FUNCTION dlt.replay IS 'try quarantined rows again; returns how many left quarantine';

CREATE FUNCTION dlt.discard(dataset text, ids bigint[] DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_discard';
COMMENT ON FUNCTION dlt.discard IS 'forget quarantined rows; returns how many';

