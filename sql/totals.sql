-- Streaming tables whose queries aggregate.  Each is judged by the plain query over a ledger of all
-- the rows that ever arrived.
SET client_min_messages = warning;
SET timezone = 'UTC';
\set SHOW_CONTEXT never
CREATE SCHEMA tot;
SET search_path = tot;

CREATE TABLE ledger (id int, day date, shop int, amount int, price numeric, weight float8, tag varchar(8));
CREATE TABLE shops (id int PRIMARY KEY, region text);
INSERT INTO shops VALUES (1, 'north'), (2, 'north'), (3, 'south');
SELECT dlt.create_streaming_table('sales', 'SELECT * FROM STREAM(ledger)');
CREATE PROCEDURE sell(first int, last int) LANGUAGE sql AS $$
    INSERT INTO ledger
    SELECT i, date '2020-01-01' + i / 10, nullif(i % 4, 0), nullif(i % 7, 0), i * 0.25, i / 8.0, 't' || i % 3
    FROM generate_series(first, last) i $$;

CREATE TABLE cases (name text, query text);
INSERT INTO cases VALUES
 ('plain', 'SELECT shop, count(*) n, count(amount) c, sum(amount) s, avg(price) a, min(price) lo, max(tag) hi FROM @ s GROUP BY shop'),
 ('grand', 'SELECT count(*) n, sum(price) s, sum(weight) w, bool_and(amount < 6) small, var_samp(amount) v, stddev_pop(price) d FROM @ s'),
 ('distincts', 'SELECT shop, count(DISTINCT amount) a, sum(DISTINCT amount) s, count(DISTINCT tag) FILTER (WHERE id > 25) t, min(DISTINCT id) m FROM @ s GROUP BY 1'),
 ('above', 'SELECT upper(tag) tag, sum(amount) * 2 + count(*) x, coalesce(sum(amount) FILTER (WHERE shop = 9), 0) y FROM @ s GROUP BY tag HAVING count(*) % 2 = 0 ORDER BY max(id)'),
 ('windows', 'SELECT date_bin(''2 days'', day::timestamp, ''2020-01-01'') w, sum(day - date ''2020-01-01'') s FROM @ s GROUP BY 1'),
 ('joined', 'SELECT region, sum(amount) s FROM @ s LEFT JOIN shops h ON h.id = s.shop GROUP BY region'),
 ('unioned', 'SELECT k, count(*) n FROM (SELECT shop k FROM @ a UNION ALL SELECT amount FROM @ b) u GROUP BY k'),
 ('wrapped', 'WITH t (k, s) AS (SELECT shop, sum(amount) FROM @ s GROUP BY 1), u AS (SELECT k, s + 1 s FROM t WHERE k > 1) SELECT s FROM (TABLE u) x'),
 ('rolled', 'SELECT shop, tag, grouping(shop, tag) g, count(*) n, count(DISTINCT amount) d FROM @ s GROUP BY ROLLUP (shop, tag)'),
 ('keys', 'SELECT unnest(ARRAY[shop, amount]) k FROM @ s GROUP BY 1');
CREATE FUNCTION wrong() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    c cases;
    differs boolean;
BEGIN
    FOR c IN TABLE cases LOOP
        EXECUTE format('SELECT EXISTS ((TABLE %1$I EXCEPT ALL (%2$s)) UNION ALL ((%2$s) EXCEPT ALL TABLE %1$I))',
                       c.name, replace(c.query, '@', 'ledger')) INTO differs;
        IF differs THEN RETURN NEXT c.name; END IF;
    END LOOP;
END $$;
SELECT count(dlt.create_streaming_table(name, replace(query, '@', 'STREAM(sales)'))) FROM cases;

-- Without GROUP BY there is a row from the start.
SELECT count(*) FROM dlt.refresh('tot');
TABLE grand;
SELECT wrong();

