-- Measuring the work of a refresh by the server's own counters.  Include this after helpers.sql.
\set ECHO none
-- The rows that this transaction has read from the sources, and by default from the state too.
CREATE FUNCTION test.rows_read(with_state boolean DEFAULT true) RETURNS numeric LANGUAGE sql AS $$
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE relnamespace = 's'::regnamespace OR (with_state AND relnamespace = 'dlt_internal'::regnamespace)
$$;

-- Refresh a view, and tell whether that read fewer than so many rows.
CREATE FUNCTION test.measure(name text, most int, with_state boolean DEFAULT true,
                             OUT method text, OUT read_few boolean, OUT reason text)
LANGUAGE plpgsql AS $$
DECLARE
    before numeric := test.rows_read(with_state);
BEGIN
    SELECT r.method, r.reason INTO method, reason FROM dlt.refresh(name) r;
    read_few := test.rows_read(with_state) - before < most;
END
$$;

-- Measure each dataset in turn.
CREATE FUNCTION test.measure_all(most int)
RETURNS TABLE (name text, method text, read_few boolean, reason text) LANGUAGE sql AS $$
    SELECT dataset, m.*
    FROM unnest(ARRAY(SELECT dataset FROM dlt.datasets ORDER BY 1)) dataset, test.measure(dataset, most) m
$$;
\set ECHO all
