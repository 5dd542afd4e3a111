-- dlt.backfill() of targets of apply_changes, and of the tables above them.
SET client_min_messages = warning;
CREATE SCHEMA s;
SET search_path = s;
\set SHOW_CONTEXT never
CREATE TABLE events (id int, city text, op text, seq int);
CREATE TABLE names (city text, name text);
INSERT INTO names VALUES ('f', 'Faro'), ('b', 'Brag'), ('p', 'Porto');
INSERT INTO events VALUES (1, 'f', 'U', 1), (1, 'b', 'U', 2), (1, 'p', 'U', 3), (2, 'f', 'U', 1), (2, 'b', 'U', 2),
                          (3, 'f', 'U', 1), (3, NULL, 'D', 2), (4, 'p', 'U', 1);
SELECT dlt.create_streaming_table('bronze', 'SELECT id, name, op, seq FROM STREAM(events) LEFT JOIN names USING (city)'),
       dlt.apply_changes('latest', 'bronze', '{id}', 'seq', $$op = 'D'$$, except_column_list => '{op}'),
       dlt.apply_changes('history', 'bronze', '{id}', 'seq', $$op = 'D'$$, except_column_list => '{op,seq}',
                         stored_as_scd_type => 2);
SELECT count(*) FROM dlt.refresh('s');
CREATE VIEW contents AS
    SELECT (SELECT string_agg(t::text, ' ' ORDER BY id) FROM latest t) AS latest,
           (SELECT string_agg(t::text, ' ' ORDER BY id, __start_at) FROM history t) AS history;
\x on
TABLE contents;
\x off

-- Events are corrected, whether they are their key's last or not.
UPDATE names SET name = 'Braga' WHERE city = 'b';
SELECT * FROM dlt.backfill('bronze', 'seq = 2');
\x on
TABLE contents;
\x off

-- An event moves to another key, and a delete is taken back: what they overrode counts again.
UPDATE events SET id = 5 WHERE id = 2 AND seq = 2;
DELETE FROM events WHERE op = 'D';
SELECT * FROM dlt.backfill('bronze', 'seq = 2');
SELECT * FROM dlt.backfill('bronze', 'seq = 2', allow_loss => true);
\x on
TABLE contents;
\x off
SELECT dataset, method FROM dlt.refresh('s');
SELECT * FROM dlt.backfill('bronze', 'true');

-- A target itself, after a change of its query.
SELECT dlt.apply_changes('latest', 'SELECT id, upper(name) AS name, op, seq FROM STREAM(bronze)', '{id}'),
       dlt.apply_changes('history', 'SELECT id, upper(name) AS name, op, seq FROM STREAM(bronze)', '{id}');
SELECT * FROM dlt.backfill('latest', 'id <= 2');
SELECT * FROM dlt.backfill('history', $$name = 'Porto'$$);
\x on
TABLE contents;
\x off

-- What has been purged stays away, and what the source has lost is not given up unasked.
SELECT dlt.purge('latest', 'id = 1'), dlt.purge('bronze', 'id = 4');
SELECT * FROM dlt.backfill('latest', 'id IN (1, 3)');
SELECT * FROM dlt.backfill('latest', 'id = 4');
SELECT * FROM dlt.backfill('history', 'id = 4');
SELECT * FROM dlt.backfill('history', 'id = 4', allow_loss => true);
\x on
TABLE contents;
\x off
DROP SCHEMA s CASCADE;
