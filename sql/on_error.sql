-- A row on which a stream's query or its table fails is shown, or set aside with on_error.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql
\set VERBOSITY default
\set SHOW_CONTEXT never

CREATE TABLE raw (id int, gone int, amount text, note text);
ALTER TABLE raw DROP COLUMN gone;
CREATE TABLE names (id int, name text);
INSERT INTO names SELECT i, 'n' || i FROM generate_series(1, 20) i;
INSERT INTO raw VALUES (1, '10', 'a'), (2, 'ten', 'b'), (3, '30', 'c');
CREATE VIEW aside AS SELECT dataset, origin, record, reasons FROM dlt.quarantine ORDER BY dataset, id;

-- By default the error shows the whole row: at the first build, from the log, and through a join.
SELECT dlt.create_streaming_table('plain', 'SELECT amount::int FROM STREAM raw');
SELECT dlt.create_streaming_table('joined',
    'SELECT name, amount::int FROM STREAM(raw, skip_changes => true) JOIN names USING (id)');
SELECT count(*) FROM dlt.refresh('plain');
SELECT count(*) FROM dlt.refresh('joined');
UPDATE raw SET amount = '20' WHERE id = 2;
SELECT * FROM test.refresh();
INSERT INTO raw VALUES (4, '40', 'd'), (5, 'five', 'e'), (6, '60', NULL), (7, '7e', 'g');
SELECT count(*) FROM dlt.refresh('plain');
SELECT count(*) FROM dlt.refresh('joined');

-- Adding the option keeps the position.  The other rows arrive, once.
SELECT dlt.create_streaming_table('plain', $$SELECT amount::int FROM STREAM(raw, on_error => 'quarantine')$$);
SELECT dlt.create_streaming_table('joined', $$
    SELECT name, amount::int
    FROM STREAM(raw, on_error => 'quarantine', skip_changes => true) JOIN names USING (id) $$);
SELECT unnest(string_to_array(dlt.explain('plain'), E'\n'));
SELECT * FROM test.refresh();
SELECT * FROM test.refresh();
SELECT * FROM joined ORDER BY amount;
TABLE aside;

-- A replay keeps what still fails.  It outlasts a rename, and a mended query may read other columns.
SELECT dlt.replay('plain');
ALTER TABLE raw RENAME TO source;
SELECT dlt.create_streaming_table('plain', $$
    SELECT CASE WHEN note = 'e' THEN id ELSE (amount || '?')::int END AS amount
    FROM STREAM(source, on_error => 'quarantine') $$);
SELECT dlt.replay('plain');
SELECT * FROM plain ORDER BY amount;

-- A column that the row never had is not guessed, and another table does not get the row.
ALTER TABLE source ADD COLUMN extra int DEFAULT 1;
SELECT dlt.create_streaming_table('plain', $$SELECT extra AS amount FROM STREAM(source, on_error => 'quarantine')$$);
SELECT dlt.replay('plain');
SELECT reasons FROM aside WHERE dataset = 's.plain';
SELECT dlt.create_streaming_table('plain', $$SELECT id AS amount FROM STREAM(names, on_error => 'quarantine')$$,
                                  keep_rows => true);
SELECT dlt.replay('plain');
SELECT reasons FROM aside WHERE dataset = 's.plain';
DROP TABLE plain, joined, source;

-- Nor is a value that was not captured, because its column has been retyped or filled since.
-- A row that jsonb cannot hold is shown as strings.
CREATE TABLE raw (doc json, note text);
SELECT dlt.create_streaming_table('docs', $$
    SELECT doc::jsonb, 0 AS note FROM STREAM(raw, on_error => 'quarantine') $$);
SELECT * FROM test.refresh();
INSERT INTO raw VALUES ('1e999999', '7');
ALTER TABLE raw ALTER note TYPE int USING note::int + length(doc::text), ADD luck float8 DEFAULT random(), ADD one int DEFAULT 1;
SELECT * FROM test.refresh();
SELECT dlt.create_streaming_table('docs', $$
    SELECT NULL::jsonb AS doc, note FROM STREAM(raw, on_error => 'quarantine') $$);
SELECT dlt.replay('docs');
TABLE aside;
DROP TABLE docs, raw;

