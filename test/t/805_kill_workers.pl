# Processes that are ended at random points under load lose nothing and double nothing.
use strict;
use warnings;

use Dlt::Pipelines;
use Test::More;
use Time::HiRes qw(usleep);

my $seed = $ENV{SEED} // 1;
my $node = Dlt::Pipelines->launch_preloaded('kill', 'restart_after_crash = on');
my $latest = 'SELECT DISTINCT ON (key) * FROM events ORDER BY key, id DESC';

srand $seed;
note "seed $seed";
$node->sql(<<~'SQL');
	CREATE TABLE events (id serial, key int, amount int);
	CREATE FUNCTION slowly(id int) RETURNS boolean LANGUAGE sql VOLATILE
	    RETURN CASE WHEN id % 100 = 0 THEN pg_sleep(0.01) IS NOT NULL ELSE true END;
	SELECT dlt.create_streaming_table('bronze.events', 'SELECT * FROM STREAM(public.events) WHERE slowly(id)');
	SELECT dlt.apply_changes('silver.latest', 'bronze.events', '{key}', 'id');
	SELECT dlt.create_materialized_view('gold.sums', 'SELECT key % 7 AS part, sum(amount) FROM silver.latest GROUP BY 1');
	SELECT dlt.create_materialized_view('gold.counts', 'SELECT key, count(*) FROM bronze.events GROUP BY 1');
	SELECT dlt.create_pipeline('gold', mode => 'continuous');
	SELECT dlt.start('gold');
	SQL

# Write until a process of that type exists, and return its id a random moment after the last write.
sub find_under_load
{
	my ($type) = @_;
	my $pid;

	$node->wait_until(
		"there is a $type",
		sub {
			my $insert = 'INSERT INTO events (key, amount) SELECT i * 37 % 500, i FROM generate_series(1, %d) i;';

			$pid = $node->sql(join('', map { sprintf $insert, rand 300 } 1 .. 5)
				  . "SELECT min(pid) FROM pg_stat_activity WHERE backend_type = '$type'");
		});
	usleep(rand 80_000);
	return $pid;
}

for my $round (1 .. 40)
{
	my $pid = find_under_load($round % 8 == 0 ? 'dlt scheduler' : 'dlt worker');
	my $log_size = -s $node->logfile;

	if ($round % 13 != 0)
	{
		$node->sql("SELECT pg_terminate_backend($pid)");
	}
	elsif (kill 'KILL', $pid)
	{
		$node->wait_for_log(qr/ready to accept connections/, $log_size);
	}
}

$node->comes_to_hold('bronze.events', 'TABLE events', 'each row arrives once');
$node->comes_to_hold('silver.latest', $latest, 'each key has its latest');
$node->comes_to_hold('gold.sums', "SELECT key % 7, sum(amount) FROM ($latest) l GROUP BY 1", 'the sums are right');
$node->comes_to_hold('gold.counts', 'SELECT key, count(*) FROM events GROUP BY 1', 'and so are the counts');
is($node->sql('SELECT state FROM dlt.updates'), 'running', 'the update has outlived it all');
is($node->sql(q{SELECT count(*) FROM dlt.event_log WHERE level = 'error'}), 0, 'and nothing counted as a failure');

done_testing();
