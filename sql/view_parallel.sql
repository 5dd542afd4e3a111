-- Parallel workers take a share of a large delta's rows, and the view comes out the same.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE customer (id int PRIMARY KEY, region text);
CREATE TABLE sale (id int PRIMARY KEY, customer_id int, amount numeric, note text);
CREATE INDEX ON sale (customer_id);
ALTER TABLE sale ALTER note SET STORAGE EXTERNAL;
INSERT INTO customer SELECT i, 'r' || i % 7 FROM generate_series(1, 12000) i;
INSERT INTO sale SELECT i, i % 13000, i % 100 FROM generate_series(1, 20000) i;
ANALYZE customer, sale;

-- Neither function is truly immutable: each tells which process has run it.
SELECT FROM set_config('test.leader', pg_backend_pid()::text, false);
CREATE FUNCTION in_worker(int) RETURNS boolean IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
BEGIN
    RETURN pg_backend_pid() <> current_setting('test.leader')::int;
END
$$;
CREATE FUNCTION in_worker_unsafe(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN s.in_worker($1);
EXCEPTION WHEN division_by_zero THEN
    RETURN NULL;
END
$$;

SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('v_anti', 'SELECT id FROM customer c WHERE NOT EXISTS (SELECT FROM sale WHERE customer_id = c.id AND amount > 50)'),
    ('v_flag', 'SELECT id, EXISTS (SELECT FROM sale WHERE customer_id = c.id) FROM customer c'),
    ('v_join', 'SELECT region, count(*), sum(amount) FROM sale JOIN customer c ON c.id = customer_id GROUP BY 1'),
    ('v_left', 'SELECT c.id, region, sale.id AS sale, note FROM customer c LEFT JOIN sale ON c.id = customer_id'),
    ('v_state', 'SELECT sale.id, amount / total AS share FROM sale JOIN (SELECT customer_id, sum(amount) + 1 AS total FROM sale GROUP BY 1) t USING (customer_id)'),
    ('who', 'SELECT in_worker(sale.id + c.id), count(*) FROM sale JOIN customer c ON c.id = customer_id WHERE sale.id > 20000 GROUP BY 1'),
    ('who_unsafe', 'SELECT in_worker_unsafe(sale.id + c.id), count(*) FROM sale JOIN customer c ON c.id = customer_id WHERE sale.id > 20000 GROUP BY 1')) q(name, query);
SELECT count(*) FROM dlt.refresh();

-- A small change starts no worker.
INSERT INTO sale SELECT i, i % 1000 + 1, 1 FROM generate_series(20001, 20100) i;
SELECT count(*) FROM dlt.refresh();
TABLE who;

SET max_parallel_workers = 64;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET parallel_leader_participation = off;
INSERT INTO sale SELECT i, i % 1000 + 1, 1 FROM generate_series(20101, 25000) i;
SELECT method FROM dlt.refresh('who who_unsafe');
SELECT in_worker, count > 4000 AS has_most FROM who ORDER BY 1;
TABLE who_unsafe;
SELECT count(dlt.drop(name)) FROM unnest('{who, who_unsafe}'::text[]) name;

-- Both tables change, with toasted values, in the transaction that refreshes.
BEGIN;
UPDATE customer SET region = 'moved' WHERE id % 5 = 0;
DELETE FROM customer WHERE id % 50 = 1;
INSERT INTO customer SELECT i, 'new' FROM generate_series(12001, 12500) i;
UPDATE sale SET amount = amount + 30, customer_id = customer_id + 1 WHERE id % 4 = 0;
UPDATE sale SET note = repeat(md5(id::text), 3000) WHERE id % 1000 = 2;
DELETE FROM sale WHERE id % 9 = 0;
SELECT * FROM test.check();
COMMIT;

-- The leader takes its part, and does all if no worker is to be had.
RESET parallel_leader_participation;
UPDATE sale SET amount = amount + 1 WHERE id % 2 = 0;
SELECT * FROM test.check();
SET parallel_leader_participation = off;
SET max_parallel_workers = 0;
UPDATE sale SET amount = amount - 1 WHERE id % 8 = 0;
SELECT * FROM test.check();
RESET max_parallel_workers;
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;

-- Text that a worker reads as the present time makes the next refresh a rebuild.
SELECT dlt.create_materialized_view('latest', 'SELECT max(note::timestamptz) FROM sale WHERE id < 0', refresh_policy => 'incremental');
SELECT method FROM dlt.refresh('latest');
INSERT INTO sale SELECT -i, 1, 1, CASE i WHEN 500 THEN 'now' ELSE '2020-01-01' END FROM generate_series(1, 1000) i;
SELECT dataset, method, equal FROM test.check();
SELECT dataset, method, equal FROM test.check();
SELECT dlt.drop('latest');

-- A source is read whole also if each process reads only a part of it.
CREATE TABLE shop (id int PRIMARY KEY, name text);
CREATE TABLE visit AS SELECT i % 400 AS shop_id FROM generate_series(1, 16000) i;
CREATE INDEX ON visit (shop_id);
ANALYZE visit;
SELECT dlt.create_materialized_view('visited', 'SELECT sum(length(name) + shop_id) FROM visit JOIN shop ON id = shop_id', refresh_policy => 'incremental');
SELECT method FROM dlt.refresh('visited');
INSERT INTO shop SELECT i, repeat('x', 1000) FROM generate_series(0, 399) i;
RESET parallel_leader_participation;
SELECT * FROM test.check();
DELETE FROM shop;
SET parallel_leader_participation = off;
SELECT * FROM test.check();
SELECT dlt.drop('visited');

-- A worker's error fails the refresh, and nothing is lost.
SELECT dlt.create_materialized_view('ratio', 'SELECT sum(1 / amount) FROM sale WHERE id > 30000', refresh_policy => 'incremental');
SELECT method FROM dlt.refresh('ratio');
INSERT INTO sale SELECT i, 1, 31000 - i FROM generate_series(30001, 31000) i;
SET max_parallel_workers_per_gather = 1;
SELECT test.sqlstate($$SELECT dlt.refresh('ratio')$$);
DELETE FROM sale WHERE id = 31000;
SELECT dataset, equal FROM test.check();

\i :root/test/sql/cleanup.sql
