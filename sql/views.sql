-- Materialized views: which queries are incremental, and that all are right.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE a (id int PRIMARY KEY, k int, v int, doc jsonb, at timestamptz, p point);
CREATE TABLE b (k int, w text);
CREATE VIEW plain AS SELECT * FROM a WHERE v > 0;
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 2;
INSERT INTO a SELECT i, i % 3, i, jsonb_build_array(i, i), timestamptz '2024-01-01' + i * interval '9 hours', point(i, i)
FROM generate_series(1, 6) i;
INSERT INTO b VALUES (0, 'x'), (1, 'y'), (1, 'y'), (NULL, 'z');

SELECT count(dlt.create_materialized_view(name, query)) FROM (VALUES
    ('i_filter', 'SELECT id, twice(v), p FROM a WHERE k <> 1 ORDER BY id'),
    ('i_join', 'SELECT k, v, w FROM a JOIN b USING (k)'),
    ('i_self_join', 'SELECT x.id, y.id AS other FROM a x, a y, a z, a q, a r, b WHERE x.v < y.v AND z.id = x.id AND q.id = y.id AND r.id = q.id AND b.k = r.k'),
    ('i_union_all', 'SELECT k, v::text FROM a UNION ALL SELECT k::bigint, w FROM b UNION ALL VALUES (9, ''const'')'),
    ('i_union', 'SELECT k FROM a UNION SELECT k FROM b'),
    ('i_distinct', 'SELECT DISTINCT k, w FROM b'),
    ('i_expanded', 'SELECT id, e, n, generate_series(1, 2) FROM a, jsonb_array_elements(doc) WITH ORDINALITY x(e, n)'),
    ('i_record', $$SELECT r.n FROM a, jsonb_to_record(jsonb_build_object('n', v)) r(n int)$$),
    ('i_grouped', 'SELECT k, count(*), sum(v) FILTER (WHERE v > 1), avg(v), min(v), max(at), bool_and(v > 1) FROM a GROUP BY k HAVING count(*) > 1'),
    ('i_by_key', 'SELECT a.id, v, count(w) FROM a, b GROUP BY a.id'),
    ('i_nested', 'WITH n AS (SELECT k, count(*) c FROM plain GROUP BY k) SELECT x.c, count(*) FROM n x JOIN n y USING (c) GROUP BY 1'),
    ('i_by_day', $$SELECT date_trunc('day', at) AS day, to_char(at, 'Dy') AS name, count(*) FROM a GROUP BY 1, 2$$),
    ('i_constant', 'SELECT 1 AS one'),
    ('i_ranked', 'SELECT r, w FROM (SELECT k, rank() OVER (ORDER BY id) r FROM a) x JOIN b USING (k)'),
    ('i_outer', 'SELECT k, v, w FROM a FULL JOIN b USING (k)'),
    ('i_not_in', 'SELECT id FROM a WHERE k NOT IN (SELECT k FROM b)'),
    ('i_lateral', 'SELECT id, n FROM a, LATERAL (SELECT count(*) n FROM b WHERE b.k = a.k) x'),
    ('i_top', 'SELECT id FROM a ORDER BY v DESC, id LIMIT 2'),
    ('p_recursive', 'SELECT n, w FROM (WITH RECURSIVE r(n) AS (SELECT min(id) FROM a UNION ALL SELECT DISTINCT n + 1 FROM r WHERE n < 4) TABLE r) x JOIN b ON k = n'),
    ('r_recursive', 'WITH RECURSIVE r(n) AS (SELECT min(id) FROM a UNION ALL SELECT DISTINCT n + 1 FROM r WHERE n < 4) TABLE r'),
    ('i_rollup', 'SELECT k, sum(v) FROM a GROUP BY ROLLUP (k)'),
    ('i_string', $$SELECT k, string_agg(w, ',' ORDER BY w) FROM b GROUP BY k$$),
    ('i_except', 'SELECT k FROM a EXCEPT ALL SELECT k FROM b'),
    ('i_row', 'SELECT to_jsonb(x) FROM (SELECT k, w FROM b) x')) q(name, query);
SELECT count(*) FILTER (WHERE equal) AS equal, count(*) FROM test.check();
SELECT count(*) AS refreshed FROM test.check() WHERE method <> 'none';

-- Both sides of the joins change at once.
UPDATE a SET k = NULL, v = -v WHERE id = 1;
DELETE FROM a WHERE id = 6;
INSERT INTO a VALUES (7, 2, 7, '[1, 1]', '2024-01-02', '(0,0)');
DELETE FROM b WHERE ctid = (SELECT min(ctid) FROM b WHERE k = 1) OR k IS NULL;
INSERT INTO b VALUES (2, 'x'), (2, 'x');
SELECT * FROM test.check();
-- Only the dimension does.
UPDATE b SET w = 'X' WHERE w = 'x';
SELECT method, bool_and(equal) AS equal, count(*) FROM test.check() GROUP BY 1 ORDER BY 1;

-- Replacing a view or a function that is in use forces a rebuild.
CREATE OR REPLACE VIEW plain AS SELECT a.* FROM a JOIN b USING (k);
CREATE OR REPLACE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 + $1 + 1;
SELECT * FROM test.check() WHERE method <> 'none';
INSERT INTO b VALUES (2, 'again');
SELECT * FROM test.check('i_nested');
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;

