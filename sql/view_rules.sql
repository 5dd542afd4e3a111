-- The rules of incremental views, on SQL that the random queries do not reach.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE DOMAIN code AS text NOT NULL;
CREATE TABLE a (id int PRIMARY KEY, k int, v numeric, f float8, t text COLLATE "POSIX", j json);
CREATE TABLE b (k int, w text, c code, at timestamptz, day date);
CREATE VIEW plain AS SELECT k, w FROM b;
CREATE AGGREGATE product(numeric) (SFUNC = numeric_mul, STYPE = numeric, INITCOND = 1);
CREATE AGGREGATE named(x int) (SFUNC = int4pl, STYPE = int);
INSERT INTO a SELECT i, i % 3, i * 1.5, i, chr(64 + i), json_build_object('n', i) FROM generate_series(1, 7) i;
INSERT INTO b VALUES (0, 'x', 'p', now(), current_date), (1, 'y', 'q', now() - interval '3 days', current_date - 3),
    (1, 'Y', 'q', NULL, NULL), (NULL, 'z', 'r', now() + interval '3 days', current_date + 3);

CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
    ('age', $$SELECT w FROM b WHERE now() - at < interval '2 days' OR current_date - day >= 3$$),
    ('age_ahead', $$SELECT w FROM b WHERE interval '1 month' > at - now() AND day + 1 > current_date$$),
    ('age_added', $$SELECT count(*) FILTER (WHERE at + interval '1 day' > now()) FROM b$$),
    ('age_listed', 'SELECT w FROM b WHERE day IN (current_date, current_date - 3)'),
    ('age_parameter', $$WITH p AS (SELECT now() - interval '1 hour' AS cutoff) SELECT w FROM b, p WHERE at > cutoff OR day < (SELECT current_date)$$),
    ('alias_like_ours', 'SELECT id, (SELECT count(*) AS a1 FROM generate_series(1, k)) FROM a'),
    ('arrival_array', 'SELECT k, array_agg(id) FROM (SELECT k, id FROM a ORDER BY v DESC, id) x GROUP BY k'),
    ('arrival_chain', 'WITH s AS (SELECT id FROM a ORDER BY id DESC), f AS (SELECT * FROM s WHERE id > 1) SELECT (SELECT array_agg(id) FROM f), * FROM f LIMIT 2'),
    ('arrival_ties', 'SELECT DISTINCT ON (k, id) k, id FROM (SELECT * FROM a ORDER BY v) x ORDER BY k FETCH FIRST 1 ROW WITH TIES'),
    ('arrival_first', 'SELECT DISTINCT ON (k) k, id FROM (SELECT k, id FROM a ORDER BY k, id DESC) x'),
    ('arrival_limit', 'SELECT id FROM (SELECT id FROM a ORDER BY id DESC) x LIMIT 2'),
    ('arrival_within', 'SELECT k, ARRAY(SELECT id FROM (SELECT id, k FROM a ORDER BY id DESC) x WHERE x.k = b.k) FROM b'),
    ('calendar', 'SELECT n, count(w) FROM generate_series(current_date - 3, current_date, interval ''1 day'') WITH ORDINALITY g(d, n) LEFT JOIN b ON day = d GROUP BY n'),
    ('collated_join', 'SELECT id, w FROM a LEFT JOIN b ON a.t = upper(b.w) COLLATE "C"'),
    ('collated_order', 'SELECT w FROM b ORDER BY w COLLATE "C" DESC, k LIMIT 2'),
    ('collated_threshold', 'SELECT id FROM a WHERE t COLLATE "C" < (SELECT min(w) FROM b)'),
    ('collated_union', 'SELECT min(t) FROM (SELECT t FROM a UNION SELECT w COLLATE "C" FROM b) u'),
    ('correlated_cte', 'SELECT id, (WITH m AS (SELECT w FROM b WHERE b.k = a.k) SELECT count(*) FROM m x, m y) FROM a'),
    ('dashboard', (SELECT 'SELECT ' || string_agg(format('(SELECT count(*) FROM a WHERE id > -%s) c%1$s', i), ', ') FROM generate_series(1, 25) i)),
    ('dependent_json', 'SELECT a.*, count(w) FROM a LEFT JOIN b USING (k) GROUP BY a.id'),
    ('doubling', (SELECT 'WITH c0 AS (SELECT id, k FROM a), ' || string_agg(format('c%s AS (SELECT id, k + 1 k FROM c%s WHERE k < 3 UNION ALL SELECT * FROM c%2$s WHERE k >= 3)', i, i - 1), ', ') || ' SELECT count(*) FROM c20' FROM generate_series(1, 20) i)),
    ('distinct_rows', 'SELECT count(DISTINCT (k, w)) AS pairs, count((k, w)) FROM b'),
    ('domain_padded', 'SELECT c, count(*) AS n, count(c) FILTER (WHERE id > 1) FROM a LEFT JOIN b USING (k) GROUP BY ROLLUP (c)'),
    ('exists_limit', 'SELECT id FROM a WHERE EXISTS (SELECT 1 / 0 FROM b WHERE b.k = a.k LIMIT 1)'),
    ('fence', $$WITH x AS MATERIALIZED (SELECT CASE k WHEN 1 THEN '1' ELSE t END AS t FROM a JOIN b USING (k) WHERE w = 'y') SELECT * FROM x WHERE t::int > 0$$),
    ('frame', 'SELECT id, sum(v) OVER (w RANGE BETWEEN 2 PRECEDING AND CURRENT ROW EXCLUDE TIES), lag(j, 1, ''0'') OVER w FROM a WINDOW w AS (PARTITION BY k ORDER BY id)'),
    ('grouped_constant', 'SELECT 1 AS one, k + 1 AS next, grouping(k + 1), count(*) FROM a GROUP BY CUBE (1, 2)'),
    ('guarded_argument', 'SELECT array_agg(10 / k ORDER BY id) FILTER (WHERE k <> 0), sum(max(id)) OVER () FROM a'),
    ('guarded_subquery', $$SELECT id, CASE json_typeof(j) WHEN 'array' THEN (SELECT count(*) FROM json_array_elements(j)) END FROM a$$),
    ('guarded_window', 'SELECT id, sum(10 / k) FILTER (WHERE k <> 0) OVER (PARTITION BY id % 2), named(x => id) OVER () FROM a'),
    ('outer_aggregate', 'SELECT k, (SELECT count(*) FROM b WHERE b.k < max(a.id)) FROM a GROUP BY k'),
    ('percentile', 'SELECT k, percentile_cont(k / 4.0) WITHIN GROUP (ORDER BY f), product(v) FROM a GROUP BY k'),
    ('row_by_case', 'SELECT k, jsonb_agg(CASE id WHEN 2 THEN ROW(id, t) END ORDER BY id) FROM a GROUP BY k'),
    ('row_compare', 'SELECT id FROM a WHERE (k, t) < (SELECT k, w FROM b ORDER BY w COLLATE "C" LIMIT 1)'),
    ('sort_operator', 'SELECT w FROM b ORDER BY w USING ~>~ OFFSET 1'),
    ('spread', 'SELECT k, var_pop(v), var_samp(id), stddev(v * 1e12), stddev_pop(v / 7), stddev(id::bigint) AS of_bigints FROM a GROUP BY k'),
    ('values_list', 'SELECT * FROM (VALUES (1, (SELECT max(id) FROM a)), (2, (SELECT count(*) FROM b))) v'),
    ('whole_join', 'SELECT to_jsonb(x) FROM (a JOIN b USING (k)) x WHERE at IS NULL'),
    ('whole_padded', 'WITH o AS (SELECT k, w FROM b) SELECT id, jsonb_agg(o ORDER BY w) FROM a LEFT JOIN o USING (k) GROUP BY 1'),
    ('whole_subquery', 'SELECT k, jsonb_agg(x ORDER BY id), count(x) FROM (SELECT id, k, t AS "a b" FROM a) x GROUP BY k'),
    ('whole_table', 'SELECT id, to_jsonb(b) - ''at'' AS b FROM a LEFT JOIN b USING (k)'),
    ('whole_view', 'SELECT row_to_json(plain)::text, plain FROM plain');
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM queries;
SELECT * FROM test.check() WHERE NOT equal;

