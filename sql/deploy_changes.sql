-- Pipeline SQL: deploying changed scripts over datasets that hold rows, and what names stand for.
SET dlt.fill_on_define = off;  -- to see what a definition itself leaves
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE ROLE regress_dep_owner;
CREATE ROLE regress_dep_reader;
GRANT ALL ON SCHEMA s TO regress_dep_owner, regress_dep_reader;
SET ROLE regress_dep_owner;
CREATE TABLE east (id int, v int, seq int);
CREATE TABLE west (LIKE east);
INSERT INTO east VALUES (1, 10, 1), (2, 20, 1), (1, 11, 2);
INSERT INTO west VALUES (7, 70, 1);
CREATE FUNCTION deploy(script text, x text DEFAULT '', reset text[] DEFAULT NULL)
    RETURNS TABLE (dataset text, action text, reason text) LANGUAGE sql AS $$
    SELECT * FROM dlt.deploy(script, variables => jsonb_build_object('x', x), reset => reset)
    WHERE action <> 'orphan' $$;

-- A column is retyped under ordinary views.  What does not read it is left alone.
SELECT $$
    CREATE MATERIALIZED VIEW base AS SELECT id, v::${x} FROM east;
    CREATE VIEW shown COMMENT 'for all' AS SELECT id, v FROM base;
    CREATE VIEW texts AS SELECT id, v::text FROM shown;
    CREATE MATERIALIZED VIEW sums AS SELECT sum(v) AS v FROM shown;
    CREATE MATERIALIZED VIEW longest AS SELECT max(v) AS v FROM texts;
    CREATE MATERIALIZED VIEW ids AS SELECT id FROM base$$ AS views \gset
SELECT count(*) FROM deploy(:'views', 'int');
SELECT count(*) FROM dlt.refresh('s');
GRANT SELECT ON shown TO regress_dep_reader WITH GRANT OPTION;
GRANT UPDATE (v) ON shown TO regress_dep_reader;
COMMENT ON COLUMN shown.v IS 'the value';
ALTER VIEW shown SET (security_barrier);
ALTER VIEW texts SET (security_invoker);
CREATE VIEW mine AS SELECT v FROM texts;
SET ROLE regress_dep_reader;
GRANT SELECT ON shown TO PUBLIC;
RESET ROLE;
ALTER DEFAULT PRIVILEGES IN SCHEMA s GRANT DELETE ON TABLES TO regress_dep_reader;
SELECT * FROM deploy(:'views', 'numeric(5, 1)');
ALTER DEFAULT PRIVILEGES IN SCHEMA s REVOKE DELETE ON TABLES FROM regress_dep_reader;
SET ROLE regress_dep_owner;
SELECT * FROM test.check('s');
TABLE mine ORDER BY 1;
SELECT relname, relowner::regrole, reloptions, obj_description(oid) FROM pg_class
WHERE oid IN ('shown'::regclass, 'texts'::regclass) ORDER BY 1;
SELECT grantor, grantee, privilege_type, is_grantable FROM information_schema.table_privileges
WHERE table_name = 'shown' AND grantee <> 'regress_dep_owner' ORDER BY 1, 2;
SELECT attacl, col_description(attrelid, attnum) FROM pg_attribute WHERE attrelid = 'shown'::regclass AND attname = 'v';
SELECT DISTINCT action FROM deploy(:'views', 'numeric(5, 1)');
SELECT DISTINCT status FROM dlt.diff(:'views', variables => '{"x": "numeric(5, 1)"}');
INSERT INTO east VALUES (3, 30, 1);
SELECT dataset, equal FROM test.check('s');

-- Whatever else would break or be lost is refused by name.
CREATE VIEW outside AS SELECT v FROM base;
SELECT deploy(:'views', 'int');
CREATE OR REPLACE VIEW outside AS SELECT v FROM shown;
SELECT deploy(:'views', 'int');
DROP VIEW outside;
SELECT dlt.create_materialized_view('outside', 'SELECT v FROM shown');
SELECT deploy(:'views', 'int');
DROP TABLE outside;
ALTER VIEW shown ALTER id SET DEFAULT 0;
SELECT deploy(:'views', 'int');
ALTER VIEW shown ALTER id DROP DEFAULT;
SELECT deploy('CREATE VIEW base AS SELECT 1 AS n');
SELECT DISTINCT action FROM deploy(:'views', 'numeric(5, 1)');

