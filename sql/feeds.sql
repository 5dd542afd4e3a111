-- Feeds and their routes.  Sinks need a broker, and are in t/048_sinks.pl.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
CREATE TABLE stores (id int PRIMARY KEY, is_open boolean DEFAULT true, note text);
CREATE TABLE prices (store_id int, product_id int, price numeric, _offset bigint, PRIMARY KEY (store_id, product_id));
CREATE TABLE products (id int PRIMARY KEY, name text);
CREATE TABLE staff (id int PRIMARY KEY, store_id int, name text);
INSERT INTO stores VALUES (1), (2);
INSERT INTO prices VALUES (1, 10, 1.50), (2, 10, 1.60), (3, 10, 1.70);
INSERT INTO products VALUES (10, 'milk');
INSERT INTO staff VALUES (7, 1, 'cashier');

-- What a store has not yet seen.
CREATE TABLE seen (store text PRIMARY KEY, seq bigint);
CREATE FUNCTION poll(store text) RETURNS TABLE (record text, key jsonb, value jsonb) LANGUAGE sql AS $$
    WITH new AS (SELECT * FROM dlt.read_feed('feed', $1, coalesce((SELECT seq FROM seen s WHERE s.store = $1), 0))),
         noted AS (INSERT INTO seen SELECT $1, max(seq) FROM new HAVING count(*) > 0
                   ON CONFLICT (store) DO UPDATE SET seq = excluded.seq)
    SELECT record, key, value FROM new ORDER BY value IS NOT NULL, record, key $$;

SELECT dlt.create_demux('feed', stores => 'SELECT id FROM stores WHERE is_open');
SELECT dlt.add_route('feed', 'prices', keys => '{store_id,product_id}', store_column => 'store_id');
SELECT dlt.add_route('feed', 'products', keys => '{id}', shared => true);
SELECT dlt.add_route('feed', 'staff', keys => '{id}', store_column => 'store_id', record => 'people');
SELECT dlt.explain('feed');
SELECT * FROM test.refresh();
SELECT * FROM poll('1');
SELECT * FROM poll('2');
SELECT count(*) AS shared_entries FROM feed WHERE store IS NULL;
SELECT dataset, kind, state, pending_rows, partition_by FROM dlt.datasets;
SELECT flow, kind, keys, store_column FROM dlt.flows ORDER BY 1;

-- Repeating the definitions changes nothing, and neither does a change that no store would see.
SELECT dlt.create_demux('feed', stores => 'SELECT id FROM stores WHERE is_open');
SELECT dlt.add_route('feed', 'prices', keys => '{store_id,product_id}', store_column => 'store_id');
SELECT dlt.add_route('feed', 'products');
UPDATE stores SET note = 'painted';
UPDATE prices SET _offset = 5;
SELECT * FROM test.refresh();
UPDATE products SET name = 'cream';
UPDATE products SET name = 'milk';
INSERT INTO staff VALUES (8, 1, 'visitor');
DELETE FROM staff WHERE id = 8;
SELECT * FROM test.refresh();
SELECT * FROM poll('1');

-- An update, a delete, and a row that moves between stores.
UPDATE prices SET price = 1.55 WHERE store_id = 1;
DELETE FROM prices WHERE store_id = 2;
UPDATE staff SET store_id = 2;
SELECT * FROM test.refresh();
SELECT * FROM poll('1');
SELECT * FROM poll('2');

-- Superseded entries are gone, deletes stay, and pages follow one another.
SELECT record, key, value FROM dlt.read_feed('feed', '1') ORDER BY 1;
SELECT ARRAY(SELECT seq FROM dlt.read_feed('feed', '1')) =
       ARRAY(SELECT seq FROM dlt.read_feed('feed', '1', max_rows => 2)) ||
       ARRAY(SELECT seq FROM dlt.read_feed('feed', '1', (SELECT max(seq) FROM dlt.read_feed('feed', '1', max_rows => 2))))
       AS pages_agree;

-- A store that opens gets its data; one that closes gets nothing until it opens again.
SELECT * FROM poll('3');
INSERT INTO stores VALUES (3);
UPDATE stores SET is_open = false WHERE id = 2;
UPDATE products SET name = 'whole milk';
SELECT * FROM test.refresh();
SELECT * FROM poll('3');
SELECT * FROM poll('2');
UPDATE stores SET is_open = true;
SELECT * FROM test.refresh();
SELECT * FROM poll('2');
SELECT count(*) FROM poll('1');

-- A full refresh and a truncate send only the difference.
SELECT * FROM test.refresh('feed', true);
SELECT * FROM poll('1');
TRUNCATE prices;
INSERT INTO prices VALUES (1, 10, 1.55), (1, 11, 2);
SELECT * FROM test.refresh();
SELECT * FROM poll('1');
SELECT * FROM poll('3');

