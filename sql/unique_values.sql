-- A row that keeps its key is updated, and unique values may change places.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

-- Other constraints do not turn an update into a delete and an insert.
CREATE TABLE people (id numeric PRIMARY KEY, email text, city text);
INSERT INTO people VALUES (1, 'a', 'Faro'), (2, 'b', 'Vigo');
SELECT dlt.create_materialized_view('by_id', 'TABLE people', columns => 'PRIMARY KEY (id), UNIQUE (email)');
SELECT dlt.create_materialized_view('by_email', 'TABLE people', columns => 'PRIMARY KEY (id), UNIQUE (email)');
SELECT dlt.create_materialized_view('by_both', 'TABLE people', columns => 'PRIMARY KEY (id), UNIQUE (email)');
SELECT dlt.create_materialized_view('keyless', 'SELECT email, city FROM people WHERE random() < 2', columns => 'UNIQUE (email)');
SELECT dlt.create_materialized_view('computed', 'SELECT email, city FROM people WHERE random() < 2',
                                    columns => 'email text, city text, code text GENERATED ALWAYS AS (lower(email)) STORED PRIMARY KEY');
SELECT dlt.apply_changes_from_snapshot('copied', 'people', '{id}');
ALTER TABLE copied ADD UNIQUE (email);
SELECT count(*) FROM test.refresh();
CREATE TABLE notes (
    by_id numeric REFERENCES by_id ON DELETE SET NULL,
    by_email text REFERENCES by_email (email) ON DELETE SET NULL,
    both_id numeric REFERENCES by_both ON DELETE SET NULL,
    both_email text REFERENCES by_both (email) ON DELETE SET NULL,
    keyless text REFERENCES keyless (email) ON DELETE SET NULL,
    computed text REFERENCES computed ON DELETE SET NULL,
    copied text REFERENCES copied (email) ON DELETE SET NULL);
INSERT INTO notes SELECT id, email, id, email, email, email, email FROM people;
CREATE VIEW test.changes AS SELECT dataset, ins, upd, del FROM test.refresh() ORDER BY 1;
UPDATE people SET city = 'Braga';
TABLE test.changes;

-- Nor does a key that is written in another way.
UPDATE people SET id = 1.0 WHERE id = 1;
TABLE test.changes;
SELECT * FROM notes ORDER BY by_email;

-- When the primary key changes, references to a value that stays are left alone.
UPDATE people SET id = 3, city = 'Porto' WHERE id = 2;
TABLE test.changes;
SELECT * FROM notes ORDER BY by_email;

-- A row that really goes sets off its foreign keys.
DELETE FROM people WHERE id = 1;
TABLE test.changes;
SELECT * FROM notes ORDER BY by_email;
DROP VIEW test.changes;
DROP TABLE notes, by_id, by_email, by_both, keyless, computed, copied;

-- Triggers fire once for each row of a cycle.  A real duplicate gives the server's error.
CREATE TABLE seats (id int PRIMARY KEY, seat int, label text, span int4range);
INSERT INTO seats SELECT i, i, 's' || i, int4range(i, i + 1) FROM generate_series(1, 3) i;
SELECT dlt.create_materialized_view('seating', 'TABLE seats',
                                    columns => 'PRIMARY KEY (id), UNIQUE NULLS NOT DISTINCT (seat), EXCLUDE USING gist (span WITH &&)');
