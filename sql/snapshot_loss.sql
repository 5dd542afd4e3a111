-- A snapshot does not destroy the only copy of its rows.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

-- An empty snapshot is refused, whatever it is read from, unless the target is empty too.
CREATE TABLE prices (sku text, price int);
CREATE VIEW cheap AS SELECT * FROM prices WHERE price < 10;
SELECT dlt.apply_changes_from_snapshot('of_table', 'prices', '{sku}');
SELECT dlt.apply_changes_from_snapshot('of_view', 'cheap', '{sku}', stored_as_scd_type => 2);
SELECT dlt.create_materialized_view('below', 'TABLE of_table');
SELECT count(*) FROM test.refresh();
INSERT INTO prices VALUES ('tea', 3), ('jam', 4);
SELECT count(*) FROM test.refresh();
TRUNCATE prices;
SELECT FROM dlt.refresh('of_table');
SELECT test.sqlstate($$SELECT dlt.refresh('of_view')$$) AS of_view,
       test.sqlstate($$SELECT dlt.refresh('of_table', full_refresh => true)$$) AS in_full;

-- allow_loss is for the selected datasets alone.
SELECT test.sqlstate($$SELECT dlt.refresh('below', allow_loss => true)$$);
SELECT count(*) FROM of_table;
SELECT dataset, updated, deleted FROM dlt.refresh(allow_loss => true) ORDER BY 1;
SELECT count(*) FROM test.refresh();

-- A snapshot whose rows are all removed deletes no key.
INSERT INTO prices VALUES ('tea', 3), ('jam', 4);
SELECT dlt.expect_or_drop('of_table', 'sane', 'sku IS NOT NULL AND price > 0');
SELECT ins FROM test.refresh('of_table');
UPDATE prices SET price = 0;
SELECT del, dropped FROM test.refresh('of_table');
UPDATE prices SET sku = NULL;
SELECT FROM dlt.refresh('of_table');
SELECT * FROM of_table ORDER BY 1;
DROP TABLE below, of_table, of_view;

-- Deleting the newest row takes max() back.
CREATE TABLE stock (sku text, changed int);
INSERT INTO stock VALUES ('tea', 1);
SELECT dlt.apply_changes_from_snapshot('latest', 'stock', '{sku}', version => 'max(changed)');
SELECT dlt.apply_changes_from_snapshot('history', 'stock', '{sku}', version => 'max(changed)', stored_as_scd_type => 2);
SELECT count(*) FROM test.refresh();
INSERT INTO stock VALUES ('jam', 3);
SELECT count(*) FROM test.refresh();
DELETE FROM stock WHERE sku = 'jam';
SELECT FROM dlt.refresh('latest');
SELECT FROM dlt.refresh('history');
SELECT test.sqlstate($$SELECT dlt.refresh('latest', full_refresh => true)$$);
SELECT dataset, deleted FROM dlt.refresh(allow_loss => true) ORDER BY 1;
INSERT INTO stock VALUES ('oil', 2);
SELECT dataset, ins FROM test.refresh() ORDER BY 1;
SELECT * FROM history ORDER BY __start_at;
DROP TABLE latest, history;

-- A snapshot that is replaced leaves no untracked value behind, though the history gains a column.
CREATE TABLE list (sku text, price int, note text, v int);
INSERT INTO list VALUES ('tea', 3, 'good', 1), ('jam', 4, 'secret', 1);
SELECT dlt.apply_changes_from_snapshot('history', 'SELECT sku, price, note, v FROM list', '{sku}', version => 'v',
                                       stored_as_scd_type => 2, track_history_column_list => '{price}');
SELECT ins FROM test.refresh();
UPDATE list SET note = 'withdrawn', v = 2;
SELECT upd FROM test.refresh();

-- A purge reaches the values that are kept for this.
SELECT format('dlt_internal.undo_%s', id) AS undo FROM dlt_internal.dataset \gset
SELECT dlt.purge('history', $$sku = 'jam'$$);
TABLE :undo;
SELECT dlt.apply_changes_from_snapshot('history', 'SELECT *, 7 AS extra FROM list', '{sku}');
UPDATE list SET note = 'better', price = 5;
SELECT ins, upd FROM test.refresh();
SELECT * FROM history ORDER BY sku, __start_at;
DROP TABLE history;

-- The version is that of the rows which are applied, though the source gives others each time.
CREATE SEQUENCE loads;
SELECT dlt.apply_changes_from_snapshot('history', $$SELECT 1 AS id, nextval('loads') AS load$$, '{id}',
                                       version => 'load', stored_as_scd_type => 2, track_history_column_list => '{load}');
SELECT ins FROM test.refresh();
SELECT ins FROM test.refresh();
SELECT * FROM history ORDER BY __start_at;
DROP TABLE history;

-- A trigger may change an untracked column.  A tracked one would start a version at each refresh.
SELECT dlt.apply_changes_from_snapshot('history', 'list', '{sku}', stored_as_scd_type => 2, track_history_column_list => '{price}');
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.note := upper(NEW.note);
    NEW.price := abs(NEW.price);
    RETURN NEW;
END
$$;
CREATE TRIGGER shout BEFORE INSERT OR UPDATE ON history FOR EACH ROW EXECUTE FUNCTION shout();
SELECT ins FROM test.refresh();
UPDATE list SET price = -1;
SELECT FROM test.refresh();

\i :root/test/sql/cleanup.sql
