# A migration races with refreshes.  Whoever goes first, no row is lost, doubled or left unconverted.

setup
{
    CREATE TABLE orders (id int, amount int);
    INSERT INTO orders VALUES (1, 10);
    SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(orders)');
    SELECT dlt.create_materialized_view('total', 'SELECT sum(amount) FROM copied');
    SELECT dlt.refresh('total');
    INSERT INTO orders VALUES (2, 20);
}

teardown
{
    DROP TABLE total, copied, orders;
}

session refresher
step r_begin    { BEGIN; }
step r_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'taken' AS snapshot; }
step r_refresh  { SELECT count(*) AS datasets FROM dlt.refresh('total'); }
step r_read     { BEGIN; SELECT count(*) AS copied FROM copied; }
step r_write    { INSERT INTO orders VALUES (4, 40); }
step r_commit   { COMMIT; }
step r_compare  { SELECT ARRAY(SELECT amount FROM copied ORDER BY 1) AS stream, (TABLE total) AS view; }

session migration
step begin  { BEGIN; }
step retype { ALTER TABLE orders ALTER amount TYPE numeric(9,2); }
step write  { INSERT INTO orders VALUES (3, 0.25); }
step commit { COMMIT; }
step abort  { ROLLBACK; }

permutation r_begin r_refresh retype r_commit write r_refresh r_compare
permutation begin retype r_refresh write commit r_refresh r_compare
permutation begin retype r_refresh write abort r_refresh r_compare

# This snapshot sees the waiting row as it was before it was converted.
permutation r_snapshot retype r_refresh r_commit r_refresh r_compare

# While it waits for a reader of a dataset, the migration leaves the source open to writers.
permutation r_read retype r_write r_commit r_refresh r_compare
