-- A flow or a source that takes another's place loses no waiting row, and reads none twice.
SET dlt.fill_on_define = off;  -- to see what a definition itself leaves
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\pset tuples_only on
\pset format unaligned

CREATE TABLE events (id int PRIMARY KEY);
INSERT INTO events VALUES (1), (2);
\set script '$$CREATE STREAMING TABLE copied AS SELECT * FROM STREAM(events)$$'
SELECT action FROM dlt.deploy(:script) WHERE action <> 'orphan';
SELECT dlt.create_streaming_table('rotated', 'SELECT * FROM STREAM(events)'),
       dlt.apply_changes('latest', 'events', '{id}', 'id'),
       dlt.apply_changes('mirror', 'CHANGES(events)', '{id}'),
       dlt.apply_changes('history', 'CHANGES(events)', '{id}', stored_as_scd_type => 2),
       dlt.apply_changes('timed', 'CHANGES(events)', '{id}', '_changed_at', column_list => '{id}', stored_as_scd_type => 2);
SELECT count(*) FROM dlt.refresh();

-- The table is replaced while a row waits in it.
INSERT INTO events VALUES (3);
ALTER TABLE events RENAME TO events_old;
SELECT DISTINCT state FROM dlt.datasets;
CREATE TABLE events (id int PRIMARY KEY);
INSERT INTO events VALUES (4);
SELECT dataset, state FROM dlt.datasets ORDER BY 1;
SELECT status FROM dlt.diff(:script);
SELECT dlt.create_streaming_table('rotated', 'SELECT * FROM STREAM(events)', keep_rows => true);
SELECT count(*) FROM dlt.refresh();

-- The targets of apply_changes have followed, but rows cannot be appended again.
SELECT dlt.create_streaming_table('rotated', 'SELECT * FROM STREAM(events)');
SELECT action FROM dlt.deploy(:script) WHERE action <> 'orphan';
SELECT dlt.create_streaming_table('rotated', 'SELECT * FROM STREAM(events)', keep_rows => true);

-- A reset loses nothing only if the new table has the rows of the old.
SELECT action FROM dlt.deploy(:script, reset => '{copied}') WHERE action <> 'orphan';
BEGIN;
SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(events)', reset => true);
ROLLBACK;
BEGIN;
INSERT INTO events TABLE events_old;
SELECT action FROM dlt.deploy(:script, reset => '{copied}') WHERE action <> 'orphan';
SELECT inserted FROM dlt.refresh('copied');
ROLLBACK;
SELECT action FROM dlt.deploy(:script, reset => '{copied}', allow_loss => true) WHERE action <> 'orphan';
SELECT count(*) FROM dlt.refresh();
SELECT ARRAY(TABLE rotated ORDER BY 1), ARRAY(TABLE latest ORDER BY 1), ARRAY(TABLE copied), ARRAY(TABLE mirror);
CREATE VIEW versions AS
SELECT ARRAY(SELECT (id, __end_at IS NULL) FROM history ORDER BY 1)::text AS history,
       ARRAY(SELECT (id, __end_at IS NULL) FROM timed ORDER BY 1)::text AS timed;
TABLE versions;
SELECT DISTINCT state FROM dlt.datasets;

-- A flow under a new name, in one step or in two, or as a flow that runs once.
\set renamed '$$CREATE STREAMING TABLE copied; CREATE FLOW other AS INSERT INTO copied BY NAME SELECT * FROM STREAM(events) WHERE id > 4$$'
SELECT action FROM dlt.deploy(:renamed) WHERE action <> 'orphan';
SELECT reason FROM dlt.deploy(:renamed, reset => '{copied}', dry_run => true) WHERE action <> 'orphan';
SELECT action FROM dlt.deploy($$CREATE STREAMING TABLE copied; CREATE FLOW copied AS INSERT ONCE INTO copied BY NAME TABLE events$$) WHERE action <> 'orphan';
SELECT action FROM dlt.deploy('CREATE STREAMING TABLE copied') WHERE action <> 'orphan';
SELECT action FROM dlt.deploy(:renamed) WHERE action <> 'orphan';
SELECT dlt.append_flow('copied', 'other', 'SELECT id FROM STREAM(events)');
SELECT dlt.append_flow('copied', 'unrelated', 'SELECT id FROM STREAM(events_old) WHERE id = 1');
SELECT action FROM dlt.deploy(:renamed, keep_rows => '{copied}') WHERE action <> 'orphan';
SELECT action FROM dlt.deploy(:renamed, keep_rows => '{nothing}') WHERE action <> 'orphan';
SELECT count(*) FROM dlt.refresh('copied');
TABLE copied;

