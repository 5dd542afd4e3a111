# Of two messages with one key the later ranks higher, and what compaction removes does not go unseen.
use strict;
use warnings;

use Dlt::Ingest qw(stream numbered);
use Dlt::Kafka;
use Dlt::Ordering qw(check_order);
use Dlt::Sql qw(define_stream literal);
use JSON::PP;
use Test::More;

my $kafka = Dlt::Kafka->spawn;
my $node = Dlt::Ingest->launch_preloaded('order', 'client_min_messages = error');
my $json = JSON::PP->new->canonical;
my $columns = 'id int, v text';

$kafka->wait_until_ready;
$kafka->create_server($node, 'kafka');
$kafka->create_topic([qw(events replayed same_length first second upgraded store behind repeated)]);
$kafka->create_topic([qw(steady grown blocked cut)], partitions => 2);
$kafka->create_topic('large', 'max.message.bytes' => 20_000_000);

my %eager = ('cleanup.policy' => 'compact', 'segment.ms' => 100, 'min.cleanable.dirty.ratio' => 0);

$kafka->create_topic([qw(thinned toasted)], %eager);
$kafka->create_topic([qw(missed marked)], %eager, 'delete.retention.ms' => 1);

# A message for each id, which the producer places as Java's does.
sub rows
{
	my ($v, $ids, %more) = @_;

	return map { { key => qq({"id":$_}), value => defined $v ? qq({"id": $_, "v": "$v"}) : undef, %more } } @$ids;
}

sub event
{
	my ($op, $id, $v, %source) = @_;
	my $row = { id => $id, v => $v };

	return {
		key => defined $id ? qq({"id":$id}) : undef,
		value => $json->encode({ op => $op, before => $row, after => $row, source => { ts_ms => 1, %source } })
	};
}

sub replicate
{
	my ($table, $topic, %options) = @_;
	my $type = delete $options{type} // 1;
	my $order = $options{envelope} ? q{'_source_position', apply_as_truncates => $$_op = 't'$$} : q{'_seq'};
	my $from = literal(stream($topic, schema => $columns, %options));

	return $node->sql(<<~"SQL");
		SELECT dlt.apply_changes('$table', $from, keys => '{id}', sequence_by => $order, apply_as_deletes => '_deleted',
		                         column_list => '{id,v}', stored_as_scd_type => $type)
		SQL
}

# Refresh a table, and return an expression for each of its rows.
sub listed
{
	my ($table, $expression, $order) = @_;

	$node->refresh($table);
	return $node->sql("SELECT string_agg(($expression)::text, ' ' ORDER BY $order) FROM $table");
}

sub make_anew
{
	my ($topic) = @_;

	$kafka->delete_topic($topic);
	return $kafka->create_topic($topic);
}

subtest 'random streams' => sub { check_order($node, $kafka, 12) };

subtest 'ranks are offsets and positions where those are right' => sub {
	$node->ingest('steady', 'steady');
	for my $v (qw(a b))
	{
		$kafka->produce('steady', rows($v, [ 1 .. 20 ]));
		$node->refresh('steady');
	}
	$node->sql(q{SELECT dlt.seek('steady', 'earliest')});
	is(listed('steady', '_seq - _offset', 1), join(' ', (0) x 80), 'in a topic whose keys stay, also after a seek');

	$kafka->produce(
		'events', event('r', 1, 'a', lsn => 100), event('r', 2, 'a', lsn => 100), event('u', 1, 'b', lsn => 90),
		event('d', 2, 'a', lsn => 200), rows(undef, [2]), event('r', 1, 'b', lsn => undef), event('u', 1, 'c', lsn => 300),
		event('u', 1, 'b', lsn => 90), event('c', 3, 'a', lsn => 250), event('d', 3, 'a', lsn => 280), event('c', 3, 'b', lsn => 260),
		event('u', 1, 'd'), event('u', 1, 'e', scn => '2000'), event('u', 1, 'f', file => 'a.000002', pos => 7));
	my $positions = '100 100 101 200 200 201 300 101 250 280 301 1000 2000 2199023255559';

	$node->ingest('events', 'events', envelope => 'debezium');
	is(listed('events', '_source_position', '_offset'), $positions, 'a position is raised no further than it must be');
	$node->sql(q{SELECT dlt.seek('events', 'earliest'); TRUNCATE events});
	is(listed('events', '_source_position', '_offset'), $positions, 'and is the same after a seek');
};

subtest 'repeats of events that were never read' => sub {
	my @events = map { event('u', 1, "v$_", lsn => 10 * $_, ts_ms => $_) } 1 .. 4;

	$kafka->produce('repeated', @events[ 0, 1 ]);
	replicate('repeated', 'repeated', envelope => 'debezium', starting_offsets => 'latest');
	$kafka->produce('repeated', @events[ 2, 3 ]);
	$node->refresh('repeated');
	$kafka->produce('repeated', @events[ 1 .. 3 ]);
	is(listed('repeated', 'v', 1), 'v4', 'do not outrank the repeats that follow them');
	$kafka->produce('repeated', $events[0], event('t', undef, undef, lsn => 15, ts_ms => 1), @events[ 1 .. 3 ]);
	is(listed('repeated', 'v', 1), 'v4', 'nor does a truncate among them');
};

