-- Whatever changes a query's result without changing a row leads to a rebuild, and nothing else does.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
CREATE VIEW test.changed AS SELECT dataset, method, equal FROM test.check() WHERE method <> 'none' OR NOT equal;

-- Text search.
CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, LANGUAGE = english);
CREATE TEXT SEARCH CONFIGURATION house (COPY = english);
CREATE TEXT SEARCH CONFIGURATION other (COPY = english);
CREATE TABLE notes (config regconfig, body text);
INSERT INTO notes VALUES ('house', 'the walking cats');
CREATE FUNCTION words(text) RETURNS tsvector IMMUTABLE LANGUAGE sql AS $$SELECT to_tsvector('s.house', $1)$$;
SET default_text_search_config = 's.house';
SELECT count(dlt.create_materialized_view(name, query)) FROM (VALUES
    ('by_name', $$SELECT to_tsvector('house', body) FROM notes$$),
    ('by_default', 'SELECT plainto_tsquery(body) FROM notes'),
    ('by_column', 'SELECT to_tsvector(config, body) FROM notes'),
    ('by_function', 'SELECT words(body) FROM notes'),
    ('by_dictionary', $$SELECT ts_lexize('stems', left(body, 3)) FROM notes$$),
    ('by_another', $$SELECT to_tsvector('other', body) FROM notes$$)) q(name, query);
RESET default_text_search_config;
SELECT count(*) FROM dlt.refresh();
ALTER TEXT SEARCH CONFIGURATION house ALTER MAPPING FOR asciiword WITH stems;
SELECT dataset, method FROM dlt.refresh() WHERE method <> 'none' ORDER BY 1;
ALTER TEXT SEARCH DICTIONARY stems (STOPWORDS = english);
SET default_text_search_config = 's.house';
TABLE test.changed;
RESET default_text_search_config;
DROP TABLE by_name, by_default, by_column, by_function, by_dictionary, by_another;

