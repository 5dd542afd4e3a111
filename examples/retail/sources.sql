-- Three days of a shop's made-up trade: a table of changes to its products, and a file of order
-- lines for each day in the folder :landing.  Whatever writes those knows nothing of the pipeline.

CREATE SCHEMA shop;

-- Changes to the catalogue, as a change-data-capture tool delivers them: not always in order.
CREATE TABLE shop.product_events (
    product_id integer,
    name text,
    category text,
    op text,                            -- I, U or D
    changed_at timestamp
);

INSERT INTO shop.product_events VALUES
    (1, 'Teapot',   'Kitchen', 'I', '2025-03-01 08:00'),
    (2, 'Mug',      'Kitchen', 'I', '2025-03-01 08:00'),
    (3, 'Lantern',  'Garden',  'I', '2025-03-01 08:00'),
    (4, 'Doormat',  'Garden',  'I', '2025-03-01 08:00'),
    (5, 'Notebok',  'Office',  'I', '2025-03-01 08:00'),
    (6, 'Calendar', 'Office',  'I', '2025-03-01 08:00'),
    (5, 'Notebook', 'Office',  'U', '2025-03-02 09:30');

-- With the faults of real data: cancellations, lines with no price, and unknown customers.
CREATE TEMPORARY TABLE till (line_id, ordered_at, country, customer_id, product_id, quantity, unit_price) AS
SELECT i,
       timestamp '2025-03-03' + (i - 1) * 864 / 100 * interval '1 second',
       (ARRAY['Portugal', 'Spain', 'Spain', 'Spain', 'Portugal', 'Spain', 'Spain'])[1 + i % 7],
       CASE WHEN i % 23 <> 0 THEN 1 + i * 37 % 900 END,
       1 + i % 6,
       CASE WHEN i % 101 = 0 THEN -1 ELSE 1 + i * i % 11 % 4 END,
       CASE WHEN i % 14000 <> 0 THEN (ARRAY[24.00, 6.50, 18.90, 12.00, 3.25, 9.99])[1 + i % 6] END
FROM generate_series(1, 30000) i;

\set file :landing '/2025-03-03.csv'
SELECT * FROM till WHERE ordered_at::date = '2025-03-03' \g (format=csv) :file
\set file :landing '/2025-03-04.csv'
SELECT * FROM till WHERE ordered_at::date = '2025-03-04' \g (format=csv) :file
\set file :landing '/2025-03-05.csv'
SELECT * FROM till WHERE ordered_at::date = '2025-03-05' \g (format=csv) :file

CREATE SERVER landing FOREIGN DATA WRAPPER dlt_files OPTIONS (path :'landing');
ANALYZE shop.product_events;
