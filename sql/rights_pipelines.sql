-- Ways into another role's pipeline.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE ROLE regress_dlt_stranger;
CREATE ROLE regress_dlt_etl;
GRANT CREATE ON DATABASE :"DBNAME" TO regress_dlt_stranger;
GRANT ALL ON SCHEMA s TO PUBLIC;
CREATE SERVER brokers FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '');
GRANT USAGE ON FOREIGN SERVER brokers TO PUBLIC;
SELECT dlt.create_materialized_view('gold.v', 'SELECT 1 AS id', pipeline => 'nightly'), dlt.create_pipeline('empty');

-- A schema of its name gives no more right than the name, whether the pipeline is declared or not.
SET ROLE regress_dlt_stranger;
SELECT dlt.create_materialized_view('mine.v', 'SELECT 1 AS id');
SELECT dlt.create_materialized_view('nightly.v', 'SELECT 1 AS id');
SELECT statement, string_agg(DISTINCT test.sqlstate(replace(statement, '@', name)), ', ') AS outcome
FROM unnest('{nightly,empty}'::text[]) name, unnest(ARRAY[
    $$SELECT dlt.create_streaming_table('@.t')$$,
    $$SELECT dlt.create_streaming_table('@.t', pipeline => '@')$$,
    $$CREATE SCHEMA @; SELECT dlt.create_streaming_table('mine.t', pipeline => '@')$$,
    $$SELECT dlt.apply_changes('@.t', 'mine.v', '{id}', 'id')$$,
    $$SELECT dlt.create_demux('@.feed', 'SELECT 1')$$,
    $$CREATE SCHEMA @; CREATE TABLE @.t (id int); SELECT dlt.create_kafka_sink('out', '@.t', 'brokers', 't', keys => '{id}')$$,
    $$SELECT dlt.deploy('CREATE STREAMING TABLE @.t')$$,
    $$CREATE SCHEMA @; ALTER TABLE mine.v SET SCHEMA @$$,
    $$ALTER SCHEMA mine RENAME TO @$$]) statement
GROUP BY 1 ORDER BY 1;

-- The schema itself is free to have, and its datasets may be in another pipeline.
SELECT dlt.create_materialized_view('nightly.v', 'SELECT 1 / (random() * 0)::int AS id', pipeline => 'own');
RESET ROLE;
SELECT dataset FROM dlt.refresh('nightly');

-- A superuser does not join a stranger that came first unawares.
SET ROLE regress_dlt_stranger;
SELECT dlt.create_streaming_table('early.t'), dlt.create_streaming_table('mine.named', pipeline => 'silver'),
       dlt.create_pipeline('reserved');
RESET ROLE;
SELECT dlt.create_streaming_table('gold.t', pipeline => 'early');
SELECT dlt.create_pipeline('early');
SELECT test.sqlstate($$SELECT dlt.create_streaming_table('gold.t', pipeline => 'early')$$) AS by_name,
       test.sqlstate($$SELECT dlt.create_streaming_table('silver.t')$$) AS by_schema,
       test.sqlstate($$SELECT dlt.create_streaming_table('reserved.t')$$) AS declared;

-- Nor does a stranger's pipeline take the place of a superuser's dataset in a selector.
SELECT dlt.create_materialized_view('own', 'SELECT 1 AS id');
SELECT dataset FROM dlt.refresh('own');

-- A schema that an administrator provides does admit its users, before or after the declaration.
CREATE SCHEMA sales AUTHORIZATION regress_dlt_etl;
SELECT dlt.create_pipeline('sales'), dlt.create_pipeline('bronze');
CREATE SCHEMA bronze;
GRANT ALL ON SCHEMA bronze TO regress_dlt_etl;
SET ROLE regress_dlt_etl;
SELECT dlt.create_streaming_table('sales.t'), dlt.create_streaming_table('bronze.t');
ALTER TABLE sales.t RENAME TO moved;
ALTER TABLE sales.moved SET SCHEMA bronze;
RESET ROLE;
SELECT dlt.create_streaming_table('gold.beside', pipeline => 'bronze');
SELECT dataset, pipeline FROM dlt.datasets ORDER BY 1;

SELECT count(dlt.drop_pipeline(name)) FROM unnest('{empty,reserved,early,sales,bronze}'::text[]) name;
SET client_min_messages = error;
DROP OWNED BY regress_dlt_stranger, regress_dlt_etl CASCADE;
DROP SERVER brokers;
DROP ROLE regress_dlt_stranger, regress_dlt_etl;
\i :root/test/sql/cleanup.sql
