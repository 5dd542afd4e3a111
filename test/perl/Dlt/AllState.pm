# A database with every kind of state that dlt stores, all of it with changes pending.
#
#   my $all_state = Dlt::AllState->new($node, $kafka);    # a node of Dlt::Pipelines, preloaded
#   ...                                              # move the database, or update the extension
#   $all_state->check_moved($other_node);
#
# It has a Dlt::TableState, and adds what that lacks.  Its background pipelines are left in the middle of
# a refresh, waiting at the gate.  Its topics are its own, so several can share a broker.
package Dlt::AllState;

use strict;
use warnings;

use Dlt::TableState;
use Dlt::Sql qw(define_stream define_view literal);
use Dlt::Volume qw(read_files);
use JSON::PP qw(decode_json);
use Test::More;

# What a server needs for its workers.
our @SETTINGS = ("shared_preload_libraries = 'dlt'", 'max_worker_processes = 16');

my $ITEMS = 'raw.items';
my $SALES = 'raw.sales';

# Between them they have state tables of each rule, found by hashes of many types.
my %VIEWS = (
	typed => "SELECT size, tags, spot, doc, weight, born FROM $ITEMS",
	by_type => "SELECT size, tags, spot, doc, weight, born, count(*) FROM $ITEMS GROUP BY 1, 2, 3, 4, 5, 6",
	distinct_items => "SELECT store, count(DISTINCT item), var_samp(amount) FROM $SALES GROUP BY ROLLUP (store)",
	lists => "SELECT store, array_agg(id ORDER BY id) FROM $SALES GROUP BY store",
	latest => "SELECT DISTINCT ON (item) item, amount FROM $SALES ORDER BY item, id DESC",
	unsold => "SELECT id FROM $ITEMS EXCEPT SELECT item FROM $SALES WHERE amount > 25",
	padded => "SELECT i.id, s.amount FROM $ITEMS i FULL JOIN $SALES s ON s.item = i.id",
	sold => "SELECT id FROM $ITEMS i WHERE EXISTS (SELECT FROM $SALES s WHERE s.item = i.id)",
	extracted => "SELECT s.id, c.id AS code FROM $SALES s JOIN raw.codes c ON c.id = s.item WHERE c.kind = 1",
	recent => "SELECT id FROM $ITEMS WHERE born > now() - interval '100 years'",
	inlined => 'SELECT store, sum(doubled) FROM raw.doubled GROUP BY store',
	called => "SELECT id, raw.twice(amount) FROM $SALES",
	counted => "SELECT id, amount FROM $SALES JOIN (WITH RECURSIVE n (i) AS "
	  . "(SELECT min(id) FROM $ITEMS UNION ALL SELECT DISTINCT i + 1 FROM n WHERE i < 9) TABLE n) n ON i = item",
	reached => "WITH RECURSIVE r AS (SELECT id, size FROM $ITEMS UNION SELECT s.id, size FROM $SALES s JOIN r ON s.item = r.id) TABLE r");

# A part of the first is recomputed, and version 0.1.0 recomputed the second.
my %IS_AUTO = (counted => 1, reached => 1);

my $SCRIPT = <<~"SQL";
	CREATE STREAMING TABLE sales (CONSTRAINT large EXPECT (amount > 5) ON VIOLATION DROP ROW)
	AS SELECT id, amount FROM STREAM($SALES);
	CREATE MATERIALIZED VIEW total AS SELECT count(*), sum(amount) FROM sales;
	SQL
my $DEPLOY = 'dlt.deploy(' . literal($SCRIPT) . ", schema => 'scripted')";

my $instances = 0;

# The role that owns all of it.  A cluster that one is restored into needs it first.
sub create_owner
{
	my ($class, $node) = @_;

	return Dlt::TableState->create_owner($node);
}

sub new
{
	my ($class, $node, $kafka) = @_;
	my $self = bless { kafka => $kafka, topic => 'state' . ++$instances, round => 0 }, $class;

	$class->create_owner($node);
	$self->{table_state} = Dlt::TableState->new($node, 'shop');
	$self->{volume} = Dlt::Volume->new($node);
	$node->create_gate;
	$kafka->create_topic("$self->{topic}.in", partitions => 2);
	$kafka->create_server($node, 'broker');
	$node->sql('GRANT USAGE ON FOREIGN SERVER landing, broker TO PUBLIC; GRANT SELECT ON gate TO PUBLIC');

	$self->run($node, sources() . $self->datasets . pipelines());
	for (1 .. 2)
	{
		$self->change($node);
		$node->refresh('kept edge scripted');
	}
	$self->check_background($node, 'beforehand');

	# The feed has entries that its sink has yet to publish, and everything has changes to read.
	$node->set_gate('closed');
	$self->change($node);
	$node->refresh('edge.feed');
	$self->change($node);
	$node->wait_for_jobs(2);
	$self->{update} = $node->sql(q{SELECT update_id FROM dlt.updates WHERE pipeline = 'live'});
	return $self;
}

