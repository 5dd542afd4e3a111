# What sinks publish, as outside clients read it.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Pipelines;
use Dlt::Registry;
use Dlt::Stores;
use JSON::PP;
use Test::More;

my $kafka = Dlt::Kafka->spawn(acls => 1);
my $registry = Dlt::Registry->launch;
my $node = Dlt::Pipelines->launch_preloaded('sinks', "dlt.kafka_timeout = '30s'", "dlt.poll_interval = '50ms'",
	'wal_level = replica', 'max_wal_senders = 4');
my $json = JSON::PP->new->canonical;
my %read;

$kafka->wait_until_ready;
$kafka->create_server($node, 'edge', 'schema.registry.url' => $registry->url);

sub header
{
	my ($message, $name) = @_;

	return $message->{headers}{$name};
}

sub new_messages
{
	my ($topic) = @_;
	my @messages = $kafka->consume($topic);
	my $first = $read{$topic} // 0;

	$read{$topic} = @messages;
	return @messages[ $first .. $#messages ];
}

# The JSON messages of a topic of one partition since the last call, each as "record key: name", sorted.
sub news
{
	my ($topic) = @_;
	my @lines;

	for my $message (new_messages($topic))
	{
		my $key = $json->decode($message->{key});
		my $name = defined $message->{value} ? $json->decode($message->{value})->{name} : 'deleted';

		push @lines, header($message, 'dlt.record') . " $key->{id}: $name";
	}
	return join ', ', sort @lines;
}

sub publish
{
	my ($sink) = @_;

	$node->refresh('edge.feed');
	return $node->refresh($sink);
}

$node->sql(<<~'SQL');
	CREATE TABLE stores (id int PRIMARY KEY);
	CREATE TABLE staff (id int PRIMARY KEY, store int, name text);
	CREATE TABLE products (id int PRIMARY KEY, name text);
	INSERT INTO stores VALUES (1), (2);
	INSERT INTO staff VALUES (1, 1, 'baker'), (2, 2, 'butcher'), (3, 3, 'grocer');
	INSERT INTO products VALUES (1, 'milk');
	SELECT dlt.create_demux('edge.feed', 'TABLE stores');
	SELECT dlt.add_route('edge.feed', 'staff', '{id}', 'store', record => 'staff');
	SELECT dlt.add_route('edge.feed', 'products', '{id}', shared => true);
	SELECT dlt.create_kafka_sink('to_stores', 'edge.feed', server => 'edge', topic => 'store.{store}');
	SQL

note 'one topic for each store';
$node->refresh('edge');
is(join(' ', $kafka->topics), '', "a refresh does not publish its own transaction's changes");
$node->refresh('edge');
is(news('store.1'), 'public.products 1: milk, staff 1: baker', 'the next gives a store its own and the shared');
my @second = new_messages('store.2');
is($second[0]{key}, '{"_record":"' . header($second[0], 'dlt.record') . '","id":' . $json->decode($second[0]{value})->{id} . '}',
	'a key has the record and the key columns');
is(join(',', map { header($_, 'dlt.seq') } @second),
	$node->sql(q{SELECT string_agg(seq::text, ',') FROM dlt.read_feed('edge.feed', '2')}),
	'messages have the order and the numbers of the feed');
is_deeply([ map { ($_->{partitions}, $_->{config}{'cleanup.policy'}) } $kafka->describe_topic('store.1') ],
	[ 1, 'compact' ], 'a new topic is compacted, with one partition');
is(publish('to_stores')->{'edge.to_stores'}, 'none', 'then there is nothing to do');

$node->sql(q{BEGIN; UPDATE staff SET name = 'never'; SELECT dlt.refresh('edge'); SELECT dlt.refresh('edge'); ROLLBACK});
is(news('store.1'), '', 'what is rolled back is never sent');

$node->sql('UPDATE staff SET store = 2 WHERE id = 1');
publish('to_stores');
is(news('store.1') . '; ' . news('store.2'), 'staff 1: deleted; staff 1: baker', 'a row moves between stores');

note 'stores open and close';
$node->sql(q{INSERT INTO stores VALUES (3); DELETE FROM stores WHERE id = 2; UPDATE products SET name = 'tea'});
publish('to_stores');
is(news('store.3'), 'public.products 1: tea, staff 3: grocer', 'a new store is sent its data');
is(news('store.1'), 'public.products 1: tea', 'an old one just the change');
is(news('store.2'), '', 'a closed one nothing');
$node->sql('INSERT INTO stores VALUES (2)');
publish('to_stores');
is(news('store.2'), 'public.products 1: tea, staff 1: baker, staff 2: butcher', 'until it opens again');
$node->sql(q{SELECT dlt.resend('to_stores', '3')});
is($node->sql(q{SELECT state FROM dlt.datasets WHERE dataset = 'edge.to_stores'}), 'stale', 'a resend waits');
publish('to_stores');
is(news('store.3') . '; ' . news('store.1'), 'public.products 1: tea, staff 3: grocer; ', 'resend is for one store');

$kafka->delete_topic('store.3');
$read{'store.3'} = 0;
$node->sql(q{UPDATE products SET name = 'rice'});
$node->sql(q{SELECT dlt.refresh('edge.feed')});
$node->sql(q{BEGIN; SELECT dlt.refresh('to_stores'); ROLLBACK});
publish('to_stores');
is(news('store.3'), 'public.products 1: rice, public.products 1: rice, staff 3: grocer, staff 3: grocer',
	'a deleted topic is made again and filled, once more if that was rolled back');
news($_) for qw(store.1 store.2);

$node->fails(<<~'SQL', qr/42501: cannot publish edge.feed, whose row-level security/, 'a policy would hide entries from a sink');
	BEGIN;
	CREATE ROLE courier;
	GRANT ALL ON SCHEMA edge TO courier;
	GRANT USAGE ON FOREIGN SERVER edge TO courier;
	GRANT SELECT ON edge.feed TO courier;
	ALTER TABLE edge.feed ENABLE ROW LEVEL SECURITY;
	ALTER TABLE edge.to_stores OWNER TO courier;
	SELECT dlt.refresh('to_stores');
	SQL

note 'an outage';
$node->sql(q{UPDATE staff SET name = 'clerk' WHERE id = 3; SELECT dlt.refresh('edge.feed')});
$kafka->freeze;
$node->fails(q{SET dlt.kafka_timeout = '500ms'; SELECT dlt.refresh('to_stores')}, qr/08006: could not reach/,
	'is an error');
$kafka->thaw;
publish('to_stores');
is(news('store.3'), 'staff 3: clerk', 'and loses nothing');

note 'copies of the shared masters';
$node->sql(<<~'SQL');
	SELECT dlt.create_kafka_sink('copied', 'edge.feed', 'edge', 'own.{store}', copies => 2, shared_topic => 'masters.{copy}',
	                             topic_config => '{"segment.ms": 86400000}')
	SQL
publish('copied');
is(join('; ', map { news($_) } qw(own.3 masters.0 masters.1)),
	'staff 3: clerk; public.products 1: rice; public.products 1: rice',
	'go to topics of their own');
is($node->sql(q{SELECT string_agg(topic, ' ') FROM dlt.store_topics WHERE (sink, store) = ('edge.copied', '3')}),
	'own.3 masters.1', 'which the view names');
is($kafka->describe_topic('own.1')->{config}{'segment.ms'}, 86_400_000, 'topic_config is heeded');
$node->fails(
	q{BEGIN; SELECT dlt.create_kafka_sink('copied', 'edge.feed', topic => 'bad.{store}', topic_config => '{"no.such": 1}');
	  SELECT dlt.refresh('copied')}, qr/could not create topic "bad.1".*no[.]such/s, 'or refused in the words of the broker');
$node->sql(q{SELECT dlt.drop_sink('copied')});

note 'Avro';
$node->sql(<<~'SQL');
	CREATE TABLE kinds (id bigint PRIMARY KEY, small smallint, price numeric(8,2), any_size numeric, ratio float8, is_new boolean,
	    day date, at timestamptz, local timestamp, clock time, span interval, code uuid, photo bytea, tags text[],
	    grid int[], doc jsonb, año_fiscal varchar(4), address inet);
	INSERT INTO kinds VALUES
	    (1, -2, -12.50, 1e30, 0.1, true, '2026-01-31', '2026-01-31 08:00:00.25+01', '1969-12-31 23:59:59.999999', '23:59:59',
	     '1 mon -2 days 3 s', gen_random_uuid(), '\x00ff', '{a,NULL,"b c"}', '{1,2}', '{"a": [1, null]}', 'ñ"\', '10.0.0.1/8'),
	    (2, 0, 0, 'NaN', '-Infinity', false, 'infinity', '-infinity', '0044-03-15 BC', '00:00', '0', NULL, '', '{}', '{}', '"text"', '', NULL);
	INSERT INTO kinds (id) VALUES (3);
	SELECT dlt.add_route('edge.feed', 'kinds', '{id}', shared => true);
	SELECT dlt.create_kafka_sink('in_avro', 'edge.feed', 'edge', 'avro.{store}', 'avro');
	SQL
publish('in_avro, to_stores');
is_deeply(
	{ map { $_ => scalar @{ $registry->subjects->{$_} } } keys %{ $registry->subjects } },
	{ map { ($_ => 1, "${_}_key" => 1) } qw(staff public.products public.kinds) },
	'schemas number by record type, not by topic');
my ($staff) = grep { header($_, 'dlt.record') eq 'staff' } new_messages('avro.3');
is_deeply([ map { $registry->decode($_) } @$staff{qw(key value)} ], [ { _record => 'staff', id => 3 }, { id => 3, store => 3, name => 'clerk' } ],
	'an outside reader decodes them');

my $columns = $node->sql(q{SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                           WHERE attrelid = 'kinds'::regclass AND attnum > 0});
my $schema = $node->sql(q{SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
                          FROM pg_attribute WHERE attrelid = 'kinds'::regclass AND attnum > 0});
for my $case ([ 'avro.1', 'avro', 'NULL' ], [ 'avro.2', 'avro', "'$schema'" ], [ 'store.1', 'json', "'$schema'" ])
{
	my ($topic, $format, $declared) = @$case;
	my $table = 'back.' . $topic =~ tr/./_/r;

	$node->sql(<<~"SQL");
		SELECT dlt.create_streaming_table('$table', \$\$SELECT * FROM STREAM read_kafka(server => 'edge', topics => '$topic',
		    format => '$format', record => 'public.kinds', schema => $declared)\$\$);
		SELECT dlt.refresh('$table');
		SQL
	$node->holds("(SELECT $columns FROM $table)",
		"SELECT $columns FROM kinds", "every type comes back from $topic");
}

$node->sql(q{SELECT dlt.create_kafka_sink('in_avro', 'edge.feed', topic => 'both.{store}', subject_strategy => 'TopicRecordNameStrategy')});
publish('in_avro');
ok($registry->subjects->{'both.3-staff'}, 'another strategy names subjects by topic too');

$node->sql(q{UPDATE kinds SET price = 'NaN' WHERE id = 1; UPDATE kinds SET small = 7 WHERE id IN (2, 3)});
new_messages('both.3');
publish('in_avro');
is(join(' ', sort map { $registry->decode($_->{key})->{id} } new_messages('both.3')), '2 3', 'rows pass one that Avro cannot hold');
like($node->sql(q{SELECT last_error FROM dlt.store_topics WHERE topic = 'both.3'}),
	qr/key \{"id": 1\} is held back.*"price".*NaN/, 'which is named');
$node->sql(q{DELETE FROM kinds WHERE id = 1; SELECT dlt.refresh('edge.feed'); SELECT dlt.drop_route('edge.feed', 'kinds')});
publish('in_avro');
is_deeply([ map { ($registry->decode($_->{key}), $_->{value}) } new_messages('both.3') ],
	[ { _record => 'public.kinds', id => 1 }, undef ], 'a delete is sent even if its route has been dropped');
is(scalar @{ $registry->subjects->{'both.3-public.kinds_key'} }, 1, 'under the same schema');
is($node->sql(q{SELECT state FROM dlt.datasets WHERE dataset = 'edge.in_avro'}), 'fresh', 'and then nothing is held back');
$node->sql(q{SELECT dlt.drop_sink('in_avro')});

note "a table's changes";
$node->sql(q{SELECT dlt.create_kafka_sink('changes', 'products', 'edge', 'products', keys => '{id}', record => 'p')});
$node->refresh('changes');
is(news('products'), 'p 1: rice', 'start with the rows that are there');
$node->sql(q{INSERT INTO products VALUES (2, 'salt'); UPDATE products SET id = 3 WHERE id = 1});
is($node->refresh('changes')->{'public.changes'}, 'incremental', 'and go on with what has committed');
is(news('products'), 'p 1: deleted, p 2: salt, p 3: rice', 'with a tombstone for a key that is gone');
$node->sql(q{BEGIN; UPDATE products SET name = 'never'; SELECT dlt.refresh('changes'); ROLLBACK});
is(news('products'), '', 'and nothing that has not committed');

$node->sql(q{UPDATE products SET name = 'sugar' WHERE id = 2; INSERT INTO products VALUES (4, 'oil')});
$node->sql(q{BEGIN; SELECT dlt.refresh('changes'); ROLLBACK});
is(news('products'), 'p 2: sugar, p 4: oil', 'a refresh that is rolled back has sent its messages');
$node->sql(q{UPDATE products SET name = 'salt' WHERE id = 2; DELETE FROM products WHERE id = 4});
$node->refresh('changes');
is(news('products'), 'p 2: salt, p 4: deleted', 'so changes that undo each other are sent too');
$node->sql('TRUNCATE products');
$node->refresh('changes');
is(news('products'), 'p 2: deleted, p 3: deleted', 'a truncate deletes each key');

$node->sql(<<~'SQL');
	CREATE TABLE shelves (id int, name text) PARTITION BY LIST (id);
	CREATE TABLE shelf_1 PARTITION OF shelves FOR VALUES IN (1);
	CREATE TABLE shelf_2 PARTITION OF shelves FOR VALUES IN (2);
	CREATE TABLE shelf_3 AS SELECT 3 AS id, text 'low' AS name;
	INSERT INTO shelves VALUES (1, 'top'), (2, 'mid');
	SELECT dlt.create_kafka_sink('of_shelves', 'shelves', 'edge', 'shelves', keys => '{id}', record => 'p');
	BEGIN; SELECT dlt.refresh('of_shelves'); ROLLBACK;
	DROP TABLE shelf_2;
	TRUNCATE shelves;
	SELECT dlt.refresh('of_shelves');
	SQL
is(news('shelves'), 'p 1: deleted, p 1: top, p 2: deleted, p 2: mid',
	'also those that only a first refresh has sent, which was rolled back');
$node->sql(<<~'SQL');
	ALTER TABLE shelves ATTACH PARTITION shelf_3 FOR VALUES IN (3);
	BEGIN; SELECT dlt.refresh('of_shelves'); ROLLBACK;
	TRUNCATE shelves;
	SELECT dlt.refresh('of_shelves');
	SELECT dlt.drop_sink('of_shelves');
	DROP TABLE shelves;
	SQL
is(news('shelves'), 'p 3: deleted, p 3: low', 'or that came with a partition');

$node->sql(<<~'SQL');
	INSERT INTO products VALUES (1, 'jam'), (2, 'ham');
	CREATE VIEW offers AS TABLE products;
	SELECT dlt.create_kafka_sink('of_table', 'products', 'edge', 'first', keys => '{id}', record => 'p');
	SELECT dlt.create_kafka_sink('of_view', 'offers', 'edge', 'offers', keys => '{id}', record => 'p');
	BEGIN; SELECT dlt.refresh('of_table of_view'); ROLLBACK;
	DELETE FROM products WHERE id = 2;
	SELECT dlt.refresh('of_table of_view');
	SELECT dlt.refresh('of_view');
	SQL
is(news('first'), 'p 1: jam, p 1: jam, p 2: deleted, p 2: ham', 'a first refresh that was rolled back leaves no ghost');
is(news('offers'), 'p 1: jam', 'and a view is published only from a committed outbox');
$node->sql(q{UPDATE products SET name = 'honey'});
is($node->run_update(q{'public', 'of_view'}) . ': ' . news('offers'), 'completed: p 1: honey', 'which an update sees to');
$node->sql(q{SELECT dlt.drop_sink('of_table'); SELECT dlt.drop_sink('of_view')});

$node->sql(<<~'SQL');
	CREATE TABLE numbers AS SELECT generate_series(1, 200) AS id;
	SELECT dlt.create_kafka_sink('spread', 'numbers', 'edge', 'numbers', keys => '{id}', topic_config => '{"partitions": 7}');
	SELECT dlt.refresh('spread');
	SQL
my @spread = $kafka->consume('numbers');
is(scalar @spread, 200, 'a topic may have several partitions');
is_deeply([ map { $_->{partition} } @spread ], [ $kafka->produce_from_java('numbers', map { $_->{key} } @spread) ],
	'and a Java producer would put each key in the same one');

$node->sql(q{INSERT INTO products VALUES (9, repeat('x', 1300000)); SELECT dlt.refresh('changes')});
like($node->sql(q{SELECT state, last_error FROM dlt.datasets WHERE dataset = 'public.changes'}),
	qr/^failed.*key \{"id": 9\} is held back.*message[.]max[.]bytes/, 'a row that is too large is reported');
$node->sql(q{DELETE FROM products; SELECT dlt.drop_sink('changes')});

note 'in a continuous pipeline';
$node->sql(q{SELECT dlt.create_pipeline('edge', mode => 'continuous'); SELECT dlt.start('edge')});
$node->wait_until('the sink is fresh', q{SELECT bool_and(state = 'fresh') FROM dlt.datasets WHERE pipeline = 'edge'});
news('store.3');
$node->sql(q{UPDATE staff SET name = 'porter' WHERE id = 3});
$node->wait_until('a change is published', sub { news('store.3') eq 'staff 3: porter' });
$node->sql(q{SELECT dlt.resend('to_stores', '3')});
$node->wait_until('a store is sent its data again', sub { news('store.3') =~ /staff 3: porter/ });
$kafka->delete_topic('store.3');
$read{'store.3'} = 0;
$node->wait_until('a deleted topic is filled again', sub { $kafka->describe_topic('store.3') && news('store.3') =~ /staff 3: porter/ });
is($node->sql(q{SELECT count(*) FROM dlt.event_log WHERE level = 'error' AND update_id = (SELECT max(update_id) FROM dlt.updates)}),
	0, 'a sink runs by itself');

$node->sql(q{SELECT dlt.drop_pipeline('edge'); DROP SCHEMA edge, back CASCADE; DROP TABLE numbers CASCADE});
is($node->footprint, '', 'dropping it all leaves nothing');

Dlt::Stores->new($kafka, $node)->check_all;

done_testing();
