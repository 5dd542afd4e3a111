-- One script gives the same rows in an old database as in a new one.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\pset tuples_only on
\pset format unaligned

CREATE TABLE raw (id int PRIMARY KEY, gross int, tax int, note text);
SELECT count(*) FROM dlt.deploy($$
    CREATE MATERIALIZED VIEW v AS SELECT gross, id FROM s.raw;
    CREATE MATERIALIZED VIEW declared (gross int, id int) AS SELECT id, gross FROM s.raw;
    CREATE STREAMING TABLE t AS SELECT id, gross FROM STREAM(s.raw);
    CREATE STREAMING TABLE k;
    CREATE FLOW f AS AUTO CDC INTO k FROM STREAM(s.raw) KEYS (id) SEQUENCE BY id COLUMNS (id, note);
    CREATE VIEW plain AS SELECT * FROM v $$, schema => 'gold');
SELECT count(*) FROM dlt.refresh();

SELECT $$
    CREATE MATERIALIZED VIEW v AS SELECT id, note, tax, gross FROM s.raw;
    CREATE MATERIALIZED VIEW declared (id int, note text, tax int, gross int) AS SELECT * FROM s.raw;
    CREATE STREAMING TABLE t AS SELECT id, note, tax, gross FROM STREAM(s.raw);
    CREATE STREAMING TABLE k;
    CREATE FLOW f AS AUTO CDC INTO k FROM STREAM(s.raw) KEYS (id) SEQUENCE BY id;
    CREATE VIEW plain AS SELECT * FROM v;
    CREATE MATERIALIZED VIEW unions AS SELECT id, note, tax, gross FROM s.raw UNION ALL SELECT * FROM v
        UNION ALL TABLE declared UNION ALL SELECT x.* FROM t x UNION ALL TABLE plain;
    CREATE STREAMING TABLE streams AS SELECT id, note, tax, gross FROM STREAM(s.raw) UNION ALL SELECT * FROM STREAM(t);
    CREATE MATERIALIZED VIEW joins AS SELECT j::text FROM (
        SELECT * FROM (SELECT 7 AS tax, 0 AS zero) a JOIN v USING (tax), (k JOIN t USING (gross, id)) b ORDER BY 4) j;
    CREATE MATERIALIZED VIEW spelled AS SELECT ROW(v.*)::text AS a, to_json(x)::text AS b, to_jsonb(v) AS c
        FROM v, (SELECT * FROM k) x, LATERAL (SELECT v.*) l (p, q) WHERE q = 'a' AND (SELECT ROW(v.*)::text) LIKE '(1,a%';
    CREATE MATERIALIZED VIEW renamed AS SELECT second FROM (SELECT * FROM v) x (first, second);
    CREATE MATERIALIZED VIEW grouped AS SELECT k.*, count(*) FROM k, s.raw GROUP BY k.id $$ AS script \gset
SELECT count(*) FROM dlt.deploy(:'script', schema => 'gold');
SELECT count(*) FROM dlt.deploy(:'script', schema => 'silver');
INSERT INTO raw VALUES (1, 100, 7, 'a');
SELECT count(*) FROM dlt.refresh();

CREATE FUNCTION test.rows(name text) RETURNS jsonb[] LANGUAGE plpgsql AS $$
DECLARE
    result jsonb[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT DISTINCT to_jsonb(r) FROM %s r ORDER BY 1)', name) INTO result;
    RETURN result;
END
$$;
SELECT name, test.rows('gold.' || name) = test.rows('silver.' || name), array_to_string(test.rows('gold.' || name), ' ')
FROM unnest('{unions,streams,joins,spelled,renamed,grouped}'::text[]) name;
SELECT DISTINCT action FROM dlt.deploy(:'script', schema => 'gold');

-- What would show the table's own order is refused.
SELECT dlt.create_materialized_view('bad', 'SELECT b FROM gold.v x (a, b)');
SELECT test.sqlstate(format('SELECT dlt.create_materialized_view(%L, %L)', 'bad', query))
FROM unnest(ARRAY['SELECT md5(v::text) FROM gold.v', 'SELECT json_agg(v)::text FROM gold.v',
                  'SELECT (SELECT row_to_json(v))::text FROM gold.v', 'SELECT b FROM STREAM(gold.t) x (a, b)',
                  'SELECT (v).* FROM gold.v']) query;
SELECT dlt.create_materialized_view('good', 'SELECT b, md5(x::text) FROM silver.v x (a, b)');

\pset format aligned
\pset tuples_only off
\i :root/test/sql/cleanup.sql
