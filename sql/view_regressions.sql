-- What the random queries of test/t/015_random_views.pl have found, shrunk.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE keyed (id int PRIMARY KEY, a int, b int, seen timestamptz);
CREATE TABLE keyless (a int, b int, seen timestamptz);
INSERT INTO keyed VALUES (1, 1, 2, now()), (2, NULL, 1, NULL), (3, 2, 2, now() - interval '3 days');
INSERT INTO keyless SELECT a, b, seen FROM keyed, generate_series(1, 4);

SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('time_under_or_in_on', $$SELECT x.a FROM keyed x LEFT JOIN keyed y ON x.a = y.a AND (x.seen > now() - interval '1 day' OR y.b > 1)$$),
    ('deparsed_twice', 'SELECT x.a FROM keyless x LEFT JOIN keyed y ON x.a NOT IN (SELECT s.a FROM (SELECT a FROM keyed WHERE a = y.b) s JOIN keyed z ON s.a = z.a WHERE s.a = x.b)'),
    ('small_tables_in_loops', 'SELECT b, (a, a) IN (SELECT k.a, k.a FROM keyless k RIGHT JOIN keyless l ON l.a NOT IN (SELECT m.b + k.a FROM keyless m) WHERE l.b = x.b OR k.a = x.b) AS found FROM keyless x'),
    ('first_branch_names', 'SELECT x.a FROM keyless x LEFT JOIN LATERAL (SELECT a AS named FROM keyed EXCEPT SELECT a FROM keyed WHERE a > x.b) s ON x.a = s.named'),
    ('lateral_after_left_join', 'SELECT x.a FROM keyed x LEFT JOIN keyed y ON x.a = y.a LEFT JOIN LATERAL (SELECT x.a, x.b) s ON true'),
    ('subquery_as_key', 'WITH w AS (SELECT a FROM keyed) SELECT s.* FROM keyless x, LATERAL (SELECT (SELECT count(*) FROM w WHERE y.a > 1) AS n, (SELECT count(*) FROM w WHERE y.a > 1) + x.a AS m FROM w y GROUP BY 1) s'),
    ('rank_of_peers', 'SELECT rank() OVER () FROM (SELECT DISTINCT ON (a) a FROM keyed ORDER BY a) s'),
    ('expanded_with_ties', 'SELECT b, unnest(ARRAY[a, b]) FROM keyless ORDER BY 1 FETCH FIRST 2 ROWS WITH TIES')) q(name, query);
SELECT * FROM test.check() WHERE NOT equal;
DELETE FROM keyed WHERE id = 1;
INSERT INTO keyless VALUES (NULL, 0, NULL), (2, 1, now());
SELECT * FROM test.check();
INSERT INTO keyed VALUES (4, 1, 1, now());
DELETE FROM keyless WHERE b = 2;
SELECT method, bool_and(equal) AS equal FROM test.check() GROUP BY 1;

-- An input of one row that is taken for thousands has the server set up a huge hash table.
SELECT max(reltuples) AS rows_estimated
FROM pg_class c, dlt_internal.dataset d
WHERE relname = format('state_%s_1', d.id) AND d.relation::oid = 'time_under_or_in_on'::regclass;

-- Other styles write India's time zone as IST, which would be read back as Israel's.
SET DateStyle = 'SQL, DMY';
SET TimeZone = 'Asia/Kolkata';
CREATE TABLE asked (k int PRIMARY KEY);
CREATE TABLE timed (k int, at timestamptz);
INSERT INTO timed VALUES (9, '2024-01-01 13:00');
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('gold.in_subquery', $$SELECT k, EXISTS (SELECT FROM timed t WHERE t.k > a.k AND at > '2024-01-01 12:00') FROM asked a$$),
    ('gold.in_window', $$SELECT k, count(*) FILTER (WHERE at > '2024-01-01 12:00') OVER (PARTITION BY k) FROM timed$$)) q(name, query);
SELECT * FROM test.check('gold');
INSERT INTO asked VALUES (1);
INSERT INTO timed VALUES (8, '2024-01-01 14:00');
SELECT dataset, equal FROM test.check('gold');

-- An enum's labels are swapped.
CREATE TYPE side AS ENUM ('left', 'right');
CREATE TABLE sides AS SELECT 'left'::side;
SELECT dlt.create_materialized_view('silver.of_column', 'SELECT side::text FROM sides');
SELECT count(*) FROM test.check('silver');
ALTER TYPE side RENAME VALUE 'left' TO 'spare';
ALTER TYPE side RENAME VALUE 'right' TO 'left';
ALTER TYPE side RENAME VALUE 'spare' TO 'right';
SELECT * FROM test.check('silver');

-- What EXISTS selects is not captured, unless it is an aggregate of the query around it.
CREATE TABLE wide (k int, unread text);
INSERT INTO wide VALUES (2, 'x');
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('bronze.star', 'SELECT k FROM asked a WHERE EXISTS (SELECT * FROM wide w WHERE w.k > a.k LIMIT 1)'),
    ('bronze.summed', 'SELECT k, (SELECT EXISTS (SELECT sum(w.k) FROM asked b WHERE b.k = a.k) FROM wide w WHERE w.k < a.k) FROM asked a')) q(name, query);
SELECT * FROM test.check('bronze');
UPDATE wide SET unread = 'y';
SELECT * FROM test.check('bronze');
UPDATE wide SET k = 0;
SELECT * FROM test.check('bronze');

\i :root/test/sql/cleanup.sql
