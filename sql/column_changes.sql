-- Dropping a source's column, and widening and renaming a dataset's.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql

CREATE FUNCTION shape(regclass) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
$$;
CREATE VIEW failed AS SELECT dataset, last_error FROM dlt.datasets WHERE state = 'failed' ORDER BY 1;

-- A column that only a * names can be retyped and dropped.
CREATE TYPE mood AS ENUM ('ok');
CREATE TABLE member (scratch mood, id int PRIMARY KEY, city text, seq int, spare int, used int);
INSERT INTO member VALUES ('ok', 1, 'Oslo', 1, 1, 1);
CREATE FUNCTION define() RETURNS void LANGUAGE sql AS $f$
    SELECT dlt.apply_changes('listed', 'member', keys => '{id}', sequence_by => 'seq', column_list => '{id,city}'),
           dlt.apply_changes('excepted', 'CHANGES(member)', keys => '{id}', except_column_list => '{scratch,spare}'),
           dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(member)'),
           dlt.create_materialized_view('inner_star', $$
               WITH m AS (SELECT * FROM member UNION ALL SELECT * FROM member)
               SELECT city, count(*) FROM m WHERE EXISTS (SELECT * FROM member x WHERE x.id = m.id) GROUP BY 1$$),
           dlt.create_materialized_view('starred', 'SELECT * FROM member UNION ALL SELECT * FROM member'),
           dlt.create_materialized_view('below', 'SELECT * FROM starred'),
           dlt.create_materialized_view('sums', 'SELECT sum(used) FROM copied');
    SELECT $f$;
SELECT define();
SELECT count(*) FROM dlt.refresh();
INSERT INTO member VALUES ('ok', 2, 'Rome', 1, 2, 2);
ALTER TABLE member DROP spare, ALTER seq TYPE bigint;
ALTER TABLE member DROP COLUMN scratch CASCADE;
INSERT INTO member VALUES (3, 'Rome', 1, 3);
SELECT * FROM test.check();
SELECT shape('below'), shape('excepted');
SELECT * FROM copied ORDER BY id;
SELECT * FROM listed ORDER BY id;
SELECT define();
SELECT * FROM test.check();

-- What is really used is refused, by the names of its users.  With CASCADE those keep their rows.
ALTER TABLE member DROP used;
ALTER TABLE member DROP city;
SELECT dlt.create_materialized_view('distinct_rows', 'SELECT count(*) FROM (SELECT DISTINCT * FROM member) d') \gset
ALTER TABLE member DROP seq;
INSERT INTO member VALUES (4, 'Bonn', 1, 4);
ALTER TABLE member DROP city CASCADE;
TABLE failed;
SELECT * FROM inner_star ORDER BY 1;
SELECT dlt.apply_changes('listed', $$SELECT *, 'unknown' AS city FROM STREAM(member)$$, keys => '{id}');
SELECT method FROM dlt.refresh('listed');
SELECT * FROM listed ORDER BY id;
DROP TABLE sums, below, starred, inner_star, distinct_rows, listed, excepted, copied;

-- The rows that wait are taken in before their values go.  If they cannot be, it takes CASCADE.
CREATE TABLE inbox (id int, note text);
SELECT dlt.create_streaming_table('filed', 'SELECT * FROM STREAM(inbox)'), dlt.expect_or_fail('filed', 'known', 'id > 0') \gset
SELECT count(*) FROM dlt.refresh('filed');
INSERT INTO inbox VALUES (0, 'bad');
ALTER TABLE inbox DROP note;
BEGIN;
ALTER TABLE inbox DROP note CASCADE;
ROLLBACK;
SELECT dlt.drop_expectation('filed', 'known');
BEGIN;
INSERT INTO inbox VALUES (1, 'last');
ALTER TABLE inbox DROP note;
INSERT INTO inbox VALUES (2);
COMMIT;
SELECT count(*) FROM dlt.refresh('filed');
SELECT * FROM filed ORDER BY id;
DROP TABLE filed, inbox;

