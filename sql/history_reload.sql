-- A history of a table that is truncated and loaded again in one transaction.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE stock (sku text PRIMARY KEY, n int);
INSERT INTO stock VALUES ('same', 1), ('changed', 1), ('gone', 1), ('later', 1), ('rejected', 1);
SELECT dlt.apply_changes('history', 'CHANGES(stock)', '{sku}', stored_as_scd_type => 2),
       dlt.create_streaming_table('audit', 'SELECT * FROM CHANGES(stock)');
SELECT dlt.expect_or_drop('history', 'positive', 'n > 0');
SELECT count(*) FROM dlt.refresh();
BEGIN;
TRUNCATE stock;
INSERT INTO stock VALUES ('same', 1), ('changed', 2), ('new', 1), ('rejected', 0);
COMMIT;
INSERT INTO stock VALUES ('later', 1);
SELECT count(*) FROM dlt.refresh();
SELECT sku, n, __end_at IS NULL AS is_current, __start_at = lag(__end_at) OVER (PARTITION BY sku ORDER BY __start_at) AS follows
FROM history ORDER BY sku, __start_at;
SELECT sku, _change_type, dense_rank() OVER (ORDER BY _changed_at) AS transaction FROM audit ORDER BY _change_id OFFSET 5;

\i :root/test/sql/cleanup.sql
