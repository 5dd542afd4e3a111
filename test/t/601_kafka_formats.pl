# Messages of JSON, text and bytes; their keys and headers; and tombstones.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Topics;
use Test::More;

my $topics = Dlt::Topics->launch;
my ($node, $registry) = ($topics->node, $topics->registry);
my @json = (format => 'json', schema => 'id int, name varchar(5)');

my $topic = $topics->fill(
	'{"id": 1, "name": "Ana", "other": {"a": [1, {}]}}',
	qq{\xef\xbb\xbf {"NAME":"Jos\xc3\xa9","I_D":"2"}\r\n},
	'{"name": "\u00f1\ud83d\ude00\t", "id": null}',
	'{}',
	"\0\0\0\0\7" . '{"id": 5}',
	'{"id": 6, "other": "\u0000"}',
	'{"id": 7, "name": "a\u0000"}',
	'{"id": 8, "name": "\ud83d"}',
	'{"id": 9, "name": "too long"}',
	'{"id": 2147483648}',
	'{"id": 1.5}',
	'{"id": 1, "ID": null}',
	qq{{"name": "a\0"}},
	qq{{"name": "\xe9"}},
	'{"id": 1',
	'{"id": 1} 2',
	'{"id": 01}',
	'',
	'[{"id": 1}]',
	'null',
	'{"other":' . '[' x 20_000);

is($topics->load($topic, 'id, name', @json), <<~"END", 'each message of JSON is a row or a fault');
	1|Ana
	2|Jos\xc3\xa9
	~|\xc3\xb1\xf0\x9f\x98\x80\t
	! it has no field that matches a column
	5|~
	6|~
	! name does not fit type character varying(5)
	! name does not fit type character varying(5)
	! name does not fit type character varying(5)
	! id does not fit type integer
	! id does not fit type integer
	! id is given twice
	! it has a zero byte
	! it is not valid UTF-8
	! it is not valid JSON: the input string ended unexpectedly
	! it is not valid JSON: expected end of input, but found "2"
	! it is not valid JSON: token "01" is invalid
	! it is not valid JSON: the input string ended unexpectedly
	! it is not a JSON object
	! it is not a JSON object
	! it is not valid JSON: it is nested deeper than the limit of 500 levels
	END
is( $node->sql("SELECT record FROM dlt.quarantine WHERE origin IN ('$topic:0:8', '$topic:0:14') ORDER BY id"),
	qq{{"id": 9, "name": "too long"}\n},
	'quarantine shows what it can of a message');

$topic = $topics->fill(
	'{"n": "12.345", "d": "2026-03-04", "t": "2026-03-04T05:06:07.25+01:30"}',
	'{"n": 1e2, "d": "25/03/2026", "t": "2026-03-04 05:06:07.123457000Z"}',
	'{"n": "NaN", "d": "0001-02-29 BC", "t": "12026-03-04T05:06:07"}',
	'{"n": "", "d": "infinity", "t": "2026-03-04"}',
	'{"n": "1,234"}', '{"d": "03/04/2026"}', '{"d": "today"}', '{"t": 1772600767250}');
my @values = (format => 'json', schema => 'n numeric, d date, t timestamptz');

is($topics->load($topic, 'n, d, t', @values), <<~'END', 'nothing in doubt is guessed');
	12.345|2026-03-04|2026-03-04 03:36:07.25+00
	100|2026-03-25|2026-03-04 05:06:07.123457+00
	NaN|0001-02-29 BC|12026-03-04 05:06:07+00
	~|infinity|2026-03-04 00:00:00+00
	! n does not fit type numeric
	! d is ambiguous without date_format
	! d does not fit type date
	! t does not fit type timestamp with time zone
	END
