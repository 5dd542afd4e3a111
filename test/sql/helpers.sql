-- What the pg_regress tests share.  Each includes this first, and cleanup.sql last.
\set ECHO none
SET client_min_messages = warning;
CREATE SCHEMA test;
GRANT USAGE ON SCHEMA test TO PUBLIC;
RESET client_min_messages;

-- A refresh, without its timings and estimates.
CREATE FUNCTION test.refresh(selector text DEFAULT '*', full_refresh boolean DEFAULT false)
RETURNS TABLE (dataset text, method text, rows_in bigint, ins bigint, upd bigint, del bigint,
               dropped bigint, reason text)
LANGUAGE sql AS $$
    SELECT dataset, method, rows_in, inserted, updated, deleted, dropped,
           regexp_replace(reason, 'about \d+', 'about N', 'g')
    FROM dlt.refresh(selector, full_refresh)
$$;

-- Refresh, and compare each view as text with the query as its user wrote it.
CREATE FUNCTION test.check(selector text DEFAULT '*')
RETURNS TABLE (dataset text, method text, equal boolean, reason text)
LANGUAGE plpgsql AS $$
DECLARE
    query text;
BEGIN
    FOR dataset, method, reason, query IN
        SELECT r.dataset, r.method, regexp_replace(r.reason, 'about \d+', 'about N', 'g'), f.query
        FROM dlt.refresh(selector) r JOIN dlt.flows f USING (dataset)
        WHERE f.kind = 'view' ORDER BY 1
    LOOP
        EXECUTE format('SELECT ARRAY(SELECT ROW(v.*)::text FROM %s v ORDER BY 1)'
                       ' = ARRAY(SELECT ROW(q.*)::text FROM (%s) q ORDER BY 1)', dataset, query)
        INTO equal;
        RETURN NEXT;
    END LOOP;
END
$$;

-- The error that a statement raises, for those whose wording is the server's or holds ids.
CREATE FUNCTION test.sqlstate(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END
$$;

CREATE FUNCTION test.log_batches() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    total bigint := 0;
    batches bigint;
    source_id integer;
BEGIN
    FOR source_id IN SELECT id FROM dlt_internal.source LOOP
        EXECUTE format('SELECT count(*) FROM dlt_internal.log_%s', source_id) INTO batches;
        total := total + batches;
    END LOOP;
    RETURN total;
END
$$;

CREATE SCHEMA s;
SET search_path = s, public;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
\set SHOW_CONTEXT never
\set ECHO all