sub run
{
	my ($self, $node, $script) = @_;

	return $self->{table_state}->run($node, $script);
}

sub sources
{
	return <<~"SQL";
		CREATE SCHEMA raw;
		CREATE TYPE raw.size AS ENUM ('small', 'large');
		CREATE TYPE raw.spot AS (aisle int, size raw.size);
		CREATE TABLE $ITEMS (id int PRIMARY KEY, size raw.size, tags text[], spot raw.spot, doc jsonb,
		    weight float8, born timestamptz);
		CREATE TABLE $SALES (id int PRIMARY KEY, store int, item int, amount numeric);
		CREATE TABLE raw.stores AS SELECT generate_series(0, 1) AS store;
		CREATE TABLE raw.ticks (id int);
		CREATE TABLE raw.codes (id int PRIMARY KEY, kind int);
		INSERT INTO raw.codes SELECT i, i % 20 FROM generate_series(1, 15000) i;
		CREATE VIEW raw.doubled AS SELECT store, amount * 2 AS doubled FROM $SALES;
		CREATE FUNCTION raw.twice(n numeric) RETURNS numeric IMMUTABLE RETURN n * 2;
		SQL
}

sub datasets
{
	my ($self) = @_;
	my $topic = $self->{topic};
	my $messages = "read_kafka(server => 'broker', topics => '$topic.in', format => 'json', schema => 'id int')";

	return join '', (map { define_view("kept.$_", $VIEWS{$_}, $IS_AUTO{$_} ? 'auto' : undef) } sort keys %VIEWS),
	  define_stream('kept.files', 'SELECT id FROM STREAM ' . read_files('*.csv', schema => 'id int')),
	  define_stream('kept.messages', "SELECT id FROM STREAM $messages"), <<~"SQL";
		SELECT dlt.create_streaming_table('kept.by_store', 'SELECT * FROM STREAM($SALES)', partition_by => 'store');
		SELECT dlt.create_streaming_table('kept.backfilled', 'SELECT id FROM STREAM($SALES)');
		SELECT dlt.append_flow('kept.backfilled', 'backfill', 'SELECT -1 AS id', once => true);
		SELECT dlt.create_demux('edge.feed', stores => 'TABLE raw.stores');
		SELECT dlt.add_route('edge.feed', '$SALES', keys => '{id}', store_column => 'store');
		SELECT dlt.add_route('edge.feed', '$ITEMS', keys => '{id}', shared => true);
		SELECT dlt.create_kafka_sink('to_stores', 'edge.feed', server => 'broker', topic => '$topic.{store}');
		SELECT dlt.create_kafka_sink('edge.items_out', '$ITEMS', server => 'broker', topic => '$topic.items',
		    keys => '{id}');
		SELECT FROM $DEPLOY;
		SQL
}

sub pipelines
{
	return join '',
	  (map { define_stream("$_.ticks", 'SELECT id FROM STREAM(raw.ticks) WHERE public.gate()') } qw(live timed)),
	  <<~'SQL';
		SELECT dlt.create_pipeline('live', mode => 'continuous');
		SELECT dlt.start('live');
		SELECT dlt.create_pipeline('timed', schedule => '1 second');
		SQL
}

# Write the next round of changes to every table, folder and topic but Dlt::TableState's.  Each round
# brings a new store, and so a new partition, and a message that goes to quarantine.
sub change
{
	my ($self, $node) = @_;
	my $round = ++$self->{round};

	$self->{volume}->put("$round.csv", "id\n$round\n");
	$self->{kafka}->produce("$self->{topic}.in", { partition => $round % 2, value => qq({"id": $round}) }, 'broken');
	return $self->run($node, <<~"SQL");
		INSERT INTO raw.ticks VALUES ($round);
		INSERT INTO $SALES SELECT $round * 100 + i, i % ($round + 1), i % 7 + $round, i + 0.50
		FROM generate_series(1, 30) i;
		INSERT INTO $ITEMS
		SELECT i, size, ARRAY['a b', NULL, (i % 2)::text], ROW(i % 2, size)::raw.spot,
		       jsonb_build_object('n', i % 2), i % 2 / 3.0, '2020-01-01'
		FROM generate_series($round * 6 - 5, $round * 6) i,
		     LATERAL (SELECT (enum_range(NULL::raw.size))[i % 2 + 1]) s (size);
		UPDATE $ITEMS SET weight = 'NaN' WHERE id = $round + 1;
		DELETE FROM $ITEMS WHERE id = $round;
		UPDATE raw.codes SET kind = 1 WHERE id = $round + 2;
		SQL
}

sub check_background
{
	my ($self, $node, $when) = @_;

	$node->comes_to_hold("$_.ticks", 'TABLE raw.ticks', "$when, pipeline $_ takes in each row once") for qw(live timed);
	return;
}