-- The totals outlive the rows, minimum and distinct values included.
CALL sell(1, 30);
SELECT dataset, method, rows_in, inserted, updated, deleted, reason FROM dlt.refresh('tot');
SELECT wrong();
SELECT dlt.purge('sales', 'true');
CALL sell(31, 45);
SELECT dataset, method, rows_in, inserted, updated, deleted, reason FROM dlt.refresh('tot');
SELECT wrong();
SELECT DISTINCT method FROM dlt.refresh('tot');

-- More groups than fit in memory.
SET work_mem = 64;
SELECT dlt.create_streaming_table('many', 'SELECT g, id % 20 k, count(*) n, count(DISTINCT id % 40) d FROM STREAM(ledger), generate_series(1, 200) g GROUP BY 1, 2');
SELECT inserted FROM dlt.refresh('many');
SELECT sum(n), sum(d) FROM many;
SELECT dlt.drop('many');
RESET work_mem;

SELECT regexp_replace(dlt.explain('rolled'), 'totals_\d+', 'totals_N');
SELECT dlt.explain('SELECT sum(amount) FROM STREAM(sales)');
SELECT d.kind, f.kind, allow_reset FROM dlt.datasets d JOIN dlt.flows f USING (dataset) WHERE dataset = 'tot.plain';

-- What is stored must stay readable, so the state's columns never change.
SELECT c.name, string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
FROM cases c JOIN dlt_internal.dataset d ON d.relation::oid = c.name::regclass
JOIN pg_attribute ON attrelid = ('dlt_internal.totals_' || d.id)::regclass AND attnum > 0
WHERE c.name IN ('plain', 'grand', 'rolled') GROUP BY 1 ORDER BY 1 \g (format=unaligned)

-- What cannot be kept is refused.
\set VERBOSITY terse
SELECT dlt.create_streaming_table('no', 'SELECT array_agg(id) FROM STREAM(sales)');
SELECT dlt.create_streaming_table('no', 'SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM STREAM(sales)');
SELECT dlt.create_streaming_table('no', 'SELECT count(DISTINCT (id, shop)) FROM STREAM(sales)');
SELECT dlt.create_streaming_table('no', 'SELECT count(*), now() FROM STREAM(sales)');
SELECT dlt.create_streaming_table('no', 'SELECT count(*) / (SELECT count(*) FROM shops) x FROM STREAM(sales)');
SELECT dlt.create_streaming_table('no', 'SELECT generate_series(1, count(*)) FROM STREAM(sales)');
SELECT dlt.create_streaming_table('no', 'SELECT region, count(*) FROM STREAM(sales) s JOIN shops h ON h.id = s.shop GROUP BY h.id');
SELECT dlt.create_streaming_table('no', 'SELECT * FROM (SELECT shop id, count(*) FROM STREAM(sales) GROUP BY 1) t JOIN shops USING (id)');
SELECT dlt.create_streaming_table('no', 'SELECT max(n) FROM (SELECT count(*) n FROM STREAM(sales) GROUP BY shop) t');
SELECT dlt.create_streaming_table('no', 'SELECT shop, rank() OVER (ORDER BY count(*)) FROM STREAM(sales) GROUP BY 1');
SELECT dlt.create_streaming_table('no', 'SELECT shop, count(*) FROM STREAM(sales) GROUP BY 1 LIMIT 1');
SELECT dlt.create_streaming_table('no', 'SELECT count(*) FROM CHANGES(shops)');
SELECT dlt.create_streaming_table('no', 'SELECT shop, count(*) FROM STREAM(sales) GROUP BY 1', partition_by => 'shop');
SELECT dlt.apply_changes('no', 'SELECT shop, max(id) id FROM STREAM(sales) GROUP BY 1', '{shop}', 'id');
SELECT dlt.append_flow('plain', 'more', 'SELECT shop FROM STREAM(ledger)');
SELECT dlt.append_flow('plain', 'more', 'SELECT shop, count(*) n FROM STREAM(ledger) GROUP BY 1');
SELECT dlt.append_flow('sales', 'more', 'SELECT max(id) id FROM STREAM(ledger)');
SELECT dlt.expect('plain', 'recent', 'n > extract(day FROM now())');
\set VERBOSITY default

