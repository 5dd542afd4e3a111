-- Streaming tables, STREAM and CHANGES.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE a (id int, v text);
CREATE TABLE b (id int, v text);
CREATE TABLE names (id int, name text);
CREATE TABLE stream (stream int);
INSERT INTO a VALUES (1, 'a1');
INSERT INTO names VALUES (1, 'one'), (2, 'two');

-- Each way to write a stream, beside other uses of the word.
SELECT dlt.create_streaming_table('merged', $$
    WITH new AS (SELECT id, v FROM STREAM a UNION ALL SELECT id, v FROM STREAM(s.b) AS x)
    SELECT id, v, name, (SELECT count(stream) stream FROM stream) FROM new LEFT JOIN names USING (id) $$);
SELECT dlt.create_table('expanded', $$
    SELECT n.name, part, to_jsonb(x) AS whole
    FROM names n, stream s.a x, regexp_split_to_table(x.v, '') part WHERE n.id = x.id $$);
SELECT * FROM test.refresh();
INSERT INTO a VALUES (2, 'a2');
INSERT INTO b VALUES (2, 'b2'), (3, 'b3');
UPDATE names SET name = 'TWO' WHERE id = 2;
SELECT * FROM test.refresh();
SELECT * FROM test.refresh();
SELECT * FROM merged ORDER BY id, v;
SELECT * FROM expanded ORDER BY 1, 2;
DROP TABLE merged, expanded;

-- A filter and a projection, with every way to name a column.
SELECT dlt.create_streaming_table('plain', $$
    SELECT x.key + 1 AS next, to_jsonb(x) AS whole, CASE v WHEN 'a3' THEN 'three' END AS word
    FROM STREAM(b) x(key) WHERE key > 2 AND v IS NOT NULL $$);
SELECT * FROM test.refresh();
BEGIN;
INSERT INTO b VALUES (1, 'small'), (3, 'a3'), (NULL, 'null'), (4, NULL);
SELECT * FROM test.refresh();
SELECT * FROM plain ORDER BY whole;
ROLLBACK;
DROP TABLE plain;

-- What cannot be streamed.
SELECT dlt.create_streaming_table('bad', 'SELECT array_agg(id) FROM STREAM(a)');
SELECT dlt.create_streaming_table('bad', 'SELECT a.id FROM STREAM(a) JOIN STREAM(b) USING (id)');
SELECT dlt.create_streaming_table('bad', 'SELECT name FROM names LEFT JOIN STREAM(a) USING (id)');
SELECT dlt.create_streaming_table('bad', 'SELECT * FROM names WHERE id IN (SELECT id FROM STREAM(a))');
SELECT dlt.create_streaming_table('bad', 'SELECT * FROM STREAM(a) UNION ALL SELECT * FROM b');
SELECT dlt.create_streaming_table('bad', 'SELECT * FROM STREAM(a) UNION SELECT * FROM STREAM(b)');
SELECT dlt.create_streaming_table('bad', 'SELECT DISTINCT id FROM STREAM(a)');
SELECT dlt.create_streaming_table('bad', 'SELECT * FROM STREAM(a) LIMIT 1');
SELECT dlt.create_streaming_table('bad', 'SELECT rank() OVER () FROM STREAM(a)');
SELECT dlt.create_streaming_table('bad', 'SELECT * FROM STREAM(a, skip => true)');
SELECT dlt.create_streaming_table('bad', $$SELECT * FROM STREAM('a')$$);
SELECT dlt.create_streaming_table('bad', 'SELECT * FROM STREAM(pg_roles)');
SELECT dlt.create_streaming_table('bad', 'SELECT * FROM a');
SELECT dlt.create_materialized_view('bad', 'SELECT * FROM STREAM(a)');

-- A change stops a stream; skipping changes keeps its position.
SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(a)');
SELECT * FROM test.refresh();
INSERT INTO a VALUES (3, 'a3');
UPDATE a SET v = 'changed' WHERE id = 1;
SELECT * FROM test.refresh();
SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(a, skip_changes => true)');
SELECT * FROM test.refresh();
SELECT * FROM copied ORDER BY id;

-- More flows, matched by name; and the user's own rows.
SELECT dlt.append_flow('copied', 'from_b', 'SELECT v, id::smallint FROM STREAM(b)');
SELECT dlt.append_flow('copied', 'backfill', 'SELECT 0 AS id', once => true);
SELECT dlt.append_flow('copied', 'bad', 'SELECT id, v AS w FROM STREAM(b)');
SELECT dlt.append_flow('copied', 'bad', 'SELECT v AS id FROM STREAM(b)');
SELECT dlt.append_flow('copied', 'bad', 'SELECT * FROM STREAM(b)', once => true);
SELECT dlt.append_flow('missing', 'bad', 'SELECT * FROM STREAM(b)');
INSERT INTO copied VALUES (9, 'mine');
SELECT * FROM test.refresh();
SELECT * FROM test.refresh();
SELECT dlt.drop_flow('copied', 'from_c');
SELECT dlt.drop_flow('copied', 'from_b');
INSERT INTO b VALUES (4, 'not read');
SELECT * FROM test.refresh();
SELECT * FROM copied ORDER BY id, v;
SELECT * FROM test.refresh('copied', full_refresh => true);
SELECT method, inserted, deleted FROM dlt.refresh('copied', full_refresh => true, allow_loss => true);
SELECT * FROM copied ORDER BY id, v;
DROP TABLE copied;