-- A full refresh writes only the difference, so what is downstream stays incremental.
SELECT dlt.create_materialized_view('everything', 'SELECT id, v FROM a', refresh_policy => 'full');
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'a'::regclass;
SELECT dlt.create_materialized_view('downstream', 'SELECT sum(v) FROM everything');
SELECT * FROM test.check();
UPDATE a SET v = 0 WHERE id = 2;
SELECT * FROM test.refresh();
DROP TABLE downstream, everything;

-- Only time passes.
SELECT dlt.create_materialized_view('clock', 'SELECT id, now() AS at FROM a WHERE id = 2');
SELECT * FROM test.check();
SELECT * FROM test.check();
DROP TABLE clock;

-- Pairing an old row with a new one divides by zero, though the query never does.
CREATE TABLE x (k int, n int);
CREATE TABLE y (k int, n int);
INSERT INTO x VALUES (1, 1);
INSERT INTO y VALUES (1, 2);
SELECT dlt.create_materialized_view('ratio', 'SELECT 1 / (x.n - y.n) AS r FROM x JOIN y USING (k)');
SELECT * FROM test.check();
UPDATE x SET n = 2;
UPDATE y SET n = 3;
SELECT * FROM test.check();

-- So does a subquery's state, for a group that the query filters out first.
SELECT dlt.create_materialized_view('filtered', 'SELECT * FROM (SELECT k, sum(6 / n) FROM y GROUP BY k) g WHERE k > (SELECT 0)');
SELECT * FROM test.check('filtered');
INSERT INTO y VALUES (0, 0);
SELECT * FROM test.check('filtered');
DELETE FROM y WHERE k = 0;
SELECT * FROM test.check('filtered');
INSERT INTO y VALUES (1, 0);
SELECT * FROM test.check('filtered');
DELETE FROM y WHERE n = 0;
SELECT * FROM test.check('filtered');
DROP TABLE filtered;

-- A view built on a tiny table: auto goes by how much of it changes now.
CREATE TABLE grows (id int, v int);
SELECT dlt.create_materialized_view('by_cost', 'SELECT v, count(*) FROM grows GROUP BY v');
SELECT * FROM test.check('by_cost');
INSERT INTO grows SELECT i, i % 10 FROM generate_series(1, 150000) i;
SELECT * FROM test.check('by_cost');
UPDATE grows SET v = v + 1 WHERE id <= 25000;
SELECT * FROM test.check('by_cost');
UPDATE grows SET v = v + 1;
SELECT * FROM test.check('by_cost');
DROP TABLE by_cost;

-- The policies that insist.
SELECT dlt.create_materialized_view('bad', 'SELECT n, random() FROM x', refresh_policy => 'incremental');
SELECT dlt.create_materialized_view('ratio', 'SELECT n AS r FROM x', refresh_policy => 'incremental strict');
SELECT * FROM test.check();
TRUNCATE x;
SELECT * FROM test.check();
SELECT * FROM test.refresh('ratio', full_refresh => true);
DROP TABLE ratio;

-- A function that lies about being immutable is found out, and verify sees what it did.
SET test.factor = 1;
CREATE FUNCTION scaled(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS $$BEGIN RETURN $1 * current_setting('test.factor')::int; END$$;
SELECT dlt.create_materialized_view('lied_to', 'SELECT scaled(n) FROM y');
SELECT * FROM dlt.verify();
SET test.factor = 2;
SELECT * FROM dlt.verify();
UPDATE y SET n = 5;
SELECT * FROM test.check();

-- Names that show in text.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE moods (m mood);
INSERT INTO moods VALUES ('sad');
SELECT dlt.create_materialized_view('mood_names', 'SELECT m::text, count(*) FROM moods GROUP BY m');
SELECT * FROM test.check('mood_names');
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
SELECT * FROM test.check('mood_names');

-- Clustering indexes the columns, and loads in their order.
SELECT dlt.create_materialized_view('clustered', 'SELECT id, v FROM a', cluster_by => '{v}');
SELECT * FROM test.check('clustered');
SELECT ARRAY(SELECT v FROM clustered ORDER BY ctid), to_regclass('clustered_v_idx');

-- No index that we add can fail a write.
CREATE TABLE documents (doc jsonb, title text, v int);
SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(documents)');
SELECT dlt.create_materialized_view('by_doc', 'SELECT doc, min(v) FROM copied GROUP BY 1');
SELECT dlt.create_materialized_view('by_title', 'SELECT title, min(v) FROM copied GROUP BY 1');
SELECT * FROM test.check('by_doc by_title');
INSERT INTO documents SELECT jsonb_agg(md5(i::text)), string_agg(md5(i::text), ''), 1 FROM generate_series(1, 500) i;
SELECT * FROM test.check('by_doc by_title');

-- No columns, and as many as a table can have.
SELECT dlt.create_materialized_view('no_columns', 'SELECT count(*) FROM (SELECT FROM x UNION SELECT FROM x) u');
SELECT dlt.create_materialized_view('widest', format('SELECT DISTINCT %s FROM y',
    (SELECT string_agg(format('n + %s AS c%1$s', i), ', ') FROM generate_series(1, 1600) i)));
SELECT * FROM test.check('no_columns widest');

\i :root/test/sql/cleanup.sql
