-- apply_changes_from_snapshot.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE stock (id int, city text, seen int);
CREATE TABLE control (version int);
INSERT INTO control VALUES (NULL);
SELECT dlt.apply_changes_from_snapshot('latest', 'stock', '{id}');
SELECT dlt.apply_changes_from_snapshot('history', 'stock', '{id}', version => '(TABLE control)', stored_as_scd_type => 2,
                                       track_history_except_column_list => '{seen}');
CREATE VIEW test.rows AS
SELECT (SELECT string_agg(id || city || seen, ' ' ORDER BY id) FROM latest) AS latest,
       (SELECT string_agg(format('%s%s%s[%s,%s)', id, city, seen, __start_at, __end_at), ' ' ORDER BY id, __start_at)
        FROM history) AS history;
CREATE PROCEDURE test.land(version int, rows text) LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE stock;
    EXECUTE 'INSERT INTO stock VALUES ' || rows;
    UPDATE control SET version = land.version;
END
$$;
SELECT * FROM dlt.lineage ORDER BY 2, 1;
SELECT dataset, kind, version, stored_as_scd_type, tracked_columns FROM dlt.flows ORDER BY 1;
SELECT dlt.explain('history');

-- A version is needed only once there is something to write.
SELECT * FROM test.refresh();
CALL test.land(NULL, $$(1, 'a', 0)$$);
SELECT * FROM test.refresh();

-- A key is in the first snapshot, absent from the second and back in the third.
CALL test.land(1, $$(1, 'a', 0), (2, 'b', 0), (3, 'c', 0)$$);
SELECT * FROM test.refresh();
CALL test.land(2, $$(2, 'b', 1)$$);
SELECT * FROM test.refresh();
CALL test.land(3, $$(1, 'a', 0), (2, 'd', 1)$$);
SELECT * FROM test.refresh();
TABLE test.rows;

-- More snapshots without a key record its delete once, and write nothing.
UPDATE control SET version = 4;
SELECT * FROM test.refresh();

-- A snapshot with the same version takes the place of the last.  An older one is refused.
CALL test.land(5, $$(2, 'e', 1), (3, 'f', 0), (4, 'g', 0)$$);
SELECT count(*) FROM test.refresh();
TABLE test.rows;
CALL test.land(5, $$(1, 'a', 2), (2, 'd', 2), (3, 'h', 0)$$);
SELECT * FROM test.refresh();
TABLE test.rows;
CALL test.land(4, $$(9, 'z', 0)$$);
SELECT * FROM test.refresh('history');
SELECT details -> 'tied' AS tied FROM dlt.event_log
WHERE dataset = 's.history' AND event = 'refreshed' ORDER BY event_id DESC LIMIT 1;

-- A key twice, or a null one, is an error and changes nothing.
CALL test.land(6, $$(1, 'a', 2), (7, 'x', 0), (7, 'y', 0)$$);
SELECT * FROM test.refresh('history');
CALL test.land(6, $$(1, 'a', 2), (NULL, 'x', 0)$$);
SELECT * FROM test.refresh('history');
TABLE test.rows;

-- A row that an expectation removes leaves its key as it was.  Quarantine describes the last snapshot.
SELECT dlt.expect_or_drop('history', 'has_key', 'id IS NOT NULL');
SELECT dlt.expect_or_quarantine('history', 'has_city', $$city <> ''$$);
CALL test.land(6, $$(1, '', 2), (NULL, 'x', 0), (2, 'i', 2), (2, '', 2)$$);
SELECT * FROM test.refresh('history');
SELECT * FROM test.refresh('history');
SELECT history FROM test.rows;
SELECT name, passed, failed FROM dlt.expectations ORDER BY 1;
SELECT record FROM dlt.quarantine ORDER BY record ->> 'id';
CALL test.land(7, $$(1, 'j', 2)$$);
SELECT dlt.replay('history');

