# Rounds of administrators' operations.  A round builds the pipeline in a new database, and does each
# operation once, in an order that its seed fixes.  Each operation is a test.
#
#   DLT_SEED     the seed of the first round
#   DLT_ROUNDS   their number
#   DLT_MINUTES  how long to go on instead
#   DLT_ONLY     a regular expression for the operations to do
#   DLT_SKIP     one for those to leave out
package Dlt::Admin;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Admin::Backfills;
use Dlt::Admin::Datasets;
use Dlt::Admin::Definitions;
use Dlt::Admin::Drops;
use Dlt::Admin::Losses;
use Dlt::Admin::Migrations;
use Dlt::Admin::NewColumns;
use Dlt::Admin::Pipeline;
use Dlt::Admin::Renames;
use Dlt::Admin::Restores;
use Dlt::Admin::Retention;
use Dlt::Admin::Rights;
use Dlt::Admin::Swaps;
use Dlt::Admin::Tables;
use Dlt::Random qw(chance shuffled);
use Test::More;

my %OPERATIONS = map { "Dlt::Admin::$_"->can('operations')->() } qw(Backfills Definitions Drops Losses Migrations NewColumns Renames Restores Retention Rights Swaps Tables);

sub new
{
	my ($class, $node) = @_;
	my $seed = $ENV{DLT_SEED} || 1;
	my @names = grep { (!$ENV{DLT_ONLY} || /$ENV{DLT_ONLY}/) && !($ENV{DLT_SKIP} && /$ENV{DLT_SKIP}/) } sort keys %OPERATIONS;

	croak 'DLT_ONLY and DLT_SKIP leave no operation' if !@names;
	return bless { db => Dlt::Admin::Datasets->new($node, $seed), first_seed => $seed, names => \@names }, $class;
}

sub db { return shift->{db}; }

# Some datasets are refreshed first, so that the readers of a source stand at different places.
sub perform
{
	my ($self, $name) = @_;
	my $db = $self->{db};
	my @ahead = grep { chance(0.15) } Dlt::Admin::Pipeline::datasets();

	$db->take_steps;
	$db->change_sources;
	$db->run('SELECT FROM dlt.refresh(' . $db->selector(@ahead) . ')') if @ahead;
	$db->change_sources;
	$OPERATIONS{$name}->($db);
	return $db->check;
}

sub report
{
	my ($self, $error, $seed, @done) = @_;

	diag join "\n", $error, "The operations of seed $seed in this database:", (map { "  $_" } @done), 'The steps of the last:',
	  (map { '  ' . substr $_, 0, 600 } $self->{db}->take_steps), "Replay with DLT_SEED=$seed DLT_ROUNDS=1, and the same DLT_ONLY and DLT_SKIP.";
	return;
}

sub is_late
{
	my ($self) = @_;

	return $self->{end} && time > $self->{end};
}

# After a failure the round goes on in a new database, so that one fault does not hide the next.
sub round
{
	my ($self, $seed) = @_;
	my @done;

	# Neighbouring seeds would otherwise start with similar choices.
	srand($seed * 2_654_435_761 % 2**32);
	for my $name (shuffled(@{ $self->{names} }))
	{
		last if $self->is_late;
		$self->{db}->build if !@done;
		push @done, $name;
		my $error = eval { $self->perform($name); 1 } ? '' : $@;

		$self->report($error, $seed, splice @done) if !ok($error eq '', "$name, seed $seed");
	}
	return;
}

sub run
{
	my ($self) = @_;
	my $seed = $self->{first_seed};

	if ($ENV{DLT_MINUTES})
	{
		$self->{end} = time + 60 * $ENV{DLT_MINUTES};
		$self->round($seed++) until $self->is_late;
		return;
	}
	$self->round($seed++) for 1 .. $ENV{DLT_ROUNDS} || 1;
	return;
}

1;
