# Protobuf, as Google's library and Confluent's serializer write it.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Protobuf qw(with_id);
use Dlt::Sql qw(literal);
use Dlt::Topics;
use Test::More;

my $PROTO3 = 'syntax = "proto3"; package shop;';
my @FORMAT = (format => 'protobuf');

# The server finds a protoc here first, if the test puts one there.
my $programs = PostgreSQL::Test::Utils::tempdir();
my $topics = do { local $ENV{PATH} = "$programs:$ENV{PATH}"; Dlt::Topics->launch };
my ($node, $registry) = ($topics->node, $topics->registry);
my $protobuf = Dlt::Protobuf->new($registry);

# Messages for the next topic, whose latest schema is then this one, as text.
sub written
{
	my ($schema, $type, @texts) = @_;
	my @messages = $protobuf->serialize('scratch', { 'main.proto' => $schema }, $type, \@texts);

	return with_id($protobuf->register($topics->next_topic . '-value', $schema), @messages);
}

sub imports
{
	my (@files) = @_;

	return join ' ', map { qq{import "$_.proto";} } @files;
}

note 'Types';
my $topic = $topics->fill(written(<<~"PROTO", 'shop.Order', <<~'TEXT', '', 'note: "" cash: 0 mood: 9 d: nan'));
	$PROTO3
	message Line { string sku = 1; }
	message Order {
	  enum Mood { option allow_alias = true; CALM = 0; GLAD = 1; HAPPY = 1; }
	  int32 i = 1; sint64 l = 2; uint32 u = 3; uint64 big = 4; float f = 5; double d = 6; bool b = 7; string s = 8; bytes raw = 9;
	  Mood mood = 10; optional string note = 11; oneof pay { int32 cash = 12; string card = 13; }
	  repeated int32 sizes = 14; repeated Line lines = 15; map<int32, Mood> moods = 16; Line first = 17;
	}
	PROTO
	i: -1 l: -9223372036854775808 u: 4294967295 big: 18446744073709551615 f: 0.1 d: -inf b: true s: "a" raw: "\000\377"
	mood: HAPPY card: "visa" sizes: [1, 2] lines { sku: "x" } lines {} moods { key: -2 value: GLAD } first {}
	TEXT
my $names = 'i, l, u, big, f, d, b, s, raw, mood, note, cash, card, sizes, lines, moods, first';
is($topics->load($topic, $names, @FORMAT), <<~'END', 'values, zeros and nulls');
	-1|-9223372036854775808|4294967295|18446744073709551615|0.1|-Infinity|true|a|\x00ff|GLAD|~|~|visa|{1,2}|[{"sku": "x"}, {"sku": ""}]|{"-2": "GLAD"}|{"sku": ""}
	0|0|0|0|0|0|false||\x|CALM|~|~|~|{}|[]|{}|~
	0|0|0|0|0|NaN|false||\x|9||0|~|{}|[]|{}|~
	END
is( $topics->columns,
	'i integer, l bigint, u bigint, big numeric, f real, d double precision, b boolean, s text, raw bytea, mood text, '
	  . 'note text, cash integer, card text, sizes integer[], lines jsonb, moods jsonb, first jsonb',
	'the columns are those of the type that is no part of another');
$node->sql('CREATE TYPE item AS (sku text)');
is($topics->load($topic, 'big, lines', @FORMAT, schema => 'big bigint, lines item[]'), <<~'END', 'declared columns');
	! big does not fit type bigint
	0|{}
	0|{}
	END
is($topics->load($topic, 'lines', @FORMAT, schema => 'lines item[]'), qq[{(x),"(\\"\\")"}\n{}\n{}\n], 'messages as composite values');

my $known = imports(qw(confluent/type/decimal google/type/date google/type/timeofday google/type/money),
	map { "google/protobuf/$_" } qw(timestamp duration wrappers struct field_mask empty any));
