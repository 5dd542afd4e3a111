-- Where CHANGES puts the old row of an update.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql

CREATE TABLE keyed (id int PRIMARY KEY, email text, n int);
CREATE UNIQUE INDEX ON keyed (lower(email));
CREATE TABLE keyless (n int);
INSERT INTO keyed VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0), (4, 'd', 0);
INSERT INTO keyless VALUES (1), (2);
SELECT dlt.create_streaming_table('keyed_audit', 'SELECT * FROM CHANGES(keyed, old_rows => true)'),
       dlt.create_streaming_table('keyless_audit', 'SELECT * FROM CHANGES(keyless, old_rows => true)'),
       dlt.apply_changes('by_n', 'CHANGES(keyless)', '{n}');
SELECT count(*) FROM dlt.refresh();

-- It comes directly before the update, unless it gives up a unique value, which another row may take.
BEGIN;
UPDATE keyed SET n = 1 WHERE id IN (2, 3);
UPDATE keyed SET email = 'e' WHERE id = 4;
UPDATE keyed SET email = 'D' WHERE id = 1;
COMMIT;
UPDATE keyless SET n = n + 1;
SELECT count(*) FROM dlt.refresh();
SELECT id, email, n, _change_type FROM keyed_audit ORDER BY _change_id OFFSET 4;
SELECT n, _change_type FROM keyless_audit ORDER BY _change_id OFFSET 2;
SELECT * FROM by_n ORDER BY n;

\i :root/test/sql/cleanup.sql