-- A route takes in a new column when it is repeated.  One that becomes shared deletes first.
ALTER TABLE products ADD unit text DEFAULT 'l';
SELECT dlt.add_route('feed', 'products');
SELECT dlt.add_route('feed', 'staff', shared => true, record => 'people');
SELECT * FROM test.refresh();
SELECT record, key, value FROM dlt.read_feed('feed', '2') WHERE record = 'people';
SELECT * FROM poll('1');

-- A view is compared whole, but only when what it reads has changed.
CREATE VIEW offers AS SELECT store_id, product_id, name FROM prices JOIN products ON id = product_id;
SELECT dlt.add_route('feed', 'offers', '{product_id}', 'store_id');
SELECT method FROM test.refresh();
SELECT method FROM test.refresh();
UPDATE products SET name = 'oat milk';
SELECT * FROM test.refresh();
SELECT * FROM poll('1');
SELECT dlt.drop_route('feed', 'offers');
SELECT count(value) FROM feed WHERE record = 's.offers';
SELECT count(*) FROM dlt.read_feed('feed', '1') WHERE record = 's.offers';

-- A dropped route's deletes are still read.  When it comes back, stores hear of each row that has gone since.
CREATE TABLE badges (id int, code int);
INSERT INTO badges VALUES (1, 10), (2, 20), (3, 30);
SELECT dlt.add_route('feed', 'badges', '{id}', shared => true);
SELECT method FROM test.refresh();
SELECT count(*) FROM poll('1');
DELETE FROM badges WHERE id = 1;
SELECT method FROM test.refresh();
SELECT dlt.drop_route('feed', 'badges');
DELETE FROM badges WHERE id = 2;
SELECT * FROM poll('1');
SELECT dlt.add_route('feed', 'badges', '{id}', shared => true);
SELECT method FROM test.refresh();
SELECT * FROM poll('1');

-- With other keys it could not name them.
SELECT dlt.drop_route('feed', 'badges');
SELECT dlt.add_route('feed', 'badges', '{code}', shared => true);
SELECT method FROM test.refresh();
SELECT * FROM poll('1');
SELECT key FROM dlt.read_feed('feed', '1') WHERE record = 's.badges' ORDER BY 1;
SELECT dlt.drop_route('feed', 'badges');

-- A key twice is refused, and a row without a store is reported.
CREATE TABLE loose (store text, id int, what text);
INSERT INTO loose VALUES ('1', 1, 'a'), (NULL, 2, 'b');
SELECT dlt.add_route('feed', 'loose', '{id}', 'store');
SELECT method, dropped FROM test.refresh();
INSERT INTO loose VALUES ('1', 1, 'c');
SELECT * FROM test.refresh();
DELETE FROM loose WHERE what = 'a';
SELECT method FROM test.refresh();
SELECT * FROM poll('1');
SET client_min_messages = warning;
DROP TABLE loose CASCADE;
RESET client_min_messages;
SELECT count(value) FROM feed WHERE record = 's.loose';

-- A feed can be read like any table.
SELECT dlt.create_materialized_view('sizes', 'SELECT store, count(value) FROM feed GROUP BY 1');
SELECT * FROM test.check('sizes');
DELETE FROM prices;
SELECT dataset, equal FROM test.check('sizes');
SELECT dlt.drop('sizes');

-- A store's role sees its own data alone.
INSERT INTO prices VALUES (1, 10, 1), (2, 10, 2);
SELECT method FROM test.refresh();
CREATE ROLE regress_store_1;
GRANT USAGE ON SCHEMA s TO regress_store_1;
SET ROLE regress_store_1;
SELECT * FROM dlt.read_feed('feed', '1');
RESET ROLE;
GRANT SELECT ON feed TO regress_store_1;
ALTER TABLE feed ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON feed USING (store IS NULL OR 'regress_store_' || store = current_user);
SET ROLE regress_store_1;
SELECT record, value FROM dlt.read_feed('feed', '1') WHERE value IS NOT NULL ORDER BY 1;
SELECT record, value FROM dlt.read_feed('feed', '2') WHERE value IS NOT NULL ORDER BY 1;
SELECT count(*) FROM feed_part0;
SELECT dlt.add_route('feed', 'stores', '{id}', shared => true);
RESET ROLE;

-- A route keeps its record when its table is renamed, and its entries while it reads a copy.
ALTER TABLE prices RENAME TO tariffs;
SELECT dlt.add_route('feed', 'tariffs');
CREATE TABLE copy AS TABLE tariffs;
SELECT dlt.add_route('feed', 'copy', record => 's.prices');
DROP VIEW offers;
ALTER TABLE tariffs ALTER price TYPE int;
ALTER TABLE tariffs RENAME TO prices;
DELETE FROM prices WHERE store_id = 2;
SELECT dlt.add_route('feed', 'prices');
SELECT * FROM test.refresh();

-- A value is what to_jsonb gives, with the common types and with others.
CREATE DOMAIN code AS varchar(3);
CREATE TABLE common (id int2, "Año" int8, b boolean, n numeric, t text, c code, d date, ts timestamp, tz timestamptz);
INSERT INTO common VALUES (-1, -9e18, true, 0.10, repeat('ñ"', 9000), 'x', '0044-03-15 BC', '2026-01-31 08:00:00.5', '2026-01-31 08:00+01'),
    (2, 0, false, 'NaN', '', '', 'infinity', '-infinity', 'infinity'), (3, 1, NULL, '-Infinity', NULL, NULL, NULL, NULL, NULL);
