-- The names that have been released, and the promises about datasets that no one feature owns.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\pset format unaligned
\pset tuples_only on

-- A line here may gain an optional argument or a column at its end.  Nothing else may change.
SELECT format('%s(%s) -> %s', proname, pg_get_function_arguments(oid), pg_get_function_result(oid))
FROM pg_proc WHERE pronamespace = 'dlt'::regnamespace ORDER BY proname;
SELECT format('%s(%s)', relname, string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum))
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE relnamespace = 'dlt'::regnamespace GROUP BY relname ORDER BY relname;

-- A dataset has exactly its declared columns, and by default the pipeline of its schema.
CREATE TABLE events (id int, store_id int, amount numeric, op text, changed_at int);
INSERT INTO events VALUES (1, 1, 10, 'I', 1), (2, 1, 20, 'I', 1), (NULL, 2, 5, 'I', 1), (2, NULL, NULL, 'D', 2);
CREATE PROCEDURE define() LANGUAGE sql AS $body$
    SELECT dlt.create_streaming_table('Bronze.Orders', 'SELECT * FROM STREAM(s.events)');
    SELECT dlt.apply_changes('silver.orders', 'bronze.orders', keys => '{id}', sequence_by => 'changed_at',
                             apply_as_deletes => $$op = 'D'$$, except_column_list => '{op}');
    SELECT dlt.expect_or_drop('silver.orders', 'valid_pk', 'id IS NOT NULL');
    SELECT dlt.create_materialized_view('gold."Revenue"',
           'SELECT store_id, sum(amount) AS revenue FROM silver.orders GROUP BY 1');
$body$;
BEGIN;
CALL define();
ROLLBACK;
SELECT count(*), to_regnamespace('gold') FROM dlt.datasets;
CALL define();
SELECT dataset, kind, pipeline, state, allow_reset, refresh_policy,
       ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = dataset::regclass AND attnum > 0 ORDER BY attnum)
FROM dlt.datasets ORDER BY 1;
SELECT pipeline, mode, schedule, development FROM dlt.pipelines WHERE pipeline = 'gold';
SELECT * FROM test.refresh('gold');
TABLE gold."Revenue";

-- Repeating the definitions leaves no trace.
SELECT max(event_id) AS last_event FROM dlt.event_log \gset
CALL define();
SELECT count(*) FROM dlt.event_log WHERE event_id > :last_event;
SELECT dataset, method FROM test.refresh();

-- Every function takes a name in any spelling.
SELECT dlt.explain('GOLD."Revenue"') = dlt.explain(' "gold" . "Revenue" '), dlt.purge('BRONZE."orders"', 'false');
SELECT dataset FROM dlt.refresh('GOLD."Revenue",  "bronze".ORDERS', upstream => false);
SELECT dlt.create_table('"odd, name+"', 'SELECT count(*) FROM gold."Revenue"');
SELECT dataset FROM dlt.refresh('"odd, name+"+', upstream => false);
SELECT dlt.drop('s."odd, name+"');

-- An option that is left out keeps its value, in each function that has any.
SELECT dlt.create_streaming_table('kept', 'SELECT id, store_id FROM STREAM(events)', columns => 'id bigint, store_id int',
                                  partition_by => 'store_id', allow_reset => false, comment => 'c', pipeline => 'p');
SELECT dlt.create_streaming_table('kept');
SELECT dlt.create_table('kept', 'SELECT id, store_id FROM STREAM(events) WHERE id > 0');
SELECT dlt.append_flow('kept', 'seed', 'SELECT 7 AS store_id, 9 AS id', once => true);
SELECT dlt.append_flow('kept', 'seed', 'SELECT 7 AS store_id, 9 AS id');
SELECT dlt.create_materialized_view('kept_view', 'SELECT id FROM kept', columns => 'id numeric',
                                    refresh_policy => 'incremental strict', cluster_by => '{id}', comment => 'c', pipeline => 'p');
