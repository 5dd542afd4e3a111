-- Retention.
SET client_min_messages = warning;
SET timezone = 'UTC';
\set SHOW_CONTEXT never
CREATE SCHEMA exp;
SET search_path = exp;
CREATE FUNCTION ago(days float8) RETURNS timestamptz LANGUAGE sql AS $$SELECT now() - days * interval '1 day'$$;
CREATE FUNCTION ids(t regclass, OUT ids text) LANGUAGE plpgsql AS $$
BEGIN EXECUTE format('SELECT string_agg(id::text, '' '' ORDER BY id) FROM %s', t) INTO ids; END $$;

CREATE TABLE raw (id int, at timestamptz);
SELECT dlt.create_streaming_table('events', 'SELECT * FROM STREAM(raw)', columns => 'id int PRIMARY KEY, at timestamptz');
SELECT dlt.create_streaming_table('below', 'SELECT id FROM STREAM(events)');
SELECT dlt.create_streaming_table('audit', 'SELECT id, _change_type FROM CHANGES(events)');
SELECT dlt.create_streaming_table('total', 'SELECT count(*) FROM STREAM(events)');
SELECT dlt.create_materialized_view('present', 'SELECT id FROM events');

SELECT dlt.set_retention('events', 'id', '1 day');
SELECT dlt.set_retention('events', 'att', '1 day');
SELECT dlt.set_retention('events', 'at', '-1 day');
SELECT dlt.set_retention('present', 'id', '1 day');
SELECT dlt.set_retention('events', 'at', '30 days');
SELECT dlt.set_retention('events', 'AT', '30 days');
SELECT dataset, retention_column, retention FROM dlt.datasets WHERE retention IS NOT NULL;
SELECT message FROM dlt.event_log WHERE event = 'changed' AND dataset = 'exp.events';
SELECT indexdef FROM pg_indexes WHERE tablename = 'events' ORDER BY 1;

-- Rows wait for readers that have not started.  NULL never expires.
INSERT INTO raw VALUES (1, ago(40)), (2, ago(20)), (3, NULL), (4, '-infinity');
SELECT method, inserted, deleted FROM dlt.refresh('events');
SELECT dlt.explain('events');

-- In one refresh they reach every stream, go, and are gone from the views.
SELECT dataset, method, inserted, deleted, reason FROM dlt.refresh('exp');
SELECT ids('events') events, ids('below') below, ids('present') present, (TABLE total);
INSERT INTO raw VALUES (5, ago(50));
SELECT dataset, ok FROM dlt.verify('exp');
SELECT id, string_agg(_change_type, ' ' ORDER BY _change_type DESC) FROM audit GROUP BY 1 ORDER BY 1;
SELECT DISTINCT state FROM dlt.datasets;
SELECT DISTINCT method, deleted, reason FROM dlt.refresh('exp');

-- A reader that is behind holds back only the rows that it lacks.
INSERT INTO raw VALUES (6, ago(60));
SELECT count(*) FROM dlt.refresh('events');
SELECT dlt.set_retention('events', 'at', '10 days');
SELECT method, deleted, reason FROM dlt.refresh('events');
SELECT ids('events');

-- One that has failed gets a warning, once.  Its error keeps its text.
SELECT dlt.expect_or_fail('below', 'small', 'id < 6');
\set VERBOSITY terse
SELECT dlt.refresh('below', upstream => false);
DO $$ BEGIN
    FOR i IN 1 .. 600 LOOP
        EXIT WHEN EXISTS (SELECT FROM dlt.event_log WHERE level = 'error' AND dataset = 'exp.below');
        PERFORM pg_sleep(0.1);
    END LOOP;
END $$;
SELECT count(*) FROM dlt.refresh('audit, total', upstream => false);
SELECT deleted FROM dlt.refresh('events');
SELECT deleted FROM dlt.refresh('events');
\set VERBOSITY default
SELECT dlt.drop_expectation('below', 'small');
SELECT count(*) FROM dlt.refresh('exp');
SELECT ids('events') events, ids('below') below, (TABLE total);
SELECT event, message FROM dlt.event_log
WHERE dataset IS NOT NULL AND (event IN ('expired', 'purged') OR level = 'error') ORDER BY event_id;

-- What has expired is a loss for the tables below, unless its own source can give it again.
SELECT dlt.refresh('total', full_refresh => true);
SELECT count(*) FROM dlt.refresh('events+', full_refresh => true, allow_loss => true);
SELECT ids('events') events, ids('below') below, (TABLE total);

-- Rows do not expire under a reader that is about to start over.
SELECT dlt.set_retention('events', NULL, NULL);
SELECT count(*) FROM dlt.refresh('events+', full_refresh => true, allow_loss => true);
SELECT dlt.set_retention('events', 'at', '10 days');
SELECT dataset, method, deleted FROM dlt.refresh('total', full_refresh => true);
TABLE total;

-- The column must stay.
SELECT count(dlt.drop(d)) FROM unnest('{below,audit,total,present}'::text[]) d;
SELECT dlt.create_streaming_table('events', 'SELECT id FROM STREAM(raw)', columns => 'id int', reset => true);
SELECT dlt.set_retention('events', 'at', NULL);
SELECT count(*) FROM dlt.datasets WHERE retention_column IS NOT NULL;

