-- Capture: every way that rows arrive, and transactions around a refresh.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED, v int);
INSERT INTO parent VALUES (1), (2);
SELECT dlt.create_materialized_view('fast', 'SELECT id, v FROM t');
SELECT dlt.create_materialized_view('slow', 'SELECT count(*), sum(v) FROM t');
SELECT * FROM test.check();

-- COPY, ON CONFLICT, MERGE, a cascade, and a replica's writes.
COPY t FROM stdin;
1	1	10
2	2	20
\.
INSERT INTO t VALUES (1, 1, 0), (3, 1, 30) ON CONFLICT (id) DO UPDATE SET v = t.v + 1;
MERGE INTO t USING (VALUES (3), (4)) n(id) ON t.id = n.id
    WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (n.id, 1, 40);
DELETE FROM parent WHERE id = 2;
SET session_replication_role = replica;
INSERT INTO t VALUES (5, 1, 50);
RESET session_replication_role;
SELECT * FROM test.check();

-- Write, refresh, write, refresh; a deferred foreign key is no obstacle.
BEGIN;
INSERT INTO t VALUES (6, 1, 60);
SELECT * FROM test.check();
UPDATE t SET v = 61 WHERE id = 6;
SELECT * FROM test.check();
COMMIT;

-- A refresh in a savepoint flushes rows from outside it, which its rollback must not lose.
BEGIN;
INSERT INTO t VALUES (7, 1, 70);
SAVEPOINT a;
INSERT INTO t VALUES (8, 1, 80);
SAVEPOINT b;
INSERT INTO t SELECT i, 1, i FROM generate_series(100, 20000) i;
SELECT * FROM test.check();
RELEASE b;
ROLLBACK TO a;
INSERT INTO t VALUES (9, 1, 90);
COMMIT;
SELECT * FROM test.check();

-- Blocks that raise, among many that do not.
DO $$
BEGIN
    FOR i IN 100..20000 LOOP
        BEGIN
            INSERT INTO t VALUES (i, 1, i);
            IF i % 3 = 0 THEN RAISE division_by_zero; END IF;
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END
$$;
SELECT * FROM test.check();

-- A row comes and goes between a slow view's refreshes; the log ends empty.
INSERT INTO t VALUES (10, 1, 100);
SELECT * FROM test.check('fast');
DELETE FROM t WHERE id = 10;
SELECT * FROM test.check('fast');
SELECT test.log_batches();
SELECT * FROM test.check('slow');
SELECT test.log_batches();

-- An update of columns that no reader needs is not logged.
UPDATE t SET parent = NULL WHERE id = 1;
SELECT test.log_batches();

-- A transaction that wrote may turn read-only.
BEGIN;
INSERT INTO t VALUES (11, NULL, 110);
SET TRANSACTION READ ONLY;
COMMIT;
SELECT * FROM test.check();

-- Aborted batches leave no gaps in a position, even behind a slow reader.
BEGIN;
INSERT INTO t SELECT i, 1, i FROM generate_series(30000, 50000) i;
ROLLBACK;
INSERT INTO t VALUES (12, 1, 120);
SELECT * FROM test.check('fast');
SELECT max((SELECT count(*) FROM unnest(consumed))) AS ranges FROM dlt_internal.reader;

-- Many one-row transactions are one refresh's work.
SET synchronous_commit = off;
DO $$ BEGIN FOR i IN 100001..200000 LOOP INSERT INTO t VALUES (i, NULL, 1); COMMIT; END LOOP; END $$;
RESET synchronous_commit;
SELECT * FROM test.refresh('fast');

-- A statement that is still writing a source cannot refresh.
WITH w AS (INSERT INTO t VALUES (13, 1, 130) RETURNING id) SELECT method FROM w, dlt.refresh('fast');
-- One that only reads it can.
SELECT method FROM t, dlt.refresh('fast') WHERE id = 1;

-- A trigger cannot refresh while a cascade's changes have yet to be captured.
CREATE FUNCTION refresh_now() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM dlt.refresh('fast'); RETURN NULL; END $$;
CREATE TRIGGER refresh_now AFTER DELETE ON parent EXECUTE FUNCTION refresh_now();
DELETE FROM parent WHERE id = 1;

-- The first build makes an index, which can wait while the table is open.
SELECT dlt.create_materialized_view('later', 'SELECT id, v FROM t WHERE id < 6');
SELECT (SELECT method FROM dlt.refresh('later')), (SELECT count(*) FROM later);
DELETE FROM t WHERE id = 5;
SELECT * FROM test.check('later');

\i :root/test/sql/cleanup.sql
