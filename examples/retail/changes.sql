-- The next morning in the shop.

-- Someone saves its orders from a spreadsheet: with a title, semicolons and months by name.  There
-- is a new country, a new product, a cancellation, and a line with no price.
\set file :landing '/2025-03-06.csv'
\out :file
\qecho 'Orders of 6 March'
\qecho 'Line ID;Country;Ordered At;Customer ID;Product ID;Quantity;Unit Price'
\qecho '30001;Spain;6 mar 2025 09:00;17;1;2;24.00'
\qecho '30002;France;6 mar 2025 09:05;52;7;10;15.00'
\qecho '30003;Spain;6 mar 2025 09:10;17;1;-1;24.00'
\qecho '30004;Portugal;6 mar 2025 09:15;88;2;4;0.00'
\out
\! cat "$LANDING/2025-03-06.csv"; echo

INSERT INTO shop.product_events
VALUES (7, 'Trowel',   'Garden',  'I', '2025-03-06 08:00'),  -- new
       (2, 'Tall mug', 'Kitchen', 'U', '2025-03-06 08:00'),  -- renamed
       (6, NULL,       NULL,      'D', '2025-03-06 08:00'),  -- withdrawn
       (5, 'Jotter',   'Office',  'U', '2025-03-01 12:00')   -- late: older than what we have
;