$topic = $topics->fill(written(<<~"PROTO", 'shop.Known', <<~'TEXT', '', 'n {} doc {} any_value { string_value: "1" } amount {} at {}',
	$PROTO3 $known
	message Known {
	  google.protobuf.Timestamp at = 1; google.protobuf.Duration span = 2; google.protobuf.Int32Value n = 3;
	  google.protobuf.Struct doc = 4; google.protobuf.Value any_value = 5; google.protobuf.FieldMask mask = 6;
	  google.protobuf.Empty nothing = 7; google.protobuf.Any packed = 8; confluent.type.Decimal amount = 9;
	  google.type.Date day = 10; google.type.TimeOfDay opens = 11; google.type.Money price = 12;
	}
	PROTO
	at { seconds: -1 nanos: 500000000 } span { seconds: -90000 nanos: -1000 } n { value: 7 }
	doc { fields { key: "a" value { list_value { values { number_value: 1.5 } values { null_value: NULL_VALUE } } } } }
	any_value { bool_value: false } mask { paths: ["a.b", "c"] } nothing {} packed { type_url: "t" value: "\010\001" }
	amount { value: "\373\036" scale: 2 } day { year: 2024 month: 2 day: 29 } opens { hours: 9 nanos: 1000 }
	price { currency_code: "EUR" units: 3 }
	TEXT
	'at { seconds: 253402300000 nanos: 1999 }', 'span { nanos: -1999 }', 'day { month: 12 day: 25 }', 'at { nanos: -1 }'));
is($topics->load($topic, 'at, span, n, doc, any_value, mask, nothing, packed, amount, day, opens, price', @FORMAT), <<~'END', 'well-known types');
	1969-12-31 23:59:59.5+00|-25:00:00.000001|7|{"a": [1.5, null]}|false|{a.b,c}|{}|{"value": "\\x0801", "type_url": "t"}|-12.50|2024-02-29|09:00:00.000001|{"nanos": 0, "units": 3, "currency_code": "EUR"}
	~|~|~|~|~|~|~|~|~|~|~|~
	1970-01-01 00:00:00+00|~|0|{}|"1"|~|~|~|0|~|~|~
	! at has digits below a microsecond, which need round_to_microseconds
	! span has digits below a microsecond, which need round_to_microseconds
	! day does not fit type date
	! at does not fit type timestamp with time zone
	END
like(
	$topics->load($topic, 'at, span', @FORMAT, round_to_microseconds => 'true'),
	qr/^9999-12-31 23:46:40.000002\+00\|~\n~\|-00:00:00.000002$/m, 'nanoseconds are rounded if asked');

$topic = $topics->fill(written(<<~'PROTO', 'Old', 'id: 1', 'id: 2 n: 0 unit: "g" Part { x: 5 }'));
	syntax = "proto2";
	message Old {
	  enum Size { SMALL = 3; LARGE = 4; }
	  required int32 id = 1; optional int32 n = 2; optional string unit = 3 [default = "k\"g"]; optional bytes raw = 4 [default = "\0\n\\"];
	  optional Size size = 5 [default = LARGE]; optional uint64 top = 6 [default = 18446744073709551615];
	  optional group Part = 7 { optional int32 x = 1; optional double y = 2 [default = -inf]; }
	}
	PROTO
$topics->kafka->produce($topic, pack('xN', $registry->subjects->{"$topic-value"}[0]) . "\0\x10\1");
is($topics->load($topic, 'id, n, unit, raw, size, top, part', @FORMAT), <<~'END', 'proto2');
	1|~|k"g|\x000a5c|LARGE|18446744073709551615|~
	2|0|g|\x000a5c|LARGE|18446744073709551615|{"x": 5, "y": "-Infinity"}
	! it is not valid Protobuf: field id is required, and is missing
	END

my $rendered = $protobuf->register($topics->next_topic . '-value', <<~"PROTO");
	$PROTO3
	message Rendered {
	  repeated .shop.Rendered.CountsEntry counts = 1;
	  message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }
	}
	PROTO
$topic = $topics->fill(with_id($rendered, written("$PROTO3 message A { map<string, int32> m = 1; }", 'shop.A', 'm { key: "a" value: 1 }')));
is($topics->load($topic, 'counts', @FORMAT, schema => 'counts jsonb'), qq[{"a": 1}\n], "a map as Confluent's registry writes out a descriptor");

