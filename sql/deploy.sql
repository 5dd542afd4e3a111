-- Pipeline SQL: dlt.deploy.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE SCHEMA dep_raw;
CREATE TABLE dep_raw.events (id int, city text, amount numeric, op text, seq int);
CREATE TABLE dep_raw.archive (LIKE dep_raw.events);
INSERT INTO dep_raw.events VALUES (1, 'Porto', 10, 'I', 1), (2, 'Braga', 20, 'I', 1), (1, 'Faro', 15, 'U', 2),
    (2, NULL, NULL, 'D', 3), (NULL, 'Beja', 1, 'I', 4);
INSERT INTO dep_raw.archive VALUES (3, 'Faro', 5, 'I', 0);

-- Statements come in any order.
CREATE TABLE dep_raw.scripts AS SELECT $$
CREATE OR REFRESH MATERIALIZED VIEW totals (CONSTRAINT positive EXPECT (total > 0))
    COMMENT 'By city; that''s all' CLUSTER BY (city) REFRESH POLICY INCREMENTAL
    AS SELECT city, sum(amount) AS total FROM placed GROUP BY city;
CREATE TEMPORARY VIEW placed AS SELECT * FROM LIVE.orders WHERE city <> '${nowhere}';
CREATE FLOW upserts AS AUTO CDC INTO orders FROM STREAM(events) KEYS (id)
    APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS * EXCEPT (op);
CREATE STREAMING TABLE orders;
CREATE STREAMING TABLE history;
APPLY CHANGES INTO LIVE.history FROM events KEYS (id) IGNORE NULL UPDATES APPLY AS DELETE WHEN op = 'D'
    SEQUENCE BY STRUCT(seq, id) COLUMNS (id, city) STORED AS SCD TYPE 2 TRACK HISTORY ON (city);
CREATE FLOW backfill AS INSERT INTO ONCE events BY NAME SELECT * FROM dep_raw.archive;
/* A comment; with ${no_variable}. */
CREATE PRIVATE STREAMING TABLE `Events` (CONSTRAINT has_id EXPECT (id IS NOT NULL) ON VIOLATION DROP ROW)
    TBLPROPERTIES ('quality' = 'bronze')
    AS SELECT id, CAST(city AS STRING) AS city, amount, op, seq FROM STREAM ${source};
CREATE VIEW cities AS SELECT city FROM totals
$$::text AS script;
CREATE FUNCTION dep_raw.deploy(old text DEFAULT '', new text DEFAULT '', dry_run boolean DEFAULT false)
    RETURNS TABLE (dataset text, action text, reason text) LANGUAGE sql AS $$
    SELECT d.* FROM dep_raw.scripts,
        dlt.deploy(replace(script, old, new), schema => 'dep', dry_run => dry_run,
                   variables => '{"source": "dep_raw.events", "nowhere": "it''s"}') d ORDER BY 1 $$;

-- A dry run leaves nothing.
SELECT * FROM dep_raw.deploy(dry_run => true);
SELECT to_regnamespace('dep');
SELECT * FROM dep_raw.deploy();
SELECT dataset, method FROM dlt.refresh('dep') ORDER BY 1;
SELECT * FROM dep.totals ORDER BY 1;
SELECT * FROM dep.history ORDER BY id, __start_at;
SELECT obj_description('dep.totals'::regclass), (SELECT count(*) FROM dep.cities);

-- The same again, or in another layout, changes nothing.
SELECT DISTINCT action FROM dep_raw.deploy();
SELECT DISTINCT action FROM dep_raw.deploy(' FROM ', E' -- why\r\n\tfrom ');
INSERT INTO dep_raw.events VALUES (4, 'Braga', 7, 'I', 5);
SELECT dataset, method, rows_in FROM dlt.refresh('dep') ORDER BY 1;
SELECT dataset, ok FROM dlt.verify('dep');

