-- A join's delta is worked out a hop at a time, at a cost that grows only with its tables' number.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/work.sql

-- Twenty dimensions, each of which changes in rows that the same facts have.
SELECT format('CREATE TABLE facts AS SELECT g AS id, %s FROM generate_series(1, 400) g',
              string_agg(format('(g + %s) %% 200 AS k%1$s', i), ', ')) AS make_facts,
       string_agg(format('CREATE TABLE d%s (id int PRIMARY KEY, v int); CREATE INDEX ON facts (k%1$s);
                          INSERT INTO d%1$s SELECT g, g FROM generate_series(0, 199) g', i), '; ') AS make_dimensions,
       format('SELECT facts.id, %s FROM facts %s', string_agg(format('d%s.v AS v%1$s', i), ', '),
              string_agg(format('JOIN d%s ON d%1$s.id = k%1$s', i), ' ')) AS star,
       string_agg(format('UPDATE d%s SET v = -1 WHERE id = %1$s; DELETE FROM d%1$s WHERE id = 100', i), '; ') AS change
FROM generate_series(1, 20) i \gset
:make_facts;
:make_dimensions;
SELECT dlt.create_materialized_view('star', :'star', refresh_policy => 'incremental strict');
SELECT dlt.create_materialized_view('left_star', replace(:'star', 'JOIN', 'LEFT JOIN'), refresh_policy => 'incremental strict');
SELECT count(*) FROM dlt.refresh();
:change;
SELECT * FROM test.measure('star', 3000, with_state => false);
SELECT * FROM test.measure('left_star', 20000, with_state => false);
SELECT dataset, equal FROM test.check();

-- The same when each hop is left to the server, or takes any other way.
SET dlt.debug_choice_seed = 1;
UPDATE d3 SET v = v + 1;
UPDATE d7 SET id = id + 1000 WHERE id < 20;
UPDATE d20 SET v = NULL WHERE id % 3 = 0;
DELETE FROM facts WHERE id % 7 = 0;
SELECT * FROM test.check('star');
RESET dlt.debug_choice_seed;
DROP TABLE star, left_star;

-- A join that has to read a large table whole says so.  The few rows that pass a filter are kept.
CREATE TABLE days (id int PRIMARY KEY, week int, year int);
CREATE TABLE plans (week int, amount int);
INSERT INTO days SELECT i, i / 7, i / 365 FROM generate_series(1, 20000) i;
ANALYZE days;
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental')) FROM (VALUES
    ('all_years', 'SELECT id, amount FROM plans JOIN days USING (week)'),
    ('one_year', 'SELECT id, amount FROM plans JOIN days USING (week) WHERE year = 2'),
    ('same_week', 'SELECT amount FROM plans JOIN (SELECT id FROM days WHERE week IN (SELECT week FROM days WHERE year = 2)) d ON id = week * 7')
    ) q(name, query);
SELECT count(*) FROM dlt.refresh();
INSERT INTO plans VALUES (110, 1), (3, 2);
SELECT name, m.* FROM unnest('{all_years,one_year,same_week}'::text[]) name, test.measure(name, 100, with_state => false) m;
SELECT dataset, equal FROM test.check();
DROP TABLE all_years, one_year, same_week;

-- Indexes on an expression, on a constant and a key, and on a key and a range all serve a hop.
CREATE TABLE readings (tenant int, device int, code text, at int);
CREATE TABLE alarms (device int, code text, at int);
INSERT INTO readings SELECT i % 2, i / 2, 'Code' || i, i FROM generate_series(1, 20000) i;
CREATE INDEX ON readings (lower(code));
CREATE INDEX ON readings (tenant, device);
CREATE INDEX ON readings (tenant, at DESC);
ANALYZE readings;
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental strict')) FROM (VALUES
    ('by_constant', 'SELECT r.at FROM alarms a JOIN readings r ON r.device = a.device AND tenant = 1'),
    ('by_expression', 'SELECT r.at FROM alarms a JOIN readings r ON lower(r.code) = a.code'),
    ('by_range', 'SELECT r.at FROM alarms a JOIN readings r ON tenant = a.device % 2 AND r.at BETWEEN a.at - 5 AND a.at')
    ) q(name, query);
SELECT count(*) FROM dlt.refresh();
INSERT INTO alarms VALUES (7, 'code7', 700), (8, 'code8', 800), (NULL, NULL, NULL);
SELECT name, m.* FROM unnest('{by_constant,by_expression,by_range}'::text[]) name, test.measure(name, 100, with_state => false) m;
SELECT dataset, equal FROM test.check();
DROP TABLE by_constant, by_expression, by_range;

-- A condition that keeps rows from a cast or a division in the plain query does so in a refresh.
CREATE TABLE wanted (n int);
CREATE TABLE notes (id int PRIMARY KEY, body text, parts int);
INSERT INTO notes SELECT i, CASE WHEN i % 2 = 0 THEN i::text ELSE 'none' END, i % 3 FROM generate_series(1, 20) i;
SELECT count(dlt.create_materialized_view(name, query, refresh_policy => 'incremental strict')) FROM (VALUES
    ('guard_last', $$SELECT id FROM notes WHERE body::int > 4 AND body ~ '^\d+$'$$),
    ('guarded_key', $$SELECT id FROM wanted JOIN notes ON body::int = n WHERE body ~ '^\d+$'$$),
    ('guarded_left', $$SELECT id, n FROM notes LEFT JOIN wanted ON body::int = n WHERE body ~ '^\d+$'$$),
    ('guarded_test', $$SELECT id FROM wanted JOIN notes ON id = n AND n / parts > 1 WHERE abs(parts) > 0$$),
    ('guarded_union', $$SELECT n FROM wanted JOIN (SELECT body FROM notes UNION ALL SELECT body FROM notes) u
                        ON body::int = n WHERE body ~ '^\d+$'$$)
    ) q(name, query);
SELECT count(*) FROM dlt.refresh();
INSERT INTO wanted VALUES (2), (3), (4), (22);
INSERT INTO notes VALUES (21, 'none', 0), (22, '22', 1);
SELECT dataset, method FROM dlt.refresh() ORDER BY dataset;
SELECT dataset, equal FROM test.check();

\i :root/test/sql/cleanup.sql
