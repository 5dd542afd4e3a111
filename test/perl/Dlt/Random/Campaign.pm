# Runs rounds of random views, and reports each kind of failure once, shrunk to a short script.
#
#   DLT_SEED        the seed of the first round; the others count up from it
#   DLT_ROUNDS      the number of rounds
#   DLT_MINUTES     how long to go on instead
#   DLT_MORE_SEEDS  the seeds of further rounds, separated by spaces
#   DLT_SLICE       "2/4" runs only the second of every four seeds
#   DLT_SKIP        a pattern; queries are left out if it matches a construct named in the totals
package Dlt::Random::Campaign;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Random qw(chance);
use Dlt::Random::Query qw(random_view);
use Dlt::Random::Session;
use Dlt::Random::Shrink qw(shrink);
use Dlt::Random::Tables qw(history schema);
use Dlt::Random::Trial qw(measure query_grows_slow run_trial);
use Exporter qw(import);
use List::Util qw(max min);
use Test::More;

our @EXPORT_OK = qw(check_random_views);

my $DEFAULT_ROUNDS = 80;
my $VIEWS = 12;
my $MAX_LENGTH = 3000;
my $PARALLEL_EVERY = 19;

# Seconds for shrinking one failure, and for all of them in a run of fixed length.
my $SHRINK_ONE = 30;
my $SHRINK_ALL = 240;

