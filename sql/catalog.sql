-- A catalog table that does not have the expected columns is neither read nor written.
CREATE TABLE catalog_source (id integer);
SELECT dlt.create_streaming_table('catalog_copy', 'SELECT id FROM STREAM(catalog_source)');

BEGIN;
ALTER TABLE dlt_internal.flow ADD extra integer;
SELECT dlt.drop('catalog_copy');
ROLLBACK;

BEGIN;
ALTER TABLE dlt_internal.flow ALTER unfilled TYPE text;
SELECT dlt.drop('catalog_copy');
ROLLBACK;

BEGIN;
ALTER TABLE dlt_internal.flow RENAME unfilled TO other_names;
SELECT dlt.drop('catalog_copy');
ROLLBACK;

BEGIN;
ALTER TABLE dlt_internal.event ALTER serial DROP NOT NULL;
SELECT dlt.drop('catalog_copy');
ROLLBACK;

SELECT dlt.drop('catalog_copy');
DROP TABLE catalog_source;
