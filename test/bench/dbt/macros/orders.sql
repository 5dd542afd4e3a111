{#
  With no change log, a model has to infer what changed.  These are right while whole orders
  arrive with rising keys and any whole orders go.  They miss updates, and changes to other tables.
#}

{# The newest order is looked up first, so that the planner sees how few come after it. #}
{% macro only_new_orders() %}
  {% if execute and is_incremental() %}
    {% set newest = run_query('select coalesce(max(order_key), 0) from ' ~ this).rows[0][0] %}
    and o_orderkey > {{ newest }} and l_orderkey > {{ newest }}
  {% endif %}
{% endmacro %}

{% macro delete_vanished_orders() %}
  {% if is_incremental() %}
    delete from {{ this }}
    where not exists (select from {{ source('tpch', 'orders') }} where o_orderkey = order_key)
  {% endif %}
{% endmacro %}