-- Quarantined rows follow their source's columns, and a table that takes the place of a dropped one.
CREATE TABLE raw (id int, a text, b text, c text, d text);
INSERT INTO raw VALUES (1, 'x', 'B', 'C', 'D'), (2, 'y', 'B', 'C', 'D');
SELECT dlt.create_streaming_table('swapped', $$SELECT id, a::int, b, c FROM STREAM(raw, on_error => 'quarantine')$$);
SELECT dropped FROM test.refresh();
ALTER TABLE raw RENAME b TO z;
ALTER TABLE raw RENAME c TO b;
ALTER TABLE raw RENAME z TO c;
ALTER TABLE raw DROP COLUMN d;
ALTER TABLE raw ADD COLUMN d text;
SELECT dlt.create_streaming_table('swapped', $$SELECT id, 0 AS a, d AS b, c FROM STREAM(raw, on_error => 'quarantine')$$);
SELECT dlt.replay('swapped');
SELECT dlt.create_streaming_table('swapped', $$
    SELECT id, nullif(a, 'x')::int AS a, b, c FROM STREAM(raw, on_error => 'quarantine') $$);
SELECT dlt.replay('swapped');
SET client_min_messages = error;
DROP TABLE raw CASCADE;
RESET client_min_messages;
CREATE TABLE raw (c text, b text, id int);
SELECT dlt.create_streaming_table('swapped', $$SELECT id, 0 AS a, b, c FROM STREAM(raw, on_error => 'quarantine')$$,
                                  keep_rows => true);
SELECT dlt.replay('swapped');
SELECT * FROM swapped ORDER BY id;
DROP TABLE swapped, raw;

-- The table's constraints count too, and expectations count each row once.
CREATE TABLE raw (id int, v text);
SELECT dlt.create_streaming_table('checked', $$SELECT * FROM STREAM(raw, on_error => 'quarantine')$$);
SELECT dlt.expect_or_drop('checked', 'positive', 'id > 0');
ALTER TABLE names ADD PRIMARY KEY (id);
ALTER TABLE checked ADD PRIMARY KEY (id), ADD FOREIGN KEY (id) REFERENCES names, ADD CHECK (v <> 'bad');
INSERT INTO raw VALUES (1, 'a'), (1, 'again'), (2, 'bad'), (-3, 'dropped'), (99, 'orphan'), (4, 'd');
SELECT * FROM test.refresh();
SELECT * FROM checked ORDER BY id;
TABLE aside;
SELECT passed, failed FROM dlt.expectations;
INSERT INTO names VALUES (99, 'late');
SELECT dlt.replay('checked');
SELECT passed, failed FROM dlt.expectations;

-- expect_or_fail and a trigger's own error still stop the refresh.
SELECT dlt.expect_or_fail('checked', 'known', $$v <> 'stop'$$);
BEGIN;
INSERT INTO raw VALUES (5, 'bad'), (6, 'stop');
SELECT * FROM test.refresh();
ROLLBACK;
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'not now'; END$$;
CREATE TRIGGER refuse BEFORE INSERT ON checked FOR EACH ROW EXECUTE FUNCTION refuse();
INSERT INTO raw VALUES (7, 'g');
SELECT * FROM test.refresh();
DROP TABLE checked;

-- A function's error shows its row, but sets none aside.
CREATE FUNCTION vet(v text) RETURNS text LANGUAGE plpgsql IMMUTABLE
    AS $$BEGIN IF v = 'orphan' THEN RAISE 'no'; END IF; RETURN v; END$$;
SELECT dlt.create_streaming_table('vetted', $$SELECT vet(v) FROM STREAM(raw, on_error => 'quarantine')$$);
SELECT * FROM test.refresh();
DROP TABLE vetted, raw;

-- Each stream has its own option.  A replayed event takes its place in the order of its key.
CREATE TABLE north (id int, amount text, at int);
CREATE TABLE south (LIKE north);
SELECT dlt.apply_changes('latest', $$
    SELECT id, amount::int, at FROM STREAM(north, on_error => 'quarantine')
    UNION ALL SELECT id, amount::int, at FROM STREAM south $$, keys => '{id}', sequence_by => 'at');
INSERT INTO north VALUES (1, '1', 1), (1, 'x', 2), (1, '3', 3), (2, 'x', 1), (NULL, '4', 1);
BEGIN;
INSERT INTO south VALUES (3, 'y', 1);
SELECT * FROM test.refresh();
ROLLBACK;
SELECT * FROM test.refresh();
SELECT dlt.apply_changes('latest', $$
    SELECT id, replace(amount, 'x', '0')::int AS amount, at FROM STREAM(north, on_error => 'quarantine')
    UNION ALL SELECT id, amount::int, at FROM STREAM south $$, keys => '{id}', sequence_by => 'at');
SELECT dlt.replay('latest');
SELECT * FROM latest ORDER BY id;
TABLE aside;
DROP TABLE latest;

