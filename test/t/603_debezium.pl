# Debezium's change events: as JSON with a schema and without, and as Avro.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Sql qw(literal);
use Dlt::Topics;
use JSON::PP;
use MIME::Base64 qw(decode_base64 encode_base64);
use Test::More;

my $PLACEHOLDER = '__debezium_unavailable_value';

my $topics = Dlt::Topics->launch;
my ($node, $kafka, $registry) = ($topics->node, $topics->kafka, $topics->registry);
my $json = JSON::PP->new->canonical->ascii;

sub named
{
	my ($type, $name, @more) = @_;

	return { type => $type, name => $name =~ /^org/ ? $name : "io.debezium.$name", @more };
}

sub struct
{
	my ($name, @fields) = @_;

	return { type => 'struct', name => $name, fields => [ map { { field => $_->[0], %{ $_->[1] } } } @fields ] };
}

my $decimal = named('bytes', 'org.apache.kafka.connect.data.Decimal', parameters => { scale => '2', 'connect.decimal.precision' => '8' });
my $variable = struct('io.debezium.data.VariableScaleDecimal', [ scale => { type => 'int32' } ], [ value => { type => 'bytes' } ]);

my @doubles = map { [ $_ => { type => 'double' } ] } qw(x y radius a b c);
my @located = ([ wkb => { type => 'bytes' } ], [ srid => { type => 'int32' } ]);
my $point = struct('io.debezium.data.geometry.Point', @doubles[ 0, 1 ], @located);
my $circle = struct('io.debezium.data.geometry.Circle', [ center => $point ], $doubles[2]);
my $geometry = struct('io.debezium.data.geometry.Geometry', @located, [ extensions => { type => 'map', values => { type => 'string' } } ]);

sub bits
{
	my ($length) = @_;

	return named('bytes', 'data.Bits', parameters => { length => "$length" });
}

# A line string or a polygon in well-known binary.
sub figure
{
	my ($kind, $extensions, @numbers) = @_;
	my $header = $kind eq 'ring' ? pack('CVV', 1, 3, 1) : pack('CV', 1, 2);

	return { wkb => encode_base64($header . pack('V(d<)*', @numbers / 2, @numbers), ''), extensions => $extensions };
}

