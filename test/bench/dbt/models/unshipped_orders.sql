{{ config(
    materialized="incremental",
    incremental_strategy="append",
    indexes=[{"columns": ["order_key"]}],
    pre_hook="{{ delete_vanished_orders() }}") }}

select o_orderkey as order_key, o_orderdate as ordered_on, o_shippriority as priority,
       sum(l_extendedprice * (1 - l_discount)) as revenue
from {{ source('tpch', 'orders') }}
join {{ source('tpch', 'customer') }} on c_custkey = o_custkey
join {{ source('tpch', 'lineitem') }} on l_orderkey = o_orderkey
where c_mktsegment = 'BUILDING' and o_orderdate < '1995-03-15' and l_shipdate > '1995-03-15'
{{ only_new_orders() }}
group by 1, 2, 3
