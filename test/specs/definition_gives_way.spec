# A definition that meets an open writer lets its locks go, so that the application goes on.

setup
{
    CREATE TABLE customers (id int);
    CREATE TABLE orders (customer int);
}

teardown
{
    SET client_min_messages = warning;
    DROP TABLE customers, orders CASCADE;
}

session app
step a_begin     { BEGIN; INSERT INTO orders VALUES (1); }
step a_customer  { INSERT INTO customers VALUES (1); }
step a_commit    { COMMIT; }

session bystander
setup            { SET lock_timeout = '60s'; }
step b_order     { INSERT INTO orders VALUES (1); }

# Waits until the definition is out of every table's queue.
step b_settle
{
    DO $$
    BEGIN
        WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'virtualxid' AND NOT granted) LOOP
            PERFORM pg_sleep(0.01);
        END LOOP;
    END $$;
}

session definer
step d_view      { SELECT dlt.create_materialized_view('n', 'SELECT count(*) FROM customers JOIN orders ON id = customer'); }
step d_deploy
{
    SELECT dataset, action FROM dlt.deploy('
        CREATE MATERIALIZED VIEW ids AS SELECT id FROM customers;
        CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM ids JOIN orders ON id = customer');
}
step d_drop      { SELECT dlt.drop('n'); }
step d_impatient
{
    DO $$
    BEGIN
        SET LOCAL lock_timeout = '100ms';
        PERFORM dlt.create_materialized_view('n', 'SELECT count(*) FROM orders');
    EXCEPTION WHEN lock_not_available THEN
        RAISE NOTICE 'timed out';
    END $$;
}
step d_earlier   { BEGIN; SELECT dlt.create_materialized_view('ids', 'SELECT id FROM customers'); }
step d_later     { DO $$ BEGIN PERFORM dlt.create_materialized_view('n', 'TABLE orders'); EXCEPTION WHEN lock_not_available THEN RAISE NOTICE 'gave up'; END $$; }
step d_rollback  { ROLLBACK; }
step d_triggers  { SELECT count(*) FROM pg_trigger WHERE tgrelid IN ('orders'::regclass, 'customers'::regclass); }
step d_compare
{
    SELECT count(*) > 0 AS refreshed FROM dlt.refresh();
    SELECT (TABLE n) AS view, count(*) AS query FROM customers JOIN orders ON id = customer;
}

permutation a_begin d_view b_settle b_order a_customer a_commit d_compare
permutation a_begin d_deploy b_settle b_order a_customer a_commit d_compare
permutation d_view a_begin d_drop b_settle b_order a_customer a_commit d_triggers
permutation a_begin d_impatient(*) d_triggers a_commit

# What an earlier call has locked cannot be let go, so the definition is the deadlock's victim.
permutation a_begin d_earlier a_customer d_later(*) d_rollback a_commit
