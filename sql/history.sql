-- apply_changes, type 2.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE FUNCTION test.versions(target regclass, shown text DEFAULT 'city') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format($q$SELECT string_agg(format('%%s%%s[%%s,%%s)', id, %s, __start_at, __end_at), ' '
                                        ORDER BY id, __start_at) FROM %s$q$, shown, target) INTO result;
    RETURN result;
END
$$;
CREATE FUNCTION test.ledger(target regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT l::text FROM dlt_internal.ledger_%s l ORDER BY key_1, sequence_1',
                                (SELECT id FROM dlt_internal.dataset WHERE relation = target::oid));
END
$$;
CREATE VIEW test.counts AS
SELECT DISTINCT ON (dataset) dataset, details -> 'late' AS late, details -> 'tied' AS tied
FROM dlt.event_log WHERE event = 'refreshed' AND details ? 'late' AND to_regclass(dataset) IS NOT NULL
ORDER BY dataset, event_id DESC;

CREATE TABLE events (id int, city text, op text, seq int);
SELECT dlt.apply_changes(name, 'events', '{id}', 'seq', apply_as_deletes => $$op = 'D'$$,
                         apply_as_truncates => $$op = 'T'$$, except_column_list => '{op}',
                         stored_as_scd_type => type, track_history_except_column_list => untracked)
FROM (VALUES ('latest', 1, NULL), ('history', 2, NULL), ('untracked', 2, '{city}'::text[])) v (name, type, untracked);
SELECT attname, atttypid::regtype, attnotnull FROM pg_attribute WHERE attrelid = 'history'::regclass AND attnum > 0 ORDER BY attnum;
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'history'::regclass AND contype = 'p';
CREATE VIEW test.rows AS
SELECT (SELECT string_agg(id || city, ' ' ORDER BY id) FROM latest) AS latest,
       test.versions('history') AS history, test.versions('untracked') AS untracked;

-- An insert, a delete, and then an update from between them.  Replaying all three changes nothing.
INSERT INTO events VALUES (1, 'a', 'I', 17), (1, NULL, 'D', 20);
SELECT count(*) FROM test.refresh();
INSERT INTO events VALUES (1, 'b', 'U', 18);
SELECT * FROM test.refresh();
TABLE test.rows;
TABLE test.counts;
INSERT INTO events SELECT * FROM events;
SELECT * FROM test.refresh();
TRUNCATE events;
SELECT count(*) FROM dlt.refresh(full_refresh => true, allow_loss => true);

-- One event at a time.
DO $$
DECLARE
    event events;
BEGIN
    FOR event IN VALUES (4, 'a', 'I', 1), (3, 'b', 'I', 1), (5, 'c', 'I', 2), (6, 'd', 'I', 2),
                        (3, NULL, 'D', 6), (5, 'e', 'U', 6), (5, 'f', 'U', 5), (3, 'g', 'U', 5) LOOP
        INSERT INTO events SELECT event.*;
        PERFORM dlt.refresh();
    END LOOP;
END
$$;
TABLE test.rows;

-- The ledger holds only what the rows do not tell.
SELECT test.ledger('history');
SELECT test.ledger('latest');

-- A truncate that arrives last ends what began before it, and nothing else.
INSERT INTO events VALUES (NULL, NULL, 'T', 3);
SELECT * FROM test.refresh();
TABLE test.rows;

-- It holds for events that come later still.  One with its own sequence comes after it.
INSERT INTO events VALUES (7, 'h', 'I', 2), (8, 'i', 'I', 3), (NULL, NULL, 'T', 3);
SELECT * FROM test.refresh();
TABLE test.rows;
TABLE test.counts;

-- Of two events with one sequence the later wins, which can join versions.
INSERT INTO events VALUES (5, 'f', 'U', 6), (8, NULL, 'D', 3);
SELECT * FROM test.refresh();
TABLE test.rows;
TABLE test.counts;

-- A key that is deleted and inserted again in one batch exists.  A truncate needs a sequence.
INSERT INTO events VALUES (5, 'f', 'I', 8), (5, NULL, 'D', 7);
SELECT count(*) FROM test.refresh();
TABLE test.rows;
BEGIN;
INSERT INTO events VALUES (NULL, NULL, 'T', NULL);
SELECT * FROM test.refresh('history');
ROLLBACK;
DROP VIEW test.rows;
DROP TABLE latest, untracked;

-- Views and CHANGES follow a history as it is spliced.
SELECT dlt.create_materialized_view('stays', 'SELECT city, sum(__end_at - __start_at) FROM history GROUP BY 1',
                                    refresh_policy => 'incremental');
