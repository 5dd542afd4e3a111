-- Recursive queries are maintained from their changes, and end whenever the plain query does.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/work.sql

SET statement_timeout = '60s';
SET jit = off;
CREATE DOMAIN label AS varchar(20) NOT NULL;
CREATE TABLE staff (id int PRIMARY KEY, boss int, name label COLLATE "C", pay numeric);
CREATE TABLE edges (tail int, head int, cost numeric);
CREATE TABLE closed (id int);
INSERT INTO staff SELECT i, nullif(i / 2, 0), 'n' || i, i FROM generate_series(1, 15) i;
INSERT INTO edges VALUES (1, 2, 1), (1, 2, 1), (2, 3, 1.0), (3, 1, 2), (3, 4, 1), (4, 5, 1), (5, 4, 1), (7, 8, 1), (4, NULL, 1);
INSERT INTO closed VALUES (5);
CREATE RECURSIVE VIEW chart (id, depth) AS
    SELECT id, 0 FROM staff WHERE boss IS NULL UNION ALL SELECT s.id, depth + 1 FROM staff s JOIN chart c ON s.boss = c.id;

CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
    ('paths', $$WITH RECURSIVE r AS (SELECT id, name, name::text AS path FROM staff WHERE boss IS NULL
        UNION ALL SELECT s.id, s.name, path || '/' || s.name FROM staff s JOIN r ON s.boss = r.id) TABLE r$$),
    ('in_view', 'SELECT depth, count(*), sum(pay) FROM chart JOIN staff USING (id) GROUP BY 1'),
    ('read_twice', $$WITH RECURSIVE paid AS (SELECT * FROM staff WHERE pay > 0),
        r AS (SELECT id AS top, id FROM chart UNION ALL SELECT top, p.id FROM r JOIN paid p ON p.boss = r.id)
        SELECT a.top, count(*) FROM r a JOIN r b ON b.top = a.id GROUP BY 1$$),
    ('breadcrumb', $$WITH RECURSIVE up AS (SELECT boss, name FROM staff WHERE id = 13
        UNION ALL SELECT s.boss, s.name FROM staff s JOIN up ON s.id = up.boss AND s.id IN (SELECT id FROM chart))
        SELECT string_agg(name, ' < ') FROM up$$),
    ('members', 'SELECT name FROM staff WHERE id IN (SELECT id FROM chart WHERE depth > 2)'),
    ('outer_join', $$WITH RECURSIVE r AS (SELECT id, 0::numeric AS cost FROM staff WHERE boss IS NULL
        UNION ALL SELECT s.id, e.cost FROM r JOIN staff s ON s.boss = r.id LEFT JOIN edges e ON e.tail = s.id
        WHERE NOT EXISTS (SELECT FROM closed WHERE id = s.id)) TABLE r$$),
    ('lateral', $$WITH RECURSIVE r AS (SELECT id, 0::bigint AS links FROM staff WHERE boss IS NULL
        UNION ALL SELECT s.id, links + (SELECT count(*) FROM edges WHERE tail = s.id)
        FROM r, LATERAL (SELECT id FROM staff WHERE boss = r.id ORDER BY pay DESC, id LIMIT 2) s) TABLE r$$),
    ('walks', $$WITH RECURSIVE r AS (SELECT 1 AS node, 0 AS hops
        UNION ALL SELECT head, hops + 1 FROM r JOIN edges ON tail = node WHERE hops < 7) SELECT node FROM r$$),
    ('simple_paths', $$WITH RECURSIVE r AS (SELECT head, ARRAY[tail, head] AS path FROM edges
        UNION ALL SELECT e.head, path || e.head FROM r JOIN edges e ON tail = r.head WHERE NOT e.head = ANY (path)) TABLE r$$),
    ('reached', 'WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT DISTINCT head FROM edges JOIN r ON tail = n) TABLE r'),
    ('closure', $$WITH RECURSIVE r AS (SELECT tail, head FROM edges
        UNION SELECT r.tail, e.head FROM r JOIN edges e ON e.tail = r.head) TABLE r$$),
    ('undirected', $$WITH RECURSIVE r (n) AS (SELECT 8 UNION (WITH w AS (TABLE r)
        SELECT head FROM edges JOIN w ON tail = n UNION ALL SELECT tail FROM edges JOIN w ON head = n)) TABLE r$$),
    ('cycle', $$WITH RECURSIVE r AS (SELECT * FROM edges UNION ALL SELECT e.* FROM edges e JOIN r ON e.tail = r.head)
        CYCLE tail, head SET looped TO 'y' DEFAULT 'n' USING path SELECT tail, head, looped FROM r$$),
    ('search', $$WITH RECURSIVE r AS (SELECT id, name FROM staff WHERE boss IS NULL
        UNION ALL SELECT s.id, s.name FROM staff s JOIN r ON s.boss = r.id)
        SEARCH DEPTH FIRST BY name SET place CYCLE name SET looped USING path SELECT id, looped FROM r ORDER BY place$$),
    ('calendar', $$WITH RECURSIVE days (day) AS (SELECT date '2024-01-01' UNION ALL SELECT day + 1 FROM days WHERE day < '2024-01-09')
        SELECT day, count(id) FROM days LEFT JOIN staff ON pay = extract(day FROM day) GROUP BY 1$$),
    ('needless_join', $$WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL
        SELECT n + 1 FROM r LEFT JOIN (SELECT count(*) FROM closed) c ON n = c.count WHERE n < 3) SELECT id FROM staff JOIN r ON n = id$$),
    ('until_today', $$WITH RECURSIVE days (day) AS (SELECT date '2024-01-01' + id FROM closed
        UNION ALL SELECT day + 400 FROM days WHERE day < current_date) TABLE days$$),
    ('digits', $$SELECT id, (WITH RECURSIVE d (n) AS (SELECT s.id UNION ALL SELECT n / 2 FROM d WHERE n > 1)
        SELECT sum(n) FROM d) FROM staff s$$);
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental strict')) FROM queries;
SELECT * FROM test.check() WHERE NOT equal;

