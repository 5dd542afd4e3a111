-- apply_changes of CHANGES: mirrors and histories of ordinary tables.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

-- Refresh, and give the rows in which a mirror and a plain query differ.
CREATE FUNCTION test.differences(mirror text, query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM dlt.refresh(mirror);
    RETURN QUERY EXECUTE format(
        'SELECT d::text FROM ((TABLE %1$s EXCEPT ALL (%2$s)) UNION ALL ((%2$s) EXCEPT ALL TABLE %1$s)) d',
        mirror, query);
END
$$;

-- Within a transaction, departures come before arrivals.
CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE DEFERRABLE, country text);
CREATE TABLE keyless (email text UNIQUE DEFERRABLE INITIALLY DEFERRED, n int);
INSERT INTO users VALUES (5, 'a', 'pt'), (6, 'b', 'pt'), (7, 'c', 'es');
INSERT INTO keyless VALUES ('a', 1), ('b', 2);
SELECT dlt.create_streaming_table('audit', 'SELECT * FROM CHANGES(users, old_rows => true)'),
       dlt.create_streaming_table('keyless_audit', 'SELECT * FROM CHANGES(keyless)'),
       dlt.apply_changes('by_email', 'CHANGES(users)', keys => '{email}'),
       dlt.apply_changes('versions', 'CHANGES(users)', keys => '{id}', stored_as_scd_type => 2);
SELECT count(*) FROM dlt.refresh();
BEGIN;
UPDATE users SET email = translate(email, 'ab', 'ba');
UPDATE users SET id = 2 WHERE id = 7;
UPDATE keyless SET email = 'b' WHERE n = 1;
UPDATE keyless SET email = 'a' WHERE n = 2;
COMMIT;
SELECT * FROM test.differences('by_email', 'TABLE users');
SELECT count(*) FROM dlt.refresh();
SELECT id, email, _change_type FROM audit ORDER BY _change_id OFFSET 3;
SELECT array_agg(_change_type ORDER BY _change_id) FROM keyless_audit;
SELECT id, email, pg_typeof(__start_at), __end_at IS NULL AS is_current FROM versions ORDER BY id, __start_at;
SELECT dlt.create_streaming_table('bad', 'SELECT * FROM CHANGES(users, skip_changes => true)');
DROP TABLE audit, keyless_audit, versions;

-- A stream that does not know its order needs a sequence, and a script may leave it out too.
SELECT dlt.apply_changes('bad', 'users', keys => '{id}');
SELECT count(*) FROM dlt.deploy($$
    CREATE STREAMING TABLE scripted;
    CREATE FLOW f AS AUTO CDC INTO scripted FROM CHANGES(s.users) KEYS (id)$$);
SELECT * FROM test.differences('scripted', 'TABLE users');

-- A row that has left is removed, whatever has become of the rows that it was joined to.
CREATE TABLE countries (country text PRIMARY KEY, is_open boolean);
INSERT INTO countries VALUES ('pt', true), ('es', true);
SELECT dlt.apply_changes('joined', 'SELECT id, email FROM CHANGES(users) JOIN countries USING (country) WHERE is_open', '{id}'),
       dlt.apply_changes('computed', 'SELECT upper(email) AS k FROM CHANGES(users) JOIN countries USING (country)', '{k}'),
       dlt.apply_changes('whole_rows', 'SELECT id, to_jsonb(u) FROM (SELECT id, email FROM CHANGES(users)) u', '{id}');
SELECT count(*) FROM dlt.refresh();
DELETE FROM countries WHERE country = 'es';
DELETE FROM users WHERE country = 'es';
SELECT * FROM test.differences('joined', 'SELECT id, email FROM users');
SELECT * FROM test.differences('computed', 'SELECT upper(email) FROM users');
SELECT * FROM test.differences('whole_rows', 'SELECT id, to_jsonb(u) FROM (SELECT id, email FROM users) u');
SELECT dlt.apply_changes('bad', 'SELECT id, is_open FROM CHANGES(users) JOIN countries USING (country)', '{id,is_open}');
SELECT test.sqlstate($$SELECT dlt.apply_changes('bad', 'CHANGES(users)', '{_change_id}', '_change_id')$$);
DROP TABLE joined, computed, whole_rows;

-- Keys that are not unique are refused for as long as they are so.
SELECT dlt.apply_changes('by_n', 'CHANGES(keyless)', keys => '{n}');
SELECT * FROM test.differences('by_n', 'TABLE keyless');
INSERT INTO keyless VALUES ('c', 1);
SELECT * FROM test.differences('by_n', 'TABLE keyless');
DELETE FROM keyless WHERE email = 'b';
SELECT * FROM test.differences('by_n', 'TABLE keyless');

