# Updates that are started by hand, on a server that does not preload the library.
use strict;
use warnings;

use Dlt::Pipelines;
use Test::More;

my $node = Dlt::Pipelines->launch('triggered');
my $total = 'SELECT sum(id) FROM source';

$node->create_gate;
$node->sql(<<~'SQL');
	CREATE TABLE source AS SELECT generate_series(1, 1000) AS id;
	SELECT dlt.create_streaming_table('bronze.rows', 'SELECT * FROM STREAM(public.source)');
	SELECT dlt.create_streaming_table('gold.gated_' || i, 'SELECT * FROM STREAM(bronze.rows) WHERE gate()')
	FROM generate_series(1, 3) i;
	SELECT dlt.create_materialized_view('gold.below', 'SELECT sum(id) FROM gold.gated_1');
	SELECT dlt.create_materialized_view('gold.beside', 'SELECT sum(id) FROM bronze.rows');
	SELECT dlt.create_materialized_view('other.total', 'SELECT sum(id) FROM public.source');
	SQL

sub add_row
{
	return $node->sql('INSERT INTO source SELECT max(id) + 1 FROM source');
}

sub events
{
	my ($update, $event) = @_;

	return $node->sql(<<~"SQL");
		SELECT string_agg(dataset, ',' ORDER BY dataset) FROM dlt.event_log
		WHERE update_id = $update AND event = '$event'
		SQL
}

$node->sql(q{BEGIN; SELECT dlt.start('gold'); ROLLBACK});
my (undef, $update, $messages) = $node->attempt(q{SELECT dlt.start('gold')});

like($messages, qr/will not outlive a restart/, 'start warns without preloading');
is($node->outcome($update), 'completed', 'the update completes');
is($node->sql('SELECT count(*) FROM dlt.updates'), 1, 'a start that was rolled back left nothing');
$node->holds('gold.below', $total, 'what is upstream in another pipeline was refreshed first');
is($node->sql(q{SELECT reltuples FROM pg_class WHERE oid = 'bronze.rows'::regclass}), 1000, 'and analyzed');

$node->set_gate('closed');
add_row();
$update = $node->sql(q{SELECT dlt.start('gold')});
my $next = $node->sql(q{SELECT dlt.start('gold')});

$node->wait_until('two datasets are at the gate', <<~'SQL');
	SELECT count(*) = 2 FROM dlt.progress p JOIN pg_stat_activity a USING (pid)
	WHERE a.query LIKE 'refresh of ' || p.dataset || '%' AND p.dataset LIKE '%gated%'
	SQL
is($node->run_update(q{'other'}), 'completed', 'a pipeline that is stuck does not hold up another');
is($node->sql('SELECT count(*) FROM dlt.progress'), 2, 'max_workers is kept to');
is($node->sql("SELECT dlt.wait($update, '10 ms'), dlt.wait($next, '0')"), 'running|queued', 'updates do not overlap');
$node->holds('bronze.rows', 'TABLE source', 'each dataset commits by itself');

$node->sql(q{SELECT dlt.stop('gold')});
is($node->outcome($update) . ' ' . $node->outcome($next), 'cancelled cancelled', 'stop cancels both');
$node->wait_for_no_workers;

