-- A tour of the retail pipeline.  "make demo" runs it on a throw-away server.  To run it on your
-- own, be a superuser on the server's machine and use an empty database:
-- psql -q -f examples/retail/demo.sql

\set ON_ERROR_STOP on
\pset footer off
\pset pager off
SET client_min_messages = warning;

CREATE EXTENSION IF NOT EXISTS dlt;
\set landing `folder=$(mktemp -d) && chmod 755 "$folder" && echo "$folder"`
\setenv LANDING :landing
\ir sources.sql

\set ECHO queries

\echo
\echo '=== 1. A shop has a file of order lines for each day, and a table of changes to its products.'
\echo
\! cd "$LANDING" && ls && echo && head -n 3 2025-03-03.csv && echo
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

\echo '=== 6. The second refresh starts from those changes, and writes only the rows that differ.'
\echo
SELECT dataset, method, rows_in, inserted, updated, deleted, dropped FROM dlt.refresh('gold');
SELECT path, rows FROM dlt.files ORDER BY path;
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
\! rm -r "$LANDING"
\echo 'The pipeline is in examples/retail/pipeline.sql, with comments.'
