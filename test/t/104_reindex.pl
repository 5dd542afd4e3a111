# A change log is reindexed concurrently while its source is written.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Orders qw(copy_stream holds_orders new_orders orders_table totals_view);
use Test::More;

my $table = 'public.orders';
my $node = Dlt::Node->launch('reindex');

$node->sql(orders_table($table) . totals_view($table) . copy_stream($table));
$node->refresh('*');

my ($log) = $node->logs;
my $other = $node->background_psql('postgres');
my $keeper = $node->background_psql('postgres');

# An old snapshot holds the command up after it has validated the new index.
$other->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$keeper->query_until(qr/started/, "\\echo started\nREINDEX TABLE CONCURRENTLY $log;\n");
$node->wait_until('the new index is validated',
	q{SELECT count(*) = 1 FROM pg_stat_progress_create_index WHERE phase ~ 'old snapshots'});
$node->sql(new_orders($table, 1, 10));
$other->query_safe('COMMIT');
$keeper->query_safe('SELECT 1');
$node->sql(new_orders($table, 11, 20));
$node->refresh('*');
holds_orders($node, $table, 'written during the rebuild');

$other->query_safe('BEGIN;' . new_orders($table, 21, 30));
$node->sql("REINDEX TABLE CONCURRENTLY $log");
$other->query_safe('COMMIT');
$node->refresh('*');
holds_orders($node, $table, 'buffered across the rebuild');

$other->quit;
$keeper->quit;
done_testing();