-- A view may lose and move columns, and the datasets on it follow its query.
SELECT * FROM deploy(replace(:'views', 'SELECT id, v FROM base', 'SELECT -v AS v, id FROM base'), 'numeric(5, 1)');
SELECT dataset, equal FROM test.check('s');
DROP VIEW mine;
SELECT * FROM deploy(replace(:'views', 'id, v::text', 'v::text'), 'numeric(5, 1)');
SELECT dataset, equal FROM test.check('s');
SET client_min_messages = warning;
DROP TABLE sums, longest, ids, base CASCADE;
RESET client_min_messages;

-- Streams cannot go on after a reset, so their tables must be named too.  CHANGES can.
SELECT $$
    CREATE STREAMING TABLE bronze AS SELECT id, v::${x} FROM STREAM east;
    CREATE STREAMING TABLE silver AS SELECT id FROM STREAM bronze;
    CREATE STREAMING TABLE gold AS SELECT id FROM STREAM(silver, skip_changes => true);
    CREATE STREAMING TABLE audit AS SELECT _change_type, v::text FROM CHANGES(bronze)$$ AS chain \gset
SELECT count(*) FROM deploy(:'chain', 'int');
SELECT count(*) FROM dlt.refresh('s');
SELECT deploy(:'chain', 'smallint', '{bronze}');
SELECT deploy(:'chain', 'smallint', '{bronze,silver}');
SELECT * FROM deploy(:'chain', 'smallint', '{bronze,silver,gold}');
SELECT dataset, method, rows_in FROM dlt.refresh('s') ORDER BY 1;
SELECT (SELECT count(*) FROM gold) = (SELECT count(*) FROM east) AS equal;
DROP TABLE audit, gold, silver, bronze;

-- Flows change together.  Their table has all their columns, with the widest types.
SELECT $$
    CREATE STREAMING TABLE pooled CLUSTER BY (seq);
    CREATE FLOW e AS INSERT INTO pooled BY NAME SELECT id, ${x} FROM STREAM east;
    CREATE FLOW w AS INSERT INTO pooled BY NAME SELECT id + 0.5 AS id, seq, ${x} FROM STREAM west$$ AS flows \gset
SELECT * FROM deploy(:'flows', 'v');
SELECT rows_in FROM dlt.refresh('s');
SELECT deploy(:'flows', '(v / 4)::smallint AS v');
SELECT * FROM deploy(:'flows', '(v / 4)::smallint AS v', '{pooled}');
SELECT rows_in FROM dlt.refresh('s');
SELECT id, seq, round(v, 2) FROM pooled ORDER BY 1, 3;
SELECT * FROM deploy(:'flows', 'v::text AS renamed', '{pooled}');
SELECT rows_in FROM dlt.refresh('s');
SELECT * FROM deploy(:'flows', 'v::text AS renamed, 1 AS added', '{pooled}');
SELECT rows_in FROM dlt.refresh('s');
TABLE pooled ORDER BY id, renamed;
DROP TABLE pooled;

SELECT $$
    CREATE STREAMING TABLE merged (id NOT NULL);
    CREATE FLOW e AS AUTO CDC INTO merged FROM STREAM east KEYS (id) SEQUENCE BY seq ${x};
    CREATE FLOW w AS AUTO CDC INTO merged FROM STREAM west KEYS (id) SEQUENCE BY seq ${x}$$ AS cdc \gset
SELECT * FROM deploy(:'cdc');
SELECT rows_in FROM dlt.refresh('s');
SELECT deploy(:'cdc', 'STORED AS SCD TYPE 2');
SELECT * FROM deploy(:'cdc', 'STORED AS SCD TYPE 2', '{merged}');
SELECT rows_in FROM dlt.refresh('s');
SELECT * FROM deploy(:'cdc', 'STORED AS SCD TYPE 2', '{merged}');
TABLE merged ORDER BY id, seq;
SELECT * FROM deploy(replace(:'cdc', '(id NOT NULL)', ''), 'COLUMNS * EXCEPT (seq)', '{merged}');
SELECT rows_in FROM dlt.refresh('s');
TABLE merged ORDER BY id;
DROP TABLE merged;