note 'Damage and limits';
my $id = $protobuf->register($topics->next_topic . '-value',
	"$PROTO3 message Raw { int32 id = 1; string name = 2; repeated int32 ids = 3; Raw next = 4; map<string, int32> counts = 5; }");
my $deep = '';
$deep = "\x22" . (length $deep < 128 ? chr length $deep : pack 'CC', 128 + length($deep) % 128, length($deep) / 128) . $deep for 1 .. 500;
$topic = $topics->fill(
	(
		map { pack('xN', $id) . $_ } "\0\x08\1\x08\2\x18\1\x1a\2\2\3\x18\4", "\2\0\x2a\5\x0a\1a\x10\1\x2a\3\x0a\1a",
		"\0\x08\1\x78\5\x73\x08\1\x74", "\0\x22\2\x78\5", "\0\x78\5", '', "\2\2", "\4\0\0", "\1", "\0\x12\5a", "\0\x0a\0",
		"\0\x08\x80\x80\x80\x80\x10", "\0\0", "\0\x0c", "\0\x12\1\xff", "\0\x12\1\0", "\0$deep", "\0" . "\x22\0" x 3 . "\x08" . "\xff" x 10),
	'', undef);
$topics->kafka->produce_with({ 'compression.type' => 'zstd', 'message.max.bytes' => 2_000_000 },
	$topic, pack('xN', $id) . "\0\x1a\xc0\x84\x3d" . "\1" x 1_000_000);
is($topics->load($topic, 'id, name, ids, next, counts, _deleted', @FORMAT), <<~"END", 'what the wire allows, and what it does not');
	2||{1,2,3,4}|~|{}|false
	0||{}|~|{"a": 0}|false
	1||{}|~|{}|false
	0||{}|{"id": 0, "ids": [], "name": "", "next": null, "counts": {}, "_unknown_fields": "\\\\x7805"}|{}|false
	! none of its fields is in its schema
	! it is not valid Protobuf: it ends too soon
	! it names no message type of schema $id
	! it names no message type of schema $id
	! it names no message type of schema $id
	! it is not valid Protobuf: it ends too soon
	! it is not valid Protobuf: field id is not of the type that its schema gives it
	! it is not valid Protobuf: field id is out of range
	! it is not valid Protobuf: a field has an invalid tag
	! it is not valid Protobuf: a group ends out of place
	! a string in it is not valid UTF-8
	! name does not fit type text
	! it is nested deeper than the limit of 500 levels
	! it is not valid Protobuf: a number is too long
	! it does not start with the id of a schema
	~|~|~|~|~|true
	! it has more values than the limit of 1000000
	END
like(
	$topics->load($topic, 'id, more', @FORMAT, schema => 'id int, more int'),
	qr/\A2\|~\n0\|~\n! it has a field that is not in its schema, and a column has none$/m, 'an unknown field may be that of a column');

note 'References';
my %files = (
	'base/unit.proto' => "$PROTO3 enum Unit { KG = 0; G = 1; }",
	'left.proto' => qq{$PROTO3 import public "base/unit.proto"; message Left { Unit unit = 1; }},
	'right.proto' => qq{$PROTO3 import /* "left.proto" */ 'base/unit.proto'; message Right { Unit unit = 1; }},
	'main.proto' => "$PROTO3 @{[ imports(qw(left right)) ]} // import \"none\";\n message Both { Left l = 1; Right r = 2; Unit import = 3; }");
my ($both) = $protobuf->serialize('described', \%files, 'shop.Both', ['l { unit: G } r {} import: G']);
$protobuf->register('unit', $files{'base/unit.proto'});
$protobuf->register($_, $files{"$_.proto"}, 'base/unit.proto' => 'unit') for qw(left right);
$registry->soft_delete('unit');
my @ids = (
	$protobuf->register('texts', $files{'main.proto'}, 'left.proto' => 'left', 'right.proto' => 'right'),
	$protobuf->register('mixed', $files{'main.proto'}, 'left.proto' => 'left.proto', 'right.proto' => 'right'),
	$protobuf->register('mixed', $registry->schema(unpack 'xN', $both)->{schema}, 'left.proto' => 'left', 'right.proto' => 'right'),
	$protobuf->register('odd', $files{'main.proto'} =~ s{"left.proto"}{"../-a=b:c"}r, '../-a=b:c' => 'left', 'right.proto' => 'right'));