-- Exchanging two partitions leaves no gap in the history of a key that both have.
CREATE TABLE days (id int, day int) PARTITION BY LIST (day);
CREATE TABLE day_1 PARTITION OF days FOR VALUES IN (1);
CREATE TABLE day_2 AS SELECT unnest(ARRAY[1, 3]) AS id, 2 AS day;
INSERT INTO days VALUES (1, 1), (2, 1);
SELECT dlt.apply_changes('day_past', 'CHANGES(days)', '{id}', stored_as_scd_type => 2);
SELECT count(*) FROM dlt.refresh('day_past');
BEGIN;
ALTER TABLE days ATTACH PARTITION day_2 FOR VALUES IN (2);
ALTER TABLE days DETACH PARTITION day_1;
COMMIT;
SELECT count(*) FROM dlt.refresh('day_past');
SELECT id, day, __end_at IS NULL AS is_current, __start_at = lag(__end_at) OVER (PARTITION BY id ORDER BY __start_at) AS follows
FROM day_past ORDER BY id, __start_at;
DROP TABLE day_past;

-- A mirror of a mirror, of a table that has the names which CHANGES adds.
CREATE TABLE odd (id int PRIMARY KEY, _change_type text, _change_id int, _source_change_id int);
INSERT INTO odd VALUES (1, 'delete', 2, 3), (2, 'x', 4, 5);
SELECT dlt.apply_changes('first', 'CHANGES(odd)', '{id}'),
       dlt.apply_changes('second', 'SELECT * FROM CHANGES(first) WHERE id > 0', '{id}'),
       dlt.apply_changes('third', 'CHANGES(second)', '{id}', '_change_id');
SELECT * FROM test.differences('second', 'TABLE odd');
DELETE FROM odd WHERE id = 2;
SELECT count(*) FROM dlt.refresh('third');
TABLE second;
ALTER TABLE odd ADD _changed_at int DEFAULT 7;
SELECT dlt.apply_changes('odd_past', 'CHANGES(odd)', '{id}', stored_as_scd_type => 2),
       dlt.apply_changes('first', 'CHANGES(odd)', '{id}');
SELECT * FROM test.differences('first', 'TABLE odd');
SELECT tracked_columns FROM dlt.flows WHERE flow = 'odd_past';
DROP TABLE odd_past;
SELECT id, _source_change_type, _source_source_change_id, _source_change_id, _change_type FROM third;

-- A sequence of the table's own: deletes and truncates apply, and a history keeps the last version.
CREATE TABLE docs (id int PRIMARY KEY, body text, version int, is_gone boolean DEFAULT false);
INSERT INTO docs VALUES (1, 'a', 5), (2, 'b', 5), (3, 'c', 5);
SELECT dlt.apply_changes('latest', 'SELECT id, body, version FROM CHANGES(docs)', '{id}', 'version'),
       dlt.apply_changes('past', 'SELECT id, body, version FROM CHANGES(docs)', '{id}', 'version', stored_as_scd_type => 2),
       dlt.apply_changes('soft', 'SELECT id, version, is_gone FROM CHANGES(docs)', '{id}', 'version', apply_as_deletes => 'is_gone'),
       dlt.apply_changes('archive', 'SELECT id FROM CHANGES(docs)', '{id}', apply_as_deletes => 'false', apply_as_truncates => 'false');
SELECT count(*) FROM dlt.refresh();
UPDATE docs SET body = 'a2', version = 6, is_gone = true WHERE id = 1;
DELETE FROM docs WHERE id = 2;
SELECT * FROM test.differences('latest', 'SELECT id, body, version FROM docs');
SELECT * FROM test.differences('soft', 'SELECT id, version, is_gone FROM docs WHERE NOT is_gone');
TRUNCATE docs;
SELECT count(*) FROM dlt.refresh();
INSERT INTO docs VALUES (3, 'c', 5), (2, 'b2', 8);
SELECT count(*) FROM dlt.refresh();
SELECT * FROM past ORDER BY id, __start_at;
SELECT * FROM archive ORDER BY id;
INSERT INTO docs VALUES (1, 'anew', 1);
SELECT * FROM test.differences('latest', 'SELECT id, body, version FROM docs');
SELECT count(*) FROM dlt.refresh('past');
DROP TABLE past, soft, archive;

