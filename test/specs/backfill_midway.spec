# Rows that commit while a backfill runs, or after it, arrive once.

setup
{
    CREATE TABLE orders (id int, day int);
    CREATE TABLE rate AS SELECT 1 AS factor;
    INSERT INTO orders VALUES (1, 1), (2, 2);
    CREATE FUNCTION pause(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS
        'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN $1; END';
    SELECT dlt.create_streaming_table('bronze', 'SELECT pause(id * factor) AS id, day FROM STREAM(orders), rate');
    SELECT dlt.create_streaming_table('silver', 'SELECT * FROM STREAM(bronze)');
    DO $$ BEGIN PERFORM dlt.refresh('silver'); END $$;
    UPDATE rate SET factor = 10;
}

teardown
{
    DROP TABLE silver, bronze;
    DROP TABLE orders, rate CASCADE;
    DROP FUNCTION pause;
}

session writer
step hold    { BEGIN; DO $$ BEGIN PERFORM pg_advisory_xact_lock(1); END $$; }
step write   { INSERT INTO orders VALUES (3, 2); }
step release { COMMIT; }

session mender
step backfill { SELECT * FROM dlt.backfill('bronze', 'day = 2'); }

session reader
step refresh { SELECT dataset, inserted FROM dlt.refresh('silver'); }
step show    { SELECT ARRAY(SELECT id FROM bronze ORDER BY 1) AS bronze, ARRAY(SELECT id FROM silver ORDER BY 1) AS silver; }

permutation hold backfill write show refresh(backfill) release show