sub check_rows
{
	my ($self, $node) = @_;
	my $rounds = "SELECT generate_series(1, $self->{round})";
	my %wanted = (
		(map { ("kept.$_" => $VIEWS{$_}) } keys %VIEWS),
		'kept.files' => $rounds,
		'kept.messages' => $rounds,
		'kept.by_store' => "TABLE $SALES",
		'kept.backfilled' => "SELECT id FROM $SALES UNION ALL SELECT -1",
		'scripted.total' => "SELECT count(*), sum(amount) FROM $SALES WHERE amount > 5");

	$node->holds($_, $wanted{$_}, "$_ has the right rows") for sort keys %wanted;
	like($node->sql(q{SELECT dlt.explain('kept.extracted')}), qr/few rows that pass \[state in/, 'a view has its extract');
	is($node->sql(q{SELECT count(*) FROM dlt.quarantine WHERE dataset = 'kept.messages'}),
		$self->{round}, 'each broken message is in quarantine once');
	$node->holds(
		q{(SELECT record, key ->> 'id' FROM dlt.read_feed('edge.feed', '1') WHERE value IS NOT NULL)},
		"SELECT '$SALES', id FROM $SALES WHERE store = 1 UNION ALL SELECT '$ITEMS', id FROM $ITEMS",
		"the feed has a store's rows");
	return;
}

# Assert that replaying a topic gives the keys of a query, and that nothing was sent twice.
sub check_topic
{
	my ($self, $node, $suffix, $query) = @_;
	my (%live, %last_seq, @repeats);

	for my $message ($self->{kafka}->consume("$self->{topic}.$suffix"))
	{
		my $headers = $message->{headers};
		my %headers = ref $headers eq 'HASH' ? %$headers : map { @$_ } @$headers;
		my $key = "$headers{'dlt.record'}|" . decode_json($message->{key})->{id};

		push @repeats, $key if $headers{'dlt.seq'} <= ($last_seq{$key} // 0);
		$last_seq{$key} = $headers{'dlt.seq'};
		$live{$key} = defined $message->{value};
	}
	is_deeply([ sort grep { $live{$_} } keys %live ], [ sort split /\n/, $node->sql($query) ], "topic $suffix has its rows");
	is("@repeats", '', 'in order, and each once');
	cmp_ok($self->{kafka}->describe_topic("$self->{topic}.$suffix")->{config}{'delete.retention.ms'},
		'>', 1e12, 'and keeps its tombstones');
	return;
}

# Assert that everything carries on where it left off.  Call this only once.
#
# A view's signature has the text that the server gives for a plain view or a function, which a
# new major version may lay out differently; so with "new_major", views on those may be rebuilt once.
# With "from_first_version", so are the views that version 0.1.0 compiled to other steps.
sub check_moved
{
	my ($self, $node, %options) = @_;
	my %wanted = (
		(map { ("kept.$_" => 'incremental') } grep { !$IS_AUTO{$_} } keys %VIEWS),
		(map { ("kept.$_" => 'append') } qw(files messages by_store backfilled)),
		'scripted.sales' => 'append',
		'scripted.total' => 'incremental');

	$node->set_gate('open');
	$self->check_background($node, 'with no further commit');
	is($node->sql(q{SELECT update_id FROM dlt.updates WHERE pipeline = 'live' AND state = 'running'}),
		$self->{update}, 'the continuous update is the same one');
	is($self->run($node, "SELECT DISTINCT action FROM $DEPLOY"), 'unchanged', 'the script is still deployed');

	for my $is_first (1, 0)
	{
		$self->change($node);
		my $methods = $node->refresh('kept scripted');

		# The policy "auto" goes by cost.
		delete @{$methods}{ map { "kept.$_" } keys %IS_AUTO };
		for my $view ($is_first && $options{new_major} ? qw(kept.inlined kept.called) : ())
		{
			note "$view was rebuilt" if $methods->{$view} =~ s/^full$/incremental/;
		}
		my @replanned = $is_first && $options{from_first_version} ? qw(kept.latest kept.distinct_items) : ();

		is_deeply($methods, { %wanted, map { $_ => 'full' } @replanned }, 'nothing else is rebuilt');
		unlike(join(' ', values %{ $node->refresh('edge') }), qr/full/, 'nor is the feed');
	}
	$self->check_rows($node);
	$self->check_background($node, 'after more changes');

	$node->refresh('edge');
	$self->check_topic($node, 1, "SELECT '$SALES', id FROM $SALES WHERE store = 1 UNION ALL SELECT '$ITEMS', id FROM $ITEMS");
	$self->check_topic($node, 'items', "SELECT '$ITEMS', id FROM $ITEMS");

	$self->{table_state}->check_moved($node, %options);
	is($node->sql(q{SELECT message FROM dlt.event_log WHERE level = 'error'}), '', 'nothing has failed');

	$node->sql(q{SELECT dlt.drop_pipeline('live'), dlt.drop_pipeline('timed')});
	$node->wait_for_no_workers;
	$node->refresh('*');
	is($node->logged_batches, 0, 'the logs end empty');
	$node->sql('SET client_min_messages = error; DROP SCHEMA shop, kept, edge, scripted, live, timed CASCADE');
	is($node->footprint, '', 'dropping the datasets leaves nothing');
	return;
}

1;
