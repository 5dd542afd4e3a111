# Bad records are set aside, outages are waited out, gaps stop the flow, and crashes change nothing.
use strict;
use warnings;

use Dlt::Ingest qw(stream numbered rows event $NUMBERED);
use Dlt::Kafka;
use Dlt::Registry;
use Dlt::Sql qw(define_stream);
use Test::More;
use Time::HiRes qw(time usleep);

my $seed = $ENV{DLT_SEED} || 1;
my $kafka = Dlt::Kafka->spawn;
my $registry = Dlt::Registry->launch;
my $node = Dlt::Ingest->launch_preloaded('faults', 'restart_after_crash = on');
my $impatient = q{SET dlt.kafka_timeout = '500ms';};

srand $seed;
note "seed $seed";
$kafka->wait_until_ready;
$kafka->create_server($node, 'kafka', 'schema.registry.url' => $registry->url);
$kafka->create_topic([qw(nul broken long rejected unwritable registered anew outage)]);
$kafka->create_topic([qw(same_length first second store upgraded replayed unseen unseen_store)]);
$kafka->create_topic([qw(expiring killed)], partitions => 2);
$kafka->create_topic('large', 'max.message.bytes' => 20_000_000);

my %eager = ('cleanup.policy' => 'compact', 'segment.ms' => 100, 'min.cleanable.dirty.ratio' => 0);

$kafka->create_topic([qw(thinned toasted)], %eager);
$kafka->create_topic([qw(missed marked)], %eager, 'delete.retention.ms' => 1);

subtest 'one bad record in 5,000' => sub {
	my %bad = (nul => '{"id": 0, "name": "a\u0000b"}', broken => '{"id": 0, "na', long => '{"id": 0, "name": "far too long"}');

	for my $topic (sort keys %bad)
	{
		my $state = <<~"SQL";
			SELECT (SELECT count(DISTINCT id) || '/' || count(*) FROM $topic),
			       (SELECT count(*) FROM dlt.quarantine WHERE dataset = 'public.$topic'),
			       (SELECT coalesce(sum(position), 0) FROM dlt.kafka_offsets WHERE dataset = 'public.$topic');
			SQL
		my $query = 'SELECT id, name FROM ' . stream($topic, schema => 'id int, name text');
		my $refresh = "SELECT FROM dlt.refresh('$topic');";

		$kafka->produce_series($topic, 1, 3210, '{"id": #, "name": "n#"}');
		$kafka->produce($topic, $bad{$topic});
		$kafka->produce_series($topic, 3211, 4999, '{"id": #, "name": "n#"}');
		$node->sql("SELECT dlt.create_streaming_table('$topic', \$\$$query\$\$, columns => 'id int, name varchar(5)')");
		is($node->sql("BEGIN; $refresh ROLLBACK; $state"), '0/0|0|0', "$topic: rows, quarantine and offsets are undone together");
		is($node->sql("$refresh $state"), '4999/4999|1|5000', 'and commit together');
		is( $node->sql("SELECT origin, convert_from(raw, 'UTF8') FROM dlt.quarantine WHERE dataset = 'public.$topic'"),
			"$topic:0:3210|$bad{$topic}",
			'with its position and its bytes');
	}
};

subtest 'what the query or the table rejects' => sub {
	my $query = 'SELECT id, 60 / n AS share FROM ' . stream('rejected', schema => 'id int, n int');

	$kafka->produce(
		'rejected',
		'{"id": 1, "n": 1}',
		'{"id": 2, "n": 0}',
		'{"id": 1, "n": 2}',
		'{"id": 3, "n": -1}',
		'{"id": 4, "n": "many"}',
		"\xff\xfe", '{"n": 1}', '{"id": 5, "n": 5}');
	$node->sql(<<~"SQL");
		SELECT dlt.create_streaming_table('rejected', \$\$$query\$\$, columns => 'id int PRIMARY KEY, share int');
		ALTER TABLE rejected ADD CONSTRAINT positive CHECK (share > 0)
		SQL
	$node->refreshes_to('rejected', [ 1, 5 ], 'the good rows arrive');
	is($node->quarantined('rejected'), join(' ', map { "rejected:0:$_" } 1 .. 6), 'the others are quarantined');
	like($node->sql(q{SELECT reasons FROM dlt.quarantine WHERE origin = 'rejected:0:1'}), qr/division by zero/, 'with why');

	is($node->sql(q{SELECT dlt.replay('rejected')}), 0, 'replay changes nothing by itself');
	$query =~ s{60 / n}{60 / nullif(n, 0)};
	$node->sql('ALTER TABLE rejected DROP CONSTRAINT positive;' . define_stream('rejected', $query));
	is($node->sql(q{SELECT dlt.replay('rejected')}), 2, 'but follows a new definition');
	is($node->ids('rejected'), '1 2 3 5', 'into the table');
	is($node->quarantined('rejected'), join(' ', map { "rejected:0:$_" } 2, 4 .. 6), 'and leaves the rest, once');
	is($node->sql(q{SELECT dlt.discard('rejected')}), 4, 'to be discarded');
};

