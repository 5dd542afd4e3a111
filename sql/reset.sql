-- dlt.reset empties streaming tables, and their next refresh starts afresh.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE events (id int, op text, seq int);
INSERT INTO events VALUES (1, 'I', 1), (2, 'I', 1), (2, 'D', 2);
SELECT dlt.create_streaming_table('log', 'SELECT * FROM STREAM(events, skip_changes => true)');
SELECT dlt.append_flow('log', 'seed', $$SELECT 3 AS id, 'I' AS op, 1 AS seq$$, once => true);
SELECT dlt.apply_changes('latest', 'log', '{id}', 'seq', apply_as_deletes => $$op = 'D'$$);
SELECT dlt.create_materialized_view('total', 'SELECT count(*) FROM latest');
SELECT dlt.create_streaming_table('kept', 'SELECT * FROM STREAM(events, skip_changes => true)', allow_reset => false);
SELECT count(*) FROM dlt.refresh();

SELECT dlt.reset('log');
SELECT dlt.reset('kept');

-- The tombstone of key 2 goes with the rows, and a change that was waiting arrives once.
DELETE FROM events WHERE op = 'D';
INSERT INTO events VALUES (4, 'I', 1);
SELECT dlt.reset('*');
SELECT dlt.reset('*', allow_loss => true);
SELECT dataset, state FROM dlt.datasets ORDER BY 1;
SELECT (SELECT count(*) FROM log) AS log, (SELECT count(*) FROM latest) AS latest, (SELECT count(*) FROM kept) AS kept;
SELECT * FROM test.check();
SELECT id FROM latest ORDER BY 1;
SELECT count(*) FROM log;

\i :root/test/sql/cleanup.sql