-- Functions that are reached in other ways than by the query's own calls.
CREATE TABLE numbers (n int);
INSERT INTO numbers VALUES (1), (2), (3);
CREATE FUNCTION "Inner Most"(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 1';
CREATE FUNCTION middle(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN s."Inner Most"($1); END';
CREATE FUNCTION outermost(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT MIDDLE($1)';
CREATE OPERATOR !!! (FUNCTION = "Inner Most", RIGHTARG = int);
CREATE FUNCTION operates(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT !!! $1';
CREATE FUNCTION defaulted(a int, b int DEFAULT "Inner Most"(0)) RETURNS int IMMUTABLE LANGUAGE sql RETURN a + b;
CREATE FUNCTION apart(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 -- from numbers';
CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int, INITCOND = 0);
SELECT count(dlt.create_materialized_view('of_' || f, format('SELECT %s(n) FROM numbers', f), refresh_policy => 'incremental'))
FROM unnest('{outermost,operates,defaulted,apart,total}'::text[]) f;
SELECT count(*) FROM test.changed;
CREATE OR REPLACE FUNCTION "Inner Most"(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 2';
TABLE test.changed;
CREATE OR REPLACE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int, INITCOND = 10);
TABLE test.changed;

-- Version 0.1.0 stored half a signature.  That is trusted and completed, unless it left out a function.
UPDATE dlt_internal.dataset SET signature = split_part(signature, '/', 1);
TABLE test.changed;
CREATE OR REPLACE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int, INITCOND = 20);
TABLE test.changed;

-- A new overload takes over a call in a string.
CREATE FUNCTION widened(bigint) RETURNS int IMMUTABLE LANGUAGE sql RETURN 1;
CREATE OR REPLACE FUNCTION middle(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT widened($1)';
TABLE test.changed;
CREATE FUNCTION widened(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN NULLIF(0, 1);
TABLE test.changed;
ALTER FUNCTION widened(int) RENAME TO hidden;
TABLE test.changed;
CREATE SCHEMA gold;
CREATE FUNCTION gold.widened(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 5;
TABLE test.changed;
ALTER FUNCTION outermost SET search_path = gold, s;
TABLE test.changed;
CREATE OR REPLACE FUNCTION gold.widened(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 6;
TABLE test.changed;
DROP TABLE of_outermost, of_operates, of_defaulted, of_apart, of_total;

-- Types, casts and operator classes.
CREATE TYPE size AS ENUM ('s', 'l');
CREATE TYPE size_range AS RANGE (SUBTYPE = size);
CREATE TYPE parsed AS (a numeric);
CREATE DOMAIN small AS int;
CREATE TABLE items (size size, span size_range, word text, j jsonb);
INSERT INTO items VALUES ('s', '[s,l]', 's', '{"a": 1.5}');
CREATE FUNCTION rank_of(point) RETURNS float8 IMMUTABLE LANGUAGE sql RETURN $1[0];
CREATE FUNCTION compare(point, point) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT btfloat8cmp(s.rank_of($1), s.rank_of($2))';
CREATE FUNCTION precedes(point, point) RETURNS boolean IMMUTABLE LANGUAGE sql RETURN $1[0] < $2[0];
CREATE OPERATOR <<< (FUNCTION = precedes, LEFTARG = point, RIGHTARG = point);
CREATE OPERATOR CLASS point_order FOR TYPE point USING btree AS OPERATOR 1 <<<, OPERATOR 3 ~=, FUNCTION 1 compare(point, point);
SELECT count(dlt.create_materialized_view(name, query)) FROM (VALUES
    ('in_range', 'SELECT span::text FROM items'),
    ('in_json', 'SELECT to_json(size)::text FROM items'),
    ('populated', 'SELECT r.a::text FROM items, jsonb_to_record(j) r(a numeric) UNION ALL SELECT jsonb_populate_record(NULL::parsed, j)::text FROM items'),
    ('converted', 'SELECT n::small FROM numbers'),
    ('ranked', 'SELECT n, rank() OVER (ORDER BY point(n, -n) USING <<<) FROM numbers')) q(name, query);
SELECT count(*) FROM test.changed;
ALTER TYPE size RENAME VALUE 'l' TO 'xl';
TABLE test.changed;
CREATE FUNCTION as_json(size) RETURNS json IMMUTABLE LANGUAGE sql RETURN '0'::json;
CREATE CAST (size AS json) WITH FUNCTION as_json;
TABLE test.changed;
ALTER TYPE parsed RENAME ATTRIBUTE a TO b;
TABLE test.changed;
CREATE OR REPLACE FUNCTION rank_of(point) RETURNS float8 IMMUTABLE LANGUAGE sql RETURN $1[1];
TABLE test.changed;
ALTER DOMAIN small ADD CONSTRAINT below_three CHECK (VALUE < 3);
SELECT test.sqlstate('SELECT n::small FROM numbers') AS query, test.sqlstate($$SELECT dlt.refresh('s.converted')$$) AS view;
DROP TABLE in_range, in_json, populated, converted, ranked;

-- Like any view, a dataset keeps the cast that it was defined with, for new rows as for old ones.
CREATE VIEW native AS SELECT size::text, count(*) FROM items GROUP BY 1;
SELECT dlt.create_materialized_view('recast', 'SELECT size::text, count(*) FROM items GROUP BY 1');
SELECT count(*) FROM test.changed;
CREATE FUNCTION as_text(size) RETURNS text IMMUTABLE LANGUAGE sql RETURN 'any size';
CREATE CAST (size AS text) WITH FUNCTION as_text;
INSERT INTO items VALUES ('s');
SELECT method, reason FROM dlt.refresh();
(TABLE recast EXCEPT ALL TABLE native) UNION ALL (TABLE native EXCEPT ALL TABLE recast);
DROP TABLE recast;

-- What cannot be followed is recomputed.
CREATE TABLE rates (rate int);
INSERT INTO rates VALUES (2);
CREATE FUNCTION rate() RETURNS int STABLE LANGUAGE sql AS 'SELECT rate FROM s.rates';
CREATE FUNCTION priced(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 * rate(); END';
CREATE FUNCTION rated(a int, b int DEFAULT rate()) RETURNS int IMMUTABLE LANGUAGE sql RETURN a * b;
CREATE TABLE pointers AS SELECT 'rates'::regclass AS target;
SELECT count(dlt.create_materialized_view(name, query)) FROM (VALUES
    ('looks_up', 'SELECT priced(n) FROM numbers'),
    ('unstable_default', 'SELECT rated(n) FROM numbers'),
    ('shows_name', $$SELECT concat('table ', target) FROM pointers$$),
    ('shows_name_in_row', 'SELECT to_jsonb(p) FROM pointers p')) q(name, query);
SELECT count(*) FROM test.changed;
UPDATE rates SET rate = 3;
SELECT * FROM test.check();
DROP TABLE looks_up, unstable_default;
ALTER TABLE rates RENAME TO tariffs;
TABLE test.changed;

-- A lookup is found wherever the body names its table, but a mere namesake is no lookup.
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
CREATE FUNCTION by_only(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * rate FROM ONLY s.tariffs';
CREATE FUNCTION by_comma(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT i * rate FROM abs($1) i, s.tariffs';
CREATE FUNCTION by_join(int) RETURNS int IMMUTABLE LANGUAGE sql
    AS 'SELECT i * rate FROM (s.tariffs CROSS JOIN abs($1) i)';
CREATE FUNCTION by_table(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * (TABLE s.tariffs)';
CREATE FUNCTION by_execute(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    DECLARE rate int; BEGIN EXECUTE 'TABLE s.tar' || 'iffs' INTO rate; RETURN $1 * rate; END$$;
CREATE FUNCTION namesake(tariffs int) RETURNS int IMMUTABLE LANGUAGE sql
    AS 'SELECT greatest(i, tariffs) FROM abs(1) i ORDER BY i, tariffs -- execute';
SELECT count(dlt.create_materialized_view(name, format('SELECT %s(n) FROM numbers', name)))
FROM unnest('{by_only,by_comma,by_join,by_table,by_execute,namesake}'::text[]) name;
SELECT count(*) FROM dlt.refresh();
UPDATE tariffs SET rate = 4;
SELECT dataset, method, equal FROM test.check();

-- Dynamic SQL brings in every function, but a cached plan does not grow with them.
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
DO $$
BEGIN
    FOR i IN 1..200 LOOP
        EXECUTE format('CREATE FUNCTION dynamic_%s(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql'
                       ' AS $f$BEGIN EXECUTE ''SELECT 1''; RETURN n; END$f$', i);
    END LOOP;
END
$$;
SELECT dlt.create_materialized_view('among_many', 'SELECT dynamic_1(n) FROM numbers');
SELECT method, equal FROM test.check();
SELECT max(total_bytes) < 1024 * 1024 AS is_small FROM pg_backend_memory_contexts WHERE name = 'dlt plan';

-- Text that stands for the present time has a view rebuilt for as long as it is there.
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
CREATE TABLE memos (id int, at text, doc jsonb);
CREATE TYPE stamped AS (at timestamptz, remark text);
CREATE VIEW parsed_memos AS SELECT id, at::timestamptz FROM memos;
INSERT INTO memos VALUES (1, '2026-01-01 10:00 America/Nome', '{"remark": "buy now", "at": "2026-01-01"}');
SELECT count(dlt.create_materialized_view(name, query)) FROM (VALUES
    ('cast_column', 'SELECT id, at::timestamptz FROM memos'),
    ('cast_in_view', 'SELECT max(at) FROM parsed_memos'),
    ('cast_in_rule', 'SELECT id, at FROM memos'),
    ('cast_to_array', $$SELECT format('{"%s"}', at)::timestamp[] AS ats FROM memos$$),
    ('json_columns', 'SELECT r.* FROM memos, jsonb_to_record(doc) r (at timestamptz, remark text)'),
    ('json_type', 'SELECT (jsonb_populate_record(NULL::stamped, doc)).at FROM memos')) v (name, query);
SELECT dlt.expect('cast_in_rule', 'is_recent', $$at::date > '2000-01-01'$$);
SELECT count(*) FROM dlt.refresh();
INSERT INTO memos VALUES (2, ' Now', '{"at": "now"}');
SELECT dataset, method, equal FROM test.check();
SELECT * FROM test.check();
DELETE FROM memos WHERE id = 2;
SELECT dataset, method, equal FROM test.check();
INSERT INTO memos VALUES (3, '2026-01-02', '{"at": "2026-01-02", "remark": "today"}');
SELECT dataset, method, equal FROM test.check();
SELECT count(dlt.drop(dataset)) > 0 AS is_dropped FROM dlt.datasets;
SELECT count(dlt.create_materialized_view(name, query)) > 0 AS is_defined FROM (VALUES
    ('by_cast', 0, $$SELECT (doc ->> 'at')::timestamptz AS at FROM memos$$),
    ('by_value', 170000, $$SELECT json_value(doc, '$.at' RETURNING timestamptz) FROM memos$$),
    ('by_table', 170000, $$SELECT t.* FROM memos, json_table(doc, '$' COLUMNS (at timestamptz)) t$$)) v (name, version, query)
WHERE version <= current_setting('server_version_num')::int;
SELECT DISTINCT method, equal FROM test.check();
SELECT DISTINCT method, equal FROM test.check();
INSERT INTO memos VALUES (4, NULL, '{"at": "now"}');
SELECT DISTINCT method, equal FROM test.check();
SELECT DISTINCT method, equal FROM test.check();
SELECT dlt.create_materialized_view('strictly', 'SELECT at::date FROM memos', refresh_policy => 'incremental strict');
INSERT INTO memos VALUES (4, 'yesterday');
SELECT dlt.refresh('strictly');

\i :root/test/sql/cleanup.sql
