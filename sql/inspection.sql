-- Looking inside.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric);
CREATE TABLE "a<b>""c" (id int, name text, seq int);
CREATE VIEW big_orders AS SELECT * FROM orders WHERE amount > 100;
SELECT dlt.create_streaming_table('bronze.orders', 'SELECT * FROM STREAM(orders)');
SELECT dlt.expect_or_drop('bronze.orders', 'positive', 'amount > 0');
SELECT dlt.apply_changes('silver.customers', 'CHANGES("a<b>""c")', '{id}', '_change_id', column_list => '{id,name}', apply_as_deletes => 'false');
SELECT dlt.create_materialized_view('gold.spend', $$
    SELECT name, sum(amount) FROM bronze.orders o JOIN silver.customers c ON c.id = o.customer GROUP BY name $$);
SELECT dlt.create_materialized_view('gold.big', 'SELECT id FROM big_orders');
CREATE VIEW test.status AS
SELECT dataset, kind, state, last_method, last_refresh IS NOT NULL AS refreshed, pending_rows,
       staleness > interval '0' AS behind
FROM dlt.datasets ORDER BY 1;

TABLE test.status;
SELECT * FROM test.refresh();
INSERT INTO orders VALUES (1, 1, 500), (2, 1, -1);
TABLE test.status;
SELECT * FROM test.refresh('gold.spend');
TABLE test.status;

SELECT dataset, flow, kind, keys, sequence_by FROM dlt.flows ORDER BY 1;
SELECT * FROM dlt.lineage ORDER BY 2, 1;
SELECT pipeline, state, selector, finished_at >= started_at AS ended, error FROM dlt.updates ORDER BY update_id DESC LIMIT 1;
SELECT level, event, dataset, message, details - 'duration_ms' AS details,
       details ? 'duration_ms' AS is_timed
FROM dlt.event_log
WHERE update_id = (SELECT max(update_id) FROM dlt.updates) ORDER BY event_id;

\pset format unaligned
\pset tuples_only on
SELECT dlt.graph();
SELECT dlt.graph('gold.spend', 'mermaid');
SELECT dlt.graph('gold.spend', format => 'dot');
SELECT dlt.graph(format => 'svg');
SELECT regexp_replace(dlt.explain('gold.spend'), 'state_\d+', 'state_N');
SELECT dlt.explain('bronze.orders');
SELECT dlt.explain('silver.customers');
SELECT dlt.explain('SELECT id FROM STREAM(orders, skip_changes => true)');
SELECT dlt.explain($$
    SELECT customer, max(amount) FROM orders JOIN (SELECT id FROM "a<b>""c" LIMIT (SELECT count(*) FROM orders)) c ON c.id = customer
    GROUP BY 1 $$);
SELECT dlt.explain('SELECT id, now() FROM orders');
SELECT dlt.explain('gold.spent');
\pset format aligned
\pset tuples_only off

-- The join's lookups in our own tables have their indexes.
SELECT indexdef FROM pg_indexes WHERE schemaname IN ('bronze', 'gold') ORDER BY 1;

\i :root/test/sql/cleanup.sql
