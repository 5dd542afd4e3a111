-- A view's state never stands in the way of DDL on the types that it holds.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE DOMAIN amount AS int;
CREATE DOMAIN small_amount AS amount;
CREATE TABLE stock (id int PRIMARY KEY, amount amount, reserved small_amount, note text);
CREATE TABLE orders (id int);
INSERT INTO stock VALUES (1, -5, -5), (2, NULL, 3), (3, 4, 4);
INSERT INTO orders VALUES (1), (7);
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental strict')) FROM (VALUES
    ('grouped', 'SELECT amount, count(*) FROM stock GROUP BY 1'),
    ('subdomain', 'SELECT reserved FROM stock ORDER BY 1 LIMIT 2'),
    ('in_array', 'SELECT array_agg(amount ORDER BY id)::text FROM stock'),
    ('whole_rows', 'SELECT jsonb_agg(s ORDER BY id) FROM stock s'),
    ('padded', 'SELECT id, count(amount) OVER (PARTITION BY id) FROM orders LEFT JOIN stock USING (id)'),
    ('stateless', 'SELECT id, amount FROM stock'),
    ('unrelated', 'SELECT id, count(*) FROM stock GROUP BY 1')) q(name, query);
SELECT * FROM test.check() WHERE NOT equal;

-- A command that fails for the table's own rows changes nothing.
ALTER DOMAIN amount ADD CHECK (VALUE > 0);
SELECT * FROM test.check() WHERE method <> 'none' OR NOT equal;

-- The rows are corrected, and the constraints follow before any refresh.
UPDATE stock SET amount = 1, reserved = 1 WHERE id < 3;
ALTER DOMAIN amount ADD CHECK (VALUE > 0);
ALTER DOMAIN amount SET NOT NULL;
SELECT * FROM test.check();
UPDATE stock SET amount = 2 WHERE id = 3;
ALTER DOMAIN amount DROP NOT NULL;
ALTER DOMAIN amount ADD CONSTRAINT not_four CHECK (VALUE <> 4) NOT VALID;
SELECT dataset, method, equal FROM test.check();
UPDATE stock SET reserved = 2;
ALTER DOMAIN amount VALIDATE CONSTRAINT not_four;
SELECT * FROM test.check() WHERE NOT equal;

-- A row type that only state stores.
ALTER TABLE stock ADD COLUMN position serial;
SELECT * FROM test.check() WHERE method <> 'none' OR NOT equal;
DROP TABLE grouped, subdomain, in_array, whole_rows, padded, stateless, unrelated;

-- State has the base type where a domain refuses padding, but functions still see the domain.
CREATE DOMAIN code AS text NOT NULL;
CREATE TABLE coded (id int, code code);
INSERT INTO coded VALUES (1, 'a'), (2, 'b');
CREATE FUNCTION kind(code) RETURNS text IMMUTABLE LANGUAGE sql RETURN 'domain';
CREATE FUNCTION kind(text) RETURNS text IMMUTABLE LANGUAGE sql RETURN 'base';
SELECT count(dlt.create_materialized_view(name, query)) FROM (VALUES
    ('overloaded', 'SELECT kind(code), count(*) FROM coded GROUP BY code'),
    ('called_padded', 'SELECT upper(code), count(*) FROM orders LEFT JOIN coded USING (id) GROUP BY code'),
    ('listed', 'SELECT ARRAY[code], count(*) FROM coded GROUP BY code'),
    ('collected', 'SELECT array_agg(code ORDER BY id) FROM orders LEFT JOIN coded USING (id)')) q(name, query);
SELECT * FROM test.check();
INSERT INTO coded VALUES (3, 'c');
DELETE FROM coded WHERE id = 1;
SELECT * FROM test.check();
SELECT * FROM dlt.verify() ORDER BY 1;

-- Padding must restore, also where it takes a function to refuse it.
CREATE FUNCTION is_given(text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 IS NOT NULL; END';
CREATE DOMAIN given AS text CHECK (is_given(VALUE));
CREATE TABLE tags (id int, tag given);
SELECT dlt.create_materialized_view('tagged', 'SELECT tag, count(*) FROM orders LEFT JOIN tags USING (id) GROUP BY 1');
SELECT * FROM test.check('s.tagged');
SELECT count(*) AS state_columns_of_the_domain FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE atttypid = 'given'::regtype AND relname LIKE 'state%';

\i :root/test/sql/cleanup.sql