-- CHANGES shows its row, and takes no option.
SELECT dlt.apply_changes('mirror', 'SELECT id, amount::int FROM CHANGES(south)', keys => '{id}');
SELECT * FROM test.refresh();
INSERT INTO south VALUES (3, '3', 1), (4, 'four', 1);
DO $$
DECLARE
    detail text;
BEGIN
    PERFORM dlt.refresh('mirror');
EXCEPTION WHEN invalid_text_representation THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RAISE NOTICE '%', substring(detail FROM '^.*insert');
END $$;
DROP TABLE mirror;

-- What is refused.
\set VERBOSITY terse
SELECT dlt.create_streaming_table('t', $$SELECT * FROM CHANGES(south, on_error => 'quarantine')$$);
SELECT dlt.create_streaming_table('t', $$SELECT * FROM STREAM(south, on_error => 'skip')$$);
SELECT dlt.create_streaming_table('t', $$SELECT * FROM STREAM(south, on_error => 'fail', on_error => 'fail')$$);
SELECT dlt.create_materialized_view('t', $$
    SELECT * FROM read_files('landing/x', schema => 'id int', on_error => 'quarantine') $$);
SELECT dlt.apply_changes('t', $$
    SELECT id, at FROM CHANGES(south) UNION ALL SELECT id, at FROM STREAM(north, on_error => 'quarantine') $$,
    keys => '{id}', sequence_by => 'at', apply_as_deletes => 'false');
\set VERBOSITY default
DROP TABLE north, south;

-- Files: the row has its file and line, and each file is loaded once.
CALL test.put('sales/a.csv', E'id,parts\n1,5\n2,0\n3,2\n');
CALL test.put('sales/b.csv', E'id,parts\n4,1\n5,none\n6,0');
SELECT dlt.create_streaming_table('shares', $$
    SELECT id, 100 / parts AS share FROM STREAM read_files('landing/sales', schema => 'id int, parts int') $$);
SELECT * FROM test.refresh();
SELECT dlt.create_streaming_table('shares', $$
    SELECT id, 100 / parts AS share
    FROM STREAM read_files('landing/sales', schema => 'id int, parts int', on_error => 'quarantine') $$);
SELECT * FROM test.refresh();
SELECT * FROM test.refresh();
SELECT origin, record, reasons FROM aside ORDER BY origin;

-- A row that failed because it was cut leaves quarantine when its end arrives.
CALL test.put('sales/b.csv', E'id,parts\n4,1\n5,none\n6,04\n');
SELECT * FROM test.refresh();
SELECT origin FROM aside ORDER BY origin;

-- A record that comes to fit its columns may still fail in the query.
SELECT dlt.create_streaming_table('shares', $$
    SELECT id, coalesce(100 / nullif(parts::int, 0), -1) AS share
    FROM STREAM read_files('landing/sales', schema => 'id int, parts text', on_error => 'quarantine') $$);
SELECT dlt.replay('shares');
SELECT * FROM shares ORDER BY id;
SELECT origin, reasons FROM aside ORDER BY origin;
DROP TABLE shares;

-- In backlogs of several parts, each row is either in the table or in quarantine.
SET client_min_messages = error;
SET work_mem = '64kB';
SELECT setseed(0.18);
CREATE TABLE raw (id int, amount text, filler text);
SELECT dlt.create_streaming_table('big', $$
    SELECT r.id, amount::int, name
    FROM STREAM(raw, on_error => 'quarantine') r LEFT JOIN names n ON n.id = r.id % 30 $$);
SELECT dlt.create_materialized_view('total', 'SELECT count(*), sum(amount) FROM big');
DO $$
BEGIN
    FOR round IN 0..1 LOOP
        INSERT INTO raw
        SELECT round * 10000 + i, CASE WHEN random() < 0.002 THEN 'x' ELSE i::text END, repeat('f', 1000)
        FROM generate_series(1, 10000) i;
        PERFORM dlt.refresh('total');
    END LOOP;
END $$;
SELECT (SELECT array_agg(id ORDER BY id) FROM big) = array_agg(id ORDER BY id) FILTER (WHERE amount <> 'x') AS kept,
       (SELECT array_agg((record ->> 'id')::int ORDER BY (record ->> 'id')::int) FROM aside)
           = array_agg(id ORDER BY id) FILTER (WHERE amount = 'x') AS set_aside,
       (SELECT count FROM total) = count(*) FILTER (WHERE amount <> 'x') AS counted
FROM raw;
RESET work_mem;

DROP TABLE total, big, raw, names;
DROP VIEW aside;
DROP FUNCTION refuse, vet;
CALL test.drop_volume();
\i :root/test/sql/cleanup.sql
