-- apply_changes, type 1.
SET dlt.fill_on_define = off;  -- to see what a definition itself leaves
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE events (id int, city text, op text, seq int);
SELECT dlt.apply_changes('kept', 'events', keys => '{id}', sequence_by => 'seq',
                         apply_as_deletes => $$op = 'D'$$, except_column_list => '{op}');
SELECT dlt.apply_changes('unkept', 'SELECT * FROM STREAM(events)', keys => '{ID}', sequence_by => '-(-seq)',
                         apply_as_deletes => $$op = 'D'$$, column_list => '{id,city}');
SELECT dlt.apply_changes('only_keys', 'STREAM(events)', keys => '{id}', sequence_by => 'seq',
                         apply_as_deletes => $$op = 'D'$$, column_list => '{id}');
CREATE VIEW test.rows AS
SELECT ARRAY(SELECT id || city FROM kept ORDER BY id) AS kept, ARRAY(SELECT id || city FROM unkept ORDER BY id) AS unkept,
       ARRAY(SELECT id FROM only_keys ORDER BY id) AS only_keys;

INSERT INTO events VALUES (4, 'a', 'I', 1), (3, 'b', 'I', 1), (5, 'c', 'I', 2), (6, 'd', 'I', 2),
                          (3, NULL, 'D', 6), (5, 'e', 'U', 6);
SELECT * FROM test.refresh();
INSERT INTO events VALUES (5, 'f', 'U', 5), (3, 'g', 'U', 5);
SELECT * FROM test.refresh();
TABLE test.rows;

-- Replaying everything writes nothing.
INSERT INTO events SELECT * FROM events;
SELECT * FROM test.refresh();

-- Deleted and inserted in one batch; a tie goes to the later arrival; a tombstone gives way to a newer event.
INSERT INTO events VALUES (4, NULL, 'D', 2), (4, 'h', 'I', 3), (5, 'i', 'U', 6), (3, 'j', 'I', 7), (6, NULL, 'D', 2);
SELECT * FROM test.refresh();
TABLE test.rows;
SELECT details -> 'late' AS late, details -> 'tied' AS tied FROM dlt.event_log
WHERE dataset = 's.kept' AND event = 'refreshed' ORDER BY event_id;

-- A purged key keeps its tombstone, which even a repeat of its last event does not pass.
SELECT dlt.purge('kept', 'id = 4'), dlt.purge('unkept', 'id = 4');
INSERT INTO events VALUES (4, 'late', 'U', 2), (4, 'h', 'I', 3);
SELECT * FROM test.refresh();
DELETE FROM kept;
DROP VIEW test.rows;
DROP TABLE unkept, only_keys;

-- Null keys and sequences fail, unless a rule removes them.  Only such rules test a delete.
INSERT INTO events VALUES (NULL, 'x', 'I', 9), (7, 'y', 'I', NULL), (5, NULL, 'D', 9), (NULL, NULL, 'D', 9), (8, NULL, 'I', 9);
SELECT * FROM test.refresh();
SELECT dlt.expect_or_drop('kept', 'has_key', 'id IS NOT NULL');
SELECT * FROM test.refresh();
SELECT dlt.expect_or_drop('kept', 'has_sequence', 'seq IS NOT NULL');
SELECT dlt.expect_or_quarantine('kept', 'has_city', $$city IS NOT NULL AND op <> ''$$);
SELECT * FROM test.refresh();
SELECT name, passed, failed FROM dlt.expectations ORDER BY 1;
SELECT dlt.drop_expectation('kept', 'has_city');
SELECT dlt.replay('kept');
SELECT * FROM kept ORDER BY id;

-- Mistakes, and changes that need a reset.
SELECT dlt.apply_changes('bad', 'events', keys => '{di}', sequence_by => 'seq');
SELECT dlt.apply_changes('bad', 'events', keys => '{}', sequence_by => 'seq');
SELECT dlt.apply_changes('bad', 'events', keys => '{id}', sequence_by => 'seq, nope');
SELECT dlt.apply_changes('bad', 'events', keys => '{id}', sequence_by => 'point(seq, seq)');
SELECT dlt.apply_changes('bad', 'events', keys => '{id}', sequence_by => 'seq', except_column_list => '{id}');
SELECT dlt.apply_changes('bad', 'SELECT to_json(id) AS id, seq FROM STREAM(events)', keys => '{id}', sequence_by => 'seq');
SELECT dlt.apply_changes('bad', 'SELECT * FROM events', keys => '{id}', sequence_by => 'seq');
SELECT dlt.append_flow('kept', 'bad', 'SELECT id FROM STREAM(events)');
SELECT dlt.apply_changes('kept', 'events', keys => '{id}', sequence_by => 'seq::text');
SELECT dlt.apply_changes('kept', 'events', keys => '{id}', sequence_by => 'id');
SELECT dlt.apply_changes('kept', 'events', keys => '{seq}', sequence_by => 'id');
SELECT dlt.apply_changes('kept', 'events', keys => '{id}', sequence_by => 'events.seq');
SELECT * FROM test.refresh();
SELECT dlt.apply_changes('kept', 'events', keys => '{seq}', sequence_by => 'id', reset => true);
SELECT * FROM test.refresh();
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'kept'::regclass AND contype = 'p';
DROP TABLE kept;

