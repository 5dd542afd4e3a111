# A refresh is held half way, having written "copied" but not "shares".  Readers are not blocked,
# and see the whole old contents or the whole new.  Writers are not blocked either.

setup
{
    CREATE TABLE orders (amount int);
    INSERT INTO orders VALUES (1), (2);

    -- Waits while another session holds advisory lock 1.
    CREATE FUNCTION gate(value int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock_shared(1);
        RETURN value;
    END $$;

    SELECT dlt.create_streaming_table('held.copied', 'SELECT * FROM STREAM(orders)');
    SELECT dlt.create_materialized_view('held.shares', 'SELECT 100 / gate(amount) AS share FROM held.copied');
    SELECT dlt.create_materialized_view('held.counts',
        'SELECT (SELECT count(*) FROM orders) AS orders, count(*) AS shares FROM held.shares');
    SELECT dlt.refresh('held');

    CREATE INDEX copied_idx ON held.copied (amount);
    CREATE INDEX shares_idx ON held.shares (share);
    GRANT SELECT ON held.copied, held.shares TO PUBLIC;
    CREATE VIEW report AS
    SELECT ARRAY(SELECT amount FROM held.copied ORDER BY 1) AS copied,
           ARRAY(SELECT share FROM held.shares ORDER BY 1) AS shares,
           (SELECT c::text FROM held.counts c) AS counts;
    INSERT INTO orders VALUES (4);
}

teardown
{
    DROP SCHEMA held CASCADE;
    DROP TABLE orders;
    DROP FUNCTION gate;
}

session keeper
step close_gate { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step open_gate  { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step write      { INSERT INTO orders VALUES (5); }
step write_zero { INSERT INTO orders VALUES (0); }

session refresher
step begin        { BEGIN; }
step refresh      { SELECT count(*) AS datasets FROM dlt.refresh('held'); }
step full_refresh { SELECT count(*) AS datasets FROM dlt.refresh('held', full_refresh => true); }
step commit       { COMMIT; }

session poller
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'taken' AS snapshot; }
step poll     { TABLE report; }
step release  { COMMIT; }
step survivors
{
    SELECT indexrelid::regclass AS index, indisvalid AS valid,
           has_table_privilege('public', indrelid, 'SELECT') AS granted
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE relname IN ('copied_idx', 'shares_idx') ORDER BY relname;
}

# Old contents until the commit, and new ones after it.
permutation close_gate begin full_refresh poll open_gate poll commit poll survivors

# The refresh fails after the gate.
permutation write_zero close_gate full_refresh poll open_gate poll survivors

# A snapshot from before the refresh still has the old contents, not an empty table.
permutation snapshot full_refresh poll release poll

# A row commits half way.  No dataset of that refresh has it, so the two counts agree.
permutation close_gate refresh write open_gate poll refresh poll
permutation close_gate full_refresh write open_gate poll refresh poll
