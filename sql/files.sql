-- read_files in definitions.  The TAP tests cover the formats.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql

SELECT coalesce(max(event_id), 0) AS earlier FROM dlt.event_log \gset

-- Columns are inferred once, and files load once, in the order of their names.
CALL test.put('orders/b.csv', E'Order ID,Año,Amount,Sold On,Paid,Code\n2,x,1.5,2026-03-04,true,007\n');
CALL test.put('orders/2025/a.CSV', E'code;PAID;sold_on;amount;AÑO;orderid\r\n8;falso;25/03/2026;1,234.5;ñ;1\r\n');
CALL test.put('orders/.hidden', 'x');
CALL test.put('orders/c.csv.tmp', 'x');
SELECT dlt.create_streaming_table('orders', $$SELECT * FROM STREAM read_files('landing/orders')$$);
SELECT unnest(string_to_array(dlt.explain('orders'), E'\n'));
SELECT * FROM test.refresh();
TABLE orders;
SELECT * FROM test.refresh();
SELECT dataset, flow, path, state, size, rows FROM dlt.files ORDER BY path;
TABLE dlt.lineage;
SELECT dlt.graph();

-- What no column takes is rescued.  Repeating the definition does not infer again.
CALL test.put('orders/c.csv', E'orderid,amount,note\nx3,2,hello\n4,,\n5,1,5,shifted\n');
SELECT dlt.create_streaming_table('orders', $$SELECT * FROM STREAM(read_files('landing/orders', min_age => '1s'))$$);
SELECT * FROM test.refresh();
SELECT orderid, amount, _line, _rescued_data FROM orders WHERE _file LIKE '%/c.csv' ORDER BY _line;

-- A file is recorded in the transaction that loads it.
CALL test.put('orders/d.csv', E'orderid,año,amount,soldon,paid,code\n6,,,,,\n');
BEGIN;
SELECT * FROM test.refresh();
ROLLBACK;
SELECT * FROM test.refresh();

-- A file that has grown gives its new rows, and one that is touched none.  A replaced one needs an option.
CALL test.put('orders/d.csv', E'orderid,año,amount,soldon,paid,code\n6,,,,,\n7,,,,,\n');
CALL test.shell('touch -d @5 orders/b.csv');
SELECT * FROM test.refresh();
CALL test.put('orders/d.csv', E'orderid,año,amount,soldon,paid,code\n8,,,,,\n');
SELECT * FROM test.refresh();
SELECT dlt.create_streaming_table('orders', $$SELECT * FROM STREAM read_files('landing/orders', allow_overwrites => false)$$);
SELECT * FROM test.refresh();
SELECT * FROM test.refresh();
SELECT event, message FROM dlt.event_log WHERE level = 'warning' AND event_id > :earlier ORDER BY event_id;
SELECT path, state, rows, rescued FROM dlt.files ORDER BY path;
SELECT dlt.create_streaming_table('orders', $$SELECT * FROM STREAM read_files('landing/orders', allow_overwrites => true)$$);
SELECT * FROM test.refresh();
SELECT array_agg(orderid ORDER BY orderid) FROM orders;

-- A full refresh is refused if that would lose rows.
SELECT * FROM test.refresh(full_refresh => true);
CALL test.shell('rm orders/c.csv');
SELECT * FROM test.refresh(full_refresh => true);
SELECT method, inserted FROM dlt.refresh(full_refresh => true, allow_loss => true);
DROP TABLE orders;
SELECT count(*) FROM dlt_internal.file;

-- If the query does not keep _rescued_data, a row with a value that does not fit is quarantined.
CALL test.put('sales/1.csv', E'id;amount;day;extra\n1;2,5;13/01/2026;x\nB2;1.000;03/04/2026;\n3;n/a;;\n');
CREATE TABLE stores (id text, name text);
INSERT INTO stores VALUES ('1', 'one'), ('B2', 'two');
SELECT dlt.create_streaming_table('sales', $$
    SELECT f.id::text, amount, day, name
    FROM STREAM read_files('landing/sales/*.csv', schema => 'id int, amount numeric, day date') f
    LEFT JOIN stores s ON s.id = f.id::text WHERE _rescued_data IS NULL OR true $$);
SELECT dlt.expect_or_drop('sales', 'has_amount', 'amount > 0');
SELECT * FROM test.refresh();
SELECT origin, reasons, record, convert_from(raw, 'UTF8') AS raw FROM dlt.quarantine ORDER BY id;

-- A replay reads it by the present schema and options, and needs no file.
CALL test.shell('rm sales/1.csv');
SELECT dlt.replay('sales');
SELECT dlt.create_streaming_table('sales', $$
    SELECT f.id, amount, day, name
    FROM STREAM read_files('landing/sales/*.csv', schema => 'id text, amount numeric, day date', null_string => 'n/a') f
    LEFT JOIN stores s USING (id) $$);
SELECT dlt.replay('sales');
SELECT * FROM sales ORDER BY id;
SELECT name, passed, failed FROM dlt.expectations;
DROP TABLE sales;

-- A row of totals is no data, and has no say in the inferred types.
CALL test.put('totals/1.csv', E'id;amount\n1;2,5\n2;1\nTotal geral:;3,5\n;\n');
SELECT dlt.create_streaming_table('amounts', $$SELECT id + 0 AS id, amount FROM STREAM read_files('landing/totals')$$);
SELECT * FROM test.refresh();
DROP TABLE amounts;

