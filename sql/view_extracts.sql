-- A view keeps the few rows of a large dimension that pass its filter.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE products (id int PRIMARY KEY, brand int, name text);
CREATE TABLE sales (product_id int, amount int, note text);
CREATE INDEX ON sales (product_id);
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental strict')) FROM (VALUES
    ('bounded', 'SELECT sum(amount) FROM sales JOIN products ON id = product_id WHERE brand < 2'),
    ('few', 'SELECT name, amount FROM sales JOIN products ON id = product_id WHERE brand = 7'),
    ('many', 'SELECT sum(amount) FROM sales JOIN products ON id = product_id WHERE brand <> 7'),
    ('nested', $$SELECT id, (SELECT sum(abs(amount)) FROM sales WHERE product_id = id) FROM sales s, products
                 WHERE id = s.product_id AND name LIKE 'a1%' AND amount > 40$$),
    ('outer', 'SELECT brand, count(*) FROM sales LEFT JOIN products ON id = product_id AND brand IN (1, 7) GROUP BY 1'),
    ('whole_row', 'SELECT to_jsonb(p.*) ->> ''name'' AS name FROM sales JOIN products p ON id = product_id WHERE brand = 7')
    ) q(name, query);
CREATE VIEW extracts AS
    SELECT dataset, substring(dlt.explain(dataset) FROM 'few rows that pass \[[^,]*, (\d+) rows') AS kept FROM dlt.datasets ORDER BY 1;

-- The choice is made at the first build, and needs no statistics.
SELECT setseed(0.2);
INSERT INTO products SELECT i, i % 100, md5(i::text) FROM generate_series(1, 20000) i;
INSERT INTO sales SELECT random() * 21000, random() * 50 FROM generate_series(1, 20000);
BEGIN;
SELECT count(*) FROM dlt.refresh();
ROLLBACK;
TABLE extracts;
SELECT count(*) FROM dlt.refresh();
TABLE extracts;

-- New facts then do not read the dimension.
BEGIN;
INSERT INTO sales SELECT i, 45 FROM generate_series(1, 500) i;
SELECT pg_stat_get_xact_numscans('products'::regclass) + pg_stat_get_xact_numscans('products_pkey'::regclass) AS before \gset
SELECT method, inserted FROM dlt.refresh('few');
SELECT pg_stat_get_xact_numscans('products'::regclass) + pg_stat_get_xact_numscans('products_pkey'::regclass) - :before AS scans;
COMMIT;

-- Rows enter and leave the extract.
DO $$
BEGIN
    FOR round IN 1 .. 5 LOOP
        UPDATE products SET brand = random() * 10, name = 'a' || round % 2 WHERE random() < 0.005;
        DELETE FROM products WHERE random() < 0.005;
        INSERT INTO products SELECT 20000 + round * 100 + i, 7, 'a1' FROM generate_series(1, 20) i;
        UPDATE sales SET product_id = product_id + 1 WHERE random() < 0.03 * round;
        ASSERT (SELECT bool_and(equal AND method <> 'full') FROM test.check());
    END LOOP;
END
$$;

-- Another connection has the same plan, and the choice outlasts both the data and the key.
\c
SET search_path = s, public;
ALTER TABLE products DROP CONSTRAINT products_pkey;
INSERT INTO products VALUES (7, 7, 'twin');
UPDATE products SET brand = 7 WHERE id % 4 = 0;
SELECT * FROM test.check();
DELETE FROM products WHERE name = 'twin';
ALTER TABLE products ADD PRIMARY KEY (id);
SELECT dataset FROM extracts WHERE kept IS NOT NULL;

-- A full refresh or a new definition chooses again.
SELECT count(*) FROM dlt.refresh('few outer', full_refresh => true);
SELECT dataset FROM extracts WHERE kept IS NOT NULL;
SELECT dlt.create_materialized_view('nested', 'SELECT id, sum(amount) FROM sales, products WHERE id = product_id AND brand <> 9 GROUP BY 1');
SELECT dlt.create_materialized_view('many', 'SELECT sum(amount) FROM sales JOIN products ON id = product_id WHERE brand = 9');
SELECT * FROM test.check();
SELECT dataset FROM extracts WHERE kept IS NOT NULL;

-- Any other rebuild keeps to the choice.
SELECT dlt.create_materialized_view('many', 'SELECT sum(amount) FROM sales JOIN products ON id = product_id WHERE brand = 9', refresh_policy => 'auto');
UPDATE products SET brand = 9 WHERE id = 11;
UPDATE sales SET amount = amount + 1;
SELECT method, equal FROM test.check('many');
INSERT INTO sales VALUES (11, 1000);
SELECT method, equal FROM test.check('many');
SELECT dataset FROM extracts WHERE kept IS NOT NULL;

-- Rows are counted: the planner takes this table for a small one.
CREATE TABLE patterns (id int PRIMARY KEY, pattern text, a text, b text) WITH (autovacuum_enabled = off);
CREATE TABLE uses (pattern_id int);
CREATE INDEX ON uses (pattern_id);
INSERT INTO patterns SELECT i, 'a' || i % 100 || '%' FROM generate_series(1, 10001) i;
INSERT INTO uses VALUES (7), (107);
ANALYZE uses;
SELECT dlt.create_materialized_view('matched', $$SELECT id FROM uses JOIN patterns ON id = pattern_id WHERE 'a7z' LIKE pattern$$);
SELECT method, equal FROM test.check('matched');
SELECT kept FROM extracts WHERE dataset = 's.matched';

-- A filter that fails for a row which the join never reaches only costs the extract.
INSERT INTO patterns VALUES (30000, 'a\');
SELECT method, equal FROM test.check('matched');
SELECT method, equal FROM test.check('matched');
INSERT INTO uses VALUES (207);
SELECT method, equal FROM test.check('matched');
SELECT method FROM dlt.refresh('matched', full_refresh => true);
SELECT kept FROM extracts WHERE dataset = 's.matched';

\i :root/test/sql/cleanup.sql