SELECT dlt.create_streaming_table('audit', 'SELECT _change_type, id, city, __start_at, __end_at FROM CHANGES(history)');
SELECT * FROM test.check();
DELETE FROM audit;
INSERT INTO events VALUES (5, 'x', 'U', 6), (4, 'a', 'U', 2);
SELECT * FROM test.check();
SELECT * FROM audit ORDER BY id, __start_at;
SELECT dlt.apply_changes('again', 'CHANGES(history)', '{id}', '_change_id', stored_as_scd_type => 2);
DROP TABLE stays, audit;

-- Purged versions leave no values in the ledger, and no repeated or late event brings them back.
SELECT dlt.purge('history', 'id IN (4, 6) OR (id = 5 AND __end_at <= 6)');
SELECT test.ledger('history');
INSERT INTO events SELECT DISTINCT ON (id, seq) * FROM events WHERE id IN (4, 6) OR (id = 5 AND seq < 6);
INSERT INTO events VALUES (4, 'late', 'U', 0), (5, 'late', 'U', 4), (6, 'new', 'I', 9);
SELECT * FROM test.refresh();
SELECT test.versions('history');

-- A change to the tracked columns applies to new events.  Other changes need a reset.
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', track_history_except_column_list => '{CITY,op}');
INSERT INTO events VALUES (3, 'b', 'I', 1), (3, 'g', 'U', 5), (6, 'newer', 'U', 10);
SELECT * FROM test.refresh();
SELECT test.versions('history');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', track_history_column_list => '{city,seq}');
SELECT stored_as_scd_type, tracked_columns, apply_as_truncates, except_column_list FROM dlt.flows;
SELECT dlt.explain('history');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', track_history_column_list => '{cty}');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', track_history_column_list => '{city}',
                         track_history_except_column_list => '{seq}');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', stored_as_scd_type => 3);
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', stored_as_scd_type => 1);
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', stored_as_scd_type => 1, name => 'other', reset => true);
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', stored_as_scd_type => 1, reset => true);
SELECT count(*) FROM test.refresh();
SELECT * FROM history ORDER BY id;
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', track_history_column_list => '{city}');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq::text', stored_as_scd_type => 2, reset => true);
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq / 1.0', reset => true);
SELECT count(*) FROM test.refresh();
SELECT pg_typeof(__end_at), count(*) FROM history GROUP BY 1;
DROP TABLE history, events;

-- With several parts to the sequence, only the last version at each first part shows.
CREATE TABLE events (id int, city text, day int, line text, doc json, price numeric);
SELECT dlt.apply_changes('history', 'events', '{id}', 'day, line', apply_as_deletes => 'city IS NULL', stored_as_scd_type => 2);
INSERT INTO events VALUES (1, 'a', 1, 'x'), (1, 'c', 2, 'y'), (2, 'a', 1, 'x'), (2, NULL, 1, 'y');
SELECT count(*) FROM test.refresh();
INSERT INTO events VALUES (1, 'b', 2, 'x');
SELECT * FROM test.refresh();
SELECT test.versions('history');
INSERT INTO events VALUES (1, 'd', 2, 'z'), (2, 'b', 1, 'z');
SELECT * FROM test.refresh();
SELECT test.versions('history');

-- Equal values are no change, and a type without equality is compared by its bytes.
INSERT INTO events VALUES (3, 'a', 1, '', '{}', 1.0), (3, 'a', 2, '', '{}', 1.00), (3, 'a', 3, '', '{ }', 1.00);
SELECT count(*) FROM test.refresh();
SELECT * FROM history WHERE id = 3 ORDER BY __start_at;
DROP TABLE history, events;

-- A declared history gains its period, and may have defaults, constraints and a key of its own.
CREATE TABLE events (id int, city text, note text, seq int);
SELECT dlt.create_streaming_table('history', columns => 'id int PRIMARY KEY, city text');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', column_list => '{id,city}', stored_as_scd_type => 2);
SELECT dlt.create_streaming_table('history', columns => 'id int, city text, __start_at date, __end_at date');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', column_list => '{id,city}', stored_as_scd_type => 2);
DROP TABLE history;
SELECT dlt.create_streaming_table('history', columns => 'serial int GENERATED ALWAYS AS IDENTITY, id int, city text');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', column_list => '{id,city}', stored_as_scd_type => 2);
CREATE UNIQUE INDEX ON history (city) WHERE __end_at IS NULL;
INSERT INTO events VALUES (2, 'a', NULL, 1), (2, 'a', NULL, 2), (1, 'b', NULL, 1);
SELECT count(*) FROM test.refresh();
SELECT dlt.create_streaming_table('history', columns => $$serial int GENERATED ALWAYS AS IDENTITY, id int, city text,
                                                          note text NOT NULL DEFAULT 'none'$$);
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', column_list => '{id,city,note}');
INSERT INTO events VALUES (1, 'a', 'moved', 5), (2, 'b', 'moved', 5);
SELECT * FROM test.refresh();
SELECT * FROM history WHERE __end_at IS NOT NULL ORDER BY id;