-- They are the only copy.
DELETE FROM plain;
SELECT dlt.refresh('plain', full_refresh => true);
SELECT dlt.reset('plain');
SELECT dlt.create_streaming_table('joined', 'SELECT shop, sum(amount) s FROM STREAM(sales) GROUP BY 1');
SELECT dlt.create_streaming_table('joined', 'SELECT shop, sum(amount) s FROM STREAM(sales) GROUP BY 1', reset => true);
SELECT dlt.create_streaming_table('joined', 'SELECT shop FROM STREAM(sales)');
SELECT dlt.create_streaming_table('joined', 'SELECT region, sum(id) s FROM STREAM(sales) s LEFT JOIN (SELECT id k, region FROM shops) shops ON k = shop GROUP BY 1');
SELECT dlt.create_streaming_table('joined', 'SELECT region FROM STREAM(sales) s LEFT JOIN shops h ON h.id = s.shop GROUP BY 1');
SELECT wrong();
SELECT count(*) FROM dlt.refresh('sales+', full_refresh => true);
SELECT wrong();
SELECT count(dlt.drop(name)) FROM cases;

-- A new measure is filled in the groups whose rows are all there, and is NULL in the others.
SELECT dlt.create_streaming_table('daily', 'SELECT day, sum(amount) total FROM STREAM(sales) GROUP BY day');
SELECT count(*) FROM dlt.refresh('daily');
SELECT dlt.purge('sales', 'id < 15');
CALL sell(46, 52);
SELECT count(*) FROM dlt.refresh('sales');
SELECT dlt.create_streaming_table('daily', $$
    SELECT count(*) n, coalesce(max(x.id), 0) last, x.day, count(DISTINCT tag) tags, sum(x.amount::bigint) total
    FROM STREAM(sales) x GROUP BY 3 HAVING max(x.id) <> 29 $$);
SELECT method, reason FROM dlt.refresh('daily', upstream => false);
INSERT INTO ledger VALUES (100, '2020-01-01', 1, 1000, 0, 0, 'new'), (101, '2020-01-04', 1, 1000, 0, 0, 't1');
SELECT count(*) FROM dlt.refresh('daily');
SELECT day, n, total, last, tags FROM daily ORDER BY 1;

-- A measure goes with allow_loss, and the others stay.
SELECT dlt.create_streaming_table('daily', $$
    SELECT day, sum(amount::bigint) sum, count(DISTINCT tag) tags FROM STREAM(sales) GROUP BY 1 $$, allow_loss => true);
SELECT method, reason FROM dlt.refresh('daily', upstream => false);
SELECT day, sum, tags FROM daily ORDER BY 1;

-- Keys and sums widen, even from integers to floats.
CREATE TABLE big AS SELECT i % 2 k, 2000000000 - i * i x FROM generate_series(1, 9) i;
SELECT dlt.create_streaming_table('wide', 'SELECT k, sum(x), max(x), var_pop(x), count(DISTINCT x) FROM STREAM(big) GROUP BY 1');
SELECT count(*) FROM dlt.refresh('wide');
SELECT dlt.create_streaming_table('wide', $$SELECT k::bigint, sum(x::float8), max(x::numeric), var_pop(x::float8), count(DISTINCT x::bigint)
                                            FROM STREAM(big) GROUP BY 1$$);
INSERT INTO big TABLE big;
SELECT reason FROM dlt.refresh('wide');
SELECT k, sum, max, round(var_pop::numeric, 6), count FROM wide
EXCEPT SELECT k, sum(x), max(x), round(var_pop(x), 6), count(DISTINCT x) FROM big GROUP BY 1;
SELECT dlt.create_streaming_table('wide', 'SELECT k, sum(x), max(x), var_pop(x), count(DISTINCT x) FROM STREAM(big) GROUP BY 1');

