-- Keys, indexes and change sets for the tables of TPC-DS.
--
-- A hash deals the rows of each fact table into 1,000 lots, so that an order's sales and returns are
-- in one lot.  Some lots are held back in the schema "reserve", and arrive from there.

CREATE SCHEMA reserve;
CREATE SEQUENCE reserve.next_lot MINVALUE 0 START 0;
CREATE TABLE reserve.facts (name text, key text, dealt_by text);
INSERT INTO reserve.facts VALUES
    ('store_sales', 'ss_item_sk, ss_ticket_number', 'ss_ticket_number'),
    ('store_returns', 'sr_item_sk, sr_ticket_number', 'sr_ticket_number'),
    ('catalog_sales', 'cs_item_sk, cs_order_number', 'cs_order_number'),
    ('catalog_returns', 'cr_item_sk, cr_order_number', 'cr_order_number'),
    ('web_sales', 'ws_item_sk, ws_order_number', 'ws_order_number'),
    ('web_returns', 'wr_item_sk, wr_order_number', 'wr_order_number'),
    ('inventory', 'inv_date_sk, inv_item_sk, inv_warehouse_sk', 'inv_date_sk, inv_item_sk, inv_warehouse_sk');

CREATE FUNCTION lot(VARIADIC key integer[]) RETURNS integer LANGUAGE sql IMMUTABLE
    RETURN abs(hashtext(array_to_string(key, ' ')) % 1000);

CREATE PROCEDURE hold_back(lots integer) LANGUAGE plpgsql AS $$
DECLARE
    fact record;
BEGIN
    FOR fact IN TABLE reserve.facts LOOP
        EXECUTE format('CREATE TABLE reserve.%1$I (LIKE %1$I)', fact.name);
        EXECUTE format('WITH held AS (DELETE FROM %1$I WHERE lot(%2$s) < $1 RETURNING *) INSERT INTO reserve.%1$I TABLE held',
                       fact.name, fact.dealt_by) USING lots;
    END LOOP;
END $$;

-- So many lots of each fact table go, counting down from the last, and as many arrive.
CREATE PROCEDURE replace_facts(lots integer) LANGUAGE plpgsql AS $$
DECLARE
    arriving integer[] := ARRAY(SELECT nextval('reserve.next_lot') FROM generate_series(1, lots));
    fact record;
BEGIN
    FOR fact IN TABLE reserve.facts LOOP
        EXECUTE format('DELETE FROM %I WHERE 999 - lot(%s) = ANY ($1)', fact.name, fact.dealt_by) USING arriving;
        EXECUTE format('INSERT INTO %1$I SELECT * FROM reserve.%1$I WHERE lot(%2$s) = ANY ($1)', fact.name, fact.dealt_by)
            USING arriving;
    END LOOP;
END $$;

-- Five rows, drawn at random, take the values that other rows have in some columns.
CREATE PROCEDURE change_dimension(name text, key text, columns text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('UPDATE %1$I changed SET (%3$s) = (SELECT %3$s FROM %1$I WHERE %2$I = (changed.%2$I + 1) / 2)'
                   ' WHERE %2$I = ANY (ARRAY(SELECT %2$I FROM %1$I WHERE %2$I > 1 ORDER BY random() LIMIT 5))',
                   name, key, columns);
END $$;

CREATE PROCEDURE change_dimensions() LANGUAGE plpgsql AS $$
BEGIN
    CALL change_dimension('customer', 'c_customer_sk', 'c_current_addr_sk, c_current_cdemo_sk, c_current_hdemo_sk, c_last_name');
    CALL change_dimension('customer_address', 'ca_address_sk', 'ca_city, ca_county, ca_gmt_offset, ca_state, ca_zip');
    CALL change_dimension('customer_demographics', 'cd_demo_sk', 'cd_education_status, cd_marital_status');
    CALL change_dimension('household_demographics', 'hd_demo_sk', 'hd_buy_potential, hd_dep_count, hd_vehicle_count');
    CALL change_dimension('item', 'i_item_sk',
                          'i_brand, i_brand_id, i_category, i_class, i_color, i_current_price, i_manager_id, i_manufact_id');
END $$;

-- A dimension's key is its first column.
SELECT format('ALTER TABLE %I ADD PRIMARY KEY (%s)', table_name, coalesce(key, column_name::text))
FROM information_schema.columns LEFT JOIN reserve.facts ON name = table_name
WHERE table_schema = 'tpcds' AND ordinal_position = 1
ORDER BY table_name \gexec

-- Every column that refers to another table has an index, unless it leads the key.
SELECT format('CREATE INDEX ON %I (%I)', table_name, column_name)
FROM information_schema.columns LEFT JOIN reserve.facts ON name = table_name
WHERE table_schema = 'tpcds' AND column_name ~ '_(sk|order_number|ticket_number)$'
  AND CASE WHEN key IS NULL THEN ordinal_position > 1 ELSE column_name <> split_part(key, ',', 1) END
ORDER BY table_name, ordinal_position \gexec