$update = $node->sql(q{SELECT dlt.start('gold', 'gold.gated_1')});
$node->wait_until('it is at the gate', q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
$node->sql('SELECT pg_cancel_backend(pid) FROM dlt.progress');
is($node->outcome($update), 'cancelled', 'cancelling a worker cancels its update');

$node->set_gate('broken');
$node->sql(q{SELECT dlt.create_pipeline('gold', retries => 1)});
$update = $node->sql(q{SELECT dlt.start('gold', 'gold.below')});
is($node->outcome($update), 'failed', 'a failure fails the update');
is(events($update, 'failed'), 'gold.gated_1,gold.gated_1', 'after a retry');
is($node->sql("SELECT error FROM dlt.updates WHERE update_id = $update"),
	'gold.gated_1: the gate is broken', 'updates has the error');
is($node->sql(q{SELECT state, last_error FROM dlt.datasets WHERE dataset = 'gold.gated_1'}),
	'failed|the gate is broken', 'and so has datasets');

add_row();
my $heard = $node->sql(<<~'SQL');
	SELECT dlt.create_pipeline('gold', development => true);
	LISTEN dlt_events;
	SELECT dlt.start('gold') AS id \gset
	SELECT dlt.wait(:id);
	SELECT pg_sleep(0.2);
	SQL
$update = $node->sql('SELECT max(update_id) FROM dlt.updates');
is(events($update, 'failed'), 'gold.gated_1,gold.gated_2,gold.gated_3', 'in development there is no retry');
is(events($update, 'skipped'), 'gold.below', 'only what is downstream is skipped');
$node->holds('gold.beside', $total, 'the rest is refreshed');
like($heard, qr/"update_id": $update, "state": "skipped", .* "dataset": "gold.below"/, 'listeners are told');
unlike($heard, qr/broken/, 'but not of the error');

$node->sql(q{SELECT dlt.create_pipeline('gold', development => false, retries => 100)});
$update = $node->sql(q{SELECT dlt.start('gold')});
$node->wait_until('it has failed once', sub { events($update, 'failed') ne '' });
$node->set_gate('open');
is($node->outcome($update), 'completed', 'a retry can succeed');
$node->holds('gold.below', $total, 'and nothing was lost or doubled');
is($node->sql(q{SELECT count(*) FROM dlt.datasets WHERE state = 'failed'}), 0, 'no dataset counts as failed');

$node->sql('DELETE FROM gold.gated_2');
is($node->run_update(q{'gold', 'gold.gated_2', full_refresh => true}), 'completed', 'a full refresh completes');
$node->holds('gold.gated_2', 'TABLE source', 'and reads everything again');

$node->sql(<<~'SQL');
	SELECT dlt.create_streaming_table('kept.rows', 'SELECT * FROM STREAM(bronze.rows)');
	SELECT dlt.create_pipeline('kept', development => true);
	SELECT dlt.refresh('kept');
	SQL
$update = $node->sql(<<~'SQL');
	BEGIN;
	SELECT dlt.start('kept', full_refresh => true);
	SELECT dlt.purge('bronze.rows', 'id = 1') \gset
	COMMIT;
	SQL
is($node->outcome($update), 'failed', 'a full refresh fails if its source has lost rows since start');
$node->holds('kept.rows', 'TABLE source', 'and keeps them');
is($node->run_update(q{'kept', full_refresh => true, allow_loss => true}), 'completed', 'unless that is allowed');

$node->sql(<<~'SQL');
	CREATE FUNCTION conflict() RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE serialization_failure; END';
	SELECT dlt.create_materialized_view('kept.never', 'SELECT conflict()');
	SQL
is($node->run_update(q{'kept', 'kept.never'}), 'failed', 'a conflict that never passes is a failure');

$node->sql(<<~'SQL');
	CREATE TABLE lines (id int, head int);
	INSERT INTO lines VALUES (1, 1);
	SELECT dlt.create_materialized_view('keyed.heads', 'SELECT DISTINCT head FROM public.lines', columns => 'PRIMARY KEY (head)');
	SELECT dlt.create_materialized_view('keyed.lines', 'TABLE public.lines', columns => 'id int, head int REFERENCES keyed.heads');
	SELECT dlt.create_pipeline('keyed', development => true);
	SELECT dlt.refresh('keyed');
	UPDATE lines SET head = 2;
	SQL
$update = $node->sql(q{SELECT dlt.start('keyed', 'keyed.lines')});
is($node->outcome($update), 'failed', 'a foreign key fails an update that has only one of its datasets');
like($node->sql("SELECT details ->> 'hint' FROM dlt.event_log WHERE update_id = $update AND event = 'failed'"),
	qr/needs keyed.heads to change too/, 'the error names the other');
is($node->run_update(q{'keyed'}), 'completed', 'an update that has both changes them together');
is($node->sql('SELECT * FROM keyed.heads FULL JOIN keyed.lines USING (head)'), '2|1', 'and they are right');

$node->sql(<<~'SQL');
	INSERT INTO lines VALUES (2, 3);
	SELECT dlt.create_streaming_table('keyed.arrivals', 'SELECT * FROM STREAM public.lines', columns => 'id int, head int REFERENCES keyed.heads');
	SQL
$update = $node->sql(q{SELECT dlt.start('keyed', 'keyed.arrivals')});
$node->outcome($update);
like($node->sql("SELECT details ->> 'hint' FROM dlt.event_log WHERE update_id = $update AND event = 'failed'"),
	qr/needs keyed.heads to change too/, 'the error of a stream names the other too');
$node->sql(q{DROP TABLE keyed.arrivals; DELETE FROM lines WHERE id = 2});

$node->append_conf('postgresql.conf', "max_worker_processes = 3\nmax_logical_replication_workers = 0");
$node->restart;
$node->set_gate('closed');
add_row();
$update = $node->sql(q{SELECT dlt.start('gold', 'gold.gated_1')});
$node->sql(q{SELECT dlt.create_streaming_table('third.gated', 'SELECT * FROM STREAM(public.source) WHERE gate()')});
$node->sql(q{SELECT dlt.start('third')});
$node->wait_until('both are at the gate', q{SELECT count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
$next = $node->sql(q{SELECT dlt.start('other')});
$node->wait_until('it tells of the wait',
	"SELECT count(*) = 1 FROM dlt.event_log WHERE update_id = $next AND event = 'waiting'");
$node->set_gate('open');
is($node->outcome($next), 'completed', 'an update that finds no slot waits for one');

done_testing();
