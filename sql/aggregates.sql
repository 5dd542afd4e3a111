-- Accumulators give the very bytes that the server's aggregates do, except that floats are added exactly.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE t (g text, n numeric, f float8, r real, i bigint, d interval, m money, s text COLLATE "C");
SELECT dlt.create_materialized_view('grouped', $$
    SELECT g, count(n), sum(n) AS n, avg(n) AS avg_n, sum(f) AS f, avg(r) AS r, sum(i) AS i, avg(i) AS avg_i,
           sum(d) AS d, avg(d) AS avg_d, sum(m)::numeric AS m, min(s), max(ARRAY[i])
    FROM t GROUP BY g $$, refresh_policy => 'incremental');
SELECT dlt.create_materialized_view('overall', 'SELECT count(*), sum(n), max(n) FROM t', refresh_policy => 'incremental');
SELECT * FROM test.check();
TABLE overall;

INSERT INTO t VALUES ('a', 1, 1, 1, 9223372036854775807, '1 mon', 1, 'b'), ('a', NULL, NULL, NULL, 9223372036854775807, '1 day', 2, 'a'),
                     (NULL, 2, 0.1, 0.1, 1, '1 sec', 3, 'B'), (NULL, 2, 0.2, 0.2, 2, '1 sec', 3, 'B');
SELECT * FROM test.check();

-- Digits, NaN, infinities and huge floats come and go.
INSERT INTO t (g, n, f) VALUES ('a', 0.001, 1e20);
SELECT * FROM test.check();
DELETE FROM t WHERE n = 0.001;
SELECT * FROM test.check();
SELECT n, f FROM grouped WHERE g = 'a';
INSERT INTO t (g, n, f) VALUES ('a', 'NaN', 'NaN'), (NULL, 'Infinity', 'Infinity'), (NULL, '-Infinity', NULL);
SELECT * FROM test.check();
DELETE FROM t WHERE n = '-Infinity';
SELECT * FROM test.check();
DELETE FROM t WHERE n IN ('NaN', 'Infinity');
SELECT * FROM test.check();

-- A group loses its extreme, then its last value, and at last every row goes.
DELETE FROM t WHERE s = 'a';
SELECT * FROM test.check();
UPDATE t SET n = NULL WHERE g = 'a';
SELECT * FROM test.check();
SELECT count, n FROM grouped WHERE g = 'a';
DELETE FROM t;
SELECT * FROM test.check();
TABLE overall;
DROP TABLE grouped;

-- A key is shown as one of the rows that are still there.
SELECT dlt.create_materialized_view('keys', 'SELECT n, count(*) FROM t GROUP BY n', refresh_policy => 'incremental');
INSERT INTO t (n) VALUES (1.0), (1.00);
SELECT * FROM test.refresh('keys');
DELETE FROM t WHERE scale(n) = 1;
SELECT * FROM test.check('keys');
TABLE keys;

-- Rereading a large input is not called incremental.
INSERT INTO t (n) SELECT generate_series(1, 20000);
SELECT * FROM test.check('overall');
DELETE FROM t WHERE n = 5;
SELECT * FROM test.check('overall');
DELETE FROM t WHERE n = 20000;
SELECT * FROM test.check('overall');

-- More than fits in work_mem, with keys too long for a B-tree.
SET work_mem = '64kB';
SELECT dlt.create_materialized_view('long', 'SELECT s, count(*) FROM t GROUP BY s', refresh_policy => 'incremental');
SELECT bool_and(equal) FROM test.check();
UPDATE t SET n = n + 0.5, s = CASE WHEN n < 9 THEN (SELECT string_agg(md5(n || '-' || j), '') FROM generate_series(1, 400) j) END;
SELECT * FROM test.check();
UPDATE t SET s = (n % 3000)::text;
SELECT * FROM test.check('long');
RESET work_mem;
DROP TABLE overall, keys, long, t;

-- Numerics of every length and scale, around the limits of 64 bits.
CREATE TABLE t (g int, n numeric, i bigint);
SELECT dlt.create_materialized_view('sums', 'SELECT g, sum(n) AS n, sum(i) AS i FROM t GROUP BY g', refresh_policy => 'incremental');
SELECT * FROM test.check();
INSERT INTO t SELECT g, (sign || digits || 'e' || exponent)::numeric, (sign || left(digits, 18))::bigint * 9
FROM (SELECT row_number() OVER (), * FROM unnest('{+,-}'::text[]) sign, generate_series(-22, 20) exponent,
             unnest('{0,1,10000,10001,123456789,999999999999999999,9223372036854775807,9223372036854775808}'::text[]) digits
     ) v (id, sign, exponent, digits), LATERAL (VALUES (id), (-id % 97), (-100 - id / 3)) groups (g);
SELECT * FROM test.check();
SELECT count(*) FROM sums JOIN (SELECT g, sum(n) AS n, sum(i) AS i FROM t GROUP BY g) q USING (g)
WHERE NOT record_image_eq(ROW(sums.n, sums.i), ROW(q.n, q.i));
DELETE FROM t WHERE scale(n) % 3 = 1 OR n > 1e12;
SELECT * FROM test.check();
DROP TABLE sums;

