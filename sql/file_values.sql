-- Files that invite a misreading.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql
\pset tuples_only on
\pset format unaligned
\set VERBOSITY terse

-- The columns and rows that a file gives, or the error.
CREATE FUNCTION test.read(content bytea, options text DEFAULT '', name text DEFAULT 'a.csv') RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    CALL test.put_bytes(name, content);
    PERFORM dlt.create_streaming_table('t', format($q$SELECT * FROM STREAM read_files('landing/%s'%s)$q$, name, options));
    PERFORM dlt.refresh('t');
    RETURN NEXT substring(dlt.explain('t') FROM 'schema: (.*)');
    RETURN QUERY EXECUTE $q$SELECT jsonb_strip_nulls(to_jsonb(t) - '_file' - '_line')::text FROM t ORDER BY _line$q$;
    DROP TABLE t;
EXCEPTION WHEN OTHERS THEN
    RETURN NEXT SQLERRM;
END
$$;
CREATE FUNCTION test.text(content text, options text DEFAULT '', name text DEFAULT 'a.csv') RETURNS SETOF text
LANGUAGE sql AS $$ SELECT test.read(convert_to(content, 'UTF8'), options, name) $$;

-- No row is taken for the header, or left above it unreported.
SELECT test.text(E'producto;precio\npan;1\n\nleche;n/d\nsal;3\n');
SELECT test.text(E'nombre;;ciudad\nAna;x;Lima\nRui;y;Porto\n');
SELECT test.text(E'nombre\nPérez, Ana\nSilva, Rui\n');
SELECT test.text(E'importe\n1,5\n2,25\n');
SELECT test.text(E'Ventas;;\nRegión;2024;2025\nNorte;10;20\n');
SELECT test.text(E'Exportado;2026-03-25\n\nid;nombre;ciudad\n1;Ana;Lima\n');
SELECT test.text(E'Exportado;2026-03-25\n\nid;nombre\n1;Ana\n');
SELECT test.text(E'Exportado;2026-03-25\n\nid;nombre\n1;Ana\n', ', skip_rows => 1');
SELECT test.text(E'1;10\nid;importe\n2;20\n', $$, schema => 'id int, importe int'$$);
SELECT test.text(E'id;importe\n1;10\n', $$, schema => 'id int', skip_rows => 5$$);

-- An end mark, joined files, and long names.
SELECT test.text(E'id;importe\n1;2,5\n\x1a');
SELECT test.text(E'\uFEFFid;nombre\n1;a\n\uFEFFid;nombre\n2;b\n');
SELECT test.text(format(E'%1$s [a];%1$s [b]\n1;2\n', repeat('pregunta ', 9)));

-- Numbers, times and codes.
SELECT test.text(E'uds\n12.000\n300\n');
SELECT test.text(E'id,uds\n1,12.000\n', $$, schema => 'id int, uds int'$$);
SELECT test.text(E'lat;importe\n40.4168;1.250\n');
SELECT test.text(E'ip;ean\n192.168.100.200;8,41235E+12\n172.160.100.100;8412345678901\n');
SELECT test.text(E'a;b;c\n25/03/2026 10:00 CET;25/03/2026 1:05:00 p. m.;25/03/2026 1:05 AM\n');
SELECT test.text(E'n;ok\n - ;V\n', $$, schema => 'n int, ok bool', null_string => '-'$$);
SELECT test.text(E'a;b;c\n{03/04/2026};{today};{2026-04-03}\n', $$, schema => 'a date[], b date[], c date[]'$$);
SELECT test.text(E'a\nx\n', $$, schema => 'a name'$$);
SELECT test.text('{"v": [1, null]}', $$, schema => 'v oidvector'$$, 'a.json');
SELECT test.text('{"v": {"a" 1 2]}', $$, schema => 'v text'$$, 'a.json');

-- A replay takes each row through its own stream, with its fields as the file had them.
SET client_min_messages = error;
CALL test.put('r.csv', E'id;x;y\n1;n/a;1.50\n2;2,5;n/a\n');
CREATE PROCEDURE test.define(y_type text) LANGUAGE sql AS $$
    SELECT dlt.create_streaming_table('t', format($q$
        SELECT 'x' AS k, id, x::text FROM STREAM read_files('landing/r.csv', schema => 'id int, x numeric') UNION ALL
        SELECT 'y', id, y::text FROM STREAM read_files('landing/r.csv', schema => 'id int, %s')$q$, y_type))
$$;
CALL test.define('x numeric, y numeric');
SELECT count(*) FROM test.refresh();
SELECT dlt.replay('t');
CALL test.define('x text, y text');
SELECT dlt.replay('t');
SELECT * FROM t ORDER BY 1, 2;
DROP TABLE t;
CALL test.put('r.csv', E'X;5\n');
SELECT dlt.create_streaming_table('t', $$SELECT n, id::text AS code FROM STREAM read_files('landing/r.csv', schema => 'id int, n int', header => false)$$);
SELECT count(*) FROM test.refresh();
SELECT dlt.create_streaming_table('t', $$SELECT n, code FROM STREAM read_files('landing/r.csv', schema => 'code text, n int', header => false)$$);
SELECT dlt.replay('t');
TABLE t;
DROP TABLE t;
RESET client_min_messages;

-- Only a record that has itself grown is loaded again.
CALL test.put('g.csv', E'a;b\n1;2\n;');
CALL test.put('g.log', '{"a": 10}');
SELECT dlt.create_streaming_table('t', $$SELECT a, b FROM STREAM read_files('landing/g.*', schema => 'a int, b int')$$);
SELECT count(*) FROM test.refresh();
CALL test.put('g.csv', E'a;b\n1;2\n;4\n5;6');
CALL test.put('g.log', '{"a": 10}{"a": 20}');
SELECT count(*) FROM test.refresh();
CALL test.put('g.csv', E'a;b\n1;2\n;4\n5;67\n');
SELECT count(*) FROM test.refresh();
SELECT * FROM t ORDER BY a, b;
DROP TABLE t;

-- A snapshot never lacks a file that is too young, empty or gone.
CALL test.put('s.csv', E'id\n1\n');
SELECT dlt.apply_changes_from_snapshot('t', $$SELECT id FROM read_files('landing/s.csv', min_age => '1 hour')$$, '{id}');
SELECT count(*) FROM test.refresh();
CALL test.shell('touch s.csv');
SELECT count(*) FROM test.refresh();
CALL test.put('s.csv', '');
SELECT count(*) FROM test.refresh();
CALL test.shell('rm s.csv');
SELECT count(*) FROM test.refresh();
TABLE t;

CALL test.drop_volume();
\i :root/test/sql/cleanup.sql
