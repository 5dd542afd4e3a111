# A continuous pipeline of three layers, over a table of orders.

package Bench::Continuous;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(start_pipeline catch_up stop_pipeline);

sub start_pipeline
{
	my ($db) = @_;

	$db->query(<<~'SQL');
		SET client_min_messages = error;
		CREATE TABLE orders (id serial, amount numeric DEFAULT 2.5, at timestamptz DEFAULT clock_timestamp());
		INSERT INTO orders SELECT FROM generate_series(1, 1000);
		SELECT dlt.create_streaming_table('bronze.orders', 'SELECT * FROM STREAM(public.orders)', pipeline => 'live');
		SELECT dlt.apply_changes('silver.orders', 'bronze.orders', '{id}', 'at', pipeline => 'live');
		SELECT dlt.create_materialized_view('gold.stores', pipeline => 'live',
		    query => 'SELECT id % 20 AS store, count(*), sum(amount) FROM silver.orders GROUP BY 1');
		SELECT dlt.create_pipeline('live', mode => 'continuous');
		SELECT dlt.start('live')
		SQL
	return catch_up($db);
}

sub catch_up
{
	my ($db) = @_;

	for (1 .. 600)
	{
		return if $db->query('SELECT sum(count) = (SELECT count(*) FROM orders) FROM gold.stores') eq 't';
		$db->query('SELECT pg_sleep(0.1)');
	}
	die "gold has not caught up\n";
}

sub stop_pipeline
{
	my ($db) = @_;

	catch_up($db);
	return $db->query(q{SELECT dlt.stop('live')});
}

1;