$topic = $topics->fill($both, map { with_id($_, $both) } @ids);
is($topics->load($topic, 'l, r, import', @FORMAT, schema => 'l jsonb, r jsonb, import text'),
	qq[{"unit": "G"}|{"unit": "KG"}|G\n] x 5, 'a diamond of descriptors, of texts and of both; a name is no path');

@ids = map { $protobuf->register('various', "$PROTO3 $_") } (
	'message A { int32 id = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }]; }',
	'import "stdio.h"; message A {}', 'import "../PG_VERSION"; message A {}', 'message A { B id = 1; }', 'enum E { X = 0; }');
$topic = $topics->fill(map { pack('xN', $_) . "\0\x08\1" } @ids, $registry->register('avro', '"int"'));
is($topics->load($topic, 'id', @FORMAT, schema => 'id int'), <<~"END", 'schemas that cannot be read');
	1
	! schema $ids[1] is not valid: it imports "stdio.h", which is not among its references
	! schema $ids[2] is not valid: it imports "../PG_VERSION", which is not among its references
	! schema $ids[3] is not valid: schema:1:46: "B" is not defined.
	! schema $ids[4] is not valid: it declares no message type
	! schema @{[ $ids[4] + 1 ]} is Avro, and the format is Protobuf
	END

@ids = map { $protobuf->register('large', "$PROTO3 $_") } 'message A {' x 100_000 . '}' x 100_000, ' ' x 2**21, 'message ' . 'A' x 1000 . '{}';
$topic = $topics->fill(map { pack('xN', $_) . "\0" } @ids);
like($topics->load($topic, 'id', @FORMAT, schema => 'id int'), qr/\A! .*limit of 100 levels\n! .*limit of 2 MB\n! .*limit of 1000 bytes\n\z/, 'limits on schemas');

$id = $protobuf->register('early', qq{$PROTO3 import "late.proto"; message A { Late late = 1; }}, 'late.proto' => 'late');
$topic = $topics->fill(pack('xN', $id) . "\0\x0a\2\x08\7");
like($topics->load($topic, 'late', @FORMAT, schema => 'late jsonb'), qr/^! .*"late.proto"/, 'a reference is missing');
$protobuf->register('late', "$PROTO3 message Late { int32 n = 1; }");
is($topics->refresh("SELECT FROM dlt.replay('loaded') \\g /dev/null\n"), qq[{"n": 7}\n], 'and the message is replayed once it is there');

PostgreSQL::Test::Utils::append_to_file("$programs/protoc", "#!/bin/sh\necho out of order >&2\nexit 1\n");
chmod 0755, "$programs/protoc";
$node->sql($topics->define($topic, 'late', @FORMAT, schema => 'late jsonb'));
$node->fails("SELECT dlt.refresh('loaded')", qr/38000: could not use the program protoc.*out of order.*protobuf-compiler/s,
	'a broken protoc is no bad message');
unlink "$programs/protoc";
{
	local $ENV{PATH} = join ':', grep { -x && !-e "$_/protoc" } split /:/, $ENV{PATH};
	$node->restart;
}
$node->fails("SELECT dlt.refresh('loaded')", qr/55000: cannot read Protobuf without the program protoc.*protobuf-compiler/s, 'nor is a missing one');
$node->restart;
is($topics->refresh, qq[{"n": 7}\n], 'and nothing is lost');
is($node->sql('SELECT count(*) FROM pg_ls_tmpdir()'), 0, 'no temporary file is left');

note 'Evolution';
$topic = $topics->fill(
	written("$PROTO3 message Price { int32 id = 1; float cost = 2; string gone = 3; string a = 4; string b = 5; }",
		'shop.Price', 'id: 1 cost: 2.5 gone: "x" a: "a" b: "b"'),
	written("$PROTO3 message Price { int64 id = 1; float price = 2; string b = 4; string a = 5; string unit = 6; "
		  . 'optional int32 n = 7; repeated string tags = 8; bytes raw = 9; }', 'shop.Price', 'id: 2 price: 3 unit: "kg" n: 0 tags: "t"'));
