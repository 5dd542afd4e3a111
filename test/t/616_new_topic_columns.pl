# Taking in the fields that the messages of a topic gain.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Protobuf;
use Dlt::Sql qw(literal);
use Dlt::Topics;
use JSON::PP;
use Test::More;

my $topics = Dlt::Topics->launch;
my ($node, $kafka, $registry) = ($topics->node, $topics->kafka, $topics->registry);
my $json = JSON::PP->new->canonical;

sub define
{
	my ($topic, $mode, %options) = @_;
	my $query = literal('SELECT * FROM ' . $topics->stream($topic, %options));

	return $node->sql("SELECT FROM dlt.create_streaming_table('$topic', $query, new_columns => '$mode')");
}

# Define a table on the first message, refresh, and then refresh it with the messages that a function gives.
sub evolve
{
	my ($first, $later, %options) = @_;
	my $topic = $topics->fill($first);

	define($topic, 'add', %options);
	$node->refresh($topic);
	$kafka->produce($topic, $later->($topic));
	$node->refresh($topic);
	return $topic;
}

sub rows
{
	my ($topic, $columns) = @_;

	return $node->sql("SELECT $columns FROM $topic ORDER BY id") =~ s/\n/ /gr;
}

sub events
{
	my ($topic, $event) = @_;

	return $node->sql("SELECT count(*) FROM dlt.event_log WHERE dataset = 'public.$topic' AND event = '$event'");
}

my %plain = (format => 'json', schema => 'id int');
my $wide = $json->encode({ id => 9, map { ("k$_" => 1) } 1 .. 2000 });
my $topic = evolve('{"id": 1}', sub { return ('{"id": 2}', '{"id": 3, "Price": 1, "_offset": "x"}', $wide, '{"other": 1}') }, %plain);
define($topic, 'add', %plain);
is(events($topic, 'changed'), 0, 'repeating the definition changes nothing');
$kafka->produce($topic, '{"id": 4, "price": 2.5}');
$node->refresh($topic);
is(rows($topic, 'id, price, _offset_'), '1|| 2|| 3|1|x 4|2.5|', 'plain JSON gains columns, which widen');
is($node->sql('SELECT count(*) FROM dlt.quarantine'), 2, 'a message with too many fields, or with none that is known, is set aside');

$topic = $topics->fill('{"id": 1, "extra": 1}');
define($topic, 'ignore', %plain);
$node->refresh($topic);
$kafka->produce($topic, '{"id": 2, "extra": 2}');
$node->refresh($topic);
is(events($topic, 'column left out'), 1, 'by default an event says once that a field is left out');

sub avro
{
	my ($subject, $datum, @fields) = @_;

	return $registry->encode($registry->register("$subject-value", { type => 'record', name => 'Row', fields => \@fields }), $datum);
}

$topic = evolve(
	avro($topics->next_topic, { id => 1 }, { name => 'id', type => 'int' }),
	sub {
		return (avro($_[0], { id => 2 }, { name => 'id', type => 'int' }),
		  avro($_[0], { id => 2**40, tier => 5 }, { name => 'id', type => 'long' }, { name => 'tier', type => 'int', default => 7 }));
	},
	format => 'avro');
is(rows($topic, 'id, tier'), '1| 2|7 1099511627776|5', 'Avro gains a column with its default, and int becomes bigint');

my $protobuf = Dlt::Protobuf->new($registry);

sub proto
{
	my ($subject, $fields, $text) = @_;

	return $protobuf->serialize($subject, { 'a.proto' => qq(syntax = "proto3"; message Row { $fields }) }, 'Row', [$text]);
}

$topic = evolve(proto($topics->next_topic, 'int32 id = 1;', 'id: 1'),
	sub { proto($_[0], 'int32 id = 1; string name = 2;', 'id: 2 name: "two"') }, format => 'protobuf');
is(rows($topic, 'id, name'), '1| 2|two', 'Protobuf gains a column');

sub json_schema
{
	my ($subject, $datum, %properties) = @_;
	my $id = $registry->register("$subject-value", { type => 'object', properties => \%properties }, type => 'JSON');

	return pack('CN', 0, $id) . $json->encode($datum);
}

my @id = (id => { type => 'integer' });
$topic = evolve(json_schema($topics->next_topic, { id => 1 }, @id),
	sub { json_schema($_[0], { id => 2, ok => JSON::PP::true }, @id, ok => { type => 'boolean' }) }, format => 'json');
is(rows($topic, 'id, ok'), '1| 2|t', 'a JSON Schema gains a column');

sub change_event
{
	my ($row, @more) = @_;
	my @id_field = ({ field => 'id', type => 'int32' });
	my $schema = { type => 'struct', fields => [ map { { field => $_, type => 'struct', fields => [ @id_field, @more ] } } qw(before after) ] };

	return {
		key => $json->encode({ id => $row->{id} }),
		value => $json->encode({ schema => $schema, payload => { op => 'c', after => $row, source => { ts_ms => $row->{id} } } })
	};
}

$topic = $topics->fill(change_event({ id => 1 }));
my $source = literal($topics->stream($topic, format => 'json', envelope => 'debezium'));
$node->sql("SELECT dlt.apply_changes('$topic', $source, '{id}', stored_as_scd_type => 2, new_columns => 'add')");
$node->refresh($topic);
$kafka->produce($topic, change_event({ id => 2 }), change_event({ id => 3, tier => 3 }, { field => 'tier', type => 'int32', default => 11 }));
$node->refresh($topic);
is(rows($topic, 'id, tier'), '1|11 2|11 3|3', "a replica's old and waiting rows get the default that Debezium tells");

# Debezium tells 0 for a serial column, whose old rows have other values.
$kafka->produce($topic, change_event({ id => 4 }), change_event({ id => 5, number => 9 }, { field => 'number', type => 'int32', default => 0 }));
$node->refresh($topic);
is(rows($topic, 'id, number'), '1| 2| 3| 4| 5|9', 'but not one that may stand for a function');

done_testing();
