-- A refresh reads in proportion to the change, or else does not call itself incremental.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE parent (id int PRIMARY KEY, region int, score numeric);
CREATE TABLE child (id int PRIMARY KEY, parent_id int, amount int, at timestamptz, note text);
INSERT INTO parent SELECT i, i % 500, i FROM generate_series(1, 15000) i;
INSERT INTO child SELECT i, i % 14000, i, date_trunc('hour', now()) - i * interval '1 minute', md5(i::text) FROM generate_series(1, 30000) i;
CREATE INDEX ON child (parent_id);
CREATE INDEX child_at ON child (at);
ANALYZE parent, child;

-- By the server's own counters, for the sources and the state together.
CREATE FUNCTION rows_read() RETURNS numeric LANGUAGE sql AS $$
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE relnamespace IN ('s'::regnamespace, 'dlt_internal'::regnamespace)
$$;
CREATE FUNCTION measure(OUT name text, OUT method text, OUT read_few boolean, OUT reason text)
RETURNS SETOF record LANGUAGE plpgsql AS $$
DECLARE
    before numeric;
BEGIN
    FOR name IN SELECT dataset FROM dlt.datasets ORDER BY 1 LOOP
        before := rows_read();
        SELECT r.method, r.reason INTO method, reason FROM dlt.refresh(name) r;
        read_few := rows_read() - before < 2000;
        RETURN NEXT;
    END LOOP;
END
$$;

SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('above_all', 'SELECT id FROM parent WHERE score > ALL (SELECT amount / 3 FROM child WHERE id < 100)'),
    ('above_average', 'SELECT count(*) FROM child WHERE amount > (SELECT avg(amount) FROM child)'),
    ('anti', 'SELECT id FROM parent p WHERE NOT EXISTS (SELECT FROM child WHERE parent_id = p.id)'),
    ('by_day', 'SELECT at::date, min(amount) FROM child WHERE id % 2 = 1 GROUP BY 1'),
    ('calendar', 'SELECT count(amount) FROM generate_series(0, 30) n LEFT JOIN child ON at::date = date ''2000-01-01'' + n'),
    ('correlated', 'SELECT id, (SELECT sum(amount) FROM child WHERE parent_id = p.id) FROM parent p'),
    ('distinct_count', 'SELECT region, count(DISTINCT score), max(score) FROM parent GROUP BY 1'),
    ('except', 'SELECT id FROM parent EXCEPT ALL SELECT parent_id FROM child'),
    ('first', 'SELECT DISTINCT ON (region) region, id FROM parent ORDER BY region, score DESC'),
    ('full', 'SELECT q.region, count(*) FROM (parent p FULL JOIN child c ON c.parent_id = p.id) JOIN parent q ON q.id = coalesce(p.id, c.parent_id) GROUP BY 1'),
    ('lateral', 'SELECT p.id, c.id AS child FROM parent p, LATERAL (SELECT id FROM child WHERE parent_id = p.id ORDER BY amount LIMIT 1) c'),
    ('latest', 'SELECT id FROM child WHERE at = (SELECT max(at) FROM child)'),
    ('left', 'SELECT p.id, count(c.id) FROM parent p LEFT JOIN child c ON c.parent_id = p.id GROUP BY 1'),
    ('left_range', 'SELECT count(c.id) FROM parent p LEFT JOIN child c ON c.parent_id = p.id AND c.amount > p.score'),
    ('median', 'SELECT region, percentile_disc(0.5) WITHIN GROUP (ORDER BY score) FROM parent GROUP BY 1'),
    ('not_in', 'SELECT id FROM parent WHERE region = 0 OR id NOT IN (SELECT parent_id FROM child)'),
    ('ranked', 'SELECT id, rank() OVER (PARTITION BY region ORDER BY score) FROM parent'),
    ('recent', $$SELECT count(*) FROM child WHERE at IS NULL OR now() - at < interval '10 days'$$),
    ('recent_exists', $$SELECT count(*) FROM parent p WHERE EXISTS (SELECT FROM child WHERE parent_id = p.id AND at > now() - interval '10 days')$$),
    ('rollup', 'SELECT region, sum(score) FROM parent GROUP BY ROLLUP (region)'),
    ('top', 'SELECT id FROM child ORDER BY note, id LIMIT 5 OFFSET 5')) q(name, query);
