# Whatever is done to a message or to its schema, it ends as exactly one row or entry in quarantine.
#
# Each round has its own seed, and a topic of damaged Avro, JSON and change events, which is read in
# several ways.  DLT_SEED is the first, DLT_ROUNDS their number, and DLT_MINUTES how long to go on
# instead.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Random qw(between chance pick);
use Dlt::Topics;
use Test::More;

my $DEFAULT_ROUNDS = 3;
my $MESSAGES = 1000;
my $SCHEMAS = 25;

my $ROW_SCHEMA = <<~'JSON' =~ s/\s+//gr;
	{"type": "record", "name": "Row", "namespace": "shop", "fields": [
	  {"name": "id", "type": "long", "aliases": ["key"], "default": 7},
	  {"name": "name", "type": ["null", "string"]},
	  {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}, "default": "\u00ff"},
	  {"name": "day", "type": {"type": "int", "logicalType": "date"}},
	  {"name": "seen", "type": {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}},
	  {"name": "paid", "type": "boolean"},
	  {"name": "tags", "type": {"type": "array", "items": {"type": "string", "logicalType": "json"}}, "default": ["1"]},
	  {"name": "doc", "type": {"type": "map", "values": ["null", "Row", "double", "float",
	    {"type": "enum", "name": "Mood", "symbols": ["a", "b"]},
	    {"type": "fixed", "name": "Span", "size": 12, "logicalType": "duration"},
	    {"type": "record", "name": "io.debezium.data.VariableScaleDecimal",
	     "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]}]}}]}
	JSON
my $EVENT_SCHEMA = <<~"JSON" =~ s/\s+//gr;
	{"type": "record", "name": "shop.Envelope", "fields": [
	  {"name": "before", "type": ["null", $ROW_SCHEMA]}, {"name": "after", "type": ["null", "Row"]},
	  {"name": "source", "type": {"type": "map", "values": "long"}}, {"name": "op", "type": "string"}]}
	JSON
my $ROW_DATUM = <<~'JSON';
	{"id": 1, "name": "Jos\u00e9", "amount": {"$decimal": "-12.50"}, "day": 20516, "seen": 1772600767000001, "paid": true,
	 "tags": ["[1]", "\"a\""], "doc": {"a": 1.5, "b": "b", "c": {"$bytes": "0123456789ab"}, "d": {"scale": 2, "value": {"$bytes": "09"}}}}
	JSON

my $ROW = '{"id":1,"name":"Jos\u00e9 \ud83d\ude00","amount":"MDk=","day":20516,"seen":1772600767000001,"paid":true,'
  . '"tags":["[1]",null],"doc":{"scale":2,"value":"MDk="}}';
my $EVENT = qq{{"before":null,"after":$ROW,"source":{"file":"bin.000002","pos":7,"ts_ms":1000},"op":"u"}};
my $CONNECT_SCHEMA = <<~'JSON' =~ s/\s+//gr;
	{"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [
	  {"field": "amount", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
	  {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
	  {"field": "seen", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
	  {"field": "tags", "type": "array", "items": {"type": "string", "name": "io.debezium.data.Json"}},
	  {"field": "doc", "type": "struct", "name": "io.debezium.data.VariableScaleDecimal",
	   "fields": [{"field": "scale", "type": "int32"}, {"field": "value", "type": "bytes"}]}]}]}
	JSON
my @JSON_SEEDS = (
	$ROW, $EVENT, qq{{"schema":$CONNECT_SCHEMA,"payload":$EVENT}},
	qq[{"_record":"Row","id":"2","name":"a\xc3\xb1o","amount":-1.25e1,"day":"2026-03-04",]
	  . '"seen":"2026-03-04T05:06:07.25+01:00","tags":[[1,2],[3,4]],"doc":{"x":1,"y":"b"}}');

my @WORDS = (
	qw(null true 0 -1 12 16 86400000 2147483647 -2147483648 9223372036854775807 -9223372036854775808 1e999999 NaN),
	qw(boolean int long float double bytes string array map record enum fixed struct Row Mood Span type name items),
	qw(decimal date time-millis time-micros timestamp-millis timestamp-nanos uuid duration json dlt.type dlt.column),
	qw(id tags doc value before after op c d t schema payload _record __debezium_unavailable_value io.debezium.time.NanoTime),
	qw(\u0000 \ud800 \udc00 \ud800\n \u20ac \u12 0001-02-29 294277-01-01 24:00:60 infinity ==== /w==), '', '9' x 400, 'n' x 3000);
my @TOKENS = (
	@WORDS, split(//, qq{,"\\\n {}[]:.-e\0\1\2\3\x7f\x80\xff\xc3}), '{}', '[]', '[' x 499, '{"a":' x 600,
	"\xfe\xff\xff\xff\x0f", "\xff" x 9 . "\1", "\xfe" . "\xff" x 8 . "\1", "\xed\xa0\x80", "\xe2\x82\xac");

my @NAMES = qw(id name amount day seen paid tags doc value);
my @USUAL_TYPES = ('bigint', 'text', 'numeric(9,2)', qw(date timestamp(6) boolean text[] jsonb jsonb));
my @TYPES = (
	qw(text smallint numeric real boolean date timestamptz time timetz interval json jsonb uuid bytea tsvector pair daterange),
	qw(int[] numeric[] date[] time[] jsonb[] bytea[] pair[] varchar(3) timestamp(0)), 'numeric(5,-2)',
	qw(money bit(9) varbit point polygon circle hstore hstore[] tsquery));

sub with_word_changed
{
	my ($text) = @_;
	my @places;

	push @places, [ $-[0], $+[0] - $-[0] ] while $text =~ m{[\w.=/+\\-]+}g;
	return $text if !@places;

	my ($at, $length) = @{ pick(@places) };

	substr $text, $at, $length, pick(@WORDS);
	return $text;
}

sub mutated
{
	my ($bytes, $share_of_words) = @_;

	for (1 .. pick(0, 1, 1, 1, 2, 4))
	{
		my $at = between(0, length $bytes);
		my $piece = substr $bytes, $at, pick(0, 1, 1, 2, 9);

		if (chance($share_of_words))
		{
			$bytes = with_word_changed($bytes);
		}
		else
		{
			substr $bytes, $at, chance(0.05) ? length $bytes : length $piece,
			  pick('', $piece ^ chr(1 << between(0, 7)), chr between(0, 255), $piece x pick(2, 50), pick(@TOKENS));
		}
	}
	return $bytes;
}

my $topics = Dlt::Topics->launch("statement_timeout = '60s'");
my ($node, $registry) = ($topics->node, $topics->registry);
my @schemas = ($ROW_SCHEMA, $EVENT_SCHEMA);
my @ids = map { $registry->register("sound$_", $schemas[$_]) } 0, 1;
my @avro_seeds = (
	$registry->encode_bare($ids[0], $ROW_DATUM),
	$registry->encode_bare($ids[1], qq{{"before": null, "after": $ROW_DATUM, "source": {"lsn": 5}, "op": "c"}}));

sub random_payload
{
	my ($damaged_ids) = @_;
	my $kind = between(0, 1);

	return mutated(pick(@JSON_SEEDS), 0.7) if chance(0.5);
	return pack('xN', pick($ids[$kind], pick(@{ $damaged_ids->[$kind] }))) . mutated($avro_seeds[$kind], 0);
}

sub random_message
{
	my ($damaged_ids) = @_;
	my %message = map { $_ => chance(0.9) ? random_payload($damaged_ids) : undef } qw(key value);

	$message{headers} = { pick(qw(dlt.seq dlt.record __value_schema_id __key_schema_id)) => pick(@TOKENS, pack 'xN', $ids[0]) }
	  if chance(0.05);
	return \%message;
}

sub random_options
{
	my ($format, $envelope) = @_;
	my %options = (format => $format, envelope => $envelope);

	$options{schema} = join ', ', map { "$NAMES[$_] " . (chance(0.8) ? $USUAL_TYPES[$_] : pick(@TYPES)) } 0 .. $#NAMES
	  if $format eq 'json' || chance(0.6);
	$options{key_format} = pick(qw(json avro text)) if chance(0.2);
	$options{timestamp_unit} = pick(qw(ms us ns)) if chance(0.2);
	$options{decimal_encoding} = 'base64' if chance(0.8);
	$options{binary_encoding} = pick(qw(base64 hex)) if chance(0.2);
	$options{key_column} = 'id' if $options{schema} && chance(0.2);
	$options{envelope} = 'debezium_flat' if $envelope eq 'none' && chance(0.2);
	return %options;
}

$topics->use_encoding('LATIN1');
for my $database (qw(latin1 postgres))
{
	$node->use_database($database);
	$node->sql('CREATE TYPE pair AS (x int, y text); CREATE EXTENSION hstore');
}

my $first_seed = $ENV{DLT_SEED} || 1;
my $last_seed = $first_seed + ($ENV{DLT_ROUNDS} || $DEFAULT_ROUNDS) - 1;
my $end = $ENV{DLT_MINUTES} ? time + 60 * $ENV{DLT_MINUTES} : undef;
my ($rows, $readings) = (0, 0);

for (my $seed = $first_seed; $end ? time < $end : $seed <= $last_seed; $seed++)
{
	srand($seed * 2_654_435_761 % 2**32);
	$node->use_database($seed % 3 ? 'postgres' : 'latin1');

	my @damaged_ids;
	for my $kind (0, 1)
	{
		$damaged_ids[$kind] =
		  [ map { $registry->register('damaged', mutated($schemas[$kind], 0.9) =~ tr/ -~//cdr, unchecked => 1) } 1 .. $SCHEMAS ];
	}
	my $topic = $topics->fill(map { random_message(\@damaged_ids) } 1 .. $MESSAGES);

	for my $way ([qw(avro none)], [qw(avro debezium)], [qw(json none)], [qw(json debezium)])
	{
		my %options = random_options(@$way);
		my $latest = $schemas[ $options{envelope} eq 'debezium' ? 1 : 0 ] =~ s/\A\{/{"doc":"$readings",/r;

		# Columns may come from a damaged schema too, unless that is refused in a proper way.
		for my $schema (with_word_changed($latest), $latest)
		{
			$registry->register("$topic-value", $schema, unchecked => 1);

			my ($status, undef, $error) = $node->attempt("\\set VERBOSITY verbose\n" . $topics->define($topic, '*', %options));

			last if $status == 0;
			like($error, qr/ERROR:  (22023|42701|42602)/, "seed $seed: a schema is refused");
		}

		my (undef, $output, $error) = $topics->count_outcomes;

		like($output, qr/\A$MESSAGES\|$MESSAGES\|/, "seed $seed: @$way")
		  or diag "$error\n" . $topics->stream($topic, %options) . "\nReplay with DLT_SEED=$seed DLT_ROUNDS=1.";
		$rows += (split /\|/, $output)[2] // 0;
		$readings++;
	}
}
note "$rows rows in $readings readings of $MESSAGES messages";
cmp_ok($rows, '>', $readings * $MESSAGES / 20, 'a fair share of the messages make rows') if $readings >= 12;

done_testing();
