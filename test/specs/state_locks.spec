# dlt.datasets waits for no lock and makes nobody wait, and dlt.progress shows a call of refresh.

setup
{
    CREATE TABLE t (n int);
    SELECT dlt.create_materialized_view('total', 'SELECT sum(10 / n) FROM t');
    SELECT dlt.create_materialized_view('below', 'TABLE total');
    SELECT count(*) FROM dlt.refresh();
}

teardown
{
    SET client_min_messages = error;
    DROP TABLE below, total, t;
}

session monitor
step begin_look { BEGIN; }
step states { SELECT dataset, state, pending_rows FROM dlt.datasets ORDER BY 1; }
step progress { SELECT pipeline, dataset, pid <> pg_backend_pid() AS is_another FROM dlt.progress; }
step end_look { COMMIT; }

session admin
step add_row { INSERT INTO t VALUES (1); }
step add_zero { INSERT INTO t VALUES (0); }
step lock { BEGIN; LOCK t; }
step unlock { COMMIT; }

session refresher
step refresh { SELECT count(*) FROM dlt.refresh(); }

# Behind an exclusive lock the log still tells of changes, but nothing is called fresh.
permutation lock states unlock states add_row lock states unlock

# An open transaction that has looked holds up no DDL.
permutation begin_look states lock unlock end_look

# A refresh shows while it runs, and no longer, whether it succeeds or fails.
permutation add_row lock refresh progress unlock progress
permutation add_zero lock refresh progress unlock progress states
