# Past dlt.max_log_size, an idle view gives up its backlog.  A stream never does.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Orders qw(copy_stream holds_orders new_orders orders_table totals_query totals_view);
use Test::More;

my $node = Dlt::Node->launch('cap', 'dlt.max_log_size = 128kB');
my $view = 'public.orders_totals';

my %loads = (
	'many commits' => join('', map { new_orders('orders', $_, $_) } 2 .. 6000),
	'large commits' =>
	  join('', map { new_orders('orders', $_ * 10_000, $_ * 10_000 + 9999) } 1 .. 30));

# Define readers in a new database, and leave them one batch behind.  Return a query that tells
# whether that batch is still in the log.
sub fall_behind
{
	my ($database, $readers) = @_;

	$node->use_new_database($database);
	$node->sql(
		'CREATE EXTENSION dlt;' . orders_table('orders') . $readers . 'SELECT FROM dlt.refresh()');

	my $writer = $node->sql(new_orders('orders', 1, 1) . 'SELECT xmin FROM orders');
	my ($log) = $node->logs;

	return "SELECT EXISTS (SELECT FROM $log WHERE xmin = '$writer')";
}

for my $load (sort keys %loads)
{
	subtest "a view behind $load" => sub {
		my $is_logged = fall_behind($load, totals_view('orders'));

		is($node->sql($is_logged), 't', 'a small backlog is kept');
		$node->sql($loads{$load});
		$node->wait_until('the backlog is dropped', "SELECT NOT ($is_logged)");

		like($node->sql('SELECT method, reason FROM dlt.refresh()'),
			qr/^full[|]./, 'it is rebuilt, with a reason');
		$node->holds($view, totals_query('orders'), 'it equals its query');
		is($node->logged_batches, 0, 'the log is empty');

		$node->sql('DELETE FROM orders WHERE id = 1');
		is($node->refresh($view)->{$view}, 'incremental', 'then it is incremental again');
		$node->holds($view, totals_query('orders'), 'and still equals its query');
	};
}

subtest 'a stream beside the view' => sub {
	my $is_logged = fall_behind('stream', totals_view('orders') . copy_stream('orders'));

	$node->sql($loads{'many commits'});
	$node->wait_until('the backlog is reported', <<~'SQL');
		SELECT EXISTS (SELECT FROM dlt.event_log
		               WHERE (dataset, level, event) = ('public.orders_copy', 'warning', 'backlog'))
		SQL
	is($node->sql($is_logged), 't', 'the backlog is kept');
	is($node->refresh('*')->{'public.orders_copy'}, 'append', 'the stream reads on');
	holds_orders($node, 'orders', 'afterwards');
	is($node->logged_batches, 0, 'the log is empty');
};

subtest 'a sink' => sub {
	fall_behind('sink', totals_view('orders'));
	$node->sql(<<~'SQL');
		CREATE SERVER broker FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '127.0.0.1:1');
		SELECT dlt.create_kafka_sink('outbound', 'orders', server => 'broker', topic => 'orders', keys => '{id}');
		SQL
	$node->sql($loads{'many commits'});
	$node->wait_until('the backlog is noticed',
		q{SELECT EXISTS (SELECT FROM dlt.event_log WHERE dataset = 'public.outbound' AND level = 'warning')});
	is($node->sql(q{SELECT DISTINCT event FROM dlt.event_log WHERE dataset = 'public.outbound' AND level = 'warning'}),
		'backlog', 'it is reported, and kept');
};

done_testing();