# A name, its schema in Connect, its type with us, a value as Connect's JSON has it, what that means, and
# the type that the schema gives if that is another.
my @columns = (
	[ id => { type => 'int32' }, 'integer', 1, 1 ],
	[ small => { type => 'int16' }, 'smallint', -2, -2 ],
	[ day => named('int32', 'time.Date'), 'date', 20_516, '2026-03-04' ],
	[ clock => named('int32', 'time.Time'), 'time(3)', 3_723_004, '01:02:03.004', 'time' ],
	[ clock_us => named('int64', 'time.MicroTime'), 'time(6)', 3_723_000_004, '01:02:03.000004', 'time' ],
	[ midnight => named('int64', 'time.MicroTime'), 'time(6)', 86_400_000_000, '24:00:00', 'time' ],
	[ early_clock => named('int64', 'time.MicroTime'), 'time(6)', 1000, '00:00:00.001', 'time' ],
	[ at => named('int64', 'time.Timestamp'), 'timestamp(3)', 1_772_600_767_250, '2026-03-04 05:06:07.25', 'timestamp' ],
	[ at_us => named('int64', 'time.MicroTimestamp'), 'timestamp(6)', 1_772_600_767_000_001, '2026-03-04 05:06:07.000001', 'timestamp' ],
	[ early => named('int64', 'time.MicroTimestamp'), 'timestamp(6)', 1_000_000, '1970-01-01 00:00:01', 'timestamp' ],
	[ late => named('int64', 'time.MicroTimestamp'), 'timestamp(6)', 32_503_593_600_000_000, '2999-12-31 00:00:00', 'timestamp' ],
	[ ancient => named('int64', 'time.Timestamp'), 'timestamp(0)', -735_160 * 86_400_000, '0044-03-15 00:00:00 BC', 'timestamp' ],
	[ never => named('int64', 'time.Timestamp'), 'timestamp(0)', 253_402_300_799_000, '9999-12-31 23:59:59', 'timestamp' ],
	[ endless => named('int64', 'time.MicroTimestamp'), 'timestamp(6)', 9_223_372_036_825_200_000, 'infinity', 'timestamp' ],
	[ last_day => named('int32', 'time.Date'), 'date', 2_146_033_979, 'infinity' ],
	[ first_day => named('int32', 'time.Date'), 'date', -2_147_472_691, '-infinity' ],
	[ remote => { type => 'array', items => named('string', 'time.ZonedTimestamp') }, 'timestamptz[]',
		[ '+10000-01-01T04:59:59.000000Z', '-0043-03-15T00:00:00.000000Z', '-infinity' ],
		'{"10000-01-01 04:59:59+00","0044-03-15 00:00:00+00 BC",-infinity}' ],
	[ iso_day => named('string', 'time.IsoDate'), 'date', '2026-03-04Z', '2026-03-04' ],
	[ iso_span => named('string', 'time.Interval'), 'interval', 'P1Y2M-3DT4H5M6.5S', '1 year 2 mons -3 days +04:05:06.5' ],
	[ flag => { type => 'boolean' }, 'bit(1)', JSON::PP::true, '1', 'boolean' ],
	[ mask => bits(12), 'bit(12)', 'oAE=', '000110100000' ],
	[ blank => bits(3), 'bit(3)', '', '000' ],
	[ pattern => bits(2**31 - 1), 'bit varying', 'BQ==', '101' ],
	[ pairs => named('string', 'data.Json'), 'hstore', '{"a":"\"1","b":null}', '"a"=>"\"1", "b"=>NULL', 'jsonb' ],
	[ mapped => { type => 'map', values => { type => 'string' } }, 'hstore', { a => 'b' }, '"a"=>"b"', 'jsonb' ],
	[ spot => $point, 'point', { x => 1.5, y => -2.25 }, '(1.5,-2.25)' ],
	[ ring => $circle, 'circle', { center => { x => 1.5, y => 2.5 }, radius => 0.1 }, '<(1.5,2.5),0.1>' ],
	[ axis => struct('io.debezium.data.geometry.Line', @doubles[ 3 .. 5 ]), 'line', { a => 1.5, b => 2.5, c => 3.5 }, '{1.5,2.5,3.5}' ],
	[ frame => $geometry, 'box', figure(ring => {}, 3, 4, 3, 2, 1, 2, 1, 4, 3, 4), '(3,4),(1,2)', 'jsonb' ],
	[ stroke => $geometry, 'lseg', figure(line => {}, 0.1, 2, 3, 4), '[(0.1,2),(3,4)]', 'jsonb' ],
	[ trail => $geometry, 'path', figure(line => { closed => 'false' }, 1, 2, 3, 4), '[(1,2),(3,4)]', 'jsonb' ],
	[ lap => $geometry, 'path', figure(line => { closed => 'true' }, 1, 2, 3, 4), '((1,2),(3,4))', 'jsonb' ],
	[ plot => $geometry, 'polygon', figure(ring => {}, 0, 0, 1, 0, 0, 1, 0, 0), '((0,0),(1,0),(0,1))', 'jsonb' ],
	[ cash => $decimal, 'money', 'MDk=', '$123.45', 'numeric(8,2)' ],
	[ season => { type => 'string' }, 'daterange', '[2026-03-04,infinity)', '[2026-03-04,infinity)', 'text' ],
	[ feeling => named('string', 'data.Enum'), 'mood', 'glad', 'glad', 'text' ],
	[ unknown => { type => 'bytes' }, 'tsquery', encode_base64(q{'a' & 'b'}, ''), q{'a' & 'b'}, 'bytea' ],
	[ spans => { type => 'bytes' }, 'interval[]', encode_base64('{"1 mon"}', ''), '{"1 mon"}', 'bytea' ],
	[ codes => { type => 'array', items => named('string', 'data.Uuid') }, 'uuid[]', [], '{}' ],
	[ photos => { type => 'array', items => { type => 'bytes' } }, 'bytea[]', [ 'AA==', undef ], '{"\\\\x00",NULL}' ],
	[ zoned => named('string', 'time.ZonedTimestamp'), 'timestamptz', '2026-03-04T05:06:07.5Z', '2026-03-04 05:06:07.5+00' ],
	[ zoned_clock => named('string', 'time.ZonedTime'), 'timetz', '05:06:07Z', '05:06:07+00' ],
	[ span => named('int64', 'time.MicroDuration'), 'interval', -90_000_000_001, '-25:00:00.000001' ],
	[ price => $decimal, 'numeric(8,2)', 'z8c=', '-123.45' ],
	[ ratio => $variable, 'numeric', { scale => 3, value => 'MDk=' }, '12.345' ],
	[ photo => { type => 'bytes' }, 'bytea', 'AP8=', '\x00ff' ],
	[ doc => named('string', 'data.Json'), 'jsonb', '{"a":[1]}', '{"a": [1]}' ],
	[ code => named('string', 'data.Uuid'), 'uuid', ('6ba7b810-9dad-11d1-80b4-00c04fd430c8') x 2 ],
	[ note => { type => 'string' }, 'text', 'long', 'long' ],
	[ tags => { type => 'array', items => { type => 'string' } }, 'text[]', ['a'], '{a}' ],
	[ counts => { type => 'array', items => { type => 'int32' } }, 'integer[]', [95], '{95}' ],
	[ days => { type => 'array', items => named('int32', 'time.Date') }, 'date[]', [ 1, undef ], '{1970-01-02,NULL}' ],
	[ prices => { type => 'array', items => $decimal }, 'numeric(8,2)[]', ['MDk='], '{123.45}' ],
	[ docs => { type => 'array', items => named('string', 'data.Json') }, 'jsonb[]', [ '[1]', '2' ], '{[1],2}' ]);