-- A moved subtree, a new leaf, and other tables changed too.
UPDATE staff SET boss = 9 WHERE id = 3;
INSERT INTO staff VALUES (16, 13, 'n16', 1);
UPDATE closed SET id = 7;
INSERT INTO edges VALUES (5, 7, 3);
SELECT dataset, method, equal FROM test.check();

-- Old and new edges together form a cycle that neither state has.
UPDATE staff SET boss = CASE id WHEN 4 THEN 1 ELSE 4 END WHERE id IN (2, 4);
UPDATE edges SET tail = head, head = tail WHERE tail = 7;
SELECT * FROM test.check() WHERE NOT equal;

-- A cycle that is cut off keeps none of its rows alive, and comes back whole.
UPDATE staff SET boss = 13 WHERE id = 3;
DELETE FROM edges WHERE (tail, head) = (3, 4);
SELECT * FROM test.check() WHERE NOT equal;
SELECT array_agg(n ORDER BY n) FROM reached;
UPDATE staff SET boss = 1 WHERE id = 3;
INSERT INTO edges VALUES (2, 5, 1);
DELETE FROM edges WHERE ctid = (SELECT min(ctid) FROM edges WHERE (tail, head) = (1, 2));
SELECT * FROM test.check() WHERE NOT equal;
SELECT array_agg(n ORDER BY n) FROM reached;

SELECT unnest(string_to_array(dlt.explain(query), E'\n')) AS explain FROM queries WHERE name IN ('paths', 'reached');
SELECT count(dlt.drop(name)) FROM queries;

-- Of equal values that are written differently, UNION keeps the one of the earliest iteration.
CREATE TABLE amounts (before numeric, after numeric);
INSERT INTO amounts VALUES (0, 1), (1, 2), (2, 3.00), (3, 4), (3, 0.0);
SELECT dlt.create_materialized_view('spelled', refresh_policy => 'incremental strict', query => $$
    WITH RECURSIVE r (n) AS (SELECT 0::numeric UNION SELECT after + 0 * n FROM amounts JOIN r ON before = n) TABLE r$$);
SELECT equal FROM test.check();
INSERT INTO amounts VALUES (0, 3.0);
SELECT method, equal FROM test.check();
SELECT array_agg(n ORDER BY n) FROM spelled;
DELETE FROM amounts WHERE (before, after) = (0, 3);
SELECT method, equal FROM test.check();
SELECT array_agg(n ORDER BY n) FROM spelled;
SELECT dlt.drop('spelled');

-- A sparse graph with long ways and many cycles, under random changes and random choices.
CREATE TABLE arcs (tail int, head int);
CREATE INDEX ON arcs (tail);
CREATE FUNCTION shuffle(rounds int) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setseed(0.5);
    FOR round IN 1 .. rounds LOOP
        PERFORM set_config('dlt.debug_choice_seed', (round * (round % 3 / 2))::text, true);
        DELETE FROM arcs WHERE random() < 0.08;
        UPDATE arcs SET tail = head, head = tail WHERE random() < 0.03;
        INSERT INTO arcs SELECT random() * 24, random() * 24 FROM generate_series(1, CASE round WHEN 1 THEN 36 ELSE 3 END);
        RETURN QUERY SELECT concat_ws(' ', round, dataset, method, reason) FROM test.check()
        WHERE NOT equal OR (round > 1 AND method <> 'incremental');
    END LOOP;
