-- What capture costs a writer: the size of the log, and memory.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE doc (id int PRIMARY KEY, status int, hits int, body text);
INSERT INTO doc SELECT n, 0, 0, string_agg(md5(n || ' ' || i), '') FROM generate_series(1, 3) n, generate_series(1, 1000) i GROUP BY n;

-- How many copies of a body a statement adds to the log.
CREATE FUNCTION test.bodies_logged(statement text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    log_bytes text := format('SELECT coalesce(sum(bytes), 0) FROM dlt_internal.log_%s',
                             (SELECT id FROM dlt_internal.source WHERE relation::text = 's.doc'));
    before bigint;
    after bigint;
BEGIN
    EXECUTE log_bytes INTO before;
    EXECUTE statement;
    PERFORM state FROM dlt.datasets;    -- flushes the buffer
    EXECUTE log_bytes INTO after;
    RETURN (after - before) / 32000;
END
$$;

SELECT dlt.create_materialized_view('by_status', 'SELECT status, count(*) FROM doc GROUP BY 1', refresh_policy => 'incremental strict');
SELECT dlt.create_materialized_view('digests', 'SELECT id, md5(body), 1 / length(coalesce(body, '''')) AS small FROM doc', refresh_policy => 'incremental strict');
SELECT dlt.create_streaming_table('ids', 'SELECT id FROM STREAM(doc, skip_changes => true)');
SELECT dlt.create_streaming_table('strict_ids', 'SELECT id FROM STREAM(doc)');
SELECT * FROM test.check();

-- A body is logged only with a change that a reader of bodies needs.
SELECT test.bodies_logged('UPDATE doc SET hits = 1 WHERE id = 1');
SELECT test.bodies_logged('UPDATE doc SET status = 1 WHERE id = 1');
SELECT test.bodies_logged('UPDATE doc SET id = 4 WHERE id = 1');
SELECT test.bodies_logged('UPDATE doc SET status = 2, body = upper(body) WHERE id = 2');
SELECT test.bodies_logged('UPDATE doc SET status = 3 WHERE id = 2');
SELECT * FROM test.check('by_status, digests, ids');

-- A stream still learns of the updates, and cannot become one of changes that it lacks.
SELECT * FROM test.refresh('strict_ids');
BEGIN;
SELECT dlt.create_streaming_table('strict_ids', 'SELECT id, _change_type FROM CHANGES(doc)');
SELECT * FROM test.refresh('strict_ids');
ROLLBACK;
SELECT dlt.drop('strict_ids');

-- Once no view reads bodies, only new rows have them, for the stream.
SELECT dlt.create_materialized_view('digests', 'SELECT id FROM doc');
SELECT * FROM test.check();
SELECT test.bodies_logged('UPDATE doc SET id = 5 WHERE id = 4');
SELECT test.bodies_logged('DELETE FROM doc WHERE id = 5');
SELECT test.bodies_logged('INSERT INTO doc SELECT 6, status, hits, body FROM doc WHERE id = 3');
SELECT * FROM test.check();
SELECT id FROM ids ORDER BY 1;

CREATE VIEW test.memory AS
SELECT sum(total_bytes) < 6 * 1024 * 1024 AS is_bounded FROM pg_backend_memory_contexts
WHERE name = 'TopTransactionContext';
SET work_mem = '256kB';

-- Savepoints that are never released, of which some are rolled back after their rows have spilled.
CREATE TABLE wide (id int, body text);
ALTER TABLE wide ALTER body SET STORAGE EXTERNAL;
SELECT dlt.create_materialized_view('lengths', 'SELECT id, md5(body) FROM wide', refresh_policy => 'incremental strict');
SELECT * FROM test.check('lengths');
BEGIN;
\set ECHO none
SELECT format('SAVEPOINT s%s; INSERT INTO wide VALUES (%1$s, repeat(md5(%1$L), 3000))', i)
FROM generate_series(1, 150) i \gexec
\set ECHO all
TABLE test.memory;
ROLLBACK TO s141;
INSERT INTO wide VALUES (1000, 'a');
ROLLBACK TO s120;
ROLLBACK TO s102;
SAVEPOINT again;
INSERT INTO wide SELECT i, repeat(md5(i::text), 3000) FROM generate_series(2000, 2009) i;
ROLLBACK TO again;
ROLLBACK TO s101;
COMMIT;
SELECT * FROM test.check('lengths');
SELECT count(*) FROM lengths;

-- Many tables in one transaction, each written in an exception block.
DO $$
BEGIN
    FOR i IN 1..40 LOOP
        EXECUTE format('CREATE TABLE part%s (LIKE wide INCLUDING STORAGE)', i);
    END LOOP;
    PERFORM dlt.create_materialized_view('parts',
        string_agg(format('SELECT id, md5(body) FROM part%s', i), ' UNION ALL '),
        refresh_policy => 'incremental strict')
    FROM generate_series(1, 40) i;
END
$$;
SELECT * FROM test.check('parts');
BEGIN;
DO $$
BEGIN
    FOR i IN 1..80 LOOP
        BEGIN
            EXECUTE format('INSERT INTO part%s VALUES (%s, repeat(md5(%2$L), 3500))', i % 40 + 1, i);
            IF i % 7 = 0 THEN RAISE division_by_zero; END IF;
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END
$$;
TABLE test.memory;
COMMIT;
SELECT * FROM test.check('parts');

\i :root/test/sql/cleanup.sql
