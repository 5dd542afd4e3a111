-- A tour of the retail pipeline.  "make demo" runs it on a throw-away server.  To run it on your
-- own, use an empty database:  psql -q -f examples/retail/demo.sql

\set ON_ERROR_STOP on
\pset footer off
\pset pager off
SET client_min_messages = warning;

CREATE EXTENSION IF NOT EXISTS dlt;
\ir sources.sql

\set ECHO queries

\echo
\echo '=== 1. A shop has two ordinary tables: order lines, and changes to its products.'
\echo
SELECT * FROM shop.order_lines ORDER BY line_id DESC LIMIT 3;
SELECT * FROM shop.product_events ORDER BY changed_at, product_id;

\echo '=== 2. Declare what should be made from them: bronze is raw, silver clean, gold for reports.'
\echo
\out /dev/null
\ir pipeline.sql
\out

\echo
\echo '=== 3. The lineage follows from the queries.'
\echo
SELECT dlt.graph() \g (format=unaligned tuples_only)

\echo
\echo '=== 4. The first refresh builds gold and all that it reads, in one transaction.'
\echo
SELECT dataset, method, rows_in, inserted, updated, deleted, dropped FROM dlt.refresh('gold');
SELECT * FROM gold.daily_revenue ORDER BY day, country;
SELECT * FROM gold.product_sales ORDER BY category, name;

\echo '=== 5. The shop goes on trading.'
\echo
\ir changes.sql
\echo
SELECT dataset, state, pending_rows FROM dlt.datasets ORDER BY dataset;

\echo '=== 6. The second refresh starts from those changes, and writes only the rows that differ.'
\echo
SELECT dataset, method, rows_in, inserted, updated, deleted, dropped FROM dlt.refresh('gold');
SELECT * FROM gold.daily_revenue ORDER BY day, country;

\echo 'The mug has its new name, the calendar is gone, and the late event did not undo "Notebook".'
\echo
SELECT * FROM gold.product_sales ORDER BY category, name;

\echo '=== 7. Each expectation keeps count, and the rows without a price wait in quarantine.'
\echo
SELECT name, condition, action, passed, failed FROM dlt.expectations ORDER BY name;
SELECT record ->> 'line_id' AS line_id, record ->> 'unit_price' AS unit_price, reasons
FROM dlt.quarantine ORDER BY id;

\echo '=== 8. With nothing new there is nothing to do, and each view equals its query run afresh.'
\echo
SELECT dataset, method FROM dlt.refresh('gold');
SELECT * FROM dlt.verify('gold');

\set ECHO none
\echo 'The pipeline is in examples/retail/pipeline.sql, with comments.'
