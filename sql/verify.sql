-- verify accepts any result that the query could give, and no other.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

-- The table has its rows twice.  A function that is not truly immutable says which copy counts.
CREATE TABLE copies (copy text, id int, g int, score int, name text, n numeric, f float8, r real);
INSERT INTO copies SELECT copy, i, i % 3, i / 12, chr(97 + i % 5), round(i % 2, i / 2 % 3), 0.1 * i * (-1) ^ i, 1.1 * i
FROM generate_series(1, 60) i, unnest('{true,altered}'::text[]) copy;
CREATE FUNCTION setting(text) RETURNS text LANGUAGE internal IMMUTABLE STRICT AS 'show_config_by_name';
SET test.copy = 'true';
CREATE VIEW t AS SELECT * FROM copies WHERE copy = setting('test.copy');
CREATE VIEW ranked AS SELECT *, row_number() OVER w AS place, rank() OVER w FROM t WINDOW w AS (PARTITION BY g ORDER BY score);

-- Each is defined twice.  The one that is always recomputed has the server's own choices.
SELECT count(dlt.create_materialized_view(schema || '.' || name, query, refresh_policy => policy)) FROM (VALUES
    ('average', 'SELECT g, avg(r), stddev(f), round(sum(f)::numeric * 2, 20) FROM t GROUP BY g'),
    ('distinct_keys', 'SELECT DISTINCT n, g FROM t'),
    ('distinct_limit', 'SELECT DISTINCT g, score, name FROM t ORDER BY score LIMIT 4'),
    ('first_of_each', 'SELECT DISTINCT ON (g) g, id FROM t ORDER BY g, score DESC'),
    ('keys', 'SELECT n, count(*), max(n) FROM t GROUP BY n'),
    ('lateral', 'SELECT x, id FROM generate_series(0, 2) x, LATERAL (SELECT id FROM t WHERE g = x ORDER BY score LIMIT 2) l'),
    ('latest', 'SELECT g, upper(name) FROM ranked WHERE place <= 2'),
    ('names', 'SELECT name FROM t ORDER BY score LIMIT 14'),
    ('numbered', 'SELECT id, place, rank FROM ranked'),
    ('neighbours', 'SELECT id, row_number() OVER w, lag(id) OVER w, sum(id) OVER w FROM t WINDOW w AS (ORDER BY score ROWS 2 PRECEDING)'),
    ('page', 'SELECT id FROM t ORDER BY score OFFSET 14 LIMIT 12'),
    ('sums', 'SELECT g, sum(f) AS f, sum(r) AS r, sum(n) AS n FROM t GROUP BY g'),
    ('top', 'WITH top AS (SELECT id, score FROM t ORDER BY score DESC LIMIT 5) SELECT id + 1 AS id FROM top UNION ALL SELECT 0'),
    ('unordered', 'SELECT id FROM t LIMIT 3')
) v (name, query), (VALUES ('silver', 'incremental'), ('gold', 'full')) p (schema, policy);
SELECT count(*) FROM dlt.refresh();

-- The same rows in another physical order, with no change that a view would see.
CREATE INDEX shuffled ON copies (md5(id::text));
CLUSTER copies USING shuffled;
CREATE FUNCTION differs(name text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    result boolean;
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT v::text FROM %s v ORDER BY 1) <> ARRAY(SELECT q::text FROM (%s) q ORDER BY 1)',
                   name, (SELECT query FROM dlt.flows WHERE dataset = name)) INTO result;
    RETURN result;
END
$$;
SELECT dataset, ok, differs(dataset) FROM dlt.verify('silver') ORDER BY 1;
SELECT bool_and(ok) FROM dlt.verify('gold');

-- What verify says of a view that was built from the other copy, after a statement on that.
CREATE FUNCTION after(name text, statement text, OUT missing bigint, OUT extra bigint) LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL test.copy = 'altered';
    EXECUTE statement;
    PERFORM dlt.refresh('silver.' || name, full_refresh => true);
    SET LOCAL test.copy = 'true';
    SELECT v.missing, v.extra INTO missing, extra FROM dlt.verify('silver.' || name) v;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END
$$;

