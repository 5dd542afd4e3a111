-- Incremental views over types and spellings that the random queries do not have.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TYPE mood AS ENUM ('a','b','c');
CREATE TYPE pair AS (x int, y text);
CREATE TABLE a (id int PRIMARY KEY, k int, v numeric, f float8, t text, j json, m mood, p pair, bt bit(2), arr int[], iv interval, at timestamptz, d date);
CREATE TABLE b (k int, w varchar(5), m mood, p pair, bt bit(2), arr int[], jb jsonb, big bigint, c char(3));
CREATE VIEW sorted AS SELECT id, k FROM a ORDER BY id DESC;
CREATE VIEW over_sorted AS SELECT id + 1 AS n, k FROM sorted WHERE id > 1;
CREATE PROCEDURE fill(lo int, hi int) LANGUAGE sql AS $$
INSERT INTO a SELECT i, nullif(i%4,3), i*1.5, i, chr(97+i%3), json_build_object('n', i), (enum_range(null::mood))[i%4], ROW(nullif(i%3,0), null)::pair, (i%3)::bit(2), ARRAY[i%2, i%3], i%3 * interval '1 day', now() - i*interval '5 hours', current_date - i%4 FROM generate_series(lo,hi) i;
INSERT INTO b SELECT nullif(i%5,4), chr(97+i%4), (enum_range(null::mood))[i%3], ROW(nullif(i%2,0), null)::pair, (i%2)::bit(2), ARRAY[i%2, i%2], to_jsonb(i%3), i%6, chr(97+i%2) FROM generate_series(lo,hi, 2) i $$;
CREATE TABLE q(n serial, sql text);
INSERT INTO q(sql) VALUES
    ('SELECT array_agg(n) FROM over_sorted'),
    ('SELECT k, string_agg(n::text, '','') FROM over_sorted GROUP BY k'),
    ('SELECT * FROM over_sorted LIMIT 3'),
    ('SELECT array_agg(g) FROM (SELECT generate_series(id, id) g FROM sorted) x'),
    ('SELECT array_agg(id) FROM (SELECT id FROM sorted LIMIT 4) x'),
    ('SELECT b.k, ARRAY(SELECT n FROM over_sorted o WHERE o.k = b.k) FROM b'),
    ('SELECT id, to_jsonb(s) FROM a LEFT JOIN sorted s USING (id, k)'),
    ('SELECT to_jsonb(x) x, to_jsonb(y) y FROM (SELECT k FROM a) x FULL JOIN (SELECT k, w FROM b) y USING (k)'),
    ('SELECT id FROM a LEFT JOIN (SELECT k FROM b) x USING (k) WHERE x IS NULL'),
    ('SELECT id, (SELECT count(*) FROM b WHERE to_jsonb(x)->>''k'' = b.k::text) FROM (SELECT id, k FROM a) x'),
    ('SELECT k, sum(CASE WHEN k > 0 THEN (SELECT max(big) FROM b WHERE b.k = a.k) ELSE 0 END) FROM a GROUP BY k'),
    ('SELECT k, CASE WHEN count(*) > 2 THEN (SELECT max(big) FROM b WHERE b.k = a.k) END FROM a GROUP BY k'),
    ('SELECT id FROM a WHERE CASE WHEN k > 0 THEN (SELECT max(big) FROM b WHERE b.k = a.k) > 2 ELSE true END AND id IN (SELECT big FROM b)'),
    ('SELECT id FROM a WHERE v > (SELECT avg(v) FROM a) AND id > (SELECT min(big) FROM b) AND k < (SELECT max(k) FROM b) AND f < (SELECT sum(big) FROM b) AND at < now() AND id <> (SELECT count(*) FROM b) AND id NOT IN (SELECT big FROM b) AND t > (SELECT min(w) FROM b)'),
    ('SELECT id, j::text, count(*) FROM a GROUP BY GROUPING SETS ((id), (id, k))'),
    ('SELECT id FROM a WHERE bt IN (SELECT bt FROM b)'),
    ('SELECT id FROM a WHERE bt NOT IN (SELECT bt FROM b WHERE k > 0)'),
    ('SELECT id, w FROM a LEFT JOIN b ON a.bt = b.bt AND a.k = b.k'),
    ('SELECT id, w FROM a FULL JOIN b USING (m)'),
    ('SELECT id, w FROM a LEFT JOIN b USING (p)'),
    ('SELECT id FROM a WHERE p NOT IN (SELECT p FROM b)'),
    ('SELECT id FROM a WHERE arr IN (SELECT arr FROM b) OR m > ALL (SELECT m FROM b WHERE k = 1)'),
    ('SELECT id FROM a WHERE t IN (SELECT w FROM b) AND t NOT IN (SELECT c FROM b WHERE k = 2)'),
    ('SELECT id FROM a WHERE k IN (SELECT big FROM b) AND v > ANY (SELECT big FROM b) AND f <= ALL (SELECT big * 10 FROM b WHERE big > 0)'),
    ('SELECT iv, f FROM a EXCEPT ALL SELECT interval ''24 hours'', k FROM b'),
    ('SELECT to_jsonb(k) FROM a EXCEPT ALL SELECT jb FROM b'),
    ('SELECT m, p FROM a INTERSECT ALL SELECT m, p FROM b'),
    ('SELECT w FROM b UNION SELECT t FROM a UNION ALL SELECT c FROM b'),
    ('SELECT DISTINCT ON (p) p, id FROM a ORDER BY p, id DESC'),
    ('SELECT id, count(*) OVER (PARTITION BY bt, arr ORDER BY m) FROM a'),
    ('SELECT m, max(arr), min(m) mm, count(DISTINCT p), avg(iv), sum(DISTINCT v), bit_or(bt) FROM a GROUP BY ROLLUP(m)'),
    ('SELECT id FROM a ORDER BY m DESC NULLS LAST, p, arr, id LIMIT 3'),
    ('SELECT id FROM a WHERE d IN (current_date, current_date - 1) AND NOT EXISTS (SELECT FROM b WHERE b.k = a.k AND a.at > now() - interval ''1 day'')'),
    ('SELECT id, (SELECT count(*) FROM a x WHERE x.k = a.k AND x.at BETWEEN now() - interval ''1 day'' AND now()) FROM a'),
    ('SELECT k, count(*) FILTER (WHERE at > now() - interval ''1 day'') c, max(v) FILTER (WHERE d = current_date), array_agg(id ORDER BY id) FILTER (WHERE at > now() - interval ''2 days'') FROM a GROUP BY k HAVING max(at) > now() - interval ''9 days'''),
    ('SELECT id, e.* FROM a LEFT JOIN LATERAL json_each_text(j) e ON e.value::int > 2'),
    ('SELECT id, x FROM a, LATERAL (VALUES (k), (id)) v(x) JOIN b ON b.k = x'),
    ('SELECT * FROM ROWS FROM (generate_series(1,2), unnest(ARRAY[5,6,7])) WITH ORDINALITY r LEFT JOIN b ON b.k = r.ordinality'),
    ('SELECT id, n FROM a LEFT JOIN (b JOIN LATERAL (SELECT b.k + 1 n) s ON true) ON a.k = b.k'),
    ('SELECT count(*) FROM a HAVING EXISTS (SELECT FROM b WHERE b.k = min(a.k))'),
    ('SELECT (SELECT (SELECT max(big) FROM b WHERE b.k = a.k) FROM (SELECT 1) o) FROM a'),
    ('SELECT k, corr(f, id)::numeric(9,5), regr_count(f, id), mode() WITHIN GROUP (ORDER BY t), rank(3) WITHIN GROUP (ORDER BY id) FROM a GROUP BY k'),
    ('SELECT sum(sum(v)) OVER (ORDER BY k), k, grouping(k) FROM a GROUP BY CUBE(k) ORDER BY 3, 2 LIMIT 4'),
    ('SELECT DISTINCT k, count(*) OVER (PARTITION BY k) FROM a ORDER BY k LIMIT 2'),
    ('(SELECT id FROM a ORDER BY id LIMIT 3) UNION ALL (SELECT k FROM b ORDER BY k DESC NULLS LAST LIMIT 1) ORDER BY 1 OFFSET 1'),
    ('SELECT a FROM a WHERE id < 0 OR EXISTS (SELECT FROM b WHERE (b.k, b.w) < (a.k, a.t))');
CALL fill(1, 9);
SELECT count(dlt.create_materialized_view('v' || n, sql, refresh_policy => 'incremental')) FROM q;
SELECT method, bool_and(equal) AS equal FROM test.check() WHERE method <> 'none' OR NOT equal GROUP BY 1;
CALL fill(10, 14);
DELETE FROM a WHERE id IN (2,5);
UPDATE b SET k = k + 1 WHERE big = 1;
SELECT method, bool_and(equal) AS equal FROM test.check() WHERE method <> 'none' OR NOT equal GROUP BY 1;
DELETE FROM b WHERE big < 5;
UPDATE a SET k = 1, at = at - interval '1 day' WHERE id > 11;
SELECT method, bool_and(equal) AS equal FROM test.check() WHERE method <> 'none' OR NOT equal GROUP BY 1;
DELETE FROM b;
DELETE FROM a WHERE id < 12;
SELECT method, bool_and(equal) AS equal FROM test.check() WHERE method <> 'none' OR NOT equal GROUP BY 1;

\i :root/test/sql/cleanup.sql
