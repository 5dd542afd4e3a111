-- Master data from Kafka to the stores.  "make demo" runs it on a throw-away server and librdkafka's
-- embedded broker.  To run it on your own, be a superuser, create the topics in masters.sql, and set
-- BROKERS, PRODUCE (the command that runs produce.py) and:
-- psql -q -f examples/stores/demo.sql

\set ON_ERROR_STOP on
\pset footer off
\pset pager off
\getenv brokers BROKERS
\set format json

CREATE DATABASE headquarters;
CREATE DATABASE store_2;

\echo
\echo '=== 1. Other systems write fifteen masters to Kafka.  Headquarters ingests, cleans and demuxes them.'
\echo
\! $PRODUCE "$BROKERS" 1 40
\connect headquarters
CREATE EXTENSION dlt;
CREATE SERVER kafka FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" :'brokers');
\out /dev/null
\ir headquarters.sql
\out
\set ECHO queries
SELECT dataset, method, rows_in, inserted, dropped FROM dlt.refresh('edge.feed')
WHERE dataset ~ 'prices|products|feed';
SELECT tableoid::regclass AS partition, count(*) FROM bronze.prices GROUP BY 1 ORDER BY 1;

\echo '=== 2. A store can poll the feed for its own rows and the shared ones...'
\echo
SELECT record, value FROM dlt.read_feed('edge.feed', '2') WHERE key IN ('{"id": 2}', '{"store_id": 2, "product_id": 2}');

\echo '=== 3. ...or read a topic that holds just those.'
\echo
SELECT dataset, rows_in AS entries, inserted AS messages FROM dlt.refresh('to_stores') WHERE method <> 'none';
TABLE dlt.store_topics;
\set ECHO none

\echo '=== 4. Store 2 reads its one topic into fifteen tables.'
\echo
\connect store_2
CREATE EXTENSION dlt;
CREATE SERVER kafka FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" :'brokers');
\set store 2
\out /dev/null
\ir store.sql
\out
\set ECHO queries
SELECT dataset, inserted FROM dlt.refresh('shop');
\set ECHO none

\echo '=== 5. A few more changes travel the same way, deletes included.'
\echo
\! $PRODUCE "$BROKERS" 2 5
\connect headquarters
\set ECHO queries
SELECT dataset, method, rows_in, inserted, updated, deleted FROM dlt.refresh('edge.feed') WHERE dataset = 'edge.feed';
SELECT dataset, method, rows_in AS entries FROM dlt.refresh('to_stores') WHERE method <> 'none';
SELECT count(*), sum(price) FROM silver.prices WHERE store_id = 2;
SELECT store, state, behind FROM dlt.store_status();
\connect store_2
SELECT sum(inserted) AS inserted, sum(updated) AS updated, sum(deleted) AS deleted FROM dlt.refresh('shop');
SELECT count(*), sum(price) FROM shop.prices;
SELECT topic, sum(lag) AS lag FROM dlt.kafka_offsets GROUP BY 1;
