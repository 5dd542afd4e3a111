# The day's store-specific messages to a topic for each store: a sink, against Kafka Streams.
#
# The sink sends a filled feed again, on a new connection.  Streams starts from the masters' topics,
# and is already running; see StreamsDemux.java.  The stores' topics exist for both.

use strict;
use warnings FATAL => 'all';

use Bench qw(interleave elapsed_ms);
use Bench::Day qw(@SPECIFIC $STORES $MESSAGES define_feed rewind);
use Bench::Report qw(heading report);
use Bench::States;
use Carp qw(croak);
use IPC::Open2 qw(open2);
use List::Util qw(sum);

my $day = Bench::Day->new;
my %topics = map { $_ => store_topics($_) } qw(ours peer);

sub store_topics
{
	my ($side) = @_;
	return [ map { "$side.$_" } 1 .. $STORES ];
}

$day->kafka->create_topic($_, 'cleanup.policy' => 'compact', 'delete.retention.ms' => 3_155_760_000_000) for values %topics;
$day->produce(\@SPECIFIC);

my $states = Bench::States->new(
	filled => sub {
		my ($db) = @_;

		$day->create_server($db);
		define_feed($db, @SPECIFIC);
		rewind($db, @SPECIFIC);
		$db->query(<<~'SQL');
			SELECT FROM dlt.refresh('edge');
			SELECT dlt.create_kafka_sink('to_stores', 'edge.feed', server => 'kafka', topic => 'ours.{store}', format => 'json')
			SQL
	});
my $streams = open2(my $from_streams, my $to_streams,
	Dlt::Kafka::java(qw(-Xms1g -Xmx2g -XX:+UseParallelGC StreamsDemux), $day->kafka->bootstrap, 'peer.', @SPECIFIC));
my ($first_digest, $is_drained);

# In every round of either side, each store must gain the same messages.
sub check
{
	my ($side) = @_;
	my @found = @{ $day->client('survey', topics => $topics{$side}) }{ @{ $topics{$side} } };
	my $digest = join ' ', map { $_->{digest} } @found;

	croak "$side sent a wrong number of messages" if sum(map { $_->{count} } @found) != $MESSAGES;
	croak 'the two sides sent different messages' if $digest ne ($first_digest //= $digest);
	return;
}

sub ours_ms
{
	my ($db) = @_;

	$db->query(q{SELECT dlt.resend('to_stores')});
	my $ms = elapsed_ms(sub { $db->query(q{SELECT FROM dlt.refresh('to_stores', upstream => false)}) });

	check('ours');
	return $ms;
}

sub peer_ms
{
	$day->produce(\@SPECIFIC) if $is_drained++;
	print {$to_streams} "$MESSAGES\n";
	my $ms = readline($from_streams) // croak 'Kafka Streams has ended';

	check('peer');
	return 0 + $ms;
}

# One copy serves all rounds, since another would first read back what the earlier ones have sent.
my $ms = $states->in_copy(
	'filled',
	sub {
		my ($db) = @_;

		$db->query(q{SELECT dlt.resume_sink('to_stores')});
		return interleave(ours => sub { ours_ms($db) }, peer => \&peer_ms);
	});

heading("Publishing $MESSAGES messages, against a demux in Kafka Streams");
report("to the topics of $STORES stores", samples => $ms->{ours}, baseline => $ms->{peer}, unit => 'ms', ratio_at_most => 1);

close $to_streams;
waitpid $streams, 0;
$states->drop;