-- It needs an index in the order of its key, and makes one if the user has dropped it.
ALTER TABLE history DROP CONSTRAINT history_pkey;
INSERT INTO events VALUES (1, 'c', 'late', 3);
SELECT * FROM test.refresh();
SELECT test.versions('history');
DROP TABLE history, events;

-- Nulls are ignored wherever an event falls, up to a delete.
CREATE TABLE events (id int, email text, city text, op text, seq int);
CREATE DOMAIN known AS text NOT NULL;
SELECT dlt.create_streaming_table('latest', columns => 'id int, email known, city text, seq int');
SELECT dlt.apply_changes(name, 'events', '{id}', 'seq', apply_as_deletes => $$op = 'D'$$, ignore_null_updates => true,
                         except_column_list => '{op}', stored_as_scd_type => type)
FROM (VALUES ('latest', 1), ('history', 2)) v (name, type);
INSERT INTO events VALUES (1, 'a', NULL, 'I', 10), (1, NULL, 'x', 'U', 30);
SELECT count(*) FROM test.refresh();
INSERT INTO events VALUES (1, 'b', NULL, 'U', 20);
SELECT count(*) FROM test.refresh();
TABLE latest;
SELECT test.versions('history', 'ROW(email, city)');
INSERT INTO events VALUES (1, NULL, NULL, 'D', 25);
SELECT * FROM test.refresh('latest');
INSERT INTO events VALUES (1, 'c', NULL, 'U', 30), (1, NULL, 'y', 'U', 40);
SELECT count(*) FROM test.refresh();
TABLE latest;
SELECT test.versions('history', 'ROW(email, city)');

-- A version keeps what it took over from one that is purged.
SELECT dlt.purge('history', '__end_at IS NOT NULL');
INSERT INTO events VALUES (1, NULL, 'z', 'U', 40);
SELECT count(*) FROM test.refresh();
SELECT test.versions('history', 'ROW(email, city)');
DROP TABLE latest, history, events;

-- A definition whose sequence has a type modifier can be repeated.
CREATE TABLE events (id int, city text, op text, seq numeric(9));
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', apply_as_truncates => $$op = 'T'$$, stored_as_scd_type => 2);
INSERT INTO events VALUES (1, 'a', 'I', 1), (NULL, NULL, 'T', 10);
SELECT count(*) FROM test.refresh();
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', reset => true);
SELECT test.versions('history');

-- A purged version shuts out late events up to the truncate that ended it.
SELECT dlt.purge('history', 'true');
INSERT INTO events VALUES (1, 'late', 'U', 5), (1, 'b', 'I', 10);
SELECT count(*) FROM test.refresh();
SELECT test.versions('history');

-- A version that a trigger skips leaves a gap, and the one before it as it was.
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER skip BEFORE INSERT ON history FOR EACH ROW WHEN (NEW.city = 'skip') EXECUTE FUNCTION skip();
INSERT INTO events VALUES (1, 'skip', 'U', 11);
SELECT count(*) FROM test.refresh();
INSERT INTO events VALUES (1, 'c', 'U', 12);
SELECT count(*) FROM test.refresh();
SELECT test.versions('history');
DROP TABLE history;

-- A period must hold every sequence as it is.
SELECT dlt.create_streaming_table('history', columns => 'id int, __start_at real, __end_at real');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', column_list => '{id}', stored_as_scd_type => 2);
SELECT dlt.apply_changes('bad', 'events', '{id}', 'generate_series(1, 2)');
SELECT dlt.apply_changes('bad', 'events', '{id}', '(seq, op), id');
DROP TABLE history, events;

-- CHANGES gives an ordinary table a history, which a full refresh could not bring back.
CREATE TABLE cities (id int PRIMARY KEY, city text);
INSERT INTO cities VALUES (1, 'a'), (2, 'b');
SELECT dlt.apply_changes('history', 'CHANGES(cities)', '{id}', '_changed_at',
                         apply_as_deletes => $$_change_type = 'delete'$$, stored_as_scd_type => 2);
SELECT count(*) FROM test.refresh();
SELECT * FROM test.refresh(full_refresh => true);
UPDATE cities SET city = 'c' WHERE id = 1;
UPDATE cities SET city = city;
BEGIN;
INSERT INTO cities VALUES (3, 'd');
TRUNCATE cities;
INSERT INTO cities VALUES (2, 'e');
COMMIT;
SELECT * FROM test.refresh();
SELECT id, city, __end_at IS NULL AS is_current FROM history ORDER BY id, __start_at;
SELECT * FROM test.refresh(full_refresh => true);
SELECT method, inserted, deleted FROM dlt.refresh(full_refresh => true, allow_loss => true);

\i :root/test/sql/cleanup.sql