-- So does a migration above them, when the rows are gone and more are waiting.  Renames change nothing.
CREATE TABLE app (k varchar(4), x int, day date);
SELECT dlt.create_streaming_table('landed', 'SELECT * FROM STREAM(app)');
SELECT dlt.create_streaming_table('migrated', 'SELECT k, day, sum(x), avg(x), min(x), count(DISTINCT x) FROM STREAM(landed) GROUP BY 1, 2');
SELECT dlt.set_retention('landed', 'day', '1 day');
INSERT INTO app VALUES ('a', 1, '2020-01-01'), ('a', 2, '2020-01-01');
SELECT count(*) FROM dlt.refresh('migrated');
INSERT INTO app VALUES ('a', 2, '2020-01-01');
ALTER TABLE app ALTER k TYPE text, ALTER x TYPE bigint;
INSERT INTO app VALUES ('longer', 5000000000, '2020-01-01'), ('a', 5000000000, '2020-01-01');
SELECT count(*) FROM dlt.refresh('migrated');
SELECT dlt.rename_column('landed', 'day', 'on_day'), dlt.rename_column('migrated', 'sum', 'total');
ALTER TABLE app ALTER x TYPE numeric;
INSERT INTO app VALUES ('a', 0.5, '2020-01-01');
SELECT count(*) FROM dlt.refresh('migrated');
SELECT *, (SELECT count(*) FROM landed) AS kept FROM migrated ORDER BY 1;

-- A migration from another time zone splits no group, and nor does one to another enum.
SET timezone = 'Asia/Tokyo';
CREATE TYPE hue AS ENUM ('red', 'blue');
CREATE TYPE new_hue AS ENUM ('green', 'blue', 'red');
CREATE TABLE paint (day date, at timestamp, color hue);
INSERT INTO paint VALUES ('2020-01-01', '2020-01-01 05:00', 'red');
SELECT dlt.create_streaming_table('by_day', 'SELECT day, color, count(*) AS n, count(DISTINCT color) AS colors, min(at) FROM STREAM(paint) GROUP BY 1, 2');
SELECT count(*) FROM dlt.refresh('by_day');
SET timezone = 'UTC';
ALTER TABLE paint ALTER day TYPE timestamptz, ALTER at TYPE timestamptz, ALTER color TYPE new_hue USING color::text::new_hue;
DROP TYPE hue;
INSERT INTO paint VALUES ('2020-01-01', '2020-01-01 05:00', 'red');
SELECT count(*) FROM dlt.refresh('by_day');
TABLE by_day;
RESET timezone;

-- The state is not the owner's, so no function of a user's may convert it.
CREATE TYPE odd_hue AS ENUM ('red');
CREATE FUNCTION to_odd_hue(text) RETURNS odd_hue LANGUAGE sql RETURN 'red'::odd_hue;
CREATE CAST (text AS odd_hue) WITH FUNCTION to_odd_hue;
ALTER TABLE paint ALTER color TYPE odd_hue USING color::text::odd_hue;
DROP TABLE by_day;