subtest 'added partitions' => sub {
	$kafka->produce('grown', rows('old', [ 1 .. 30 ]));
	replicate('read_before', 'grown', on_error => 'fail');
	$node->refresh('read_before');
	$kafka->produce('grown', rows('unread', [ 1 .. 30 ]), { partition => 0, value => '{"id": 31, "v": "new"}' });
	$kafka->add_partitions('grown', 3);
	$kafka->produce('grown', rows('new', [ 1 .. 30 ], timestamp => 1000));
	replicate('read_after', 'grown', on_error => 'fail');
	replicate('checked', 'grown');
	$node->sql(q{ALTER TABLE checked ADD CHECK (id <> 31)});
	is(listed('read_before', 'v', 1), join(' ', ('new') x 31), 'old and new messages wait together, and the clock is off');
	is(listed('read_after', 'v', 1), join(' ', ('new') x 31), 'or are read for the first time');
	is(listed('checked', 'v', 1), join(' ', ('new') x 30), 'or with a row that the table rejects');

	replicate('blocked', 'blocked');
	$node->refresh('blocked');
	$kafka->begin;
	$kafka->produce('blocked', rows('old', [1], partition => 0));
	$kafka->add_partitions('blocked', 3);
	$kafka->produce_with({}, 'blocked', rows('new', [1], partition => 2));
	$node->fails(q{SET dlt.kafka_timeout = '1s'; SELECT dlt.refresh('blocked')}, qr/ERROR:  40001: .*open transaction/s,
		'an old message behind an open transaction is waited for');
	$kafka->commit;
	is(listed('blocked', 'v', 1), 'new', 'and then takes its place');

	$kafka->produce_series('cut', 1, 4000, { key => '{"id":#}', value => '{"id": #, "v": "old", "filler": "' . 'x' x 10_000 . '"}' });
	$kafka->add_partitions('cut', 3);
	$kafka->produce('cut', rows('new', [ 1 .. 4000 ]));
	replicate('backlog.cut', 'cut');
	$node->run_continuously('backlog');
	$node->wait_until('the backlog is read', q{SELECT sum(lag) = 0 FROM dlt.kafka_offsets WHERE topic = 'cut'});
	is($node->sql('SELECT v, count(*) FROM backlog.cut GROUP BY v'), 'new|4000', "a worker's batch leaves no old message behind");
	$node->stop_pipeline('backlog');
};

subtest 'another topic' => sub {
	$kafka->produce('same_length', rows('old', [ 2, 1 ]));
	replicate('same_length', 'same_length');
	$node->refresh('same_length');
	make_anew('same_length');
	$kafka->produce('same_length', rows('new', [ 1, 2 ]));
	$node->fails(q{SELECT dlt.refresh('same_length')}, qr/ERROR:  55000: .*made anew/, 'one that ends where the old one did is noticed');
	$node->sql(q{SELECT dlt.seek('same_length', '1970-01-02')});
	is(listed('same_length', 'v', 'id'), 'new new', 'its messages outrank the old after any seek');

	$kafka->produce('first', rows('old', [ 2, 1 ]));
	$kafka->produce('second', rows('new', [1]));
	replicate('pointed', 'first');
	$node->refresh('pointed');
	replicate('pointed', 'second');
	is(listed('pointed', 'v', 'id'), 'new old', 'and so do those of a topic that the flow is pointed at');

	$kafka->produce('store', rows('old', [ 1, 2 ], headers => { 'dlt.seq' => '70', 'dlt.writer' => 'a' }));
	$node->ingest('store', 'store');
	$node->refresh('store');
	make_anew('store');
	$kafka->produce('store', rows('new', [ 1 .. 3 ], headers => { 'dlt.seq' => '80', 'dlt.writer' => 'a' }));
	is(listed('store', '_seq', '_seq'), '70 70 80 80 80', "a sink's topic is followed with no seek, and keeps its numbers");
};

subtest 'a flow whose catalog has only offsets' => sub {
	$kafka->produce('upgraded', event('u', 1, 'old', file => 'a.000812', pos => 4), event('d', 2, 'old', file => 'a.000812', pos => 5));
	replicate('upgraded', 'upgraded', envelope => 'debezium');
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
	is(listed('upgraded', 'v', 'id'), 'new new', 'goes on above what its target holds');
};

subtest 'replay' => sub {
	my $query = 'SELECT id, v::int, _seq, _source_position FROM ' . stream('replayed', schema => $columns, envelope => 'debezium');

	$kafka->produce('replayed', event('r', 1, '1', lsn => 100));
	$node->sql(define_stream('replayed', $query) . q{SELECT dlt.refresh('replayed')});
	make_anew('replayed');
	$node->sql(q{SELECT dlt.seek('replayed', 'earliest')});
	$kafka->produce('replayed', event('r', 1, '2', lsn => 200), event('u', 1, 'three', lsn => 150), event('u', 1, '4', lsn => 160));
	$node->refresh('replayed');
	$node->sql(define_stream('replayed', $query =~ s/v::int/replace(v, 'three', '3')::int AS v/r) . q{SELECT dlt.replay('replayed')});
	is(listed('replayed', '_seq, _source_position', 'v'), '(0,100) (1,200) (2,201) (3,202)', 'a message keeps its ranks');
};

