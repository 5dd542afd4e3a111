-- Keys that move between the flows, or the tables, of one target of apply_changes.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE east (id int PRIMARY KEY, version int, side text);
CREATE TABLE west (LIKE east INCLUDING ALL);
CREATE VIEW everything AS TABLE east UNION ALL TABLE west;
INSERT INTO east SELECT i, 1, CASE WHEN i % 2 = 0 THEN 'even' ELSE 'odd' END FROM generate_series(1, 6) i;

-- For each sequence and SCD type: a flow for each table, one for both, and two that filter one table.
CREATE TABLE targets AS
SELECT format('%s_%s_%s', shape, coalesce(sequence, 'none'), scd) AS name, *
FROM unnest('{flows,branches,filters}'::text[]) shape,
     unnest('{NULL,version,_change_id,_changed_at}'::text[]) sequence, generate_series(1, 2) scd;
SELECT count(dlt.apply_changes(name, query, '{id}', sequence, stored_as_scd_type => scd, name => flow))
FROM targets JOIN (VALUES
    ('flows', 'a', 'CHANGES(east)'), ('flows', 'b', 'CHANGES(west)'),
    ('branches', 'a', 'SELECT * FROM CHANGES(east) UNION ALL SELECT * FROM CHANGES(west)'),
    ('filters', 'a', $$SELECT * FROM CHANGES(east) WHERE side = 'odd'$$),
    ('filters', 'b', $$SELECT * FROM CHANGES(east) WHERE side = 'even'$$)) f (shape, flow, query) USING (shape);

-- Refresh, and name the targets whose current rows differ from their tables.
CREATE FUNCTION test.wrong_targets() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    target targets;
BEGIN
    PERFORM dlt.refresh();
    FOR target IN TABLE targets LOOP
        RETURN QUERY EXECUTE format(
            'WITH now AS (SELECT id, version, side FROM %1$I WHERE %2$s)
             SELECT %1$L WHERE EXISTS ((TABLE now EXCEPT ALL TABLE %3$I) UNION ALL (TABLE %3$I EXCEPT ALL TABLE now))',
            target.name, CASE target.scd WHEN 1 THEN 'true' ELSE '__end_at IS NULL' END,
            CASE target.shape WHEN 'filters' THEN 'east' ELSE 'everything' END);
    END LOOP;
END
$$;
SELECT test.wrong_targets();

-- An update is no delete to a flow whose filter the row never passed.
UPDATE east SET version = 2;
SELECT test.wrong_targets();
UPDATE east SET side = CASE side WHEN 'odd' THEN 'even' ELSE 'odd' END WHERE id > 2;
SELECT test.wrong_targets();

-- A move is the same whichever table is written first, and whichever flow runs first.
WITH moved AS (DELETE FROM east WHERE id < 3 RETURNING *) INSERT INTO west TABLE moved;
INSERT INTO west SELECT * FROM east WHERE id = 3;
DELETE FROM east WHERE id = 3;
SELECT test.wrong_targets();
WITH moved AS (DELETE FROM west WHERE id = 1 RETURNING *) INSERT INTO east TABLE moved;
INSERT INTO east SELECT * FROM west WHERE id = 2;
DELETE FROM west WHERE id = 2;
SELECT test.wrong_targets();

-- A key that came and went in one table stays if the other still has it.
INSERT INTO west SELECT * FROM east WHERE id = 4;
DELETE FROM west WHERE id = 4;
DELETE FROM east WHERE id = 5;
SELECT test.wrong_targets();

-- A key that has been in both tables for some refreshes stays when either loses it.
BEGIN;
DELETE FROM targets WHERE sequence IS NULL OR shape = 'filters' OR (shape = 'branches' AND sequence <> 'version');
SELECT count(dlt.drop(dataset)) FROM dlt.datasets WHERE dataset NOT IN (SELECT 's.' || name FROM targets);
INSERT INTO west SELECT * FROM east WHERE id IN (2, 4);
SELECT count(*) FROM dlt.refresh();
DELETE FROM east WHERE id = 2;
DELETE FROM west WHERE id = 4;
SELECT test.wrong_targets();

-- If the newer row goes, the older takes its place.
DELETE FROM targets WHERE scd = 2 AND sequence = 'version' RETURNING dlt.drop(name);
INSERT INTO west VALUES (4, 9, 'newer');
SELECT count(*) FROM dlt.refresh();
DELETE FROM west WHERE id = 4;
SELECT test.wrong_targets();

-- A purged key does not come back from one table when the other loses it.
INSERT INTO west VALUES (4, 9, 'purged');
SELECT count(*) FROM dlt.refresh();
SELECT count(dlt.purge(name, 'id = 4')) FROM targets;
DELETE FROM west WHERE id = 4;
SELECT count(*) FROM dlt.refresh();
SELECT string_agg(format('SELECT %L AS target FROM %I WHERE id = 4', name, name), ' UNION ALL ' ORDER BY name) AS returned FROM targets \gset
:returned;
ROLLBACK;

