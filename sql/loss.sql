-- No call empties a table whose rows would not come back, unless allow_loss says so.
SET dlt.fill_on_define = off;  -- to see what a definition itself leaves
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

-- Try each call that empties a table, undoing it, and say why it was refused.
CREATE FUNCTION test.emptying(name text) RETURNS TABLE (calls bigint, outcome text) LANGUAGE plpgsql
SET client_min_messages = error AS $$
DECLARE
    call text;
    outcomes text[];
BEGIN
    FOREACH call IN ARRAY ARRAY[
        'dlt.refresh(%L, full_refresh => true)',
        'dlt.start(''s'', %L, full_refresh => true)',
        'dlt.reset(%L)',
        'dlt.create_materialized_view(%L, ''SELECT 1 AS id'', reset => true)',
        'dlt.deploy(''CREATE MATERIALIZED VIEW %1$s AS SELECT 1 AS id'', reset => ''{%1$s}'')']
    LOOP
        BEGIN
            EXECUTE 'SELECT count(*) FROM ' || format(call, name);
            RAISE EXCEPTION USING DETAIL = 'allowed';
        EXCEPTION WHEN raise_exception OR object_not_in_prerequisite_state THEN
            GET STACKED DIAGNOSTICS outcome = PG_EXCEPTION_DETAIL;
            outcomes = outcomes || outcome;
        END;
    END LOOP;
    RETURN QUERY SELECT count(*), o FROM unnest(outcomes) o GROUP BY o ORDER BY o;
END
$$;
\pset tuples_only on
\pset format unaligned

CREATE TABLE events (id int PRIMARY KEY, n int);
INSERT INTO events VALUES (1, 1), (2, 2);
SELECT dlt.create_streaming_table('plain', 'SELECT * FROM STREAM(events)'),
       dlt.create_streaming_table('skipping', 'SELECT * FROM STREAM(events, skip_changes => true)'),
       dlt.create_streaming_table('audit', 'SELECT * FROM CHANGES(events)'),
       dlt.apply_changes('mirror', 'CHANGES(events)', '{id}'),
       dlt.apply_changes('spelled', 'CHANGES(events)', '{id}', apply_as_deletes => $$(_change_type='delete')$$),
       dlt.apply_changes('hoard', 'CHANGES(events)', '{id}', apply_as_deletes => 'false'),
       dlt.apply_changes('history', 'CHANGES(events)', '{id}', stored_as_scd_type => 2),
       dlt.apply_changes_from_snapshot('snap', 'events', '{id}');
CREATE VIEW test.outcomes AS
SELECT name, e.* FROM unnest('{plain,skipping,audit,mirror,spelled,hoard,history,snap}'::text[]) name, test.emptying(name) e;
SELECT count(*) FROM dlt.refresh();

-- While the source only grows, it can give everything again.
INSERT INTO events VALUES (3, 3);
SELECT DISTINCT calls, outcome FROM test.outcomes;

-- Changes count while they wait, and after they have been read.
UPDATE events SET n = 10 WHERE id = 1;
SELECT * FROM test.outcomes WHERE outcome <> 'allowed';
SELECT count(*) FROM dlt.refresh('skipping, audit, mirror, spelled, hoard, history');
SELECT * FROM test.outcomes WHERE outcome <> 'allowed';
TRUNCATE events;
SELECT * FROM test.outcomes WHERE name IN ('plain', 'mirror', 'snap');

-- Once the loss has been accepted, there is nothing more to lose.
INSERT INTO events VALUES (4, 4);
SELECT count(*) FROM dlt.refresh(full_refresh => true, allow_loss => true);
SELECT DISTINCT calls, outcome FROM test.outcomes;

-- Rows of one's own, however they came.  Deleting loses nothing.
DELETE FROM plain;
INSERT INTO plain SELECT 5, 5 WHERE false;
SELECT * FROM test.emptying('plain');
COPY plain FROM STDIN;
5	5
\.
SELECT * FROM test.emptying('plain');
SELECT dlt.reset('plain', allow_loss => true);
SELECT count(*) FROM dlt.refresh('plain');
SELECT * FROM test.emptying('plain');
ALTER TABLE plain DISABLE TRIGGER ALL;
UPDATE plain SET n = 40 RETURNING *;
SELECT * FROM test.emptying('plain');

SELECT dlt.create_streaming_table('parted', 'SELECT * FROM STREAM(events)', partition_by => 'n');
SELECT count(*) FROM dlt.refresh('parted');
BEGIN;
INSERT INTO parted_4 VALUES (6, 4);
SELECT dlt.reset('parted');
ROLLBACK;
SELECT method FROM dlt.refresh('parted', full_refresh => true);
CREATE TABLE archive AS SELECT 7 AS id, 7 AS n;
ALTER TABLE parted ATTACH PARTITION archive FOR VALUES IN (7);
SELECT dlt.reset('parted');

