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

# A name, its schema in Connect, its type with us, a value as Connect's JSON has it, and what that means.
my @columns = (
	[ id => { type => 'int32' }, 'integer', 1, 1 ],
	[ small => { type => 'int16' }, 'smallint', -2, -2 ],
	[ day => named('int32', 'time.Date'), 'date', 20_516, '2026-03-04' ],
	[ clock => named('int32', 'time.Time'), 'time(3)', 3_723_004, '01:02:03.004' ],
	[ clock_us => named('int64', 'time.MicroTime'), 'time', 3_723_000_004, '01:02:03.000004' ],
	[ clock_ns => named('int64', 'time.NanoTime'), 'time', 3_723_000_004_000, '01:02:03.000004' ],
	[ at => named('int64', 'time.Timestamp'), 'timestamp', 1_772_600_767_250, '2026-03-04 05:06:07.25' ],
	[ at_us => named('int64', 'time.MicroTimestamp'), 'timestamp', 1_772_600_767_000_001, '2026-03-04 05:06:07.000001' ],
	[ at_ns => named('int64', 'time.NanoTimestamp'), 'timestamp', 1_772_600_767_000_001_000, '2026-03-04 05:06:07.000001' ],
	[ never => named('int64', 'time.Timestamp'), 'timestamp', 253_402_300_799_000, '9999-12-31 23:59:59' ],
	[ endless => named('int64', 'time.MicroTimestamp'), 'timestamp', 9_223_372_036_825_200_000, 'infinity' ],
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
my %full = map { $_->[0] => $_->[3] } @columns;
my @bytes = map { ord } split //, $PLACEHOLDER;
my %unchanged = (
	photo => encode_base64($PLACEHOLDER, ''), doc => $PLACEHOLDER, note => $PLACEHOLDER, tags => [$PLACEHOLDER],
	counts => \@bytes, days => \@bytes, docs => [$PLACEHOLDER],
	prices => [ map { encode_base64(pack('n', 100 * $_), '') } @bytes ]);

my $row = struct('db.shop.item.Value', @columns);
my $source = struct('io.debezium.connector.postgresql.Source', [ ts_ms => { type => 'int64' } ], [ lsn => { type => 'int64' } ]);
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

	return { op => $op, source => { lsn => $position, ts_ms => 1000 * $position }, %rows };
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

for my $form (qw(avro wrapped bare))
{
	my $write = $writers{$form};
	my $topic = $topics->fill(
		map { { key => $write->(key => { id => $_->[0], day => 1 }), value => $_->[1] && $write->(value => $_->[1]) } } @events);
	my @options = (envelope => 'debezium', $form eq 'avro' ? (format => 'avro') : (format => 'json', schema => $declared));
	my @lines = split /\n/, $topics->load($topic, $names, @options);

	is($lines[1], join('|', map { $_->[4] } @columns), "$form: the values of a row");
	is($topics->columns =~ s/ without time zone//gr =~ s/ with time zone/tz/gr, $declared =~ s/\(3\)//r, 'the columns are derived')
	  if $form eq 'avro';
	is($topics->load($topic, 'id, day, note, _op, _deleted, _source_position, _source_timestamp, _unchanged', @options),
		<<~'END', "$form: events and tombstones");
		9|1970-01-02|~|d|true|0|-infinity|~
		1|2026-03-04|long|r|false|10|1970-01-01 00:00:10+00|~
		1|2026-03-04|~|u|false|30|1970-01-01 00:00:30+00|{photo,doc,note,tags,counts,days,prices,docs}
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
	is($topics->load($topic, '_op', @options, schema => 'id int', record => 'item') =~ tr/\n//, scalar @events,
		'events and tombstones have the name of their table')
	  if $form eq 'avro';
}

my $topic = $topics->fill(
	(map { $json->encode({ op => 'c', after => $_ }) }
		{ price => '12.5', free => '1234', clock => 0, doc => 'null' }, { price => 12.5, doc => { a => 1 } },
		{ price => '1234' }, { free => 'MDk=' }, { clock => 60_000_000 }, { doc => '{' },
		{ doc => qq{{"$PLACEHOLDER":"$PLACEHOLDER"}} }),
	'{"op": "c", "after": {}, "source": {"file": "mysql-bin.000002", "pos": 7}}',
	'{"op": "c", "after": {}, "source": {"scn": "88"}}',
	'{"schema": null, "payload": {"op": "c", "after": {"price": "MDk="}}}',
	'{"schema": null, "payload": null}',
	'{"price": 1}', '{"op": "m"}', '{"op": "u", "after": null}', '{"schema": {}, "payload": {}}');
my @options = (format => 'json', envelope => 'debezium', schema => 'price numeric(8,2), free numeric, clock time, doc jsonb');

is($topics->load($topic, 'price, free, clock, doc, _source_position, _deleted', @options), <<~'END', 'without a schema');
	12.50|1234|00:00:00|null|~|false
	12.50|~|~|{"a": 1}|~|false
	! price is ambiguous, being both a number and base64
	! free is in base64, and its type has no scale
	! clock is ambiguous without timestamp_unit or a precision
	! doc does not fit type jsonb
	~|~|~|~|~|false
	~|~|~|~|2199023255559|false
	~|~|~|~|88|false
	123.45|~|~|~|~|false
	~|~|~|~|2199023255559|true
	! it is not a change event: it has no "op"
	! its "op" is none of c, r, u, d and t
	! its "after" is not a row
	! its schema is not one of Kafka Connect's
	END
like($topics->load($topic, 'clock', @options, timestamp_unit => 'us'), qr/^00:01:00$/m, 'timestamp_unit settles a time');

$topic = $topics->fill({ key => '{"price": 1}' }, '{"op": "c", "after": {"price": 1}, "source": {"lsn": 9}}');
my $first_reading = $topics->load($topic, '_source_position, _deleted', @options);
is( $topics->refresh(q{SELECT FROM dlt.seek('loaded', 'earliest'); TRUNCATE loaded;}),
	$first_reading, 'after a seek back, a tombstone has the position that it had');

done_testing();
