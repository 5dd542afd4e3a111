-- What the compiler rewrites, and what it must leave alone.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/work.sql

CREATE TABLE sales (id int PRIMARY KEY, day int, promo int, amount int, code text);
CREATE TABLE days (id int PRIMARY KEY, year int);
CREATE TABLE promos (id int CONSTRAINT promo_key PRIMARY KEY, name text);
INSERT INTO sales VALUES (1, 1, 1, 10, '1'), (2, 2, NULL, 0, 'none'), (3, 1, 2, 30, '3');
INSERT INTO days VALUES (1, 2000), (2, 2001);
INSERT INTO promos VALUES (1, 'spring');
CREATE FUNCTION steps(query text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT unnest(string_to_array(split_part(dlt.explain(query), E'\nmissing', 1), E'\n')) OFFSET 1
$$;

-- Conditions and inner joins go below a left join.
SELECT steps($$SELECT s.id, name FROM sales s LEFT JOIN promos p ON p.id = promo JOIN days d ON d.id = day
               WHERE year = 2000 AND amount > 0$$);

-- A condition makes an outer join inner, or an antijoin.
SELECT steps($$SELECT s.id FROM sales s FULL JOIN promos p ON p.id = promo WHERE name = 'spring' AND amount > 0$$);
SELECT steps($$SELECT s.id FROM sales s LEFT JOIN promos p ON p.id = promo WHERE p.id IS NULL$$);

-- A condition passes WITH items, GROUP BY keys and UNION ALL, and crosses an equality.
SELECT steps($$WITH totals AS (SELECT day, sum(amount) FROM sales GROUP BY 1),
                    both_kinds AS (SELECT * FROM totals UNION ALL SELECT id, 0 FROM days WHERE year > 0)
               SELECT b.* FROM both_kinds b JOIN days d ON d.id = b.day WHERE d.id < 2$$);

-- Nested joins become one, and WITH items and UNION ALL carry only what is read.
SELECT steps($$SELECT name FROM (SELECT s.*, year FROM sales s JOIN days d ON d.id = day) s JOIN promos p ON p.id = promo$$);
SELECT steps($$WITH a AS (SELECT * FROM sales UNION ALL SELECT * FROM sales), b AS (SELECT * FROM a)
               SELECT x.id FROM b x JOIN b y ON y.id = x.day$$);

-- A condition that can fail stays behind whatever shields it.
CREATE VIEW unread_query AS SELECT s.id FROM sales s LEFT JOIN promos p ON p.id = promo;
CREATE VIEW barrier WITH (security_barrier) AS SELECT s.* FROM sales s JOIN days d ON d.id = day AND year = 2000;
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental strict')) FROM (VALUES
    ('materialized', $$WITH s AS MATERIALIZED (SELECT s.* FROM sales s JOIN days d ON d.id = day AND year = 2000)
                       SELECT id FROM s WHERE code::int > 0$$),
    ('offset', $$SELECT id FROM (SELECT s.* FROM sales s JOIN days d ON d.id = day AND year = 2000 OFFSET 0) s
                 WHERE code::int > 0$$),
    ('shielded', 'SELECT id FROM barrier WHERE code::int > 0'),
    ('asked_for', 'SELECT id, (SELECT sum(10 / amount) FROM sales WHERE day = d.id) FROM days d WHERE year = 2000'),
    ('unread', 'TABLE unread_query')) q(name, query);
SELECT count(*) FROM dlt.refresh();
INSERT INTO sales VALUES (4, 2, 1, 0, 'none'), (5, 1, 1, 5, '5');
SELECT * FROM test.check();

-- An equality of another type, a subquery that is run as written, and aggregates that only look like max or sum.
CREATE TABLE words (id int, word text, n int);
INSERT INTO words VALUES (1, 'a', -1), (2, 'a ', 1);
CREATE AGGREGATE at_least_0(int) (sfunc = int4larger, stype = int, initcond = '0', sortop = >);
CREATE FUNCTION add_or_null(int, int) RETURNS int IMMUTABLE STRICT RETURN nullif($1 + $2, 0);
CREATE AGGREGATE sum_until_0(int) (sfunc = add_or_null, stype = int);
SELECT count(dlt.create_materialized_view('alike.' || name, query, refresh_policy => 'incremental strict')) FROM (VALUES
    ('padded', $$SELECT s.* FROM words w JOIN (SELECT word, count(*) FROM words GROUP BY 1) s ON s.word::bpchar = w.word::bpchar
                 WHERE w.word = 'a'$$),
    ('unpruned', $$SELECT (WITH c AS MATERIALIZED (SELECT id, word FROM words)
                           SELECT max(id) FROM (SELECT id, upper(word) FROM c WHERE id = w.id) s) FROM words w$$),
    ('initial', 'SELECT id, (SELECT at_least_0(n) FROM words WHERE id = w.id - 1) FROM words w'),
    ('running', 'SELECT id, sum_until_0(n) OVER (ORDER BY id) FROM words')) q(name, query);
SELECT count(*) FROM dlt.refresh('alike');
INSERT INTO words SELECT i, 'a  ', CASE i WHEN 40 THEN 5 END FROM generate_series(3, 40) i;
SELECT * FROM test.check('alike');
DELETE FROM words WHERE id <= 2;
SELECT * FROM test.check('alike.running');

-- A left join that nobody reads is left out, for as long as its key is unique.
SELECT steps('TABLE unread_query');
ALTER TABLE promos DROP CONSTRAINT promo_key;
INSERT INTO promos VALUES (1, 'again');
SELECT * FROM test.check('unread');
INSERT INTO promos VALUES (1, 'and again');
SELECT * FROM test.check('unread');

