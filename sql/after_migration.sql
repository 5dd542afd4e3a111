-- What a migration leaves behind: times cast in its zone, scripts that still hold, and ways on.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
SET datestyle = ISO;

-- Datasets are defined in one time zone, and their source is retyped in another.
SET timezone = 'Europe/Berlin';
CREATE TABLE visit (day date, at timestamp, n int);
INSERT INTO visit VALUES ('2026-01-01', '2026-01-01 23:30', 1), ('2026-01-02', '2026-01-02 10:00', 0);
SELECT dlt.create_streaming_table('bronze', 'SELECT * FROM STREAM(visit)'),
       dlt.create_streaming_table('checked', 'SELECT * FROM STREAM(visit)'),
       dlt.create_streaming_table('days', 'SELECT day, count(*), min(at), count(DISTINCT at) AS times FROM STREAM(bronze) GROUP BY 1'),
       dlt.create_streaming_table('hours', $$SELECT date_trunc('hour', at) AS hour, count(*) FROM STREAM(bronze) GROUP BY 1$$);
SELECT dlt.expect_or_quarantine('checked', 'some', 'n > 0');
SELECT count(*) FROM dlt.refresh();
SET timezone = 'UTC';
ALTER TABLE visit ALTER day TYPE timestamptz, ALTER at TYPE timestamptz;
INSERT INTO visit VALUES ('2026-01-01', '2026-01-01 23:30', 1);
SELECT count(*) FROM dlt.refresh('days');
TABLE days ORDER BY 1;
SELECT dlt.expect_or_quarantine('checked', 'some', 'n >= 0');
SELECT * FROM dlt.replay('checked');
SELECT count(*) FROM dlt.refresh('checked');
TABLE checked ORDER BY 1;
SELECT dlt.create_streaming_table('hours', $$SELECT date_trunc('hour', at) AS hour, count(*) FROM STREAM(bronze) GROUP BY 1$$);
SELECT dlt.create_streaming_table('hours', $$SELECT date_trunc('hour', at) AS hour, count(*)
    FROM (SELECT at AT TIME ZONE 'UTC' AS at FROM STREAM(bronze)) b GROUP BY 1$$);
SELECT count(*) FROM dlt.refresh('hours');
TABLE hours ORDER BY 1;

-- The other way round.  Two names of one zone are no obstacle.
SET timezone = 'Europe/Berlin';
CREATE TABLE tick (at timestamptz, seen timestamp);
INSERT INTO tick VALUES ('2026-01-01 10:00+00', '2026-01-01 10:00');
SELECT dlt.create_streaming_table('ticks', 'SELECT at FROM STREAM(tick)');
SET timezone = 'Etc/UTC';
SELECT dlt.create_streaming_table('tick_days', $$SELECT date_trunc('day', seen), count(*) FROM STREAM(tick) GROUP BY 1$$);
SELECT count(*) FROM dlt.refresh();
SET timezone = 'UTC';
ALTER TABLE tick ALTER at TYPE timestamp, ALTER seen TYPE timestamptz;
INSERT INTO tick TABLE tick;
SELECT count(*) FROM dlt.refresh();
TABLE ticks;
TABLE tick_days;

-- A dry run and dlt.diff agree that a script still holds.
CREATE TABLE item (id int PRIMARY KEY, v varchar(5));
INSERT INTO item VALUES (1, 'a');
SELECT $$CREATE STREAMING TABLE mirror; CREATE FLOW f AS AUTO CDC INTO mirror FROM CHANGES(item) KEYS (id) STORED AS SCD TYPE 2;
    CREATE MATERIALIZED VIEW below (v NOT NULL) AS SELECT v FROM mirror;
    CREATE MATERIALIZED VIEW direct AS SELECT item.id, count(*) FROM item JOIN item b USING (v)
        WHERE v <> 'x' AND item.id IN (SELECT id FROM item) GROUP BY 1$$ AS script \gset
CREATE FUNCTION test.compare(script text) RETURNS TABLE (dataset text, status text, action text, reason text) LANGUAGE sql AS $$
    SELECT * FROM dlt.diff(script, 'p') JOIN dlt.deploy(script, 'p', dry_run => true) USING (dataset) ORDER BY 1
$$;
SELECT count(*) FROM dlt.deploy(:'script', 'p');
SELECT count(*) FROM dlt.refresh();
ALTER TABLE item ALTER v TYPE varchar(50), ALTER id TYPE bigint;
SELECT * FROM test.compare(:'script');
BEGIN;
CREATE TABLE item_new AS TABLE item;
ALTER TABLE item RENAME TO item_old;
ALTER TABLE item_new RENAME TO item;
COMMIT;
DROP TABLE item_old;
SELECT count(*) FROM dlt.refresh();
SELECT * FROM test.compare(:'script');

-- After a rename in the source, the hint names the way that keeps the history.
CREATE TABLE client (id int PRIMARY KEY, p int);
INSERT INTO client VALUES (1, 1);
\set script 'CREATE STREAMING TABLE past; CREATE FLOW f AS AUTO CDC INTO past FROM CHANGES(client) KEYS (id) STORED AS SCD TYPE 2'
SELECT action FROM dlt.deploy(:'script', 'q');
SELECT count(*) FROM dlt.refresh('past');
ALTER TABLE client RENAME p TO q;
SELECT action FROM dlt.deploy(:'script', 'q');
SELECT dlt.rename_column('past', 'p', 'q');
SELECT action FROM dlt.deploy(:'script', 'q');
UPDATE client SET q = 2;
SELECT count(*) FROM dlt.refresh('past');
SELECT id, q FROM past ORDER BY 2;

\i :root/test/sql/cleanup.sql