my $names = join ', ', map { $_->[0] } @columns;
my $declared = join ', ', map { "$_->[0] $_->[2]" } @columns;
my $derived = join ', ', map { "$_->[0] " . ($_->[5] // $_->[2]) } @columns;
my %full = map { $_->[0] => $_->[3] } @columns;
my @bytes = map { ord } split //, $PLACEHOLDER;
my %unchanged = (
	photo => encode_base64($PLACEHOLDER, ''), doc => $PLACEHOLDER, note => $PLACEHOLDER, tags => [$PLACEHOLDER],
	counts => \@bytes, days => \@bytes, docs => [$PLACEHOLDER], pairs => $json->encode({ ($PLACEHOLDER) x 2 }),
	mapped => { ($PLACEHOLDER) x 2 }, codes => ['b68a35a7-17ad-35b3-af2a-ae46edb4545a'], photos => [ encode_base64($PLACEHOLDER, '') ],
	prices => [ map { encode_base64(pack('n', 100 * $_), '') } @bytes ]);

my $row = struct('db.shop.item.Value', @columns);
my $source = struct(
	'io.debezium.connector.postgresql.Source',
	(map { [ $_ => { type => 'int64' } ] } qw(ts_ms lsn)), map { [ $_ => { type => 'string' } ] } qw(name schema table));
my %schemas = (
	key => struct('db.shop.item.Key', @columns[ 0, 2 ]),
	value => struct('db.shop.item.Envelope', [ before => $row ], [ after => $row ], [ source => $source ], [ op => { type => 'string' } ]));

# As Confluent's converter would make it.
sub avro_type
{
	my ($type, $seen) = @_;
	my %kinds = (int16 => 'int', int32 => 'int', int64 => 'long');
	my %avro = (type => $kinds{ $type->{type} } // $type->{type});

	return $type->{name} if $avro{type} eq 'struct' && $seen->{ $type->{name} }++;
	$avro{'connect.name'} = $type->{name} if $type->{name};
	$avro{'connect.type'} = 'int16' if $type->{type} eq 'int16';
	$avro{'connect.parameters'} = $type->{parameters} if $type->{parameters};
	$avro{items} = [ 'null', avro_type($type->{items}, $seen) ] if $type->{items};
	$avro{values} = avro_type($type->{values}, $seen) if $type->{values};
	return \%avro if !$type->{fields};

	my @fields = map { { name => $_->{field}, type => avro_type($_, $seen) } } @{ $type->{fields} };

	$_->{type} = [ 'null', $_->{type} ] for $type->{name} =~ /Decimal/ ? () : @fields;
	return { %avro, type => 'record', name => $type->{name}, fields => \@fields };
}

sub avro_datum
{
	my ($type, $value) = @_;

	return $value if !defined $value;
	return { '$bytes' => decode_base64($value) } if $type->{type} eq 'bytes';
	return [ map { avro_datum($type->{items}, $_) } @$value ] if $type->{items};
	return $value if !$type->{fields};
	return { map { $_->{field} => avro_datum($_, $value->{ $_->{field} }) } @{ $type->{fields} } };
}

sub event
{
	my ($op, $position, %rows) = @_;

	return { op => $op, source => { lsn => $position, ts_ms => 1000 * $position, name => 'db', schema => 'shop', table => 'item' }, %rows };
}

my %ids = map { $_ => $registry->register($topics->next_topic . "-$_", avro_type($schemas{$_}, {})) } qw(key value);
my %writers = (
	avro => sub { $registry->encode($ids{ $_[0] }, avro_datum($schemas{ $_[0] }, $_[1])) },
	wrapped => sub { $json->encode({ schema => $schemas{ $_[0] }, payload => $_[1] }) },
	bare => sub { $json->encode($_[1]) });
my @events = (
	[ 9, undef ],
	[ 1, event('r', 10, after => \%full) ],
	[ 1, event('u', 30, after => { %full, %unchanged, small => 3 }) ],
	[ 2, event('c', 15, after => { id => 2 }) ],
	[ 2, event('d', 20, before => { id => 2 }) ],
	[ 2, undef ],
	[ 2, event('c', 25, after => { id => 2 }) ],
	[ 3, event('d', 40) ],
	[ 4, event('c', 35, after => { id => 4 }) ],
	[ 4, undef ],
	[ 0, event('t', 5) ]);

$node->sql(q{CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('glad')});
for my $form (qw(avro wrapped bare))
{
	my $write = $writers{$form};
	my $topic = $topics->fill(
		map { { key => $write->(key => { id => $_->[0], day => 1 }), value => $_->[1] && $write->(value => $_->[1]) } } @events);
	my @options = (envelope => 'debezium', format => $form eq 'avro' ? 'avro' : 'json', schema => $declared);

	push @options, decimal_encoding => 'base64' if $form eq 'bare';

	my @lines = split /\n/, $topics->load($topic, $names, @options);

	is_deeply([ split /\|/, $lines[1] ], [ map { $_->[4] } @columns ], "$form: the values of a row");
	if ($form eq 'avro')
	{
		unlike($topics->load($topic, $names, envelope => 'debezium', format => 'avro'), qr/^!/m, 'they fit the columns of their schema');
		is($topics->columns =~ s/ without time zone//gr =~ s/ with time zone/tz/gr, $derived, 'which have these types');
	}
	is($topics->load($topic, 'id, day, note, _op, _deleted, _source_position, _source_timestamp, _unchanged', @options),
		<<~'END', "$form: events and tombstones");
		9|1970-01-02|~|d|true|0|-infinity|~
		1|2026-03-04|long|r|false|10|1970-01-01 00:00:10+00|~
		1|2026-03-04|~|u|false|30|1970-01-01 00:00:30+00|{pairs,mapped,codes,photos,photo,doc,note,tags,counts,days,prices,docs}
		2|~|~|c|false|15|1970-01-01 00:00:15+00|~
		2|~|~|d|true|20|1970-01-01 00:00:20+00|~
		2|1970-01-02|~|d|true|20|1970-01-01 00:00:20+00|~
		2|~|~|c|false|25|1970-01-01 00:00:25+00|~
		3|1970-01-02|~|d|true|40|1970-01-01 00:00:40+00|~
		4|~|~|c|false|35|1970-01-01 00:00:35+00|~
		4|1970-01-02|~|d|true|40|1970-01-01 00:00:40+00|~
		~|~|~|t|false|5|1970-01-01 00:00:05+00|~
		END

	my $query = literal("SELECT $names, _op, _source_position, _unchanged FROM " . $topics->stream($topic, @options));

	$node->sql(<<~"SQL");
		SELECT dlt.apply_changes('$form', $query, keys => '{id}', sequence_by => '_source_position',
		                         apply_as_deletes => \$\$_op = 'd'\$\$, apply_as_truncates => \$\$_op = 't'\$\$);
		SELECT dlt.refresh('$form');
		SQL
	is($node->sql("SELECT id, small, note, photo, doc, counts, prices FROM $form ORDER BY id") . "\n",
		<<~'END', "$form: apply_changes keeps what is unchanged");
		1|3|long|\x00ff|{"a": [1]}|{95}|{123.45}
		2||||||
		END

	# Only a tombstone with no schema, and no delete before it, has nothing to tell its table by.
	my $untyped = $form eq 'bare' ? 1 : 0;
	my @named = split /\n/, $topics->load($topic, '_op', @options, record => 'shop.item');

	is(join('', map { /^!/ ? '!' : $_ } @named), ($untyped ? '!' : 'd') . 'rucddcdcdt', "$form: record takes the table's name");
	is($topics->load($topic, '_op', @options, record => 'other') =~ tr/!//, $untyped, "$form: and passes over another's");
	like($topics->load($topic, 'id', @options, envelope => 'none', schema => 'id int, source jsonb'),
		qr/\A9\n(! it is a change event, which needs envelope => 'debezium'\n){4}2\n/, "$form: an event is no row");
}

my $topic = $topics->fill(
	(map { $json->encode({ op => 'c', after => $_ }) }
		{ price => '12.5', free => '1234', clock => 0, doc => 'null' }, { price => 12.5, doc => { a => 1 } },
		{ price => '1234' }, { free => 'MDk=' }, { clock => 60_000_000 }, { doc => '{' },
		{ doc => qq{{"$PLACEHOLDER": "$PLACEHOLDER"}} }, { other => 1 }),
	'{"op": "c", "after": {"doc": null}, "source": {"file": "mysql-bin.000002", "pos": 7}}',
	'{"op": "c", "after": {"doc": null}, "source": {"scn": "88"}}',
	'{"schema": null, "payload": {"op": "c", "after": {"price": "MDk="}}}',
	'{"schema": null, "payload": null}',
	'{"price": 1}', '{"op": "m"}', '{"op": "u", "after": null}', '{"schema": {}, "payload": {}}',
	'{"ts_ms": 1}', '{"op": "m", "message": {"prefix": "p", "content": ""}}',
	'{"status": "BEGIN", "id": "1:2", "event_count": null, "data_collections": null}');
my @options = (format => 'json', envelope => 'debezium', schema => 'price numeric(8,2), free numeric, clock time, doc jsonb');

is($topics->load($topic, 'price, free, clock, doc, _deleted', @options), <<~'END', 'without a schema');
	12.50|1234|00:00:00|null|false
	12.50|~|~|{"a": 1}|false
	! price is ambiguous without decimal_encoding
	! free is in base64, which needs decimal_encoding => 'base64'
	! clock is ambiguous without timestamp_unit or a precision
	! doc does not fit type jsonb
	~|~|~|~|false
	! it has no field that matches a column
	~|~|~|~|false
	~|~|~|~|false
	! price is in base64, which needs decimal_encoding => 'base64'
	~|~|~|~|true
	! it is not a change event: it has no "op"
	! its "op" is none of c, r, u, d and t
	! its "after" is not a row
	! its schema is not one of Kafka Connect's
	END
like($topics->load($topic, 'clock', @options, timestamp_unit => 'us'), qr/^00:01:00$/m, 'timestamp_unit settles a time');
like($topics->load($topic, 'price', @options, decimal_encoding => $_->[0]), qr/\A12.50\n12.50\n$_->[1]\n/, "decimal_encoding $_->[0]")
  for [ text => '1234.00' ], [ base64 => '-26588.24' ];

$topic = $topics->fill(
	map { $json->encode({ op => 'c', source => { connector => $_->[0] }, after => $_->[1] }) }
	  [ postgresql => { clock => 30_000 } ], [ mysql => { clock => 30_000_000, flag => 1 } ], [ mysql => { at => 1_772_600_767_000 } ],
	[ mysql => { spot => { x => 1, y => 2, srid => 4326 } } ], [ postgresql => { photo => 'AP-_' } ]);
is( $topics->load($topic, 'clock, flag, at, spot, photo', @options, schema => 'clock time(0), flag bool, at timestamp, spot point, photo bytea'),
	<<~'END', 'a unit is that of the source, and never that of the digits');
	00:00:30|~|~|~|~
	00:00:30|true|~|~|~
	! at is ambiguous without timestamp_unit or a precision
	! spot does not fit type point
	! photo does not fit type bytea
	END

# Java does not always write the shortest digits of a float.
$topic = $topics->fill(
	map { qq{{"op": "c", "after": {$_}}} } '"r": 1.4E-45, "d": 4.9E-324', '"r": 3.4028235E38, "d": 1.7976931348623157E308',
	'"r": 1.17549435E-38, "d": 9.999999999999999E22', '"r": 1.23456792E8, "d": 2.82879384806159008E17', '"r": 1.0E10, "d": -0.0',
	'"r": "NaN", "d": "-Infinity", "n": "NAN"', '"n": "POSITIVE_INFINITY"', '"n": "NEGATIVE_INFINITY"', '"n": "NaN"',
	'"doc": "' . '[' x 500_000 . '"');
is($topics->load($topic, 'r, d, n, doc', @options, schema => 'r real, d float8, n numeric, doc jsonb'), <<~'END', 'the edges of numbers');
	1e-45|5e-324|~|~
	3.4028235e+38|1.7976931348623157e+308|~|~
	1.1754944e-38|9.999999999999999e+22|~|~
	1.2345679e+08|2.82879384806159e+17|~|~
	1e+10|-0|~|~
	NaN|-Infinity|NaN|~
	~|~|Infinity|~
	~|~|-Infinity|~
	~|~|NaN|~
	! doc does not fit type jsonb
	END

my $encoded = struct('event', [ op => { type => 'string' } ], [ after => struct('row', [ photo => { type => 'string' } ], [ at => named('int64', 'time.NanoTimestamp') ]) ]);
$topic = $topics->fill($json->encode({ schema => $encoded, payload => { op => 'c', after => { photo => '00ff', at => 1000 } } }));
is( $topics->load($topic, 'photo, at', @options, schema => 'photo bytea, at timestamp', timestamp_unit => 'ms', @{ $_->[0] }),
	"$_->[1]\n", "bytes that came as a string: @{ $_->[0] }")
  for [ [], '! photo is ambiguous without binary_encoding' ], [ [ binary_encoding => 'hex' ], '\x00ff|1970-01-01 00:00:00.000001' ];

# What ExtractNewRecordState makes of events.
my %flat = (key => struct('db.shop.flat.Key', $columns[0]),
	value => struct('db.shop.flat.Value', @columns[ 0, 2 ], [ note => { type => 'string' } ], [ __deleted => { type => 'string' } ]));
my @flat = (
	[ 1, { day => 1, note => 'long', __deleted => 'false' } ], [ 1, { day => 2, note => $PLACEHOLDER, __deleted => 'false' } ],
	[ 2, { __deleted => 'false' } ], [ 2, { __deleted => 'true' } ], [ 3, { __deleted => 'false' } ], [ 3, undef ]);

%schemas = %flat;
%ids = map { $_ => $registry->register($topics->next_topic . "-$_", avro_type($flat{$_}, {})) } qw(key value);
for my $form (qw(avro wrapped bare))
{
	my $write = $writers{$form};
	my $nothing = { wrapped => $json->encode({ schema => $flat{value}, payload => undef }), bare => 'null' }->{$form};
	my @format = $form eq 'avro' ? (format => 'avro') : (format => 'json', schema => 'id int, day date, note text');

	$topic = $topics->fill(
		map { { key => $write->(key => { id => $_->[0] }), value => $_->[1] ? $write->(value => { id => $_->[0], %{ $_->[1] } }) : $nothing } } @flat);
	is($topics->load($topic, 'id, note, _deleted', @format), <<~'END', "$form: flat rows without an envelope") if $form ne 'bare';
		1|long|false
		! note is an unchanged value of Debezium's, which needs envelope => 'debezium_flat'
		2|~|false
		2|~|true
		3|~|false
		3|~|true
		END
	$node->sql(<<~"SQL");
		SELECT dlt.apply_changes('flat_$form', \$\$@{[ $topics->stream($topic, @format, envelope => 'debezium_flat') ]}\$\$, keys => '{id}');
		SELECT dlt.refresh('flat_$form');
		SQL
	is($node->sql("SELECT id, day, note FROM flat_$form"), '1|1970-01-03|long', "$form: and with it");
}

$topic = $topics->fill('{"id": 1, "deleted": false, "__deleted": "true"}', '{"id": 2, "__deleted": "true"}');
is($topics->load($topic, 'deleted, _deleted', format => 'json', schema => 'id int, deleted bool'),
	"false|true\ntrue|true\n", "the mark gives way to a row's own field");

$topic = $topics->fill({ key => '{"price": 1}' }, '{"op": "c", "after": {"price": 1}, "source": {"lsn": 9}}');
my $first_reading = $topics->load($topic, '_source_position, _deleted', @options);
is( $topics->refresh(q{SELECT FROM dlt.seek('loaded', 'earliest'); TRUNCATE loaded;}),
	$first_reading, 'after a seek back, a tombstone has the position that it had');

done_testing();
