-- A value reaches its column unchanged, or does not fit.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql
\pset tuples_only on
\pset format unaligned
SET client_min_messages = error;
SET datestyle = ISO;
SET intervalstyle = postgres;
SET timezone = UTC;

-- The lines of a file with one column "v".
CREATE FUNCTION test.lines(written text[]) RETURNS text LANGUAGE sql AS $$
    SELECT E'id|v\n' || string_agg(format(E'%s|"%s"\n', n, replace(w, '"', '""')), '' ORDER BY n)
    FROM unnest(written) WITH ORDINALITY u (w, n)
$$;
-- What becomes of each value.  The type is declared, or inferred from the sample if there is one.
CREATE FUNCTION test.read(type text, written text[], sample text[] DEFAULT NULL) RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    CALL test.put('a.csv', test.lines(coalesce(sample, written)));
    PERFORM dlt.create_streaming_table('t', format($q$SELECT * FROM STREAM read_files('landing/a.csv'%s)$q$,
        CASE WHEN type IS NOT NULL THEN format(', schema => %L', 'id int, v ' || type) END));
    CALL test.put('a.csv', test.lines(written));
    PERFORM dlt.refresh('t');
    RETURN QUERY SELECT format('%s -> %s', written[id], coalesce(v::text, 'does not fit')) FROM t ORDER BY id;
    DROP TABLE t;
