# Avro that fastavro wrote: its types, references and evolution, and topics of several record types.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Topics;
use Test::More;

my $topics = Dlt::Topics->launch;
my ($node, $kafka, $registry) = ($topics->node, $topics->kafka, $topics->registry);

# Each field is a name, a type, and perhaps further properties.
sub record
{
	my ($name, @fields) = @_;

	return { type => 'record', name => $name,
		fields => [ map { { name => $_->[0], type => $_->[1], @$_[ 2 .. $#$_ ] } } @fields ] };
}

sub logical
{
	my ($type, $name, @more) = @_;

	return { type => $type, logicalType => $name, @more };
}

sub register_for_next
{
	my ($schema, @options) = @_;

	return $registry->register($topics->next_topic . '-value', $schema, @options);
}

# Each case is an Avro type, the type of its column, and then data in JSON and the values they give.
my @cases = (
	[ 'boolean', 'boolean', 'true' => 'true', 'false' => 'false' ],
	[ 'int', 'integer', map { $_ => $_ } qw(-2147483648 2147483647 0) ],
	[ 'long', 'bigint', map { $_ => $_ } qw(-9223372036854775808 9223372036854775807) ],
	[ 'float', 'real', '0.1' => '0.1', '{"$float": "nan"}' => 'NaN', '1e-45' => '1e-45' ],
	[ 'double', 'double precision', '-0.0' => '-0', '{"$float": "-inf"}' => '-Infinity', '1.5e300' => '1.5e+300' ],
	[ 'bytes', 'bytea', '{"$bytes": "\u0000\u00ff"}' => '\x00ff', '{"$bytes": ""}' => '\x' ],
	[ 'string', 'text', '" a\"\\\\\u00f1\u0001"' => qq{ a"\\\xc3\xb1\x01}, '""' => '' ],
	[ { type => 'enum', name => 'Suit', symbols => [qw(A B)] }, 'text', '"B"' => 'B' ],
	[ { type => 'fixed', name => 'Two', size => 2 }, 'bytea', '{"$bytes": "ab"}' => '\x6162' ],
	[ logical('bytes', 'decimal', precision => 40, scale => 3), 'numeric(40,3)',
		map { (qq{{"\$decimal": "$_"}} => $_) } qw(-0.128 0.128 0.000 -1000000000.000), '9' x 37 . '.999' ],
	[ logical('fixed', 'decimal', name => 'Money', size => 8, precision => 9, scale => 2), 'numeric(9,2)',
		'{"$decimal": "-12.50"}' => '-12.50' ],
	[ logical('int', 'date'), 'date',
		20516 => '2026-03-04', -719163 => '0001-12-31 BC', 2932897 => '10000-01-01', 2147483647 => 'infinity' ],
	[ logical('int', 'time-millis'), 'time without time zone', 3723004 => '01:02:03.004' ],
	[ logical('long', 'time-micros'), 'time without time zone', 86399999999 => '23:59:59.999999' ],
	[ logical('long', 'timestamp-millis'), 'timestamp with time zone', -1 => '1969-12-31 23:59:59.999+00' ],
	[ logical('long', 'timestamp-micros'), 'timestamp with time zone',
		1772600767000001 => '2026-03-04 05:06:07.000001+00', '-9223372036854775808' => '-infinity' ],
	[ logical('long', 'timestamp-nanos'), 'timestamp with time zone', -1000 => '1969-12-31 23:59:59.999999+00' ],
	[ logical('long', 'local-timestamp-millis'), 'timestamp without time zone', 1500 => '1970-01-01 00:00:01.5' ],
	[ logical('string', 'uuid'), 'uuid', map { (qq{"$_"} => $_) } '6ba7b810-9dad-11d1-80b4-00c04fd430c8' ],
	[ logical('fixed', 'uuid', name => 'Id', size => 16), 'uuid',
		'{"$bytes": "0123456789abcdef"}' => '30313233-3435-3637-3839-616263646566' ],
	[ logical('fixed', 'duration', name => 'Span', size => 12), 'interval',
		'{"$bytes": "' . join('', map { sprintf '\u%04x', $_ } unpack 'C*', pack 'V3', 14, 2, 61_500) . '"}' =>
		  '1 year 2 mons 2 days 00:01:01.5' ],
	[ logical('long', 'unheard-of'), 'bigint', 7 => 7 ],
	[ { type => 'array', items => [ 'null', logical('int', 'date') ] }, 'date[]', '[0, null]' => '{1970-01-01,NULL}', '[]' => '{}' ],
	[ { type => 'array', items => { type => 'array', items => 'int' } }, 'jsonb', '[[1], []]' => '[[1], []]' ],
	[ { type => 'map', values => 'Suit' }, 'jsonb', '{"k": "A"}' => '{"k": "A"}' ],
	[ [ 'long', 'string' ], 'jsonb', '1' => '1', '"1"' => '"1"' ],
	[ record('List', [ day => logical('int', 'date') ], [ next => [ 'null', 'List' ] ]), 'jsonb',
		'{"day": 1, "next": {"day": 2, "next": null}}' => '{"day": "1970-01-02", "next": {"day": "1970-01-03", "next": null}}' ]);

my $id = register_for_next(
	record('shop.All', map { [ "f$_" => [ 'null', ref $cases[$_][0] eq 'ARRAY' ? @{ $cases[$_][0] } : $cases[$_][0] ] ] } 0 .. $#cases));
my (@messages, @rows);
for my $row (0 .. 5)
{
	push @messages, $registry->encode($id, '{' . join(',', map { qq{"f$_":} . ($cases[$_][ 2 + 2 * $row ] // 'null') } 0 .. $#cases) . '}');
	push @rows, join '|', map { $_->[ 3 + 2 * $row ] // '~' } @cases;
}
my $topic = $topics->fill(@messages);
is_deeply([ split /\n/, $topics->load($topic, join(', ', map { "f$_" } 0 .. $#cases), format => 'avro') ], \@rows, 'values of all types');
is($topics->columns, join(', ', map { "f$_ $cases[$_][1]" } 0 .. $#cases), 'and their columns');

# Most values become Datums directly, whereas those of a composite type go through JSON.  At the
# edges of what fits, the two ways must agree.
my @counts = qw(0 1 -1 1000 32768 999999 1000001 16777217 86399999000 86400000000 2147483648 1772600767000001000
  9007199254740993 9223372036825200000 -9223372036832400000 253402300799999 -62135596800001);
my @decimals = map { qq{{"\$decimal": "$_"}} } qw(0.00 -0.01 1.28 -1.28 99.90 999.99 1000.00 -92233720368547758.08 92233720368547758.08);
my @edges = (
	(map { [ $_, @counts ] } 'long', map { logical('long', $_) } qw(time-micros timestamp-millis timestamp-nanos local-timestamp-micros)),
	[ { type => 'long', 'connect.name' => 'io.debezium.time.NanoDuration' }, @counts ],
	[ logical('int', 'date'), qw(0 -719162 -719163 2932896 2932897 2146033979) ],
	[ 'float', qw(0.1 -0.0 1e-45 16777216) ],
	[ 'double', qw(0.1 5e-324 1.7976931348623157e308 3) ],
	[ 'boolean', qw(true false) ],
	[ logical('bytes', 'decimal', precision => 30, scale => 2), @decimals ],
	[ logical('fixed', 'decimal', name => 'Wide', size => 16, precision => 30, scale => 2), @decimals ],
	[ { type => 'bytes', 'connect.name' => 'io.debezium.data.Bits', 'connect.parameters' => { length => 9 } },
		map { qq{{"\$bytes": "$_"}} } '', '\u0005', '\u0081\u0001', '\u0000\u0002', '\u0001\u0000\u0000' ],
	[ 'string', map { qq{"$_"} } '', ' ', 'abcd', 'ab  ', '\\\\x41', '12', '01:02:03', '2026-03-04', '0000-01-01', '2026-03-04T05:06:07+01:00' ],
	[ { type => 'string', 'connect.name' => 'io.debezium.time.IsoDate' }, '"2026-03-04Z"', '"Z"' ],
	[ { type => 'string', 'dlt.type' => 'numeric' }, '"1.50"', '" 1e3"', '"NaN"' ],
	[ { type => 'array', items => [ 'null', 'long', 'string' ] }, '[]', '[null]', '[1, 2]', '[1, "2"]', '["a", ""]', '[2147483648]' ]);

@messages = ();
for my $edge (@edges)
{
	my ($type, @data) = @$edge;
	my $again = ref $type && $type->{name} ? $type->{name} : $type;

	$id = $registry->register('edges', record('Edge', [ v => $type ], [ w => record('Inner', [ v => $again ]) ]), unchecked => 1);
	push @messages, map { $registry->encode($id, qq{{"v": $_, "w": {"v": $_}}}) } @data;
}
$topic = $topics->fill(@messages);
for my $type (
	qw(smallint int bigint real float8 numeric boolean text varchar(3) bytea bit(9) date time time(3) timestamp timestamp(0)),
	qw(timestamptz interval int[] text[]), 'numeric(5,2)', 'numeric(4,1)', 'numeric(25,4)', 'interval day')
{
	$node->sql("DROP TABLE IF EXISTS loaded; DROP TYPE IF EXISTS wrapper CASCADE; CREATE TYPE wrapper AS (v $type)");

	my $direct = $topics->load($topic, 'v', format => 'avro', schema => "v $type");
	my $nested = $topics->load($topic, '(w).v', format => 'avro', schema => 'w wrapper');

	is($direct =~ s/^! .*/!/mgr, $nested =~ s/^! .*/!/mgr, "the same values fit $type directly and through JSON");
}

# A decimal's 2 bytes take 2 in JSON with a scale of 0, and 1,003 with one of 1,000.
my @scaled = map { $registry->register("scale$_", record('Large', [ n => 'int' ], [ rest => { type => 'array',
	items => logical('bytes', 'decimal', precision => 1000, scale => $_) } ])) } 0, 1000;
$topic = $topics->fill(map { pack('xN', $_) . "\2\x80\x80\x05" . "\2\7" x 40_960 . "\0" } @scaled);
is($topics->load($topic, 'n', format => 'avro', schema => 'n int'), <<~'END', 'the limit on JSON holds where none is written');
	1
	! it decodes to more than the limit of 32 MB
	END

$id = register_for_next(record('Damaged', [ name => 'string' ], [ flags => { type => 'array', items => [ 'null', 'boolean' ] } ]));
my $nulls = $registry->register('nulls', { type => 'array', items => 'null' });
my $deep = $registry->register('deep', record('Deep', [ next => 'Deep' ]));
my $invalid = $registry->register('invalid', '{"type": "Nowhere"}', unchecked => 1);
my $protobuf = $registry->register('protobuf-value', 'syntax = "proto3"; message A {}', type => 'PROTOBUF');
my $json = $registry->register('json', '{}', type => 'JSON');
$topic = $topics->fill(
	(map { pack('xN', $id) . $_ } "\2a\3\6\2\1\0\2\2\0\0", "\2a", "\2a\0\0", "\1", "\2\0\0", "\2\xff\0", "\0\2\4\0", "\0\2\2\2\0", "\xff" x 11),
	pack('xN', $nulls) . "\xfe" . "\xff" x 8 . "\1\0",
	(map { pack 'xN', $_ } $deep, $invalid, $protobuf, $json, 999),
	'{"name": "a"}', '',
	{ value => "\2g\0", headers => { __value_schema_id => $registry->guid_header($id) } },
	{ value => "\0\0", headers => { __value_schema_id => pack 'xN', $id } },
	{ value => "\0\0", headers => { __value_schema_id => 'x' } });
is($topics->load($topic, 'name, flags', format => 'avro'), <<~"END", 'damage, limits, and the ways to name a schema');
	a|{t,NULL,f}
	! it is not valid Avro: it ends too soon
	! it is not valid Avro: more bytes follow its end
	! it is not valid Avro: a length is negative
	! name does not fit type text
	! a string in it is not valid UTF-8
	! it is not valid Avro: a union has no such branch
	! it is not valid Avro: a boolean is neither true nor false
	! it is not valid Avro: a number is too long
	! it has more empty values than the limit of 100000
	! it is nested deeper than the limit of 500 levels
	! schema $invalid is not valid: type "Nowhere" is not defined
	! schema $protobuf is Protobuf, and the format is Avro
	! schema $json is a JSON Schema, and the format is Avro
	! schema 999 is not in the registry
	! it does not start with the id of a schema
	! it does not start with the id of a schema
	g|{}
	|{}
	! header __value_schema_id is not the id of a schema
	END
$node->fails($topics->define('protobuf', '*', format => 'avro'), qr/22023: option schema is required/, 'Protobuf gives no columns for Avro');

my $old = register_for_next(record('Price', [ id => 'int' ], [ cost => 'float' ], [ gone => 'string' ]));
my $present = register_for_next(
	record(
		'Price', [ id => 'long' ], [ price => 'double', aliases => ['cost'] ],
		[ unit => [ 'string', 'null' ], default => 'kg' ],
		[ since => logical('int', 'date'), default => 1 ],
		[ tax => logical('bytes', 'decimal', precision => 4, scale => 2), default => "\0\x{ff}" ]),
	unchecked => 1);
$topic = $topics->fill(
	$registry->encode($old, { id => 1, cost => 1.5, gone => 'x' }),
	$registry->encode($present, { id => 2, price => 2.5, unit => undef, since => 2, tax => { '$decimal' => '0.21' } }));
$topics->load($topic, 'id, price, unit, since, tax', format => 'avro');
my $new = $registry->register("$topic-value",
	record('Price', [ added => 'int' ], [ amount => 'double', aliases => ['price'] ], [ cost => 'string' ], [ id => 'long' ]),
	unchecked => 1);
$kafka->produce($topic,
	$registry->encode($new, { added => 0, amount => 3.5, cost => 'other', id => 3 }),
	$registry->encode($old, { id => 4, cost => 4.5, gone => 'x' }));
is($topics->refresh, <<~'END', 'old and new schemas alternate');
	1|1.5|kg|1970-01-02|2.55
	2|2.5|~|1970-01-03|0.21
	3|3.5|kg|1970-01-02|2.55
	4|4.5|kg|1970-01-02|2.55
	END
is($topics->load($topic, 'id, price, unit', format => 'avro', schema => 'id text, price numeric(3,2), unit text'),
	"1|~|~\n2|2.50|~\n3|3.50|~\n4|~|~\n", 'declared columns have neither defaults nor aliases');

sub promoted
{
	my ($scale, $text, $blob) = @_;

	return record(
		'Promoted', [ rate => logical('bytes', 'decimal', precision => 10, scale => $scale) ], [ text => $text ], [ blob => $blob ],
		[ list => { type => 'array', items => [qw(string bytes)] } ], [ pair => record('Pair', [ name => $text ]) ]);
}

$old = register_for_next(promoted(2, 'string', 'bytes'));
$new = $registry->register('promoted', promoted(4, 'bytes', 'string'));
my %promoted = (
	rate => { '$decimal' => '1.2300' }, text => { '$bytes' => "a\xc3\xb1o" }, blob => "\\x41\0\x{f1}",
	list => [ '\x41', { '$bytes' => 'A' } ], pair => { name => { '$bytes' => 'hi' } });
$topic = $topics->fill(
	$registry->encode($old, { rate => { '$decimal' => '1.00' }, text => '\x41', blob => { '$bytes' => 'A' }, list => [], pair => { name => '' } }),
	map { $registry->encode($new, { %promoted, %$_ }) } {},
	{ rate => { '$decimal' => '1.2345' } }, { text => { '$bytes' => "\xff" } });
is($topics->load($topic, 'rate, text, blob', format => 'avro'), <<~"END", 'strings and bytes are promoted, and nothing is rounded');
	1.00|\\x41|\\x41
	1.23|a\xc3\xb1o|\\x5c78343100c3b1
	! rate does not fit type numeric(10,2)
	! text does not fit type text
	END
$node->sql('CREATE TYPE named AS (name text)');
like($topics->load($topic, 'list[1] AS a, list[2] AS b, pair', format => 'avro', schema => 'list text[], pair named'),
	qr/^\\x41\|A\|\(hi\)$/m, 'also in unions, arrays and records');

$registry->register('money', record('base.Money', [ cents => 'long' ]));
my @uses_money = (references => [ { name => 'base.Money', subject => 'money', version => 1 } ]);
my $order = $registry->register('shop.Order', record('shop.Order', [ id => 'int' ], [ total => 'base.Money' ]), @uses_money);
my $item = $registry->register('shop.Item', record('shop.Item', [ id => 'string' ], [ _offset => 'int' ]));
my $either = register_for_next([ 'shop.Order', 'shop.Item' ],
	references => [ map { { name => $_, subject => $_, version => 1 } } qw(shop.Order shop.Item) ]);
my ($order_key, $item_key) = map { $registry->register($_, record($_, [ id => 'int' ])) } qw(shop.OrderKey shop.Item_key);
$topic = $topics->fill(
	$registry->encode($order, { id => 1, total => { cents => 5 } }),
	$registry->encode($item, { id => 'a', _offset => 7 }),
	pack('xN', $either) . "\0\4\14",
	pack('xN', $either) . "\2\2b\20",
	map { { key => $registry->encode($_, { id => 3 }), value => undef } } $order_key, $item_key);
is($topics->load($topic, 'id, total, _record, _deleted', format => 'avro', record => 'shop.Order'), <<~'END', 'one type by its full name');
	1|{"cents": 5}|shop.Order|false
	2|{"cents": 6}|shop.Order|false
	3|~|shop.Order|true
	END
is($topics->load($topic, 'id, "offset"', format => 'avro', record => 'Item'), "a|7\nb|8\n3|~\n", 'and another by its short name');
like($topics->load($topic, 'value', format => 'avro'), qr/^\{"id": "b", "_offset": 8\}$/m, 'a union of records is one column');

$registry->soft_delete('money');
$registry->act_old(1);
$kafka->produce($topic, { value => "\2\2", headers => { __value_schema_id => $registry->guid_header($order) } }, pack 'xN', 2**31);
like($topics->load($topic, 'id, total', format => 'avro', schema => 'id text, total jsonb'),
	qr/\A1\|\{"cents": 5\}\n.*^! schema [-\w]{36} is not in the registry\n! schema 2147483648 is not in the registry\n\z/ms,
	'a deleted reference is found, and ids that an old registry cannot have hold nothing up');
$registry->act_old(0);

$registry->register(':.south:money', record('base.Money', [ units => 'int' ]));
$id = $registry->register(':.south:' . $topics->next_topic . '-value', record('Sale', [ total => 'base.Money' ]), @uses_money);
$topic = $topics->fill(pack('xN', $id) . "\6");
is($topics->load($topic, 'total', format => 'avro', schema => 'total jsonb'), qq{{"units": 3}\n}, "an id is that of its subject's context");

$id = register_for_next('"string"');
$topic = $topics->fill($registry->encode($id, '"a\u00f1o"'), $registry->encode($id, '"\u20ac"'));
is($topics->load($topic, 'value', format => 'avro'), "a\xc3\xb1o\n\xe2\x82\xac\n", 'what is no record is one column');

$node->sql($topics->define($topic, 'value', format => 'avro'));
$registry->fail_with(50_001);
$node->fails("SELECT dlt.refresh('loaded')", qr/registry/, 'an outage of the registry is an error');
$registry->fail_with(undef);
is($topics->refresh, "a\xc3\xb1o\n\xe2\x82\xac\n", 'and costs no message');

$topics->use_encoding('LATIN1');
is($topics->load($topic, 'value', format => 'avro'),
	"a\xc3\xb1o\n! a string in it has a character that the database's encoding lacks\n", 'another encoding');

$id = register_for_next(record('Noted', [ price => 'int', doc => "in \x{20ac}" ]));
is($topics->load($topics->fill($registry->encode($id, { price => 5 })), 'price', format => 'avro'), "5\n", 'which a schema need not keep to');

done_testing();
