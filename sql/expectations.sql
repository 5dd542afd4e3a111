-- Expectations and quarantine.
SET dlt.fill_on_define = off;  -- to see what a definition itself leaves
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE t (id int, v numeric, doc json);
CREATE VIEW test.counts AS SELECT dataset, name, action, passed, failed FROM dlt.expectations ORDER BY 1, 2;
CREATE VIEW test.quarantined AS SELECT dataset, flow, reasons, record FROM dlt.quarantine ORDER BY 1, 4;
SELECT dlt.create_streaming_table('clean', 'SELECT * FROM STREAM(t)');

SELECT dlt.expect('clean', 'bad', 'vv > 0');
SELECT dlt.expect('clean', 'bad', 'v + 1');
SELECT dlt.expect('clean', 'bad', 'id IN (SELECT id FROM t)');
SELECT dlt.expect('clean', 'bad', 'sum(v) > 0');
SELECT dlt.expect('clean', 'bad', 'v > 0 FROM t');
SELECT dlt.expect('clean', 'bad', 'v > 0, id > 0');
SELECT dlt.expect('t', 'bad', 'v > 0');
SELECT dlt.drop_expectation('clean', 'bad');

-- Null is a violation, every rule counts every row, and a row is quarantined once.
SELECT dlt.expect('clean', 'has a document', 'doc IS NOT NULL');
SELECT dlt.expect_or_drop('clean', 'has_id', 'clean.id > 0');
SELECT dlt.expect_or_quarantine('clean', 'positive', 'v > 0');
SELECT dlt.expect_or_quarantine('clean', 'small', 'abs(v) < 100');
INSERT INTO t VALUES (1, 1, '1'), (NULL, 2, '2'), (3, NULL, 'null'), (4, -4.50, '{"b": 1,  "a": 2}'), (5, -500, NULL);
SELECT * FROM test.refresh();
TABLE test.counts;
TABLE test.quarantined;

-- Repeating a rule keeps its counts.  Replay gives back the very values.
SELECT dlt.expect_or_quarantine('clean', 'small', 'abs(v)<100');
SELECT dlt.expect_or_quarantine('clean', 'positive', 'v <> 0');
SELECT dlt.replay('clean', ids => '{-1}'), dlt.replay('clean');
SELECT * FROM clean ORDER BY id;
TABLE test.counts;
TABLE test.quarantined;
SELECT dlt.discard('clean', ids => ARRAY(SELECT id FROM dlt.quarantine WHERE record @> '{"id": 5}'));
SELECT dlt.discard('clean');

-- A rule must keep its columns.
SELECT dlt.create_streaming_table('clean', 'SELECT id, v FROM STREAM(t)', reset => true);
SELECT dlt.create_streaming_table('clean', 'SELECT id::smallint, v, doc FROM STREAM(t)', reset => true);
SELECT dlt.expect_or_fail('clean', 'not_five', 'id IS DISTINCT FROM 5');
SELECT * FROM test.refresh();
\echo :LAST_ERROR_SQLSTATE
DROP TABLE clean;

-- On a view they describe the present result, and it stays incremental.
SELECT dlt.create_materialized_view('sums', 'SELECT id % 2 AS odd, sum(v) FROM t GROUP BY 1', refresh_policy => 'incremental');
SELECT dlt.expect_or_quarantine('sums', 'positive', 'sum > 0');
SELECT * FROM test.refresh();
TABLE test.quarantined;
INSERT INTO t VALUES (2, 10), (NULL, -3);
SELECT * FROM test.refresh();
TABLE test.quarantined;
TABLE test.counts;
SELECT * FROM dlt.verify();
SELECT dlt.expect('sums', 'recent', 'now() IS NOT NULL');
SELECT dlt.expect_or_quarantine('sums', 'positive', 'sum > -100');
SELECT dlt.replay('sums');
SELECT * FROM sums ORDER BY 1;
DROP TABLE sums;

-- A rule may come before the columns, and no rule tests a delete from CHANGES.
SELECT dlt.create_streaming_table('history');
SELECT dlt.expect_or_drop('history', 'positive', 'v > 0');
SELECT dlt.append_flow('history', 'changes', 'SELECT id, v, _change_type FROM CHANGES(t)');
SELECT * FROM test.refresh();
DELETE FROM t WHERE id = 5;
SELECT * FROM test.refresh();
TABLE test.counts;

-- json takes escapes that jsonb does not.
SELECT dlt.expect_or_quarantine('history', 'positive', 'v > 0');
SELECT dlt.append_flow('history', 'changes', 'SELECT id, v, _change_type, doc FROM CHANGES(t)');
INSERT INTO t VALUES (6, -1, '"\u0000"');
SELECT * FROM test.refresh();
TABLE test.quarantined;

-- A delete is known by where it came from, however deep its stream is, and not by a column's name.
CREATE TABLE items (id int PRIMARY KEY, qty int);
CREATE TABLE lookalike (id int, qty int, _change_type text, _deleted boolean, _offset bigint);
SELECT count(dlt.create_streaming_table('gold.' || name, query)) FROM (VALUES
    ('stored', 'SELECT * FROM CHANGES(items)'),
    ('stored_again', 'SELECT * FROM STREAM(gold.stored)')) q(name, query);
SELECT count(dlt.create_streaming_table('gold.' || name, query)), count(dlt.expect_or_drop('gold.' || name, 'never', 'id < 0'))
FROM (VALUES
    ('plain_table', 'SELECT * FROM STREAM(lookalike)'),
    ('computed', $$SELECT id, 'delete' AS _change_type FROM STREAM(lookalike)$$),
    ('relabelled', $$SELECT id, 'delete' AS _change_type, _change_type AS op FROM CHANGES(items)$$),
    ('subquery', 'SELECT id, op FROM (SELECT id, _change_type AS op FROM CHANGES(items) ORDER BY qty) c, (SELECT count(*) FROM lookalike) n ORDER BY n.count'),
    ('whole_row', 'SELECT id, _change_type, to_jsonb(c) AS j FROM (SELECT id, _change_type FROM CHANGES(items)) c'),
    ('with_twice', 'WITH c AS (SELECT id, _change_type AS op FROM CHANGES(items)) TABLE c UNION ALL SELECT id + 10, op FROM c'),
    ('unions', '(SELECT id, _change_type FROM STREAM(lookalike) UNION ALL SELECT id, NULL FROM STREAM(lookalike) ORDER BY 1)
                UNION ALL SELECT generate_series(id, 2), _change_type FROM CHANGES(items)'),
    ('passed_on', 'SELECT id, upper(_change_type) AS op FROM STREAM(gold.stored_again)')) q(name, query);
INSERT INTO items VALUES (1, 1);
INSERT INTO lookalike VALUES (7, 1, 'delete', true, 0);
SELECT sum(inserted) FROM dlt.refresh('gold');
DELETE FROM items;
INSERT INTO items VALUES (2, 2);
INSERT INTO lookalike VALUES (8, 1, 'truncate', true, 1);
SELECT dataset, rows_in, ins, dropped FROM test.refresh('gold') WHERE dataset !~ 'stored' ORDER BY 1;
TABLE gold.whole_row;
TABLE gold.passed_on;

\i :root/test/sql/cleanup.sql
