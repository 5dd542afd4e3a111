-- Flows of apply_changes that run once, beside a live flow.
SET client_min_messages = warning;
CREATE SCHEMA s;
SET search_path = s;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
\set SHOW_CONTEXT never

CREATE TABLE archive (id int, city text, op text, seq int);
CREATE TABLE events (id int, city text, op text, seq bigint);
INSERT INTO archive VALUES (1, 'Faro', 'U', 1), (1, 'Braga', 'U', 3), (1, 'Tied', 'U', 5), (2, 'Vigo', 'U', 1),
                           (3, 'Lugo', 'U', 1), (3, NULL, 'D', 2), (4, 'Beja', 'U', 1);
INSERT INTO events VALUES (1, 'Porto', 'U', 5), (1, 'Evora', 'U', 2), (2, NULL, 'D', 6);
CREATE FUNCTION add_flow(target text, type int, is_seed boolean) RETURNS regclass
    RETURN dlt.apply_changes(target, CASE WHEN is_seed THEN 'archive' ELSE 'events' END, '{id}', 'seq', $$op = 'D'$$,
                             except_column_list => '{op,seq}', stored_as_scd_type => type, once => is_seed);

-- The order in which the two are defined and run makes no difference.  The live flow wins a tie, and decides the type.
SELECT add_flow('seed_first_' || type, type, true), add_flow('seed_first_' || type, type, false),
       add_flow('live_first_' || type, type, false) FROM generate_series(1, 2) type;
SELECT count(*) FROM dlt.refresh('s');
SELECT add_flow('live_first_' || type, type, true) FROM generate_series(1, 2) type;
SELECT dataset, state FROM dlt.datasets ORDER BY 1;
SELECT dataset, method, rows_in FROM dlt.refresh('s');
CREATE VIEW differences AS
    SELECT (SELECT count(*) FROM seed_first_1 a FULL JOIN live_first_1 b ON a::text = b::text WHERE a.id + b.id IS NULL) AS type_1,
           (SELECT count(*) FROM seed_first_2 a FULL JOIN live_first_2 b ON a::text = b::text WHERE a.id + b.id IS NULL) AS type_2;
TABLE differences;
TABLE live_first_1 ORDER BY id;
SELECT *, pg_typeof(__start_at) FROM seed_first_2 ORDER BY id, __start_at;
SELECT flow, kind, sequence_by FROM dlt.flows WHERE dataset = 's.live_first_2' ORDER BY 1;
SELECT dlt.explain('live_first_2');

-- It does not run again, even if it is defined again, until a full refresh.
INSERT INTO archive VALUES (5, 'Leon', 'U', 1);
SELECT dlt.apply_changes('live_first_1', 'archive', '{id}', name => 'once');
SELECT dataset, method FROM dlt.refresh('s.live_first_1');
SELECT count(*) FROM dlt.refresh('s', full_refresh => true);
TABLE differences;
TABLE live_first_1 ORDER BY id;
DELETE FROM archive WHERE id = 4;
SELECT count(*) FROM dlt.refresh('s.live_first_2', full_refresh => true);

-- A seed that has been loaded with a narrower type is widened in place.
SELECT add_flow('narrow', 2, true);
SELECT count(*) FROM dlt.refresh('s.narrow');
SELECT add_flow('narrow', 2, false);
SELECT count(*) FROM dlt.refresh('s.narrow');
SELECT count(*) FROM narrow;

-- What cannot work.
SELECT dlt.apply_changes('narrow', 'STREAM(archive)', '{id}', 'seq', once => true);
SELECT dlt.apply_changes('narrow', 'SELECT id, city FROM archive', '{id}', name => 'other', once => true);
SELECT dlt.apply_changes('narrow', 'SELECT id, city FROM archive', '{id}', 'now()', name => 'other', once => true);

-- Beside a mirror, a seed's sequence is a time.  The mirror needs no further option.
CREATE TABLE cities (id int PRIMARY KEY, people int);
CREATE TABLE census (id int, people int, day date);
INSERT INTO cities VALUES (1, 30), (2, 50);
INSERT INTO census VALUES (1, 10, '2001-01-01'), (1, 20, '2011-01-01'), (2, 50, '2011-01-01'), (3, 5, '2011-01-01');
SELECT $$
    CREATE OR REFRESH STREAMING TABLE past;
    CREATE FLOW old AS AUTO CDC ONCE INTO past FROM census KEYS (id) SEQUENCE BY day COLUMNS * EXCEPT (day) STORED AS SCD TYPE 2;
    CREATE FLOW live AS AUTO CDC INTO past FROM CHANGES(cities) KEYS (id) STORED AS SCD TYPE 2;
    CREATE OR REFRESH STREAMING TABLE present;
    AUTO CDC INTO present FROM CHANGES(cities) KEYS (id);
    AUTO CDC ONCE INTO present FROM (SELECT id, people FROM census WHERE day > '2005-01-01') KEYS (id);
$$ AS script \gset
SELECT dataset, action FROM dlt.deploy(:'script', schema => 's');
SELECT count(*) FROM dlt.refresh('s.past s.present');
SELECT dataset, action FROM dlt.deploy(:'script', schema => 's');
CREATE VIEW versions AS
    SELECT id, people, CASE WHEN __start_at < '2020-01-01' THEN __start_at::date::text ELSE 'lately' END AS since,
           __end_at IS NULL AS is_current FROM past ORDER BY id, __start_at;
TABLE versions;
TABLE present ORDER BY id;
SELECT count(*) FROM dlt.refresh('s.past', full_refresh => true);
INSERT INTO cities VALUES (3, 6);
DELETE FROM cities WHERE id = 2;
SELECT count(*) FROM dlt.refresh('s.past s.present');
TABLE versions;
TABLE present ORDER BY id;
SELECT count(*) FROM dlt.refresh('s.past', full_refresh => true);
SELECT dlt.apply_changes('present', 'SELECT 1 AS id, 0 AS people', '{id}', $$timestamptz '2999-01-01'$$, name => 'ahead', once => true);
SELECT count(*) FROM dlt.refresh('s.present');

DROP SCHEMA s CASCADE;
