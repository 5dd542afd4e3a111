# Whatever is done to a Protobuf message or its schema, it ends as exactly one row or entry in quarantine.
#
# Each round has its own seed and random schema, which is damaged both as text and as a descriptor.
# DLT_SEED is the first, DLT_ROUNDS their number, and DLT_MINUTES how long to go on instead.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Protobuf qw(with_id);
use Dlt::Random qw(between chance pick);
use Dlt::Topics;
use MIME::Base64 qw(decode_base64 encode_base64);
use Test::More;

my $DEFAULT_ROUNDS = 3;
my $MESSAGES = 1000;
my $SCHEMAS = 6;

my @WORDS = (
	qw(int32 uint64 sint32 fixed32 double bool string bytes repeated optional required import Row Mood 0 1 536870911),
	map { "google.protobuf.$_" } qw(Timestamp Duration Struct Value ListValue FieldMask BytesValue));
my @KNOWN = (qw(confluent.type.Decimal google.type.Date google.type.TimeOfDay google.type.Decimal), grep { /^google/ } @WORDS);
my $IMPORTS = join '', map { qq{import "$_.proto";} } qw(confluent/type/decimal google/type/date google/type/timeofday),
  qw(google/type/decimal google/protobuf/duration google/protobuf/struct google/protobuf/field_mask);
my @TOKENS = ("\xff" x 9 . "\1", "\xff" x 10, "\x80\x80\x80\x80\x08", "\x0b" x 600, "\x0c", "\x0a\0", "\0", "\xed\xa0\x80");
my @TYPES = qw(text smallint numeric real boolean date timestamptz time interval json jsonb bytea int[] text[] jsonb[] pair pair[]);

sub mutated
{
	my ($bytes, $times) = @_;

	for (1 .. $times)
	{
		my $at = between(0, length $bytes);
		my $piece = substr $bytes, $at, pick(0, 1, 1, 2, 9);

		substr $bytes, $at, length $piece,
		  chance(0.6) ? $piece ^ chr(1 << between(0, 7)) : pick('', chr between(0, 255), $piece x pick(2, 50), pick(@TOKENS));
	}
	return $bytes;
}

# Most changes keep the text valid, so that messages are read by types that they were not written with.
sub damaged_text
{
	my ($text) = @_;

	$text =~ s/\b(Part|Other|bytes|google[\w.]+)(?= f)/chance(0.5) ? pick(@KNOWN) : $1/ge;
	$text =~ s/(\w+)/chance(0.002) ? pick(@WORDS) : $1/ge;
	return $text . $IMPORTS;
}

my $topics = Dlt::Topics->launch("statement_timeout = '120s'");
my ($node, $registry) = ($topics->node, $topics->registry);
my $protobuf = Dlt::Protobuf->new($registry);
my $first_seed = $ENV{DLT_SEED} || 1;
my $last_seed = $first_seed + ($ENV{DLT_ROUNDS} || $DEFAULT_ROUNDS) - 1;
my $end = $ENV{DLT_MINUTES} ? time + 60 * $ENV{DLT_MINUTES} : undef;
my ($rows, $readings) = (0, 0);

$node->sql('CREATE TYPE pair AS (f1 int, f2 text)');
for (my $seed = $first_seed; $end ? time < $end : $seed <= $last_seed; $seed++)
{
	srand($seed * 2_654_435_761 % 2**32);

	my $made = $protobuf->random($topics->next_topic, $seed, 30);
	my $sound = unpack 'xN', $made->{messages}[0];
	my $descriptor = decode_base64($registry->schema($sound)->{schema});
	my @ids = map { $protobuf->register('damaged', $_) }
	  map { (damaged_text($made->{schema}), encode_base64(mutated($descriptor, 1), '')) } 1 .. $SCHEMAS;
	my $payload = sub {
		my $message = pick(@{ $made->{messages} });

		return pack('xN', pick($sound, pick(@ids))) . mutated(substr($message, 5), pick(0, 1, 1, 2, 4));
	};
	my $topic = $topics->fill(map { { key => $payload->(), value => chance(0.95) ? $payload->() : undef } } 1 .. $MESSAGES);
	my $declared = join ', ', map { "f$_ " . (chance(0.85) ? 'jsonb' : pick(@TYPES)) } 1 .. 19;

	for my $options ([ record => 'Row' ], [ schema => $declared, chance(0.3) ? (key_format => 'protobuf') : () ])
	{
		$node->sql($topics->define($topic, '*', format => 'protobuf', @$options));

		my (undef, $output, $error) = $topics->count_outcomes;

		# With the option record, a message whose indexes now name another type is passed over.
		like($output, $options->[0] eq 'record' ? qr/^(\d+)\|\1\|/m : qr/^$MESSAGES\|$MESSAGES\|/m, "seed $seed: $options->[0]")
		  or diag "$error\nReplay with DLT_SEED=$seed DLT_ROUNDS=1.";
		$rows += (split /\|/, $output)[2] // 0;
		$readings++;
	}
}
note "$rows rows in $readings readings of $MESSAGES messages";
cmp_ok($rows, '>', $readings * $MESSAGES / 20, 'a fair share of the messages make rows') if $readings >= 6;

done_testing();
