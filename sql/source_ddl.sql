-- DDL on sources.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE "Odd Table" (gone int, "Id" positive, "the text" text, unused text,
                          twice int GENERATED ALWAYS AS ("Id" * 2) STORED);
ALTER TABLE "Odd Table" DROP COLUMN gone, ALTER "the text" SET STORAGE EXTERNAL;
SELECT dlt.create_materialized_view('"Odd View"', 'SELECT "Id", "the text", twice FROM "Odd Table"');
SELECT dlt.create_streaming_table('copied', 'SELECT "Id", "the text" FROM STREAM("Odd Table", skip_changes => true)');
SELECT * FROM test.check();
INSERT INTO "Odd Table" VALUES (1, repeat('long ', 100000)), (2, 'short'), (3, repeat('more ', 100000));
UPDATE "Odd Table" SET "Id" = 4 WHERE "Id" = 1;
DELETE FROM "Odd Table" WHERE "Id" = 3;
VACUUM FULL "Odd Table";
SELECT * FROM test.check();
SELECT "Id", length("the text") FROM copied ORDER BY 1;

-- Columns come, go and are renamed while changes wait.
INSERT INTO "Odd Table" VALUES (5, 'before');
ALTER TABLE "Odd Table" ADD COLUMN extra int, DROP COLUMN unused;
INSERT INTO "Odd Table" ("Id", "the text", extra) VALUES (6, 'between', 60);
ALTER TABLE "Odd Table" RENAME "the text" TO body;
ALTER TABLE "Odd Table" RENAME TO t;
INSERT INTO t ("Id", body, extra) VALUES (7, 'after', 70);
SELECT dlt.create_streaming_table('copied', 'SELECT "Id", body AS "the text", extra FROM STREAM(t, skip_changes => true)');
SELECT * FROM test.refresh();
SELECT * FROM copied WHERE "Id" > 4 ORDER BY 1;
SELECT * FROM dlt.verify();
SELECT test.sqlstate('ALTER TABLE t DROP COLUMN body'), test.sqlstate('ALTER TABLE t ALTER body TYPE varchar');

-- Waiting rows cannot supply a column whose new values came from other columns.
ALTER TABLE t ADD COLUMN code text;
INSERT INTO t ("Id", code) VALUES (8, '80');
ALTER TABLE t ALTER code TYPE int USING code::int + "Id";
SELECT dlt.create_streaming_table('copied', 'SELECT "Id", body AS "the text", extra, code FROM STREAM(t, skip_changes => true)');
SELECT * FROM test.refresh();
DROP TABLE "Odd View", copied;

-- Truncating, and triggers that are switched off or dropped.
CREATE TABLE u (v int);
SELECT dlt.create_materialized_view('total', 'SELECT count(*), sum(v) FROM u');
INSERT INTO u VALUES (1);
SELECT * FROM test.check();
TRUNCATE u;
INSERT INTO u VALUES (2);
SELECT * FROM test.check();
ALTER TABLE u DISABLE TRIGGER ALL;
INSERT INTO u VALUES (3);
ALTER TABLE u ENABLE TRIGGER ALL;
SELECT DISTINCT tgenabled FROM pg_trigger WHERE tgrelid = 'u'::regclass;
SELECT tgname FROM pg_trigger WHERE tgrelid = 'u'::regclass AND tgname ~ 'capture' \gset
SET client_min_messages = warning;
DROP TRIGGER :tgname ON u;
RESET client_min_messages;
INSERT INTO u VALUES (4);
SELECT test.sqlstate(format('ALTER TRIGGER %s ON u RENAME TO mine', :'tgname'));
SELECT * FROM test.check();

-- With our event triggers off, the refresh is what notices.
SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(u)');
SELECT * FROM test.check();
ALTER EVENT TRIGGER dlt_ddl_end DISABLE;
ALTER TABLE u DISABLE TRIGGER ALL;
ALTER EVENT TRIGGER dlt_ddl_end ENABLE ALWAYS;
INSERT INTO u VALUES (5);
SELECT * FROM test.check('total');
SELECT * FROM test.refresh('copied');
SELECT * FROM test.refresh('copied', full_refresh => true);
SELECT method, inserted, deleted FROM dlt.refresh('copied', full_refresh => true, allow_loss => true);

-- An unlogged table has no log to go by.
ALTER TABLE u SET UNLOGGED;
INSERT INTO u VALUES (6);
SELECT * FROM test.check('total');
SELECT * FROM test.refresh('copied');
ALTER TABLE u SET LOGGED;
SELECT * FROM test.check('total');
SELECT * FROM test.refresh('copied');
DROP TABLE total, copied;