subtest 'failing instead' => sub {
	$node->ingest('strict', 'broken', on_error => 'fail');
	$node->fails(q{SELECT dlt.refresh('strict')}, qr/ERROR:  22.*3210/s, 'on_error names the offset');
	is($node->ids('strict') . $node->quarantined('strict'), '', 'and nothing is kept');
	$node->ingest('strict', 'broken');
	is($node->sql(q{SELECT inserted FROM dlt.refresh('strict')}), 4999, 'or lost');

	$node->ingest('expecting', 'broken');
	$node->sql(q{SELECT dlt.expect_or_fail('expecting', 'not_77', 'id <> 77')});
	$node->fails(q{SELECT dlt.refresh('expecting')}, qr/ERROR:  23514: .*not_77/s, 'expect_or_fail still fails');
	is($node->ids('expecting') . $node->quarantined('expecting'), '', 'and keeps nothing');
	$node->sql(q{SELECT dlt.expect_or_quarantine('expecting', 'not_77', 'id <> 77'); SELECT dlt.refresh('expecting')});
	is($node->sql(q{SELECT passed, failed FROM dlt.expectations WHERE dataset = 'public.expecting'}),
		'4998|1', 'rules count each row once');
};

subtest 'a target that cannot be written' => sub {
	my $locker = $node->background_psql('postgres');

	$kafka->produce('unwritable', numbered(0, 1 .. 3));
	$node->ingest('stuck.rows', 'unwritable');
	$locker->query_safe('BEGIN; LOCK stuck.rows');
	$node->fails(q{SET lock_timeout = 50; SELECT dlt.refresh('stuck')}, qr/ERROR:  55P03/, 'a lock fails the flow');
	$locker->quit;

	$node->fails(<<~'SQL', qr/ERROR:  23502.*offset \d+ of partition 0/s, "and so does a constraint of a trigger's own table");
		BEGIN;
		CREATE TABLE audit (who text NOT NULL);
		CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO public.audit VALUES (NULL); END $$;
		CREATE TRIGGER audit AFTER INSERT ON stuck.rows FOR EACH ROW EXECUTE FUNCTION audit();
		SELECT dlt.refresh('stuck');
		SQL

	$node->sql(<<~'SQL');
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
		    AS $$ BEGIN RAISE 'no room' USING ERRCODE = 'disk_full'; END $$;
		CREATE TRIGGER refuse BEFORE INSERT ON stuck.rows FOR EACH ROW WHEN (new.id = 2) EXECUTE FUNCTION refuse()
		SQL
	$node->fails(q{SELECT dlt.refresh('stuck')}, qr/ERROR:  53100/, 'and so does an error that is not about the data');
	$node->run_continuously('stuck');
	$node->wait_for_failure('stuck.rows', 'no room');
	$node->sql('DROP TRIGGER refuse ON stuck.rows');
	$node->comes_to_count('stuck.rows', 3, 'a worker tries until it can write');
	is($node->quarantined('stuck.rows'), '', 'and quarantines nothing');
	$node->stop_pipeline('stuck');
};

subtest 'the registry is down' => sub {
	my $fields = [ { name => 'id', type => 'int' } ];
	my @schemas = map { $registry->register('row', { type => 'record', name => 'row', doc => $_, fields => $fields }) } qw(a b);
	my $refresh = "$impatient SELECT dlt.refresh('avro')";

	$kafka->produce('registered', $registry->encode($schemas[0], { id => 1 }));
	$node->ingest('avro.rows', 'registered', format => 'avro');
	$registry->fail_with(50_001);
	$node->fails($refresh, qr/ERROR:  08/, 'an error of its own is an outage');
	$registry->fail_with(undef);
	$registry->hang(1);
	$node->fails($refresh, qr/ERROR:  08/, 'and so is silence');
	$registry->hang(0);

	$node->run_continuously('avro');
	$node->comes_to_count('avro.rows', 1, 'a worker reads while it is up');
	$registry->stop;
	$kafka->produce('registered', $registry->encode($schemas[1], { id => 2 }), $registry->encode($schemas[0], { id => 3 }));
	$node->wait_for_failure('avro.rows', 'registry');
	$registry->start;
	$node->comes_to_count('avro.rows', 3, 'and waits while it is down');
	is($node->quarantined('avro.rows'), '', 'quarantining nothing');
	$node->stop_pipeline('avro');
};