END
$$;
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('from_few', 'WITH RECURSIVE r (n) AS (SELECT tail FROM arcs WHERE tail < 2 UNION SELECT head FROM arcs JOIN r ON tail = n) TABLE r'),
    ('from_all', 'WITH RECURSIVE r AS (TABLE arcs UNION SELECT r.tail, a.head FROM r JOIN arcs a ON a.tail = r.head) TABLE r'),
    ('scale_is_distance', $$WITH RECURSIVE r (origin, n) AS (SELECT tail, head::numeric FROM arcs
        UNION SELECT origin, round(head, scale(n) + 1) FROM r JOIN arcs ON tail = n::int) TABLE r$$),
    ('until_looped', $$WITH RECURSIVE r AS (SELECT * FROM arcs WHERE tail = 1 UNION ALL SELECT a.* FROM r JOIN arcs a ON a.tail = r.head)
        CYCLE head SET looped USING path SELECT head, looped FROM r$$)) v (name, query);
SELECT shuffle(30);
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;

-- What is recomputed.  Where the item can be run by itself, the rest of the query is not.
TRUNCATE queries;
\set endless 'WITH RECURSIVE r (n) AS (SELECT min(id) FROM staff UNION ALL SELECT n + 1 FROM r)'
CREATE VIEW endless AS :endless TABLE r;
INSERT INTO queries VALUES
    ('limited', :'endless' || ' SELECT * FROM r LIMIT 3'),
    ('limited_view', 'SELECT name FROM staff JOIN (SELECT n FROM endless LIMIT 3) e ON n = id'),
    ('limited_for_each', :'endless' || ' SELECT id, (SELECT n FROM r WHERE n > pay LIMIT 1) FROM staff'),
    ('exists', 'SELECT id FROM closed WHERE EXISTS (SELECT FROM endless WHERE n = 5)'),
    ('exists_for_each', 'SELECT id FROM closed WHERE EXISTS (SELECT FROM endless WHERE n > id)'),
    ('any', 'SELECT id, id < ANY (TABLE endless) AS is_below FROM closed'),
    ('correlated', $$SELECT id, (WITH RECURSIVE r (n) AS (SELECT c.id UNION SELECT head FROM edges JOIN r ON tail = n)
        SELECT count(*) FROM r) FROM closed c$$),
    ('path_read', $$WITH RECURSIVE r AS (SELECT * FROM edges UNION ALL SELECT e.* FROM edges e JOIN r ON e.tail = r.head)
        CYCLE tail SET looped USING path SELECT path::text FROM r$$),
    ('in_order', $$WITH RECURSIVE r (n) AS (SELECT 13 UNION ALL SELECT DISTINCT boss FROM staff JOIN r ON id = n)
        SELECT array_agg(n) FROM r$$);
INSERT INTO queries SELECT name, format($$WITH RECURSIVE other AS (TABLE closed), e AS (TABLE edges),
        r (n, d) AS (SELECT 1, 0 UNION ALL (%s)) SELECT name, d FROM r JOIN staff ON id = n$$, term)
FROM (VALUES
    ('distinct', 'SELECT DISTINCT head, d + 1 FROM e JOIN r ON tail = n WHERE d < 4'),
    ('ranked', 'SELECT rank() OVER (ORDER BY head)::int, d + 1 FROM e JOIN r ON tail = n WHERE d < 4'),
    ('first', 'SELECT head, d + 1 FROM e JOIN r ON tail = n WHERE d < 4 ORDER BY 1 LIMIT 1'),
    ('squared', 'WITH w AS (TABLE r) SELECT head, w.d + 1 FROM e JOIN w ON tail = n, w x WHERE w.d < 3'),
    ('negated', 'WITH w AS (TABLE r) SELECT head, d + 1 FROM e JOIN w ON tail = n WHERE d < 4 AND head NOT IN (SELECT n FROM w)')
    ) t (name, term);
SELECT count(dlt.create_materialized_view(name, query)) FROM queries;
SELECT * FROM test.check() WHERE NOT equal;
INSERT INTO edges VALUES (1, 4, 1);
UPDATE staff SET boss = 5 WHERE id = 6;
INSERT INTO closed VALUES (2);
SELECT * FROM test.check();
UPDATE staff SET name = 'renamed' WHERE id = 4;
SELECT * FROM test.check('squared');
SELECT count(dlt.drop(name)) FROM queries;