-- An undeclared column widens to what its flows give, and is never rounded.
CREATE TABLE sales (id int, amount numeric(9,2), code varchar(3));
CREATE TABLE more_sales (id bigint, amount numeric(8,6), code varchar(9));
INSERT INTO sales VALUES (1, 58.02, 'a');
INSERT INTO more_sales VALUES (5000000000, 58.021534, 'long code');
SELECT dlt.create_streaming_table('kept', 'SELECT * FROM STREAM(sales)'),
       dlt.create_materialized_view('total', 'SELECT code, max(amount) FROM kept GROUP BY code') \gset
CREATE VIEW seen AS SELECT * FROM kept;
SELECT count(*) FROM dlt.refresh();
SELECT dlt.drop_flow('kept', 'kept');
SELECT dlt.create_streaming_table('kept', 'SELECT id, amount + 0.0015::numeric(20,4) AS amount, code FROM STREAM(sales)', keep_rows => true);
SELECT dlt.append_flow('kept', 'more', 'SELECT * FROM STREAM(more_sales)', keep_rows => true);
SELECT * FROM test.check();
SELECT shape('seen');
SELECT * FROM seen ORDER BY 1, 2;

-- ALTER TABLE widens a dataset's column too, and the same definition leaves it so.
SELECT dlt.apply_changes('history', 'sales', keys => '{code}', sequence_by => 'id', stored_as_scd_type => 2),
       dlt.create_streaming_table('latest', columns => 'id int, amount numeric(9,2) CHECK (amount <> 0), code varchar(3), PRIMARY KEY (code)'),
       dlt.apply_changes('latest', 'sales', keys => '{code}', sequence_by => 'id', apply_as_deletes => 'amount < 0'),
       dlt.create_materialized_view('top', 'SELECT code, amount FROM latest') \gset
SELECT count(*) FROM dlt.refresh();
ALTER TABLE latest ALTER id TYPE bigint, ALTER code TYPE text;
ALTER TABLE top ALTER amount TYPE numeric(12,2);
SELECT dlt.create_materialized_view('top', 'SELECT code, amount FROM latest'), shape('top');
ALTER TABLE latest ALTER id TYPE int;
ALTER TABLE latest ALTER amount TYPE numeric USING amount * 2;
ALTER TABLE history ALTER __start_at TYPE bigint;
ALTER TABLE latest DROP amount;

-- So does a wider query, with the sequence and the period.  A reader that cannot follow refuses it.
SELECT dlt.apply_changes('history', 'SELECT id::bigint, amount, code::varchar(8) FROM STREAM(sales)', keys => '{code}');
SELECT shape('history');
SELECT dlt.create_streaming_table('ids', 'SELECT id FROM STREAM(sales)') \gset
CREATE VIEW repeated AS SELECT repeat('x', id) FROM ids;
SELECT dlt.create_streaming_table('ids', columns => 'id bigint');
DROP VIEW repeated;
SELECT dlt.create_streaming_table('ids', columns => 'id bigint');

-- A renamed column keeps its values, its readers, its rules and its rows in quarantine.
SELECT dlt.expect_or_quarantine('latest', 'small', 'latest.amount < 100');
INSERT INTO sales VALUES (2, 200, 'b'), (3, 3, 'c');
SELECT count(*) FROM dlt.refresh();
INSERT INTO sales VALUES (4, -1, 'c'), (5, 5, 'a');
SELECT dlt.rename_column('latest', 'amount', 'Net Amount'), dlt.rename_column('latest', 'id', 'version'),
       dlt.rename_column('latest', 'code', 'key'), dlt.rename_column('history', 'code', 'key'),
       dlt.rename_column('top', 'amount', 'net');
