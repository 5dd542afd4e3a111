-- The fifteen masters.  Each is a topic, a table at headquarters and a table in every store.
CREATE TEMP TABLE masters AS
SELECT name, columns, keys::text[], 'store_id' = ANY (keys::text[]) AS is_per_store
FROM (VALUES
    ('stores',     '{id}', 'id int, name text'),
    ('products',   '{id}', 'id int, name text'),
    ('categories', '{id}', 'id int, name text'),
    ('brands',     '{id}', 'id int, name text'),
    ('suppliers',  '{id}', 'id int, name text'),
    ('allergens',  '{id}', 'id int, name text'),
    ('units',      '{id}', 'id int, name text'),
    ('labels',     '{id}', 'id int, name text'),
    ('taxes',      '{id}', 'id int, rate numeric(4,2)'),
    ('currencies', '{id}', 'id int, rate numeric(4,2)'),
    ('holidays',   '{id}', 'id int, day date'),
    ('prices',     '{store_id,product_id}', 'store_id int, product_id int, price numeric(8,2)'),
    ('stock',      '{store_id,product_id}', 'store_id int, product_id int, quantity int'),
    ('assortment', '{store_id,product_id}', 'store_id int, product_id int, shelf text'),
    ('promotions', '{store_id,product_id}', 'store_id int, product_id int, ends_at timestamptz')
) m (name, keys, columns);