my %conventions = (decimal_separator => ',', date_format => 'DD/MM/YYYY', timestamp_unit => 'ms');
is($topics->load($topic, 'n, d, t', @values, %conventions), <<~'END', 'options settle it');
	12345|2026-03-04|2026-03-04 03:36:07.25+00
	100|2026-03-25|2026-03-04 05:06:07.123457+00
	NaN|0001-02-29 BC|12026-03-04 05:06:07+00
	~|infinity|2026-03-04 00:00:00+00
	1.234|~|~
	~|2026-04-03|~
	! d does not fit type date
	~|~|2026-03-04 05:06:07.25+00
	END
unlike($topics->load($topic, 'n IS NULL AS x', @values), qr/! [dt] /, 'a column that is not read need not fit');

$topic = $topics->fill(
	'{"t": "2026-03-04 05:06:07.1234567"}', '{"p": 1772600767123456789}', '{"c": "05:06:07.0000001"}', '{"i": "00:00:01.0000009"}',
	'{"a": "{00:00:01.0000009}"}', '{"m": 1772600767123456789}');
@values = (format => 'json', schema => 't timestamp, p timestamp(6), c time, i interval, a interval[], m timestamp(3)', timestamp_unit => 'ns');
is($topics->load($topic, 't, p, c, i, a, m', @values), <<~'END', 'nanoseconds do not fit');
	! t has digits below a microsecond, which need round_to_microseconds
	! p has digits below a microsecond, which need round_to_microseconds
	! c has digits below a microsecond, which need round_to_microseconds
	! i has digits below a microsecond, which need round_to_microseconds
	! a does not fit type interval[]
	! m does not fit type timestamp(3) without time zone
	END
is($topics->load($topic, 't, p, c, i, a, m', @values, round_to_microseconds => 'true'), <<~'END', 'unless they are to be rounded');
	2026-03-04 05:06:07.123457|~|~|~|~|~
	~|2026-03-04 05:06:07.123457|~|~|~|~
	~|~|05:06:07|~|~|~
	~|~|~|00:00:01.000001|~|~
	~|~|~|~|{00:00:01.000001}|~
	! m does not fit type timestamp(3) without time zone
	END

$topic = $topics->fill(
	'{"t": 86400}', '{"t": 20260304}', '{"c": 123456}', '{"c": 3600}', '{"i": 90}', '{"t": "+10000-01-01T00:00:00Z"}',
	'{"t": "-0043-03-15T12:00:00Z"}', '{"t": "0000-12-31T00:00:00Z"}');
@values = (format => 'json', schema => 't timestamptz(3), c time, i interval');
is($topics->load($topic, 't, c, i', @values), <<~'END', 'a number has no unit of its own');
	! t does not fit type timestamp(3) with time zone
	! t does not fit type timestamp(3) with time zone
	! c does not fit type time without time zone
	! c does not fit type time without time zone
	! i does not fit type interval
	10000-01-01 00:00:00+00|~|~
	0044-03-15 12:00:00+00 BC|~|~
	0001-12-31 00:00:00+00 BC|~|~
	END
is(join("\n", (split /\n/, $topics->load($topic, 't, c, i', @values, timestamp_unit => 's'))[ 0 .. 4 ]) . "\n", <<~'END', 'but that of timestamp_unit');
	1970-01-02 00:00:00+00|~|~
	1970-08-23 11:51:44+00|~|~
	! c does not fit type time without time zone
	~|01:00:00|~
	! i does not fit type interval
	END

$node->sql('CREATE EXTENSION hstore');
$topic = $topics->fill(
	'{"b": "AP8=", "n": "MDk=", "m": 1.5, "h": {"a": "\"\\\\", "b": null}}', '{"b": "\\\\x00"}', '{"m": 1.005}', '{"m": "NaN"}',
	'{"h": "not hstore"}');
is( $topics->load(
		$topic, 'b, n, m::numeric, h', format => 'json', schema => 'b bytea, n numeric(5,2), m money, h hstore',
		binary_encoding => 'base64', decimal_encoding => 'base64'),
	<<~'END', 'base64 on request, money and hstore');
	\x00ff|123.45|1.50|"a"=>"\"\\", "b"=>NULL
	! b does not fit type bytea
	! m does not fit type money
	! m does not fit type money
	! h does not fit type hstore
	END