-- A recursion that only the data makes endless is given up, if a subquery may not need all of it.
CREATE TABLE ring (tail int, head int);
CREATE TABLE wanted (id int);
INSERT INTO ring VALUES (1, 2), (2, 3), (3, 4);
INSERT INTO wanted VALUES (2), (3);
SELECT count(dlt.create_materialized_view(name, format('WITH RECURSIVE r (n, d) AS (SELECT 1, 0 %s) %s', term, reader)))
FROM (VALUES
    ('ring_any', 'UNION SELECT head, d + 1 FROM ring JOIN r ON tail = n', 'SELECT id, id < ANY (SELECT n FROM r) AS is_below FROM wanted'),
    ('ring_exists', 'UNION ALL SELECT head, 0 FROM ring JOIN r ON tail = n', 'SELECT id FROM wanted WHERE EXISTS (SELECT FROM r WHERE n > id ORDER BY n)'),
    ('ring_fanning', 'UNION ALL SELECT head, 0 FROM ring JOIN r ON tail = n, generate_series(1, 9)', 'SELECT id FROM wanted WHERE id < ANY (SELECT n FROM r)'),
    ('ring_recomputed', 'UNION ALL SELECT n + 1, 0 FROM r WHERE n > 0', 'SELECT id FROM wanted WHERE EXISTS (SELECT FROM r WHERE n > id)')
    ) v (name, term, reader);
SELECT * FROM test.check('ring_recomputed');
SELECT dlt.drop('ring_recomputed');
SELECT * FROM test.check() WHERE NOT equal;
INSERT INTO wanted VALUES (1);
SELECT * FROM test.check();
INSERT INTO ring VALUES (4, 1);
SELECT dataset, method, equal FROM test.check();
DELETE FROM wanted WHERE id = 2;
SELECT * FROM test.check();
DELETE FROM ring WHERE tail = 4;
SELECT dataset, method, equal FROM test.check();
INSERT INTO wanted VALUES (7);
SELECT * FROM test.check();
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;

-- Work is in proportion to the change, also down a long chain, and in little memory.
CREATE TABLE tree (id int PRIMARY KEY, parent int);
INSERT INTO tree SELECT i, CASE WHEN i > 18000 THEN i - 1 ELSE nullif(i / 3, 0) END FROM generate_series(1, 20000) i;
CREATE INDEX tree_parent ON tree (parent);
ANALYZE tree;
SELECT count(dlt.create_materialized_view(name, refresh_policy => 'incremental', query => format($$
    WITH RECURSIVE r AS (SELECT id, 0 AS depth FROM tree WHERE parent IS NULL
    %s SELECT t.id, depth + 1 FROM tree t JOIN r ON t.parent = r.id) TABLE r$$, operator)))
FROM (VALUES ('tree_bag', 'UNION ALL'), ('tree_set', 'UNION')) v (name, operator);
SELECT count(*) FROM dlt.refresh();
UPDATE tree SET parent = 7 WHERE id = 1000;
INSERT INTO tree VALUES (20001, 20000);
BEGIN;
SELECT test.rows_read() AS before \gset
SELECT dataset, method, ins, del FROM test.refresh() ORDER BY 1;
SELECT test.rows_read() - :before < 500 AS read_few;
COMMIT;

-- A second way to a row changes nothing that is made from it, nor does the loss of the longer way.
CREATE TABLE links AS SELECT parent AS tail, id AS head FROM tree;
CREATE INDEX ON links (tail);
ANALYZE links;
SELECT dlt.create_materialized_view('linked', refresh_policy => 'incremental', query => $$
    WITH RECURSIVE r (n) AS (SELECT 2 UNION SELECT head FROM links JOIN r ON tail = n) SELECT count(*) FROM r$$);
SELECT equal FROM test.check('linked');
INSERT INTO links VALUES (2, 18001), (20000, 8);
DELETE FROM links WHERE tail = 18000;
BEGIN;
SELECT test.rows_read() AS before \gset
SELECT method, upd FROM test.refresh('linked');
SELECT test.rows_read() - :before < 100 AS read_few;
COMMIT;
DELETE FROM links WHERE tail = 2 AND head IN (8, 18001);
SELECT * FROM test.check('linked');
SELECT dlt.drop('linked');

SET work_mem = '64kB';
UPDATE tree SET parent = parent / 3 WHERE id % 5 = 0 AND id BETWEEN 30 AND 18000;
SELECT * FROM test.check();
RESET work_mem;

-- Without the index, each level reads the table, and a deep change is left to the server.
UPDATE tree SET parent = 1 WHERE id > 18008;
SELECT count(*) FROM dlt.refresh();
DROP INDEX tree_parent;
UPDATE tree SET parent = 1 WHERE id = 18001;
SELECT * FROM test.check();

\i :root/test/sql/cleanup.sql