UPDATE a SET k = NULL, v = 'NaN' WHERE id = 1;
DELETE FROM a WHERE id = 6;
INSERT INTO a VALUES (8, 2, 0.001, 0.5, 'X', '[]');
UPDATE b SET k = 2, at = at - interval '9 days', day = day - 9 WHERE w = 'x';
SELECT dataset, method, equal FROM test.check();
UPDATE a SET v = 2 WHERE id = 1;
DELETE FROM b WHERE k = 1;
SELECT method, bool_and(equal) AS equal FROM test.check() GROUP BY 1 ORDER BY 1;
DELETE FROM a;
SELECT method, bool_and(equal) AS equal FROM test.check() GROUP BY 1 ORDER BY 1;
SELECT count(dlt.drop(name)) FROM queries;

INSERT INTO a (id, k, t) SELECT i, i % 3, chr(64 + i) FROM generate_series(1, 7) i;

-- Sort keys and partitions that no B-tree could hold.
SELECT dlt.create_materialized_view('first_texts', 'SELECT id FROM a ORDER BY t, id LIMIT 3', refresh_policy => 'incremental strict');
SELECT dlt.create_materialized_view('by_text', 'SELECT id, count(*) OVER (PARTITION BY t) FROM a', refresh_policy => 'incremental strict');
SELECT * FROM test.check();
INSERT INTO a (id, t) SELECT 10 + n, 'A' || string_agg(md5(i::text), '') FROM generate_series(1, 500) i, generate_series(1, 2) n GROUP BY n;
SELECT * FROM test.check();
DROP TABLE first_texts, by_text;

