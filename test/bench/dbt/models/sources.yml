version: 2

sources:
  - name: tpch
    tables:
      - name: customer
      - name: lineitem
      - name: nation
      - name: orders
      - name: region
      - name: supplier