-- CHANGES: netted by key within a transaction, and row by row without a key.
CREATE TABLE keyed (id int PRIMARY KEY, v text);
INSERT INTO keyed VALUES (1, 'first');
SELECT dlt.create_streaming_table('keyed_log', 'SELECT * FROM CHANGES(keyed)');
SELECT dlt.create_streaming_table('keyless_log', 'SELECT c.id, c.v, _change_type, _change_id FROM CHANGES(b) c');
SELECT * FROM test.refresh();
BEGIN;
INSERT INTO keyed VALUES (2, 'a'), (3, 'comes and goes');
UPDATE keyed SET v = 'b' WHERE id = 2;
DELETE FROM keyed WHERE id = 3;
UPDATE b SET v = 'x' WHERE id = 4;
DELETE FROM b WHERE id = 4;
COMMIT;
UPDATE keyed SET v = 'c' WHERE id = 2;
UPDATE keyed SET id = 4 WHERE id = 1;
BEGIN;
INSERT INTO keyed VALUES (5, 'before');
TRUNCATE keyed;
INSERT INTO keyed VALUES (5, 'after');
COMMIT;
SELECT * FROM test.refresh();
SELECT id, v, _change_type, _changed_at <= now() AS is_past FROM keyed_log ORDER BY _change_id;
SELECT id, v, _change_type FROM keyless_log ORDER BY _change_id;

-- A key that did not hold when the rows were logged loses none of them.
CREATE TABLE late_key (id int, v text);
SELECT dlt.create_streaming_table('late_key_log', 'SELECT id, v, _change_type, _change_id FROM CHANGES(late_key)');
SELECT * FROM test.refresh('late_key_log');
INSERT INTO late_key VALUES (1, 'x'), (1, 'y'), (1, 'z');
DELETE FROM late_key WHERE v <> 'x';
ALTER TABLE late_key ADD PRIMARY KEY (id);
SELECT * FROM test.refresh('late_key_log');
SELECT id, v, _change_type FROM late_key_log ORDER BY _change_id;

-- A truncate's nulls must not end up in a domain that forbids them.
CREATE DOMAIN code AS varchar(3) NOT NULL;
CREATE TABLE coded (c code);
SELECT dlt.create_streaming_table('coded_log', 'SELECT c, _change_type FROM CHANGES(coded)');
SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'coded_log'::regclass AND attname = 'c';

-- A stream cannot be aggregated by way of WITH.
SELECT dlt.create_streaming_table('bad', 'WITH s AS (SELECT * FROM STREAM(a)) SELECT id, (SELECT count(*) FROM s) FROM s');

-- A backlog larger than work_mem arrives whole and in order.
CREATE TABLE many (id int);
SELECT dlt.create_streaming_table('many_copy', 'SELECT id FROM STREAM(many) UNION ALL SELECT -id FROM STREAM(many)');
SELECT * FROM test.refresh('many_copy');
INSERT INTO many SELECT generate_series(1, 50000);
SET work_mem = '64kB';
SELECT * FROM test.refresh('many_copy');
RESET work_mem;
SELECT array_agg(id ORDER BY ctid) = array_agg(id ORDER BY id) AS in_order, count(DISTINCT id) FROM many_copy WHERE id > 0;

-- A stream's columns may be qualified with its schema, also where another table has its name.
CREATE SCHEMA bronze;
CREATE TABLE twin (id int);
CREATE TABLE bronze.twin (id int);
INSERT INTO twin VALUES (1), (2);
INSERT INTO bronze.twin VALUES (2);
SELECT dlt.create_streaming_table('qualified', $$
    SELECT s.twin.*, to_jsonb(s.twin.*) AS whole, EXISTS (SELECT FROM bronze.twin WHERE bronze.twin.id = s.twin.id) AS has_twin
    FROM STREAM s.twin WHERE s.twin.id > 0$$);
SELECT method FROM dlt.refresh('qualified');
SELECT * FROM qualified ORDER BY id;
SELECT test.sqlstate(format('SELECT dlt.create_streaming_table(%L, %L)', 'wrong', query))
FROM unnest(ARRAY['SELECT bronze.twin.id FROM STREAM(s.twin)', 'SELECT s.twin.id FROM STREAM(s.twin) t',
                  'SELECT s.twin.nothing FROM STREAM(s.twin)']) query;

\i :root/test/sql/cleanup.sql