-- A scalar subquery that comes to have two rows fails as the query does, and recovers.
SELECT dlt.create_materialized_view('scalar', 'SELECT id, (SELECT w FROM b WHERE b.k = a.k) FROM a');
SELECT * FROM test.check();
INSERT INTO b (k, w, c) VALUES (2, 'second', '');
SELECT test.sqlstate('SELECT dlt.refresh()');
DELETE FROM b WHERE w = 'x';
SELECT * FROM test.check();

-- State that has lost its rows is not trusted.
DO $$ BEGIN EXECUTE (SELECT format('TRUNCATE dlt_internal.state_%s_1', id) FROM dlt_internal.dataset); END $$;
INSERT INTO b (k, w, c) VALUES (0, 'third', '');
SELECT method, equal, regexp_replace(reason, '\d+', 'N') AS reason FROM test.check();
DROP TABLE scalar;

-- Values that are equal without being the same.
SET TimeZone = 'America/New_York';
CREATE TABLE instants AS SELECT timestamptz '2024-03-10 03:30' AS at, 1::numeric AS n;
CREATE TABLE locals AS SELECT NULL::timestamp AS at, 50.00::numeric AS n;
SELECT dlt.create_materialized_view('in_gap', 'SELECT at FROM instants WHERE at IN (SELECT at FROM locals)');
SELECT dlt.create_materialized_view('left_spelling', 'SELECT n FROM instants EXCEPT ALL SELECT n FROM locals');
SELECT * FROM test.check();
INSERT INTO locals VALUES ('2024-03-10 02:30'), ('2024-03-10 03:30');
INSERT INTO instants VALUES (NULL, 50), (NULL, 50);
SELECT * FROM test.check();
DROP TABLE in_gap, left_spelling;
SET TimeZone = 'UTC';

-- Steps lose the fence of a WITH item that is read twice.  The plain query has the last word.
CREATE TABLE raw AS SELECT * FROM (VALUES (1, '1'), (2, 'x')) v(k, t);
SELECT dlt.create_materialized_view('fenced', $$WITH x AS (SELECT t FROM raw WHERE k IN (SELECT 1 FROM a))
    SELECT t, (SELECT count(*) FROM x) FROM x WHERE t::int > 0$$);
SELECT * FROM test.check();
DROP TABLE fenced;

-- State may hold padding that a domain refuses, and must still restore.
CREATE DOMAIN present AS text CHECK (VALUE IS NOT NULL);
CREATE TABLE labels (k int, label present);
SELECT dlt.create_materialized_view('padded', 'SELECT id, count(label) OVER (PARTITION BY k) FROM a LEFT JOIN labels USING (k)');
SELECT * FROM test.check();
SELECT count(*) AS of_the_domain FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE atttypid = 'present'::regtype AND relname LIKE 'state%';
DROP TABLE padded;

-- No advice is an index that could refuse a row.
SELECT dlt.explain($$SELECT id FROM a JOIN (SELECT t::int AS n FROM raw WHERE k = 1) r ON n = id$$) LIKE '%CREATE INDEX%' AS advises;

-- A large delta is not netted at first, so a row that came and went may fail.  That is no rebuild.
CREATE TABLE many (n int);
SELECT dlt.create_materialized_view('inverse', 'SELECT sum(1000 / n) FROM many', refresh_policy => 'incremental strict');
SELECT * FROM test.check();
INSERT INTO many SELECT generate_series(0, 5000);
DELETE FROM many WHERE n = 0;
SELECT * FROM test.check();
DROP TABLE inverse;

-- What is left to recompute says why.
SELECT split_part(dlt.explain(query), E'\n', 2) AS step FROM (VALUES
    ('SELECT id FROM a LIMIT (SELECT count(*) FROM b)'),
    ('SELECT id, generate_series(1, 3) FROM a ORDER BY id LIMIT 4'),
    ('SELECT row_number() OVER () FROM (SELECT id FROM a ORDER BY t) x'),
    ('SELECT to_jsonb(x) FROM a LEFT JOIN LATERAL (SELECT w FROM b WHERE b.k = a.k) x ON true'),
    ('SELECT (SELECT json_agg(x) FROM (SELECT b.k, a.k FROM b) x) FROM a'),
    ('SELECT DISTINCT k::bit(4) FROM a'),
    ('SELECT (SELECT random()) = (SELECT random()) FROM a'),
    ('SELECT w FROM b WHERE tstzrange(at, NULL) @> now()'),
    ('SELECT age(at) FROM b')) q(query);

-- With '{auto}', a view is indexed for what its readers group by, as well as what they join on.
SELECT dlt.create_materialized_view('silver', 'SELECT id, k, t FROM a', cluster_by => '{auto}');
SELECT dlt.create_materialized_view('gold', 'SELECT k, count(*) FROM silver GROUP BY k');
SELECT * FROM test.check();
SELECT indexdef FROM pg_indexes WHERE tablename = 'silver' ORDER BY 1;

\i :root/test/sql/cleanup.sql
