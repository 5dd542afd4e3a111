-- A large change to neighbouring keys steps along the index, and does not descend it for each.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE orders (id bigint PRIMARY KEY, previous int, kind int);
CREATE TABLE lines (order_id int, amount int);
CREATE INDEX ON lines (order_id);
CREATE INDEX ON orders (previous);
CREATE PROCEDURE add_orders(first int, last int) LANGUAGE sql AS $$
    INSERT INTO orders SELECT i, i - 3, random() * 4 FROM generate_series(first, last) i;
    INSERT INTO lines SELECT nullif(i, i - i % 97), random() * 100 FROM generate_series(first, last) i, generate_series(1, abs(i % 4));
$$;
SELECT setseed(0.1);
CALL add_orders(-5000, 55000);
ANALYZE orders, lines;

SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental strict')) FROM (VALUES
    ('anti', 'SELECT id FROM orders WHERE kind > 2 AND NOT EXISTS (SELECT FROM lines WHERE order_id = id AND amount > 20)'),
    ('flag', 'SELECT id FROM orders WHERE kind > 2 AND (previous % 5 = 0 OR id IN (SELECT order_id FROM lines))'),
    ('joined', 'SELECT kind, count(*), sum(amount) FROM orders JOIN lines ON order_id = id WHERE kind > 0 AND amount < 90 GROUP BY 1'),
    ('outer', 'SELECT kind, count(*), sum(amount) FROM orders LEFT JOIN lines ON order_id = id WHERE kind > 0 GROUP BY 1'),
    ('self', 'SELECT a.kind AS a, b.kind AS b, c.kind AS c, count(*) FROM orders a, orders b, orders c WHERE a.previous = b.id AND c.previous = a.id GROUP BY 1, 2, 3')
    ) q(name, query);
SELECT count(*) FROM dlt.refresh();

CREATE FUNCTION index_scans() RETURNS numeric LANGUAGE sql AS $$
    SELECT sum(pg_stat_get_xact_numscans(oid)) FROM pg_class WHERE relnamespace = 's'::regnamespace AND relkind = 'i'
$$;

-- The newest come, and the oldest go.
CALL add_orders(55001, 57500);
DELETE FROM lines WHERE order_id < -3000;
DELETE FROM orders WHERE id < -3000;
BEGIN;
SELECT index_scans() AS before \gset
SELECT method FROM dlt.refresh('joined');
SELECT index_scans() - :before < 450 AS scanned_ranges;
COMMIT;
SELECT * FROM test.check();

-- Blocks that overlap, on one side or on both.
DO $$
BEGIN
    FOR round IN 1 .. 4 LOOP
        UPDATE orders SET kind = random() * 4, previous = previous - 1 WHERE id BETWEEN round * 2000 AND round * 2000 + 3000 AND round <> 2;
        UPDATE lines SET order_id = order_id + 1 WHERE order_id BETWEEN round * 3000 AND round * 3000 + 2000 AND round <> 3;
        ASSERT (SELECT bool_and(equal) FROM test.check());
    END LOOP;
END
$$;

-- The ends of the type.
INSERT INTO orders SELECT first + i, 1, 3 FROM generate_series(0, 1100) i,
    (VALUES (-9223372036854775808), (9223372036854775807 - 1100), (2147483647 - 500)) v(first);
INSERT INTO lines SELECT 2147483647 - i, 50 FROM generate_series(0, 2100) i;
SELECT bool_and(equal) FROM test.check();

-- Scattered keys.
UPDATE orders SET kind = 4 - kind WHERE id % 25 = 0;
SELECT bool_and(equal) FROM test.check();

-- A key between the changed ones has more rows than are worth reading.
INSERT INTO lines SELECT 30000, 7 FROM generate_series(1, 100000);
SELECT count(*) FROM dlt.refresh();
UPDATE orders SET kind = 5 WHERE id BETWEEN 29000 AND 31000 AND id <> 30000;
BEGIN;
SELECT sum(pg_stat_get_xact_tuples_fetched(oid)) AS before FROM pg_class WHERE relnamespace = 's'::regnamespace \gset
SELECT method FROM dlt.refresh('joined');
SELECT sum(pg_stat_get_xact_tuples_fetched(oid)) - :before < 50000 AS gave_up FROM pg_class WHERE relnamespace = 's'::regnamespace;
COMMIT;
SELECT bool_and(equal) FROM test.check();

\i :root/test/sql/cleanup.sql