SELECT count(*) FROM dlt.refresh();
UPDATE parent SET score = score + 1 WHERE id IN (7, 14500);
DELETE FROM child WHERE parent_id IN (1, 7);
INSERT INTO child VALUES (0, 14500, 5, date_trunc('hour', now()) - interval '3 hours', '0');
SELECT * FROM measure();
SELECT dataset FROM dlt.verify() WHERE NOT ok;

-- A rebuild reloads large state tables.  Kept plans follow that, and its rollback.
BEGIN;
UPDATE parent SET score = score + 1 WHERE id IN (7, 14500);
SELECT count(*) FROM dlt.refresh('correlated ranked top', full_refresh => true);
DELETE FROM child WHERE parent_id = 8;
SELECT * FROM test.check('correlated ranked top');
ROLLBACK;
DELETE FROM child WHERE parent_id = 9;
SELECT * FROM test.check('correlated ranked top');
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;

-- These cannot help reading everything.
DROP INDEX child_at;
CREATE INDEX ON parent ((score > 0), score);
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('in_array', 'SELECT id FROM child WHERE amount = ANY (ARRAY(SELECT id FROM child WHERE id < 5))'),
    ('no_group', 'SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY amount) FROM child'),
    ('no_index_group', 'SELECT note, max(amount), count(*) FROM child GROUP BY 1'),
    ('no_index_time', $$SELECT count(*) FROM child WHERE at > now() - interval '10 days'$$),
    ('no_partition', 'SELECT id, rank() OVER (ORDER BY amount) FROM child'),
    ('one_large_group', 'SELECT score > 0 AS positive, max(score) FROM parent GROUP BY 1'),
    ('share', 'SELECT id, amount::float8 / (SELECT sum(amount) FROM child) FROM child')) q(name, query);
UPDATE child SET note = 'same' WHERE id IN (2, 3);
SELECT count(*) FROM dlt.refresh();
DELETE FROM child WHERE id = 3;
DELETE FROM parent WHERE id = 15000;
SELECT * FROM measure();
SELECT unnest(string_to_array(regexp_replace(dlt.explain('no_index_time'), 'state_\d+', 'state_N', 'g'), E'\n')) AS explain;

-- One changed row that all the facts join has them all read, though through an index.
CREATE TABLE currency (id int PRIMARY KEY, rate numeric);
CREATE TABLE payment (currency_id int, amount int);
CREATE INDEX ON payment (currency_id);
INSERT INTO currency VALUES (1, 1), (2, 2);
INSERT INTO payment SELECT 1 + i / 12000, i FROM generate_series(1, 12010) i;
ANALYZE currency, payment;
SELECT dlt.create_materialized_view('converted', 'SELECT sum(amount * rate) FROM payment JOIN currency c ON c.id = currency_id', refresh_policy => 'incremental strict');
SELECT method FROM dlt.refresh('converted');
UPDATE currency SET rate = 3 WHERE id = 2;
SELECT * FROM test.check('converted');
UPDATE currency SET rate = 3 WHERE id = 1;
SELECT * FROM test.check('converted');

-- The strict policy does not allow a step to be recomputed.
SELECT dlt.create_materialized_view('no_partition', 'SELECT id, rank() OVER (ORDER BY amount) FROM child', refresh_policy => 'incremental strict');
SELECT method FROM dlt.refresh('no_partition');
DELETE FROM child WHERE id = 4;
SELECT method FROM dlt.refresh('no_partition');

\i :root/test/sql/cleanup.sql