-- A flow keeps its position as long as it keeps its name.
SELECT * FROM deploy('CREATE STREAMING TABLE t; CREATE FLOW t AS INSERT INTO t BY NAME SELECT * FROM STREAM west');
SELECT rows_in FROM dlt.refresh('s');
SELECT * FROM deploy('CREATE STREAMING TABLE t AS SELECT * FROM STREAM west');
SELECT rows_in FROM dlt.refresh('s');
SELECT * FROM dlt.deploy('CREATE STREAMING TABLE t; CREATE FLOW u AS INSERT INTO t BY NAME SELECT * FROM STREAM west',
                         keep_rows => '{t}') WHERE action <> 'orphan';
DROP TABLE t;

-- An item of WITH hides a name only where it is in scope, and never LIVE.name.
SELECT dataset FROM deploy($$
    CREATE LIVE TABLE own AS WITH RECURSIVE z(n) AS (SELECT 1), own(id) AS (SELECT 5) TABLE own;
    CREATE LIVE TABLE early AS WITH late AS (SELECT id + 1 AS id FROM late) TABLE late;
    CREATE LIVE TABLE nested AS SELECT * FROM (WITH later AS (SELECT 9 AS id) TABLE later) w UNION ALL TABLE later;
    CREATE LIVE TABLE prefixed AS WITH late AS (SELECT 9 AS id) SELECT late.id FROM LIVE.late;
    CREATE LIVE TABLE viewed AS WITH tmp AS (SELECT id + 1 AS id FROM tmp) TABLE tmp;
    CREATE TEMPORARY VIEW tmp AS SELECT 3 AS id;
    CREATE LIVE TABLE late AS SELECT 1 AS id;
    CREATE LIVE TABLE later AS SELECT 2 AS id$$);
SELECT count(*) FROM dlt.refresh('s');
SELECT (TABLE own) AS own, (TABLE early) AS early, ARRAY(TABLE nested ORDER BY 1) AS nested,
       (TABLE prefixed) AS prefixed, (TABLE viewed) AS viewed;
SELECT deploy('CREATE TEMP VIEW v AS SELECT 1 AS n; CREATE LIVE TABLE a AS WITH v AS (SELECT 2 AS n) TABLE LIVE.v');
RESET ROLE;

-- Names are followed along the search path, and those in reset into any schema.
SELECT * FROM deploy('USE SCHEMA dep_a; CREATE LIVE TABLE a AS TABLE found; CREATE LIVE TABLE s.found AS SELECT 1 AS n',
                     reset => '{a}');
SELECT deploy('CREATE LIVE TABLE x.a AS SELECT 1 AS n; CREATE LIVE TABLE y.a AS SELECT 1 AS n', reset => '{a}');

-- Forms from notebooks.
SELECT * FROM deploy('CREATE INCREMENTAL LIVE TABLE old AS SELECT * FROM STREAM(west)');
SELECT deploy(E'CREATE LIVE TABLE a AS SELECT 1 AS n\r\n-- COMMAND ----------\r\nCREATE LIVE TABLE b AS TABLE a');
SELECT deploy($$CREATE LIVE TABLE a COMMENT 'it\'s' AS SELECT 1 AS n$$);
SELECT deploy($$SET start_date = '2025-01-01'$$);
SELECT deploy('CREATE LIVE VIEW a (CONSTRAINT c EXPECT (n > 0)) AS SELECT 1 AS n');
SELECT deploy('CREATE LIVE TABLE a AS SELECT current_timestamp() AS t');
SELECT deploy('CREATE LIVE TABLE a AS SELECT now() - INTERVAL 7 DAYS AS t');
SELECT deploy('CREATE LIVE TABLE a AS SELECT round(v::DOUBLE, 2) AS v FROM east');
SELECT deploy('CREATE LIVE TABLE a AS SELECT round(, 2) AS v FROM east');
SELECT deploy('CREATE STREAMING TABLE a AS SELECT * FROM STREAM east WITH (SKIPCHANGECOMMITS)');

SET client_min_messages = warning;
DROP TABLE old;
DROP SCHEMA dep_a CASCADE;
DROP OWNED BY regress_dep_owner, regress_dep_reader CASCADE;
DROP ROLE regress_dep_owner, regress_dep_reader;
\i :root/test/sql/cleanup.sql