-- What a declaration no longer has goes.
BEGIN;
SELECT * FROM dep_raw.deploy('sum(amount)', 'max(amount)') WHERE action <> 'unchanged';
SELECT * FROM dep_raw.deploy('(CONSTRAINT positive EXPECT (total > 0))') WHERE action <> 'unchanged';
SELECT name FROM dlt.expectations WHERE dataset LIKE 'dep.%';
ROLLBACK;
BEGIN;
SELECT * FROM dep_raw.deploy('CREATE FLOW backfill', '--') WHERE action <> 'unchanged';
SELECT count(*) FROM dep.events;
ROLLBACK;
BEGIN;
SELECT * FROM dep_raw.deploy($$APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq$$, 'SEQUENCE BY seq')
    WHERE action <> 'unchanged';
ROLLBACK;

-- Datasets that the script leaves out stay.
BEGIN;
SELECT * FROM dlt.deploy('CREATE LIVE TABLE dep.one AS SELECT 1::LONG AS n') ORDER BY 1;
ROLLBACK;

-- A column is retyped together with its readers, but stored rows go only with reset.
\set chain 'CREATE LIVE TABLE sums AS SELECT sum(amount) AS total FROM copy; CREATE STREAMING TABLE copy AS SELECT id, amount::${type} FROM STREAM dep_raw.archive'
SELECT * FROM dlt.deploy(:'chain', variables => '{"type": "LONG"}');
SELECT count(*) FROM dlt.refresh('s');
SELECT * FROM dlt.deploy(:'chain', variables => '{"type": "DOUBLE"}');
SELECT *, pg_typeof(amount) FROM copy;
SELECT * FROM dlt.deploy(:'chain', variables => '{"type": "DOUBLE"}', reset => '{copy}');
SELECT * FROM test.check('s');
SELECT *, pg_typeof(total) FROM sums;

-- A temporary view may read a stream, and a value within quotes stays text.
SELECT * FROM dlt.deploy($$
    CREATE TEMPORARY VIEW fresh AS SELECT id, '${note}' AS note FROM STREAM(dep_raw.archive);
    CREATE STREAMING TABLE noted CLUSTER BY (id) AS WITH w AS (SELECT * FROM STREAM(LIVE.fresh)) TABLE w$$,
    pipeline => 'notes', variables => '{"note": "''; DROP TABLE copy; --"}');
SELECT dataset, method FROM dlt.refresh('notes');
TABLE noted;

-- Declared columns.
SELECT * FROM dlt.deploy($$
    CREATE STREAMING TABLE typed (id LONG NOT NULL COMMENT 'the key', `Full Name` STRING, raw BINARY,
        CONSTRAINT typed_key PRIMARY KEY (id));
    CREATE MATERIALIZED VIEW noted (city COMMENT "the place") AS SELECT city, seq FROM dep_raw.archive$$,
    schema => 'dep_other');
SELECT attrelid::regclass, attname, atttypid::regtype, attnotnull, col_description(attrelid, attnum)
FROM pg_attribute WHERE attrelid IN ('dep_other.typed'::regclass, 'dep_other.noted'::regclass) AND attnum > 0
ORDER BY attrelid::regclass::text, attnum;

