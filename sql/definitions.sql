-- Defining, changing and dropping datasets.
SET dlt.fill_on_define = off;  -- to see what a definition itself leaves
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE t (id int PRIMARY KEY, g text, v numeric);
INSERT INTO t VALUES (1, 'a', 1.5), (2, 'a', 2), (3, 'b', 3);
CREATE VIEW test.columns AS
SELECT attrelid::regclass AS rel, string_agg(attname || ' ' || format_type(atttypid, atttypmod) ||
       CASE WHEN attnotnull THEN ' not null' ELSE '' END, ', ' ORDER BY attnum) AS columns
FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped GROUP BY 1;

-- Mistakes are reported when they are made, at their place.
SELECT dlt.create_materialized_view('gold.bad', E'SELECT id,\n       amount FROM t');
SELECT dlt.create_streaming_table('gold.bad', 'SELECT id FROM STREAM t WHERE nope > 1');
SELECT dlt.create_streaming_table('gold.bad', 'SELECT id FROM STREAM(nope)');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT id FROM t WHERE');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT id, v AS id FROM t');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT 1; SELECT 2');
SELECT dlt.create_materialized_view('gold.bad', 'WITH d AS (DELETE FROM t RETURNING *) TABLE d');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT * INTO u FROM t');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT id FROM t', columns => 'id intger');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT id FROM t', columns => 'id int) INHERITS (t');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT id FROM t', columns => 'id int UNIQUE DEFERRABLE');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT id, g FROM t', columns => 'id int');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT id FROM t', refresh_policy => 'eager');
SELECT dlt.create_materialized_view('gold.bad', 'SELECT id FROM t', cluster_by => '{di}');
SELECT dlt.create_materialized_view('gold.', 'SELECT id FROM t');
SELECT dlt.create_materialized_view('pg_temp.bad', 'SELECT id FROM t');
SELECT dlt.create_materialized_view('t', 'SELECT 1 AS one');
SELECT dlt.create_materialized_view(NULL, 'SELECT 1 AS one');

-- Defining loads nothing, repeating changes nothing, and what is left out keeps its value.
SELECT dlt.create_materialized_view('Gold.Totals', 'SELECT g, sum(v) AS total FROM t GROUP BY g',
                                    comment => 'Totals', pipeline => 'Reports', refresh_policy => 'incremental');
SELECT count(*) FROM gold.totals;
SELECT * FROM test.check();
SELECT dlt.create_materialized_view('gold.totals', 'select G, sum(t.v) total from s.t group by 1');
SELECT * FROM test.check();
SELECT dataset, kind, pipeline, refresh_policy, comment FROM dlt.datasets;

-- A changed view keeps its table, and its old rows until it is refreshed.
CREATE INDEX by_total ON gold.totals (total);
CREATE VIEW mine AS SELECT total FROM gold.totals;
SELECT dlt.create_materialized_view('gold.totals', 'SELECT g, sum(v) AS total, count(*) AS n FROM t GROUP BY g');
SELECT * FROM gold.totals ORDER BY g;
SELECT * FROM test.check();
SELECT dlt.create_materialized_view('gold.totals', 'SELECT g, count(*) AS n FROM t GROUP BY g');
SELECT dlt.create_materialized_view('gold.totals', 'SELECT g, sum(v) AS total, count(*)::text AS n FROM t GROUP BY g');
SELECT * FROM test.check();
SELECT 'gold.by_total'::regclass, (SELECT count(*) FROM mine);
DROP VIEW mine;

-- Declared columns: cast, enforced, and changed in place.
SELECT dlt.create_materialized_view('typed', 'SELECT v, id FROM t', columns => $$
    id bigint PRIMARY KEY, v numeric(5,0) CHECK (v < 10), note text DEFAULT 'none',
    doubled numeric GENERATED ALWAYS AS (v * 2) STORED $$);
