-- Columns whose past their source no longer tells: after a rewrite, or once dropped and added again.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA rc;
SET search_path = rc;

-- A rewrite makes the server forget a default that has been dropped.  Old rows get it all the same.
CREATE TABLE a (id int PRIMARY KEY);
INSERT INTO a VALUES (1);
SELECT dlt.apply_changes('a_mirror', 'CHANGES(a)', '{id}', new_columns => 'add');
SELECT dlt.apply_changes('a_history', 'CHANGES(a)', '{id}', stored_as_scd_type => 2, new_columns => 'add');
SELECT dlt.create_streaming_table('a_stream', 'SELECT * FROM STREAM(a)', new_columns => 'add');
SELECT count(*) FROM dlt.refresh('rc');
ALTER TABLE a ADD packed int NOT NULL DEFAULT 6, ADD widened int NOT NULL DEFAULT 7;
ALTER TABLE a ALTER packed DROP DEFAULT, ALTER widened DROP DEFAULT;
VACUUM FULL a;
ALTER TABLE a ALTER widened TYPE bigint;
SELECT count(*) FROM dlt.refresh('rc');
TABLE a UNION ALL TABLE a_mirror UNION ALL TABLE a_stream UNION ALL SELECT id, packed, widened FROM a_history;

-- A mirror looks up the values that no constant gave.
ALTER TABLE a ADD drawn float8 DEFAULT random(), ADD computed int;
ALTER TABLE a ALTER drawn DROP DEFAULT, ALTER computed TYPE int USING id + 1;
SELECT count(*) FROM dlt.refresh('a_mirror, a_history');
SELECT drawn = (SELECT drawn FROM a), computed FROM a_mirror
UNION ALL SELECT drawn = (SELECT drawn FROM a), computed FROM a_history;
DROP SCHEMA rc CASCADE;

-- A column that returns is filled again, with or without new_columns.
CREATE SCHEMA rc;
CREATE TABLE b (id int PRIMARY KEY, seq int, t int);
INSERT INTO b VALUES (1, 1, 1), (2, 1, 2);
SELECT dlt.apply_changes('plain', 'CHANGES(b)', '{id}');
SELECT dlt.apply_changes('adding', 'CHANGES(b)', '{id}', new_columns => 'add');
SELECT dlt.apply_changes('ordered', 'CHANGES(b)', '{id}', 'seq');
SELECT dlt.apply_changes('history', 'CHANGES(b)', '{id}', stored_as_scd_type => 2);
SELECT dlt.apply_changes('dated', 'CHANGES(b)', '{id}', 'seq', stored_as_scd_type => 2);
SELECT dlt.create_streaming_table('stream', 'SELECT * FROM STREAM(b)');
SELECT dlt.create_materialized_view('below', 'SELECT * FROM plain');
SELECT count(*) FROM dlt.refresh('rc');
CREATE FUNCTION seen(OUT name text, OUT t text) RETURNS SETOF record LANGUAGE plpgsql AS $$
BEGIN
    FOREACH name IN ARRAY '{b,plain,adding,below,ordered,history,dated,stream}'::text[] LOOP
        EXECUTE format($q$SELECT jsonb_agg(to_jsonb(r) -> 't' ORDER BY id) FROM %I r
                          WHERE to_jsonb(r) ->> '__end_at' IS NULL$q$, name) INTO t;
        RETURN NEXT;
    END LOOP;
END $$;
SET client_min_messages = error;
ALTER TABLE b DROP t;
SELECT count(*) FROM dlt.refresh('rc');
ALTER TABLE b ADD t int DEFAULT 9, ADD other int DEFAULT 5;
INSERT INTO b VALUES (3, 1, 3);
SELECT count(*) FROM dlt.refresh('plain');
SELECT count(*) FROM dlt.refresh('rc');
SELECT * FROM seen();
SELECT dataset, message FROM dlt.event_log WHERE event = 'column returned';
SELECT id, t FROM history ORDER BY id, __start_at;

-- A plain mirror takes another type.  The others keep their values, say so, and have a way on.
INSERT INTO b VALUES (4, 1, 4);
ALTER TABLE b DROP t, ADD t text DEFAULT 'x';
SELECT count(*) FROM dlt.refresh('rc');
SELECT * FROM seen();
SELECT dataset, level, message FROM dlt.event_log WHERE event = 'column left out' AND message ~ '"t"' AND dataset LIKE 'rc.%' ORDER BY 1;
SELECT dlt.rename_column('history', 't', 'old_t');
SELECT dlt.apply_changes('history', 'CHANGES(b)', '{id}');
SELECT id, old_t, t FROM history WHERE __end_at IS NULL ORDER BY id;

-- A definition may come before the refresh, and rows may wait that lack the values.
INSERT INTO b VALUES (5, 1);
ALTER TABLE b DROP t, ADD t uuid DEFAULT gen_random_uuid();
SELECT dlt.apply_changes('plain', 'CHANGES(b)', '{id}');
SELECT count(*) FROM dlt.refresh('adding, below');
SELECT name FROM seen() WHERE t = (SELECT t FROM seen() WHERE name = 'b');

DROP SCHEMA rc CASCADE;
