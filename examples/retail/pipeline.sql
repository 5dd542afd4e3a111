-- The pipeline.  These calls only define it; dlt.refresh() loads the rows.

-- Bronze: each file of order lines as it lands, exactly once.  The columns are inferred.
SELECT dlt.create_streaming_table('bronze.order_lines', $$
    SELECT * FROM STREAM read_files('landing/*.csv') $$);

-- Silver: the lines that can be trusted.  A rule can count, drop or set aside what breaks it.
SELECT dlt.create_streaming_table('silver.sales', $$
    SELECT line_id, ordered_at::date AS day, country, customer_id, product_id, quantity, unit_price
    FROM STREAM(bronze.order_lines) $$);
SELECT dlt.expect('silver.sales', 'known_customer', 'customer_id IS NOT NULL');
SELECT dlt.expect_or_drop('silver.sales', 'not_cancelled', 'quantity > 0');
SELECT dlt.expect_or_quarantine('silver.sales', 'has_price', 'unit_price > 0');

-- Silver: the latest state of each product, whatever order its events came in.
SELECT dlt.apply_changes('silver.products', 'shop.product_events',
    keys => '{product_id}', sequence_by => 'changed_at',
    apply_as_deletes => $$op = 'D'$$, except_column_list => '{op}');

-- Gold: ordinary queries, kept up to date from the changes to their inputs.
SELECT dlt.create_materialized_view('gold.daily_revenue', $$
    SELECT day, country, count(*) AS lines, sum(quantity * unit_price) AS revenue
    FROM silver.sales
    GROUP BY day, country $$);
SELECT dlt.create_materialized_view('gold.product_sales', $$
    SELECT p.category, p.name, sum(s.quantity) AS units, sum(s.quantity * s.unit_price) AS revenue
    FROM silver.sales s JOIN silver.products p USING (product_id)
    GROUP BY p.category, p.name $$, refresh_policy => 'incremental');