-- An antijoin pads a column whose domain refuses nulls.
CREATE DOMAIN positive AS int NOT NULL;
CREATE TABLE refunds (sale positive);
SELECT dlt.create_materialized_view('kept', refresh_policy => 'incremental strict', query => $$
    SELECT count(*), max(coalesce(sale, 0)) FROM sales LEFT JOIN refunds ON sale = id WHERE sale IS NULL $$);
SELECT * FROM test.check('kept');
INSERT INTO refunds VALUES (1);
SELECT * FROM test.check('kept');

-- Where the clocks go forward, timestamps sort otherwise than the moments that they stand for.
SET TimeZone = 'Europe/Berlin';
CREATE TABLE times AS SELECT t AS local, t::timestamptz AS moment
FROM generate_series(timestamp '2024-03-31 01:00', '2024-03-31 04:00', '30 min') t;
SET enable_hashjoin = off;
SET enable_nestloop = off;
SELECT dlt.create_materialized_view('zoned', 'SELECT local, (SELECT count(*) FROM times WHERE moment = t.local) FROM times t');
SELECT * FROM test.check('zoned');
INSERT INTO times SELECT NULL, moment FROM times;
SELECT * FROM test.check('zoned');
RESET enable_hashjoin;
RESET enable_nestloop;
SET TimeZone = 'UTC';

-- A semijoin with an inequality reads the rows between its key's old extreme and the new.
CREATE TABLE events (id int PRIMARY KEY, device int, at int);
INSERT INTO events SELECT i, i % 2, i / 4 FROM generate_series(1, 12000) i;
CREATE INDEX ON events (device, id);
CREATE INDEX ON events (device, at, id);
ANALYZE events;
SELECT count(dlt.create_materialized_view('gold.' || name, query, refresh_policy => 'incremental strict')) FROM (VALUES
    ('not_exists', 'SELECT id FROM events e WHERE NOT EXISTS (SELECT FROM events WHERE device = e.device AND id > e.id)'),
    ('no_key', 'SELECT count(*) FROM events e WHERE EXISTS (SELECT FROM events WHERE id > e.id)'),
    ('another', 'SELECT count(*) FROM events e WHERE EXISTS (SELECT FROM events WHERE device = e.device AND id <> e.id)'),
    ('rows', 'SELECT id FROM events e WHERE NOT EXISTS (SELECT FROM events WHERE device = e.device AND (at, id) > (e.at, e.id))'),
    ('left_join', 'SELECT e.id FROM events e LEFT JOIN events x ON x.device = e.device AND x.at > e.at WHERE x.id IS NULL'),
    ('maximum', 'SELECT id FROM events e WHERE at = (SELECT max(at) FROM events WHERE device = e.device)')) q(name, query);
SELECT steps('SELECT id FROM events e WHERE NOT EXISTS (SELECT FROM events WHERE device = e.device AND id > e.id)');
SELECT count(*) FROM dlt.refresh('gold');
INSERT INTO events SELECT i, i % 2, i / 4 FROM generate_series(12001, 12020) i;
BEGIN;
SELECT test.rows_read() AS before \gset
SELECT dataset, method, inserted, updated, deleted FROM dlt.refresh('gold') ORDER BY 1;
SELECT test.rows_read() - :before < 3000 AS read_few;
COMMIT;
SELECT (SELECT array_agg(id ORDER BY id) FROM gold.not_exists) AS not_exists,
       (SELECT array_agg(id ORDER BY id) FROM gold.rows) AS rows,
       (SELECT array_agg(id ORDER BY id) FROM gold.left_join) AS left_join,
       (SELECT array_agg(id ORDER BY id) FROM gold.maximum) AS maximum,
       (TABLE gold.no_key) AS no_key, (TABLE gold.another) AS another;

-- When a key loses its extreme, the next is read off the index.
DELETE FROM events WHERE id > 12010;
BEGIN;
SELECT test.rows_read() AS before \gset
SELECT count(*) FROM dlt.refresh('gold') WHERE method = 'incremental';
SELECT test.rows_read() - :before < 3000 AS read_few;
COMMIT;
SELECT (SELECT array_agg(id ORDER BY id) FROM gold.not_exists) AS not_exists,
       (SELECT array_agg(id ORDER BY id) FROM gold.maximum) AS maximum;

-- A wide chain of left joins has a small plan, and is refreshed at once however long it is.
SELECT format('CREATE TABLE wide AS SELECT 1 AS id, %s', string_agg('1 AS c' || i, ', ')) AS ddl
FROM generate_series(1, 100) i \gset
:ddl;
SELECT dlt.create_materialized_view('silver.wide', format('WITH s0 AS (SELECT * FROM wide), %s SELECT * FROM s40', string_agg(
    format('s%s AS (SELECT p.*, d.year AS y%1$s FROM s%s p LEFT JOIN days d ON d.id = p.id)', i, i - 1), ', ')), comment => 'wide')
FROM generate_series(1, 40) i;
SELECT method FROM dlt.refresh('silver');
UPDATE wide SET c100 = 2;
UPDATE days SET year = year + 1;
SELECT method FROM dlt.refresh('silver');
SELECT c100, y1, y40, obj_description(tableoid, 'pg_class') FROM silver.wide;
CREATE VIEW plans AS
SELECT count(*) > 0 AS has_plans, max(total_bytes) < 8e6 AS all_small FROM pg_backend_memory_contexts WHERE name = 'dlt plan';
TABLE plans;

-- A session keeps the latest plans that fit.
SET dlt.plan_cache_size = '1MB';
SELECT count(*) FROM dlt.refresh('silver');
TABLE plans;
SELECT count(*) FROM dlt.refresh('unread');
TABLE plans;
RESET dlt.plan_cache_size;

\i :root/test/sql/cleanup.sql
