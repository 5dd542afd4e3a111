# The peer of the tpch benchmark.  "+qNN" selects what it takes to answer that query.
name: peer
profile: peer

flags:
  send_anonymous_usage_stats: false

models:
  peer:
    +materialized: table
