# Refreshes of one dataset take turns.  Refreshes of different datasets do not wait for each other.

setup
{
    CREATE TABLE orders (amount int);
    INSERT INTO orders VALUES (1);
    SELECT dlt.create_materialized_view('total', 'SELECT sum(amount) FROM orders', refresh_policy => 'incremental');
    SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(orders)');
    SELECT dlt.refresh('total, copied');
    INSERT INTO orders VALUES (10);
}

teardown
{
    DROP TABLE total, copied;
    DROP TABLE orders;
}

session a
setup         { BEGIN; }
step a_both   { SELECT dataset, method FROM dlt.refresh('total, copied') ORDER BY 1; }
step a_view   { SELECT dataset, method FROM dlt.refresh('total'); }
step a_full   { SELECT count(*) AS datasets FROM dlt.refresh('total, copied', full_refresh => true); }
step a_commit { COMMIT; }
step a_abort  { ROLLBACK; }

session b
setup         { BEGIN; }
step b_both   { SELECT dataset, method FROM dlt.refresh('copied, total') ORDER BY 1; }
step b_stream { SELECT dataset, method FROM dlt.refresh('copied'); }
step b_commit { COMMIT; }

session c
step c_begin  { BEGIN; }
step c_write  { INSERT INTO orders VALUES (100); }
step c_both   { SELECT dataset, method FROM dlt.refresh('total, copied') ORDER BY 1; }
step c_commit { COMMIT; }
step c_log
{
    SELECT query_to_xml(format('SELECT FROM dlt_internal.log_%s', id), false, true, '')::text = '' AS is_empty
    FROM dlt_internal.source WHERE relation::oid = 'orders'::regclass;
}
step c_sums
{
    SELECT (SELECT sum(amount) FROM orders) AS source, (TABLE total) AS view,
           (SELECT sum(amount) FROM copied) AS stream;
}

# The second finds nothing left to do, or all of it if the first aborts.
permutation a_both b_both a_commit b_commit c_sums
permutation a_both b_both a_abort b_commit c_sums
permutation a_full b_both a_commit b_commit c_sums

# The second takes its snapshot after its wait.
permutation a_both b_both c_write a_commit b_commit c_sums

# Two readers of one source, neither of which sees the other's position.
permutation a_view b_stream a_commit b_commit c_sums c_write c_both c_sums

# The batch that each left for the other goes at the next refresh, though that has nothing to do.
permutation a_view b_stream a_commit b_commit c_log c_both c_log

# Selectors in opposite orders do not deadlock.
permutation c_begin c_both a_both b_both c_commit a_commit b_commit c_sums
