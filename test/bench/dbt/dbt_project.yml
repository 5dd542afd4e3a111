# The peer of the benchmarks.  "+qNN" selects what it takes to answer that TPC-H query.
name: peer
profile: peer

flags:
  send_anonymous_usage_stats: false

models:
  peer:
    +materialized: table
