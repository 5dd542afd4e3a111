-- Taking in the columns that a table gains.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA nc;
SET search_path = nc;
CREATE VIEW told AS SELECT dataset, event, message FROM dlt.event_log WHERE event LIKE 'column %';

-- By default a column is left out, and an event says so once.  With 'add' it passes down a chain in
-- one refresh, and both waiting and old rows have the default, as in the source.
CREATE TABLE t (id int PRIMARY KEY, amount int);
INSERT INTO t VALUES (1, 10);
SELECT dlt.create_streaming_table('plain', 'SELECT * FROM STREAM(t)');
SELECT dlt.create_streaming_table('named', 'SELECT id, amount FROM STREAM(t)', new_columns => 'add');
SELECT dlt.create_streaming_table('a', 'SELECT *, amount * 2 AS twice FROM STREAM(t) WHERE amount > 0', new_columns => 'add');
SELECT dlt.create_table('b', 'WITH w AS (SELECT s.* FROM (SELECT * FROM STREAM(a)) s) SELECT * FROM w', new_columns => 'add');
SELECT dlt.apply_changes('c', 'b', '{id}', 'amount', except_column_list => '{twice}', new_columns => 'add');
SELECT dlt.apply_changes('listed', 'b', '{id}', 'amount', column_list => '{id,amount}', new_columns => 'add');
SELECT dlt.create_streaming_table('declared', 'SELECT * FROM STREAM(t)', columns => 'id bigint PRIMARY KEY, amount int', new_columns => 'add');
SELECT dlt.create_materialized_view('v', 'SELECT * FROM a');
SELECT count(*) FROM dlt.refresh('nc');
INSERT INTO t VALUES (2, 20);
ALTER TABLE t ADD tier int NOT NULL DEFAULT 11, ADD "Odd ""one""; --" text;
INSERT INTO t VALUES (3, 30, 3, 'x');
SELECT dataset, inserted FROM dlt.refresh('nc') ORDER BY 1;
SELECT count(*) FROM dlt.refresh('nc');
TABLE plain ORDER BY id;
TABLE named ORDER BY id;
TABLE a ORDER BY id;
TABLE b ORDER BY id;
TABLE c ORDER BY id;
TABLE listed ORDER BY id;
TABLE declared ORDER BY id;
TABLE v ORDER BY id;
SELECT dataset, event, message FROM told ORDER BY dataset, message COLLATE "C";
SELECT count(*) FROM pg_attrdef WHERE adrelid = 'a'::regclass;
SELECT dlt.explain('a') ~ 'adds the columns';

-- Switching later takes the column in, but the rows that were read without it cannot get a value.
SELECT dlt.create_streaming_table('plain', new_columns => 'add');
INSERT INTO t VALUES (4, 40, 4);
SELECT count(*) FROM dlt.refresh('plain');
SELECT id, tier FROM plain ORDER BY id;

-- Renames make no difference, and nor does a transaction that holds the migration too.
ALTER TABLE t RENAME amount TO sum;
ALTER TABLE t RENAME TO u;
BEGIN;
ALTER TABLE u ADD note text, ADD twice int, ADD drawn float8 DEFAULT random() + 1;
INSERT INTO u (id, sum, note) VALUES (5, 50, 'five');
SET LOCAL client_min_messages = error;
SELECT count(*) FROM dlt.refresh('b');
COMMIT;
SELECT id, amount, twice, note, drawn > 0 FROM b ORDER BY id;
SELECT dataset, message FROM told WHERE message ~ 'twice' ORDER BY 1;
SELECT dlt.create_streaming_table('wrong', 'SELECT * FROM STREAM(u)', new_columns => 'all');
SELECT dlt.create_table('wrong', 'SELECT * FROM u', new_columns => 'add');

-- Each branch of a UNION gains a column in its own time.
CREATE TABLE north (id int);
CREATE TABLE south (id int);
SELECT dlt.create_streaming_table('shops', 'SELECT * FROM STREAM(north) UNION ALL SELECT * FROM STREAM(south)', new_columns => 'add');
SELECT count(*) FROM dlt.refresh('shops');
ALTER TABLE south ADD code varchar(5);
INSERT INTO south VALUES (1, 's');
INSERT INTO north VALUES (2);
SELECT count(*) FROM dlt.refresh('shops');
ALTER TABLE north ADD code varchar(5);
INSERT INTO north VALUES (3, 'n');
SELECT count(*) FROM dlt.refresh('shops');
TABLE shops ORDER BY id;

-- A mirror's old rows get what the source's got, and a history gains no version by that.
CREATE TABLE s (id int PRIMARY KEY, v int);
INSERT INTO s VALUES (1, 1), (2, 2);
SELECT dlt.apply_changes('latest', 'CHANGES(s)', '{id}', new_columns => 'add');
SELECT dlt.apply_changes('history', 'CHANGES(s)', '{id}', stored_as_scd_type => 2, new_columns => 'add');
SELECT dlt.apply_changes('by_id', 'CHANGES(s)', '{id}', '_change_id', apply_as_deletes => $$_change_type = 'delete'$$,
                         column_list => '{id,v}');
