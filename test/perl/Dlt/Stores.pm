# Stores end equal to their share, whatever happens to their topics and to headquarters.
#
# A store here is a model: it remembers the message with the highest number for each key, over all
# that it has ever read.  Its share comes from a plain query.
package Dlt::Stores;

use strict;
use warnings;

use Dlt::Pipelines;
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils;
use Test::More;

my $CENTURY_MS = 3_155_760_000_000;

sub new
{
	my ($class, $kafka, $node) = @_;

	return bless { kafka => $kafka, node => $node }, $class;
}

# A new database with three stores, whose topics are named after it.
sub begin
{
	my ($self, $name, $options) = @_;
	my $node = $self->{node};

	@$self{qw(name held)} = ($name, {});
	$options //= '';
	$node->use_new_database($name);
	$node->sql('CREATE EXTENSION dlt');
	$self->{kafka}->create_server($node, 'kafka');
	$node->sql(<<~"SQL");
		ALTER DATABASE $name SET work_mem = '64kB';
		CREATE TABLE own (id int PRIMARY KEY, store int, note text);
		CREATE TABLE common (id int PRIMARY KEY, note text);
		INSERT INTO own SELECT i, i % 3 + 1, 'first' FROM generate_series(1, 12) i;
		INSERT INTO common SELECT i, 'first' FROM generate_series(1, 4) i;
		SELECT dlt.create_demux('feed', 'VALUES (1), (2), (3)');
		SELECT dlt.add_route('feed', 'own', '{id}', 'store', record => 'own');
		SELECT dlt.add_route('feed', 'common', '{id}', shared => true, record => 'common');
		SELECT dlt.create_kafka_sink('sink', 'feed', 'kafka', '$name.{store}' $options);
		SQL
	return $node;
}