SELECT count(*) FROM dlt.refresh();
SELECT * FROM top ORDER BY code;
SELECT * FROM latest ORDER BY key;
SELECT * FROM history ORDER BY key, __start_at;
SELECT columns FROM dlt_internal.dataset WHERE relation::oid = 'latest'::regclass;
SELECT condition FROM dlt.expectations;
SELECT record FROM dlt.quarantine;
SELECT dlt.drop_expectation('latest', 'small');
SELECT * FROM dlt.replay('latest');
SELECT dlt.apply_changes('latest', 'SELECT id AS version, amount AS "Net Amount", code AS key FROM STREAM(sales)', keys => '{key}');
SELECT * FROM test.refresh('latest');
SELECT * FROM latest ORDER BY key;
SELECT dlt.rename_column('latest', 'nothing', 'x');
SELECT dlt.rename_column('latest', 'key', 'version');
SELECT dlt.rename_column('latest', 'key', '');
SELECT dlt.rename_column('history', '__end_at', 'until');
SELECT dlt.rename_column('sales', 'id', 'x');
ALTER TABLE latest RENAME key TO code;

-- A policy on the column stays, and a flow that ran once can still tell that it would give its rows again.
CREATE TABLE archive (id int, amount numeric(9,2));
INSERT INTO archive VALUES (-1, 1.5), (2, 2);
SELECT dlt.create_streaming_table('seeded', columns => 'id int, amount numeric(9,2)'),
       dlt.append_flow('seeded', 'old', 'SELECT * FROM archive', once => true) \gset
CREATE POLICY positive ON seeded USING (id > 0) WITH CHECK (amount > 0);
SELECT method FROM dlt.refresh('seeded');
ALTER TABLE archive ALTER id TYPE bigint, ALTER amount TYPE numeric(12,4);
SELECT shape('seeded'), qual, with_check FROM pg_policies WHERE tablename = 'seeded';
SELECT method, inserted FROM dlt.refresh('seeded', full_refresh => true);
ALTER TABLE archive ALTER amount TYPE numeric(14,6);
DELETE FROM archive WHERE id = 2;
SELECT method FROM dlt.refresh('seeded', full_refresh => true);

-- A wider schema for files widens their table.
CALL test.put_bytes('a.csv', E'id\n1\n');
SELECT dlt.create_streaming_table('loaded', $$SELECT id FROM STREAM read_files('landing/*.csv', schema => 'id int')$$) \gset
SELECT inserted FROM dlt.refresh('loaded');
CALL test.put_bytes('b.csv', E'id\n5000000000\n');
SELECT dlt.create_streaming_table('loaded', $$SELECT id FROM STREAM read_files('landing/*.csv', schema => 'id bigint')$$) \gset
SELECT inserted FROM dlt.refresh('loaded');
SELECT * FROM loaded ORDER BY 1;

-- A flow of files follows a table that it joins, and reads no file again.
SELECT dlt.create_streaming_table('matched', $$SELECT f.id, s.code FROM STREAM read_files('landing/*.csv') f JOIN more_sales s USING (id)$$) \gset
SELECT inserted FROM dlt.refresh('matched');
ALTER TABLE more_sales ALTER code TYPE varchar(12);
SELECT method, shape('matched') FROM dlt.refresh('matched');
DROP TABLE loaded, matched;
CALL test.drop_volume();

-- A script is deployed again after a migration, and widens a table under readers that it does not name.
\set script 'CREATE STREAMING TABLE shown (id int, code varchar(3)) AS SELECT id, code FROM STREAM(sales); CREATE MATERIALIZED VIEW counted AS SELECT code, count(*) FROM shown GROUP BY 1'
SELECT count(*) FROM dlt.deploy(:'script', schema => 'gold');
SELECT count(*) FROM dlt.refresh('gold');
ALTER TABLE sales ALTER code TYPE varchar(30);
SELECT * FROM dlt.deploy(:'script', schema => 'gold');
SELECT * FROM dlt.deploy('CREATE STREAMING TABLE shown (id bigint, code text) AS SELECT id, code FROM STREAM(sales)', schema => 'gold');
SELECT shape('gold.shown'), shape('gold.counted'), count(*) FROM gold.shown;

\i :root/test/sql/cleanup.sql