-- A changed function has the rows written again from the state.  Views and CHANGES follow.
CREATE FUNCTION taxed(bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT $1';
SELECT dlt.create_streaming_table('by_shop', 'SELECT shop, taxed(sum(amount)) total, count(DISTINCT tag) tags FROM STREAM(sales) GROUP BY 1',
                                  columns => 'shop int UNIQUE, total bigint, tags int');
SELECT dlt.create_materialized_view('overall', 'SELECT sum(total) FROM by_shop');
SELECT dlt.apply_changes('copy', 'SELECT * FROM CHANGES(by_shop) WHERE shop IS NOT NULL', '{shop}');
SELECT count(*) FROM dlt.refresh('tot');
SELECT dlt.purge('sales', 'true');
CREATE OR REPLACE FUNCTION taxed(bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT $1 * 2';
SELECT state FROM dlt.datasets WHERE dataset = 'tot.by_shop';
SELECT dataset, method, updated, reason FROM dlt.refresh('by_shop+', upstream => false);
SELECT b.*, c.total, o.* FROM by_shop b LEFT JOIN copy c USING (shop), overall o ORDER BY 1;

-- Expectations judge the groups.  One that is set aside goes on counting, and comes back.
SELECT dlt.expect_or_quarantine('by_shop', 'large', 'total > 100');
SELECT count(*) FROM dlt.refresh('by_shop');
SELECT record FROM dlt.quarantine ORDER BY record ->> 'shop';
SELECT dlt.replay('by_shop');
INSERT INTO ledger (shop, amount) VALUES (2, 500);
SELECT count(*) FROM dlt.refresh('by_shop');
SELECT passed, failed, (SELECT count(*) FROM dlt.quarantine) FROM dlt.expectations;
TABLE by_shop ORDER BY 1;

-- A purge forgets groups, hidden ones too, with their distinct values.
SELECT dlt.purge('by_shop', 'shop IN (SELECT id FROM shops WHERE id > 1)');
SELECT dlt.purge('by_shop', 'ctid = ''(0,1)''');
INSERT INTO ledger (shop, amount, tag) VALUES (3, 60, 't1');
SELECT count(*) FROM dlt.refresh('by_shop');
TABLE by_shop ORDER BY 1;

-- A row that fails waits in quarantine, also while the table is written again, and counts once.
CREATE TABLE raw (v text);
INSERT INTO raw VALUES ('1'), ('two'), ('3');
SELECT dlt.create_streaming_table('parsed', $$SELECT sum(v::int) FROM (SELECT v FROM STREAM(raw, on_error => 'quarantine')) r$$);
SELECT rows_in, dropped FROM dlt.refresh('parsed');
SELECT dlt.create_streaming_table('parsed', $$SELECT sum(v::int) FROM (SELECT replace(v, 'two', '2') v FROM STREAM(raw, on_error => 'quarantine')) r$$);
SELECT reason FROM dlt.refresh('parsed');
SELECT dlt.replay('parsed'), dlt.replay('parsed');
TABLE parsed;

-- A flow keeps its time zone, and a script may give the query to a flow.
CREATE TABLE visits (at timestamptz);
INSERT INTO visits VALUES ('2020-01-01 23:00+00');
SELECT * FROM dlt.deploy($$CREATE STREAMING TABLE days;
    CREATE FLOW count_days AS INSERT INTO days BY NAME SELECT at::date, count(*) FROM STREAM(visits) GROUP BY 1$$, schema => 'tot', pipeline => 'scripted');
SELECT count(*) FROM dlt.refresh('days');
SET timezone = 'Asia/Tokyo';
SELECT * FROM dlt.deploy($$CREATE STREAMING TABLE days;
    CREATE FLOW count_days AS INSERT INTO days BY NAME SELECT at::date, count(*), count(at) c FROM STREAM(visits) GROUP BY 1$$, schema => 'tot', pipeline => 'scripted');
INSERT INTO visits VALUES ('2020-01-01 23:30+00');
SELECT reason FROM dlt.refresh('days');
TABLE days;

-- The owner can neither read nor write the state.  A refresh that finds it emptied fails.
CREATE ROLE regress_totals;
GRANT USAGE ON SCHEMA tot, dlt TO regress_totals;
GRANT SELECT, TRIGGER ON visits TO regress_totals;
ALTER TABLE days OWNER TO regress_totals;
SELECT 'dlt_internal.totals_' || id AS state FROM dlt_internal.dataset WHERE relation::oid = 'days'::regclass \gset
SELECT has_table_privilege('regress_totals', :'state', 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE');
SELECT dlt.expect('days', 'some', 'count > 0');
SELECT reason FROM dlt.refresh('days');
DELETE FROM :state;
SELECT dlt.refresh('days');
SELECT method FROM dlt.refresh('days', full_refresh => true);
SELECT dlt.reset('days');
SELECT method, inserted FROM dlt.refresh('days');

DROP SCHEMA tot CASCADE;
DROP OWNED BY regress_totals;
DROP ROLE regress_totals;
SELECT count(*) FROM pg_class WHERE relname ~ '^totals_\d';
