# The whole day, from fifteen topics to the stores' feeds; a store's poll; and the bytes it is sent.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms pgbench_rounds);
use Bench::Day qw(@SPECIFIC @SHARED $STORES rewind check_feed);
use Bench::Report qw(heading report verdict median number);
use Carp qw(croak);
use List::Util qw(sum uniq);

my @masters = (@SPECIFIC, @SHARED);
my $day = Bench::Day->new;
my $states = $day->with_feed(@masters);

sub load_ms
{
	my ($db) = @_;

	return elapsed_ms(sub { $db->query(q{SELECT FROM dlt.refresh('edge')}) });
}

sub report_polls
{
	my ($db) = @_;
	my $seq = $db->query('SELECT max(seq) FROM edge.feed');
	my $poll = "SELECT * FROM dlt.read_feed('edge.feed', :store, after => $seq)";
	my $ms = pgbench_rounds(
		scripts => {
			own => "\\set store 1\n$poll",
			any => "\\set store random(1, $STORES)\n$poll",
			nothing => 'SELECT 1'
		},
		transactions => scaled(10_000),
		synchronous_commit => 'on',
		prepare => sub { });

	heading('A poll that finds nothing new, against SELECT 1');
	report($_->[1], samples => $ms->{ $_->[0] }, baseline => $ms->{nothing}, unit => 'ms', under => 1)
	  for [ own => 'a connection for one store' ], [ any => 'a connection for any store' ];
	return;
}

# Keys and values count on both sides.  The store that is sent most for its share is reported.
sub report_bytes
{
	my ($db) = @_;
	my $sent = join ' UNION ALL ', map { '(' . Bench::Day::messages($_) . ')' } @masters;
	my (%topics, %due, @stores);

	$db->query(<<~'SQL');
		SELECT dlt.create_kafka_sink('to_stores', 'edge.feed', server => 'kafka', topic => 'store.{store}',
		    format => 'json', copies => 4, shared_topic => 'masters.{copy}');
		SELECT FROM dlt.refresh('to_stores')
		SQL
	for (split /\n/, $db->query('SELECT store, topic FROM dlt.store_topics'))
	{
		my ($store, $topic) = split /[|]/;
		push @{ $topics{$store} }, $topic;
	}
	for (split /\n/, $db->query("SELECT coalesce(store, 0), count(*), sum(length(key || value)) FROM ($sent) m GROUP BY 1"))
	{
		my ($store, $count, $bytes) = split /[|]/;
		$due{$store} = { count => $count, bytes => $bytes };
	}
	my $found = $day->client('survey', topics => [ uniq map { @$_ } values %topics ]);

	for my $store (1 .. $STORES)
	{
		my @read = @$found{ @{ $topics{$store} } };

		croak "store $store has a wrong number of messages"
		  if sum(map { $_->{count} } @read) != $due{$store}{count} + $due{0}{count};
		push @stores,
		  {
			all => [ sum(map { $_->{bytes} } @read), $due{$store}{bytes} + $due{0}{bytes} ],
			own => [ $found->{"store.$store"}{bytes}, $due{$store}{bytes} ]
		  };
	}

	heading('Bytes of keys and values that a store receives, against those that concern it');
	for ([ all => 'all its topics', ratio_at_most => 1.2 ], [ own => 'its own topic alone' ])
	{
		my ($part, $label, @target) = @$_;
		my ($worst) = sort { $b->[0] / $b->[1] <=> $a->[0] / $a->[1] } map { $_->{$part} } @stores;

		report($label, samples => [ $worst->[0] / 1000 ], baseline => [ $worst->[1] / 1000 ], unit => 'kB', @target);
	}
	return;
}

sub in_unread_copy
{
	my ($work) = @_;

	return $states->in_copy('open', sub { rewind(@_, @masters); return $work->(@_) });
}

$day->produce(\@masters);
my $seconds = median(@{ interleave(day => sub { in_unread_copy(\&load_ms) })->{day} }) / 1000;

heading("A day of @{[ scalar @masters ]} masters for $STORES stores");
verdict('from the topics, through apply_changes, to every feed', number($seconds) . ' s', 'under 20 s', $seconds < 20);

in_unread_copy(
	sub {
		my ($db) = @_;

		load_ms($db);
		check_feed($db, 1);
		report_polls($db);
		report_bytes($db);
	});
$states->drop;
