-- The next morning in the shop.

INSERT INTO shop.order_lines (ordered_at, country, customer_id, product_id, quantity, unit_price)
VALUES ('2025-03-06 09:00', 'Spain',    17, 1,  2, 24.00),
       ('2025-03-06 09:05', 'France',   52, 7, 10, 15.00),  -- a new country, and a new product
       ('2025-03-06 09:10', 'Spain',    17, 1, -1, 24.00),  -- a cancellation
       ('2025-03-06 09:15', 'Portugal', 88, 2,  4,  0.00)   -- no price
;

INSERT INTO shop.product_events
VALUES (7, 'Trowel',   'Garden',  'I', '2025-03-06 08:00'),  -- new
       (2, 'Tall mug', 'Kitchen', 'U', '2025-03-06 08:00'),  -- renamed
       (6, NULL,       NULL,      'D', '2025-03-06 08:00'),  -- withdrawn
       (5, 'Jotter',   'Office',  'U', '2025-03-01 12:00')   -- late: older than what we have
;