SELECT dlt.apply_changes('by_hand', 'CHANGES(s)', '{id}', stored_as_scd_type => 2);
SELECT dlt.apply_changes_from_snapshot('snapshots', 's', '{id}', stored_as_scd_type => 2, new_columns => 'add');
CREATE FUNCTION differences(relation text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    n bigint;
BEGIN
    EXECUTE format($q$SELECT count(*) FROM (SELECT to_jsonb(s) AS j FROM s) s
                      FULL JOIN (SELECT to_jsonb(m) - '{__start_at,__end_at}'::text[] AS j FROM %s m
                                 WHERE to_jsonb(m) ->> '__end_at' IS NULL) m ON s.j = m.j
                      WHERE s.j IS NULL OR m.j IS NULL$q$, relation) INTO n;
    RETURN n;
END $$;
SELECT count(*) FROM dlt.refresh('latest, history, by_id, by_hand, snapshots');
UPDATE s SET v = 10 WHERE id = 1;
SELECT count(*) FROM dlt.refresh('latest, history, by_id, by_hand, snapshots');
INSERT INTO s VALUES (3, 3);
ALTER TABLE s ADD tier int NOT NULL DEFAULT 11;
SELECT dlt.apply_changes('by_id', 'CHANGES(s)', '{id}', '_change_id', column_list => '{id,v,tier}');
SELECT dlt.apply_changes('by_hand', 'CHANGES(s)', '{id}');
SELECT id, v, tier FROM by_hand ORDER BY id, __start_at;
SELECT dataset, inserted, updated FROM dlt.refresh('latest, history, by_id, by_hand, snapshots') ORDER BY 1;
SELECT id, v, tier FROM history ORDER BY id, __start_at;
INSERT INTO s VALUES (4, 4);
ALTER TABLE s ADD token uuid DEFAULT gen_random_uuid(), ADD number int GENERATED ALWAYS AS IDENTITY,
              ADD twice int GENERATED ALWAYS AS (v * 2) STORED;
INSERT INTO s VALUES (5, 5);
SELECT dlt.apply_changes('by_id', 'CHANGES(s)', '{id}', '_change_id', column_list => '{id,v,tier,token,number,twice}');
SELECT dlt.apply_changes('by_hand', 'CHANGES(s)', '{id}');
SELECT differences('by_id'), differences('by_hand');
SELECT count(*) FROM dlt.refresh('latest, history, by_id, by_hand, snapshots');
SELECT differences(name) FROM unnest('{latest,history,by_id,by_hand,snapshots}'::text[]) name;
SELECT (SELECT count(*) FROM history), (SELECT count(*) FROM by_hand), (SELECT count(*) FROM snapshots);

-- A script that is deployed again finds nothing to change.
CREATE TABLE o (id int PRIMARY KEY);
\set script '''CREATE STREAMING TABLE raw TBLPROPERTIES (new_columns = "add") AS SELECT *, 1 AS one FROM STREAM(o);'
\set script :script ' CREATE STREAMING TABLE copy TBLPROPERTIES (new_columns = "add");'
\set script :script ' CREATE FLOW f AS AUTO CDC INTO copy FROM CHANGES(raw) KEYS (id);'''
SELECT dataset, action FROM dlt.deploy(:script, pipeline => 'scripted', schema => 'nc');
SELECT count(*) FROM dlt.refresh('scripted');
ALTER TABLE o ADD name text;
INSERT INTO o VALUES (1, 'first');
SELECT count(*) FROM dlt.refresh('scripted');
SELECT id, one, name FROM copy;
SELECT dataset, action, reason FROM dlt.deploy(:script, pipeline => 'scripted', schema => 'nc');

-- A column that the owner may not read is left out until it may.
CREATE ROLE regress_new_columns;
GRANT USAGE, CREATE ON SCHEMA nc TO regress_new_columns;
GRANT USAGE ON SCHEMA dlt TO regress_new_columns;
CREATE TABLE staff (id int PRIMARY KEY);
INSERT INTO staff VALUES (1);
GRANT SELECT (id) ON staff TO regress_new_columns;
SELECT dlt.apply_changes_from_snapshot('staff_copy', 'staff', '{id}', new_columns => 'add');
ALTER TABLE staff_copy OWNER TO regress_new_columns;
ALTER TABLE staff ADD salary int DEFAULT 100;
SELECT count(*) FROM dlt.refresh('staff_copy');
TABLE staff_copy;
GRANT SELECT (salary) ON staff TO regress_new_columns;
SELECT count(*) FROM dlt.refresh('staff_copy');
TABLE staff_copy;

-- Whoever owns a source cannot have its reader run code of theirs by way of a type.
CREATE TYPE pair AS (a int);
ALTER TYPE pair OWNER TO regress_new_columns;
ALTER TABLE o ADD p pair;
SELECT count(*) FROM dlt.refresh('scripted');

DROP SCHEMA nc CASCADE;
DROP OWNED BY regress_new_columns;
DROP ROLE regress_new_columns;