SELECT name, what, missing + extra = 0 AS ok FROM (VALUES
    ('first_of_each', 'another peer', 'DELETE FROM t WHERE id IN (49, 52, 58)'),
    ('first_of_each', 'a row that is no peer', 'UPDATE t SET score = 9 WHERE id = 46'),
    ('first_of_each', 'a lost group', 'DELETE FROM t WHERE g = 1'),
    ('keys', 'an equal key', 'UPDATE t SET n = round(n, 1)'),
    ('keys', 'another key', 'UPDATE t SET n = n + 0.001'),
    ('keys', 'a lost row', 'DELETE FROM t WHERE id = 1'),
    ('latest', 'other peers', 'DELETE FROM t WHERE id <= 3'),
    ('latest', 'a doubled row', 'DELETE FROM t WHERE id IN (6, 9); INSERT INTO t SELECT * FROM t WHERE id = 3'),
    ('names', 'other peers', 'UPDATE t SET score = 0 WHERE id IN (12, 17, 22)'),
    ('names', 'more copies than there are', 'UPDATE t SET score = 0 WHERE id IN (14, 19, 24)'),
    ('names', 'too few rows', 'DELETE FROM t WHERE id > 13'),
    ('numbered', 'peers in another order', 'UPDATE t SET id = 9 - id WHERE id IN (3, 6)'),
    ('numbered', 'others swapped', 'UPDATE t SET id = 15 - id WHERE id IN (3, 12)'),
    ('page', 'other peers', 'UPDATE t SET score = 0 WHERE id IN (21, 22, 23); UPDATE t SET score = 1 WHERE id IN (27, 31, 35)'),
    ('page', 'too many of the first peers', 'UPDATE t SET score = 0 WHERE id IN (22, 23, 60); UPDATE t SET score = 1 WHERE id IN (27, 31)'),
    ('sums', 'the last digit', 'UPDATE t SET f = f * (1 + 2e-16)'),
    ('sums', 'the ninth digit', 'UPDATE t SET f = f * (1 + 1e-9)'),
    ('sums', 'the fifth digit of a real', 'UPDATE t SET r = r + 0.01 WHERE id = 1'),
    ('sums', 'the scale of a sum', 'UPDATE t SET n = round(n, 5)'),
    ('top', 'a peer for the first', 'DELETE FROM t WHERE id = 60'),
    ('unordered', 'any rows', 'DELETE FROM t WHERE id NOT IN (7, 30, 59)'),
    ('unordered', 'a row twice', 'DELETE FROM t WHERE id NOT IN (7, 30, 59); UPDATE t SET id = 7 WHERE id = 30')
) v (name, what, statement), after(name, statement);

-- Results that show the order of tied rows, in ways that do not tell which order that was.
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
SELECT count(dlt.create_materialized_view('silver.' || name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('arrays', 'SELECT x, ARRAY(SELECT id FROM t WHERE g = x ORDER BY score) AS ids FROM generate_series(0, 2) x'),
    ('changes', 'SELECT id FROM (SELECT id, lag(id) OVER (ORDER BY score) FROM t) q WHERE lag < id'),
    ('ends', 'SELECT id, first_value(name) OVER w, last_value(name) OVER w, nth_value(name, 2) OVER w FROM t WINDOW w AS (PARTITION BY g ORDER BY score)'),
    ('finished', $$SELECT id, lag(id, 1, 0) OVER (ORDER BY score) + (id = 7 AND setting('test.copy') = 'altered')::int AS lag FROM t$$),
    ('lagged', 'SELECT id, g, lag(name) OVER w, lead(id, 2) OVER w FROM t WINDOW w AS (ORDER BY score)'),
    ('lists', $$SELECT g, string_agg(id::text, ',') AS ids, array_agg(name ORDER BY score) AS names, json_agg(id) FROM t GROUP BY g$$),
    ('of_first', 'SELECT sum(id) FROM (SELECT DISTINCT ON (g) id FROM t ORDER BY g, score) q'),
    ('of_ranks', 'SELECT sum(id) FROM (SELECT DISTINCT ON (1) rank() OVER (ORDER BY score), id FROM t) q'),
    ('of_groups', 'SELECT name, sum(sum(id)) OVER (ORDER BY count(*) ROWS 1 PRECEDING) FROM t GROUP BY name'),
    ('ordered_list', 'SELECT g, array_agg(name ORDER BY id) FROM t GROUP BY g'),
    ('ordered_tiles', 'SELECT id, ntile(7) OVER (ORDER BY score, f) FROM t'),
    ('running', 'SELECT g, sum(id) OVER (PARTITION BY g ORDER BY score ROWS UNBOUNDED PRECEDING) FROM t'),
    ('tiles', 'SELECT id, ntile(7) OVER w, lag(name) OVER w FROM t WINDOW w AS (ORDER BY score)')
) v (name, query);
SELECT count(*) FROM dlt.refresh();
CREATE INDEX reshuffled ON copies (md5(id || 'x'));
CLUSTER copies USING reshuffled;
SELECT dataset, ok, differs(dataset) FROM dlt.verify('silver') ORDER BY 1;

SET client_min_messages = warning;
SELECT name, what, missing + extra = 0 AS ok FROM (VALUES
    ('arrays', 'another element', 'UPDATE t SET id = 99 WHERE id = 7'),
    ('changes', 'a lost row', 'DELETE FROM t WHERE id = 7'),
    ('ends', 'another value', $$UPDATE t SET name = 'z' WHERE id = 7$$),
    ('finished', 'one wrong value from a right state', 'SELECT'),
    ('lagged', 'another value', $$UPDATE t SET name = 'z' WHERE id = 7$$),
    ('lagged', 'a row in another place', 'UPDATE t SET score = 3 WHERE id = 7'),
    ('lists', 'digits swapped', 'UPDATE t SET id = 21 WHERE id = 12'),
    ('of_first', 'a row that is no peer', 'UPDATE t SET score = -1 WHERE id = 60'),
    ('of_groups', 'another sum', 'UPDATE t SET id = 99 WHERE id = 7'),
    ('ordered_list', 'another order', 'UPDATE t SET id = 9 - id WHERE id IN (3, 6)'),
    ('ordered_tiles', 'another order', 'UPDATE t SET f = -f'),
    ('running', 'another value', 'UPDATE t SET id = 99 WHERE id = 7'),
    ('tiles', 'another value', $$UPDATE t SET name = 'z' WHERE id = 7$$)
) v (name, what, statement), after(name, statement);
RESET client_min_messages;

SELECT test.sqlstate('SELECT dlt_internal.tie_break(0, 0, 0, 0)');

\i :root/test/sql/cleanup.sql
