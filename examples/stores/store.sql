-- A store reads its one topic into fifteen tables, through one consumer.
-- It needs a Kafka server named "kafka", and the variables "store" and "format".
\ir masters.sql

SELECT dlt.apply_changes('shop.' || name,
           format('STREAM read_kafka(server => %L, topics => %L, format => %L, record => %L, schema => %L)',
                  'kafka', 'store.' || :'store', :'format', name, columns),
           keys => keys)
FROM masters;
