# A writer stays open across refreshes, and its rows arrive once, after it commits.
#
# A large write reaches the log while its transaction is open, so its batches are older than
# ones that commit, are read and are cleaned up before it.

setup
{
    CREATE TABLE orders (id int, note text);
    INSERT INTO orders VALUES (1, 'first');
    CREATE VIEW totals_query AS SELECT count(*), sum(id), max(note) FROM orders;
    SELECT dlt.create_materialized_view('totals', 'TABLE totals_query', refresh_policy => 'incremental');
    SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(orders)');
    DO $$ BEGIN PERFORM dlt.refresh('totals, copied'); END $$;
}

teardown
{
    DROP TABLE totals, copied;
    DROP TABLE orders CASCADE;
}

session late
setup            { BEGIN; }
step late_small  { INSERT INTO orders VALUES (2, 'late'); }
step late_large  { INSERT INTO orders SELECT i, repeat(md5(i::text), 8) FROM generate_series(101, 3100) i; }
step late_commit { COMMIT; }
step late_abort  { ROLLBACK; }

session prompt
step prompt_write { INSERT INTO orders VALUES (3, 'prompt'); }

session reader
step refresh      { SELECT dataset, method FROM dlt.refresh('totals, copied') ORDER BY 1; }
step refresh_view { SELECT dataset, method FROM dlt.refresh('totals'); }
step compare
{
    SELECT (SELECT count(*) FROM orders) AS orders,
           ARRAY(SELECT id FROM copied ORDER BY 1) = ARRAY(SELECT id FROM orders ORDER BY 1) AS stream_equal,
           (SELECT t::text FROM totals t) = (SELECT q::text FROM totals_query q) AS view_equal;
}
step count_log
{
    DO $$
    DECLARE
        batches bigint;
    BEGIN
        EXECUTE format('SELECT count(*) FROM dlt_internal.log_%s',
                       (SELECT id FROM dlt_internal.source WHERE relation::oid = 'orders'::regclass))
            INTO batches;
        RAISE NOTICE 'batches in the log: %', batches;
    END $$;
}

permutation late_small refresh compare late_commit refresh compare refresh

# Clean-up runs in between.
permutation late_large prompt_write refresh count_log prompt_write refresh compare late_commit refresh compare count_log

# Only one of the readers has gone past the open writer.
permutation late_large prompt_write refresh_view late_small late_commit refresh_view refresh compare count_log

# The batches of an aborted writer never arrive.
permutation late_large prompt_write refresh late_abort refresh prompt_write refresh compare count_log
