-- Clauses that the compiler does not take apart are recomputed, and the others equal their query.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE edges (tail int, head int);
CREATE TABLE nodes (tail int, label text);
INSERT INTO edges VALUES (1, 2), (2, 3), (3, 1);
INSERT INTO nodes VALUES (1, '<a><b>1</b><b>2</b></a>'), (4, '<a/>');
CREATE VIEW walks AS
    WITH RECURSIVE w AS (SELECT * FROM edges UNION ALL SELECT e.* FROM edges e JOIN w ON e.tail = w.head)
    SEARCH DEPTH FIRST BY tail SET place CYCLE tail SET looped USING path
    SELECT tail, head, looped, place::text FROM w;
CREATE VIEW aliased AS SELECT to_jsonb(u.*), (u.*).tail FROM edges JOIN nodes USING (tail) AS u;
CREATE VIEW locking AS SELECT * FROM edges FOR SHARE;
CREATE VIEW barrier WITH (security_barrier, security_invoker) AS SELECT * FROM edges WHERE tail > 1;

CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
    ('cycle', $$WITH RECURSIVE w AS (SELECT * FROM edges UNION ALL SELECT e.* FROM edges e JOIN w ON e.tail = w.head)
        CYCLE tail SET looped TO 'y' DEFAULT 'n' USING path SELECT tail, looped, cardinality(path) FROM w$$),
    ('cycle_in_view', 'SELECT label, count(*) FILTER (WHERE looped) FROM walks JOIN nodes USING (tail) GROUP BY 1'),
    ('cycle_correlated', $$SELECT tail, (WITH RECURSIVE w AS (SELECT n.tail UNION ALL SELECT head FROM edges JOIN w USING (tail))
        CYCLE tail SET looped USING path SELECT count(*) FROM w WHERE NOT looped) FROM nodes n$$),
    ('search_sorted', $$WITH RECURSIVE w AS (SELECT 1 AS tail UNION ALL SELECT head FROM edges JOIN w USING (tail) WHERE head > tail)
        SEARCH BREADTH FIRST BY tail SET place
        SELECT array_agg(tail) FROM (SELECT * FROM (SELECT tail FROM w ORDER BY place) a) b$$),
    ('locked_in_view', 'SELECT * FROM locking'),
    ('behind_barrier', 'SELECT 6 / (tail - 1) AS share FROM barrier'),
    ('using_alias', 'SELECT to_jsonb(u.*) FROM edges JOIN nodes USING (tail) AS u'),
    ('using_alias_padded', 'SELECT to_jsonb(u.*), u IS NULL AS is_null FROM edges FULL JOIN nodes USING (tail) AS u'),
    ('using_alias_aggregated', 'SELECT jsonb_agg(u.* ORDER BY tail) FROM edges JOIN nodes USING (tail) AS u'),
    ('using_alias_correlated', $$SELECT head, (SELECT jsonb_agg(u.* ORDER BY tail) FROM edges JOIN nodes USING (tail) AS u
        WHERE tail < e.head) FROM edges e$$),
    ('using_alias_field', 'SELECT (u.*).tail FROM edges JOIN nodes USING (tail) AS u'),
    ('using_alias_in_view', 'SELECT * FROM aliased'),
    ('join_alias', 'SELECT to_jsonb(j.*) FROM (edges JOIN nodes USING (tail)) AS j (a, b)'),
    ('ordinality', 'SELECT tail, f.* FROM edges, ROWS FROM (generate_series(1, head), unnest(ARRAY[tail])) WITH ORDINALITY f');
SELECT count(dlt.create_materialized_view(name, query)) FROM queries;
SELECT * FROM test.check() WHERE NOT equal;
INSERT INTO edges VALUES (4, 1), (2, 4);
INSERT INTO nodes VALUES (2, '<a><b>3</b></a>'), (9, '<a/>');
DELETE FROM edges WHERE tail = 3;
SELECT * FROM test.check();
SELECT count(dlt.drop(name)) FROM queries;

-- ONLY, constants that are written as subqueries, and functions that could be marked IMMUTABLE.
CREATE TABLE base (id int PRIMARY KEY, n int);
CREATE TABLE heir (more text) INHERITS (base);
INSERT INTO base VALUES (1, 1), (2, 2), (4, 4);
INSERT INTO heir VALUES (1, 10), (3, 30);
CREATE FUNCTION twice(int) RETURNS int RETURN $1 * 2;
CREATE FUNCTION plus(int, int) RETURNS int BEGIN ATOMIC SELECT coalesce($1, 0) + twice($2); END;
CREATE AGGREGATE total(int) (sfunc = plus, stype = int);
CREATE FUNCTION day_of(text) RETURNS date RETURN $1::date;
CREATE FUNCTION looked_up(int) RETURNS bigint RETURN (SELECT count(*) FROM heir WHERE id = $1);
CREATE FUNCTION countdown(int) RETURNS int RETURN 0;
CREATE OR REPLACE FUNCTION countdown(int) RETURNS int RETURN CASE WHEN $1 > 0 THEN countdown($1 - 1) ELSE 0 END;
TRUNCATE queries;
INSERT INTO queries VALUES
    ('only_both', 'SELECT o.id, o.n, a.n AS any_n FROM ONLY base o JOIN base a USING (id)'),
    ('only_correlated', 'SELECT tail, (SELECT sum(n) FROM ONLY base WHERE id <= tail) FROM nodes'),
    ('only_rescanned', 'SELECT id % 2 AS odd, max(n) FROM ONLY base GROUP BY 1'),
    ('constant_limit', 'SELECT n FROM base ORDER BY n LIMIT (SELECT 2) OFFSET (SELECT 3) - 2'),
    ('constant_frame', 'SELECT sum(n) OVER (ORDER BY n ROWS (SELECT 1) PRECEDING) FROM base'),
    ('varying_limit', 'SELECT n FROM base ORDER BY n LIMIT (SELECT min(n) FROM base)'),
    ('body_known', 'SELECT twice(id), total(n) FROM base GROUP BY 1'),
    ('body_reads_clock', $$SELECT id, day_of('today') > '2000-01-01' AS is_later FROM base$$),
    ('body_reads_table', 'SELECT looked_up(id) FROM base'),
    ('body_calls_itself', 'SELECT countdown(id) FROM base');