subtest 'retention passes the stored offset' => sub {
	my $full_refresh = q{SELECT dlt.refresh('rebuilt', full_refresh => true%s)};

	$kafka->produce('expiring', numbered(0, 1, 2), numbered(1, 11));
	$node->ingest($_, 'expiring') for qw(expiring rebuilt);
	$node->refresh('expiring rebuilt');
	$kafka->delete_records('expiring', 0, 2);
	$kafka->produce('expiring', numbered(0, 3));
	$node->refreshes_to('expiring', [ 1 .. 3, 11 ], 'what has been read may expire');
	$node->fails(sprintf($full_refresh, ''), qr/without losing rows.*expiring.*allow_loss/s, 'but a full refresh is then refused');
	$node->sql(sprintf $full_refresh, ', allow_loss => true');
	is($node->ids('rebuilt'), '3 11', 'unless loss is allowed');

	$kafka->produce('expiring', numbered(0, 4 .. 8), numbered(1, 12));
	$kafka->delete_records('expiring', 0, 7);
	$node->fails(q{SELECT dlt.refresh('expiring')}, qr/ERROR:  55000: (?=.*"expiring")(?=.*\b3\b.*\b[67]\b).*seek/s, 'a gap is named');
	is($node->ids('expiring'), '1 2 3 11', 'and nothing is read past it');
	$node->sql(q{SELECT dlt.seek('expiring', 'earliest')});
	$node->refreshes_to('expiring', [ 1 .. 3, 8, 11, 12 ], 'seek moves only the partition with the gap');
};

subtest 'a topic is made anew' => sub {
	$kafka->produce('anew', numbered(0, 1 .. 3));
	$node->ingest($_, 'anew') for qw(shorter longer anew.rows);
	$node->refresh('shorter longer');
	$node->run_continuously('anew');
	$node->comes_to_count('anew.rows', 3, 'a worker reads the old one');

	$kafka->delete_topic('anew');
	$node->fails(q{SELECT dlt.refresh('shorter')}, qr/ERROR:  42704: .*anew/, 'while it is missing');
	$kafka->create_topic('anew');
	$kafka->produce('anew', numbered(0, 4));
	$node->fails(q{SELECT dlt.refresh('shorter')}, qr/ERROR:  55000: .*anew.*seek/s, 'while it is shorter');
	$kafka->produce('anew', numbered(0, 5 .. 9));
	$node->fails(q{SELECT dlt.refresh('longer')}, qr/ERROR:  55000: .*anew.*seek/s, 'when it has grown past the offset');
	$node->sql(q{SELECT dlt.seek('longer', 'earliest')});
	$node->refreshes_to('longer', [ 1 .. 9 ], 'seek starts on the new one');

	$node->wait_for_failure('anew.rows', 'anew');
	is($node->ids('anew.rows'), '1 2 3', 'the worker stops too');
	$node->sql(q{SELECT dlt.seek('anew.rows', 'earliest')});
	$node->comes_to_count('anew.rows', 9, 'until a seek');
	$node->stop_pipeline('anew');
};

sub make_anew
{
	my ($topic) = @_;

	$kafka->delete_topic($topic);
	return $kafka->create_topic($topic);
}

subtest 'a topic is made anew and filled between two fetches' => sub {
	my @of_sink = (headers => { 'dlt.seq' => '70', 'dlt.writer' => 'a' });

	$kafka->produce('unseen', rows('old', [ 1, 2 ]));
	$kafka->produce('unseen_store', rows('old', [ 1, 2 ], @of_sink));
	$node->ingest("unseen.$_", $_) for qw(unseen unseen_store);
	$node->run_continuously('unseen');
	$node->comes_to_count("unseen.$_", 2, "a worker follows $_") for qw(unseen unseen_store);
	$kafka->produce('unseen_store', rows('late', [3], @of_sink, timestamp => 1000));
	$node->comes_to_count('unseen.unseen_store', 3, 'a timestamp out of order is no cause for alarm');

	my @workers = split /\n/, $node->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'dlt worker'});

	kill 'STOP', @workers;
	make_anew($_) for qw(unseen unseen_store);
	$kafka->produce('unseen', rows('new', [ 4 .. 8 ]));
	$kafka->produce('unseen_store', rows('new', [ 4 .. 8 ], @of_sink));
	kill 'CONT', @workers;
	$node->comes_to_count('unseen.unseen_store', 8, "a sink's topic is read from its start");
	$node->wait_for_failure('unseen.unseen', 'made anew');
	is($node->ids('unseen.unseen'), '1 2', 'any other stops its flow');
	$node->stop_pipeline('unseen');
};

