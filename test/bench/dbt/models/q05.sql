select nation, sum(revenue) as revenue
from {{ ref('local_orders') }}
group by 1