-- Beside another kind of stream, or partial events, a flow has to say what its deletes do.
BEGIN;
CREATE TABLE archive (LIKE east);
SELECT dlt.apply_changes('mixed', 'CHANGES(east)', '{id}', 'version', name => 'live', except_column_list => '{_change_type,_changed_at,_change_id}');
SAVEPOINT refused;
SELECT dlt.apply_changes('mixed', 'archive', '{id}', 'version', name => 'old');
ROLLBACK TO refused;
SELECT test.sqlstate($$SELECT dlt.apply_changes('mixed', 'CHANGES(west)', '{id}', 'version', name => 'parts', ignore_null_updates => true,
                                                except_column_list => '{_change_type,_changed_at,_change_id}')$$),
       test.sqlstate($$SELECT dlt.apply_changes('in_one', 'SELECT id, version FROM CHANGES(east) UNION ALL SELECT id, version FROM STREAM(archive)',
                                                '{id}', 'version')$$);
SELECT dlt.apply_changes('mixed', 'CHANGES(east)', '{id}', 'version', name => 'live', apply_as_deletes => 'false'),
       dlt.apply_changes('mixed', 'archive', '{id}', 'version', name => 'old');
SELECT inserted FROM dlt.refresh('mixed');
INSERT INTO archive SELECT * FROM east WHERE id = 4;
SELECT deleted FROM dlt.refresh('mixed');
DELETE FROM east WHERE id = 4;
SELECT deleted FROM dlt.refresh('mixed');
SELECT dlt.apply_changes('mixed', 'CHANGES(east)', '{id}', 'version', name => 'live', apply_as_deletes => $$_change_type = 'delete'$$);
DELETE FROM east WHERE id = 2;
SELECT deleted FROM dlt.refresh('mixed');
ROLLBACK;

-- Only flows with a sequence may have one key for good.
INSERT INTO west VALUES (6, 3, 'both');
SELECT FROM dlt.refresh('flows_none_1');
SELECT count(*) FROM dlt.refresh('flows__changed_at_1');
SELECT side FROM flows__changed_at_1 WHERE id = 6;

-- A flow of nothing but deletes has to say what they are for.
SELECT dlt.apply_changes('gone', $$SELECT id FROM CHANGES(east) WHERE _change_type = 'delete'$$, '{id}');
SELECT dlt.apply_changes('gone', $$SELECT id FROM CHANGES(east) WHERE _change_type = 'delete'$$, '{id}', apply_as_deletes => 'false'),
       dlt.apply_changes('kept', 'SELECT id FROM CHANGES(west)', '{id}', name => 'rows'),
       dlt.apply_changes('kept', $$SELECT id FROM CHANGES(east) WHERE _change_type = 'delete'$$, '{id}',
                         apply_as_deletes => 'true', name => 'deletes');
SELECT count(*) FROM dlt.refresh('gone kept');
UPDATE east SET version = 4;
SELECT sum(deleted) FROM dlt.refresh('gone kept');
DELETE FROM east WHERE id = 6;
SELECT count(*) FROM dlt.refresh('gone kept');
SELECT (SELECT array_agg(id) FROM gone) AS gone, (SELECT array_agg(id) FROM kept) AS kept;

-- A row that a join kept out can leave, though its key cannot be computed.
INSERT INTO west VALUES (7, 1, '70');
CREATE TABLE numbered AS SELECT 7 AS id;
SELECT dlt.apply_changes('numbers', 'SELECT side::int AS n FROM CHANGES(west) JOIN numbered USING (id)', '{n}');
SELECT inserted FROM dlt.refresh('numbers');
DELETE FROM west;
SELECT deleted FROM dlt.refresh('numbers');

-- A row leaves when an update moves it off its partner, and when it is deleted after its partner.
SELECT count(dlt.drop(dataset)) FROM dlt.datasets;
CREATE TABLE staff (id int PRIMARY KEY, badge int, team int, version int);
CREATE TABLE teams AS SELECT generate_series(1, 2) AS team;
INSERT INTO staff VALUES (1, 1, 1, 1), (2, 2, 2, 1), (3, 3, 2, 1), (4, 4, 1, 1), (5, 5, 9, 1);
SELECT count(dlt.apply_changes(concat_ws('_', key, shape, sequence), query, ARRAY[key], sequence))
FROM unnest('{id,badge}'::text[]) key, unnest('{NULL,version}'::text[]) sequence, (VALUES
    ('joins', 'SELECT id, badge, version FROM CHANGES(staff) JOIN teams USING (team)'),
    ('tests', 'SELECT id, badge, version FROM CHANGES(staff) WHERE team IN (TABLE teams)')) q (shape, query);
SELECT sum(inserted) FROM dlt.refresh();
DELETE FROM teams WHERE team = 2;
UPDATE staff SET team = 9, version = 2 WHERE id = 1;
DELETE FROM staff WHERE id = 2;
UPDATE staff SET team = 1, version = 2 WHERE id IN (3, 5);
SELECT dataset, inserted, deleted FROM dlt.refresh() ORDER BY 1;

\i :root/test/sql/cleanup.sql