END
$$;
CREATE FUNCTION test.infer(VARIADIC sample text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    type text;
BEGIN
    CALL test.put('a.csv', test.lines(sample));
    PERFORM dlt.create_streaming_table('t', $q$SELECT v FROM STREAM read_files('landing/a.csv')$q$);
    type := (SELECT atttypid::regtype FROM pg_attribute WHERE attrelid = to_regclass('t') AND attnum = 1);
    DROP TABLE t;
    RETURN type;
END
$$;

-- Amounts keep their sign.
SELECT test.read('numeric', ARRAY['12,50 €', '€12,50', 'R$ 12,50', '-R$ 12,50', 'R$ -12,50', '1.250,50 EUR', '12,50-',
    '12,50- €', '12,50 €-', '(12,50)', '(12,50 €)', '€ (12,50)', '−  1 250,50 €', '12,-', '(-12,50)', '-12,50-', '(12,50',
    '12,50)', '(12,50)-', '12,50+', '€ 12,50 $', '12,50 CR', '12 MIO', 'CAD12', '12%', '€', '-']);

-- Nothing is rounded.
SELECT test.read('numeric(5,2)', '{1.2345, 1.2300, 125e-2, 125e-3, 0.0000, 1234, NaN}');
SELECT test.read('numeric(5,-2)', '{1200, 1250, 0}');
SELECT test.read('real', '{0.1, 16777216, 16777217, 1.1234567, 1.23456789, 0.100000001, 1.100000023841858, 1e39, -inf}');
SELECT test.read('float8', '{0.30000000000000004, 0.10000000000000001, 5.684341886080802e-14, 1.000000000000000056e-01,
                             9007199254740993, 0.1234567890123456789, 8.41235E+12}');
SELECT test.read('timestamp(3)', '{2026-03-25 10:00:00.123000, 2026-03-25 10:00:00.1235, 25/03/2026 10:00:00.1235}');
SELECT test.read('timestamp', '{2026-12-31T10:00:00.1234567, 2026-12-31T10:00:00.123456000}');
SELECT test.read('time', '{10:00:00.1234567}');
SELECT test.read('interval', '{10:00:00.1234567, 10:00:00.1234560}');
SELECT test.infer('2026-12-31T10:00:00.123456789Z');
SELECT test.read('timestamp(6)', '{2026-12-31T23:59:59.999999999, 2026-12-31T23:59:59.999999000}');
SELECT test.read('time(0)', '{9:05, 090530, 12:05 am, 9 p. m., 24:00:00, 10:00:00.5, 10:00+05, 2026-03-25 10:00, now, 13:00 pm}');
SELECT test.read('interval(0)', '{1 day 2 seconds, 1.5 seconds}');
SELECT test.read('interval day', '{5, 5 days, 5 days 1 hour}');
SELECT test.read('varchar(3)', '{"ab ", "abc ", abcd}');
SELECT test.read('char(3)', '{"abc "}');

-- No time or zone is dropped, and a plus is east.
SELECT test.read('date', '{2026-03-25 00:00:00, 2026-03-25T00:00:00.000Z, 2026-03-25 18:30, 25/03/2026 0:00:01,
                           2026-03-25T00:00:00+05:00, 0044-03-15 BC, 5874897-12-31, 5874898-01-01, infinity}');
SELECT test.read('timestamp', '{2026-03-25T10:00:00Z, 25/03/2026 10:00 CET, 20260325T100000, 294277-01-01, 5874897-12-31}');
SELECT test.read('timestamptz', array_agg('2026-03-25 10:00' || zone))
FROM unnest(ARRAY['', 'Z', ' utc', '+1', '+01', ' +0100', '-03:30', '+00:53:28', ' −03:00', ' GMT+01:00', ' GMT+0100', ' UTC-3',
    ' gmt +1', 'UT+530', ' GMT+0100 (Central European Time)', '+01:00[Europe/Madrid]', ' +0100 CET', ' CET', ' EST',
    ' Europe/Madrid', ' America/Port-au-Prince', ' CET+1', ' Z+1', ' XYZ-3', ' EST5EDT', ' Etc/GMT+1', ' Europe/Madrid+1',
    ' GMT+16', ' GMT+5.5', '+01:60', ' IST', ' CST', ' Monday', ' Nowhere/Town']) zone;
SELECT test.read('timestamptz', '{0044-03-15T00:00:00.000000Z BC, 10000-01-01T04:59:59Z, 10000-01-01 10:00 GMT+1}');
SELECT test.read('timetz', '{10:00 GMT+1, 10:00-03, 10:00 CET, 10:00 CET+1}');
SET timezone = 'Asia/Kolkata';
SELECT test.read('timestamptz', '{2026-03-25 10:00 IST, 2026-03-25 10:00, 2026-03-25 10:00 CST}');
SET timezone = UTC;

-- The same holds within a value.
CREATE TYPE sale AS (note text, price numeric(5,2), day date);
SELECT test.read('numeric(5,2)[]', ARRAY['{1.250, NULL}', '[0:0][1:1]={{"1.5"}}', '{1.5,1.255}']);
SELECT test.read('timestamptz[]', ARRAY['{"2026-03-25 10:00+01"}', '{"2026-03-25 10:00 GMT+1"}', '{}']);
SELECT test.read('daterange', ARRAY['[2026-03-25,2026-03-26]', '(,infinity)', 'empty', '[2026-03-25 10:00,)', '[03-04-2026,)']);
SELECT test.read('tsmultirange', ARRAY['{[2026-03-25,2026-03-26), ["2026-04-01 10:00",)}', '{["2026-04-01 10:00+05",)}']);
SELECT test.read('sale', ARRAY['("a,""b)",1.5,2026-03-25)', '(,,)', '(a,1.255,)', '(a,1,03/04/2026)']);
DROP TYPE sale;

-- A declared type asks for a number.  An inferred one takes only what would have been inferred so.
\set codes '{0, -7, 12.0, 1.2E+01, 007, -007, +34600123456, 12E3, "101,102,103", "1,000,000", 600 123 456, (12), 1990-, 8.41235E+12, 8.412345678901E+12}'
SELECT test.read('bigint', :'codes');
SELECT test.read(NULL, :'codes', sample => '{1}');
SELECT test.read(NULL, '{08001, +1.5, "101,102,103", (12), 8.41235E+12, 8.41235e+12, 1.5E11}', sample => '{1.5}');
SELECT test.read(NULL, '{2026-03-26 00:00, 2026-03-26T00:00:00Z}', sample => '{2026-03-25}');
SELECT test.read(NULL, '{2026-03-26 10:00}', sample => '{2026-03-25 10:00Z}');
SELECT sample, test.infer(VARIADIC sample::text[])
FROM unnest(ARRAY['{"101,102", "101,102,103", 7}', '{"1,2", "101,102,103"}', '{"101,102,103", "1,000,000"}', '{"1,234,567"}',
    '{10.100.100.100}', '{600 123 456}', '{1 234, "1 234,5"}', '{1985, 1990-}', '{(12), 2.5}', '{$12, -$3}', '{$12, 3 €}',
    '{"8,41235E+12"}', '{6.02E+23}', '{1.5E+12, 0.5}', '{2026-03-25, 2026-03-25 10:00}', '{2026-03-25 10:00, 2026-03-25 10:00Z}']) sample;

-- Numbers of JSON are judged by their value alone.
CALL test.put('a.json', '{"n": 1.2345, "i": 8.41235E+12, "f": 9007199254740993, "t": 120000, "a": [1.255]}
                         {"n": 1.2e0, "i": 1.5, "f": 1.9400994884341944E25, "a": ["$1"]}');
SELECT dlt.create_streaming_table('t', $$SELECT * FROM STREAM read_files('landing/a.json',
    schema => 'n numeric(5,2), i bigint, f float8, t time, a numeric(5,2)[]')$$);
SELECT count(*) FROM test.refresh();
SELECT n, i, f, _rescued_data FROM t ORDER BY _line;
DROP TABLE t;

CALL test.drop_volume();
\i :root/test/sql/cleanup.sql