-- A flow that ran once may give more rows, other times and more columns, but no fewer rows.
CREATE TABLE old AS SELECT g / 2 AS id FROM generate_series(1, 70000) g;
SELECT dlt.create_streaming_table('seeded', columns => 'id int, at timestamptz, n int');
SELECT dlt.append_flow('seeded', 'seed', 'SELECT id, clock_timestamp() AS at FROM old', once => true);
SELECT inserted FROM dlt.refresh('seeded');
INSERT INTO old VALUES (-1);
SELECT dlt.append_flow('seeded', 'seed', 'SELECT id, clock_timestamp() AS at, 1 AS n FROM old');
SELECT calls, outcome FROM test.emptying('seeded');
DELETE FROM old WHERE ctid = (SELECT max(ctid) FROM old WHERE id = 100);
SELECT * FROM test.emptying('seeded');

-- Rows from a flow that is gone, or from an input that a flow has let go.
CREATE TABLE more AS SELECT 8 AS id, 8 AS n;
SELECT dlt.append_flow('skipping', 'unused', 'SELECT * FROM STREAM(more)'), dlt.drop_flow('skipping', 'unused');
SELECT * FROM test.emptying('skipping');
SELECT dlt.append_flow('skipping', 'extra', 'SELECT * FROM STREAM(more)');
SELECT dlt.create_streaming_table('pair', 'SELECT * FROM STREAM(events) UNION ALL SELECT * FROM STREAM(more)');
SELECT count(*) FROM dlt.refresh('skipping, pair');
SELECT dlt.drop_flow('skipping', 'extra'), dlt.create_streaming_table('pair', 'SELECT * FROM STREAM(events)');
SELECT * FROM test.emptying('skipping') UNION ALL SELECT * FROM test.emptying('pair');
SELECT reason FROM dlt.deploy('CREATE MATERIALIZED VIEW pair AS SELECT 1 AS id', reset => '{pair}', allow_loss => true) LIMIT 1;

-- Emptying a view would cascade.
SELECT dlt.create_materialized_view('people', 'SELECT id FROM events', columns => 'PRIMARY KEY (id)');
SELECT count(*) FROM dlt.refresh('people');
CREATE TABLE notes (id int REFERENCES people ON DELETE CASCADE);
INSERT INTO notes VALUES (4);
SELECT dlt.create_materialized_view('people', 'SELECT id, n FROM events', columns => 'id int PRIMARY KEY, n int NOT NULL');
SELECT dlt.create_streaming_table('people', 'SELECT id FROM STREAM(events)', reset => true);
SELECT dlt.create_materialized_view('people', 'SELECT id, n FROM events', columns => 'id int PRIMARY KEY, n int');
SELECT updated, deleted FROM dlt.refresh('people');
SELECT dlt.create_materialized_view('people', 'SELECT id, n FROM events', columns => 'id int PRIMARY KEY, n int NOT NULL');
TABLE notes;

-- A purge reaches quarantine, by any condition.
CREATE TABLE pay (who text, amount text, seq int DEFAULT 1);
INSERT INTO pay VALUES ('ana', '1'), ('ana', '500'), ('Bo', '600'), ('cy', '700'), ('di', '800'), ('ed', '900');
SELECT dlt.create_streaming_table('paid', 'SELECT who, amount FROM STREAM(pay)',
           columns => 'who text, amount text, low text GENERATED ALWAYS AS (lower(who)) STORED'),
       dlt.apply_changes('last_paid', 'pay', '{who}', 'seq');
SELECT dlt.expect_or_quarantine(name, 'small', 'length(amount) < 3') FROM unnest('{paid,last_paid}'::text[]) name;
SELECT count(*) FROM dlt.refresh('paid, last_paid');
ALTER TABLE paid ADD country text DEFAULT 'pt';
SELECT dlt.purge('paid', $$who = 'ana'$$), dlt.purge('paid', $$low = 'bo'$$), dlt.purge('paid', 'country IS NULL OR low IS NULL'),
       dlt.purge('paid', $$EXISTS (SELECT FROM pay p WHERE p.who = paid.who AND p.amount = '700')$$),
       dlt.purge('paid', $$to_jsonb(paid) ->> 'low' = 'di'$$), dlt.purge('paid', 'tableoid > 0'),
       dlt.purge('last_paid', $$who <> 'cy'$$);
SELECT dataset, record FROM dlt.quarantine ORDER BY 1, id;
SELECT details FROM dlt.event_log WHERE event = 'purged' ORDER BY event_id;

\pset format aligned
\pset tuples_only off
\i :root/test/sql/cleanup.sql