-- A date expires once all of its day has.  Both it and a timestamp are in the flow's time zone.
SET timezone = 'Etc/GMT-14';
CREATE TABLE local AS SELECT id, current_date - id AS day, localtimestamp - id * interval '5 hours' AS at
FROM generate_series(0, 3) id;
SELECT dlt.create_streaming_table('days', 'SELECT * FROM STREAM(local)', partition_by => 'day');
SELECT dlt.create_streaming_table('hours', 'SELECT * FROM STREAM(local)', partition_by => 'id');
SET timezone = 'Etc/GMT+12';
SELECT dlt.set_retention('days', 'day', '1 day'), dlt.set_retention('hours', 'at', '12 hours');
SELECT dataset, deleted FROM dlt.refresh('days, hours');
SET timezone = 'Etc/GMT-14';
SELECT (SELECT current_date - min(day) FROM days) AS oldest, ids('hours');
SET timezone = 'UTC';

-- A table without flows.
SELECT dlt.create_streaming_table('manual', columns => 'id int, until timestamptz');
SELECT dlt.set_retention('manual', 'until', '0');
INSERT INTO manual VALUES (1, ago(1)), (2, ago(-1));
SELECT deleted FROM dlt.refresh('manual');

-- A history loses only versions that have ended, and a repeated event does not bring one back.
CREATE TABLE changes (id int, v text, at timestamptz);
INSERT INTO changes VALUES (1, 'a', ago(90)), (1, 'b', ago(80)), (1, 'c', ago(5)), (2, 'a', ago(90));
SELECT dlt.apply_changes('history', 'STREAM(changes)', '{id}', 'at', stored_as_scd_type => 2);
SELECT dlt.apply_changes('latest', 'STREAM(changes)', '{id}', 'at');
SELECT dlt.set_retention('history', '__end_at', '30 days'), dlt.set_retention('latest', 'at', '30 days');
SELECT dataset, deleted FROM dlt.refresh('history, latest');
INSERT INTO changes SELECT * FROM changes;
SELECT dataset, inserted, deleted FROM dlt.refresh('history, latest');
SELECT id, v, __end_at IS NULL AS is_current FROM history ORDER BY 1, 2;
SELECT ids('latest');

-- Totals forget their expired groups, hidden ones too.
SELECT dlt.create_streaming_table('daily', 'SELECT at::date AS day, count(*) FROM STREAM(changes) GROUP BY 1 HAVING count(*) < 4');
SELECT dlt.set_retention('daily', 'day', '30 days');
SELECT inserted, deleted FROM dlt.refresh('daily');
SELECT 'dlt_internal.totals_' || id AS state FROM dlt_internal.dataset WHERE relation::oid = 'daily'::regclass \gset
SELECT (SELECT count(*) FROM daily) AS shown, (SELECT count(*) FROM :state) AS kept;

-- A backfill leaves expired rows out, and corrects the totals below without losing those.
CREATE TABLE prices (id int, at timestamptz, cents int);
INSERT INTO prices VALUES (1, ago(50), 100), (2, ago(2), 200), (3, ago(1), 300);
SELECT dlt.create_streaming_table('priced', 'SELECT id, at, cents FROM STREAM(prices)');
SELECT dlt.create_streaming_table('revenue', 'SELECT count(*), sum(cents), max(cents) FROM STREAM(priced)');
SELECT dlt.set_retention('priced', 'at', '30 days');
SELECT count(*) FROM dlt.refresh('revenue');
SELECT dlt.create_streaming_table('priced', 'SELECT id, at, cents + 1 AS cents FROM STREAM(prices)');
SELECT dlt.create_streaming_table('revenue', 'SELECT sum(cents), count(*), max(cents) FROM STREAM(priced)');
SELECT * FROM dlt.backfill('priced', 'true');
SELECT ids('priced'), * FROM revenue;
SELECT dlt.create_streaming_table('priced', 'SELECT id, at, cents FROM STREAM(prices)');
SELECT * FROM dlt.backfill('priced', 'id = 3');
SELECT dlt.create_streaming_table('revenue', 'SELECT sum(cents), count(*), max(cents) FROM STREAM(priced) WHERE id <> 9');
SELECT * FROM dlt.backfill('priced', 'id = 2');

-- An idle refresh reads no table whole.
INSERT INTO manual SELECT i, ago(-1) FROM generate_series(1, 5000) i;
BEGIN;
SELECT seq_tup_read + idx_tup_fetch AS before FROM pg_stat_xact_user_tables WHERE relid = 'manual'::regclass \gset
SELECT deleted FROM dlt.refresh('manual');
SELECT seq_tup_read + idx_tup_fetch - :before AS read FROM pg_stat_xact_user_tables WHERE relid = 'manual'::regclass;
COMMIT;

-- A script ends the retention that it has set, but not one that was set by hand.
\set with '$$CREATE STREAMING TABLE scripted RETAIN (at) FOR \'30 days\' AS SELECT * FROM STREAM(raw)$$'
\set without '$$CREATE STREAMING TABLE scripted AS SELECT * FROM STREAM(raw)$$'
PREPARE kept AS SELECT retention FROM dlt.datasets WHERE dataset = 'exp.scripted';
SELECT action FROM dlt.deploy(:with, schema => 'exp', pipeline => 'scripted');
SELECT action FROM dlt.deploy(:with, schema => 'exp', pipeline => 'scripted');
EXECUTE kept;
SELECT action, reason FROM dlt.deploy(:without, schema => 'exp', pipeline => 'scripted');
EXECUTE kept;
SELECT dlt.set_retention('scripted', 'at', '1 year');
SELECT action FROM dlt.deploy(:without, schema => 'exp', pipeline => 'scripted');
EXECUTE kept;
SELECT dlt.deploy(replace(:with, '30 days', 'a while'), schema => 'exp');

DROP SCHEMA exp CASCADE;
