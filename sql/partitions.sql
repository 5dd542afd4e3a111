-- Partitioned and inherited sources.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20) PARTITION BY RANGE (id);
CREATE TABLE p2a PARTITION OF p2 DEFAULT;
SELECT dlt.create_materialized_view('viewed', 'SELECT * FROM p');
SELECT dlt.create_materialized_view('leaf', 'SELECT * FROM p1');
SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(p, skip_changes => true)');
SELECT dlt.create_streaming_table('history', 'SELECT * FROM CHANGES(p)');
SELECT * FROM test.check();

-- Through the parent, through a partition, and from one partition to another.
INSERT INTO p VALUES (1, 'a'), (11, 'b');
INSERT INTO p1 VALUES (2, 'c');
UPDATE p SET id = 12 WHERE id = 1;
SELECT * FROM test.check();

-- A filled partition with its columns in another order, and a new empty one.
CREATE TABLE p3 (junk int, v text, id int PRIMARY KEY);
ALTER TABLE p3 DROP COLUMN junk;
INSERT INTO p3 VALUES ('d', 21);
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (20) TO (30);
CREATE TABLE p4 PARTITION OF p FOR VALUES FROM (30) TO (40);
INSERT INTO p VALUES (22, 'e'), (31, 'f');
SELECT * FROM test.check();

ALTER TABLE p DETACH PARTITION p3;
INSERT INTO p3 VALUES ('not seen', 23);
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'p3'::regclass;
DROP TABLE p4;
TRUNCATE p1;
SELECT * FROM test.check();
TRUNCATE p;
SELECT * FROM test.check();
SELECT * FROM copied ORDER BY id;
SELECT id, v, _change_type FROM history ORDER BY _change_id;

-- With only views reading, a mark stands in for the rows.
DROP TABLE copied, history, leaf;
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (20) TO (30);
SELECT * FROM test.check();
CREATE SCHEMA bronze;
ALTER TABLE p3 SET SCHEMA bronze;
SET client_min_messages = warning;
DROP SCHEMA bronze CASCADE;
RESET client_min_messages;
SELECT * FROM test.check();
DROP TABLE viewed;

-- Inheritance: a key does not hold across children.
CREATE TABLE base (id int PRIMARY KEY, v text);
SELECT dlt.create_materialized_view('viewed', 'SELECT * FROM base');
SELECT dlt.create_materialized_view('own', 'SELECT * FROM ONLY base');
SELECT * FROM test.check();
CREATE TABLE child (more int) INHERITS (base);
INSERT INTO base VALUES (1, 'base');
INSERT INTO child VALUES (1, 'child', 0);
UPDATE base SET v = upper(v);
SELECT * FROM test.check();
ALTER TABLE child NO INHERIT base;
SELECT * FROM test.check();
ALTER TABLE child INHERIT base;
TRUNCATE ONLY base;
SELECT * FROM test.check();

-- A dataset takes no part in either.
CREATE TABLE heir () INHERITS (viewed);
CREATE TABLE ancestor ();
ALTER TABLE own INHERIT ancestor;

\i :root/test/sql/cleanup.sql
