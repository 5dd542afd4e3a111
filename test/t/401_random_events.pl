# apply_changes gives what a model does, however events are ordered, repeated and batched.
#
# A round has one kind of source, and several targets that read it.  Successive seeds work through
# the combinations of the two: any 480 in a row try them all, and 960 both with and without ties.
use strict;
use warnings;

use Dlt::Events::Combinations qw(combinations describe);
use Dlt::Events::Source;
use Dlt::Events::Target;
use Dlt::Node;
use Dlt::Property qw(check_property);
use Dlt::Random qw(between chance pick several shuffled);
use Test::More;

my $TARGETS_PER_ROUND = 20;
my $TARGETS_WITH_READERS = 3;

my @SOURCES = combinations(
	key => [qw(single composite)],
	sequence => [qw(single expression composite)],
	truncates => [ 0, 1 ]);
my @TARGETS = Dlt::Events::Target::all_options();

# The options of a round's source, and of each of its targets.
sub options_of
{
	my ($seed) = @_;
	my $slices = @TARGETS / $TARGETS_PER_ROUND;
	my $kind = $seed % @SOURCES;
	my $visit = int($seed / @SOURCES);
	my $first = ($visit + int($kind * $slices / @SOURCES)) % $slices * $TARGETS_PER_ROUND;

	return { %{ $SOURCES[$kind] }, ties => ($kind + $visit + int($visit / $slices)) % 2 },
	  @TARGETS[ $first .. $first + $TARGETS_PER_ROUND - 1 ];
}

# Refresh, and fail for each dataset whose outcome meets a condition.
sub refresh
{
	my ($when, $fault) = @_;

	return "SELECT 'FAILED $when: ' || r::text FROM dlt.refresh('trial') r WHERE $fault;\n";
}

sub check
{
	my ($trial, $when) = @_;

	return join '', map { $_->check($when, @{ $trial->{past} }) } @{ $trial->{targets} };
}

# Deliver new events in batches, mixed with repeats of those from before a purge.
sub deliver
{
	my ($trial, $events, @repeats) = @_;
	my @waiting = @{$events};
	my $largest = @waiting / pick(1, 2, 3);
	my $script = '';

	push @{ $trial->{past} }, \my @arrived;
	while (my @batch = splice @waiting, 0, between(1, $largest + 1))
	{
		push @arrived, @batch;
		$script .= $trial->{source}->insert(@batch, grep { chance(0.2) } @repeats);
		next if @waiting && chance(0.15);

		my $when = 'after ' . @arrived . (@{ $trial->{past} } > 1 ? ' newer events' : ' events');
		my $methods = $trial->{is_built}++ ? q{'incremental', 'none'} : q{'full'};

		$script .= refresh($when, "dataset LIKE '%view' AND method NOT IN ($methods)");
		$script .= check($trial, $when);
	}
	return $script;
}

# Where there are ties, only repeating all events in their order is sure to change nothing.
sub repeat
{
	my ($trial, $when, @events) = @_;
	my $source = $trial->{source};

	@events = shuffled(several(1, 2 * @events, sub { pick(@events) })) if !$source->{ties};
	return
		$source->insert(@events)
	  . refresh($when, q{dataset ~ '\d$' AND inserted + updated + deleted <> 0})
	  . check($trial, $when);
}

# Purge each target by the same condition.  A row of type 1 counts as a version that has no end.
sub purge
{
	my ($trial) = @_;
	my $parity = between(0, 1);
	my ($condition, $function) = @{
		pick(
			[ "id % 2 = $parity", sub { $_[0]{id} % 2 == $parity } ],
			[ q{a = 'p'}, sub { ($_[0]{a} // '') eq 'p' } ],
			[ 'b IS NULL', sub { !defined $_[0]{b} } ],
			[ '__end_at IS NULL', sub { !defined $_[0]{__end_at} } ],
			[ '__end_at IS NOT NULL', sub { defined $_[0]{__end_at} } ]) };
	my $script = '';

	for my $target (@{ $trial->{targets} })
	{
		my $own = $target->{tracking}{type} == 2 ? $condition : $condition =~ s/__end_at/NULL/r;

		$script .= "SELECT FROM dlt.purge('$target->{name}', \$\$$own\$\$);\n";
	}
	push @{ $trial->{past} }, $function;
	return $script;
}

sub round
{
	my ($source_options, @options) = @_;
	my $source = Dlt::Events::Source->new(%{$source_options});
	my @targets =
	  map { Dlt::Events::Target->new("target_$_", $source, $options[$_]) } keys @options;
	my $trial = { source => $source, targets => \@targets, past => [] };
	my @events = $source->random_events(between(20, 40), 0);
	my @newer = $source->random_events(between(4, 8), 50);
	my $script = join '', '-- ' . describe($source_options) . "\n", $source->create_tables,
	  (map { $_->define } @targets),
	  (map { $_->define_readers } @targets[ 0 .. $TARGETS_WITH_READERS - 1 ]);

	$script .= deliver($trial, \@events);
	$script .= repeat($trial, 'after repeats', @events);
	$script .= purge($trial);
	$script .= repeat($trial, 'after a purge and repeats', @events);
	$script .= deliver($trial, \@newer, $source->{ties} ? () : @events);

	# The sources still hold what was purged.
	$trial->{past} = [ [ @events, @newer ] ];
	return
		$script
	  . "SELECT FROM dlt.refresh('trial', full_refresh => true);\n"
	  . check($trial, 'after a full refresh');
}

my $node = Dlt::Node->launch('events');
my $seed = $ENV{DLT_SEED} || 1;

check_property($node, 'events', 12, sub { round(options_of($seed++)) });

done_testing();
