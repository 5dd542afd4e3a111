# Prepared transactions, as writers and as refreshes, also across a restart and a crash.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Orders qw(copy_stream holds_orders new_orders orders_table totals_view);
use Test::More;

my $table = 'public.orders';
my $node = Dlt::Node->launch('prepared', 'max_prepared_transactions = 2');
my %changed = ("${table}_totals" => 'incremental', "${table}_copy" => 'append');
my %unchanged = map { ($_ => 'none') } keys %changed;
my $last_id = 0;

sub more_orders
{
	my ($count) = @_;

	$last_id += $count;
	return new_orders($table, $last_id - $count + 1, $last_id);
}

sub prepare
{
	my ($script) = @_;

	$node->sql("BEGIN; $script PREPARE TRANSACTION 'pending'");
	return;
}

$node->sql(orders_table($table) . more_orders(10));

prepare(more_orders(10));
$node->fails(
	"SET lock_timeout = '100ms';" . totals_view($table),
	qr/ERROR:  55P03/,
	'a definition waits for a prepared writer');
$node->sql("COMMIT PREPARED 'pending';" . totals_view($table) . copy_stream($table));
$node->refresh('*');
holds_orders($node, $table, 'first build');

my %interruptions = (
	'no restart' => sub { },
	'a restart' => sub { $node->restart },
	'a crash' => sub { $node->stop('immediate'); $node->start });

for my $interruption (sort keys %interruptions)
{
	for my $ending (qw(COMMIT ROLLBACK))
	{
		my $commits = $ending eq 'COMMIT';

		subtest "a prepared writer, $interruption, $ending" => sub {
			prepare(more_orders(3000)
				  . 'SAVEPOINT s;'
				  . more_orders(5)
				  . 'ROLLBACK TO s;'
				  . more_orders(5));
			$node->sql(more_orders(10));
			is_deeply($node->refresh('*'), \%changed, 'a later writer is read first');
			is($node->logged_batches, 0, 'and its batch is cleaned up');
			holds_orders($node, $table, 'while prepared');

			$interruptions{$interruption}->();
			$node->sql("$ending PREPARED 'pending'");
			is_deeply($node->refresh('*'), $commits ? \%changed : \%unchanged, 'methods');
			holds_orders($node, $table, 'afterwards');
		};

		subtest "a prepared refresh, $interruption, $ending" => sub {
			$node->sql(more_orders(10));
			prepare('SELECT FROM dlt.refresh();');

			$interruptions{$interruption}->();
			$node->fails(
				"SET lock_timeout = '100ms'; SELECT FROM dlt.refresh()",
				qr/ERROR:  55P03/,
				'another refresh waits for it');
			$node->sql("$ending PREPARED 'pending'");
			is_deeply($node->refresh('*'), $commits ? \%unchanged : \%changed, 'methods');
			holds_orders($node, $table, 'afterwards');
		};
	}
}
is($node->logged_batches, 0, 'the log ends empty');

done_testing();
