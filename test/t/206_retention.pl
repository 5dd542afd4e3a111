# Refreshes remove the updates and events that are older than dlt.event_retention.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Orders qw(orders_table totals_view);
use Test::More;

my $node = Dlt::Node->launch('retention', 'dlt.event_retention = 3600');
my $refreshes = <<~'SQL' x 20;
	INSERT INTO orders SELECT count(*), 1, 1, '' FROM orders;
	SELECT FROM dlt.refresh();
	SQL

# Make all that is on record older, and return the id of the last update.
sub age_by
{
	my ($interval) = @_;

	return $node->sql(<<~"SQL");
		UPDATE dlt_internal.event SET at = at - interval '$interval';
		UPDATE dlt_internal.update
		SET started_at = started_at - interval '$interval', finished_at = finished_at - interval '$interval';
		SELECT max(update_id) FROM dlt.updates;
		SQL
}

sub on_record
{
	my ($condition) = @_;

	return $node->sql(<<~"SQL");
		SELECT (SELECT count(*) FROM dlt.updates WHERE $condition),
		       (SELECT count(DISTINCT update_id) FROM dlt.event_log WHERE $condition)
		SQL
}

$node->sql(orders_table('orders') . totals_view('orders') . $refreshes);
my $old = age_by('20 minutes');
$node->sql($refreshes);
is(on_record('true'), '40|40', 'each refresh is on record');

my $young = age_by('50 minutes');
$node->wait_until('the old records are removed',
	sub { $node->sql($refreshes); on_record("update_id <= $old") eq '0|0' });
is(on_record("update_id <= $young"), '20|20', 'records of 70 minutes go, and those of 50 stay');

done_testing();