SELECT count(dlt.create_materialized_view(name, query)) FROM queries;
SELECT * FROM test.check() WHERE NOT equal;
CREATE TABLE late_heir () INHERITS (heir);
INSERT INTO late_heir VALUES (2, 200);
INSERT INTO base VALUES (3, 3);
UPDATE base SET n = n + 5 WHERE id = 1;
DELETE FROM base WHERE id = 4 OR n = 30;
SELECT * FROM test.check();
CREATE OR REPLACE FUNCTION twice(int) RETURNS int RETURN $1 * 3;
SELECT * FROM test.check('body_known');
SELECT count(dlt.drop(name)) FROM queries;

-- SQL that only some servers have.  Nothing is listed unless it differs or is not incremental.
TRUNCATE queries;
INSERT INTO queries SELECT name, query FROM (VALUES
    (160000, 'json_built', $$SELECT JSON_OBJECT('t': tail, 'a': JSON_ARRAY(head))::text, label IS JSON FROM edges JOIN nodes USING (tail)$$),
    (160000, 'json_aggregated', 'SELECT tail, JSON_ARRAYAGG(head ORDER BY head)::text FROM edges GROUP BY 1'),
    (170000, 'json_queried', $$SELECT JSON_VALUE(to_jsonb(e), '$.head' RETURNING int DEFAULT 0 ON ERROR) FROM edges e$$),
    (170000, 'json_tabled', $$SELECT t.* FROM edges e, JSON_TABLE(jsonb_build_array(e), '$[*]' PASSING tail AS x
        COLUMNS (n FOR ORDINALITY, head int, NESTED '$.tail' COLUMNS (tail int PATH '$'))) t$$)) q(version, name, query)
WHERE version <= current_setting('server_version_num')::int;
SELECT count(dlt.create_materialized_view(name, query)) = count(*) AS defined FROM queries;
SELECT * FROM test.check() WHERE NOT equal;
UPDATE edges SET head = 5 WHERE head = 3;
SELECT * FROM test.check() WHERE NOT equal OR method <> 'incremental';
SELECT count(dlt.drop(name)) = count(*) AS dropped FROM queries;

-- The same SQL where it is no view's.
CREATE TABLE probes (tail int PRIMARY KEY);
SELECT dlt.explain('SELECT * FROM walks') LIKE '%anonymous record%' AS explained;
SELECT dlt.create_streaming_table('streamed', $$
    SELECT to_jsonb(u.*) AS j, (SELECT count(*) FROM walks w WHERE w.tail = u.tail AND looped) AS loops
    FROM STREAM(probes) JOIN nodes USING (tail) AS u$$);
INSERT INTO probes VALUES (1), (9);
SELECT count(*) FROM dlt.refresh();
SELECT * FROM streamed ORDER BY j;

-- A dump keeps the names of the fields.
SELECT dlt.create_materialized_view('dumped', 'SELECT to_jsonb(u.*) FROM edges JOIN nodes USING (tail) AS u');
SELECT format('CREATE VIEW restored AS %s', pg_get_viewdef(oid)) AS restore FROM pg_class WHERE relname LIKE 's_dumped_flow%' \gset
:restore
SELECT DISTINCT * FROM restored ORDER BY 1;
DROP TABLE streamed, dumped;

SELECT dlt.create_demux('feed', stores => 'SELECT 1');
CREATE VIEW loops AS SELECT tail, count(*) FROM walks WHERE looped GROUP BY 1;
SELECT dlt.add_route('feed', 'loops', keys => '{tail}', shared => true);
SELECT dlt.apply_changes_from_snapshot('snapped', 'loops', keys => '{tail}');
SELECT count(*) FROM dlt.refresh();
SELECT ARRAY(SELECT to_jsonb(l) FROM loops l ORDER BY 1) AS query,
       ARRAY(SELECT value FROM dlt.read_feed('feed', '1') ORDER BY 1) AS feed,
       ARRAY(SELECT to_jsonb(s) FROM snapped s ORDER BY 1) AS snapshot \gx
DROP TABLE feed, snapped;

-- A variance has the server's very digits, also where a square has more than a numeric can hold.
CREATE TABLE measures (series int, x numeric);
INSERT INTO measures VALUES (1, 0), (1, 2), (2, 0), (2, 3e-499), (3, 1e-600), (3, 7);
SELECT dlt.create_materialized_view('spread', 'SELECT series, var_samp(x), stddev_pop(x) FROM measures GROUP BY 1');
SELECT * FROM test.check();
INSERT INTO measures VALUES (4, 0), (4, 3e-500 - 1e-12000);
SELECT * FROM test.check();
DELETE FROM measures WHERE series = 4;
SELECT * FROM test.check();

\i :root/test/sql/cleanup.sql
