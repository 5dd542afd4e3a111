-- Accumulators give the very bytes that the server's aggregates do.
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
SELECT dlt.create_materialized_view('keys', 'SELECT n, count(*) FROM t GROUP BY n');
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
RESET work_mem;

\i :root/test/sql/cleanup.sql
