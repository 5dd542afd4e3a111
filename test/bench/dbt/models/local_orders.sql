{{ config(
    materialized="incremental",
    incremental_strategy="append",
    indexes=[{"columns": ["order_key"]}],
    pre_hook="{{ delete_vanished_orders() }}") }}

select o_orderkey as order_key, n_name as nation, sum(l_extendedprice * (1 - l_discount)) as revenue
from {{ source('tpch', 'orders') }}
join {{ source('tpch', 'customer') }} on c_custkey = o_custkey
join {{ source('tpch', 'lineitem') }} on l_orderkey = o_orderkey
join {{ source('tpch', 'supplier') }} on s_suppkey = l_suppkey and s_nationkey = c_nationkey
join {{ source('tpch', 'nation') }} on n_nationkey = s_nationkey
join {{ source('tpch', 'region') }} on r_regionkey = n_regionkey
where r_name = 'ASIA' and o_orderdate >= '1994-01-01' and o_orderdate < '1995-01-01'
{{ only_new_orders() }}
group by 1, 2