# Make a change, and refresh.  Returns the warnings.
sub publish
{
	my ($node, $change) = @_;
	my ($status, undef, $messages) =
	  $node->attempt(($change // '') . q{; SELECT dlt.refresh('feed'); SELECT dlt.refresh('sink')});

	die "$messages\n" if $status != 0;
	return $messages;
}

sub rows_of
{
	my ($self, $node, $store) = @_;
	my $held = $self->{held}{$store} //= {};
	my @topics = split /\n/, $node->sql("SELECT topic FROM dlt.store_topics WHERE store = '$store'");

	for my $message (grep { $_->{headers}{'dlt.seq'} } map { $self->{kafka}->consume($_) } @topics)
	{
		my $known = $held->{ $message->{key} };

		$held->{ $message->{key} } = $message if !$known || $message->{headers}{'dlt.seq'} > $known->{headers}{'dlt.seq'};
	}
	return map { join '|', $store, $_->{headers}{'dlt.record'}, @{ decode_json($_->{value}) }{qw(id note)} }
	  grep { defined $_->{value} } values %$held;
}

# Assert that the stores, having read their topics, hold the rows that meet a condition.
sub hold
{
	my ($self, $node, $name, %options) = @_;
	my @stores = @{ $options{stores} // [ 1 .. 3 ] };
	my $condition = $options{where} // 'true';
	my $share = $node->sql(<<~"SQL");
		SELECT s, record, id, note
		FROM unnest(ARRAY[@{[ join ',', @stores ]}]) s,
		     (SELECT 'own' AS record, * FROM own UNION ALL SELECT 'common', id, NULL, note FROM common) r
		WHERE coalesce(store, s) = s AND $condition
		SQL
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is_deeply([ sort map { $self->rows_of($node, $_) } @stores ], [ sort split /\n/, $share ], $name);
}

# The sink's state, and then that of each store.
sub states
{
	my ($node) = @_;

	return $node->sql(<<~'SQL');
		SELECT (SELECT state FROM dlt.datasets WHERE kind = 'sink') || ': ' || string_agg(state, ' ' ORDER BY store)
		FROM dlt.store_topics WHERE NOT shared
		SQL
}

sub count_messages
{
	my ($self) = @_;
	my $count = 0;

	$count += $_->{end} for map { $self->{kafka}->offsets("$self->{name}.$_") } 1 .. 3;
	return $count;
}

sub remake_topic
{
	my ($self, $topic, %config) = @_;

	$self->{kafka}->delete_topic($topic);
	return $self->{kafka}->create_topic($topic, %config);
}

sub check_topics
{
	my ($self) = @_;
	my $kafka = $self->{kafka};
	my $node = $self->begin('topics');

	$kafka->create_topic('topics.1', 'cleanup.policy' => 'compact', 'segment.ms' => 3_600_000);
	$kafka->create_topic('topics.2', 'retention.ms' => 604_800_000);
	like(publish($node), qr/"topics.2" would lose entries/, 'a topic with a retention is refused');
	is(states($node), 'failed: fresh failed fresh', 'and reported');
	$self->hold($node, 'while the others are served', stores => [ 1, 3 ]);
	is_deeply([ @{ $kafka->describe_topic('topics.1')->{config} }{qw(delete.retention.ms segment.ms)} ],
		[ $CENTURY_MS, 3_600_000 ], 'a compacted topic is made to keep tombstones, and its other settings');
	is($kafka->describe_topic('topics.3')->{config}{'delete.retention.ms'}, $CENTURY_MS, 'a new one keeps them too');

	$self->remake_topic('topics.2');
	$kafka->forbid('topics.2', 'write');
	like(publish($node, q{UPDATE common SET note = 'second'}), qr/could not write to topic "topics.2"/, 'one refuses messages');
	$self->hold($node, 'which holds up no other', stores => [ 1, 3 ]);
	$kafka->forbid('topics.2');
	publish($node, 'DELETE FROM common WHERE id = 1');
	$self->hold($node, 'it catches up once the cause is gone');

	$node->sql(q{UPDATE own SET note = 'third' WHERE store = 3; SELECT dlt.refresh('feed')});
	is(states($node), 'stale: fresh fresh stale', 'a store whose entries wait is stale');
	publish($node);

	my ($offsets) = $kafka->offsets('topics.1');
	$self->remake_topic('topics.1', 'cleanup.policy' => 'compact');
	$kafka->produce('topics.1', map { { key => $_, value => 'other' } } 1 .. $offsets->{end});
	$kafka->delete_records('topics.2', 0, 3);
	$kafka->delete_topic('topics.3');
	like(publish($node), qr/deleted or emptied: 3/, 'topics are made anew to the same length, cut and deleted');
	is(scalar(grep { !defined $_->{value} } $kafka->consume('topics.3')), 1, 'they get their deletes again');
	$self->{held} = {};
	$self->hold($node, 'and their rows, with nothing new to send');

	my $before = $self->count_messages;
	is(publish($node) . states($node), 'fresh: fresh fresh fresh', 'then all is well');
	$node->sql(q{SELECT dlt.create_kafka_sink('guest', 'own', 'kafka', 'topics.1', keys => '{id}', record => 'guest')});
	$node->refresh('guest');
	is(publish($node) . $self->count_messages, $before + 12, 'another record may share a topic');
	return;
}

sub check_rights
{
	my ($self) = @_;
	my $kafka = $self->{kafka};
	my $node = $self->begin('rights');

	publish($node);
	for my $operation (qw(all write describe_configs read))
	{
		# Only a topic with a message that the sink does not know has to be read.
		$kafka->produce('rights.2', { key => 'other', value => 'other' }) if $operation eq 'read';
		$kafka->forbid('rights.2', $operation);
		like(publish($node, "UPDATE own SET note = '$operation'"), qr/"rights.2".*authoriz/i, "a topic forbids $operation");
		is(states($node), 'failed: fresh failed fresh', 'and the others are served');
	}
	$kafka->forbid('rights.2');
	is(publish($node) . states($node), 'fresh: fresh fresh fresh', 'the ban is lifted');
	$self->hold($node, 'and the store catches up');

	# Only the search for a later message than the sink's reads the broker's file.
	$kafka->produce('rights.2', { key => 'later', value => 'other' });
	$kafka->flip_log('rights.2');
	like(publish($node, q{SET dlt.kafka_timeout = '1s'; UPDATE own SET note = 'damaged'}), qr/could not reach.*"rights.2"/, 'a partition gives no offsets');
	is(states($node), 'failed: fresh failed fresh', 'which spoils no other answer of its broker');
	$kafka->flip_log('rights.2');
	return;
}

sub check_large_rows
{
	my ($self) = @_;
	my $node = $self->begin('large');

	$self->{kafka}->create_topic('large.3', 'max.message.bytes' => 2000);
	publish($node, <<~'SQL');
		INSERT INTO own VALUES (20, 2, repeat('x', 1300000));
		INSERT INTO own SELECT i, 3, repeat('y', CASE WHEN i % 2 = 0 THEN 100 ELSE 3000 END) FROM generate_series(101, 350) i
		SQL
	is(states($node), 'failed: fresh failed failed', "rows are too large for the server's limit, and for a topic's");
	$self->hold($node, 'all others are served', where => 'length(note) < 2000');
	my $before = $self->count_messages;
	like(publish($node), qr/topics that lack entries: 2/, 'each refresh warns');
	is($self->count_messages, $before, 'and repeats nothing');

	# More rows are held back than a topic lists, so the rest are found by reading it back.
	publish($node, q{UPDATE own SET note = 'short' WHERE id = 20 OR id BETWEEN 101 AND 130});
	publish($node);
	is(states($node), 'failed: fresh fresh failed', 'a row that is shortened is sent');
	publish($node, q{DELETE FROM own WHERE id BETWEEN 131 AND 348});
	publish($node);
	like($node->sql(q{SELECT last_error FROM dlt.store_topics WHERE store = '3'}), qr/"id": 349/, 'none is forgotten');
	$self->remake_topic('large.3');
	publish($node);
	is(states($node), 'fresh: fresh fresh fresh', 'a higher limit lets the last through');
	$self->hold($node, 'and the stores have all');
	return;
}

# Send the stores what a copy from before knows nothing of.
sub make_lost_history
{
	my ($self, $node) = @_;

	publish($node, <<~'SQL');
		UPDATE own SET note = 'lost' WHERE id IN (1, 2);
		UPDATE own SET store = store % 3 + 1 WHERE id = 3;
		DELETE FROM own WHERE id = 4;
		UPDATE common SET note = 'lost' WHERE id = 1;
		DELETE FROM common WHERE id = 2;
		INSERT INTO common SELECT i, 'lost' FROM generate_series(4, 200) i ON CONFLICT DO NOTHING
		SQL
	return $self->hold($node, 'the stores get changes that will be lost');
}

sub check_dump
{
	my ($self) = @_;
	my $node = $self->begin('origin', q{, copies => 2, shared_topic => 'origin_shared.{copy}'});
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/origin';

	publish($node, 'DELETE FROM common WHERE id = 4');
	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", $node->connstr('origin') ], 'pg_dump');
	$self->make_lost_history($node);
	publish($node, q{SELECT dlt.add_route('feed', 'own', shared => true, record => 'own')});
	$self->rows_of($node, $_) for 1 .. 3;

	my $before = $self->count_messages;
	$node->sql('CREATE DATABASE twin TEMPLATE origin');
	$node->use_database('twin');
	is(states($node), 'failed: failed failed failed', 'a sink is failed in a copy of a template');
	$node->use_new_database('restored');
	$node->command_ok([ 'pg_restore', '--dbname=restored', $dump ], 'pg_restore');
	is(states($node), 'failed: failed failed failed', 'and after a restore');
	like(publish($node, q{UPDATE own SET note = 'restored' WHERE id = 1}), qr/is a copy.*dlt[.]resume_sink/, 'it names the way on');
	is($node->run_update(q{'public', 'sink'}), 'failed', 'an update fails');
	is($self->count_messages, $before, 'and nothing is sent');

	publish($node, q{SELECT dlt.resume_sink('sink')});
	$self->hold($node, 'once resumed, it puts the stores right');
	$before = $self->count_messages;
	$node->use_database('origin');
	like(publish($node, q{UPDATE own SET note = 'late'}), qr/another copy.*dlt[.]resume_sink/, 'the original stops');
	is($self->count_messages, $before, 'before it writes');
	publish($node, q{SELECT dlt.add_route('feed', 'own', store_column => 'store', record => 'own'), dlt.resume_sink('sink')});
	$self->hold($node, 'it can take the topics back');
	return;
}

# Real stores, each in a schema, since only dlt knows what to do with a reset.
sub check_lost_topics
{
	my ($self) = @_;
	my $node = $self->begin('disaster');
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/disaster';
	my $read = sub {
		my ($store, $options) = @_;

		return "STREAM read_kafka(server => 'kafka', topics => 'disaster.$store', format => 'json', "
		  . "schema => 'id int, note text'$options)";
	};
	my ($own, $common, $any) = map { $read->(1, $_) } q{, record => 'own'}, q{, record => 'common'}, '';

	publish($node);
	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", $node->connstr('disaster') ], 'pg_dump');
	$node->sql(<<~"SQL");
		SELECT dlt.apply_changes('shop.common', \$\$$common\$\$, keys => '{id}');
		SELECT dlt.apply_changes('shop.history', \$\$$common\$\$, keys => '{id}', stored_as_scd_type => 2);
		SELECT dlt.apply_changes('shop.by_seq', \$\$$common\$\$, '{id}', '_seq', apply_as_deletes => '_deleted');
		SELECT dlt.apply_changes('shop.own', \$\$SELECT id, note FROM $any WHERE _record = 'own'\$\$, keys => '{id}');
		SELECT dlt.apply_changes('shop.mixed', \$\$$common\$\$, keys => '{id}');
		SELECT dlt.apply_changes('shop.mixed', \$\$@{[ $read->(2, q{, record => 'own'}) ]}\$\$, '{id}', name => 'other');
		SELECT dlt.create_streaming_table('shop.log', \$\$SELECT id FROM $own\$\$);
		SQL
	publish($node, q{INSERT INTO own VALUES (30, 1, 'lost'); DELETE FROM own WHERE id = 6});
	$self->make_lost_history($node);
	$node->refresh('shop');

	$self->{kafka}->delete_topic('disaster.1');
	$node->use_new_database('recovered');
	$node->command_ok([ 'pg_restore', '--dbname=recovered', $dump ], 'pg_restore');
	$node->sql(q{SELECT dlt.resume_sink('sink')});
	is(states($node), 'stale: stale stale stale', 'a resumed sink has yet to look at its topics');
	publish($node, q{UPDATE common SET note = repeat('x', 1300000) WHERE id = 3});
	is($self->count_resets, 0, 'no reset is sent while a row is held back');
	publish($node, q{UPDATE common SET note = 'short' WHERE id = 3});
	is(publish($node) . states($node) . ' ' . $self->count_resets, 'fresh: fresh fresh fresh 2', 'then one for each record');

	my %share = map { $_ => $node->sql("SELECT id, note FROM $_ ORDER BY id") } 'common', 'own WHERE store = 1';
	$node->use_database('disaster');
	like(($node->attempt(q{SELECT dlt.refresh('shop')}))[2], qr/shop[.]mixed: may have rows/, 'a table of two sources warns');
	is($node->sql("SELECT id, note FROM shop.$_ ORDER BY id"), $share{common}, "shop.$_ loses the rows of the lost history")
	  for 'common', 'by_seq', 'history WHERE __end_at IS NULL';
	is($node->sql('SELECT id, note FROM shop.own ORDER BY id'), $share{'own WHERE store = 1'}, 'and so does shop.own');
	is($node->sql('SELECT count(*) FROM shop.log WHERE id IS NULL'), 0, 'a reset is no row');
	return;
}

sub count_resets
{
	my ($self) = @_;

	return scalar grep { exists $_->{headers}{'dlt.reset'} } map { $self->{kafka}->consume("$self->{name}.$_") } 1 .. 3;
}

sub start_backup
{
	my ($self, $name, %options) = @_;
	my $copy = Dlt::Pipelines->new($name);

	$copy->init_from_backup($self->{node}, 'base', %options);
	$copy->use_database($self->{name});
	$copy->start;
	return $copy;
}

sub check_physical_copies
{
	my ($self) = @_;
	my $node = $self->begin('physical', q{, topic_config => '{"partitions": 2}'});

	publish($node, 'DELETE FROM common WHERE id = 4');
	$node->backup('base');
	$self->make_lost_history($node);

	my $backup = $self->start_backup('backup');
	like(publish($backup, q{UPDATE own SET note = 'backup' WHERE id = 1}), qr/differ from this database/, 'a base backup starts');
	$self->hold($backup, 'and puts the stores right by itself');
	publish($node);
	like(publish($backup, q{UPDATE own SET note = 'late'}), qr/is stopped/, 'it gives way to an original that still runs');
	$backup->restart;
	is(states($backup), 'failed: failed failed failed', 'for good');
	publish($node, q{UPDATE own SET note = 'original' WHERE id IN (1, 5)});
	$self->hold($node, 'and the stores follow the original');
	$backup->stop;

	my $route = q{CREATE TABLE extra (id int, note text); SELECT dlt.add_route('feed', 'extra', '{id}', shared => true);};
	publish($node, "$route INSERT INTO extra VALUES (1, 'lost')");

	# The standby lags, since nothing is archived for it.
	my $standby = $self->start_backup('standby', has_restoring => 1);
	$standby->promote;
	publish($standby);
	publish($standby, $route);
	$self->hold($standby, 'a promoted standby puts the stores right, also for a route that is added once more');
	$node->restart;
	like(publish($node, q{UPDATE own SET note = 'late'}), qr/is stopped/, 'and the old primary stops when it comes back');
	publish($standby, q{UPDATE own SET note = 'promoted' WHERE id = 2});
	$self->hold($standby, 'while the new one goes on');
	$standby->stop;
	return;
}

sub check_all
{
	my ($self) = @_;

	subtest 'topics' => sub { $self->check_topics };
	subtest 'rights' => sub { $self->check_rights };
	subtest 'large rows' => sub { $self->check_large_rows };
	subtest 'a dump' => sub { $self->check_dump };
	subtest 'a dump, and a lost topic' => sub { $self->check_lost_topics };
	subtest 'physical copies' => sub { $self->check_physical_copies };
	return;
}

1;
