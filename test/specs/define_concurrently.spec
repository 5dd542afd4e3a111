# Datasets are defined while their source is being written.  Every row arrives once.

setup
{
    CREATE TABLE orders (id int, amount int);
    INSERT INTO orders VALUES (1, 10);
    CREATE FUNCTION try_refresh(selector text) RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM dlt.refresh(selector);
        RETURN 'refreshed';
    EXCEPTION WHEN serialization_failure THEN
        RETURN 'serialization failure';
    END $$;
}

teardown
{
    DROP TABLE IF EXISTS viewed, copied, narrow;
    DROP TABLE orders;
    DROP FUNCTION try_refresh;
}

session writer
step w_begin    { BEGIN; }
step w_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'taken' AS snapshot; }
step w_insert   { INSERT INTO orders VALUES (2, 20); }
step w_more     { INSERT INTO orders VALUES (3, 30); }
step w_refresh  { SELECT try_refresh('viewed, copied'); }
step w_commit   { COMMIT; }

session definer
step d_begin    { BEGIN; }
step d_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'taken' AS snapshot; }
step d_insert   { INSERT INTO orders VALUES (4, 40); }
step d_narrow   { SELECT dlt.create_streaming_table('narrow', 'SELECT id FROM STREAM(orders)'); SELECT try_refresh('narrow'); }
step d_view     { SELECT dlt.create_materialized_view('viewed', 'SELECT id, amount FROM orders', refresh_policy => 'incremental'); }
step d_stream   { SELECT dlt.create_streaming_table('copied', 'SELECT id, amount FROM STREAM(orders)'); }
step d_build_view   { SELECT try_refresh('viewed'); }
step d_build_stream { SELECT try_refresh('copied'); }
step d_commit   { COMMIT; }
step d_refresh  { SELECT try_refresh('viewed, copied'); }
step d_compare
{
    SELECT ARRAY(SELECT o::text FROM orders o ORDER BY 1) AS source,
           ARRAY(SELECT v::text FROM viewed v ORDER BY 1) AS view,
           ARRAY(SELECT c::text FROM copied c ORDER BY 1) AS stream;
}

# A definition waits for an open writer, and a writer for an open definition.
permutation w_begin w_insert d_view w_commit d_stream d_refresh w_more d_refresh d_compare
permutation d_begin d_view d_stream d_refresh w_insert d_commit d_refresh d_compare

# The writer's snapshot is older than the datasets and their first build.
permutation w_snapshot d_view d_stream d_refresh w_insert w_commit d_refresh d_compare

# The same where the writer has been capturing fewer columns than the new readers need.
permutation d_narrow w_insert w_snapshot d_view d_stream d_refresh w_more w_commit d_refresh d_compare
permutation d_narrow w_begin w_insert d_stream w_commit d_view d_refresh w_more d_refresh d_compare

# A row commits between the snapshot of a first build and the definition: it is neither in that
# snapshot nor in the log, and must not be lost.
permutation d_snapshot w_insert d_view d_stream d_build_view d_build_stream d_commit d_refresh d_compare
permutation w_snapshot d_insert d_view d_stream w_refresh w_commit d_refresh d_compare
