-- A refresh reads in proportion to the change, or else does not call itself incremental.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/work.sql

CREATE TABLE parent (id int PRIMARY KEY, region int, score numeric);
CREATE TABLE child (id int PRIMARY KEY, parent_id int, amount int, at timestamptz, note text);
INSERT INTO parent SELECT i, i % 500, i FROM generate_series(1, 15000) i;
INSERT INTO child SELECT i, i % 14000, i, date_trunc('hour', now()) - i * interval '1 minute', md5(i::text) FROM generate_series(1, 30000) i;
CREATE INDEX ON child (parent_id);
CREATE INDEX child_at ON child (at);
ANALYZE parent, child;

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
SELECT * FROM test.measure_all(2000);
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
SELECT * FROM test.measure_all(2000);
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

-- A change to the one large group of a median has all rows read.  For a maximum, explain names the index to add.
SELECT dlt.create_materialized_view('median', 'SELECT id % 1 AS k, percentile_disc(0.5) WITHIN GROUP (ORDER BY amount) FROM child GROUP BY 1', refresh_policy => 'incremental'),
       dlt.create_materialized_view('largest', 'SELECT currency_id, max(amount) FROM payment GROUP BY 1');
SELECT method FROM dlt.refresh('median largest');
DELETE FROM child WHERE id = 5;
SELECT method, equal, regexp_replace(reason, 'state_\d+', 'state_N') FROM test.check('median');
SELECT substring(dlt.explain('largest') FROM 'CREATE INDEX.*');

-- A state is indexed by the text that tells its rows apart, and not by the first key.
SELECT dlt.create_materialized_view('by_text', 'SELECT c.id, n FROM child c JOIN (SELECT left(note, 1) AS initial, note, id % 2 AS odd, count(*) AS n FROM child GROUP BY 1, 2, 3) g ON (initial, g.note, odd) = (c.id::text, c.note, c.amount)');
SELECT method FROM dlt.refresh('by_text');
SELECT substring(indexdef FROM 'USING.*') FROM pg_indexes
WHERE tablename = substring(dlt.explain('by_text') FROM 'state_\d+_\d+') AND indexdef LIKE '%spgist%';

-- EXISTS on a range, or on a type with no max(), does not read the other rows of its key.
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
CREATE TABLE spans (id int PRIMARY KEY, k int, low int, high int, u uuid);
CREATE TABLE marks (id int PRIMARY KEY, k int, at int, until int, u uuid);
INSERT INTO spans SELECT i, i % 2, i * 10, i * 10 + 25, md5(i::text)::uuid FROM generate_series(1, 2000) i;
INSERT INTO marks SELECT i, i % 2, i * 17, i * 17 + 3, nullif(md5('m' || i), md5('m3'))::uuid FROM generate_series(1, 1200) i;
CREATE INDEX ON marks (k, at, until);
CREATE INDEX ON spans (k, u);
ANALYZE spans, marks;
SELECT count(dlt.create_materialized_view(name, refresh_policy => 'incremental', query =>
    format('SELECT id FROM spans s WHERE NOT EXISTS (SELECT FROM marks m WHERE m.k = s.k AND %s)', condition))) FROM (VALUES
    ('later_uuid', 'm.u > s.u'),
    ('other_uuid', 'm.u <> s.u'),
    ('overlapping', 'at <= high AND until >= low'),
    ('within', 'at BETWEEN low AND high')) q(name, condition);
SELECT dlt.explain('within') LIKE '%missing%' AS lacks_index;
BEGIN;
SELECT pg_stat_get_xact_numscans('marks'::regclass) AS scans \gset
SELECT method FROM dlt.refresh('within');
SELECT pg_stat_get_xact_numscans('marks'::regclass) - :scans AS scans_of_build;
COMMIT;
SELECT count(*) FROM dlt.refresh();
UPDATE marks SET at = at + 40, until = until + 40 WHERE id = 600;
DELETE FROM marks WHERE u = (SELECT u FROM marks ORDER BY u DESC NULLS LAST LIMIT 1);
SELECT name, method, read_few FROM test.measure_all(300);
SELECT dataset FROM test.check() WHERE NOT equal;
DELETE FROM marks WHERE k = 0 AND id <> 2;
UPDATE marks SET u = NULL WHERE k = 1;
UPDATE spans SET u = md5('m2')::uuid WHERE id = 2;
SELECT dataset, method, equal FROM test.check();

-- Of many long ranges, a value decides only those that hold no later one.
UPDATE spans SET high = high + 9000 WHERE k = 1;
SELECT count(*) FROM dlt.refresh('within');
INSERT INTO marks VALUES (0, 1, 10001);
SELECT * FROM test.measure('within', 300);

