-- A table that is replaced by a swap is followed by its name.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\pset tuples_only on
\pset format unaligned
SET client_min_messages = warning;

CREATE VIEW trouble AS SELECT dataset, state FROM dlt.datasets WHERE state IN ('failed', 'blocked') ORDER BY 1;
CREATE TABLE items (id int PRIMARY KEY, price int);
CREATE TABLE sales (id int PRIMARY KEY, item int);
INSERT INTO items VALUES (1, 10), (2, 20), (3, 30);
INSERT INTO sales VALUES (1, 1);
SELECT dlt.create_materialized_view('total', 'SELECT sum(items.price) FROM items'),
       dlt.create_materialized_view('twice', 'SELECT sum * 2 AS n FROM total'),
       dlt.create_materialized_view('joined', 'SELECT s.id, i.price FROM sales s JOIN items i ON i.id = s.item'),
       dlt.create_streaming_table('priced', 'SELECT s.id, price FROM STREAM(sales) s JOIN items i ON i.id = s.item'),
       dlt.apply_changes('mirror', 'CHANGES(items)', '{id}'),
       dlt.apply_changes('history', 'CHANGES(items)', '{id}', stored_as_scd_type => 2),
       dlt.apply_changes_from_snapshot('snap', 'items', '{id}');
SELECT count(*) FROM dlt.refresh();
\set rows 'SELECT ARRAY(SELECT (id, price) FROM mirror ORDER BY 1), ARRAY(SELECT (id, price) FROM snap ORDER BY 1), ARRAY(SELECT (id, price, __end_at IS NULL) FROM history ORDER BY id, __start_at)'

-- As dbt does it, with changes waiting, other columns in another order, and no refresh in between.
UPDATE items SET price = 11 WHERE id = 1;
INSERT INTO sales VALUES (2, 4);
BEGIN;
CREATE TABLE items__dbt_tmp AS SELECT * FROM (VALUES (12, 'a', 1), (20, 'b', 2), (40, 'd', 4)) _ (price, note, id);
ALTER TABLE items RENAME TO items__dbt_backup;
ALTER TABLE items__dbt_tmp RENAME TO items;
COMMIT;
DROP TABLE items__dbt_backup CASCADE;
UPDATE items SET price = 21 WHERE id = 2;
SELECT * FROM test.check();
:rows;
TABLE priced ORDER BY 1;
TABLE trouble;
SELECT message FROM dlt.event_log WHERE dataset = 's.total' AND event = 'changed';

-- A swap that is rolled back, or taken back, changes nothing.
BEGIN;
ALTER TABLE items RENAME TO items_old;
CREATE TABLE items (id int, price int);
DROP TABLE items_old CASCADE;
ROLLBACK;
BEGIN;
ALTER TABLE items RENAME TO items_old;
CREATE TABLE items (id int, price int);
ALTER TABLE items RENAME TO items_bad;
ALTER TABLE items_old RENAME TO items;
ALTER TABLE items_bad RENAME TO items_old;
COMMIT;
SELECT DISTINCT method FROM dlt.refresh('total mirror history');
DROP TABLE items_old;

-- As Airbyte does it: the old table goes first.
UPDATE items SET price = 13 WHERE id = 1;
BEGIN;
CREATE TABLE items_tmp (id int PRIMARY KEY, price int);
INSERT INTO items_tmp VALUES (1, 14), (2, 21);
DROP TABLE items CASCADE;
DROP TABLE IF EXISTS nothing CASCADE;
ALTER TABLE items_tmp RENAME TO items;
COMMIT;
SELECT * FROM test.check();
:rows;

-- By way of another schema, and back again in a later transaction.
CREATE SCHEMA stage;
CREATE SCHEMA attic;
CREATE TABLE stage.items AS SELECT 1 AS id, 15 AS price;
ALTER TABLE items SET SCHEMA attic;
ALTER TABLE stage.items SET SCHEMA s;
SELECT * FROM test.check();
ALTER TABLE items SET SCHEMA stage;
ALTER TABLE attic.items SET SCHEMA s;
DROP SCHEMA stage, attic CASCADE;
SELECT * FROM test.check();
:rows;

