-- Window functions equal their query, and read only the rows that a change reaches.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/work.sql

-- Keys of many types, with nulls and peers, and now and then a text that no B-tree can take.
SET TimeZone = 'Europe/Berlin';
CREATE TYPE mood AS ENUM ('low', 'fair', 'high');
CREATE TABLE t (id int PRIMARY KEY, k int, name text, u uuid, m mood, o int, at timestamptz,
                word text, v int, big bigint, n numeric, f float8, r real, span interval);
CREATE TABLE kinds (k int PRIMARY KEY, label text);
INSERT INTO kinds VALUES (0, 'a'), (1, 'b'), (2, 'a');
CREATE SEQUENCE ids;
CREATE FUNCTION draw(choices int) RETURNS int LANGUAGE sql AS
    'SELECT nullif(floor(random() * (choices + 1)), choices)::int';
CREATE FUNCTION long_text() RETURNS text IMMUTABLE LANGUAGE sql AS
    $$SELECT string_agg(md5(i::text), '') FROM generate_series(1, 200) i$$;
CREATE FUNCTION new_row(id bigint) RETURNS t LANGUAGE sql AS $$
    SELECT id::int, draw(3), (ARRAY['x', 'y', long_text()])[draw(3) + 1], md5(draw(2)::text)::uuid,
           (enum_range(NULL::mood))[draw(3) + 1], draw(25),
           timestamptz '2024-03-24' + draw(130) * interval '7 hours',
           CASE WHEN random() < 0.004 THEN long_text() ELSE 'w' || draw(40) END,
           draw(20) - 5, draw(9) * 1000000000000, round(draw(1000) / 7.0, draw(30) / 8),
           draw(1000) / 7::float8, draw(1000) / 7::float8, draw(50) * interval '1 month 5 hours'
$$;
CREATE FUNCTION change(count int) RETURNS void LANGUAGE sql AS $$
    DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY md5(id || '-' || currval('ids')) LIMIT count);
    UPDATE t SET (v, n, f) = (SELECT x.v, x.n, x.f FROM new_row(t.id) x) WHERE random() < count / 400.0;
    UPDATE t SET (k, o, at) = (SELECT x.k, x.o, x.at FROM new_row(t.id) x) WHERE random() < count / 400.0;
    INSERT INTO t SELECT x.* FROM generate_series(1, count) i, new_row(nextval('ids') + 0 * i) x;
$$;
CREATE FUNCTION latest(a text, b text) RETURNS text IMMUTABLE STRICT RETURN b;
CREATE AGGREGATE last_known(text) (SFUNC = latest, STYPE = text);
SELECT setseed(0.17);
INSERT INTO t SELECT x.* FROM generate_series(1, 250) i, new_row(nextval('ids') + 0 * i) x;

SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental strict')) FROM (VALUES
    ('after_aggregate', 'SELECT k, o, sum(sum(n)) OVER w, lag(count(*)) OVER w FROM t GROUP BY 1, 2 WINDOW w AS (PARTITION BY k ORDER BY o)'),
    ('after_join', 'SELECT id, sum(v) OVER (PARTITION BY label ORDER BY at, id) FROM t JOIN kinds USING (k)'),
    ('averages', 'SELECT id, avg(v) OVER w a, avg(big) OVER w b, avg(n) FILTER (WHERE v > 0) OVER w c, avg(f) OVER w d, avg(r) OVER w e, avg(span) OVER w g FROM t WINDOW w AS (PARTITION BY u ORDER BY o DESC, id)'),
    ('before_own_row', 'SELECT id, max(v) OVER w a, sum(f) OVER w b, count(n) OVER w c, first_value(v) OVER w d, sum(v) OVER w e FROM t WINDOW w AS (PARTITION BY k ORDER BY o, id ROWS BETWEEN UNBOUNDED PRECEDING AND 3 PRECEDING)'),
    ('calendar', $$SELECT id, sum(v) OVER (ORDER BY at RANGE '1 month' PRECEDING) a, count(*) OVER (PARTITION BY k ORDER BY at DESC RANGE BETWEEN '1 day' PRECEDING AND '2 days' FOLLOWING) b FROM t$$),
    ('copies', 'SELECT m, o / 9 AS o, row_number() OVER w, sum(o / 9) OVER w FROM t WINDOW w AS (PARTITION BY m ORDER BY o / 9 ROWS UNBOUNDED PRECEDING)'),
    ('distinct_on', 'SELECT DISTINCT ON (name, m) name, m, id, v FROM t ORDER BY name, m, at DESC NULLS LAST, id'),
    ('extremes', 'SELECT id, min(n) OVER w a, max(word) OVER w b, bool_or(v > 12) OVER w c, first_value(v) OVER w d, last_known(left(name, 2)) OVER w e, max(m) OVER w g FROM t WINDOW w AS (PARTITION BY k ORDER BY o NULLS FIRST, id DESC ROWS UNBOUNDED PRECEDING)'),
    ('first_and_last', 'SELECT id, a = 1 AS is_first, CASE WHEN 2 >= z THEN v END FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY o, id) a, rank() OVER (PARTITION BY k ORDER BY o DESC) z FROM t) q'),
    ('floats_in_range', 'SELECT id, count(*) OVER (PARTITION BY m ORDER BY f RANGE BETWEEN 3 PRECEDING AND 1 FOLLOWING) FROM t'),
    ('groups', 'SELECT id, sum(n) OVER (w GROUPS BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE TIES) a, max(v) OVER (w GROUPS BETWEEN 1 FOLLOWING AND 2 FOLLOWING) b FROM t WINDOW w AS (PARTITION BY k ORDER BY o)'),
    ('joined_top', 'WITH q AS (SELECT *, row_number() OVER (PARTITION BY k ORDER BY at DESC, id) AS place FROM t) SELECT label, id, place FROM kinds LEFT JOIN q ON q.k = kinds.k AND place BETWEEN 2 AND 3'),
    ('latest_with_others', 'SELECT id, place, previous, total FROM (SELECT id, row_number() OVER w AS place, lead(v, 2) OVER w AS previous, sum(f) OVER w AS total FROM t WINDOW w AS (PARTITION BY name ORDER BY at DESC, id)) q WHERE place IN (1, 3) AND id % 5 > 0'),
    ('limited_top', 'SELECT id FROM (SELECT id, dense_rank() OVER (PARTITION BY k, m ORDER BY o) FROM t) q WHERE dense_rank < 3 ORDER BY id LIMIT 20'),
    ('moving', 'SELECT id, avg(f) OVER w a, sum(n) OVER w b, array_agg(v) OVER w c, nth_value(v, 2) OVER w d FROM t WINDOW w AS (PARTITION BY k, u ORDER BY o, id ROWS BETWEEN 3 PRECEDING AND 2 FOLLOWING)'),
    ('neighbours', 'SELECT id, lag(v) OVER w a, lead(word, 3, $$none$$) OVER w b, lag(n, -2) OVER w c FROM t WINDOW w AS (ORDER BY k DESC, m NULLS FIRST, o, id)'),
    ('no_order', 'SELECT k, m, row_number() OVER (PARTITION BY k, m) FROM t'),
    ('numeric_key', 'SELECT id, lag(id) OVER (PARTITION BY n % 2 < 1, round(n / 50, v / 9) ORDER BY n, id) FROM t'),
    ('peers', 'SELECT id, sum(v) OVER w a, count(*) FILTER (WHERE v > 3) OVER w b, sum(big) OVER w c, sum(n) OVER w d, last_value(o) OVER w e, sum(span) OVER w g FROM t WINDOW w AS (PARTITION BY name ORDER BY o)'),
    ('peers_and_rows', 'SELECT k, o, count(*) OVER w a, lag(o, 2) OVER w b, row_number() OVER w c FROM t WINDOW w AS (PARTITION BY k ORDER BY o DESC)'),
    ('pivot', 'SELECT k, max(CASE place WHEN 1 THEN v WHEN 3 THEN -v END), sum(whole) FILTER (WHERE place IS NULL OR place = 2) FROM (SELECT *, sum(v) OVER (PARTITION BY m) AS whole FROM (SELECT k, m, v, row_number() OVER (PARTITION BY k ORDER BY o, id) AS place FROM t) q) r GROUP BY k'),
    ('range', 'SELECT id, sum(v) OVER (w RANGE BETWEEN 4 PRECEDING AND 2 PRECEDING) a, min(v) OVER (w RANGE BETWEEN CURRENT ROW AND 3 FOLLOWING) b FROM t WINDOW w AS (PARTITION BY k ORDER BY o DESC NULLS LAST)'),
    ('ranks', 'SELECT id, rank() OVER w, dense_rank() OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY m, o / 4 DESC)'),
    ('running_to_elsewhere', 'SELECT id, max(v) OVER (w RANGE BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) a, avg(v) OVER (w GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING) b FROM t WINDOW w AS (PARTITION BY k, m ORDER BY o)'),
    ('running_without_ties', 'SELECT id, max(v) OVER (PARTITION BY k, m ORDER BY o / 3 RANGE UNBOUNDED PRECEDING EXCLUDE TIES) FROM t'),
    ('stacked_copies', 'SELECT k, count(*) OVER (ORDER BY k ROWS 2 PRECEDING) a, rank() OVER (ORDER BY k DESC) b FROM t'),
    ('text_order', $$SELECT id, lag(id) OVER w, sum(f) OVER w, string_agg(m::text, ',') OVER w FROM t WINDOW w AS (PARTITION BY k, m ORDER BY word DESC, id)$$),
    ('top_by_rank', 'SELECT * FROM (SELECT id, rank() OVER (ORDER BY o / 2 DESC)::int AS place FROM t) q WHERE 25 > place'),
    ('variances', 'SELECT id, stddev(v) OVER w, var_pop(n) OVER w, variance(big) FILTER (WHERE v > 0) OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY o)')) q(name, query);