subtest 'another topic' => sub {
	$kafka->produce('same_length', rows('old', [ 2, 1 ]));
	$node->replicate('same_length', 'same_length');
	$node->refresh('same_length');
	make_anew('same_length');
	$kafka->produce('same_length', rows('new', [ 1, 2 ]));
	$node->fails(q{SELECT dlt.refresh('same_length')}, qr/ERROR:  55000: .*made anew/, 'one that ends where the old one did is noticed');
	$node->sql(q{SELECT dlt.seek('same_length', '1970-01-02')});
	is($node->listed('same_length', 'v', 'id'), 'new new', 'its messages outrank the old after any seek');
	is($node->sql(q{SELECT inserted FROM dlt.refresh('same_length', full_refresh => true)}), 2, 'and give all the rows again');

	$kafka->produce('first', rows('old', [ 2, 1 ]));
	$kafka->produce('second', rows('new', [1]));
	$node->replicate('pointed', 'first');
	$node->refresh('pointed');
	$node->replicate('pointed', 'second');
	is($node->listed('pointed', 'v', 'id'), 'new old', 'and so do those of a topic that the flow is pointed at');

	$kafka->produce('store', rows('old', [ 1, 2 ], headers => { 'dlt.seq' => '70', 'dlt.writer' => 'a' }));
	$node->ingest('store', 'store');
	$node->refresh('store');
	make_anew('store');
	$kafka->produce('store', rows('new', [ 1 .. 3 ], headers => { 'dlt.seq' => '80', 'dlt.writer' => 'a' }));
	is($node->listed('store', '_seq', '_seq'), '70 70 80 80 80', "a sink's topic is followed with no seek, and keeps its numbers");
};

subtest 'a flow whose catalog has only offsets' => sub {
	$kafka->produce('upgraded', event('u', 1, 'old', file => 'a.000812', pos => 4), event('d', 2, 'old', file => 'a.000812', pos => 5));
	$node->replicate('upgraded', 'upgraded', envelope => 'debezium');
	$node->refresh('upgraded');

	# As version 0.1.0 left it after a seek.
	$node->sql(<<~'SQL');
		DELETE FROM dlt_internal.kafka_topic WHERE topic = 'upgraded';
		DELETE FROM dlt_internal.kafka_event WHERE topic = 'upgraded';
		UPDATE dlt_internal.kafka_offset
		SET log_position = 0, furthest_offset = NULL, trusted_offset = NULL, message_count = NULL, ranks = NULL
		WHERE topic = 'upgraded'
		SQL
	$kafka->produce('upgraded', map { event('u', $_, 'new', file => 'b.000003', pos => $_) } 1, 2);
	is($node->listed('upgraded', 'v', 'id'), 'new new', 'goes on above what its target holds');
};

subtest 'replay' => sub {
	my $query = 'SELECT id, v::int, _seq, _source_position FROM ' . stream('replayed', schema => 'id int, v text', envelope => 'debezium');

	$kafka->produce('replayed', event('r', 1, '1', lsn => 100));
	$node->sql(define_stream('replayed', $query) . q{SELECT dlt.refresh('replayed')});
	make_anew('replayed');
	$node->sql(q{SELECT dlt.seek('replayed', 'earliest')});
	$kafka->produce('replayed', event('r', 1, '2', lsn => 200), event('u', 1, 'three', lsn => 150), event('u', 1, '4', lsn => 160));
	$node->refresh('replayed');
	$node->sql(define_stream('replayed', $query =~ s/v::int/replace(v, 'three', '3')::int AS v/r) . q{SELECT dlt.replay('replayed')});
	is($node->listed('replayed', '_seq, _source_position', 'v'), '(0,100) (1,200) (2,201) (3,202)', 'a message keeps its ranks');
};

# Write to a topic until none of its messages matches.
sub compact_away
{
	my ($topic, $filler, $is_doomed) = @_;

	return $node->wait_until(
		"$topic is compacted",
		sub {
			$kafka->produce($topic, $filler);
			return !grep { $is_doomed->() } $kafka->consume($topic);
		});
}