SELECT * FROM test.refresh('typed');
UPDATE t SET v = 4 WHERE id = 3;
SELECT * FROM test.refresh('typed');
SELECT * FROM typed ORDER BY id;
UPDATE t SET v = 10 WHERE id = 3;
SELECT * FROM test.refresh('typed');
SELECT dlt.create_materialized_view('typed', 'SELECT v, id, g FROM t',
                                    columns => 'id bigint, v numeric(5,0) UNIQUE, g text NOT NULL');
SELECT columns FROM test.columns WHERE rel = 'typed'::regclass;
UPDATE t SET v = id;
SELECT * FROM test.refresh('typed');
UPDATE t SET v = 4 - id;
SELECT * FROM test.refresh('typed');
SELECT dlt.drop('typed');

-- A streaming table gains columns freely, and loses them only by reset.
SELECT dlt.create_streaming_table('bronze.t', 'SELECT id FROM STREAM(t)');
SELECT * FROM test.refresh('bronze');
INSERT INTO t VALUES (4, 'c', 4);
SELECT dlt.create_streaming_table('bronze.t', 'SELECT id, g FROM STREAM(t)', reset => true);
SELECT * FROM test.refresh('bronze');
SELECT * FROM bronze.t ORDER BY id;
SELECT dlt.create_streaming_table('bronze.t', 'SELECT id FROM STREAM(t)');
SELECT dlt.create_streaming_table('bronze.t', 'SELECT id::text, g FROM STREAM(t)');
SELECT dlt.create_materialized_view('bronze.t', 'SELECT id, g FROM t');
SELECT dlt.create_streaming_table('bronze.t', allow_reset => false);
SELECT dlt.create_streaming_table('bronze.t', 'SELECT id FROM STREAM(t)', reset => true);
SELECT dlt.create_streaming_table('silver.t', 'SELECT id FROM STREAM(bronze.t, skip_changes => true)');
SELECT * FROM test.refresh('silver');
SELECT dlt.create_streaming_table('bronze.t', 'SELECT g FROM STREAM(t)', allow_reset => true, reset => true);
SELECT dlt.create_streaming_table('bronze.t', 'SELECT id FROM STREAM(t)', allow_reset => true, reset => true);
SELECT * FROM test.refresh('silver');
SELECT * FROM test.refresh('silver', full_refresh => true);
SELECT dlt.create_materialized_view('silver.t', 'SELECT id FROM bronze.t', reset => true);
SELECT * FROM test.check('silver');

-- Only a refresh writes a view, and only a definition changes its columns.
INSERT INTO silver.t VALUES (9);
TRUNCATE silver.t;
ALTER TABLE silver.t ADD COLUMN more int;
ALTER TABLE silver.t RENAME id TO key;
ALTER TABLE silver.t SET UNLOGGED;

-- Cycles, also through a plain view that is replaced later.
SELECT dlt.create_streaming_table('bronze.t', 'SELECT id FROM STREAM(t) WHERE id NOT IN (TABLE silver.t)');
CREATE VIEW between_them AS SELECT id FROM t;
SELECT dlt.create_materialized_view('one', 'TABLE between_them');
SELECT dlt.create_materialized_view('two', 'TABLE one');
CREATE OR REPLACE VIEW between_them AS SELECT id FROM two;
SELECT * FROM test.refresh('two');
SELECT dataset FROM dlt.refresh('bronze.t+');
CREATE OR REPLACE VIEW between_them AS SELECT id FROM t;

-- Renaming and moving.
ALTER TABLE one RENAME TO uno;
ALTER TABLE uno SET SCHEMA silver;
SELECT * FROM test.refresh('two');
SELECT dataset, pipeline FROM dlt.datasets ORDER BY 1;

-- Dropping.
SELECT dlt.drop('silver.uno');
SELECT test.sqlstate('DROP TABLE silver.uno');
SELECT dlt.drop('silver.uno', cascade => true);
SELECT dlt.drop('silver.uno');
SELECT dlt.drop('t');
SET client_min_messages = warning;
DROP TABLE t CASCADE;
RESET client_min_messages;
SELECT dataset, (SELECT count(*) FROM dlt.flows f WHERE f.dataset = d.dataset) AS flows
FROM dlt.datasets d ORDER BY 1;

\i :root/test/sql/cleanup.sql