-- An as-of lookup reaches the rows until the next value, and any other inequality those past it.
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
CREATE TABLE rates (currency text, day int, rate int, PRIMARY KEY (currency, day));
CREATE TABLE payments AS SELECT i AS id, 'EUR' AS currency, i % 300 AS day FROM generate_series(1, 3000) i;
INSERT INTO rates SELECT 'EUR', i, i FROM generate_series(0, 299) i;
ANALYZE rates, payments;
SELECT count(dlt.create_materialized_view(name, refresh_policy => 'incremental', query =>
    format(query, 'FROM rates r WHERE r.currency = p.currency AND r.day <= p.day'))) FROM (VALUES
    ('as_of', 'SELECT id, (SELECT rate %s ORDER BY r.day DESC LIMIT 1) FROM payments p'),
    ('as_of_joined', 'SELECT id, rate FROM payments p, LATERAL (SELECT rate %s ORDER BY r.day DESC LIMIT 1) l'),
    ('last_two', 'SELECT id, rate FROM payments p, LATERAL (SELECT rate %s ORDER BY r.day DESC LIMIT 2) l')) q(name, query);
SELECT count(*) FROM dlt.refresh();
INSERT INTO rates VALUES ('EUR', 400, 1);
SELECT * FROM test.measure_all(100);
UPDATE rates SET rate = 0 WHERE day = 2;
SELECT * FROM test.measure_all(200) WHERE name LIKE '%as_of%';
SELECT dataset FROM test.check() WHERE NOT equal;

-- An index that is read from end to end for its order is no better than a scan.
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
CREATE TABLE visits AS SELECT i AS id, i / 4 AS guest FROM generate_series(1, 12000) i;
CREATE INDEX ON visits (id);
CREATE TABLE guests AS SELECT 1 AS guest;
ANALYZE visits;
SELECT dlt.create_materialized_view('last_visits', refresh_policy => 'incremental', query =>
    'SELECT guest, (SELECT id FROM visits v WHERE v.guest + 0 = g.guest ORDER BY id DESC LIMIT 1) FROM guests g');
SELECT count(*) FROM dlt.refresh();
INSERT INTO guests VALUES (2000), (2001), (2002), (2003);
SELECT * FROM test.check();

-- Few values and many changes, with open and closed ends, nulls, and conditions on either side.
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
TRUNCATE spans, marks;
CREATE INDEX ON marks (at);
SELECT count(dlt.create_materialized_view(name, refresh_policy => 'incremental', query =>
    format('SELECT id FROM spans s WHERE EXISTS (SELECT FROM marks m WHERE %s)', condition))) FROM (VALUES
    ('closed', 'm.k = s.k AND at BETWEEN low AND high'),
    ('filtered', 'at >= low AND high > at AND until % 3 = 0 AND s.k > 0'),
    ('more', 'm.k = s.k AND at BETWEEN low AND high AND (until + s.id) % 2 = 0'),
    ('nested', 'at BETWEEN low AND high AND until IN (VALUES (1), (2), (3))'),
    ('open', 'm.k = s.k::bigint AND at > low AND at < low + 4::bigint')) q(name, condition);
SELECT count(dlt.create_materialized_view(name, refresh_policy => 'incremental', query =>
    format('SELECT id, (SELECT m.id FROM marks m WHERE %s LIMIT 1) AS mark FROM spans s', rest))) FROM (VALUES
    ('first_ever', 'm.k = s.k AND at <= high ORDER BY at, id'),
    ('following', 'at > low AND until > 1 ORDER BY at, id'),
    ('last_within', 'm.k = s.k AND at BETWEEN low AND high ORDER BY at DESC, id'),
    ('longest', 'm.k = s.k AND at >= low AND until < 5 ORDER BY until DESC, id'),
    ('preceding', 'm.k = s.k AND low > at ORDER BY at DESC, id')) q(name, rest);
DO $$
BEGIN
    PERFORM setseed(0.3);
    FOR round IN 1 .. 12 LOOP
        PERFORM set_config('dlt.debug_choice_seed', (round * (round % 4 / 3))::text, true);
        DELETE FROM marks WHERE random() < 0.3;
        UPDATE marks SET at = at + 2 WHERE random() < 0.2;
        INSERT INTO marks SELECT round * 10 + i, random() * 2, nullif((random() * 40)::int, 7), random() * 6 FROM generate_series(0, 5) i;
        INSERT INTO spans SELECT round * 20 + i, random() * 2, i * 2, nullif(i * 2 + (random() * 12)::int, 9) FROM generate_series(0, 19) i;
        ASSERT (SELECT bool_and(equal AND (round = 1 OR method = 'incremental')) FROM test.check());
    END LOOP;
END
$$;

\i :root/test/sql/cleanup.sql