like($topics->load($topic, 'b', format => 'json', schema => 'b bytea'), qr/\A! b is ambiguous without binary_encoding\n\\x00\n/, 'and not without');

$topic = $topics->fill('{"n": "a b", "c": "x"}', '{"n": "' . 'n' x 64 . '"}', '{"c": "xy"}');
is($topics->load($topic, 'n, c', format => 'json', schema => 'n name, c "char"'), <<~'END', 'nothing is cut short');
	a b|x
	! n does not fit type name
	! c does not fit type "char"
	END

$node->sql('CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0); CREATE TYPE pair AS (x positive, y text[])');
$topic = $topics->fill(
	'{"a": [[1, 2], [3, null]], "p": {"X": 1, "y": ["a b"], "z": 0}, "j": [[1], "a", {"b": null}]}',
	'{"a": [], "p": "(2,)", "j": []}',
	'{"a": [[1], [2, 3]]}', '{"a": [1, [2]]}', '{"p": {"x": 0}}', '{"p": {}}');
is($topics->load($topic, 'a, p, j', format => 'json', schema => 'a int[], p pair, j jsonb[]'), <<~'END', 'nested values');
	{{1,2},{3,NULL}}|(1,"{""a b""}")|{[1],"\"a\"","{\"b\": null}"}
	{}|(2,)|{}
	! a does not fit type integer[]
	! a does not fit type integer[]
	! p does not fit type pair
	! p does not fit type pair
	END

$topic = $topics->fill("a\xc3\xb1o ", '', { key => '{"value": "x"}', value => undef }, "a\0", "\xff");
is($topics->load($topic, 'value, _deleted', format => 'text'), <<~"END", 'text');
	a\xc3\xb1o |false
	|false
	~|true
	! it has a zero byte
	! it is not valid UTF-8
	END
is($topics->load($topic, 'value', format => 'bytes'), "\\x61c3b16f20\n\\x\n~\n\\x6100\n\\xff\n", 'bytes');

$topic = $topics->fill(
	{ value => '{"id": 1}', timestamp => 1_772_600_767_250 },
	{ value => '{"id": 1}', timestamp => 1, key => '', headers => [ [ a => 'old' ], [ a => "\xc3\xb1" ], [ b => "\xff" ], [ c => undef ] ] },
	{ value => '{"id": 1}', timestamp => 1, key => "\0k", headers => { 'dlt.seq' => 70, 'dlt.record' => 'sales.order' } },
	{ value => '{"id": 1}', headers => { 'dlt.seq' => 'x' } });
is($topics->load($topic, '_topic, _partition, _timestamp, _key, _headers, _record, _seq', @json), <<~"END", 'extra columns');
	$topic|0|2026-03-04 05:06:07.25+00|~|{}|~|0
	$topic|0|1970-01-01 00:00:00.001+00|\\x|{"a": "\xc3\xb1", "b": "\\\\xff", "c": null}|~|1
	$topic|0|1970-01-01 00:00:00.001+00|\\x006b|{"dlt.seq": "70", "dlt.record": "sales.order"}|sales.order|70
	! header dlt.seq is not a bigint
	END

$topic = $topics->fill(
	{ key => '{"id": 1}', value => '{"name": "a"}' },
	{ key => '{"id": 2, "name": "key"}', value => '{"name": null}' },
	{ key => 'plain', value => '{"id": 3}' },
	map { { key => $_, value => undef } } '{"id": 4}', 'plain', '5', pack('q>', 6), undef, '{"id": "x"}');
is($topics->load($topic, 'id, name, _deleted', @json), <<~'END', 'a key is taken as it looks, and only for a tombstone');
	~|a|false
	~|~|false
	3|~|false
	4|~|true
	~|~|true
	~|~|true
	~|~|true
	~|~|true
	! in its key, id does not fit type integer
	END