is($topics->load($topic, 'id, price, a, b, unit, n, tags, raw', @FORMAT), <<~'END', 'fields are renamed, swapped, added and removed');
	1|2.5|b|a||~|{}|\x
	2|3|||kg|0|{t}|\x
	END
is($topics->load($topic, 'id, cost', @FORMAT, schema => 'id int, cost real'), "1|2.5\n2|3\n", 'a declared column follows a rename');
is($topics->load($topic, 'price, gone', @FORMAT, schema => 'price real, gone text'), "2.5|x\n3|~\n", 'also backwards');
$topic = $topics->fill(
	written("$PROTO3 message Row { int32 id = 1; string a = 2; string b = 3; }", 'shop.Row', 'id: 1 a: "a" b: "b"'),
	written("$PROTO3 message Row { int32 id = 1; string b = 2; }", 'shop.Row', 'id: 2 b: "b"'));
is($topics->load($topic, 'id, a', @FORMAT, schema => 'id int, a text'), "1|a\n2|~\n", 'a field that has moved up is not renamed');
is($topics->load($topic, 'id, b', @FORMAT), "1|b\n2|b\n", 'nor is the one that had its number');
$topic = $topics->fill(map { written("$PROTO3 message Row { int32 id = 1; string $_ = 2; }", 'shop.Row', "id: 1 $_: '$_'") } qw(a b));
is($topics->load($topic, 'id, b', @FORMAT, envelope => 'debezium_flat'), "1|~\n1|b\n", "Debezium's numbers are only positions");

note 'Record types and keys';
$id = $protobuf->register($topics->next_topic . '-value',
	"$PROTO3 message Outer { map<int32, int32> m = 1; message A { int32 id = 1; int32 a = 2; } message B { int32 id = 1; string b = 2; } }");
$topic = $topics->fill(map { pack('xN', $id) . "\4\0$_" } "\0\x08\1", "\4\x08\2", "\2\x08\3\x10\1", "\2\x08\4\x12\1b", "\2\x08\5");
is($topics->load($topic, 'id, _record', @FORMAT, schema => 'id int'), <<~'END', "a serializer may count a map's entries as a type, or not");
	1|shop.Outer.A
	2|shop.Outer.B
	3|shop.Outer.A
	4|shop.Outer.B
	! it may be of type shop.Outer.A or shop.Outer.B, as serializers differ in counting the nested types after a map
	END
my $several = "$PROTO3 message Sale { map<int32, int32> m = 9; message Line { int32 id = 1; string sku = 2; } int32 id = 1; } "
  . 'message Refund { int32 id = 1; string why = 2; } message RefundKey { int32 id = 1; }';
my ($key) = $protobuf->serialize($topics->next_topic, { 'a.proto' => $several }, 'shop.RefundKey', ['id: 2'], is_key => 1);
$topic = $topics->fill(
	written($several, 'shop.Sale', 'id: 1'),
	{ key => $key, value => (written($several, 'shop.Refund', 'id: 2 why: "torn"'))[0] },
	written($several, 'shop.Sale.Line', 'id: 3 sku: "x"'),
	$protobuf->serialize('scratch', { 'a.proto' => $several }, 'shop.Refund', [ 'id: 4', '' ], in_header => 1),
	{ key => $key, value => undef });
is($topics->load($topic, 'id, why, _deleted', @FORMAT, record => 'Refund'), <<~'END', 'record picks a type, also by a header or a key');
	2|torn|false
	4||false
	0||false
	2|~|true
	END
is($topics->load($topic, 'id, sku', @FORMAT, record => 'shop.Sale.Line', key_format => 'protobuf'), "3|x\n", 'a nested type');
like($topics->load($topic, 'id', @FORMAT), qr/\A1\n! it is of type shop.Refund and the columns are of shop.Sale/, 'types are not mixed unasked');
like($topics->load($topic, 'id, _record', @FORMAT, schema => 'id int'), qr/\A1\|shop.Sale\n2\|shop.Refund\n3\|shop.Sale.Line\n/, 'but may be');
$node->fails($topics->define($topic, '*', @FORMAT, record => 'Gift'), qr/42704: the registered schema has no type "Gift"/, 'no such type');

