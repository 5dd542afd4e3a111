# Routine work beside purge and refresh: updating a row that is being purged, and attaching a
# partition next to a default one.

setup
{
    CREATE TABLE orders (id int, amount int) PARTITION BY LIST (id);
    CREATE TABLE other_orders PARTITION OF orders DEFAULT;
    CREATE TABLE orders_8 (LIKE orders);
    CREATE TABLE orders_9 AS SELECT 9 AS id, 90 AS amount;
    INSERT INTO orders VALUES (1, 10);
    SELECT dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(orders)');
    CREATE FUNCTION allow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
    CREATE TRIGGER allow BEFORE DELETE ON copied FOR EACH ROW EXECUTE FUNCTION allow();
    SELECT count(*) AS datasets FROM dlt.refresh('copied');
}

teardown
{
    DROP TABLE copied;
    DROP TABLE IF EXISTS orders, orders_8, orders_9;
    DROP FUNCTION allow;
}

session other
step begin { BEGIN; }
step update { UPDATE copied SET amount = 11; }
step attach_empty { ALTER TABLE orders ATTACH PARTITION orders_8 FOR VALUES IN (8); }
step attach_filled { ALTER TABLE orders ATTACH PARTITION orders_9 FOR VALUES IN (9); }
step commit { COMMIT; }

session user
step purge { SELECT dlt.purge('copied', 'id = 1'); }
step refresh { SELECT method FROM dlt.refresh('copied'); }
step show { SELECT ARRAY(SELECT id FROM copied ORDER BY 1) AS copied; }

permutation begin update purge commit show purge show
permutation refresh refresh begin attach_empty refresh attach_filled commit show