CREATE TABLE rare AS SELECT *, ARRAY[1.5::float8] AS a, '{"b": 1}'::json AS j FROM common;
SELECT dlt.add_route('feed', name, '{id}', shared => true) FROM unnest('{common,rare}'::text[]) name;
SELECT method FROM test.refresh();
SELECT count(*), count(f.value) AS same
FROM (SELECT to_jsonb(common) FROM common UNION ALL SELECT to_jsonb(rare) FROM rare) r (value)
LEFT JOIN feed f ON f.value = r.value AND f.value::text = r.value::text;
SELECT dlt.drop_route('feed', name) FROM unnest('{common,rare}'::text[]) name;

-- Numbers start at the clock, and do not go back with their sequence.
SELECT max(seq) AS last FROM feed \gset
SELECT abs(:last / 1e6 - extract(epoch FROM now())) < 3600 AS is_near_clock;
ALTER SEQUENCE dlt_internal.feed_seq RESTART;
INSERT INTO products VALUES (11, 'tea');
SELECT method FROM test.refresh();
SELECT record, key FROM dlt.read_feed('feed', '1', :last);
\set VERBOSITY sqlstate
SELECT * FROM dlt.read_feed('feed', '1', :last + 1000000);
\set VERBOSITY default

-- What is refused.
SELECT dlt.add_route('feed', 'products', '{name}');
SELECT dlt.add_route('feed', 'stores', '{id}');
SELECT dlt.add_route('feed', 'stores', '{id}', 'id', shared => true);
SELECT dlt.add_route('feed', 'stores', '{code}', shared => true);
SELECT dlt.add_route('feed', 'stores', shared => true);
SELECT dlt.add_route('feed', 'feed', '{seq}', shared => true);
SELECT dlt.add_route('prices', 'stores', '{id}', shared => true);
SELECT dlt.drop_route('feed', 'peple');
SELECT dlt.create_demux('other', 'TABLE stores');
SELECT dlt.create_demux('other');
SELECT dlt.create_materialized_view('feed', 'SELECT 1 AS a', reset => true);
SELECT dlt.expect('feed', 'rule', 'true');
SELECT dlt.purge('feed', 'true');
SELECT dlt.read_feed('feed', '1', max_rows => -1);
DELETE FROM feed;
DELETE FROM feed_part0;

-- Sinks are checked when they are defined, without a broker.
CREATE SERVER edge FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '127.0.0.1:1');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 'stores');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 'a b.{store}');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 's.{store}', 'avro');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 's.{store}', 'protobuf');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 's.{store}', copies => 2);
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 's.{store}', keys => '{seq}');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 's.{store}', topic_config => '[1]');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 's.{store}', topic_config => '{"cleanup.policy": "delete"}');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 's.{store}',
    topic_config => '{"cleanup.policy": "compact,delete", "retention.ms": -1, "retention.bytes": 1000}');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 's.{store}', topic_config => '{"delete.retention.ms": 86400000}');
SELECT dlt.create_kafka_sink('out', 'prices', 'edge', 'prices');
SELECT dlt.create_kafka_sink('out', 'prices', 'edge', 's.{store}', keys => '{product_id}');
SELECT dlt.create_kafka_sink('out', 'feed', 'edge', 's.{store}', copies => 2, shared_topic => 'm.{copy}');
SELECT dlt.create_kafka_sink('out', 'prices', keys => '{product_id}');
SELECT * FROM dlt.sinks;
SELECT dataset, kind, state, pending_rows > 0 AS has_pending FROM dlt.datasets ORDER BY 1;
SELECT dlt.graph('out');

-- A store's name is only ever text in the name of its topic.
SELECT dlt.create_demux('feed', $$VALUES ('1'), ('2'), ('a.b'), ('a_b'), ('../Ñ x'), (''), ('1')$$);
SELECT method FROM test.refresh('feed');
SELECT * FROM dlt.store_topics;
SELECT dlt.resend('out', '9');
SELECT dlt.drop('feed');
SELECT dlt.drop_sink('out');
DROP SERVER edge;

-- Not even a feed that is dropped and defined again repeats a seq.  Its stores start afresh.
SELECT max(seq) AS last FROM feed \gset
SELECT dlt.drop('feed');
SELECT dlt.create_demux('feed', 'SELECT id FROM stores');
SELECT dlt.add_route('feed', 'products', '{id}', shared => true);
SELECT method FROM test.refresh();
SELECT min(seq) > :last AS goes_on FROM feed;
SELECT record, key, value IS NULL AS is_delete FROM dlt.read_feed('feed', '1', :last) ORDER BY 3 DESC, 2;

DROP OWNED BY regress_store_1;
DROP ROLE regress_store_1;
\i :root/test/sql/cleanup.sql