# Test the database of a connection string.  Scripts that fail are also saved in a folder.
sub check_random_views
{
	my ($conninfo, $folder) = @_;
	my $self = bless {
		session => Dlt::Random::Session->new($conninfo),
		folder => $folder,
		shrink_time => $ENV{DLT_MINUTES} ? 60 * $ENV{DLT_MINUTES} : $SHRINK_ALL,
		counts => { map { $_ => 0 } qw(queries refreshes changed comparisons empty overgrown failures) } },
	  __PACKAGE__;
	my $seed = $ENV{DLT_SEED} || 1;
	my $end = $ENV{DLT_MINUTES} ? time + 60 * $ENV{DLT_MINUTES} : undef;
	my $last_seed = $seed + ($ENV{DLT_ROUNDS} || $DEFAULT_ROUNDS) - 1;
	my ($slice, $slices) = split m{/}, $ENV{DLT_SLICE} || '1/1';

	for (; $end ? time < $end : $seed <= $last_seed; $seed++)
	{
		$self->round($seed) if ($seed - $slice) % $slices == 0;
	}
	for my $other (grep { ($_ - $slice) % $slices == 0 } split q{ }, $ENV{DLT_MORE_SEEDS} // '')
	{
		diag "a further round, which DLT_SEED=$other DLT_ROUNDS=1 repeats";
		$self->round($other);
	}
	$self->{session}->disconnect;
	$self->summarize($seed - 1);
	return;
}

sub seed_with
{
	my ($number) = @_;

	# Neighbouring seeds would otherwise start with similar choices.
	srand($number * 2_654_435_761 % 2**32);
	return;
}

# A view that is neither huge nor, as a rule, empty in the present tables.
sub fit_view
{
	my ($self, $name) = @_;

	for (1 .. 10_000)
	{
		my $view = random_view($name);

		next if grep { length $_->{sql} > $MAX_LENGTH } @{ $view->{objects} };
		next if $ENV{DLT_SKIP} && grep { /$ENV{DLT_SKIP}/ } @{ $view->{constructs} };
		my ($rows) = measure($self->{session}, $view);

		return $view if defined $rows && ($rows > 0 || chance(0.15));
	}
	croak 'could not make a query';
}

# In two rounds of three, the small tables also take the paths that are meant for large ones.  Parallel
# workers are slow to start, so only a few rounds give them every delta.
sub settings
{
	my ($seed) = @_;
	my @parallel = $seed % $PARALLEL_EVERY ? ('DEFAULT') x 3 : (0, 0, 'off');

	return map { +{ sql => "SET $_" } } 'dlt.debug_choice_seed = ' . ($seed % 3 ? $seed : 0),
	  "parallel_setup_cost = $parallel[0]", "parallel_tuple_cost = $parallel[1]",
	  "parallel_leader_participation = $parallel[2]";
}

# A refresh that timed out is no fault if the changes had made its query huge.
sub excuse
{
	my ($self, $trial, $failure) = @_;

	return 0 if !$failure->{view} || $failure->{signature} !~ /statement timeout/;
	return 0 if !query_grows_slow($self->{session}, $trial, $failure->{view});
	$self->{counts}{overgrown}++;
	return 1;
}

sub round
{
	my ($self, $seed) = @_;

	seed_with($seed);
	my @schema = schema();
	my $trial = { views => [], actions => [ settings($seed), @schema, history() ] };
	my @failures;

	run_trial($self->{session}, { views => [], actions => \@schema });
	for my $number (1 .. $VIEWS)
	{
		# Whether a slow query is fit can vary, and that must not change the other views.
		seed_with($seed * 100 + $number);
		push @{ $trial->{views} }, $self->fit_view("v$number");
	}
	$self->{counts}{queries} += $VIEWS;
	$self->{constructs}{$_}++ for map { @{ $_->{constructs} } } @{ $trial->{views} };

	# After an abort, start again with the views that are left.
	while (1)
	{
		my $outcome = run_trial($self->{session}, $trial);
		my @left = grep { !$outcome->{retired}{ $_->{name} } } @{ $trial->{views} };

		push @failures, map { [ $trial, $_ ] } grep { !$self->excuse($trial, $_) } @{ $outcome->{failures} };
		if (!$outcome->{aborted} || @left == @{ $trial->{views} })
		{
			$self->{counts}{$_} += $outcome->{counts}{$_} for keys %{ $outcome->{counts} };
			last;
		}
		$trial = { %{$trial}, views => \@left };
	}
	ok(!@failures, "random views, seed $seed");
	$self->report($seed, @{$_}) for @failures;
	return;
}

# Wrong rows and crashes have no message to tell them apart, so their shrunk queries do.
sub report
{
	my ($self, $seed, $trial, $failure) = @_;
	my $kind = $failure->{signature};
	my $vague = $kind !~ /:/;
	my $start = time;

	$self->{counts}{failures}++;
	return if $self->{seen}{$kind}++ && (!$vague || $self->{shrink_time} <= 0);
	my $shrunk = shrink($self->{session}, $trial, $failure, min($SHRINK_ONE, $self->{shrink_time}));

	$self->{shrink_time} -= time - $start;
	$failure = $shrunk // $failure;
	$kind .= ' with ' . join ', ', @{ $failure->{view}{constructs} } if $vague && $failure->{view};
	return if $self->{reported}{$kind}++;

	my $file = "$self->{folder}/seed_${seed}_" . keys(%{ $self->{reported} }) . '.sql';
	my $heading = join "\n", $kind, $failure->{detail},
	  $shrunk ? () : 'It did not happen again, so this is the whole round.',
	  "Found by DLT_SEED=$seed DLT_ROUNDS=1" . ($ENV{DLT_SKIP} ? " DLT_SKIP='$ENV{DLT_SKIP}'" : '');
	my $script = ($heading =~ s/^/-- /gmr) . "\n$failure->{script}";

	open my $handle, '>', $file or croak "could not write $file: $!";
	print {$handle} $script;
	close $handle or croak "could not write $file: $!";
	diag $shrunk ? $script : $heading, "\nSaved as $file.\n\n";
	return;
}

sub summarize
{
	my ($self, $last_seed) = @_;
	my %counts = %{ $self->{counts} };
	my $changed = 100 * $counts{changed} / max(1, $counts{refreshes});
	my $empty = 100 * $counts{empty} / max(1, $counts{comparisons});
	my $constructs = $self->{constructs};

	# A few rounds are too few to judge.
	if ($counts{refreshes} > 1000)
	{
		cmp_ok($changed, '>', 25, 'the changes reach the views');
		cmp_ok($empty, '<', 25, 'most views have rows');
		cmp_ok($counts{overgrown}, '<', 3 + $counts{queries} / 100, 'few views read many rows');
	}
	diag "$self->{seen}{$_} times: $_" for sort keys %{ $self->{seen} };
	diag sprintf 'totals to seed %d: %d queries, %d refreshes (%.0f%% changed rows, %.0f%% empty), '
	  . '%d failures; %s',
	  $last_seed, @counts{qw(queries refreshes)}, $changed, $empty, $counts{failures},
	  join '; ', map { "$_ $constructs->{$_}" } sort { lc $a cmp lc $b } keys %{$constructs};
	return;
}

1;