SELECT dlt.create_table('kept_view', 'SELECT id FROM kept WHERE id > 0');
SELECT dlt.apply_changes('kept_keyed', 'events', '{op}', 'changed_at', apply_as_deletes => 'id = 5', apply_as_truncates => 'id = 6',
                         ignore_null_updates => true, column_list => '{op,id,amount}', stored_as_scd_type => 2,
                         track_history_column_list => '{id}', allow_reset => false, pipeline => 'p');
SELECT dlt.apply_changes('kept_keyed', 'events', '{op}', 'changed_at');
SELECT dlt.apply_changes_from_snapshot('kept_snapshot', 'silver.orders', '{id}', version => '1', except_column_list => '{changed_at}',
                                       stored_as_scd_type => 2, track_history_except_column_list => '{amount}', pipeline => 'p');
SELECT dlt.apply_changes_from_snapshot('kept_snapshot', 'silver.orders', '{id}');
SELECT dataset, pipeline, allow_reset, refresh_policy, comment, partition_by FROM dlt.datasets WHERE dataset ~ 'kept' ORDER BY 1;
SELECT dataset, kind, apply_as_deletes, apply_as_truncates, ignore_null_updates, version, column_list, except_column_list,
       stored_as_scd_type, tracked_columns
FROM dlt.flows WHERE pipeline = 'p' ORDER BY 1, 2;
SELECT dataset, method FROM test.refresh('p') WHERE dataset ~ 'kept' ORDER BY 1;
SELECT pg_typeof(id), array_agg(id ORDER BY id) FROM kept_view GROUP BY 1;

-- A flow goes without its rows, or what reads them.
SELECT dlt.drop_flow('kept', 'seed', cascade => true);
SELECT method, (SELECT count(*) FROM kept_view) FROM dlt.refresh('kept_view') WHERE dataset = 's.kept_view';

-- reset acts only on a change that needs it, and never against allow_reset.
SELECT dlt.create_streaming_table('bronze.orders', 'SELECT *, 1 AS extra FROM STREAM(events)', reset => true);
SELECT count(*), count(extra) FROM bronze.orders;
SELECT test.sqlstate($$SELECT dlt.apply_changes('kept_keyed', 'events', '{op}', 'changed_at', stored_as_scd_type => 1, reset => true)$$),
       test.sqlstate($$SELECT dlt.apply_changes('kept_keyed', 'events', '{id}', 'changed_at', reset => true)$$);

-- Only a refresh writes a view, a keyed table or a feed, by whatever command.
SELECT dlt.create_demux('feed', stores => 'SELECT 1');
SELECT dlt.add_route('feed', 'silver.orders', keys => '{id}', store_column => 'store_id');
SELECT count(*) FROM dlt.refresh('feed');
SELECT tableoid::regclass AS leaf FROM feed \gset
SELECT name, array_agg(DISTINCT test.sqlstate(format(command, name)))
FROM unnest('{kept_view,silver.orders,kept_snapshot,feed}'::text[] || :'leaf'::text) name,
     unnest(ARRAY['INSERT INTO %1$s TABLE %1$s', 'DELETE FROM %s', 'TRUNCATE %s',
                  'MERGE INTO %s USING (SELECT) one ON true WHEN MATCHED THEN DELETE']) command
GROUP BY 1 ORDER BY 1;

-- Each kind can be renamed, moved and dropped with what it reads.
ALTER TABLE feed RENAME TO outlet;
ALTER TABLE outlet SET SCHEMA gold;
ALTER TABLE silver.orders RENAME TO latest;
ALTER TABLE kept_snapshot SET SCHEMA gold;
ALTER TABLE kept_keyed RENAME TO history;
ALTER TABLE kept SET SCHEMA silver;
INSERT INTO events VALUES (3, 1, 1, 'I', 3);
SELECT dataset, method FROM test.refresh() ORDER BY 1;
SELECT record, key FROM dlt.read_feed('gold.outlet', '1') ORDER BY seq;
SELECT * FROM dlt.lineage ORDER BY 2, 1;
SET client_min_messages = warning;
SELECT dlt.drop('bronze.orders', cascade => true);
RESET client_min_messages;
SELECT dataset FROM dlt.datasets ORDER BY 1;

\pset format aligned
\pset tuples_only off
\i :root/test/sql/cleanup.sql
