-- A NULL in a part of a composite key is a value like any other.
SET client_min_messages = warning;
CREATE SCHEMA s;
SET search_path = s;
\set SHOW_CONTEXT never
\pset null '-'
CREATE VIEW key_of AS
    SELECT conrelid::regclass::text AS target, conname, pg_get_constraintdef(k.oid) AS definition, relreplident
    FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
    WHERE contype IN ('p', 'u') AND relnamespace = 's'::regnamespace;

CREATE TABLE events (item int, variant text, v int, op text, seq int);
SELECT dlt.apply_changes('latest', 'events', '{item,variant}', 'seq', $$op = 'D'$$, $$op = 'T'$$,
                         except_column_list => '{op}'),
       dlt.apply_changes('history', 'events', '{item,variant}', 'seq', $$op = 'D'$$, $$op = 'T'$$,
                         except_column_list => '{op,seq}', stored_as_scd_type => 2),
       dlt.create_materialized_view('counts', $$
           SELECT count(*) AS keys, count(variant) AS variants, count(*) FILTER (WHERE variant IS NULL) AS plain
           FROM latest$$),
       dlt.create_materialized_view('pairs', $$
           SELECT item, variant, v FROM latest WHERE variant NOT IN (SELECT variant FROM history WHERE item = 1 AND v > 1)$$),
       dlt.apply_changes('copy', 'CHANGES(latest)', '{item,variant}');

-- A target has a primary key until a row needs otherwise.  A delete does not.
INSERT INTO events VALUES (1, 'red', 1, 'U', 1), (2, NULL, NULL, 'D', 5);
SELECT count(*) FROM dlt.refresh('s');
TABLE key_of ORDER BY 1;
CREATE TABLE orders (item int, variant text, FOREIGN KEY (item, variant) REFERENCES latest);
INSERT INTO orders VALUES (1, 'red');

-- Views that are refreshed together with it do not go on taking its keys to be NOT NULL.
INSERT INTO events VALUES (1, NULL, 2, 'U', 3), (1, NULL, 1, 'U', 1), (NULL, 'red', 7, 'U', 1), (2, NULL, 9, 'U', 4);
SELECT * FROM dlt.verify('s');
TABLE key_of ORDER BY 1;
SELECT dataset FROM dlt.event_log WHERE message LIKE 'a key has a null%' ORDER BY 1;
TABLE latest ORDER BY 1, 2;
TABLE copy ORDER BY 1, 2;

-- The foreign key still holds.
INSERT INTO orders VALUES (1, 'blue');
DROP TABLE orders;

-- A late event, a delete, a purge and a truncate.
INSERT INTO events VALUES (1, NULL, 5, 'U', 2), (NULL, 'red', NULL, 'D', 2);
SELECT * FROM dlt.verify('s');
SELECT indexrelid::regclass FROM pg_index WHERE indrelid IN ('history'::regclass, 'copy'::regclass) ORDER BY 1;
TABLE history ORDER BY 1, 2, __start_at;
SELECT dlt.purge('latest', 'variant IS NULL'), dlt.purge('history', 'variant IS NULL');
INSERT INTO events VALUES (1, NULL, 2, 'U', 3), (3, NULL, 1, 'U', 6), (4, NULL, 1, 'U', 8), (NULL, NULL, NULL, 'T', 7);
SELECT * FROM dlt.verify('s');
TABLE copy ORDER BY 1, 2;
TABLE history ORDER BY 1, 2, __start_at;

-- A key that is all NULL is none.
BEGIN;
INSERT INTO events VALUES (NULL, NULL, 1, 'U', 9);
SELECT count(*) FROM dlt.refresh('s.latest');
ROLLBACK;

-- Such a target can gain a column, and get other keys.
SELECT dlt.apply_changes('copy', 'SELECT *, v * 2 AS twice FROM CHANGES(latest)', '{item,variant}');
SELECT count(*) FROM dlt.refresh('s.copy');
TABLE copy;
SELECT dlt.apply_changes('copy', 'CHANGES(latest)', '{item}', reset => true);
SELECT * FROM key_of WHERE target = 'copy';

-- What the user has declared stands.
CREATE TABLE list (item int, variant text, v int);
SELECT dlt.create_streaming_table('strict', columns => 'item int, variant text, v int, PRIMARY KEY (item, variant)'),
       dlt.create_streaming_table('partly', columns => 'item int NOT NULL, variant text, v int'),
       dlt.create_streaming_table('ready', columns => 'item int, variant text, v int, UNIQUE NULLS NOT DISTINCT (item, variant)');
SELECT dlt.apply_changes_from_snapshot(name, 'list', '{item,variant}') FROM unnest('{strict,partly,ready,grouped}'::text[]) name;
CREATE VIEW by_key AS SELECT item, variant, v FROM grouped GROUP BY item, variant;
INSERT INTO list VALUES (1, NULL, 1), (1, 'red', 2);
SELECT count(*) FROM dlt.refresh('s.strict');
SELECT count(*) FROM dlt.refresh('s.grouped');
DROP VIEW by_key;
SELECT dlt.create_materialized_view('by_key', 'SELECT item, variant, v FROM grouped GROUP BY item, variant');
SELECT count(*) FROM dlt.refresh('s.grouped');
SELECT count(*) FROM dlt.refresh('s.partly s.ready');
UPDATE list SET v = 3 WHERE variant IS NULL;
SELECT dataset, inserted, updated, deleted FROM dlt.refresh('s.partly s.ready');
INSERT INTO list VALUES (NULL, 'red', 1);
SELECT count(*) FROM dlt.refresh('s.partly');
INSERT INTO list VALUES (1, NULL, 4);
SELECT count(*) FROM dlt.refresh('s.ready');

-- A plain unique index lets two rows share a key that has a NULL.
CREATE TABLE loose (item int, variant text, UNIQUE (item, variant));
INSERT INTO loose VALUES (1, NULL), (1, NULL);
SELECT dlt.apply_changes('loose_copy', 'CHANGES(loose)', '{item,variant}');
SELECT count(*) FROM dlt.refresh('s.loose_copy');

-- A seed may bring the first such key.
CREATE TABLE live (item int, variant text, v int);
SELECT dlt.apply_changes('seeded', 'CHANGES(live)', '{item,variant}', stored_as_scd_type => 2);
SELECT count(*) FROM dlt.refresh('s.seeded');
INSERT INTO live VALUES (1, NULL, 2);
SELECT dlt.apply_changes('seeded', 'SELECT 1 AS item, NULL::text AS variant, 0 AS v', '{item,variant}', once => true);
SELECT count(*) FROM dlt.refresh('s.seeded');
SELECT item, variant, v, __end_at IS NULL AS is_current FROM seeded ORDER BY __start_at;

DROP SCHEMA s CASCADE;
