# A refresh races with a drop or a new definition of its dataset, or of another reader of its source.

setup
{
    CREATE TABLE orders (id int, amount int);
    INSERT INTO orders VALUES (1, 10);
    SELECT dlt.create_materialized_view('mart.viewed', 'SELECT id FROM orders', refresh_policy => 'incremental');
    SELECT dlt.create_streaming_table('mart.copied', 'SELECT id FROM STREAM(orders)');
    SELECT dlt.refresh('mart');
    INSERT INTO orders VALUES (2, 20);
}

teardown
{
    DROP SCHEMA mart CASCADE;
    DROP TABLE orders;
}

session refresher
step r_begin    { BEGIN; }
step r_view     { SELECT dataset, method FROM dlt.refresh('mart.viewed'); }
step r_pipeline { SELECT dataset, method FROM dlt.refresh('mart') ORDER BY 1; }
step r_commit   { COMMIT; }
step r_write    { INSERT INTO orders VALUES (3, 30); }
step r_viewed   { SELECT * FROM mart.viewed ORDER BY 1; }
step r_copied   { SELECT * FROM mart.copied ORDER BY 1; }
step r_remains
{
    SELECT ARRAY(SELECT dataset FROM dlt.datasets WHERE pipeline = 'mart' ORDER BY 1) AS datasets,
           EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'orders'::regclass) AS captured;
}

session ddl
step begin         { BEGIN; }
step drop_view     { DROP TABLE mart.viewed; }
step drop_stream   { SELECT dlt.drop('mart.copied'); }
step change_view   { SELECT dlt.create_materialized_view('mart.viewed', 'SELECT id FROM orders WHERE amount > 10'); }
step change_stream { SELECT dlt.create_streaming_table('mart.copied', 'SELECT id, amount FROM STREAM(orders)'); }
step commit        { COMMIT; }
step abort         { ROLLBACK; }

# A drop waits for a refresh.
permutation r_begin r_pipeline drop_view r_commit r_remains drop_stream r_remains

# A refresh waits for a drop, and then goes on without the dataset, or fails if it named it.
permutation begin drop_view r_pipeline commit r_copied r_remains
permutation begin drop_view r_view commit r_remains
permutation begin drop_view r_view abort r_viewed

# Another reader of the source is dropped.
permutation r_begin r_view drop_stream r_commit r_write r_view r_viewed
permutation begin drop_stream r_view commit r_write r_view r_viewed

# A new definition waits for a refresh, and a refresh that waited uses the new definition.
permutation r_begin r_view change_view r_commit r_viewed r_view r_viewed
permutation begin change_view r_view commit r_viewed
permutation begin change_view r_view abort r_viewed
permutation r_begin r_pipeline change_stream r_commit r_write r_pipeline r_copied
