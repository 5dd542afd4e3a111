# A refresh from an old snapshot fails to serialize or is right.  It never applies a change twice,
# and never skips one.

setup
{
    CREATE TABLE orders (amount int);
    INSERT INTO orders VALUES (1);
    SELECT dlt.create_materialized_view('total', 'SELECT sum(amount) FROM orders', refresh_policy => 'incremental');
    SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(orders)');
    SELECT dlt.refresh('total, copied');
    INSERT INTO orders VALUES (10);
    CREATE FUNCTION method_of(name text) RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        RETURN (SELECT method FROM dlt.refresh(name));
    EXCEPTION WHEN serialization_failure THEN
        RETURN 'serialization failure';
    END $$;
    CREATE VIEW sums AS
    SELECT (SELECT sum(amount) FROM orders) AS source, (TABLE total) AS view,
           (SELECT sum(amount) FROM copied) AS stream;
}

teardown
{
    DROP VIEW sums;
    DROP TABLE total, copied;
    DROP TABLE orders;
    DROP FUNCTION method_of;
}

session old
step old_repeatable   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'taken' AS snapshot; }
step old_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 'taken' AS snapshot; }
step old_view         { SELECT method_of('total'); }
step old_stream       { SELECT method_of('copied'); }
step old_sums         { TABLE sums; }
step old_commit       { COMMIT; }

session new
step new_begin    { BEGIN; }
step new_write    { INSERT INTO orders VALUES (100); }
step new_view     { SELECT method_of('total'); }
step new_stream   { SELECT method_of('copied'); }
step new_redefine { SELECT dlt.create_materialized_view('total', 'SELECT sum(amount) FROM orders WHERE amount > 1'); }
step new_commit   { COMMIT; }
step new_abort    { ROLLBACK; }
step new_sums     { TABLE sums; }

# Another transaction has refreshed since the snapshot.
permutation old_repeatable new_view new_stream old_view old_stream old_commit new_view new_stream new_sums
permutation old_serializable new_view new_stream old_view old_stream old_commit new_view new_stream new_sums

# It is still doing so, and then commits or aborts.
permutation old_repeatable new_begin new_view old_view new_commit old_commit new_view new_stream new_sums
permutation old_repeatable new_begin new_view old_view new_abort old_commit new_view new_stream new_sums

# It has changed the definition.
permutation old_repeatable new_redefine old_view old_commit new_view new_stream new_sums

# It has only written: the old snapshot is served, and the new row waits for the next refresh.
permutation old_repeatable new_write old_view old_stream old_sums old_commit new_view new_stream new_sums

# It has refreshed another reader of the same source.
permutation old_repeatable new_write new_stream old_view old_commit new_view new_stream new_sums
