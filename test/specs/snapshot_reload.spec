# The table of a snapshot is truncated and loaded again.  No refresh may take it for empty.

setup
{
    CREATE TABLE export (id int, city text);
    INSERT INTO export VALUES (1, 'a'), (2, 'b');
    SELECT dlt.apply_changes_from_snapshot('history', 'export', ARRAY['id'], stored_as_scd_type => 2);
    DO $$ BEGIN PERFORM dlt.refresh('history'); END $$;
}

teardown
{
    DROP TABLE history;
    DROP TABLE export;
}

session loader
step reload   { BEGIN; TRUNCATE export; INSERT INTO export VALUES (1, 'a'), (2, 'c'); }
step loaded   { COMMIT; }

session reader
step isolate  { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM history; }
step refresh  { SELECT rows_in, inserted, updated FROM dlt.refresh('history'); }
step rollback { ROLLBACK; }
step show     { SELECT id, city, __end_at IS NULL AS is_current FROM history ORDER BY id, __start_at; }

# The refresh waits for the load, and sees all of it.
permutation reload refresh loaded show

# An older snapshot would see no rows at all.
permutation isolate reload loaded refresh rollback refresh show
