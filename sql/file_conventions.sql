-- A flow settles each column's decimal mark and order of dates once, and keeps them.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql
\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never
SET datestyle = ISO;

CREATE PROCEDURE test.define(arguments text) LANGUAGE sql AS $$
    SELECT dlt.create_streaming_table('t', format('SELECT id, v FROM STREAM read_files(%s)', arguments))
$$;
CREATE FUNCTION test.settled(dataset text DEFAULT 't') RETURNS SETOF text LANGUAGE sql AS $$
    SELECT line FROM unnest(string_to_array(dlt.explain(dataset), E'\n')) line WHERE line ~ '^  \w+ (has|is in) '
$$;
-- Land a file, refresh, and give the rows of t.
CREATE FUNCTION test.land(path text, content text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL test.put(path, content);
    PERFORM dlt.refresh('t');
    RETURN (SELECT string_agg(format('%s=%s', id, v), ' ' ORDER BY id) FROM t);
END
$$;

-- Nothing is settled by a refresh that is rolled back, or by another column.
CALL test.define($$'landing/n/*.csv', schema => 'id int, v numeric, w numeric'$$);
BEGIN;
SELECT test.land('n/2.csv', E'id;v;w\n1;2.5;\n');
ROLLBACK;
SELECT test.land('n/2.csv', E'id;v;w\n1;1.250;2,5\n');
SELECT test.land('n/2.csv', E'id,v,w\n1,1.250,"2,5"\n');
SELECT test.land('n/2.csv', E'id,v,w\n1,"1.250",\n');
SELECT test.land('n/2.csv', E'id;v;w\n1;2,5;\n2;2.5;\n');
SELECT test.settled();

-- Each column has its own convention, which later files follow whatever their format.
SELECT test.land('n/2.csv', E'id;v;w\n1;1.250;1.250\n2;1.250,50;0.5\n');
SELECT test.land('n/1.csv', E'id,v,w\n3,12.000,1.250\n');
SELECT test.settled();

-- A file that contradicts it is refused, unless the value is plainly a stray.
SELECT test.land('n/3.csv', E'id;v;w\n4;2.5;\n');
SELECT test.land('n/3.csv', E'id;v;w\n4;2.5;\n5;2,5;\n6;1.250;\n');
SELECT test.land('n/3.csv', E'id;v;w\n4;2.5;\n5;2,5;\n');
SELECT dlt.replay('t');

-- It outlasts the file that showed it, a full refresh and a wider path.
CALL test.shell('rm n/2.csv n/3.csv');
SELECT count(*) FROM dlt.refresh('t', full_refresh => true, allow_loss => true);
CALL test.define($$'landing/n/*', schema => 'id int, v numeric, w numeric'$$);
SELECT test.land('n/4.txt', E'id,v,w\n7,1.500,\n');

-- An option overrules it, and its choice stays.
CALL test.define($$'landing/n/*', schema => 'id int, v numeric, w numeric', decimal_separator => '.'$$);
SELECT test.land('n/5.csv', E'id;v;w\n8;1.500;\n9;2,5;\n');
CALL test.define($$'landing/n/*', schema => 'id int, v numeric, w numeric'$$);
SELECT test.land('n/6.csv', E'id;v;w\n10;1,500;\n');
SELECT test.settled();

-- Only the owner sees it.  A reset forgets it, and so does a drop.
CREATE ROLE regress_dlt_curious;
GRANT USAGE ON SCHEMA s, test TO regress_dlt_curious;
GRANT SELECT ON t TO regress_dlt_curious;
SET ROLE regress_dlt_curious;
SELECT count(*) FROM test.settled();
RESET ROLE;
DROP OWNED BY regress_dlt_curious;
DROP ROLE regress_dlt_curious;
SELECT dlt.reset('t', allow_loss => true);
SELECT count(*) FROM test.settled();
CALL test.shell('rm n/*');

-- The format's decimal point decides only values like the one that it was assumed for.
SELECT test.land('n/1.csv', E'id,v,w\n1,1.250,\n');
SELECT test.settled();
SELECT test.land('n/2.csv', E'id;v;w\n2;1,250;\n');
SELECT test.land('n/2.csv', E'id,v,w\n2,"1.250,50",\n');
SELECT test.land('n/2.csv', E'id;v;w\n2;1,250;\n3;0.5;\n');
DROP TABLE t;
SELECT count(*) FROM dlt_internal.convention;

-- Another column helps a declared integer, but only with a value that is no integer the other way.
CALL test.define($$'landing/i', schema => 'id int, v int, w numeric'$$);
SELECT test.land('i/1.csv', E'id;v;w\n1;1.250;2\n');
SELECT test.land('i/1.csv', E'id;v;w\n1;12.000;2,5\n');
SELECT test.land('i/1.csv', E'id;v;w\n1;12.000;2,5\n2;1.250;\n');
DROP TABLE t;

-- The beginning of a value settles nothing that its whole leaves in doubt, and may be a stray.
CALL test.define($$'landing/g', schema => 'id int, v numeric'$$);
SELECT test.land('g/1.csv', E'id;v\n1;1,2');
SELECT test.land('g/1.csv', E'id;v\n1;1,234\n');
SELECT test.land('g/1.csv', E'id;v\n1;1,23\n');
SELECT test.land('g/2.csv', E'id;v\n2;2,5\n3;1.2');
SELECT test.land('g/2.csv', E'id;v\n2;2,5\n3;1.250,5\n');
DROP TABLE t;

-- Dates.  A replay reads a field that was no column by what has been settled since.
CALL test.put('d/0.csv', E'id;v\nx;05/04/2026\n');
SELECT dlt.create_streaming_table('t', $$SELECT id, NULL::date AS v FROM STREAM read_files('landing/d', schema => 'id int')$$);
SELECT count(*) FROM test.refresh();
CALL test.define($$'landing/d', schema => 'id int, v date', null_string => 'x'$$);
SELECT dlt.replay('t');
SELECT test.land('d/1.csv', E'id;v\n1;25/03/2026\n');
SELECT dlt.replay('t');
SELECT test.land('d/2.csv', E'id;v\n2;01/04/2026\n3;04/13/2026\n');
SELECT test.land('d/2.csv', E'id;v\n2;01/04/26\n');
SELECT test.land('d/2.csv', E'id;v\n2;01/04/2026\n3;2026-04-13\n');
DROP TABLE t;

-- Two calls in one query are settled apart.
CALL test.put('es/1.csv', E'id;v\n1;25/03/2026\n');
CALL test.put('us/1.csv', E'id;v\n2;03/25/2026\n');
CALL test.put('es/2.csv', E'id;v\n3;01/04/2026\n');
SELECT dlt.create_streaming_table('t', $$
    SELECT id, v FROM STREAM read_files('landing/es') UNION ALL SELECT id, v FROM STREAM read_files('landing/us')$$);
SELECT count(*) FROM test.refresh();
SELECT test.land('us/2.csv', E'id;v\n4;04/01/2026\n');
DROP TABLE t;

-- Without STREAM, a flow remembers what a file that has been replaced showed, and so do its checks.
CALL test.put('p.csv', E'id,v\n1,"2,5"\n');
SELECT dlt.apply_changes_from_snapshot('t', $$SELECT id, v FROM read_files('landing/p.csv')$$, '{id}');
SELECT dlt.create_materialized_view('total', $$SELECT sum(v) FROM read_files('landing/p.csv')$$);
SELECT count(*) FROM test.refresh();
SELECT test.land('p.csv', E'id,v\n1,1.250\n');
SELECT * FROM dlt.verify('total');
TABLE total;
SELECT test.settled('total');
SELECT count(*) FROM test.refresh(full_refresh => true);
SELECT * FROM t, total;
DROP TABLE t, total;

-- A second currency is a warning in a declared column, and an error in an inferred one.
CALL test.define($$'landing/c', schema => 'id int, v numeric'$$);
SELECT test.land('c/1.csv', E'id;v\n1;12,50 €\n');
SELECT test.settled();
SELECT test.land('c/2.csv', E'id;v\n2;R$ 12,50\n');
DROP TABLE t;
CALL test.shell('rm c/2.csv');
CALL test.define($$'landing/c'$$);
SELECT test.land('c/2.csv', E'id;v\n2;R$ 12,50\n');
DROP TABLE t;

CALL test.drop_volume();
\i :root/test/sql/cleanup.sql