subtest 'lag' => sub {
	$node->ingest('behind', 'behind');
	$kafka->begin;
	$kafka->produce('behind', numbered(0, 1));
	$kafka->produce_with({}, 'behind', numbered(0, 2 .. 4));
	$node->refreshes_to('behind', [], 'messages wait behind an open transaction');
	is($node->offsets('behind', 'lag'), 4, 'and are counted');
	is($node->sql(q{SELECT state FROM dlt.datasets WHERE dataset = 'public.behind'}), 'stale', 'so the table is not fresh');
	$kafka->abort;
	$node->refreshes_to('behind', [ 2 .. 4 ], 'until it ends');
	is($node->offsets('behind', 'lag'), 0, 'which leaves no lag');
	is($node->sql(q{SELECT inserted FROM dlt.refresh('behind', full_refresh => true)}), 3, 'and is no loss to a full refresh');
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
	replicate('thin.replica', 'thinned');
	replicate('thin.history', 'thinned', type => 2);
	replicate('thin.toasted', 'toasted', envelope => 'debezium');
	$node->ingest('thin.messages', 'thinned');
	$node->sql(define_stream('thin.ids', 'SELECT id FROM ' . stream('thinned')));
	$node->refresh('thin');
	is($node->sql(refresh_fully('thin') . '; SELECT count(*) FROM thin.messages'), 2, 'loses nothing before the cleaner comes');

	$kafka->produce('thinned', rows('new', [1]), rows(undef, [2]));
	$kafka->produce('toasted', event('u', 1, '__debezium_unavailable_value', lsn => 2));
	compact_away('thinned', rows('filler', [9]), sub { $_->{offset} < 2 });
	compact_away('toasted', event('c', 9, 'filler', lsn => 3), sub { $_->{offset} < 1 });
	$node->refreshes_to('thin.replica', [ 1, 9 ], 'compaction within the retention is no gap');
	is(listed('thin.ids', 'id', 'id') =~ s/( 9)+//r, '1 1 2 2', 'also for a table without keys');
	$node->refresh('thin');
	$node->fails(refresh_fully('thin.messages'), $refused, 'a table of messages would lose some');
	$node->fails(refresh_fully('thin.history'), $refused, 'a history would lose versions');
	$node->fails(refresh_fully('thin.toasted'), $refused, 'a replica would lose an unchanged value');
	$node->sql(refresh_fully('thin.replica'));
	is(listed('thin.replica', 'v', 'id'), 'new filler', 'a plain replica loses nothing');
};

subtest 'a reader that was away' => sub {
	my $gap = qr/ERROR:  55000: .*gap.*deletes.*delete.retention.ms.*full_refresh.*seek/s;

	$kafka->produce($_, rows('old', [ 1, 2 ])) for qw(missed marked);
	replicate("away.$_", 'missed') for qw(rebuilt kept);
	replicate('away.marked', 'marked');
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
	is(listed('away.marked', 'v', 'id'), 'commit old filler', 'markers, aborts and compaction are no gap');
	is(listed('away.all_marked', 'id', 'id') =~ s/( 9)+//r, '1 1 2', 'also for a table of messages');

	$node->fails("SELECT dlt.refresh('away.$_')", $gap, "$_: a delete that is gone is one") for qw(rebuilt kept all_missed);
	$node->sql(refresh_fully('away.rebuilt', ', allow_loss => true'));
	$node->refreshes_to('away.rebuilt', [ 2, 9 ], 'a full refresh puts it right');
	$node->sql(q{SELECT dlt.seek('away.kept', 'earliest'); SELECT dlt.seek('away.all_missed', 'earliest')});
	$node->refreshes_to('away.kept', [ 1, 2, 9 ], 'a seek goes on without the delete');
	is(listed('away.all_missed', 'id', 'id') =~ s/( 9)+//r, '1 2', 'and reads nothing twice');
};

subtest 'large messages' => sub {
	$kafka->produce('large', 'x' x 5_000_000, { value => 'y', headers => [ ([ h => '' ]) x 100_001 ] }, 'z');
	$kafka->create_server($node, 'for_sinks', 'message.max.bytes' => 8_000_000);
	$kafka->create_server($node, 'frugal', 'fetch.max.bytes' => 100_000);
	for my $server (qw(for_sinks frugal))
	{
		$node->ingest($server, 'large', server => $server, format => 'text', schema => undef);
		is(listed($server, 'length(value)', '_offset'), '5000000 1', "$server: are read");
		is($node->quarantined($server), 'large:0:1', 'or set aside');
	}
};

done_testing();
