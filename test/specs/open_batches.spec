# Refreshes pass the batches of an open transaction, and read them once if it commits.

setup
{
    CREATE TABLE t (id serial, body text);
    ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
    DO $$
    BEGIN
        PERFORM dlt.create_materialized_view('v', 'SELECT id, length(body) FROM t', refresh_policy => 'incremental strict');
        PERFORM dlt.create_streaming_table('s', 'SELECT id FROM STREAM(t)');
    END $$;
    CREATE FUNCTION batches() RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        n bigint;
    BEGIN
        EXECUTE format('SELECT count(*) FROM dlt_internal.log_%s', (SELECT id FROM dlt_internal.source)) INTO n;
        RETURN n;
    END $$;
}
setup { DO $$ BEGIN PERFORM dlt.refresh(); END $$; }

teardown
{
    DROP TABLE v, s;
    DROP TABLE t;
    DROP FUNCTION batches;
}

# Each of these rows is a batch.
session bulk
setup           { BEGIN; }
step b_row      { INSERT INTO t (body) VALUES (repeat('x', 270000)); }
step b_rows     { INSERT INTO t (body) SELECT repeat('x', 270000) FROM generate_series(1, 20); }
step b_save     { SAVEPOINT p; }
step b_undo     { ROLLBACK TO p; }
step b_commit   { COMMIT; }
step b_rollback { ROLLBACK; }

session other
step o_row      { INSERT INTO t (body) VALUES ('y'); }
step o_view     { DO $$ BEGIN PERFORM dlt.refresh('v'); END $$; }
step o_refresh  { DO $$ BEGIN PERFORM dlt.refresh(); END $$; }
step o_position
{
    SELECT max((SELECT count(*) FROM unnest(consumed))) AS ranges,
           max(coalesce(cardinality(uncommitted), 0)) / 2 AS open
    FROM dlt_internal.reader;
}
step o_compare
{
    SELECT (SELECT count(*) FROM t) AS rows,
           ARRAY(SELECT id FROM v ORDER BY 1) = ARRAY(SELECT id FROM t ORDER BY 1) AS view,
           ARRAY(SELECT id FROM s ORDER BY 1) = ARRAY(SELECT id FROM t ORDER BY 1) AS stream,
           batches();
}

permutation b_row o_row b_row o_row o_refresh b_row o_row o_refresh o_position b_row b_commit o_view o_refresh o_position o_compare
permutation b_row o_row b_row o_row o_refresh b_rollback o_row o_refresh o_position o_compare

# Nothing else is written, and a refresh has nothing to read.
permutation b_rows o_refresh o_position b_commit o_refresh o_position o_compare

# The transaction's first batch is rolled back, or a later one.
permutation b_save b_row o_row o_refresh b_undo b_row o_row o_refresh b_row b_commit o_refresh o_position o_compare
permutation b_row b_save b_row o_row o_refresh b_undo b_row o_row o_view b_commit o_refresh o_position o_compare
