-- Selectors, full refresh and purge.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE t (id int, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
SELECT dlt.create_streaming_table('bronze.t', 'SELECT * FROM STREAM(t)');
SELECT dlt.create_streaming_table('silver.t', 'SELECT id FROM STREAM(bronze.t)');
SELECT dlt.create_materialized_view('gold.count', 'SELECT count(*) FROM silver.t');
SELECT dlt.create_materialized_view('"My, view"', 'SELECT count(*) FROM bronze.t', pipeline => 'extra');

SELECT selector, ARRAY(SELECT dataset FROM dlt.refresh(selector, upstream => false))
FROM unnest(ARRAY['*', 'gold', 'extra', 's', '"My, view"', 'gold,BRONZE.t', 'silver+ extra', 's.t+']) selector;
SELECT dataset FROM dlt.refresh('gold');
SELECT * FROM dlt.refresh('silvr');
SELECT * FROM dlt.refresh(' ');
SELECT * FROM dlt.refresh(NULL);
BEGIN READ ONLY;
SELECT * FROM dlt.refresh();
ROLLBACK;

-- All or nothing.
SELECT dlt.expect_or_fail('silver.t', 'small', 'id < 4');
INSERT INTO t VALUES (4, 'd');
SELECT * FROM test.refresh();
SELECT count(*) FROM bronze.t;
SELECT dlt.drop_expectation('silver.t', 'small');

-- A full refresh is for the selected datasets only.
SELECT * FROM test.refresh('silver', full_refresh => true);
SELECT * FROM test.refresh('bronze', full_refresh => true);
SELECT * FROM test.refresh('bronze+', full_refresh => true);
SELECT dlt.create_streaming_table('bronze.t', allow_reset => false);
SELECT * FROM test.refresh('bronze.t+', full_refresh => true);
SELECT * FROM test.refresh('bronze silver', full_refresh => true);

-- Streams go on after a purge, and get the rows that they had yet to read.
INSERT INTO t VALUES (5, 'e');
SELECT * FROM test.refresh('bronze');
SELECT dlt.create_streaming_table('silver.new', 'SELECT * FROM STREAM(bronze.t)');
SELECT dlt.purge('bronze.t', 'id IN (SELECT id FROM s.t WHERE v IN (''a'', ''e''))');
SELECT * FROM test.refresh();
SELECT ARRAY(SELECT id FROM silver.t ORDER BY 1) AS old, ARRAY(SELECT id FROM silver.new ORDER BY 1) AS new;
SELECT dlt.purge('gold.count', 'true');
SELECT dlt.purge('bronze.t', 'nope = 1');
SELECT dlt.purge('bronze.t', 'true; DROP TABLE t');

-- It gains a column, and its old rows stay; starting over would lose some.
SELECT dlt.create_streaming_table('silver.t', 'SELECT id, v FROM STREAM(bronze.t)');
SELECT * FROM test.refresh('silver.t');
SELECT count(*) FROM silver.t;
SELECT * FROM test.refresh('silver.t', full_refresh => true);
SELECT method, inserted, deleted FROM dlt.refresh('silver.t', full_refresh => true, upstream => false, allow_loss => true);
SELECT * FROM test.refresh('silver.t', full_refresh => true);

-- Users' triggers and defaults apply to what a flow writes, but cannot start another refresh.
CREATE TABLE audit (what text);
CREATE FUNCTION note_rows() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit SELECT TG_OP || ' of ' || count(*) FROM new_rows;
    RETURN NULL;
END $$;
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.v = 'again' THEN PERFORM dlt.refresh(); END IF;
    NEW.v := upper(NEW.v);
    RETURN CASE WHEN NEW.id > 0 THEN NEW END;
END $$;
SELECT dlt.create_streaming_table('watched', 'SELECT * FROM STREAM(t)', columns => 'n serial, id int, v text');
CREATE TRIGGER a AFTER INSERT ON watched REFERENCING NEW TABLE new_rows EXECUTE FUNCTION note_rows();
CREATE TRIGGER b BEFORE INSERT ON watched FOR EACH ROW EXECUTE FUNCTION shout();
INSERT INTO t VALUES (0, 'skipped');
SELECT * FROM test.refresh('watched');
SELECT * FROM watched ORDER BY n;
TABLE audit;
INSERT INTO t VALUES (6, 'again');
SELECT * FROM test.refresh('watched');

-- A flow keeps the settings that it was defined under.
CREATE TABLE moments (at timestamptz);
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'SQL, DMY';
SELECT dlt.create_materialized_view('days',
    $$SELECT at::date::text AS day, count(*) FROM moments WHERE at > '02/03/2024' GROUP BY 1$$);
SET TimeZone = 'UTC';
SET DateStyle = 'ISO, MDY';
SELECT * FROM test.refresh('days');
INSERT INTO moments VALUES ('2024-03-01 14:00'), ('2024-03-01 16:00'), ('2024-03-02 16:00');
SELECT * FROM test.refresh('days');
SELECT * FROM days ORDER BY 1;

-- Rows that a full refresh would delete by way of a foreign key do not come back.
CREATE TABLE arrivals (id int);
INSERT INTO arrivals VALUES (1);
SELECT dlt.apply_changes('referenced', 'arrivals', '{id}', 'id');
SELECT method FROM dlt.refresh('referenced');
CREATE TABLE notes (id int REFERENCES referenced ON DELETE CASCADE);
INSERT INTO notes VALUES (1);
SELECT method FROM dlt.refresh('referenced', full_refresh => true);
SELECT method FROM dlt.refresh('referenced', full_refresh => true, allow_loss => true);
TABLE notes;

\i :root/test/sql/cleanup.sql
