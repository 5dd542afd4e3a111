# A definition is held while it fills a dataset.  It has changed what is captured, yet the writers
# of its sources go on, none of their changes is lost, and the next refresh is incremental.

setup
{
    CREATE TABLE orders (id int PRIMARY KEY, amount int, note text);
    CREATE TABLE visits (id int);
    CREATE TABLE retired (id int);
    INSERT INTO orders VALUES (1, 10, 'a');
    INSERT INTO visits VALUES (1);

    -- Waits while another session holds advisory lock 1.
    CREATE FUNCTION gate(value text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock_shared(1);
        RETURN value;
    END $$;

    -- The captured tables, once the placeholders have been swept up.
    CREATE FUNCTION captured() RETURNS text[] LANGUAGE plpgsql AS $$
    BEGIN
        FOR i IN 1 .. 1200 LOOP
            EXIT WHEN NOT EXISTS (SELECT FROM dlt_internal.reader WHERE dataset_id = 0);
            PERFORM pg_sleep(0.05);
        END LOOP;
        RETURN ARRAY(SELECT DISTINCT tgrelid::regclass::text FROM pg_trigger
                     WHERE tgrelid IN ('orders'::regclass, 'visits'::regclass, 'retired'::regclass) ORDER BY 1);
    END $$;

    SELECT dlt.deploy('CREATE MATERIALIZED VIEW v AS SELECT id, amount FROM orders UNION ALL SELECT id, 0 FROM retired',
                      pipeline => 'held', schema => 'held');
    DO $$ BEGIN PERFORM dlt.refresh('held'); END $$;
}

teardown
{
    DROP SCHEMA held CASCADE;
    DROP TABLE orders, visits, retired;
    DROP FUNCTION gate, captured;
}

session writer
step close_gate { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step open_gate  { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step write
{
    UPDATE orders SET note = 'b';
    INSERT INTO orders VALUES (2, 20, 'c');
    INSERT INTO visits VALUES (2);
    INSERT INTO retired VALUES (9);
}

session definer
step begin    { BEGIN; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step redefine
{
    SELECT dlt.create_materialized_view('held.v', 'SELECT id, amount, gate(note) AS note FROM orders',
                                        refresh_policy => 'incremental');
}
step deploy
{
    SELECT dataset, action FROM dlt.deploy($$
        CREATE STREAMING TABLE seen AS SELECT * FROM STREAM(visits);
        CREATE MATERIALIZED VIEW other AS SELECT note FROM orders;
        CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL AS
        SELECT id, amount, gate(note) AS note FROM orders JOIN seen USING (id);
    $$, pipeline => 'held', schema => 'held');
}
step commit   { COMMIT; }
step rollback { ROLLBACK; }
step captured { SELECT captured(); }
step refresh  { SELECT dataset, method, inserted FROM dlt.refresh('held') ORDER BY 1; }
step catch_up { DO $$ BEGIN PERFORM dlt.refresh('held'); END $$; }
step show     { TABLE held.v ORDER BY id; }

permutation close_gate redefine write open_gate show captured refresh show
permutation close_gate deploy write open_gate show captured refresh show

# A rollback leaves no capture behind.
permutation close_gate begin deploy write open_gate rollback captured refresh show

# Capture cannot start before an old snapshot.  A view does without, and a stream is refused.
permutation close_gate snapshot redefine write open_gate commit catch_up show
permutation snapshot deploy rollback captured
