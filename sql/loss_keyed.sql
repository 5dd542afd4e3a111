-- Targets of apply_changes whose rows would not come back.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE stock (sku text, v int);
INSERT INTO stock VALUES ('tea', 2), ('jam', 2);
SELECT dlt.apply_changes_from_snapshot('latest', 'stock', '{sku}', version => 'v'),
       dlt.apply_changes('archive', 'CHANGES(stock)', '{sku}', apply_as_truncates => 'false');
SELECT count(*) FROM dlt.refresh();
TRUNCATE stock;
INSERT INTO stock VALUES ('tea', 1);
SELECT count(*) FROM dlt.refresh('archive');

SELECT dlt.reset('latest');
SELECT FROM dlt.refresh('archive', full_refresh => true);
UPDATE stock SET v = 3;
SELECT dlt.reset('latest');

\i :root/test/sql/cleanup.sql