-- A whole row changes with the table's columns.
SELECT dlt.create_materialized_view('whole', 'SELECT to_jsonb(u) FROM u');
SELECT * FROM test.check();
UPDATE u SET v = 7 WHERE v = 6;
SELECT * FROM test.check();
ALTER TABLE u ADD COLUMN w int DEFAULT 1;
SELECT * FROM test.check();
ALTER TABLE u DROP COLUMN w, ADD COLUMN w int DEFAULT 2;
SELECT * FROM test.check();

DROP TABLE whole;

-- Waiting rows get a new column's constant default, as they do in the table.  Any other is not known.
CREATE TABLE w (id int PRIMARY KEY);
SELECT dlt.create_streaming_table('live', 'SELECT id FROM STREAM(w, skip_changes => true)');
SELECT dlt.create_streaming_table('history', 'SELECT id, _change_type, _change_id FROM CHANGES(w)');
SELECT * FROM test.refresh();
INSERT INTO w VALUES (1);
BEGIN;
INSERT INTO w VALUES (2);
ALTER TABLE w ADD COLUMN since date NOT NULL DEFAULT '2024-02-03', ADD COLUMN spare int;
DELETE FROM w WHERE id = 2;
COMMIT;
INSERT INTO w VALUES (3, '2025-01-01');
SELECT dlt.create_streaming_table('live', 'SELECT * FROM STREAM(w, skip_changes => true)');
ALTER TABLE w ADD COLUMN n serial;
SELECT dlt.create_streaming_table('live', 'SELECT * FROM STREAM(w, skip_changes => true)');
SELECT * FROM test.refresh();
SELECT * FROM live ORDER BY id;
SELECT id, _change_type FROM history ORDER BY _change_id;
ALTER TABLE w ADD COLUMN m serial;
SELECT dlt.create_streaming_table('live', 'SELECT * FROM STREAM(w, skip_changes => true)');

-- Another table cannot pass for a member by naming a trigger like ours.
CREATE TABLE other (v int);
CREATE TRIGGER dlt_capture_1 BEFORE UPDATE ON other FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();

-- A stored generated column gets a new expression, on servers that allow it.
CREATE TABLE g (v int, twice int GENERATED ALWAYS AS (v * 2) STORED);
INSERT INTO g VALUES (1);
SELECT dlt.create_materialized_view('generated', 'SELECT sum(twice) FROM g');
SELECT equal FROM test.check('generated');
SELECT test.sqlstate('ALTER TABLE g ALTER twice SET EXPRESSION AS (v * 3)') IN ('no error', '42601') AS as_expected;
SELECT equal FROM test.check('generated');

-- Likewise a virtual one, which reaches triggers as null.
SELECT test.sqlstate('ALTER TABLE g ADD virtual int GENERATED ALWAYS AS (v + 1) VIRTUAL') IN ('no error', '42601') AS as_expected;
SELECT dlt.create_materialized_view('generated', 'SELECT to_jsonb(g) FROM g');
SELECT equal FROM test.check('generated');
UPDATE g SET v = 5;
SELECT method, equal FROM test.check('generated');

-- A plan that is cached notices that a hypertable has got compression.  This imitates TimescaleDB's catalog.
BEGIN;
CREATE SCHEMA _timescaledb_catalog;
CREATE TABLE _timescaledb_catalog.hypertable AS
SELECT name 's' AS schema_name, name 'metrics' AS table_name, 0::smallint AS compression_state;
ALTER EXTENSION plpgsql ADD TABLE _timescaledb_catalog.hypertable;
CREATE TABLE metrics (n int);
CREATE TABLE metrics_chunk () INHERITS (metrics);
SELECT dlt.create_table('series.' || kind || '_' || source, format(query, source))
FROM unnest('{metrics,metrics_chunk}'::text[]) source,
     (VALUES ('view', 'TABLE %s'), ('stream', 'SELECT * FROM STREAM(%s)')) q (kind, query);
SELECT count(*) FROM dlt.refresh('series');
SELECT DISTINCT method FROM dlt.refresh('series');
SELECT DISTINCT method FROM dlt.refresh('series');
UPDATE _timescaledb_catalog.hypertable SET compression_state = 1;
SELECT test.sqlstate($$SELECT dlt.refresh('series.stream_metrics')$$),
       test.sqlstate($$SELECT dlt.refresh('series.stream_metrics_chunk')$$);
SELECT dataset, method FROM dlt.refresh('series.view_metrics series.view_metrics_chunk');
SELECT dataset, method, reason FROM dlt.refresh('series.view_metrics series.view_metrics_chunk');
ROLLBACK;

\i :root/test/sql/cleanup.sql
