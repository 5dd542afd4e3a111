-- Declaring pipelines, and who may run them.  The TAP tests run them.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE t (id int);
SELECT dlt.create_streaming_table('gold.t', 'SELECT * FROM STREAM(t)');
TABLE dlt.pipelines;

-- An option that is left out keeps its value.
SELECT dlt.create_pipeline('gold', mode => 'continuous', retries => 0, notify => '{team@example.com}');
SELECT dlt.create_pipeline('gold', development => true, max_workers => 4);
SELECT pipeline, mode, development, max_workers, retries, notify, state FROM dlt.pipelines;

SELECT dlt.create_pipeline('gold', schedule => '1 hour');
SELECT dlt.create_pipeline('gold', mode => 'sometimes');
SELECT dlt.create_pipeline('gold', max_workers => 0);
SELECT dlt.create_pipeline('gold', retries => -1);
SELECT dlt.create_pipeline('gold', notify => ARRAY[E'a@example.com\nBcc: b@example.com']);
SELECT dlt.create_pipeline('other', schedule => '61 * * * *');
SELECT dlt.create_pipeline('other', schedule => '0 0 30 feb *');
SELECT dlt.create_pipeline('other', schedule => '1 month -30 days');
SELECT dlt.create_pipeline('other', schedule => '10 ms');
SELECT dlt.create_pipeline(NULL);
SELECT dlt.start('glod');
SELECT dlt.wait(0);

-- Nothing runs before the commit.
BEGIN;
SELECT dlt.start('gold') AS id \gset
SELECT state FROM dlt.updates WHERE update_id = :id;
SAVEPOINT s;
SELECT dlt.start('gold', full_refresh => true);
ROLLBACK TO s;
\set VERBOSITY sqlstate
SELECT dlt.wait(:id);
\set VERBOSITY default
ROLLBACK;

-- A full refresh that would break a stream is refused at once.
SELECT dlt.create_streaming_table('silver.t', 'SELECT * FROM STREAM(gold.t)');
SELECT dlt.start('gold', full_refresh => true);

CREATE ROLE regress_dlt_stranger;
SET ROLE regress_dlt_stranger;
SELECT dlt.start('gold');
SELECT dlt.stop('gold');
SELECT dlt.create_pipeline('gold', retries => 9);
SELECT dlt.drop_pipeline('gold');
SELECT dlt.create_pipeline('public');
SELECT count(*) FROM dlt.pipelines;
SELECT dlt.create_pipeline('mine');
\set VERBOSITY sqlstate
SHOW dlt.smtp_url;
\set VERBOSITY default
RESET ROLE;

-- A superuser sees every role's pipelines.
SELECT pipeline, owner FROM dlt.pipelines WHERE pipeline = 'mine';
SELECT dlt.drop_pipeline('mine');
DROP ROLE regress_dlt_stranger;

SELECT dlt.drop_pipeline('gold');
SELECT pipeline, mode, owner FROM dlt.pipelines ORDER BY 1;

\i :root/test/sql/cleanup.sql