-- Errors have a line and a column, and nothing of the script is kept.
SELECT dlt.deploy(E'CREATE LIVE TABLE dep_new.a AS SELECT 1 AS n;\nCREATE LIVE TABLE dep_new.b AS\n  SELECT m FROM dep_new.a');
SELECT to_regnamespace('dep_new');
SELECT dlt.deploy('CREATE TABLE a (n int)');
SELECT dlt.deploy('CREATE LIVE TABLE a AS SELECT 1 AS n; CREATE LIVE TABLE a AS SELECT 2 AS n');
SELECT dlt.deploy('CREATE LIVE TABLE a AS TABLE b; CREATE LIVE TABLE b AS TABLE c; CREATE LIVE TABLE c AS TABLE a');
SELECT dlt.deploy('CREATE LIVE TABLE a AS SELECT * FROM ${sorce}', variables => '{"source": "t"}');
SELECT dlt.deploy('CREATE LIVE TABLE a AS SELECT ''open');
SELECT dlt.deploy('CREATE LIVE TABLE `a AS SELECT 1');
SELECT dlt.deploy('CREATE LIVE TABLE main.sales.a AS SELECT 1');
SELECT dlt.deploy('APPLY CHANGES INTO a FROM dep_raw.events KEYS (id)');
SELECT dlt.deploy('CREATE LIVE TABLE a (CONSTRAINT c EXPECT (n > 0) ON VIOLATION SKIP) AS SELECT 1 AS n');
SELECT dlt.deploy('CREATE LIVE TABLE a AS SELECT nvl(city, '''') AS city FROM dep_raw.events');
SELECT dlt.deploy('CREATE LIVE TABLE a AS SELECT * EXCEPT (op) FROM dep_raw.events');
SELECT dlt.deploy('CREATE LIVE TABLE a AS SELECT 1 AS n', reset => '{b}');
SELECT dlt.deploy('', variables => '[]');
SELECT count(*) FROM dlt.deploy('; -- nothing');

-- USE sets the schema and the pipeline, and temporary views stay in their pipeline.
CREATE TABLE dep_raw.layers AS SELECT $$
USE PIPELINE dep_top; USE SCHEMA gold;
CREATE TEMPORARY VIEW input AS SELECT id FROM silver.ids;
CREATE MATERIALIZED VIEW ids AS SELECT * FROM input;
CREATE VIEW shown AS SELECT id FROM ids WHERE id > ${least};
USE PIPELINE dep_base; USE SCHEMA silver;
CREATE TEMPORARY VIEW input AS SELECT id FROM dep_raw.archive WHERE id > ${least};
CREATE MATERIALIZED VIEW ids AS SELECT * FROM input
$$ AS script;
CREATE FUNCTION test.diff(old text DEFAULT '', new text DEFAULT '', lowest int DEFAULT 0)
RETURNS TABLE (dataset text, status text) LANGUAGE sql AS $$
    SELECT d.* FROM dep_raw.layers,
        dlt.diff(replace(script, old, new), variables => jsonb_build_object('least', lowest)) d
$$;
SELECT * FROM test.diff();
SELECT d.* FROM dep_raw.layers, dlt.deploy(script, variables => '{"least": 0}') d;
SELECT dataset, pipeline FROM dlt.datasets WHERE dataset LIKE '%.ids' ORDER BY 1;
SELECT * FROM test.check('dep_top');
SELECT dlt.deploy('USE CATALOG main');

-- diff goes by tokens, and notices variables, temporary views and changes made in other ways.
SELECT * FROM test.diff('SELECT', E'select /* all */\n');
SELECT * FROM test.diff(lowest => 1);
SELECT dlt.expect('gold.ids', 'positive', 'id > 0');
SELECT * FROM test.diff();
SELECT d.* FROM dep_raw.layers, dlt.deploy(script, variables => '{"least": 0}') d;

-- Another role's datasets are refused, but it may compare those that it can read.
CREATE ROLE regress_dep_guest;
GRANT USAGE ON SCHEMA dep, dep_raw, silver, gold TO regress_dep_guest;
GRANT SELECT ON dep_raw.layers, gold.ids, gold.shown TO regress_dep_guest;
SET ROLE regress_dep_guest;
SELECT * FROM test.diff();
SELECT dlt.deploy('CREATE LIVE TABLE dep.totals AS SELECT 1 AS n');
SELECT dlt.deploy('CREATE VIEW dep.cities AS SELECT ''x''::text AS city');
RESET ROLE;

SET client_min_messages = warning;
DROP TABLE sums, copy, noted;
DROP SCHEMA dep, dep_other, dep_raw, silver, gold CASCADE;
DROP ROLE regress_dep_guest;
\i :root/test/sql/cleanup.sql
