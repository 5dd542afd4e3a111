-- Headquarters ingests the masters, cleans them, and sends each store its share.
-- It needs a Kafka server named "kafka", and the variable "format": json, or avro with a registry.
\ir masters.sql

-- Bronze keeps every message.  What belongs to one store goes into that store's partition.
SELECT dlt.create_streaming_table('bronze.' || name,
           format('SELECT * FROM STREAM read_kafka(server => %L, topics => %L, format => %L, schema => %L)',
                  'kafka', name, 'json', columns),
           partition_by => CASE WHEN is_per_store THEN 'store_id' END)
FROM masters;

-- Silver keeps the latest row of each key.  The messages know their own order and deletes.
SELECT dlt.apply_changes('silver.' || name, 'bronze.' || name, keys => keys) FROM masters;
SELECT dlt.expect_or_quarantine('silver.prices', 'positive', 'price > 0');

SELECT dlt.create_demux('edge.feed', stores => 'SELECT id FROM silver.stores');
SELECT dlt.add_route('edge.feed', 'silver.' || name, keys, record => name,
           store_column => CASE WHEN is_per_store THEN 'store_id' END, shared => NOT is_per_store)
FROM masters;

SELECT dlt.create_kafka_sink('to_stores', 'edge.feed', server => 'kafka', topic => 'store.{store}',
                             format => :'format');