-- A declared target, with two flows of which one does not keep the sequence.
CREATE TABLE east (id int, city text, seq int);
CREATE TABLE west (id int, city text, version int);
SELECT dlt.create_streaming_table('shared', columns => 'id bigint PRIMARY KEY, city text, seq int');
SELECT dlt.apply_changes('shared', 'east', '{id}', 'seq', name => 'east');
SELECT dlt.apply_changes('shared', 'west', '{id}', 'version', name => 'west', except_column_list => '{version}');
SELECT dlt.create_materialized_view('cities', 'SELECT city, count(*) FROM shared GROUP BY 1');
INSERT INTO east VALUES (1, 'east', 5), (2, 'east', 5);
INSERT INTO west VALUES (1, 'west', 4), (2, 'west', 7);
SELECT * FROM test.check();
INSERT INTO east VALUES (2, 'late', 6);
INSERT INTO west VALUES (1, 'west', 6);
SELECT * FROM test.check();
SELECT * FROM shared ORDER BY id;
SELECT * FROM test.refresh('shared', full_refresh => true);
SELECT * FROM test.check();

-- A trigger that overwrites the sequence column does not make later events late.
SELECT dlt.apply_changes('stamped', 'east', '{id}', 'seq');
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.seq := 1000; RETURN NEW; END $$;
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON stamped FOR EACH ROW EXECUTE FUNCTION stamp();
SELECT * FROM test.refresh('stamped');
INSERT INTO east VALUES (1, 'newer', 8), (2, 'older', 1);
SELECT * FROM test.refresh('stamped');
SELECT * FROM stamped ORDER BY id;

-- A unique value may pass from one key to another within a batch, in either order of keys.
CREATE TABLE logins (id int, email text, seq int);
SELECT dlt.create_streaming_table('accounts', columns => 'id int, email text UNIQUE, seq int');
SELECT dlt.apply_changes('accounts', 'logins', '{id}', 'seq', apply_as_deletes => 'email IS NULL');
INSERT INTO logins VALUES (2, 'b', 1), (3, 'c', 2), (4, 'd', 3);
SELECT * FROM test.refresh('accounts');
INSERT INTO logins VALUES (4, NULL, 4), (3, 'd', 5), (2, 'c', 6), (1, 'b', 7);
SELECT * FROM test.refresh('accounts');
SELECT * FROM accounts ORDER BY id;

-- A foreign key does not cascade into the target, whose rows are what its events give.
CREATE TABLE moves (id int, boss int, seq int);
SELECT dlt.apply_changes('staff', 'moves', '{id}', 'seq', apply_as_deletes => 'boss = 0');
ALTER TABLE staff ADD FOREIGN KEY (boss) REFERENCES staff ON DELETE CASCADE;
INSERT INTO moves VALUES (1, 2, 5), (2, NULL, 1);
SELECT * FROM test.refresh('staff');
INSERT INTO moves VALUES (2, 0, 6);
SELECT * FROM test.refresh('staff');

-- An event does not read the pages that a purge has emptied.
CREATE TABLE ticks AS SELECT i AS id, 1 AS seq FROM generate_series(1, 50000) i;
SELECT dlt.apply_changes('clock', 'ticks', '{id}', 'seq');
SELECT count(*) FROM test.refresh('clock');
SELECT dlt.purge('clock', 'id < 50000');
VACUUM clock;
INSERT INTO ticks VALUES (50000, 2);
BEGIN;
SELECT pg_stat_get_xact_blocks_fetched('clock'::regclass) AS before \gset
SELECT * FROM test.refresh('clock');
SELECT pg_stat_get_xact_blocks_fetched('clock'::regclass) - :before < 20 AS reads_little;
COMMIT;

-- One key takes more events than are held in memory at once, each setting a column of its own.
CREATE TABLE readings (id text, a text, b text, seq text);
SELECT dlt.apply_changes('gauge', 'readings', '{id}', 'seq', ignore_null_updates => true);
INSERT INTO readings VALUES ('k', 'first', NULL, '00000');
SELECT * FROM test.refresh('gauge');
INSERT INTO readings SELECT 'k', NULL, repeat('x', 100) || i, to_char(i, 'FM00000') FROM generate_series(1, 20000) i;
SELECT * FROM test.refresh('gauge');
SELECT id, a, right(b, 6) AS b, seq FROM gauge;

-- Its columns cannot be retyped by way of a typed table either.
CREATE TYPE stamped_row AS (id int, city text, seq int);
ALTER TABLE stamped OF stamped_row;

\i :root/test/sql/cleanup.sql