-- A refresh does its own arithmetic on them.
CREATE TABLE factors AS SELECT DISTINCT ON (n::text) n FROM t WHERE g > 0 AND g % 3 = 0 UNION ALL VALUES ('NaN'::numeric), ('-Infinity'), (0.000);
SELECT dlt.create_materialized_view('arithmetic', 'SELECT a.n + b.n AS sum, a.n - b.n AS difference, a.n * b.n AS product FROM t a, factors b WHERE g < -100',
                                    refresh_policy => 'incremental');
DELETE FROM t;
SELECT * FROM test.check();
INSERT INTO t SELECT -101, n FROM factors;
SELECT * FROM test.check();
SELECT * FROM dlt.verify();
DROP TABLE arithmetic, factors, t;

-- A sum of floats is the exact sum, rounded once.  Each float here has its exact value beside it.
CREATE TABLE t (id int, g int, exact numeric, f float8, r real);
CREATE FUNCTION exactly(mantissa numeric, exponent int) RETURNS numeric LANGUAGE sql RETURN
    CASE WHEN exponent >= 0 THEN mantissa * round(2::numeric ^ exponent)
         ELSE (mantissa * round(5::numeric ^ -exponent) || 'e' || exponent)::numeric END;
CREATE FUNCTION add_floats(first int, last int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO t SELECT id, id % 40, exact, exact, CASE WHEN id % 4 = 1 THEN exact END
    FROM generate_series(first, last) id, LATERAL (SELECT CASE id % 4
        WHEN 0 THEN exactly(hashint8extended(id, 0) / 2048, abs(hashint4(id)) % 400 - 300)
        WHEN 1 THEN exactly(hashint4(id) / 256, abs(hashint4(-id)) % 30 - 20)
        WHEN 2 THEN exactly(hashint8extended(id, 0) / 2048, abs(hashint4(id)) % 3 - 50)
        ELSE exactly(hashint4(id), -1074) END) e (exact) $$;
SELECT add_floats(1, 400);
SELECT dlt.create_materialized_view('floats', $$
    SELECT g, sum(f) AS f, sum(r) AS r, avg(f), var_samp(f), stddev_pop(f) FROM t GROUP BY ROLLUP (g) $$,
    refresh_policy => 'incremental');
CREATE VIEW wrong_floats AS
SELECT count(*) AS wrong FROM floats v
FULL JOIN (SELECT g, sum(exact), sum(exact) FILTER (WHERE r IS NOT NULL) AS r, count(*), var_samp(exact), stddev_pop(exact)
           FROM t GROUP BY ROLLUP (g)) q ON coalesce(v.g, -1) = coalesce(q.g, -1)
WHERE (v.f, v.r, v.avg) IS DISTINCT FROM (q.sum::float8, q.r::real, q.sum::float8 / q.count)
   OR abs(v.var_samp::numeric - q.var_samp) > q.var_samp * 1e-14 + 1e-300
   OR abs(v.stddev_pop::numeric - q.stddev_pop) > q.stddev_pop * 1e-14 + 1e-300;
SELECT method, reason FROM test.refresh();
TABLE wrong_floats;
SELECT add_floats(401, 600);
DELETE FROM t WHERE id % 3 = 0;
SELECT method, reason FROM test.refresh();
TABLE wrong_floats;

-- A rebuild, in parallel, changes no row.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT method, ins, upd, del FROM test.refresh(full_refresh => true);
RESET parallel_setup_cost;
RESET parallel_tuple_cost;
RESET min_parallel_table_scan_size;

-- Ties round to even, and odd values come and go with no rescan.
DELETE FROM t;
INSERT INTO t (g, f) VALUES (1, 2 ^ 53), (1, 1), (2, 2 ^ 53), (2, 3), (3, 2 ^ 53), (3, 1), (3, 1e-300), (4, '-0'), (5, '-0'), (5, 0),
                            (6, 1), (6, 'NaN'), (7, 'Infinity'), (7, '-Infinity'), (7, 1), (8, 1e100), (8, 0.1), (8, -1e100), (9, NULL);
SELECT method, reason FROM test.refresh();
SELECT g, f, avg, var_samp FROM floats ORDER BY g;
DELETE FROM t WHERE f IN ('NaN', 'Infinity', 1e100, -1e100);
SELECT method, reason FROM test.refresh();
SELECT g, f, avg, var_samp FROM floats WHERE g > 5 OR g IS NULL ORDER BY g;
INSERT INTO t (g, f) VALUES (1, 1e308), (1, 1e308);
SELECT test.sqlstate('SELECT dlt.refresh()');
DROP VIEW wrong_floats;
DROP TABLE floats, t;

-- A pivot may have more accumulators than a table has columns.
CREATE TABLE t (shop text, day int, v numeric, f float8, s text COLLATE "C");
INSERT INTO t SELECT i % 2, i % 700, round(i / 8.0, i % 3), i, i FROM generate_series(1, 1000) i;
SELECT dlt.create_materialized_view('pivot', format('SELECT shop, %s FROM t GROUP BY shop', string_agg(format(
           '%s FILTER (WHERE day = %s) AS d%2$s',
           CASE day % 20 WHEN 0 THEN 'max(s)' WHEN 1 THEN 'sum(f)' WHEN 2 THEN 'min(ARRAY[v])' ELSE 'sum(v)' END, day), ', ')),
       refresh_policy => 'incremental')
FROM generate_series(1, 640) day;
SELECT * FROM test.check();
INSERT INTO t VALUES ('0', 4, 0.00001), ('new', 1, 1);
DELETE FROM t WHERE day IN (5, 21);
SELECT * FROM test.check();
DELETE FROM t WHERE v = 0.00001 OR day = 20;
SELECT * FROM test.check();
DROP TABLE pivot, t;

-- Coarser grouping sets, and aggregates beside a DISTINCT, are made from finer groups.
CREATE TABLE t (a int, b numeric, c int, v numeric, d interval);
INSERT INTO t SELECT i % 3, i % 5, i % 7, round(i / 8.0, i % 3), i * interval '1 hour' FROM generate_series(1, 200) i;
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('cube', 'SELECT a, b, count(*), sum(v), avg(c), max(v), sum(d) AS d, stddev(v) FROM t GROUP BY CUBE (a, b)'),
    ('distinct_rollup', 'SELECT a, b, count(DISTINCT c), count(v) AS values, sum(DISTINCT c), avg(v) FROM t GROUP BY ROLLUP (a, b)'),
    ('distinct_total', 'SELECT avg(v), count(*) AS rows, count(DISTINCT v) FROM t'),
    ('passed', 'SELECT a, max(top), sum(v) FROM t, (SELECT max(c) AS top FROM t) m GROUP BY a HAVING sum(v) > max(top)')
) v (name, query);
CREATE FUNCTION scans_in_build(name text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before bigint := pg_stat_get_xact_numscans('t'::regclass);
BEGIN
    PERFORM dlt.refresh(name);
    RETURN pg_stat_get_xact_numscans('t'::regclass) - before;
END
$$;
SELECT name, scans_in_build(name) FROM unnest('{cube,distinct_rollup,distinct_total}'::text[]) name;
SELECT * FROM test.check();
DELETE FROM t WHERE c = 3 OR v > 24;
SELECT * FROM test.check();
UPDATE t SET v = round(v), c = c + 1;
INSERT INTO t VALUES (NULL, 1.0, NULL, 'NaN');
DELETE FROM t WHERE b = 1 AND a IS NOT NULL;
SELECT * FROM test.check();
DELETE FROM t;
SELECT * FROM test.check();
DROP TABLE cube, distinct_rollup, distinct_total, passed, t;

-- A rescan reads only the period that the group's key names, also where clocks change at midnight.
SET TimeZone = 'America/Havana';
CREATE TABLE t (device int, at timestamptz, local timestamp, day date, v int);
INSERT INTO t SELECT i % 2, at, at, at, i
FROM generate_series(1, 12000) i, LATERAL (SELECT timestamptz '2023-01-01' + i * interval '47 min') a (at);
INSERT INTO t SELECT 0, at, at, at, v FROM unnest('{infinity,-infinity,NULL}'::timestamptz[]) at, generate_series(1, 2) v;
CREATE INDEX ON t (device);
SELECT count(dlt.create_materialized_view(name, format('SELECT device, %s AS period, min(v), max(v) FROM t GROUP BY 1, 2', key),
                                          refresh_policy => 'incremental'))
FROM (VALUES ('bin', $$date_bin('5 hours', at, '2023-06-01')$$), ('day', 'at::date'), ('hour', $$date_trunc('hour', at)$$),
             ('local_day', 'local::date'), ('midnight', $$date_trunc('day', at)$$), ('week', $$date_trunc('week', day)$$),
             ('zoned', $$date_trunc('day', at, 'Australia/Lord_Howe')$$),
             ('zoned_day', $$(at AT TIME ZONE 'Europe/Berlin')::date$$)) v (name, key);
SELECT name, substring(dlt.explain(name) FROM 'CREATE INDEX.*') FROM unnest('{hour,local_day,week}'::text[]) name;
CREATE INDEX ON t (device, at);
CREATE INDEX ON t (device, local);
CREATE INDEX ON t (device, day);
ANALYZE t;
SELECT count(*) FROM dlt.datasets WHERE dlt.explain(dataset) LIKE '%missing%';
SELECT bool_and(equal) FROM test.check();
CREATE FUNCTION rows_in_refresh() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before bigint := (SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 't'::regclass);
BEGIN
    PERFORM dlt.refresh();
    RETURN (SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 't'::regclass) - before;
END
$$;
DELETE FROM t WHERE v = 12000;
SELECT rows_in_refresh() < 300 AS read_few;
DELETE FROM t WHERE v = 1 OR (v % 3 = 0 AND (day BETWEEN '2023-03-10' AND '2023-04-04' OR day BETWEEN '2023-09-29' AND '2023-11-08'));
SELECT dataset, method, equal, reason LIKE 'rescanned%' AS rescanned FROM test.check();

\i :root/test/sql/cleanup.sql