-- The version may be a constant that is defined anew, a column, or an aggregate.
SELECT dlt.apply_changes_from_snapshot('history', 'stock', '{id}', version => '8');
CALL test.land(0, $$(1, 'k', 9)$$);
SELECT * FROM test.refresh('history');
SELECT dlt.apply_changes_from_snapshot('history', 'stock', '{id}', version => 'stock.seen');
CALL test.land(0, $$(1, 'l', 9), (2, 'm', 10)$$);
SELECT * FROM test.refresh('history');
SELECT dlt.apply_changes_from_snapshot('history', 'SELECT * FROM stock WHERE id > 0', '{id}', version => 'max(seen)');
SELECT * FROM test.refresh('history');
SELECT * FROM history WHERE __start_at > 6 ORDER BY id, __start_at;

-- A row without a version says nothing about the snapshot's.
SELECT dlt.apply_changes_from_snapshot('history', 'stock', '{id}', version => 'seen');
CALL test.land(0, $$(1, 'l', 11), (2, 'm', NULL)$$);
SELECT * FROM test.refresh('history');
TRUNCATE stock;
SELECT * FROM test.refresh('history');
SELECT * FROM test.refresh('latest');
SELECT deleted FROM dlt.refresh('latest', allow_loss => true);

-- Past versions are nowhere else.
SELECT * FROM test.refresh('history', full_refresh => true);
SELECT dlt.purge('history', '__end_at IS NOT NULL');
SELECT * FROM test.refresh('history', full_refresh => true);
SELECT deleted FROM dlt.refresh('history', full_refresh => true, allow_loss => true);
DROP VIEW test.rows;

-- Mistakes, and changes that need a reset.
SELECT dlt.apply_changes_from_snapshot('bad', 'stock', '{di}');
SELECT dlt.apply_changes_from_snapshot('bad', 'STREAM(stock)', '{id}');
SELECT dlt.apply_changes_from_snapshot('bad', 'stock', '{id}', version => 'nope');
SELECT dlt.apply_changes_from_snapshot('bad', 'stock', '{id}', version => '1, 2');
SELECT dlt.apply_changes_from_snapshot('bad', 'stock', '{id}', version => 'point(1, 2)');
SELECT dlt.apply_changes_from_snapshot('latest', 'stock', '{id}', version => '(SELECT max(seen) FROM latest)', reset => true);
SELECT dlt.apply_changes_from_snapshot('latest', 'stock', '{id}', name => 'second');
SELECT dlt.apply_changes('latest', 'stock', '{id}', 'now()', name => 'second');
SELECT dlt.apply_changes('latest', 'stock', '{id}', 'seen');
SELECT dlt.apply_changes_from_snapshot('history', 'stock', '{id}', version => 'now()');
SELECT dlt.apply_changes('history', 'stock', '{id}', 'seen', reset => true);
SELECT dlt.apply_changes_from_snapshot('history', 'stock', '{id}', reset => true);
DROP TABLE latest;

-- By default each refresh is a version, even within a transaction.  Views stay incremental.
SELECT dlt.create_materialized_view('cities', 'SELECT city, count(__end_at) FROM history GROUP BY 1', refresh_policy => 'incremental');
BEGIN;
INSERT INTO stock VALUES (1, 'a', 0);
SELECT * FROM test.check();
UPDATE stock SET city = 'b';
SELECT * FROM test.check();
COMMIT;
SELECT city, __start_at < __end_at AS has_ended, __start_at <= clock_timestamp() AS is_past FROM history ORDER BY __start_at;

-- A snapshot may be another dataset, which is refreshed first.
SELECT dlt.apply_changes_from_snapshot('counts', 'cities', '{city}', column_list => '{city}');
UPDATE stock SET city = 'c';
SELECT * FROM test.refresh('counts');
SELECT * FROM counts ORDER BY 1;

\i :root/test/sql/cleanup.sql
