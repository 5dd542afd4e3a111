-- Situations that views kept from their changes are known to get wrong.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

-- Define a view and build it.
CREATE PROCEDURE define(name text, query text, policy text DEFAULT 'incremental') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM dlt.create_materialized_view(name, query, refresh_policy => policy);
    ASSERT (SELECT equal FROM test.check(name));
END $$;
-- Reading this refreshes every view, and shows those that had work to do or are wrong.
CREATE VIEW refreshed AS
SELECT dataset, method, equal FROM test.check() WHERE method <> 'none' OR equal IS NOT TRUE;

-- Both sides of a join change between refreshes.
CREATE TABLE facts (k int, v int);
CREATE TABLE dimension (k int, name text);
INSERT INTO facts VALUES (1, 10), (2, 20), (3, 30);
INSERT INTO dimension VALUES (1, 'one'), (2, 'two'), (3, 'three');
CALL define('inner_join', 'SELECT k, v, name FROM facts JOIN dimension USING (k)');
CALL define('full_join', 'SELECT k, v, name FROM facts FULL JOIN dimension USING (k)');
UPDATE facts SET v = 11 WHERE k = 1;
UPDATE dimension SET name = 'uno' WHERE k = 1;
DELETE FROM facts WHERE k = 2;
DELETE FROM dimension WHERE k IN (2, 3);
TABLE refreshed;
TABLE full_join ORDER BY k;

-- Both partners of a full join arrive together.
INSERT INTO facts VALUES (4, 40);
INSERT INTO dimension VALUES (4, 'four');
TABLE refreshed;
SELECT * FROM full_join WHERE k = 4;

-- A join's output has duplicates, and loses some of them.
INSERT INTO facts VALUES (4, 40), (4, 40);
INSERT INTO dimension VALUES (4, 'four');
TABLE refreshed;
SELECT count(*) FROM inner_join WHERE k = 4;
DELETE FROM facts WHERE ctid = (SELECT min(ctid) FROM facts WHERE k = 4);
TABLE refreshed;
SELECT count(*) FROM inner_join WHERE k = 4;

-- Only the dimension changes.
UPDATE dimension SET name = upper(name) WHERE k = 4;
UPDATE dimension SET k = 3 WHERE k = 1;
TABLE refreshed;
TABLE full_join ORDER BY k;
DROP TABLE inner_join, full_join;

-- A parent is left-joined to two grouped subqueries.
CREATE TABLE customers (id int PRIMARY KEY);
CREATE TABLE orders (customer int, amount int);
CREATE TABLE payments (customer int, amount int);
INSERT INTO customers VALUES (1), (2), (3);
INSERT INTO orders VALUES (1, 10), (1, 20), (2, 5);
INSERT INTO payments VALUES (1, 30);
CALL define('balances', $$
    SELECT id, ordered, paid FROM customers
    LEFT JOIN (SELECT customer, sum(amount) AS ordered FROM orders GROUP BY 1) o ON o.customer = id
    LEFT JOIN (SELECT customer, sum(amount) AS paid FROM payments GROUP BY 1) p ON p.customer = id $$);
INSERT INTO customers VALUES (4);
INSERT INTO orders VALUES (1, 1), (4, 7);
DELETE FROM orders WHERE customer = 2;
INSERT INTO payments VALUES (2, 5), (4, 7);
DELETE FROM payments WHERE customer = 1;
TABLE refreshed;
TABLE balances ORDER BY id;
DROP TABLE balances;

-- A count over a left join moves between 0 and 1.
CALL define('order_counts', 'SELECT id, count(customer) FROM customers LEFT JOIN orders ON customer = id GROUP BY id');
SELECT * FROM order_counts WHERE id = 3;
INSERT INTO orders VALUES (3, 1);
TABLE refreshed;
SELECT * FROM order_counts WHERE id = 3;
DELETE FROM orders WHERE customer = 3;
TABLE refreshed;
SELECT * FROM order_counts WHERE id = 3;
DROP TABLE order_counts;

-- One of two outer-join keys is NULL.
CREATE TABLE l (a int, b int);
CREATE TABLE r (a int, b int);
INSERT INTO l VALUES (1, 1), (1, NULL);
CALL define('left_keys', 'SELECT l.*, r.a AS ra, r.b AS rb FROM l LEFT JOIN r ON l.a = r.a AND l.b = r.b');
CALL define('full_keys', 'SELECT l.*, r.a AS ra, r.b AS rb FROM l FULL JOIN r ON l.a = r.a AND l.b = r.b');
INSERT INTO r VALUES (1, 1), (1, NULL);
INSERT INTO l VALUES (NULL, 1);
TABLE refreshed;
TABLE full_keys ORDER BY 1, 2, 3, 4;
UPDATE r SET b = NULL;
DELETE FROM l WHERE b IS NULL;
TABLE refreshed;
TABLE full_keys ORDER BY 1, 2, 3, 4;
DROP TABLE left_keys, full_keys;

