# A table with no key has three identical rows, and two connections each delete one.  One is left.

setup
{
    CREATE TABLE tickets (price int);
    INSERT INTO tickets VALUES (5), (5), (5);
    SELECT dlt.create_materialized_view('listed', 'SELECT price FROM tickets', refresh_policy => 'incremental');
    SELECT dlt.create_materialized_view('prices', 'SELECT DISTINCT price FROM tickets', refresh_policy => 'incremental');
    SELECT dlt.create_materialized_view('summary', 'SELECT count(*), min(price) FROM tickets', refresh_policy => 'incremental');
    CREATE PROCEDURE take_one() LANGUAGE sql AS
        'DELETE FROM tickets WHERE ctid = (SELECT ctid FROM tickets LIMIT 1 FOR UPDATE SKIP LOCKED)';
    DO $$ BEGIN PERFORM dlt.refresh('listed, prices, summary'); END $$;
}

teardown
{
    DROP TABLE listed, prices, summary;
    DROP TABLE tickets;
    DROP PROCEDURE take_one;
}

session a
setup          { BEGIN; }
step a_delete  { CALL take_one(); }
step a_refresh { SELECT dataset, method, deleted FROM dlt.refresh('listed, prices, summary') ORDER BY 1; }
step a_commit  { COMMIT; }

session b
setup          { BEGIN; }
step b_delete  { CALL take_one(); }
step b_refresh { SELECT dataset, method, deleted FROM dlt.refresh('listed, prices, summary') ORDER BY 1; }
step b_commit  { COMMIT; }
step show
{
    SELECT ARRAY(TABLE tickets) AS source, ARRAY(TABLE listed) AS listed, ARRAY(TABLE prices) AS prices,
           (SELECT s::text FROM summary s) AS summary;
}

# One refresh sees both deletes.
permutation a_delete b_delete a_commit b_commit a_refresh show

# A refresh sees each.
permutation a_delete b_delete a_commit a_refresh b_commit a_refresh show

# Each connection refreshes before it commits.
permutation a_delete b_delete a_refresh b_refresh a_commit b_commit show