-- A cascade leaves a streaming table failed, and an event for each dataset that it drops.
SELECT dlt.create_materialized_view('total', 'SELECT count(*) FROM events'),
       dlt.create_materialized_view('twice', 'SELECT count * 2 AS n FROM total'),
       dlt.create_materialized_view('below', 'SELECT count(*) FROM rotated'),
       dlt.create_materialized_view('gold.alone', 'SELECT 1 AS one'),
       dlt.create_materialized_view('named', 'SELECT 1 AS one');
SELECT count(*) FROM dlt.refresh();
SET client_min_messages = error;
DROP TABLE events CASCADE;
DROP SCHEMA gold CASCADE;
DROP TABLE named;
RESET client_min_messages;
SELECT dataset, level, message FROM dlt.event_log WHERE event = 'dropped' AND dataset ~ 'total|twice|alone|named' ORDER BY 1;
SELECT method FROM dlt.refresh('rotated');
SELECT dataset, state, blocked_by, last_error FROM dlt.datasets WHERE dataset IN ('s.rotated', 's.below') ORDER BY 1;

-- It is failed until its flow is defined again, or given up.
CREATE TABLE events (id int PRIMARY KEY);
INSERT INTO events VALUES (5);
SELECT dlt.apply_changes('history', 'CHANGES(events)', '{id}');
SELECT dlt.apply_changes('history', 'CHANGES(events)', '{id}', keep_rows => true),
       dlt.apply_changes('timed', 'CHANGES(events)', '{id}', '_changed_at', column_list => '{id}', keep_rows => true);
SELECT dlt.create_streaming_table('rotated', 'SELECT * FROM STREAM(events)');
SELECT dlt.create_streaming_table('rotated', 'SELECT * FROM STREAM(events)', reset => true);
SELECT dlt.create_streaming_table('rotated', 'SELECT * FROM STREAM(events)', keep_rows => true),
       dlt.apply_changes('latest', 'events', '{id}', 'id'),
       dlt.drop_flow('mirror', 'mirror');
SELECT action FROM dlt.deploy('CREATE STREAMING TABLE copied') WHERE action <> 'orphan';
SELECT count(*) FROM dlt.refresh();
SELECT dataset, state FROM dlt.datasets ORDER BY 1;
SELECT ARRAY(TABLE rotated ORDER BY 1), ARRAY(TABLE latest ORDER BY 1);
TABLE versions;

-- A reader of a replaced table may also say that it means the old one.
SELECT dlt.create_materialized_view('total', 'SELECT count(*) FROM events_old');
ALTER TABLE events_old RENAME TO events_older;
CREATE TABLE events_old (id int);
SELECT state FROM dlt.datasets WHERE dataset = 's.total';
SELECT dlt.create_materialized_view('total', 'SELECT count(*) FROM events_older');
SELECT equal FROM test.check('total');

-- A mirror follows a function that is replaced under it.
CREATE FUNCTION wanted(int) RETURNS boolean IMMUTABLE RETURN $1 < 3;
SELECT dlt.apply_changes('chosen', 'SELECT * FROM CHANGES(events_older) WHERE wanted(id)', '{id}');
SELECT method FROM dlt.refresh('chosen');
ALTER TABLE events_older RENAME TO events_oldest;
SELECT method FROM dlt.refresh('chosen');
CREATE OR REPLACE FUNCTION wanted(int) RETURNS boolean IMMUTABLE RETURN $1 > 1;
SELECT state FROM dlt.datasets WHERE dataset = 's.chosen';
SELECT inserted, deleted FROM dlt.refresh('chosen');
SELECT method, ARRAY(TABLE chosen ORDER BY 1) FROM dlt.refresh('chosen');

\pset format aligned
\pset tuples_only off
\i :root/test/sql/cleanup.sql