-- A row in quarantine keeps its place, and does not undo a later delete.
SELECT dlt.apply_changes('checked', 'SELECT id, body FROM CHANGES(docs)', '{id}');
SELECT dlt.expect_or_quarantine('checked', 'short', 'length(body) = 1');
SELECT dataset, dropped FROM dlt.refresh('checked');
DELETE FROM docs WHERE id = 1;
UPDATE docs SET body = 'long' WHERE id = 3;
SELECT dataset, dropped FROM dlt.refresh('checked');
TABLE checked;
SELECT dlt.drop_expectation('checked', 'short');
SELECT dlt.replay('checked');
SELECT * FROM test.differences('checked', 'SELECT id, body FROM docs');

-- A mirror follows a change of its query in the rows that it has, but brings back no purged one.
CREATE TABLE items (id int PRIMARY KEY, n int);
INSERT INTO items SELECT i, i FROM generate_series(1, 5) i;
SELECT dlt.apply_changes('part', 'SELECT * FROM CHANGES(items) WHERE n < 4', '{id}'),
       dlt.apply_changes('numbered', 'SELECT * FROM CHANGES(items) WHERE n < 4', '{id}', '_change_id', column_list => '{id}');
SELECT count(*) FROM dlt.refresh('part numbered');
SELECT dlt.purge('part', 'id = 3');
ALTER TABLE items ADD note text DEFAULT 'new';
SELECT dlt.apply_changes('part', 'SELECT * FROM CHANGES(items) WHERE n > 1', '{id}'),
       dlt.apply_changes('numbered', 'SELECT * FROM CHANGES(items) WHERE n > 1', '{id}', '_change_id');
SELECT * FROM test.differences('part', 'SELECT * FROM items WHERE n > 1 AND id <> 3');
SELECT method FROM dlt.refresh('part');

-- With sequence_by it applies to later changes, and a row that the old filter let in can still leave.
DELETE FROM items WHERE id = 1;
SELECT * FROM test.differences('numbered', 'VALUES (2), (3)');

-- Nor does a changed mirror delete the rows of a flow that was dropped.
SELECT dlt.apply_changes('part', 'SELECT id + 100 AS id FROM CHANGES(items)', '{id}', name => 'more');
SELECT count(*) FROM dlt.refresh('part');
SELECT dlt.drop_flow('part', 'more');
SELECT dlt.apply_changes('part', 'CHANGES(items)', '{id}');
SELECT count(*) FROM dlt.refresh('part');
SELECT count(*) FROM part WHERE id > 100;
DROP TABLE part, numbered;

-- One flow's truncate does not take another's rows, and a key can move between them.
CREATE TABLE east (id int PRIMARY KEY);
CREATE TABLE west (id int PRIMARY KEY);
INSERT INTO west VALUES (1);
SELECT dlt.apply_changes('merged', 'CHANGES(east)', '{id}', name => 'east'),
       dlt.apply_changes('merged', 'CHANGES(west)', '{id}', name => 'west');
SELECT count(*) FROM dlt.refresh('merged');
INSERT INTO east VALUES (2);
SELECT count(*) FROM dlt.refresh('merged');
BEGIN;
DELETE FROM east;
INSERT INTO west VALUES (2);
COMMIT;
SELECT * FROM test.differences('merged', 'TABLE east UNION ALL TABLE west');
TRUNCATE east;
SELECT count(*) FROM dlt.refresh('merged');
SELECT dlt.apply_changes('merged', 'CHANGES(east)', '{id}', name => 'east', apply_as_truncates => 'false');
WITH moved AS (DELETE FROM west RETURNING id) INSERT INTO east TABLE moved;
SELECT count(*) FROM dlt.refresh('merged');
DROP TABLE merged;

-- Rows that are appended must show whether they were deleted.
SELECT query, test.sqlstate(format('SELECT dlt.create_streaming_table(%L, %L)', 'appended_' || n, query))
FROM unnest(ARRAY[
    'SELECT id FROM CHANGES(east)',
    $$SELECT id, 'x' AS _change_type FROM (SELECT * FROM CHANGES(east)) c$$,
    $$SELECT id FROM CHANGES(east) WHERE _change_type <> 'truncate'$$,
    $$SELECT id FROM CHANGES(east, old_rows => true) WHERE _change_type <> 'delete'$$,
    $$SELECT id FROM CHANGES(east) WHERE _change_type <> 'delete'$$,
    $$WITH c AS (SELECT * FROM CHANGES(east)) SELECT id FROM c WHERE _change_type = 'delete'$$,
    'SELECT id, left(_change_type, 1) FROM CHANGES(east)',
    'SELECT to_jsonb(c) FROM CHANGES(east) c',
    'SELECT id, op FROM CHANGES(east), upper(_change_type) op']) WITH ORDINALITY q(query, n);
SELECT inserted FROM dlt.refresh('appended_5');
TRUNCATE east;
SELECT inserted FROM dlt.refresh('appended_5');

\i :root/test/sql/cleanup.sql
