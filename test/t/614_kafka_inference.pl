# Columns from a JSON Schema in the registry, and from the schemas that messages carry or name.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Random qw(between chance pick);
use Dlt::Sql qw(define_stream literal);
use Dlt::Topics;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

my $topics = Dlt::Topics->launch("timezone = 'UTC'");
my ($node, $kafka, $registry) = ($topics->node, $topics->kafka, $topics->registry);
my $json = JSON::PP->new->canonical->allow_nonref;
my @json = (format => 'json');

# Register a JSON Schema for the next topic, and return the prefix of its messages.
sub register
{
	my ($schema, %options) = @_;
	my $subject = $topics->next_topic . '-' . (delete $options{part} // 'value');

	return pack 'xN', $registry->register($subject, $schema, type => 'JSON', %options);
}

sub columns_of
{
	my ($table) = @_;

	return $node->sql(<<~"SQL");
		SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute
		WHERE attrelid = '$table'::regclass AND attnum > 0 AND attname !~ '^(_|place\$|[.])'
		SQL
}

sub inferred
{
	my ($topic, @options) = @_;

	$node->sql($topics->define($topic, '*', @json, @options));
	return columns_of('loaded');
}

sub nullable
{
	my ($index, %schema) = @_;

	return { 'connect.index' => $index, oneOf => [ { type => 'null' }, \%schema ] };
}

sub struct
{
	my ($name, @fields) = @_;

	return { type => 'struct', name => $name, fields => [ map { { field => $_->[0], type => @$_[ 1 .. $#$_ ] } } @fields ] };
}

sub wrapped
{
	my ($schema, $payload) = @_;

	return $json->encode({ schema => $schema, payload => $payload });
}

# Each case is a property's schema, its column's type, a value, and that value in the column.
my @cases = map { [ split / +[|] +/ ] } split /\n/, <<~'END';
	{"type": "boolean"} | boolean | true | true
	{"type": "integer", "title": "date"} | bigint | 9007199254740993 | 9007199254740993
	{"type": "integer", "format": "int32"} | integer | -7 | -7
	{"type": "integer", "maximum": 18446744073709551615} | numeric | 18446744073709551615 | 18446744073709551615
	{"type": "number"} | numeric | 0.12345678901234567890 | 0.12345678901234567890
	{"type": "number", "format": "double"} | double precision | 1.5 | 1.5
	{"type": ["integer", "number", "null"]} | numeric | 2.50 | 2.50
	{"type": ["null", "string"], "format": "email"} | text | "\\x41" | \x41
	{"type": "string", "format": "date-time"} | timestamp with time zone | "2026-03-04T10:00:00+02:00" | 2026-03-04 08:00:00+00
	{"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]} | date | "2026-03-04" | 2026-03-04
	{"type": "string", "format": "time"} | time with time zone | "10:00:00+02:00" | 10:00:00+02
	{"type": "string", "format": "duration"} | interval | "P1DT2H" | 1 day 02:00:00
	{"type": "string", "format": "uuid"} | uuid | "00000000-0000-0000-0000-00000000000a" | 00000000-0000-0000-0000-00000000000a
	{"type": "string", "contentEncoding": "base64"} | bytea | "AP8=" | \x00ff
	{"type": "string", "oneOf": [{"format": "date"}, {"maxLength": 0}]} | text | "x" | x
	{"oneOf": [{"type": "string", "format": "date"}, {"type": "string", "format": "uuid"}]} | text | "2026-03-04" | 2026-03-04
	{"oneOf": [{"type": "string"}, {"type": "integer"}]} | jsonb | "7" | "7"
	{"enum": ["a", "b", null]} | text | null | ~
	{"enum": [1, "a"]} | jsonb | 1 | 1
	{"const": 3} | bigint | 3 | 3
	{"allOf": [{"type": "number"}, {"type": "integer"}, {"minimum": 0}]} | bigint | 4 | 4
	{"type": "array", "items": {"type": ["integer", "null"]}} | bigint[] | [1, null] | {1,NULL}
	{"type": "array", "prefixItems": [{"type": "string"}], "items": {"type": "integer"}} | jsonb | ["a", 1] | ["a", 1]
	{"type": "array"} | jsonb | [] | []
	{"type": "object", "properties": {"a": {"type": "number"}}} | jsonb | {"a": 1.0, "b": "x"} | {"a": 1.0, "b": "x"}
	true | jsonb | false | false
	{"$ref": "#/$defs/a~1b%20c"} | date | "2026-01-02" | 2026-01-02
	{"$ref": "#anchored"} | boolean | false | false
	{"$ref": "urn:bundled"} | integer | 5 | 5
	{"$ref": "#"} | jsonb | {"c0": true} | {"c0": true}
	{"$ref": "#/$defs/loop"} | jsonb | 1 | 1
	{"$ref": "money.json"} | numeric | 9.99 | 9.99
	{"$ref": "./money.json#/definitions/count"} | bigint | 2 | 2
	{"$ref": "unlisted.json"} | jsonb | 3 | 3
	END
my $properties = join ', ', map { qq{"c$_": $cases[$_][0]} } 0 .. $#cases;
my $definitions = <<~'END';
	{"a/b c": {"type": "string", "format": "date"}, "flag": {"$anchor": "anchored", "type": "boolean"}, "loop": {"$ref": "#/$defs/loop"},
	 "inner": {"$id": "urn:bundled", "$ref": "#/$defs/n", "$defs": {"n": {"type": "integer", "format": "int32"}}}}
	END

$registry->register('money', '{"$ref": "#/definitions/sum", "definitions": {"sum": {"type": "number"}, "count": {"type": "integer"}}}', type => 'JSON');
my $prefix = register(qq({"type": "object", "properties": {$properties}, "\$defs": $definitions}),
	references => [ { name => 'money.json', subject => 'money', version => 1 } ]);
my $topic = $topics->fill($prefix . '{' . join(', ', map { qq{"c$_": $cases[$_][2]} } 0 .. $#cases) . '}',
	'{"c0": false}', $prefix . '{"c1": "x"}', pack('xN', 999) . '{"c0": true}', $prefix . '{"c0": ');

is_deeply([ split /, /, inferred($topic) ], [ map { "c$_ $cases[$_][1]" } 0 .. $#cases ], 'the types of a JSON Schema');
is($topics->load($topic, join(', ', map { "c$_" } 0 .. $#cases), @json), <<~"END", 'and their values');
	@{[ join '|', map { $_->[3] } @cases ]}
	false@{[ '|~' x $#cases ]}
	! c1 does not fit type bigint
	! schema 999 is not in the registry
	! it is not valid JSON: the input string ended unexpectedly
	END

register(<<~'END');
	{"allOf": [{"properties": {"id": {"type": "integer"}}}],
	 "oneOf": [{"properties": {"a": {"type": "string"}, "v": {"type": "string"}}}, {"properties": {"v": {"type": "boolean"}}}, {"required": ["id"]}],
	 "if": {"required": ["a"]}, "then": {"properties": {"b": {"type": "boolean"}}}}
	END
is(inferred($topics->fill), 'id bigint, a text, v jsonb, b boolean', 'the properties of all alternatives, before any message');

for my $case ([ '{"type": "integer"}', '7', '7' ], [ '{"type": "object"}', '{"a": 1}', '{"a": 1}' ])
{
	$prefix = register($case->[0]);
	is($topics->load($topics->fill($prefix . $case->[1]), 'value', @json), "$case->[2]\n", "$case->[0] gives one column");
}

my $doubling = join ', ', map { qq("d$_": {"properties": {"a": {"\$ref": "#/\$defs/d@{[ $_ + 1 ]}"}, "b": {"\$ref": "#/\$defs/d@{[ $_ + 1 ]}"}}}) } 0 .. 60;
my $chain = join ', ', map { qq("d$_": {"\$ref": "#/\$defs/d@{[ $_ + 1 ]}"}) } 0 .. 600;

register(qq({"\$ref": "#/\$defs/d0", "\$defs": {$doubling}}));
is(inferred($topics->fill), 'a jsonb, b jsonb', 'a reference is followed once');
for my $case ([ '{"type": ', 'it is not JSON' ], [ qq({"\$ref": "#/\$defs/d0", "\$defs": {$chain}}), 'it is too deeply nested' ])
{
	$prefix = register($case->[0]);
	$topic = $topics->fill($prefix . '{"id": 1}');
	$node->fails($topics->define($topic, '*', @json), qr/22023: the registered schema is not valid: $case->[1]/, $case->[1]);
	is($topics->load($topic, 'id, _record', @json, schema => 'id int'), "1|~\n", 'which does not matter to declared columns');
}

# A random schema, and a value that it allows.
sub random_case
{
	my ($depth, $defined) = @_;
	my @leaves = (
		[ { type => 'integer' }, between(-5, 5) ], [ { type => 'number' }, 1.25 ], [ { type => 'string' }, pick('x', '7', '') ],
		[ { type => 'string', format => 'date' }, '2026-03-04' ], [ { type => 'boolean' }, JSON::PP::true ], [ { type => 'null' }, undef ],
		[ { enum => [ 1, 2.5 ] }, 2.5 ], [ { type => [qw(string integer)] }, 3 ], [ {}, pick(1, 'x', [1]) ]);

	return @{ pick(@leaves) } if $depth == 0 || chance(0.2);

	my ($schema, $value) = random_case($depth - 1, $defined);
	my ($another) = random_case($depth - 1, $defined);
	my $name = 'd' . keys %$defined;

	$defined->{$name} = $schema;
	return @{ pick(
			[ { '$ref' => "#/definitions/$name" }, $value ],
			[ { anyOf => pick([ $schema, $another ], [ $another, $schema ]) }, $value ],
			[ { allOf => [ { description => 'any' }, { anyOf => [ $another, $schema ] }, $schema ] }, $value ],
			[ { type => 'array', items => $schema }, [ $value, $value ] ],
			[ { type => 'object', properties => { p => $schema } }, { p => $value } ]) };
}

for my $seed (map { ($ENV{DLT_SEED} // 1) + $_ } 0 .. ($ENV{DLT_ROUNDS} // 4) - 1)
{
	my (%defined, %schemas, %values);

	srand $seed;
	($schemas{"c$_"}, $values{"c$_"}) = random_case(3, \%defined) for 1 .. 150;
	$prefix = register({ properties => \%schemas, definitions => \%defined });
	$node->sql($topics->define($topics->fill($prefix . $json->encode(\%values)), '*', @json) . "SELECT dlt.refresh('loaded')");
	is($node->sql(<<~"SQL"), '150|', "seed $seed: a value that its schema allows arrives as it is");
		SELECT count(*), string_agg(key, ' ') FILTER (WHERE to_jsonb(loaded) -> key <> value)
		FROM loaded, jsonb_each(@{[ literal($json->encode(\%values)) ]})
		SQL
}

# As Confluent's converter for JSON Schema writes them.
my $row = {
	type => 'object',
	title => 'shop.items.Value',
	properties => {
		id => { 'connect.index' => 0, type => 'integer', 'connect.type' => 'int16' },
		born => nullable(1, type => 'integer', 'connect.type' => 'int32', title => 'io.debezium.time.Date'),
		at => nullable(2, type => 'integer', 'connect.type' => 'int64', title => 'io.debezium.time.MicroTimestamp'),
		price => nullable(
			3,
			type => 'number',
			'connect.type' => 'bytes',
			title => 'org.apache.kafka.connect.data.Decimal',
			'connect.parameters' => { scale => '2', 'connect.decimal.precision' => '6' }),
		doc => nullable(4, type => 'string', title => 'io.debezium.data.Json')
	}
};
my $item = { id => 1, born => 1, at => 1_000_001, price => 'BNI=', doc => '{"a":1}' };
my $item_columns = 'id smallint, born date, at timestamp without time zone, price numeric(6,2), doc jsonb';
my $item_values = '1|1970-01-02|1970-01-01 00:00:01.000001|12.34|{"a": 1}';
my $key = register({ type => 'object', properties => { id => { type => 'integer' }, shop => { type => 'string' } } }, part => 'key');
my @debezium = (envelope => 'debezium');

$prefix = register({ type => 'object', title => 'shop.items.Envelope', properties => { before => nullable(0, %$row), after => nullable(1, %$row), op => { type => 'string' } } });
$topic = $topics->fill(
	{ key => $key . '{"id": 1, "shop": "a"}', value => $prefix . $json->encode({ op => 'c', after => $item, source => { lsn => 1 } }) },
	{ key => $key . '{"id": 2, "shop": "a"}', value => $prefix . $json->encode({ op => 'c', after => { id => 2, price => 1.5 }, source => { lsn => 2 } }) },
	{ key => $key . '{"id": 2, "shop": "a"}', value => undef });
is(inferred($topic, @debezium), $item_columns, "Kafka Connect's annotations");
is(inferred($topic, @debezium, key_format => 'json'), "$item_columns, shop text", 'the fields of keys');
is($topics->load($topic, 'id, born, at, price, doc, shop', @json, @debezium, key_format => 'json'), <<~"END", 'and their values');
	$item_values|a
	2|~|~|1.50|~|a
	2|~|~|~|~|a
	END

$key = register({ type => 'string', format => 'date' }, part => 'key');
$prefix = register({ properties => { n => { type => 'integer' } } });
$topic = $topics->fill({ key => $key . '"2026-03-04"', value => $prefix . '{"n": 1}' });
is(inferred($topic, key_column => 'day'), 'n bigint, day date', 'a plain key');
is($topics->refresh =~ s/^(.*?[|].*?[|].*?)[|].*/$1/r, "1|2026-03-04|$topic\n", 'and its value');

# The schemas in messages.
my $value = struct(
	'shop.items.Value',
	[ id => 'int16' ],
	[ born => 'int32', name => 'io.debezium.time.Date' ],
	[ at => 'int64', name => 'io.debezium.time.MicroTimestamp' ],
	[ price => 'bytes', name => 'org.apache.kafka.connect.data.Decimal', parameters => { scale => '2', 'connect.decimal.precision' => '6' } ],
	[ doc => 'string', name => 'io.debezium.data.Json' ]);
my $envelope = { type => 'struct', name => 'shop.items.Envelope', fields => [ map { +{ %$value, field => $_ } } qw(before after) ] };

$topic = $topics->fill(
	{ key => wrapped(struct('Key', [ shop => 'string' ]), { shop => 'a' }), value => wrapped($envelope, { op => 'c', after => $item, source => { lsn => 1 } }) },
	(wrapped(struct('io.debezium.connector.common.Heartbeat', [ ts_ms => 'int64' ]), { ts_ms => 1 })) x 150);
is(inferred($topic, @debezium, key_format => 'json'), "$item_columns, shop text", "Kafka Connect's own schema, behind many heartbeats");
is($topics->load($topic, 'id, born, at, price, doc', @json, @debezium), "$item_values\n", 'and its values');

my $old = wrapped(struct('order', [ id => 'int32' ], [ gone => 'string' ]), { id => 1, gone => 'x' });
my $new = wrapped(struct('order', [ id => 'int64' ], [ tags => 'array', items => { type => 'string' } ]), { id => 2, tags => ['a'] });
my $other = wrapped(struct('note', [ payload => 'string' ]), { payload => 'p' });

$topic = $topics->fill($old, $other, $new, 'broken', '{"id": 3, "unknown": 1}', { key => '{"id": 1}', value => undef });
is(inferred($topic, record => 'order'), 'id bigint, tags text[], gone text', 'the newest schema leads, and older ones add to it');
like($topics->load($topic, 'payload', @json, record => 'note'), qr/\Ap\n/, 'another record type');
$kafka->create_server($node, 'bare');
is(inferred($topic, server => 'bare'), 'id bigint, tags text[], payload text, gone text', 'all types, without a registry');

$prefix = pack 'xN', $registry->register('elsewhere', { title => 'named', properties => { n => { type => 'boolean' } } }, type => 'JSON');
is(inferred($topics->fill($prefix . '{"n": true}')), 'n boolean', 'a schema under another subject, which a message names');
is( $topics->load($topics->fill($old, $prefix . '{"id": 2}'), 'id', @json, server => 'bare'),
	"1\n! it names a schema, and the server has no schema registry\n",
	'such a message is not read without its schema');
$node->fails($topics->define($_, '*', @json), qr/22023: format json needs the option schema.*HINT/s, "no type is guessed: $_")
  for $topics->fill('{"id": 1}'), $topics->fill, 'absent';

# What has been inferred is stored.
my %stamp = (type => 'integer', 'connect.type' => 'int64');
my $registered = $topics->next_topic;

$prefix = register({ properties => { at => { %stamp, title => 'io.debezium.time.Timestamp' } } });
$topics->fill($prefix . '{"at": 1000}');

my $carried = $topics->fill($old);
my $define = define_stream('registered', 'SELECT * FROM ' . $topics->stream($registered, @json))
  . define_stream('carried', 'SELECT * FROM ' . $topics->stream($carried, @json));
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump.sql';

$node->sql("DROP TABLE IF EXISTS loaded; $define SELECT FROM dlt.refresh('public')");
$prefix = pack 'xN',
  $registry->register("$registered-value", { properties => { at => { %stamp, title => 'io.debezium.time.MicroTimestamp' }, more => { type => 'string' } } }, type => 'JSON');
$kafka->produce($registered, $prefix . '{"at": 2000000, "more": "m"}');
$kafka->produce($carried, $new);
command_ok([ 'pg_dump', '-f', $dump, $node->connstr($node->database) ], 'a dump');
$node->sql('CREATE DATABASE restored');
$node->use_database('restored');
$node->sql("\\i $dump");
is( $node->sql("SELECT FROM dlt.refresh('public') \\g /dev/null\nSELECT at FROM registered ORDER BY 1; SELECT id, gone FROM carried ORDER BY 1"),
	"1970-01-01 00:00:01\n1970-01-01 00:00:02\n1|x\n2|",
	'once restored, it reads each message by its own schema');
is(columns_of('registered') . '; ' . columns_of('carried'), 'at timestamp without time zone; id integer, gone text', 'into the same columns');
$node->sql($define);
is( columns_of('registered') . '; ' . columns_of('carried'),
	'at timestamp without time zone, more text; id integer, gone text, tags text[]',
	'repeating the definition adds the new fields');
$kafka->delete_records($carried, 0, 2);
$node->sql($define);
is(columns_of('carried'), 'id integer, gone text, tags text[]', 'and keeps the columns of a topic that has become empty');

done_testing();
