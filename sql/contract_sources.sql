-- Sources that have no change log, and the servers that they are read through.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql

-- A dataset is stale only if work is known to wait.
CALL test.put('a.csv', E'id\n1\n');
CREATE TABLE t (id int);
SELECT dlt.create_streaming_table('of_files', $$SELECT id FROM STREAM read_files('landing')$$),
       dlt.create_streaming_table('of_both', $$SELECT id FROM STREAM read_files('landing') UNION ALL SELECT id FROM STREAM t$$),
       dlt.create_materialized_view('always_full', 'TABLE t', refresh_policy => 'full'),
       dlt.apply_changes_from_snapshot('of_snapshots', 't', '{id}');
SELECT count(*) FROM dlt.refresh();
SELECT dataset, state, pending_rows, staleness > '0' AS has_waited FROM dlt.datasets ORDER BY 1;
INSERT INTO t VALUES (2);
SELECT dlt.create_materialized_view('always_full', 'SELECT id FROM t WHERE id > 0');
SELECT dataset, state, pending_rows, staleness > '0' AS has_waited FROM dlt.datasets ORDER BY 1;

-- A server in use keeps its name.  One that is dropped and made again loads no file twice.
SELECT dlt.drop('of_both');
ALTER SERVER landing RENAME TO arrivals;
DROP SERVER landing;
SELECT format('CREATE SERVER spare FOREIGN DATA WRAPPER dlt_files OPTIONS (path %L)', test.folder()) AS command \gset
:command;
ALTER SERVER spare RENAME TO landing;
SELECT method FROM dlt.refresh('of_files');

CREATE SERVER broker FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '127.0.0.1:1');
SELECT dlt.create_kafka_sink('outbound', 't', server => 'broker', topic => 't', keys => '{id}');
ALTER SERVER broker RENAME TO cluster;
SELECT dlt.drop_sink('outbound');
SELECT dlt.apply_changes('inbound', keys => '{id}', sequence_by => '_offset', source => $$
    STREAM read_kafka(server => 'broker', topics => 't', format => 'json', envelope => 'debezium', schema => 'id int')$$);
ALTER SERVER broker RENAME TO cluster;
SELECT dlt.drop('inbound');
ALTER SERVER broker RENAME TO cluster;
DROP SERVER cluster;

CALL test.drop_volume();
\i :root/test/sql/cleanup.sql
