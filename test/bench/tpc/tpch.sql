-- Keys, indexes and change sets for the tables of TPC-H.
--
-- The newest 2% of the orders are held back in the schema "reserve", and arrive from there.  An order
-- that is deleted joins the reserve under a higher key, so the reserve never runs out.

-- At the smallest scales, dbgen can give a part the same supplier twice.
DELETE FROM partsupp later USING partsupp earlier
WHERE (later.ps_partkey, later.ps_suppkey) = (earlier.ps_partkey, earlier.ps_suppkey) AND later.ctid > earlier.ctid;

ALTER TABLE region ADD PRIMARY KEY (r_regionkey);
ALTER TABLE nation ADD PRIMARY KEY (n_nationkey);
ALTER TABLE part ADD PRIMARY KEY (p_partkey);
ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey);
ALTER TABLE partsupp ADD PRIMARY KEY (ps_partkey, ps_suppkey);
ALTER TABLE customer ADD PRIMARY KEY (c_custkey);
ALTER TABLE orders ADD PRIMARY KEY (o_orderkey);
ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber);

CREATE SCHEMA reserve;
CREATE TABLE reserve.orders (LIKE orders INCLUDING INDEXES);
CREATE TABLE reserve.lineitem (LIKE lineitem INCLUDING INDEXES);
CREATE TABLE reserve.span AS SELECT max(o_orderkey) AS width FROM orders;

-- Move orders and their line items to the reserve.  By default their keys are shifted past all others.
CREATE PROCEDURE remove_orders(keys bigint[], shift bigint DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    shift := coalesce(shift, (SELECT width FROM reserve.span));
    WITH gone AS (DELETE FROM lineitem WHERE l_orderkey = ANY (keys) RETURNING *)
    INSERT INTO reserve.lineitem
    SELECT l_orderkey + shift, l_partkey, l_suppkey, l_linenumber, l_quantity, l_extendedprice, l_discount, l_tax,
           l_returnflag, l_linestatus, l_shipdate, l_commitdate, l_receiptdate, l_shipinstruct, l_shipmode, l_comment
    FROM gone;
    WITH gone AS (DELETE FROM orders WHERE o_orderkey = ANY (keys) RETURNING *)
    INSERT INTO reserve.orders
    SELECT o_orderkey + shift, o_custkey, o_orderstatus, o_totalprice, o_orderdate, o_orderpriority, o_clerk,
           o_shippriority, o_comment
    FROM gone;
END $$;

CREATE PROCEDURE admit_orders(how_many integer) LANGUAGE plpgsql AS $$
DECLARE
    last_key bigint := (SELECT max(o_orderkey)
                        FROM (SELECT o_orderkey FROM reserve.orders ORDER BY 1 LIMIT how_many) next_orders);
BEGIN
    WITH arriving AS (DELETE FROM reserve.orders WHERE o_orderkey <= last_key RETURNING *)
    INSERT INTO orders SELECT * FROM arriving ORDER BY o_orderkey;
    WITH arriving AS (DELETE FROM reserve.lineitem WHERE l_orderkey <= last_key RETURNING *)
    INSERT INTO lineitem SELECT * FROM arriving ORDER BY l_orderkey, l_linenumber;
END $$;

-- The oldest orders go, and as many new ones arrive.
CREATE PROCEDURE replace_oldest(how_many integer) LANGUAGE plpgsql AS $$
DECLARE
    oldest bigint[] := ARRAY(SELECT o_orderkey FROM orders ORDER BY 1 LIMIT how_many);
BEGIN
    CALL remove_orders(oldest);
    CALL admit_orders(how_many);
END $$;

-- Orders are drawn from the whole table.  Half of them get another customer and price, and their
-- line items other quantities, prices and dates.  The other half go, and as many new ones arrive.
CREATE PROCEDURE change_scattered(how_many integer) LANGUAGE plpgsql AS $$
DECLARE
    drawn bigint[] := ARRAY(SELECT o_orderkey FROM orders ORDER BY random() LIMIT how_many);
    edited bigint[] := drawn[:how_many / 2];
    removed bigint[] := drawn[how_many / 2 + 1:];
    customers integer := (SELECT max(c_custkey) FROM customer);
BEGIN
    -- A customer whose key is a multiple of three never orders.
    UPDATE orders SET o_custkey = 1 + 3 * floor(random() * (customers / 3)), o_totalprice = o_totalprice + 10
    WHERE o_orderkey = ANY (edited);
    UPDATE lineitem
    SET l_quantity = 1 + floor(random() * 50), l_extendedprice = l_extendedprice + 10, l_receiptdate = l_receiptdate + 1
    WHERE l_orderkey = ANY (edited);
    CALL remove_orders(removed);
    CALL admit_orders(cardinality(removed));
END $$;

-- Update one row in so many of the other large tables, in columns that queries join and filter by.
CREATE PROCEDURE change_dimensions(one_in integer) LANGUAGE plpgsql AS $$
DECLARE
    remainder integer := floor(random() * one_in);
BEGIN
    UPDATE customer SET c_nationkey = floor(random() * 25), c_acctbal = c_acctbal + 100 WHERE c_custkey % one_in = remainder;
    UPDATE supplier SET s_nationkey = floor(random() * 25) WHERE s_suppkey % one_in = remainder;
    UPDATE part SET p_size = 1 + floor(random() * 50), p_brand = 'Brand#' || 11 + floor(random() * 5)
    WHERE p_partkey % one_in = remainder;
    UPDATE partsupp SET ps_availqty = 1 + floor(random() * 9999), ps_supplycost = 1 + random() * 999
    WHERE ps_partkey % one_in = remainder;
END $$;

DO $$
DECLARE
    newest bigint[] := ARRAY(SELECT o_orderkey FROM orders ORDER BY 1 DESC LIMIT (SELECT count(*) / 50 FROM orders));
BEGIN
    CALL remove_orders(newest, shift => 0);
END $$;

CREATE INDEX ON partsupp (ps_suppkey);
CREATE INDEX ON orders (o_custkey);
CREATE INDEX ON lineitem (l_suppkey);
CREATE INDEX ON lineitem (l_partkey, l_suppkey);
