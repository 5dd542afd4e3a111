# The soak test's sources and datasets.
#
# bronze, silver, gold and edge are continuous pipelines, "timed" has a schedule, and "manual" is
# refreshed by a client.
package Dlt::Soak::Schema;

use strict;
use warnings;

use Dlt::Ingest qw(stream);
use Dlt::Sql qw(define_stream define_view literal);

sub continuous_pipelines { return qw(bronze silver gold edge); }
sub stores { return 0 .. 2; }

# The wide column of an order, which follows from its id.
sub note_sql { return 'repeat(md5(id::text), 8)'; }

# No DDL rebuilds the views over silver and bronze, so an error in one of them stays to be found.
sub views
{
	return (
		'gold.revenue' => 'SELECT c.city, count(*), sum(o.amount) FROM silver.orders o '
		  . 'LEFT JOIN silver.customers c ON c.id = o.customer GROUP BY 1',
		'gold.branches' => 'SELECT branch, count(*), sum(balance), min(balance), max(balance) FROM silver.accounts GROUP BY 1',
		'gold.sensors' => 'SELECT sensor, count(DISTINCT value) AS kinds, avg(value) FROM bronze.readings GROUP BY 1',
		'gold.traffic' => 'SELECT id % 20 AS part, count(*), sum(id) FROM bronze.messages GROUP BY 1',
		'gold.stays' => 'SELECT city, count(*), count(__end_at) AS ended FROM silver.history GROUP BY 1',
		'gold.ranks' => 'SELECT id, rank() OVER (PARTITION BY branch ORDER BY balance) FROM silver.accounts',
		'gold.strangers' =>
		  'SELECT a.id FROM silver.accounts a WHERE NOT EXISTS (SELECT FROM silver.customers c WHERE c.id = a.id)',
		'gold.fees' => 'SELECT a.id, a.balance * r.rate AS fee FROM public.accounts a JOIN public.rates r USING (branch)',
		'timed.customers' => 'SELECT customer, count(*), sum(amount) FROM public.orders GROUP BY 1',
		'manual.branches' => 'SELECT branch, count(*), sum(balance), min(balance) FROM public.accounts GROUP BY 1',
		'manual.pairs' =>
		  'SELECT a.id, a.balance, b.balance AS next FROM public.accounts a LEFT JOIN public.accounts b ON b.id = a.id + 1');
}

my $SOURCES = <<~'SQL';
	CREATE TABLE receipts (client text PRIMARY KEY, number bigint);
	CREATE TABLE orders (region int, id bigint, customer int, amount int, note text) PARTITION BY LIST (region);
	CREATE TABLE home_orders PARTITION OF orders FOR VALUES IN (0);
	CREATE TABLE customer_events (id int, seq int, city text);
	CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance int);
	CREATE TABLE rates AS SELECT branch, 1 AS rate FROM generate_series(0, 2) branch;
	CREATE TABLE stores AS SELECT branch FROM rates;
	SQL

my $TABLES = <<~'SQL';
	SELECT dlt.create_streaming_table('bronze.orders', 'SELECT * FROM STREAM(orders, skip_changes => true)');
	SELECT dlt.create_streaming_table('silver.orders', 'SELECT * FROM STREAM(bronze.orders)');
	CREATE INDEX ON silver.orders (customer);

	SELECT dlt.create_streaming_table('bronze.readings', partition_by => 'sensor', query => $$
	    SELECT id, sensor, value FROM STREAM read_files('landing/readings', schema => 'id int, sensor int, value int')$$);
	SELECT dlt.expect_or_quarantine('bronze.readings', 'plausible', 'value >= 0');

	SELECT dlt.apply_changes(target, 'customer_events', '{id}', 'seq', apply_as_deletes => 'city IS NULL',
	                         except_column_list => '{seq}', stored_as_scd_type => type)
	FROM (VALUES ('silver.customers', 1), ('silver.history', 2)) t (target, type);
	SELECT dlt.apply_changes('silver.accounts', 'CHANGES(accounts)', '{id}', '_change_id',
	                         apply_as_deletes => $$_change_type = 'delete'$$, column_list => '{id,branch,balance}');

	SELECT dlt.create_demux('edge.feed', stores => 'SELECT branch FROM stores');
	SELECT dlt.add_route('edge.feed', 'silver.accounts', keys => '{id}', store_column => 'branch');
	SELECT dlt.add_route('edge.feed', 'silver.customers', keys => '{id}', shared => true);
	SELECT dlt.create_kafka_sink('to_stores', 'edge.feed', server => 'kafka', topic => 'store.{store}',
	                             topic_config => '{"segment.ms": 30000}');
	SQL

# Two flows share the topic's consumer.
sub kafka_tables
{
	my $from = stream('messages', schema => 'id int, note text');

	return define_stream('bronze.messages', "SELECT id, note FROM $from")
	  . sprintf "SELECT dlt.apply_changes('bronze.devices', %s, '{device}', 'id');\n",
	  literal("SELECT id % 100 AS device, id FROM $from");
}

sub create
{
	my ($node) = @_;
	my %views = views();

	$node->sql($SOURCES . $TABLES . kafka_tables() . join '', map { define_view($_, $views{$_}) } sort keys %views);
	$node->sql("SELECT dlt.create_pipeline('timed', schedule => '2 seconds')");
	$node->sql("SELECT dlt.create_pipeline('$_', mode => 'continuous'); SELECT dlt.start('$_')") for continuous_pipelines();
	return;
}

1;