-- Files join a union with tables, feed apply_changes, and give JSON its types.
CALL test.put('events/1.json', E'[{"id": 1, "tags": ["a", "b"], "seq": 2, "doc": {"x": [1]}},\n {"ID": 1, "tags": [], "seq": 1}]');
CALL test.put('events/2.jsonl', E'{"id": 2.0, "seq": "3", "doc": "text"}\n{"id": 3, "seq": {"n": 1}}\n');
SELECT dlt.apply_changes('latest', $$STREAM read_files('landing/events/*.{json,jsonl}', schema => 'id int, tags text[], seq long, doc jsonb')$$,
                         '{id}', 'seq', except_column_list => '{_rescued_data,_line}');
SELECT dlt.create_streaming_table('ids', $$
    WITH f AS (SELECT id, _rescued_data AS r FROM STREAM read_files('landing/events/1.*'))
    SELECT id::text, r FROM f UNION ALL SELECT id, NULL FROM STREAM(stores)
    UNION ALL SELECT id, _rescued_data FROM STREAM read_files('landing/**/?.json*', schema => 'id text') $$);
SELECT * FROM test.refresh();
SELECT * FROM latest ORDER BY id;
SELECT * FROM ids ORDER BY id, r::text;
DROP TABLE latest, ids;

-- Without STREAM it reads all the files, for a view, a snapshot, or a flow that runs once.
CALL test.put('prices/a.csv', E'sku,price\ntea,3\njam,four\n');
SELECT dlt.create_table('total', $$SELECT count(*), sum(price) FROM read_files('landing/prices', schema => 'sku text, price int')$$);
SELECT dlt.create_streaming_table('backfill');
SELECT dlt.append_flow('backfill', 'old', $$SELECT * FROM read_files('landing/prices') AS p (code)$$, once => true);
SELECT * FROM test.refresh();
SELECT * FROM dlt.verify('total');
SELECT dataset, origin FROM dlt.quarantine;
TABLE backfill;
SELECT dlt.apply_changes_from_snapshot('prices', $$SELECT sku, price FROM read_files('landing/prices') AS p (sku text, price int)$$, '{sku}');
SELECT * FROM test.refresh('prices');
CALL test.put('prices/a.csv', E'sku,price\ntea,3\njam,4\n');
SELECT * FROM test.refresh();
TABLE total;
SELECT count(*) FROM dlt.quarantine;
DROP TABLE total, backfill, prices;

-- Mistakes.
CREATE PROCEDURE test.define(arguments text) LANGUAGE sql AS $$
    SELECT dlt.create_streaming_table('bad', format('SELECT * FROM STREAM read_files(%s)', arguments))
$$;
CALL test.define($$'nowhere/x'$$);
CALL test.define($$'landing/nothing/*.csv'$$);
CALL test.define($$'landing/{prices,../..}/x'$$);
CALL test.define($$'/etc/hostname'$$);
CALL test.define($$'landing/' || 'prices'$$);
CALL test.define($$'landing/prices', 'csv'$$);
CALL test.define($$'landing/prices', format => 'orc'$$);
CALL test.define($$'landing/prices', sep => ';'$$);
CALL test.define($$'landing/prices', delimiter => '||'$$);
CALL test.define($$'landing/prices', encoding => 'ebcdic'$$);
CALL test.define($$'landing/prices', encoding => 'ASCII//TRANSLIT'$$);
CALL test.define($$'landing/prices', odd_lines => 'drop'$$);
CALL test.define($$'landing/prices', date_format => 'DD/YYYY'$$);
CALL test.define($$'landing/prices', skip_rows => -1$$);
CALL test.define($$'landing/prices', schema => 'sku'$$);
CALL test.define($$'landing/prices', schema => 'sku text NOT NULL'$$);
CALL test.define($$'landing/prices', schema => 'price money'$$);
CALL test.define($$'landing/prices', schema => 'a_b int, "A B" int'$$);
SELECT dlt.create_streaming_table('bad', $$SELECT DISTINCT 1 FROM STREAM read_files('landing/prices')$$);
SELECT dlt.create_materialized_view('bad', $$SELECT * FROM STREAM read_files('landing/prices')$$);
SELECT * FROM dlt_internal.read_files('landing/prices', '{}', false, true) AS f (sku int);
CREATE SERVER bad FOREIGN DATA WRAPPER dlt_files OPTIONS (path 'relative');
CREATE SERVER bad FOREIGN DATA WRAPPER dlt_files OPTIONS (path '/', folder '/');
CREATE SERVER bad FOREIGN DATA WRAPPER dlt_files OPTIONS (path '/', encoding '');

-- A role needs USAGE on the volume, at each refresh, and nothing else.  It cannot move a volume.
CREATE ROLE regress_dlt_loader;
GRANT ALL ON SCHEMA s TO regress_dlt_loader;
SET ROLE regress_dlt_loader;
CALL test.define($$'landing/prices', schema => 'sku text'$$);
RESET ROLE;
GRANT USAGE ON FOREIGN SERVER landing TO regress_dlt_loader;
SET ROLE regress_dlt_loader;
CALL test.define($$'landing/prices'$$);
SELECT * FROM test.refresh();
RESET ROLE;
REVOKE USAGE ON FOREIGN SERVER landing FROM regress_dlt_loader;
SELECT * FROM test.refresh();
ALTER SERVER landing OWNER TO regress_dlt_loader;
SET ROLE regress_dlt_loader;
ALTER SERVER landing OPTIONS (SET path '/');
RESET ROLE;
CALL test.drop_volume();
DROP OWNED BY regress_dlt_loader;
DROP ROLE regress_dlt_loader;

\i :root/test/sql/cleanup.sql