-- A swap and a refresh in one transaction, with a wider column.
BEGIN;
ALTER TABLE items RENAME TO items_old;
CREATE TABLE items AS SELECT id, price + 5000000000 AS price FROM items_old;
SELECT * FROM test.check();
DROP TABLE items_old;
COMMIT;
TABLE mirror ORDER BY 1;
TABLE trouble;

-- A column is missing.  The datasets keep their rows, and go on once it is back.
BEGIN;
ALTER TABLE items RENAME TO items_old;
CREATE TABLE items AS SELECT id FROM items_old;
SET LOCAL client_min_messages = error;
COMMIT;
DROP TABLE items_old CASCADE;
TABLE trouble;
TABLE total;
ALTER TABLE items ADD price bigint DEFAULT 7;
SELECT * FROM test.check();
TABLE mirror ORDER BY 1;
TABLE trouble;

-- With no new table by the end of its transaction, a cascade takes the views.
BEGIN;
DROP TABLE items CASCADE;
SET LOCAL client_min_messages = error;
COMMIT;
SELECT dataset, state FROM dlt.datasets ORDER BY 1;
DROP TABLE priced, mirror, history, snap, sales;

-- Schemas that change names, with two tables of one query.
CREATE SCHEMA live CREATE TABLE a (n int) CREATE TABLE b (n int);
SELECT dlt.create_materialized_view('both_sides', 'SELECT (SELECT sum(n) FROM live.a) AS a, (SELECT sum(n) FROM live.b) AS b');
CREATE SCHEMA next CREATE TABLE a (n int) CREATE TABLE b (n int);
INSERT INTO next.a VALUES (1);
INSERT INTO next.b VALUES (2);
BEGIN;
ALTER SCHEMA live RENAME TO past;
ALTER SCHEMA next RENAME TO live;
DROP SCHEMA past CASCADE;
COMMIT;
SELECT * FROM test.check();

-- The two trade names.
BEGIN;
ALTER TABLE live.a RENAME TO c;
ALTER TABLE live.b RENAME TO a;
ALTER TABLE live.c RENAME TO b;
COMMIT;
SELECT * FROM test.check();
TABLE both_sides;

-- A plain view is swapped, and then goes with the table under it and is made again.
CREATE VIEW shown AS SELECT n FROM live.a;
SELECT dlt.create_materialized_view('over_view', 'SELECT sum(n) FROM shown');
CREATE VIEW shown_tmp AS SELECT n * 10 AS n FROM live.a;
ALTER TABLE shown RENAME TO shown_backup;
ALTER TABLE shown_tmp RENAME TO shown;
DROP VIEW shown_backup CASCADE;
SELECT * FROM test.check('over_view');
ALTER TABLE live.a RENAME TO a_backup;
CREATE TABLE live.a AS SELECT 5 AS n;
DROP TABLE live.a_backup CASCADE;
SELECT dataset, last_error FROM dlt.datasets WHERE state = 'failed';
CREATE VIEW shown AS SELECT n FROM live.a;
SELECT * FROM test.check();

-- A plain rename is followed, also when a view keeps the old name alive.  A schema takes all along.
ALTER TABLE live.b RENAME TO better;
CREATE VIEW live.b AS TABLE live.better;
INSERT INTO live.better VALUES (4);
SELECT * FROM test.check('both_sides');
DROP SCHEMA live CASCADE;
SELECT count(*) FROM dlt.datasets;

-- An online rebuild that widens columns.  A stream that appends takes in what waited, and stops until it is told more.
CREATE TABLE events (id int PRIMARY KEY, v int);
INSERT INTO events VALUES (1, 1);
SELECT dlt.create_streaming_table('log', 'SELECT * FROM STREAM(events)'),
       dlt.apply_changes('latest', 'events', '{id}', 'v'),
       dlt.apply_changes('numbered', 'CHANGES(events)', '{id}', '_change_id');
