# Reading topics that an outside client wrote: what arrives, from where, in which order and in which transaction.
use strict;
use warnings;

use Dlt::Ingest qw(stream numbered rows event $NUMBERED);
use Dlt::Kafka;
use Dlt::Ordering qw(check_order);
use Dlt::Sql qw(define_stream);
use List::Util qw(sum);
use PostgreSQL::Test::Utils;
use Test::More;

my $kafka = Dlt::Kafka->spawn;
my $node = Dlt::Ingest->launch_preloaded('ingest');

$kafka->wait_until_ready;
$kafka->create_server($node, 'kafka');
$kafka->create_topic([qw(columns raw codecs undone other marked timed sought mixed busy events repeated held)]);
$kafka->create_topic([qw(spread growing backlog moved steady grown blocked cut)], partitions => 2);
$kafka->create_topic('shared', partitions => 4);
$kafka->create_topic('compacted', 'cleanup.policy' => 'compact', 'segment.ms' => 100, 'min.cleanable.dirty.ratio' => 0);

subtest 'columns' => sub {
	$kafka->produce(
		'columns',
		{
			key => "\0\xff",
			value => qq({"id": 1, "name": "caf\xc3\xa9", "price": 1.50, "unknown": [1]}),
			timestamp => 1_700_000_000_123,
			headers => { 'dlt.record' => 'prices', 'dlt.seq' => '7', source => 'till' }
		},
		{ value => '{"name": null, "id": 2}', timestamp => 1000 });
	$node->ingest('columns', 'columns', schema => 'id int, name text, price numeric');
	is($node->ids('columns'), '', 'defining loads nothing');
	is($node->sql(q{SELECT method, rows_in, inserted FROM dlt.refresh('columns')}), 'append|2|2', 'a refresh does');
	is( $node->sql(<<~'SQL'), <<~"ROWS" =~ s/\n\z//r, 'with all that is known of each message');
		SELECT id, name, price, _topic, _partition, _offset, _timestamp, _key, _headers ->> 'source',
		       _record, _seq, _deleted
		FROM columns ORDER BY id
		SQL
		1|caf\xc3\xa9|1.50|columns|0|0|2023-11-14 22:13:20.123+00|\\x00ff|till|prices|7|f
		2|||columns|0|1|1970-01-01 00:00:01+00||||1|f
		ROWS
	is($node->refresh('columns')->{'public.columns'}, 'none', 'the next finds nothing');

	$kafka->produce('raw', 'plain', "caf\xc3\xa9", 'x' x 900_000);
	$node->ingest("as_$_", 'raw', format => $_, schema => undef) for qw(text bytes);
	$node->refresh('as_text as_bytes');
	is($node->sql('SELECT length(value) FROM as_text ORDER BY _offset'), "5\n4\n900000", 'text');
	is($node->sql('SELECT length(value) FROM as_bytes ORDER BY _offset'), "5\n5\n900000", 'bytes');

	my $id = 0;

	$kafka->produce_with({ 'compression.type' => $_ }, 'codecs', '{"id": ' . ++$id . ' ' x 1000 . '}')
	  for qw(gzip snappy lz4 zstd);
	$node->ingest('codecs', 'codecs');
	$node->refreshes_to('codecs', [ 1 .. 4 ], 'every kind of compression');
};

subtest 'offsets and lag' => sub {
	$node->ingest('spread', 'spread');
	$node->refreshes_to('spread', [], 'an empty topic');
	$kafka->produce('spread', numbered(0, 1 .. 3), numbered(1, 4));
	is($node->offsets('spread', 'lag'), '3 1', 'lag grows without a refresh');
	$node->refreshes_to('spread', [ 1 .. 4 ], 'all partitions are read');
	$kafka->produce('spread', numbered(1, 5, 6));
	is( $node->offsets('spread', 'server, topic, partition, position, end_offset, lag'),
		'(kafka,spread,0,3,3,0) (kafka,spread,1,1,3,2)',
		'the position is the next offset');
};

subtest 'state' => sub {
	my $states = q{SELECT state, pending_rows FROM dlt.datasets WHERE dataset ~ 'spread' ORDER BY dataset};

	$node->sql(q{SELECT FROM dlt.create_materialized_view('spread_count', 'SELECT count(*) FROM spread');
		SELECT FROM dlt.refresh('spread_count', upstream => false)});
	is($node->sql($states), "stale|2\nstale|0", 'messages that wait show below too');
	$node->refresh('spread_count');
	is($node->sql($states), "fresh|0\nfresh|0", 'a topic that has been read is fresh');
	$kafka->freeze;
	is($node->sql("SET dlt.kafka_timeout = 100; $states"), "refreshed|\nrefreshed|0", 'unless no broker says so');
	$kafka->thaw;
	$node->sql(q{SELECT dlt.drop('spread_count')});
};

subtest 'transactions' => sub {
	my $refresh = q{SELECT inserted FROM dlt.refresh('undone');};

	$kafka->produce('undone', numbered(0, 1 .. 3));
	$node->ingest('undone', 'undone');
	is($node->sql("BEGIN; $refresh ROLLBACK; BEGIN; $refresh ROLLBACK"), "3\n3", 'a rollback forgets the offsets');
	is($node->sql("BEGIN; SAVEPOINT s; $refresh ROLLBACK TO s; $refresh $refresh COMMIT"),
		"3\n3\n0", 'and so does that of a savepoint');

	my $session = $node->background_psql('postgres');

	$kafka->produce('undone', numbered(0, 4));
	is($session->query_safe("BEGIN; $refresh"), 1, 'one refresh in a transaction');
	$kafka->produce('undone', numbered(0, 5, 6));
	is($session->query_safe($refresh), 2, 'and a second, which goes on from it');
	is($node->ids('undone') . '/' . $node->offsets('undone', 'position'), '1 2 3/3', 'others see neither rows nor offsets');
	$session->query_safe('COMMIT');
	is($node->ids('undone') . '/' . $node->offsets('undone', 'position'), '1 2 3 4 5 6/6', 'and then both');

	$kafka->produce('undone', numbered(0, 7));
	$node->refresh('undone');
	$kafka->produce('undone', numbered(0, 8));
	is($session->query_safe($refresh), 1, 'a session goes on from where another left off');
	$session->quit;
	is($node->ids('undone'), '1 2 3 4 5 6 7 8', 'each is there once');
};

subtest 'queries' => sub {
	my $other = stream('other', schema => 'id int, tags jsonb');

	$kafka->produce('other', '{"id": 101, "tags": ["a", "b"]}', '{"id": 102, "tags": []}', '{"id": 103, "tags": ["c"]}');
	$node->ingest('listed', 'undone, other');
	$node->refreshes_to('listed', [ 1 .. 8, 101 .. 103 ], 'a list of topics');
	$node->ingest('arrayed', \q{ARRAY['other', 'undone']});
	$node->refreshes_to('arrayed', [ 1 .. 8, 101 .. 103 ], 'an array of topics');
	is($node->offsets('arrayed', 'topic, position'), '(other,3) (undone,8)', 'each with its position');

	$node->sql(q{CREATE TABLE names AS VALUES (101, 'one'), (101, 'uno'), (102, 'two');}
		  . define_stream('joined', "SELECT id, column2 FROM $other k JOIN names ON id = column1")
		  . define_stream('expanded', "SELECT id, tag FROM $other k, jsonb_array_elements_text(tags) tag")
		  . define_stream('filtered', "SELECT id FROM $other WHERE id = 101")
		  . define_stream('united', "SELECT id FROM $other UNION ALL SELECT id FROM " . stream('codecs')));
	$node->refreshes_to('joined', [ 101, 101, 102 ], 'a join');
	$node->refreshes_to('expanded', [ 101, 101, 103 ], 'a function that expands');
	$node->refreshes_to('filtered', [101], 'a filter');
	is($node->offsets('filtered', 'lag'), 0, 'which consumes what it leaves out');
	$node->refreshes_to('united', [ 1 .. 4, 101 .. 103 ], 'a union of streams');

	$node->sql(define_stream('summed', "SELECT sum(id) AS id FROM $other"));
	$node->refreshes_to('summed', [306], 'totals');

	$node->sql(define_stream('filtered', "SELECT id FROM $other"));
	$kafka->produce('other', numbered(0, 104));
	$node->refreshes_to('filtered', [ 101, 104 ], 'a changed query keeps its position');
	$node->refreshes_to('summed', [410], 'totals count each message once');
	$node->fails(define_stream('counted', "SELECT array_agg(_offset) FROM $other"), qr/ERROR:  0A000/, 'no aggregate that needs all rows');
	$node->fails(define_stream('lost', 'SELECT * FROM ' . stream('absent')) . q{SELECT dlt.refresh('lost')},
		qr/ERROR:  42704: .*absent/, 'a missing topic is named');
	ok(!$kafka->describe_topic('absent'), 'and not created');
};

subtest "a producer's transactions" => sub {
	$node->ingest('marked', 'marked');
	for ([ commit => 1, 2 ], [ abort => 91, 92 ])
	{
		my ($ending, @ids) = @$_;

		$kafka->begin;
		$kafka->produce('marked', numbered(0, @ids));
		$kafka->$ending;
		$node->refreshes_to('marked', [ 1, 2 ], "after a transaction's $ending");
		is($node->offsets('marked', 'lag'), 0, 'its marker leaves no lag');
	}
	$kafka->begin;
	$kafka->produce('marked', numbered(0, 3));
	$kafka->produce_with({}, 'marked', numbered(0, 4));
	$node->refreshes_to('marked', [ 1, 2 ], 'a refresh stops before an open transaction');
	$kafka->commit;
	$node->refreshes_to('marked', [ 1 .. 4 ], 'and the next goes on from there');
};

subtest 'compaction' => sub {
	my $id = 0;

	$node->ingest('compacted', 'compacted');
	$kafka->produce('compacted', { key => 'same', value => '{"id": 0}' });
	$node->refresh('compacted');
	$node->wait_until(
		'the record at the stored offset is compacted away',
		sub {
			$kafka->produce('compacted', { key => 'same', value => '{"id": ' . ++$id . '}' });
			return ($kafka->consume('compacted'))[0]{offset} > 1;
		});
	$node->refresh('compacted');
	is($node->sql('SELECT max(id), count(*) FILTER (WHERE id = 1) FROM compacted'), "$id|0", 'the rest is read');
	is($node->offsets('compacted', 'lag'), 0, 'and no lag is left');
};

subtest 'starting_offsets and seek' => sub {
	my $at = sub { return { value => qq({"id": $_[0]}), timestamp => $_[0] * 86_400_000 } };

	$kafka->produce('timed', map { $at->($_) } 1 .. 3);
	$node->ingest('from_latest', 'timed', starting_offsets => 'latest');
	$node->ingest('from_time', 'timed', starting_offsets => '1970-01-03 00:00+00');
	$node->ingest('from_future', 'timed', starting_offsets => '1971-01-01');
	$node->refreshes_to('from_future', [], 'a time after the last message');
	$kafka->produce('timed', $at->(400));
	$node->ingest('from_latest', 'timed', starting_offsets => 'latest');
	$node->refreshes_to('from_latest', [400], '"latest" is as of the first definition');
	$node->refreshes_to('from_time', [ 2, 3, 400 ], 'a time includes its own message');
	$node->refreshes_to('from_future', [400], 'what comes later is read');
	$node->fails(define_stream('vague', 'SELECT * FROM ' . stream('timed', starting_offsets => 'soon')),
		qr/ERROR:  22/, 'anything else is refused');

	$kafka->produce('sought', map { $at->($_) } 11 .. 12);
	$node->ingest('sought', 'timed,sought');
	$node->sql(q{SELECT dlt.seek('sought', 'latest')});
	$node->refreshes_to('sought', [], 'seek to the end');
	$node->sql(q{BEGIN; SELECT dlt.seek('sought', 'earliest'); ROLLBACK});
	$node->refreshes_to('sought', [], 'a seek is rolled back');
	$node->sql(q{SELECT dlt.seek('sought', 'earliest', topic => 'sought')});
	$node->refreshes_to('sought', [ 11, 12 ], 'seek in one topic');
	$node->sql(q{SELECT dlt.seek('sought', '1970-01-13')});
	$node->refreshes_to('sought', [ 11, 12, 12, 400 ], 'seek to a time reads again');

	$node->sql(q{SELECT dlt.append_flow('sought', 'second', $$SELECT * FROM } . stream('codecs') . '$$)');
	$node->sql(q{SELECT dlt.seek('sought', 'latest', flow => 'second'); SELECT dlt.seek('sought', 'earliest', flow => 'second')});
	$node->refreshes_to('sought', [ 1 .. 4, 11, 12, 12, 400 ], 'seek in one flow');
	$node->fails("SELECT dlt.seek('sought', 'latest', $_ => 'absent')", qr/ERROR:  42704/, "an unknown $_")
	  for qw(flow topic);
	$node->sql(q{SELECT dlt.refresh('sought', full_refresh => true)});
	is($node->ids('sought'), '1 1 2 2 3 3 4 11 12 400', 'a full refresh starts over');
};

subtest 'partitions' => sub {
	my $count = 0;

	$kafka->produce('shared', map { numbered($_, $_) } 0 .. 3);
	for ([ '0,2', 0, 2 ], [ '1-3', 1 .. 3 ], [ '{0,1}', 0, 1 ], [ \'ARRAY[3]', 3 ])
	{
		my ($partitions, @ids) = @$_;

		$node->ingest('share_' . ++$count, 'shared', partitions => $partitions);
		$node->refreshes_to("share_$count", \@ids, ref $partitions ? 'an array' : $partitions);
	}
	$node->fails(define_stream('none', 'SELECT * FROM ' . stream('shared', partitions => $_)),
		qr/ERROR:  22023/, qq{"$_" is refused})
	  for '3/2', '2-1', 'all of them';

	$kafka->add_partitions('shared', 5);
	$kafka->produce_series('shared', 4, 500, { key => '#', value => $NUMBERED });
	my @shares;

	for my $half (1, 2)
	{
		$node->use_new_database("half_$half");
		$node->sql('CREATE EXTENSION dlt');
		$kafka->create_server($node, 'kafka');
		$node->ingest('half', 'shared', partitions => "$half/2");
		$node->refresh('half');
		push @shares, [ split / /, $node->ids('half') ];
	}
	$node->use_database('postgres');
	is_deeply([ sort { $a <=> $b } map { @$_ } @shares ], [ 0 .. 500 ], 'two databases split a topic');
	cmp_ok(scalar @$_, '>', 150, 'about evenly') for @shares;
};

subtest 'added partitions' => sub {
	$kafka->produce('growing', numbered(0, 99));
	$node->ingest($_, 'growing', starting_offsets => 'latest') for qw(by_hand live.growing);
	$node->run_continuously('live');
	$kafka->produce('growing', numbered(1, 1));
	$node->comes_to_count('live.growing', 1, 'a worker reads');
	$kafka->add_partitions('growing', 3);
	$kafka->produce('growing', numbered(2, 2, 3));
	$node->refreshes_to('by_hand', [ 1 .. 3 ], 'a new partition is read from its start');
	$node->comes_to_count('live.growing', 3, 'also by the worker');
	$node->stop_pipeline('live');
};

subtest 'the order of random streams' => sub { check_order($node, $kafka, 12) };

subtest 'ranks are offsets and positions where those are right' => sub {
	$node->ingest('steady', 'steady');
	for my $v (qw(a b))
	{
		$kafka->produce('steady', rows($v, [ 1 .. 20 ]));
		$node->refresh('steady');
	}
	$node->sql(q{SELECT dlt.seek('steady', 'earliest')});
	is($node->listed('steady', '_seq - _offset', 1), join(' ', (0) x 80), 'in a topic whose keys stay, also after a seek');

	$kafka->produce(
		'events', event('r', 1, 'a', lsn => 100), event('r', 2, 'a', lsn => 100), event('u', 1, 'b', lsn => 90),
		event('d', 2, 'a', lsn => 200), rows(undef, [2]), event('r', 1, 'b', lsn => undef), event('u', 1, 'c', lsn => 300),
		event('u', 1, 'b', lsn => 90), event('c', 3, 'a', lsn => 250), event('d', 3, 'a', lsn => 280), event('c', 3, 'b', lsn => 260),
		event('u', 1, 'd'), event('u', 1, 'e', scn => '2000'), event('u', 1, 'f', file => 'a.000002', pos => 7));
	my $positions = '100 100 101 200 200 201 300 101 250 280 301 1000 2000 2199023255559';

	$node->ingest('events', 'events', envelope => 'debezium');
	is($node->listed('events', '_source_position', '_offset'), $positions, 'a position is raised no further than it must be');
	$node->sql(q{SELECT dlt.seek('events', 'earliest'); TRUNCATE events});
	is($node->listed('events', '_source_position', '_offset'), $positions, 'and is the same after a seek');
};

subtest 'repeats of events that were never read' => sub {
	my @events = map { event('u', 1, "v$_", lsn => 10 * $_, ts_ms => $_) } 1 .. 4;

	$kafka->produce('repeated', @events[ 0, 1 ]);
	$node->replicate('repeated', 'repeated', envelope => 'debezium', starting_offsets => 'latest');
	$kafka->produce('repeated', @events[ 2, 3 ]);
	$node->refresh('repeated');
	$kafka->produce('repeated', @events[ 1 .. 3 ]);
	is($node->listed('repeated', 'v', 1), 'v4', 'do not outrank the repeats that follow them');
	$kafka->produce('repeated', $events[0], event('t', undef, undef, lsn => 15, ts_ms => 1), @events[ 1 .. 3 ]);
	is($node->listed('repeated', 'v', 1), 'v4', 'nor does a truncate among them');
};

subtest 'keys that move to added partitions' => sub {
	$kafka->produce('grown', rows('old', [ 1 .. 30 ]));
	$node->replicate('read_before', 'grown', on_error => 'fail');
	$node->refresh('read_before');
	$kafka->produce('grown', rows('unread', [ 1 .. 30 ]), { partition => 0, value => '{"id": 31, "v": "new"}' });
	$kafka->add_partitions('grown', 3);
	$kafka->produce('grown', rows('new', [ 1 .. 30 ], timestamp => 1000));
	$node->replicate('read_after', 'grown', on_error => 'fail');
	$node->replicate('checked', 'grown');
	$node->sql(q{ALTER TABLE checked ADD CHECK (id <> 31)});
	is($node->listed('read_before', 'v', 1), join(' ', ('new') x 31), 'old and new messages wait together, and the clock is off');
	is($node->listed('read_after', 'v', 1), join(' ', ('new') x 31), 'or are read for the first time');
	is($node->listed('checked', 'v', 1), join(' ', ('new') x 30), 'or with a row that the table rejects');

	$node->replicate('blocked', 'blocked');
	$node->refresh('blocked');
	$kafka->begin;
	$kafka->produce('blocked', rows('old', [1], partition => 0));
	$kafka->add_partitions('blocked', 3);
	$kafka->produce_with({}, 'blocked', rows('new', [1], partition => 2));
	$node->fails(q{SET dlt.kafka_timeout = '1s'; SELECT dlt.refresh('blocked')}, qr/ERROR:  40001: .*open transaction/s,
		'an old message behind an open transaction is waited for');
	$kafka->commit;
	is($node->listed('blocked', 'v', 1), 'new', 'and then takes its place');

	$kafka->produce_series('cut', 1, 4000, { key => '{"id":#}', value => '{"id": #, "v": "old", "filler": "' . 'x' x 10_000 . '"}' });
	$kafka->add_partitions('cut', 3);
	$kafka->produce('cut', rows('new', [ 1 .. 4000 ]));
	$node->replicate('batched.cut', 'cut');
	$node->run_continuously('batched');
	$node->wait_until('the backlog is read', q{SELECT sum(lag) = 0 FROM dlt.kafka_offsets WHERE topic = 'cut'});
	is($node->sql('SELECT v, count(*) FROM batched.cut GROUP BY v'), 'new|4000', "a worker's batch leaves no old message behind");
	$node->stop_pipeline('batched');
};

subtest 'lag behind an open transaction' => sub {
	$node->ingest('held', 'held');
	$kafka->begin;
	$kafka->produce('held', numbered(0, 1));
	$kafka->produce_with({}, 'held', numbered(0, 2 .. 4));
	$node->refreshes_to('held', [], 'messages wait behind an open transaction');
	is($node->offsets('held', 'lag'), 4, 'and are counted');
	is($node->sql(q{SELECT state FROM dlt.datasets WHERE dataset = 'public.held'}), 'stale', 'so the table is not fresh');
	$kafka->abort;
	$node->refreshes_to('held', [ 2 .. 4 ], 'until it ends');
	is($node->offsets('held', 'lag'), 0, 'which leaves no lag');
	is($node->sql(q{SELECT inserted FROM dlt.refresh('held', full_refresh => true)}), 3, 'and is no loss to a full refresh');
};

subtest 'a backlog of several batches' => sub {
	$kafka->produce_series('backlog', 1, 8000, { key => '#', value => '{"id": #, "filler": "' . 'x' x 10_000 . '"}' });
	$node->ingest('behind.backlog', 'backlog');
	$node->run_continuously('behind');
	$node->comes_to_count('behind.backlog', 8000, 'a worker catches up');
	cmp_ok($node->sql('SELECT count(DISTINCT xmin::text) FROM behind.backlog'), '>=', 3, 'in transactions of bounded size');
	$kafka->produce('backlog', numbered(1, 8001));
	$node->comes_to_count('behind.backlog', 8001, 'and then follows');
	$node->stop_pipeline('behind');
};

subtest 'fifteen types of record in a topic' => sub {
	$kafka->produce('mixed', map { { value => qq({"id": $_}), headers => { 'dlt.record' => 'type' . $_ % 16 } } } 1 .. 160);
	$node->ingest("store.t$_", 'mixed', record => "type$_") for 1 .. 15;
	$node->sql('CREATE VIEW all_types AS ' . join ' UNION ALL ', map { "SELECT $_ AS type, * FROM store.t$_" } 1 .. 15);

	$node->sql(q{SELECT dlt.expect_or_fail('store.t9', 'small', 'id < 100')});
	$node->sql(q{SELECT dlt.create_pipeline('store', development => true)});
	is($node->run_update(q{'store'}), 'failed', 'one flow of a background update fails');
	is($node->sql('SELECT count(*) FROM all_types'), 0, 'and the others do not commit without it');
	$node->sql(q{SELECT dlt.drop_expectation('store.t9', 'small')});

	$node->refresh('store.t3');
	$node->refresh('store');
	$node->holds(
		'(SELECT type, id, _offset FROM all_types)',
		'SELECT i % 16, i, i - 1 FROM generate_series(1, 160) i WHERE i % 16 > 0',
		'each row reaches its table once, though one table was ahead');
	is($node->sql(q{SELECT sum(lag) FROM dlt.kafka_offsets WHERE topic = 'mixed'}), 0, 'an unwanted type leaves no lag');
};

# librdkafka has one thread of this name for each client.
sub clients_of_workers
{
	my @workers = split /\n/, $node->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'dlt %'});

	return scalar grep { (eval { slurp_file($_) } // '') eq "rdk:main\n" } map { glob "/proc/$_/task/*/comm" } @workers;
}

subtest 'flows of one topic in a continuous pipeline' => sub {
	my $all = '(' . join(' UNION ALL ', map { "TABLE busy.t$_" } 0 .. 4) . ')';
	my %states;

	$node->sql(define_stream("busy.t$_", 'SELECT id FROM ' . stream('busy') . " WHERE id % 5 = $_")) for 0 .. 4;
	$node->wait_for_no_workers;
	$node->run_continuously('busy');
	$kafka->start_load('busy', 1, 1000, $NUMBERED);
	$node->wait_until(
		'ten states have been seen',
		sub {
			my ($count, $highest) = split /[|]/, $node->sql("SELECT count(*), coalesce(max(id), 0) FROM $all t");

			$states{$count} = $highest - $count;
			return keys %states >= 10;
		});
	is(sum(map { abs } values %states), 0, 'no snapshot sees one table ahead of another');
	is(clients_of_workers(), 2, 'they have one consumer, and one client that asks about the topic');
	my $count = $kafka->stop_load;

	$node->sql("CREATE VIEW all_busy AS $all");
	$node->comes_to_count('all_busy', $count, 'and miss nothing');
	$node->stop_pipeline('busy');
};

subtest 'dump and restore' => sub {
	my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

	$node->use_new_database('original');
	$node->sql('CREATE EXTENSION dlt');
	$kafka->create_server($node, 'kafka');
	$kafka->produce('moved', numbered(0, 1, 2), numbered(1, 3), { partition => 1, value => '{' });
	$node->ingest('moved', 'moved');
	$node->ingest('unread', 'moved', starting_offsets => 'latest');
	$node->refresh('moved');
	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", 'original' ], 'dump');
	$kafka->produce('moved', numbered(0, 4), numbered(1, 5));

	$node->use_new_database('restored');
	$kafka->freeze;
	$node->command_checks_all([ 'pg_restore', '--dbname=restored', $dump ], 0, [], [qr/\A\z/], 'restore needs no broker');
	$kafka->thaw;
	$node->refreshes_to('moved', [ 1 .. 5 ], 'the copy goes on from the dumped offsets');
	$node->refreshes_to('unread', [ 4, 5 ], 'also where nothing had been read');
	is($node->quarantined('moved'), 'moved:1:1', 'and has the quarantine');

	$node->fails(q{DROP SERVER kafka; SELECT dlt.refresh('moved')}, qr/ERROR:  42704: .*kafka/, 'a dropped server is named');
	is($node->offsets('moved', 'position'), '3 3', 'and leaves the offsets');
	$node->sql('DROP TABLE moved, unread');
	is($node->sql('SELECT count(*) FROM dlt.kafka_offsets'), 0, 'offsets go with their table');
};

done_testing();