SELECT regexp_replace(dataset, '^s\.', '') AS view, string_agg(rule[1], '; ') AS rules
FROM dlt.datasets, regexp_matches(dlt.explain(dataset), '\d\. ((?:window|rescope|keep)[^[]*) \[', 'g') rule
GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM test.check() WHERE equal;

CREATE FUNCTION wrong_views(rounds int) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    FOR round IN 1 .. rounds LOOP
        PERFORM change((ARRAY[1, 2, 6, 40])[round % 4 + 1]);
        PERFORM set_config('dlt.debug_choice_seed', (round % 3 * round)::text, true);
        PERFORM set_config('work_mem', CASE WHEN round > 6 THEN '64kB' ELSE '4MB' END, true);
        RETURN QUERY SELECT round || ' ' || dataset FROM test.check() WHERE NOT equal;
    END LOOP;
END
$$;
SELECT wrong_views(12);

-- An index of the state that is gone is made again.
SELECT format('DROP INDEX %s', indexrelid::regclass) AS drop_index FROM pg_index
WHERE indrelid = substring(dlt.explain('ranks') FROM 'dlt_internal\.state_\d+_\d+')::regclass \gset
:drop_index;
SELECT wrong_views(1);
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
SET TimeZone = 'UTC';

-- Peers that do not change keep their order, and a row keeps its place when it is updated.
CREATE TABLE tied (id int PRIMARY KEY, day int, note text);
INSERT INTO tied SELECT i, i % 2, 'a' FROM generate_series(1, 200) i;
SELECT dlt.create_materialized_view('numbered', 'SELECT *, row_number() OVER (ORDER BY day) FROM tied');
SELECT dlt.create_materialized_view('keyless', $$SELECT md5(id::text), row_number() OVER (ORDER BY day) FROM tied$$);
SELECT dataset, ins FROM test.refresh() ORDER BY 1;
CREATE TABLE was AS TABLE keyless;
UPDATE tied SET note = 'b' WHERE id = 50;
INSERT INTO tied VALUES (201, 1, 'a');
SELECT dataset, method, ins, upd, del FROM test.refresh('numbered');
SELECT method FROM test.refresh('keyless');
SELECT array_agg(md5 ORDER BY k.row_number) = array_agg(md5 ORDER BY was.row_number) AS same_order,
       (SELECT count(DISTINCT row_number) FROM keyless) AS numbers
FROM keyless k JOIN was USING (md5);
SELECT dataset, ins, upd, del FROM test.refresh(full_refresh => true) ORDER BY 1;
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;

-- The work of a refresh, by the server's own counters.
CREATE TABLE readings (id int PRIMARY KEY, device text, at timestamp, day int, v int, note text);
INSERT INTO readings SELECT i * 2, 'd' || i % 2, timestamp '2024-01-01' + i * interval '2 minutes', i / 8000, i % 97, ''
FROM generate_series(1, 24000) i;
CREATE TABLE devices (device text PRIMARY KEY, owner text);
INSERT INTO devices VALUES ('d0', 'ann'), ('d1', 'bob');
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('gaps', 'SELECT id, at - lag(at) OVER (PARTITION BY device ORDER BY at) AS gap FROM readings'),
    ('hourly', $$SELECT id, avg(v) OVER (ORDER BY at RANGE '1 hour' PRECEDING) FROM readings$$),
    ('latest', 'SELECT owner, v FROM devices JOIN (SELECT *, row_number() OVER (PARTITION BY device ORDER BY day DESC, id DESC) AS n FROM readings) r USING (device) WHERE n = 1'),
    ('peak', 'SELECT id, note, max(v) OVER (ORDER BY at) FROM readings'),
    ('top_ten', 'SELECT * FROM (SELECT id, rank() OVER (ORDER BY v DESC, id DESC) AS n FROM readings) r WHERE n <= 10'),
    ('total', 'SELECT id, note, sum(v) OVER (PARTITION BY device ORDER BY id) FROM readings'),
    ('whole', 'SELECT id, max(v) OVER (PARTITION BY device) FROM readings')) q(name, query);
SELECT count(*) FROM dlt.refresh();

-- New rows at the end, and changes in the middle that leave the running values as they are.
INSERT INTO readings VALUES (48002, 'd0', '2024-03-01', 3, 96, ''), (48003, 'd1', '2024-03-01', 3, 5, '');
UPDATE readings SET note = 'checked' WHERE id = 20000;
INSERT INTO readings VALUES (10001, 'd1', '2024-01-08 00:01', 0, 0, 'late');
DELETE FROM readings WHERE id = 97 * 2 * 100;
UPDATE devices SET owner = 'cy' WHERE device = 'd0';
SELECT * FROM test.measure_all(1000);
SELECT dataset FROM dlt.verify() WHERE NOT ok;

-- A running total that changes early changes all later rows, in proportion to what it writes.
UPDATE readings SET v = v + 1 WHERE id = 400;
SELECT * FROM test.measure_all(1000) WHERE name = 's.total';
SELECT dataset FROM dlt.verify('total') WHERE NOT ok;

\i :root/test/sql/cleanup.sql