SELECT count(*) FROM dlt.refresh();
SELECT dlt.resume_stream('log');
CREATE TABLE shadow (v numeric, id bigint PRIMARY KEY);
INSERT INTO events VALUES (2, 1);
INSERT INTO shadow SELECT v, id FROM events;
BEGIN;
LOCK events;
ALTER TABLE events RENAME TO events_old;
ALTER TABLE shadow RENAME TO events;
COMMIT;
DROP TABLE events_old CASCADE;
INSERT INTO events (id, v) VALUES (3, 1);
SELECT dataset, inserted FROM dlt.refresh();
SELECT dataset, inserted FROM dlt.refresh('log');
TABLE trouble;
SELECT FROM dlt.refresh('log', full_refresh => true);
SELECT dlt.resume_stream('log');
SELECT dataset, inserted FROM dlt.refresh();
SELECT ARRAY(SELECT id FROM log ORDER BY 1), ARRAY(SELECT id FROM latest ORDER BY 1), ARRAY(SELECT id FROM numbered ORDER BY 1);
TABLE trouble;
DROP TABLE log, latest, numbered, events;

-- A table is followed only if its owner could have changed the old one, and the reader may read it.
CREATE ROLE regress_dlt_loader;
CREATE ROLE regress_dlt_reader;
CREATE ROLE regress_dlt_stranger;
GRANT ALL ON SCHEMA s TO PUBLIC;
SET ROLE regress_dlt_loader;
CREATE TABLE pay AS SELECT 1 AS n;
CREATE FUNCTION net(int) RETURNS int IMMUTABLE RETURN $1;
GRANT SELECT, TRIGGER ON pay TO regress_dlt_reader;
SET ROLE regress_dlt_reader;
SELECT dlt.create_materialized_view('paid', 'SELECT sum(net(n)) FROM pay');
SET ROLE regress_dlt_loader;
ALTER TABLE pay RENAME TO pay_old;
SET ROLE regress_dlt_stranger;
CREATE TABLE pay AS SELECT 666 AS n;
GRANT ALL ON pay TO PUBLIC;
RESET ROLE;
SELECT method FROM dlt.refresh();
TABLE paid;
DROP TABLE pay;
SET ROLE regress_dlt_loader;
CREATE VIEW pay AS SELECT 666 AS n;
GRANT ALL ON pay TO PUBLIC;
RESET ROLE;
SELECT method FROM dlt.refresh();
DROP VIEW pay;
SET ROLE regress_dlt_loader;
CREATE TABLE pay AS SELECT * FROM (VALUES (2), (300)) _ (n);
DROP TABLE pay_old CASCADE;
RESET ROLE;
SELECT test.sqlstate('SELECT dlt.refresh()');
TABLE paid;
ALTER TABLE pay ENABLE ROW LEVEL SECURITY;
CREATE POLICY small ON pay USING (n < 100);
GRANT SELECT, TRIGGER ON pay TO regress_dlt_reader;
SELECT method FROM dlt.refresh();
TABLE paid;
DROP OWNED BY regress_dlt_reader, regress_dlt_loader, regress_dlt_stranger;
DROP ROLE regress_dlt_reader, regress_dlt_loader, regress_dlt_stranger;

-- A sink of a table follows too.  Nothing refreshes this one.
CREATE SERVER nowhere FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '');
CREATE TABLE sent (id int PRIMARY KEY);
SELECT dlt.create_kafka_sink('sink', 'sent', server => 'nowhere', topic => 'sent', keys => '{id}');
ALTER TABLE sent RENAME TO sent_old;
CREATE TABLE sent (id bigint PRIMARY KEY);
DROP TABLE sent_old CASCADE;
SELECT dlt.create_kafka_sink('sink', 'sent');
SELECT state, last_error FROM dlt.datasets WHERE dataset = 's.sink';
SELECT dlt.drop_sink('sink');
DROP SERVER nowhere;
SELECT count(*) FROM dlt_internal.moved_input;

RESET client_min_messages;
\pset format aligned
\pset tuples_only off
\i :root/test/sql/cleanup.sql
