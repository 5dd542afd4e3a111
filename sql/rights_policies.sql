-- What dlt makes shows no row that a policy hides.  See also sql/rights_sweep.sql.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE ROLE regress_dlt_owner;
CREATE ROLE regress_dlt_clerk;
GRANT ALL ON SCHEMA s TO PUBLIC;
SET ROLE regress_dlt_owner;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO regress_dlt_clerk;
CREATE TABLE pay (id int PRIMARY KEY, who text, salary int);
INSERT INTO pay VALUES (1, 'clerk', 1), (2, 'boss', 99);
SELECT dlt.create_streaming_table('parted', 'SELECT * FROM STREAM(pay, skip_changes => true)', partition_by => 'who'),
       dlt.apply_changes('latest', 'CHANGES(pay)', '{id}', '_change_id', apply_as_deletes => $$_change_type = 'delete'$$,
                         column_list => '{id,who,salary}'),
       dlt.create_materialized_view('totals', 'SELECT who, max(salary) FROM pay GROUP BY who', refresh_policy => 'incremental'),
       dlt.create_demux('feed', $$VALUES ('clerk'), ('boss'), ('chief')$$),
       dlt.add_route('feed', 'pay', '{id}', 'who') \gset
SELECT count(*) FROM dlt.refresh('s');

-- How many rows the current role finds in a table's partitions, read by their own names.
CREATE FUNCTION in_partitions(parent regclass, OUT total bigint) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT format('SELECT count(*) FROM (%s) _', string_agg('TABLE ' || inhrelid::regclass, ' UNION ALL '))
             FROM pg_inherits WHERE inhparent = parent) INTO total;
END $$;
SET ROLE regress_dlt_clerk;
SELECT in_partitions('parted') AS parted, in_partitions('feed') AS feed;

-- Partitions close with their table: those that it has, those that flows make, and a user's own.
SET ROLE regress_dlt_owner;
SELECT format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', name), format('CREATE POLICY own ON %I USING (%I = ''clerk'')', name, col)
FROM (VALUES ('parted', 'who'), ('feed', 'store'), ('latest', 'who'), ('totals', 'who')) _ (name, col) \gexec
CREATE TABLE by_hand PARTITION OF parted FOR VALUES IN ('guest');
INSERT INTO pay VALUES (3, 'chief', 100), (4, 'guest', 2);
SELECT dataset, method FROM dlt.refresh('s') ORDER BY 1;
SELECT in_partitions('parted') AS parted, in_partitions('feed') AS feed;
ANALYZE parted;
SET ROLE regress_dlt_clerk;
SELECT in_partitions('parted') AS parted, in_partitions('feed') AS feed;
TABLE parted;
SELECT (SELECT count(*) FROM dlt.read_feed('feed', 'clerk')) AS own, (SELECT count(*) FROM dlt.read_feed('feed', 'boss')) AS others;
SELECT count(*) AS statistics FROM pg_stats WHERE tablename ~ '^(parted|by_hand)';
COPY parted_boss TO STDOUT;

-- A policy that is forced on the owner does not keep a refresh from any row.
SET ROLE regress_dlt_owner;
SELECT format('ALTER TABLE %I FORCE ROW LEVEL SECURITY', name) FROM unnest('{parted,feed,latest,totals}'::text[]) name \gexec
UPDATE pay SET salary = 98 WHERE who = 'boss';
DELETE FROM pay WHERE who = 'chief';
INSERT INTO pay VALUES (5, 'temp', 3);
SELECT dataset, method FROM dlt.refresh('s') ORDER BY 1;
SELECT in_partitions('parted') AS parted, in_partitions('feed') AS feed;
RESET ROLE;
CREATE VIEW differences AS
SELECT (SELECT count(*) FROM latest NATURAL FULL JOIN pay WHERE latest.id IS NULL OR pay.id IS NULL) AS latest,
       (SELECT count(*) FROM totals NATURAL FULL JOIN (SELECT who, max(salary) FROM pay GROUP BY 1) q
        WHERE totals.who IS NULL OR q.who IS NULL) AS totals,
       (SELECT count(*) FROM (SELECT value FROM feed WHERE value IS NOT NULL) f FULL JOIN pay ON value = to_jsonb(pay)
        WHERE value IS NULL OR id IS NULL) AS feed,
       (SELECT string_agg(id::text, ' ' ORDER BY id) FROM parted) AS parted;
TABLE differences;
SELECT count(*) FROM dlt.refresh('s', full_refresh => true, allow_loss => true);
TABLE differences;
SELECT * FROM dlt.verify('totals');
SELECT dlt.purge('parted', $$who = 'temp'$$);
TABLE differences;

-- They open with it too, unless they have policies of their own.
CREATE POLICY own ON by_hand USING (false);
ALTER TABLE parted DISABLE ROW LEVEL SECURITY, NO FORCE ROW LEVEL SECURITY;
SELECT relname, relrowsecurity FROM pg_class WHERE relname IN ('by_hand', 'parted_boss') ORDER BY 1;

-- A grant in the internal schema has no effect.
GRANT ALL ON ALL TABLES IN SCHEMA dlt_internal TO regress_dlt_clerk;
GRANT ALL ON ALL SEQUENCES IN SCHEMA dlt_internal TO PUBLIC;
GRANT ALL ON ALL FUNCTIONS IN SCHEMA dlt_internal TO regress_dlt_clerk;
GRANT ALL ON SCHEMA dlt_internal TO regress_dlt_clerk;
GRANT TRIGGER ON dlt_internal.flow TO regress_dlt_clerk;
SET ROLE regress_dlt_clerk;
SELECT count(*) FILTER (WHERE has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER')) AS relations,
       has_function_privilege('dlt_internal.capture()', 'EXECUTE') AS capture,
       has_schema_privilege('dlt_internal', 'CREATE') AS schema
FROM pg_class WHERE relnamespace = 'dlt_internal'::regnamespace;
SELECT count(*) FROM dlt.datasets;

-- A role that may write all data cannot change what runs as another.
RESET ROLE;
GRANT pg_read_all_data, pg_write_all_data TO regress_dlt_clerk;
SET ROLE regress_dlt_clerk;
UPDATE dlt_internal.flow SET settings = '{search_path=s}';

RESET ROLE;
DROP OWNED BY regress_dlt_clerk;
DROP OWNED BY regress_dlt_owner CASCADE;
DROP ROLE regress_dlt_owner, regress_dlt_clerk;
\i :root/test/sql/cleanup.sql
