-- An empty snapshot has no row to take its version from.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE prices (sku text, price int, v int);
INSERT INTO prices VALUES ('tea', 3, 1), ('jam', 4, 1);
SELECT dlt.apply_changes_from_snapshot('history', 'prices', '{sku}', version => 'v',
                                       except_column_list => '{v}', stored_as_scd_type => 2);
SELECT ins FROM test.refresh();
UPDATE prices SET v = 2, price = 4;
SELECT ins FROM test.refresh();

-- With allow_loss it ends each version at the last snapshot's, and drops none.
TRUNCATE prices;
SELECT FROM dlt.refresh('history');
SELECT updated, deleted FROM dlt.refresh('history', allow_loss => true);
SELECT * FROM history ORDER BY sku, __start_at;

-- That snapshot may still be replaced.
INSERT INTO prices VALUES ('tea', 5, 2), ('jam', 4, 2);
SELECT count(*) FROM test.refresh();
SELECT * FROM history ORDER BY sku, __start_at;

\i :root/test/sql/cleanup.sql