-- A group loses its last non-null value.
CREATE TABLE readings (g int, n numeric, f float8);
INSERT INTO readings VALUES (1, 1, 1), (2, 5, 5), (2, NULL, NULL);
CALL define('by_group', 'SELECT g, count(*), sum(n) AS n, sum(f) AS f FROM readings GROUP BY g');
CALL define('overall', 'SELECT count(*), sum(n) AS n, sum(f) AS f FROM readings');
DELETE FROM readings WHERE n = 5;
TABLE refreshed;
SELECT count, n IS NULL AS no_n, f IS NULL AS no_f FROM by_group WHERE g = 2;

-- NaN, Infinity, a huge float and further digits are added and removed.
INSERT INTO readings VALUES (1, 'NaN', 'NaN');
TABLE refreshed;
DELETE FROM readings WHERE n = 'NaN';
TABLE refreshed;
TABLE overall;
INSERT INTO readings VALUES (1, 'Infinity', 'Infinity');
TABLE refreshed;
DELETE FROM readings WHERE n = 'Infinity';
TABLE refreshed;
TABLE overall;
INSERT INTO readings VALUES (1, 0.001, 1e20);
TABLE refreshed;
TABLE overall;
DELETE FROM readings WHERE n = 0.001;
TABLE refreshed;
TABLE overall;

-- An aggregate without GROUP BY loses every row.
DELETE FROM readings;
TABLE refreshed;
SELECT count, n IS NULL AS no_n, f IS NULL AS no_f FROM overall;
DROP TABLE by_group, overall;

-- Two equal outer rows gain their first match in EXISTS, then a second, and lose them in turn.
CREATE TABLE wanted (k int);
CREATE TABLE stock (k int, lot int);
INSERT INTO wanted VALUES (1), (1), (2);
CALL define('matched', 'SELECT k FROM wanted w WHERE EXISTS (SELECT FROM stock s WHERE s.k = w.k)');
INSERT INTO stock VALUES (1, 1);
TABLE refreshed;
TABLE matched;
INSERT INTO stock VALUES (1, 2);
TABLE refreshed;
DELETE FROM stock WHERE lot = 1;
TABLE refreshed;
TABLE matched;
DELETE FROM stock;
TABLE refreshed;
TABLE matched;
DROP TABLE matched;

-- NOT IN meets a NULL on either side.  Against no rows at all, even a NULL passes.
CALL define('unmatched', 'SELECT k FROM wanted WHERE k NOT IN (SELECT k FROM stock)');
INSERT INTO wanted VALUES (NULL);
TABLE refreshed;
SELECT ARRAY(TABLE unmatched ORDER BY k);
INSERT INTO stock VALUES (2, 1);
TABLE refreshed;
SELECT ARRAY(TABLE unmatched ORDER BY k);
INSERT INTO stock VALUES (NULL, 2);
TABLE refreshed;
SELECT ARRAY(TABLE unmatched ORDER BY k);
DELETE FROM stock WHERE k IS NULL;
TABLE refreshed;
SELECT ARRAY(TABLE unmatched ORDER BY k);
DROP TABLE unmatched;

-- A JSON array is expanded beside the source's primary key, which is then not unique.
CREATE TABLE baskets (id int PRIMARY KEY, items jsonb);
INSERT INTO baskets VALUES (1, '["a", "b"]');
CALL define('in_from', 'SELECT id, item FROM baskets, jsonb_array_elements_text(items) item');
CALL define('in_select', 'SELECT id, jsonb_array_elements_text(items) AS item FROM baskets');
INSERT INTO baskets VALUES (2, '["c", "c", "c"]');
UPDATE baskets SET items = '["b", "b", "d"]' WHERE id = 1;
TABLE refreshed;
UPDATE baskets SET items = items - 0;
TABLE refreshed;
TABLE in_from ORDER BY id, item;
DROP TABLE in_from, in_select;

-- A view reads now(), and only time passes: one row's turn ends as the other's begins.
CREATE TABLE offers (id int, starts timestamptz, ends timestamptz);
BEGIN;
INSERT INTO offers VALUES (1, '-infinity', now() + interval '1 microsecond'),
                          (2, now() + interval '1 microsecond', 'infinity');
CALL define('on_offer', 'SELECT id FROM offers WHERE starts <= now() AND now() < ends');
CALL define('stamped', 'SELECT id, now() AS at FROM offers', policy => 'auto');
TABLE on_offer;
COMMIT;
TABLE refreshed;
TABLE on_offer;
DROP TABLE on_offer, stamped;

-- A test cannot wait for current_date to move, so here the rows do, within one transaction.
CREATE TABLE shifts (id int, day date);
BEGIN;
INSERT INTO shifts VALUES (1, current_date), (2, current_date + 1);
CALL define('on_duty', 'SELECT id FROM shifts WHERE day >= current_date');
UPDATE shifts SET day = day - 1;
TABLE refreshed;
TABLE on_duty;
COMMIT;

\i :root/test/sql/cleanup.sql