CREATE UNIQUE INDEX seating_label ON seating (lower(label)) WHERE id < 9;
SELECT count(*) FROM test.refresh();
CREATE TABLE fired (what text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO s.fired VALUES (format('%s %s %s: %s to %s', TG_WHEN, TG_OP, OLD.id, OLD.seat, NEW.seat));
    RETURN coalesce(NEW, OLD);
END
$$;
CREATE TRIGGER early BEFORE INSERT OR UPDATE OR DELETE ON seating FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER late AFTER INSERT OR UPDATE OR DELETE ON seating FOR EACH ROW EXECUTE FUNCTION note();
UPDATE seats SET seat = seat % 3 + 1;
SELECT upd FROM test.refresh();
SELECT * FROM fired ORDER BY 1;
DROP FUNCTION note() CASCADE;
BEGIN;
UPDATE seats SET seat = 1 WHERE id = 1;
SELECT FROM test.refresh();
ROLLBACK;
BEGIN;
UPDATE seats SET label = 'S2' WHERE id = 1;
SELECT FROM test.refresh();
ROLLBACK;
BEGIN;
UPDATE seats SET span = '[1,3)' WHERE id = 1;
SELECT FROM test.refresh();
ROLLBACK;
UPDATE seats SET seat = NULL WHERE id = 1;
SELECT equal FROM test.check();
UPDATE seats SET seat = CASE id WHEN 1 THEN 3 END WHERE id < 3;
SELECT equal FROM test.check();

-- Deferred constraints are checked when the dataset has been written.
ALTER TABLE seating ADD UNIQUE (label) DEFERRABLE INITIALLY DEFERRED;
CREATE TABLE holds (id int REFERENCES seating DEFERRABLE INITIALLY DEFERRED);
INSERT INTO holds VALUES (1);
UPDATE seats SET label = 's' || 3 - id WHERE id < 3;
DELETE FROM seats WHERE id = 3;
SELECT equal FROM test.check();
DELETE FROM seats WHERE id = 1;
SELECT FROM test.refresh();
DROP TABLE holds, seating;

-- A foreign key within a dataset is checked at the end, and never changes its rows.
CREATE TABLE staff (id int PRIMARY KEY, boss int);
INSERT INTO staff VALUES (1, NULL), (2, 1), (3, 2), (4, 3);
SELECT dlt.create_materialized_view('chart', 'TABLE staff', columns => 'PRIMARY KEY (id)');
ALTER TABLE chart ADD FOREIGN KEY (boss) REFERENCES chart ON DELETE CASCADE;
SELECT equal FROM test.check();
DELETE FROM staff WHERE id > 2;
SELECT equal FROM test.check();
DELETE FROM staff WHERE id = 1;
SELECT FROM test.refresh();
DROP TABLE chart;

-- One between two datasets is checked at the end of the refresh, whichever is written first.
CREATE TABLE shops (id int PRIMARY KEY);
CREATE TABLE sales (id int PRIMARY KEY, shop int);
INSERT INTO shops VALUES (1), (2);
INSERT INTO sales VALUES (1, 1), (2, 2);
SELECT dlt.create_materialized_view('before', 'TABLE sales', columns => 'PRIMARY KEY (id)');
SELECT dlt.create_materialized_view('parent', 'TABLE shops', columns => 'PRIMARY KEY (id)');
SELECT dlt.create_materialized_view('since', 'SELECT shop, count(*) FROM sales JOIN parent p ON p.id = shop GROUP BY 1');
ALTER TABLE before ADD FOREIGN KEY (shop) REFERENCES parent;
ALTER TABLE since ADD FOREIGN KEY (shop) REFERENCES parent ON DELETE CASCADE;
SELECT bool_and(equal) FROM test.check();
UPDATE shops SET id = 3 WHERE id = 1;
UPDATE sales SET shop = 3 WHERE shop = 1;
SELECT bool_and(equal) FROM test.check();
DELETE FROM shops WHERE id = 2;
SELECT FROM test.refresh();
UPDATE sales SET shop = 4 WHERE shop = 2;
SELECT FROM test.refresh();
INSERT INTO shops VALUES (4);
SELECT FROM test.refresh('parent');
SELECT bool_and(equal) FROM test.check();
DROP TABLE since, before, parent;

-- The events of a target's flows make one batch.
CREATE TABLE east (id int, seat int, seq int);
CREATE TABLE west (LIKE east);
SELECT dlt.apply_changes('joint', t, '{id}', 'seq', apply_as_deletes => 'seat = 0', name => t) FROM unnest('{east,west}'::text[]) t;
ALTER TABLE joint ADD UNIQUE (seat);
INSERT INTO east VALUES (1, 1, 1), (2, 2, 1), (3, 3, 1);
SELECT ins FROM test.refresh();
INSERT INTO east VALUES (1, 2, 2), (3, 0, 2);
INSERT INTO west VALUES (2, 1, 2), (3, 3, 3);
SELECT ins, upd, del FROM test.refresh();
SELECT * FROM joint ORDER BY id;
DROP TABLE joint;

-- Random changes and permutations.  The table is the model of each dataset, and of the rows that
-- reference it: those must stay while their key does, and follow its seat.
CREATE TABLE model (id int PRIMARY KEY, seat int, label text, span int4range, note int);
CREATE TABLE events (LIKE model, is_delete boolean, seq bigint GENERATED ALWAYS AS IDENTITY);
SELECT dlt.create_materialized_view('incremental', 'TABLE model', columns => 'PRIMARY KEY (id)', refresh_policy => 'incremental');
SELECT dlt.create_materialized_view('rebuilt', 'SELECT * FROM model WHERE random() < 2', columns => 'PRIMARY KEY (id)');
SELECT dlt.create_materialized_view('keyless', 'SELECT * FROM model WHERE random() < 2', columns => 'UNIQUE (id)');
SELECT dlt.apply_changes('latest', 'events', '{id}', 'seq', apply_as_deletes => 'is_delete', except_column_list => '{is_delete,seq}');
SELECT dlt.apply_changes('history', 'events', '{id}', 'seq', apply_as_deletes => 'is_delete', except_column_list => '{is_delete,seq}',
                         stored_as_scd_type => 2, track_history_column_list => '{note}');
SELECT dlt.apply_changes_from_snapshot('copied', 'model', '{id}');
SELECT dlt.apply_changes_from_snapshot('copies', 'model', '{id}', stored_as_scd_type => 2, track_history_column_list => '{note}');
SELECT dlt.create_materialized_view('below', 'TABLE incremental', columns => 'PRIMARY KEY (id)', refresh_policy => 'incremental');
CREATE VIEW test.targets AS
SELECT name, name IN ('history', 'copies') AS has_history
FROM unnest('{incremental,rebuilt,keyless,latest,history,copied,copies,below}'::text[]) name;
DO $$
DECLARE
    target record;
BEGIN
    FOR target IN TABLE test.targets LOOP
        EXECUTE format('CREATE UNIQUE INDEX ON %1$s (seat) %2$s; CREATE UNIQUE INDEX ON %1$s (lower(label)) %2$s;'
                       'ALTER TABLE %1$s ADD EXCLUDE USING gist (span WITH &&) %2$s',
                       target.name, CASE WHEN target.has_history THEN 'WHERE (__end_at IS NULL)' END);
        CONTINUE WHEN target.has_history;
        EXECUTE format('CREATE TABLE %1$s_witness (id int REFERENCES %1$s (id) ON DELETE CASCADE,'
                       ' seat int REFERENCES %1$s (seat) ON UPDATE CASCADE ON DELETE SET NULL)', target.name);
    END LOOP;
END
$$;

-- A key's seat is never given to a new key in the same round, so each row that goes is gone.
CREATE FUNCTION test.change(round int, size int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    fresh int := round * 10000;
BEGIN
    WITH gone AS (DELETE FROM model WHERE random() < 0.1 RETURNING id)
    INSERT INTO events (id, is_delete) SELECT id, true FROM gone;
    WITH chosen AS (SELECT *, row_number() OVER (ORDER BY id) AS n, row_number() OVER (ORDER BY random()) AS a,
                           row_number() OVER (ORDER BY random()) AS b FROM model WHERE random() < 0.7)
    UPDATE model SET seat = x.seat, label = CASE round % 3 WHEN 0 THEN upper(y.label) ELSE model.label END,
                     span = CASE round % 2 WHEN 0 THEN y.span ELSE model.span END
    FROM chosen c JOIN chosen x ON x.a = c.n JOIN chosen y ON y.b = c.n WHERE c.id = model.id;

    -- Cycles that this breaks become chains.
    UPDATE model SET seat = fresh + 5000 + id % 5000 WHERE random() < 0.1;
    UPDATE model SET note = round WHERE random() < 0.2;
    INSERT INTO model SELECT round * 100 + i, fresh + i, 'l' || fresh + i, int4range(fresh + i, fresh + i + 1), 0
    FROM generate_series(1, size) i;
    INSERT INTO events (id, is_delete) SELECT id, true FROM model WHERE random() < 0.1;
    INSERT INTO events SELECT *, false FROM model ORDER BY random();
END
$$;
CREATE FUNCTION test.faults(rounds int[], size int) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    round int;
    target record;
    kept int[];
    differs boolean;
BEGIN
    FOREACH round IN ARRAY rounds LOOP
        kept := ARRAY(SELECT id FROM model);
        PERFORM test.change(round, size);
        PERFORM dlt.refresh('*');
        FOR target IN TABLE test.targets LOOP
            EXECUTE format('SELECT ARRAY(SELECT (id, seat, label, span, note)::text FROM %s %s ORDER BY id)'
                           ' <> ARRAY(SELECT model::text FROM model ORDER BY id)',
                           target.name, CASE WHEN target.has_history THEN 'WHERE __end_at IS NULL' END) INTO differs;
            RETURN QUERY SELECT format('%s in round %s', target.name, round) WHERE differs;
            CONTINUE WHEN target.has_history;
            EXECUTE format('SELECT ARRAY(SELECT w::text FROM %s_witness w ORDER BY id)'
                           ' <> ARRAY(SELECT (id, seat)::text FROM model WHERE id = ANY ($1) ORDER BY id)', target.name)
            INTO differs USING kept;
            RETURN QUERY SELECT format('the witness of %s in round %s', target.name, round) WHERE differs;
            EXECUTE format('INSERT INTO %s_witness SELECT id, seat FROM model WHERE id <> ALL ($1)', target.name) USING kept;
        END LOOP;
    END LOOP;
END
$$;
SELECT FROM setseed(0.5);
SELECT * FROM test.faults(ARRAY(SELECT generate_series(1, 18)), 3);

-- The same with more waiting rows than work_mem holds.
SET work_mem = '64kB';
SELECT * FROM test.faults('{20}', 1200);
SELECT * FROM test.faults('{36}', 1);
RESET work_mem;
SELECT count(*) > 1000 AS has_rows FROM latest_witness;

-- A feed's entries may exchange a unique value too.
CREATE TABLE tills (id int PRIMARY KEY, store text, code int);
INSERT INTO tills VALUES (1, 'a', 1), (2, 'a', 2);
SELECT dlt.create_demux('outbox', stores => $$SELECT 'a'::text$$);
SELECT dlt.add_route('outbox', 'tills', '{id}', store_column => 'store');
CREATE UNIQUE INDEX ON outbox (store, (value ->> 'code'));
SELECT upd FROM test.refresh('outbox');
UPDATE tills SET code = 3 - code;
SELECT upd FROM test.refresh('outbox');
SELECT key, value FROM outbox ORDER BY key;

\i :root/test/sql/cleanup.sql