is($topics->load($topic, 'id, name, _deleted', @json, key_format => 'json'), <<~'END', 'a key of a stated format');
	1|a|false
	2|~|false
	! in its key, it is not valid JSON: token "plain" is invalid
	4|~|true
	! in its key, it is not valid JSON: token "plain" is invalid
	~|~|true
	! in its key, it has a zero byte
	~|~|true
	! in its key, id does not fit type integer
	END

sub wrapped
{
	my ($schema, $payload) = @_;

	return qq{{"schema": $schema, "payload": $payload}};
}

my $int_key = '{"type": "int32"}';
my $string_id = $registry->register('string', '"string"');
$topic = $topics->fill(
	{ key => '1', value => '{"name": "a"}' }, { key => '2', value => '{"id": 2}' }, { key => '3', value => '{"id": 4}' },
	{ key => '5', value => '{"id": null}' }, { key => undef, value => '{"id": 6}' },
	map { { key => $_, value => undef } } '7', wrapped($int_key, 8), $registry->encode($string_id, '"9"'), '{"id": 10}', 'x', pack 'N', 11);
is($topics->load($topic, 'id, name, _deleted', @json, key_column => 'id'), <<~'END', 'a plain key fills key_column');
	1|a|false
	2|~|false
	! in its key, id differs from that in its value
	5|~|false
	6|~|false
	7|~|true
	8|~|true
	9|~|true
	10|~|true
	! in its key, id does not fit type integer
	! in its key, it has a zero byte
	END

