# Schedules: when they are due, and what happens to the times that are missed.
use strict;
use warnings;

use Dlt::Pipelines;
use Test::More;

my $node = Dlt::Pipelines->launch_preloaded('schedules');
my %conditions = (
	'* * * * *' => 'true',
	'*/15 6-22 * * mon-fri' => 'minute % 15 = 0 AND hour BETWEEN 6 AND 22 AND weekday BETWEEN 1 AND 5',
	'30 4 1,15 * *' => 'minute = 30 AND hour = 4 AND day IN (1, 15)',
	'0 12 13 * 5' => 'minute = 0 AND hour = 12 AND (day = 13 OR weekday = 5)',
	'5/20 * * * 7' => 'minute % 20 = 5 AND weekday = 0',
	'10-40/10 23 * * SAT-SUN' => 'minute IN (10, 20, 30, 40) AND hour = 23 AND weekday IN (6, 0)');

# No time that fits may lie between now and the next run.
for my $schedule (sort keys %conditions)
{
	is($node->sql(<<~"SQL"), "\nt", "the next run of $schedule");
		SET timezone = 'Asia/Kathmandu';
		BEGIN;
		SELECT dlt.create_pipeline('cron', schedule => '$schedule');
		SELECT coalesce(bool_and(at = next_run_at), false) AND min(next_run_at) > now()
		FROM dlt.pipelines,
		     generate_series(least(date_trunc('minute', clock_timestamp()) + '1 min', next_run_at),
		                     next_run_at, '1 min') at,
		     LATERAL (SELECT extract(minute FROM at), extract(hour FROM at), extract(day FROM at),
		                     extract(dow FROM at)) fields (minute, hour, day, weekday)
		WHERE $conditions{$schedule};
		ROLLBACK;
		SQL
}

$node->use_new_database('second');
$node->sql('CREATE EXTENSION dlt');
$node->create_gate;
$node->sql(<<~'SQL');
	CREATE TABLE source AS SELECT 1 AS id;
	SELECT dlt.create_streaming_table('gold.rows', 'SELECT * FROM STREAM(public.source) WHERE gate()');
	SELECT dlt.create_pipeline('gold', schedule => '1 second');
	SQL
$node->comes_to_hold('gold.rows', 'TABLE source', 'a schedule needs no start');

$node->set_gate('closed');
$node->sql('INSERT INTO source VALUES (2)');
$node->wait_until('two times have been missed', q{SELECT next_run_at < now() - interval '2 s' FROM dlt.pipelines});
is($node->sql(q{SELECT count(*) FROM dlt.updates WHERE finished_at IS NULL}), 1, 'runs do not pile up');
$node->set_gate('open');
$node->comes_to_hold('gold.rows', 'TABLE source', 'it goes on');

$node->sql(q{SELECT dlt.create_pipeline('gold', schedule => '1 hour')});
$node->wait_for_no_workers;
pass('no slot is taken between runs');

# This is how the catalog looks after a day of downtime.
my $last = $node->sql(<<~'SQL');
	INSERT INTO source VALUES (3);
	UPDATE dlt_internal.pipeline SET next_run_at = now() - interval '1 day';
	SELECT max(update_id) FROM dlt.updates;
	SQL
$node->restart;
$node->comes_to_hold('gold.rows', 'TABLE source', 'the launcher finds the database after a restart');
$node->wait_for_no_workers;
is($node->sql("SELECT count(*) FROM dlt.updates WHERE update_id > $last"), 1, 'one run makes up for a day');

$node->sql(q{INSERT INTO source VALUES (4); SELECT dlt.create_pipeline('gold', schedule => '7 seconds')});
$node->comes_to_hold('gold.rows', 'TABLE source', 'the launcher starts a scheduler when a run is due');

# Beside the launcher there are two slots: one scheduler and its worker, or two schedulers that are stuck.
$node->append_conf('postgresql.conf', "max_worker_processes = 3\nmax_logical_replication_workers = 0");
my @databases = map { "crowd_$_" } 1 .. 3;

for my $database (@databases)
{
	$node->use_new_database($database);
	$node->sql(<<~'SQL');
		CREATE EXTENSION dlt;
		CREATE TABLE source (id int);
		SELECT dlt.create_materialized_view('gold.rows', 'TABLE public.source');
		SELECT dlt.create_pipeline('gold', schedule => '1 second') WHERE current_database() <> 'crowd_1';
		SELECT dlt.create_pipeline('gold', mode => 'continuous'), dlt.start('gold') WHERE current_database() = 'crowd_1';
		SQL
}
$node->restart;
for my $database (@databases, @databases)
{
	$node->use_database($database);
	$node->sql('INSERT INTO source VALUES (1)');
	$node->comes_to_hold('gold.rows', 'TABLE source', "$database gets its turn when slots are short");
}

done_testing();