sub refresh_fully
{
	my ($table, $more) = @_;

	return "SELECT FROM dlt.refresh('$table', full_refresh => true" . ($more // '') . ')';
}

subtest 'a full refresh of a compacted topic' => sub {
	my $refused = qr/ERROR:  55000: .*without losing rows.*compacted/s;

	$kafka->produce('thinned', rows('old', [ 1, 2 ]));
	$kafka->produce('toasted', event('c', 1, 'large', lsn => 1));
	$node->replicate('thin.replica', 'thinned');
	$node->replicate('thin.history', 'thinned', type => 2);
	$node->replicate('thin.toasted', 'toasted', envelope => 'debezium');
	$node->ingest('thin.messages', 'thinned');
	$node->sql(define_stream('thin.ids', 'SELECT id FROM ' . stream('thinned')));
	$node->refresh('thin');
	is($node->sql(refresh_fully('thin') . '; SELECT count(*) FROM thin.messages'), 2, 'loses nothing before the cleaner comes');

	$kafka->produce('thinned', rows('new', [1]), rows(undef, [2]));
	$kafka->produce('toasted', event('u', 1, '__debezium_unavailable_value', lsn => 2));
	compact_away('thinned', rows('filler', [9]), sub { $_->{offset} < 2 });
	compact_away('toasted', event('c', 9, 'filler', lsn => 3), sub { $_->{offset} < 1 });
	$node->refreshes_to('thin.replica', [ 1, 9 ], 'compaction within the retention is no gap');
	is($node->listed('thin.ids', 'id', 'id') =~ s/( 9)+//r, '1 1 2 2', 'also for a table without keys');
	$node->refresh('thin');
	$node->fails(refresh_fully('thin.messages'), $refused, 'a table of messages would lose some');
	$node->fails(refresh_fully('thin.history'), $refused, 'a history would lose versions');
	$node->fails(refresh_fully('thin.toasted'), $refused, 'a replica would lose an unchanged value');
	$node->sql(refresh_fully('thin.replica'));
	is($node->listed('thin.replica', 'v', 'id'), 'new filler', 'a plain replica loses nothing');
};

subtest 'a reader that was away' => sub {
	my $gap = qr/ERROR:  55000: .*gap.*deletes.*delete.retention.ms.*full_refresh.*seek/s;

	$kafka->produce($_, rows('old', [ 1, 2 ])) for qw(missed marked);
	$node->replicate("away.$_", 'missed') for qw(rebuilt kept);
	$node->replicate('away.marked', 'marked');
	$node->ingest("away.all_$_", $_) for qw(missed marked);
	$node->refresh('away');

	for my $ending (qw(abort commit))
	{
		$kafka->begin;
		$kafka->produce('marked', rows($ending, [1]));
		$kafka->$ending;
	}
	$kafka->produce('missed', rows(undef, [1]));
	compact_away('marked', rows('filler', [9]), sub { $_->{offset} < 1 });
	compact_away('missed', rows('filler', [9]), sub { $_->{key} eq '{"id":1}' });
	is($node->listed('away.marked', 'v', 'id'), 'commit old filler', 'markers, aborts and compaction are no gap');
	is($node->listed('away.all_marked', 'id', 'id') =~ s/( 9)+//r, '1 1 2', 'also for a table of messages');

	$node->fails("SELECT dlt.refresh('away.$_')", $gap, "$_: a delete that is gone is one") for qw(rebuilt kept all_missed);
	$node->sql(refresh_fully('away.rebuilt', ', allow_loss => true'));
	$node->refreshes_to('away.rebuilt', [ 2, 9 ], 'a full refresh puts it right');
	$node->sql(q{SELECT dlt.seek('away.kept', 'earliest'); SELECT dlt.seek('away.all_missed', 'earliest')});
	$node->refreshes_to('away.kept', [ 1, 2, 9 ], 'a seek goes on without the delete');
	is($node->listed('away.all_missed', 'id', 'id') =~ s/( 9)+//r, '1 2', 'and reads nothing twice');
};

subtest 'large messages' => sub {
	$kafka->produce('large', 'x' x 5_000_000, { value => 'y', headers => [ ([ h => '' ]) x 100_001 ] }, 'z');
	$kafka->create_server($node, 'for_sinks', 'message.max.bytes' => 8_000_000);
	$kafka->create_server($node, 'frugal', 'fetch.max.bytes' => 100_000);
	for my $server (qw(for_sinks frugal))
	{
		$node->ingest($server, 'large', server => $server, format => 'text', schema => undef);
		is($node->listed($server, 'length(value)', '_offset'), '5000000 1', "$server: are read");
		is($node->quarantined($server), 'large:0:1', 'or set aside');
	}
};

# Return the id of a worker, a random moment after it has committed something.
sub busy_worker
{
	my $count = $node->sql('SELECT count(*) FROM killed.odd');
	my $pid;

	$node->wait_until('rows arrive', "SELECT count(*) > $count FROM killed.odd");
	$node->wait_until('there is a worker',
		sub { $pid = $node->sql(q{SELECT min(pid) FROM pg_stat_activity WHERE backend_type = 'dlt worker'}) });
	usleep(rand 100_000);
	return $pid;
}

subtest 'processes are killed under load' => sub {
	my $from = stream('killed');

	# One record in 97 is quarantined, and the sleep keeps the worker inside its transactions.
	$node->sql(<<~'SQL'
		CREATE FUNCTION slowly(id int) RETURNS boolean LANGUAGE sql VOLATILE
		    RETURN CASE WHEN id % 50 = 0 THEN pg_sleep(0.01) IS NOT NULL ELSE true END;
		SQL
		  . define_stream('killed.odd', "SELECT id FROM $from WHERE id % 2 = 1")
		  . define_stream('killed.even', "SELECT id, 1 / (id % 97) AS q FROM $from WHERE id % 2 = 0 AND slowly(id)")
		  . <<~'SQL');
		CREATE VIEW accounted AS
		SELECT id FROM killed.odd UNION ALL SELECT id FROM killed.even UNION ALL
		SELECT (convert_from(raw, 'UTF8')::jsonb ->> 'id')::int FROM dlt.quarantine WHERE dataset = 'killed.even'
		SQL
	$node->wait_for_no_workers;
	$node->run_continuously('killed');
	$kafka->start_load('killed', 1, 1000, $NUMBERED);

	for my $round (1 .. 6)
	{
		my $pid = busy_worker();
		my $log_size = -s $node->logfile;

		if ($round % 3 == 0)
		{
			$node->stop('immediate');
			$node->start;
		}
		elsif ($round % 3 == 1)
		{
			$node->sql("SELECT pg_terminate_backend($pid)");
		}
		elsif (kill 'KILL', $pid)
		{
			$node->wait_for_log(qr/ready to accept connections/, $log_size);
		}
	}
	$node->comes_to_count('accounted', $kafka->stop_load, 'each message is there once');
	$node->stop_pipeline('killed');
};

sub stops_promptly
{
	my ($name) = @_;
	my $started = time;

	$node->stop('fast');
	cmp_ok(time - $started, '<', 8, $name);
	return $node->start;
}

subtest 'the broker is down' => sub {
	my $refresh = q{SELECT dlt.refresh('waiting')};

	$kafka->produce('outage', numbered(0, 1, 2));
	$node->ingest($_, 'outage') for qw(waiting outage.rows);
	$node->refresh('waiting');
	$node->run_continuously('outage');
	$node->comes_to_count('outage.rows', 2, 'a worker reads');

	$kafka->freeze;
	$node->fails("$impatient $refresh", qr/ERROR:  08/, 'a refresh times out on a silent broker');
	$node->fails("SET dlt.kafka_timeout = '1h'; SET statement_timeout = 300; $refresh", qr/ERROR:  57014/, 'and can be cancelled');
	stops_promptly('a fast shutdown does not wait for it');
	$kafka->thaw;
	$kafka->produce('outage', numbered(0, 3));
	$node->comes_to_count('outage.rows', 3, 'the worker goes on');

	$kafka->crash;
	$node->fails("$impatient $refresh", qr/ERROR:  08/, 'a refresh times out on a dead broker');
	is($node->sql("$impatient SELECT position, end_offset FROM dlt.kafka_offsets WHERE dataset = 'public.waiting'"),
		'2|2', 'the view shows the last end that was seen');
	stops_promptly('a fast shutdown does not wait for that either');
	$kafka->start;
	$kafka->produce('outage', numbered(0, 4));
	$node->comes_to_count('outage.rows', 4, 'the worker outlasts it');
	$node->refreshes_to('waiting', [ 1 .. 4 ], 'and nothing is lost');
	is($node->quarantined('outage.rows') . $node->quarantined('waiting'), '', 'or quarantined');
};

done_testing();
