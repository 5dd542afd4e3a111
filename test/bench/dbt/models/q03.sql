select order_key, revenue, ordered_on, priority
from {{ ref('unshipped_orders') }}
order by revenue desc, ordered_on, order_key
limit 10
