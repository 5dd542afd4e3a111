# Routine events and repeated errors push out no other error, purge or change.
use strict;
use warnings;

use Dlt::Node;
use Test::More;

my $node = Dlt::Node->launch('classes', 'dlt.max_events = 20');

sub events
{
	my ($condition) = @_;

	return $node->sql("SELECT count(*) FROM dlt.event_log WHERE $condition");
}

# Fail to refresh the dataset, and wait until that is on record.
sub fail_to_refresh
{
	my ($dataset) = @_;
	my $before = $node->sql('SELECT max(event_id) FROM dlt.event_log');

	$node->psql('postgres', "SELECT dlt.refresh('$dataset')", stderr => \my $error);
	$node->wait_until('the failure is on record',
		"SELECT count(*) > 0 FROM dlt.event_log WHERE level = 'error' AND event_id > $before");
	return;
}

$node->sql(<<~'SQL');
	CREATE TABLE t (n int);
	CREATE TABLE zero AS SELECT 0 AS n;
	SELECT dlt.create_streaming_table('copy', 'SELECT * FROM STREAM(t)');
	SELECT dlt.create_materialized_view('once', 'SELECT 1 / n AS x FROM zero');
	SELECT dlt.create_materialized_view('always', 'SELECT ln(n) FROM zero');
	INSERT INTO t VALUES (0);
	SELECT FROM dlt.refresh('copy');
	SELECT dlt.purge('copy', 'n = 0');
	SQL
fail_to_refresh('once');
$node->sql(q{UPDATE zero SET n = 1; SELECT FROM dlt.refresh('once'); UPDATE zero SET n = 0});
fail_to_refresh('always') for 1 .. 30;
$node->sql(<<~'SQL');
	DO $$
	BEGIN
	    FOR i IN 1 .. 100 LOOP
	        INSERT INTO t VALUES (i);
	        PERFORM dlt.refresh('copy');
	        COMMIT;
	    END LOOP;
	END $$
	SQL

is(events(q{event = 'created'}), 3, 'definitions stay');
is(events(q{event = 'purged'}), 1, 'the purge stays');
is(events(q{event = 'failed' AND dataset = 'public.once'}), 1, 'an error that is over stays');
like(events(q{event = 'refreshed'}), qr/^2[0-2]$/, 'routine events keep to the limit');
like(events(q{event = 'failed' AND dataset = 'public.always'}), qr/^2[1-3]$/, 'and so do repeats of an error');
is($node->sql(q{SELECT count(*) FROM dlt.updates WHERE state = 'completed'}), 20, 'and completed updates');
is( $node->sql(q{SELECT count(*) FROM dlt.updates WHERE state = 'failed'}),
	events(q{event = 'failed'}),
	'a failed update lasts as long as its error');

# The restart leaves only the catalog to tell of the failure.
$node->restart;
$node->sql(q{SET dlt.event_retention = 0; SELECT FROM dlt.refresh('copy')});
is($node->sql('SELECT dataset, event FROM dlt.event_log'),
	'public.always|failed', 'all events expire but the error that still stands');
is($node->sql(q{SELECT state, last_error FROM dlt.datasets WHERE dataset = 'public.always'}),
	'failed|cannot take logarithm of zero', 'so the dataset is still failed');

done_testing();
