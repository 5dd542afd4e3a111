# A refresh races with TRUNCATE, ATTACH and DETACH of its source.
#
# Whoever goes first, the next refresh makes the view equal to the source.  The stream ends with
# every row that the source has ever had, once: 1, 11 and 12, and 21 if it was attached.

setup
{
    CREATE TABLE orders (id int) PARTITION BY RANGE (id);
    CREATE TABLE orders_0 PARTITION OF orders FOR VALUES FROM (0) TO (10);
    CREATE TABLE orders_1 PARTITION OF orders FOR VALUES FROM (10) TO (20);
    CREATE TABLE orders_2 AS SELECT 21 AS id;
    INSERT INTO orders VALUES (1), (11);
    SELECT dlt.create_materialized_view('viewed', 'SELECT id FROM orders', refresh_policy => 'incremental');
    SELECT dlt.create_streaming_table('copied', 'SELECT id FROM STREAM(orders, skip_changes => true)');
    SELECT dlt.refresh('viewed, copied');
    INSERT INTO orders VALUES (12);
}

teardown
{
    DROP TABLE viewed, copied;
    DROP TABLE orders_0, orders_1, orders_2, orders;
}

session refresher
step r_begin    { BEGIN; }
step r_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'taken' AS snapshot; }
step r_refresh  { SELECT count(*) AS datasets FROM dlt.refresh('viewed, copied'); }
step r_rebuild  { SELECT method FROM dlt.refresh('viewed', full_refresh => true); }
step r_commit   { COMMIT; }
step r_compare
{
    SELECT ARRAY(SELECT id FROM orders ORDER BY 1) AS source,
           ARRAY(SELECT id FROM viewed ORDER BY 1) AS view,
           ARRAY(SELECT id FROM copied ORDER BY 1) AS stream;
}

session ddl
step begin         { BEGIN; }
step truncate      { TRUNCATE orders; }
step truncate_leaf { TRUNCATE orders_1; }
step attach        { ALTER TABLE orders ATTACH PARTITION orders_2 FOR VALUES FROM (20) TO (30); }
step detach        { ALTER TABLE orders DETACH PARTITION orders_1; }
step detach_slowly { ALTER TABLE orders DETACH PARTITION orders_1 CONCURRENTLY; }
step commit        { COMMIT; }
step abort         { ROLLBACK; }

# Its rows are not the source's once it is detached.
step write_detached { INSERT INTO orders_1 VALUES (13); }

# The refresh goes first.
permutation r_begin r_refresh truncate r_commit r_refresh r_compare
permutation r_begin r_refresh truncate_leaf r_commit r_refresh r_compare
permutation r_begin r_refresh attach r_commit r_refresh r_compare
permutation r_begin r_refresh detach r_commit write_detached r_refresh r_compare
permutation r_begin r_refresh detach_slowly r_commit write_detached r_refresh r_compare

# The DDL goes first.
permutation begin truncate r_refresh commit r_refresh r_compare
permutation begin truncate r_refresh abort r_refresh r_compare
permutation begin truncate_leaf r_refresh commit r_refresh r_compare
permutation begin attach r_refresh commit r_refresh r_compare
permutation begin attach r_refresh abort r_refresh r_compare
permutation begin detach r_refresh commit r_refresh r_compare

# The DDL commits after the snapshot of a rebuild, which sees its effect but not its mark in the log.
permutation r_snapshot truncate r_rebuild r_commit r_refresh r_compare
permutation r_snapshot attach r_rebuild r_commit r_refresh r_compare
permutation r_snapshot detach r_rebuild r_commit r_refresh r_compare