$topic = $topics->fill(written($several, 'shop.Refund', 'id: 5 why: "late"'));
is($topics->load($topic, 'id, why', @FORMAT), "5|late\n", 'without record, the messages tell their type');
$topics->kafka->produce($topic, with_id($registry->subjects->{"$topic-value"}[0], written($several, 'shop.Sale', 'id: 6')),
	written("$PROTO3 message Gift { int32 id = 1; }", 'shop.Gift', 'id: 7'));
like(
	$topics->refresh($topics->define($topic, 'id, why', @FORMAT) =~ s/DROP TABLE.*//r),
	qr/\A5\|late\n! it is of type shop.Sale .*\n7\|~\n\z/, 'a definition that is repeated keeps it, and its zeros are its own');
$topics->fill;

($key) = $protobuf->serialize('scratch', { 'a.proto' => $PROTO3 . imports('google/protobuf/wrappers') },
	'google.protobuf.Int64Value', ['value: 5'], is_key => 1);
$topic = $topics->fill({ key => $key, value => '{"name": "a"}' }, { key => $key, value => undef });
is($topics->load($topic, 'id, name', format => 'json', key_format => 'protobuf', key_column => 'id', schema => 'id int, name text'),
	"5|a\n5|~\n", 'a wrapper is a plain key');

$topic = $topics->fill(
	written(<<~"PROTO", 'shop.Envelope', 'after { id: 1 name: "a" } source { lsn: 5 } op: "c"', 'before { id: 1 } source { lsn: 6 } op: "d"'));
	$PROTO3
	message Envelope {
	  Value before = 1; Value after = 2; Source source = 3; string op = 4;
	  message Value { int32 id = 1; optional string name = 2; }
	  message Source { int64 ts_ms = 1; int64 lsn = 2; }
	}
	PROTO
is($topics->load($topic, 'id, name, _op', @FORMAT, envelope => 'debezium'), "1|a|c\n1|~|d\n", "Debezium's events");

$topic = $topics->fill(written(<<~"PROTO", 'shop.Value', 'doc: "{\"a\": 1}" amount { scale: 2 value: "\373\036" }', 'day: 200101'));
	$PROTO3
	message Value {
	  optional int32 day = 1; optional string doc = 2; optional VariableScaleDecimal amount = 3;
	  message VariableScaleDecimal { int32 scale = 1; bytes value = 2; }
	}
	PROTO
is( $topics->load($topic, 'day, doc, amount', @FORMAT, envelope => 'debezium_flat', schema => 'day date, doc jsonb, amount numeric'),
	<<~'END', "Debezium's types as Confluent's converter writes them");
	~|{"a": 1}|-12.50
	! day is a number, and its schema does not say that it counts days
	END

note 'Random schemas and values';
my $first_seed = $ENV{DLT_SEED} || 1;
for my $seed ($first_seed .. $first_seed + ($ENV{DLT_ROUNDS} || 12) - 1)
{
	my $made = $protobuf->random($topics->next_topic, $seed, 40);
	my @messages = @{ $made->{messages} };

	@messages = with_id($protobuf->register($topics->next_topic . '-value', $made->{schema}), @messages) if $seed % 2;
	$topics->load($topics->fill(@messages), '*', @FORMAT, record => 'Row');
	is($node->sql(<<~"SQL"), '', "seed $seed") or diag $made->{schema};
		SELECT place, field, expected, to_jsonb(l) -> field
		FROM jsonb_array_elements(@{[ literal($made->{rows}) ]}) WITH ORDINALITY r (fields, n)
		CROSS JOIN jsonb_each(fields) f (field, expected) LEFT JOIN loaded l ON place = n - 1
		WHERE to_jsonb(l) -> field IS DISTINCT FROM expected LIMIT 3
		SQL
}

$topics->use_encoding('LATIN1');
$topic = $topics->fill(written("$PROTO3 message A { string name = 1; }", 'shop.A', 'name: "Jos\303\251"', 'name: "\342\202\254"'));
is($topics->load($topic, 'name', @FORMAT), "Jos\xc3\xa9\n! a string in it has a character that the database's encoding lacks\n", 'LATIN1');

done_testing();