my $uuid = '00c31f52-0000-4000-8000-000000000001';
$topic = $topics->fill(map { { key => $_, value => undef } } pack('l>', -5), pack('q>', 2**32), pack('H*', $uuid =~ tr/-//dr));
is( $topics->load($topic, 'id', format => 'json', schema => "id $_->[0]", key_format => 'bytes', key_column => 'id') =~ s/^!.*/!/mgr,
	$_->[1], "a binary key of type $_->[0]")
  for [ bigint => "-5\n4294967296\n!\n" ], [ uuid => "!\n!\n$uuid\n" ];
is($topics->load($topic, 'id, _deleted', @json), "~|true\n" x 3, 'a binary key may start like the id of a schema');

my $foreign_id = $registry->register('other-key', { type => 'record', name => 'Key', fields => [ { name => 'id', type => 'int' } ] });
$topic = $topics->fill({ key => $registry->encode($foreign_id, { id => 10_000 }), value => undef });
is($topics->load($topic, 'id', @json), "! its key is ambiguous without key_format\n", 'and a bigint may even decode by one');
$registry->register("$topic-key", '"int"');
is($topics->load($topic, 'id', @json), "10000\n", 'which is believed of a topic that has registered keys');

$topic = $topics->fill({ key => '7', value => '{"id": 7}' }, { key => '8', value => '{"id": 8}' }, { key => '7', value => undef });
$node->sql(<<~"SQL");
	SELECT dlt.apply_changes('compacted', \$\$@{[ $topics->stream($topic, @json, key_format => 'text', key_column => 'id') ]}\$\$, keys => '{id}');
	SELECT dlt.refresh('compacted');
	SQL
is($node->sql('SELECT id FROM compacted'), 8, 'the tombstone of a plain key deletes its row');

my $key_schema = '{"type": "struct", "name": "shop.visit.Key", "fields": [{"field": "id", "type": "int32"}]}';
my $row_schema = <<~'JSON';
	{"type": "struct", "name": "shop.visit.Value", "fields": [{"field": "id", "type": "int32"}, {"field": "name", "type": "string"},
	 {"field": "day", "type": "int32", "name": "org.apache.kafka.connect.data.Date"}, {"field": "payload", "type": "bytes"}]}
	JSON
$topic = $topics->fill(
	wrapped($row_schema, '{"id": 1, "name": "\\\\x41", "day": 1, "payload": "aGk="}'),
	'{"payload": {"id": 2}, "schema": null}',
	{ key => wrapped($key_schema, '{"id": 3}'), value => undef },
	{ key => wrapped($key_schema, '{"id": 4}'), value => wrapped($row_schema, 'null') },
	wrapped('{"type": "object"}', '{"id": 5}'),
	'{"schema": "v1", "payload": "own", "id": 6}');
my @wrapped = (format => 'json', schema => 'id int, name text, day date, payload text');
is($topics->load($topic, 'id, name, day, payload, _record, _deleted', @wrapped), <<~'END', "Kafka Connect's wrapper");
	1|\x41|1970-01-02|hi|shop.visit.Value|false
	2|~|~|~|~|false
	3|~|~|~|shop.visit|true
	4|~|~|~|shop.visit.Value|true
	~|~|~|{"id": 5}|~|false
	6|~|~|own|~|false
	END
is($topics->load($topic, 'id', @json, record => 'visit'), <<~'END', 'its schema names the record');
	1
	! it is of no known record type
	3
	4
	! its schema is not one of Kafka Connect's
	! it is of no known record type
	END
like($topics->load($topic, q{payload -> 'id' AS id}, format => 'json', schema => 'payload jsonb'), qr/\A1\n2\n/, 'or it is read as it is');

my ($order, $item) = map { pack 'xN', $registry->register($_, { title => $_ }, type => 'JSON') } qw(order item);
$topic = $topics->fill(
	{ value => '{"id": 1}', headers => { 'dlt.record' => 'order' } },
	{ value => 'broken', headers => { 'dlt.record' => 'item' } },
	'{"id": 3}', $order . '{"id": 4}', $item . '{"id": 5}',
	{ value => undef, key => '{"_record": "order", "id": 6}' },
	{ value => undef, key => '{"_record": "item", "id": "x"}' },
	{ value => undef, key => '{"id": 8}' },
	pack('xN', 99) . '{"id": 9}');
is($topics->load($topic, 'id, record, _record', format => 'json', schema => 'id int, record text', record => 'order'),
	<<~'END', 'one record type of several');
	1|~|order
	! it is of no known record type
	4|~|order
	6|~|order
	! it is a tombstone of no known record type
	! schema 99 is not in the registry
	END

for my $case (
	[ [ format => 'xml' ], qr/22023: invalid value for option format/ ],
	[ [ schema => 'id int' ], qr/22023: option format is required/ ],
	[ [ format => 'text', envelope => 'debezium' ], qr/22023: option envelope needs format/ ],
	[ [ @json, timestamp_unit => 'days' ], qr/22023: invalid value for option timestamp_unit/ ],
	[ [ @json, key_column => 'absent' ], qr/22023: invalid value for option key_column.*HINT/s ],
	[ [ @json, decimal_encoding => 'hex' ], qr/22023: invalid value for option decimal_encoding/ ],
	[ [ format => 'text', key_column => 'value' ], qr/22023: option key_column needs format/ ],
	[ [ @json, delimiter => ';' ], qr/22023: unrecognized option/ ])
{
	$node->fails($topics->define($topic, '*', @{ $case->[0] }), $case->[1], "@{ $case->[0] } is refused");
}

$topic = $topics->fill(qq{{"name": "\xc3\xb1\\u00e9"}}, qq{{"name": "\xe2\x82\xac"}}, '{"name": "\u20ac"}', '{"doc": ["\u20ac"]}');
$topics->use_encoding('LATIN1');
is($topics->load($topic, 'name, doc', format => 'json', schema => 'name text, doc jsonb'), <<~"END", 'another encoding');
	\xc3\xb1\xc3\xa9|~
	! it has a character that the database's encoding lacks
	! name does not fit type text
	! doc does not fit type jsonb
	END

# Whether a message with a key has headers is told from its bytes, by the size of its value.
my @sizes = (0, 1, 63, 64, 8191, 8192);
my $sized = $topics->fill(map { ({ key => 'k', value => 'v' x $_ }, { key => 'k', value => 'v' x $_, headers => { a => "$_" } }) } @sizes);
is(
	$topics->load($sized, 'length(value), _headers', format => 'text'),
	join('', map { qq{$_|{}\n$_|{"a": "$_"}\n} } @sizes),
	'headers are found after values of any size');

done_testing();
