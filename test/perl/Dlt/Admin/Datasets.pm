# The database under test, with the steps that define, fill and check its datasets.  Each step
# tells the ledger what it does to their models.
package Dlt::Admin::Datasets;

use strict;
use warnings;

use parent 'Dlt::Admin::Database';

use Dlt::Admin::Oracle;
use Dlt::Admin::Pipeline;
use Dlt::Admin::Schema;
use List::Util qw(uniq);

my $ONE_SNAPSHOT = 'SET TRANSACTION ISOLATION LEVEL REPEATABLE READ';

sub is_continuous { return shift->{is_continuous}; }

sub build
{
	my ($self) = @_;

	$self->start_afresh;
	Dlt::Admin::Schema::create($self);
	$self->set_continuous(1);
	return $self->check;
}

sub set_continuous
{
	my ($self, $is_on) = @_;

	$self->run($is_on ? "SELECT FROM dlt.start('live')" : "SELECT FROM dlt.stop('live')");
	return $self->{is_continuous} = $is_on;
}

sub selector
{
	my ($self, @names) = @_;

	return "'" . join(',', map { "{$_}" } grep { Dlt::Admin::Pipeline::kind($_) ne 'plain' } @names) . "'";
}

# The statements that define a dataset, with some of the arguments reset, allow_loss and keep_rows.
# Its owner need not be the role that first had it, so they are the superuser's unless it is missing.
sub definition
{
	my ($self, $name, @flags) = @_;
	my $entry = Dlt::Admin::Pipeline::entry($name);
	my @statements = @{ $entry->{define} };
	my $is_script = "@statements" =~ /dlt\.deploy/;
	my $arguments = join '', map { ", $_ => " . ($is_script && $_ ne 'allow_loss' ? "ARRAY['{$name}']" : 'true') } @flags;

	s/, FLAGS\)/$arguments)/ for @statements;
	unshift @statements, "SET LOCAL ROLE {$entry->{owner}}"
	  if $entry->{owner} && !$self->query("SELECT 1 WHERE to_regclass('{$name}') IS NOT NULL");
	return @statements;
}

sub define
{
	my ($self, @names) = @_;

	for my $name (@names)
	{
		my @statements = $self->definition($name) or next;

		$self->run(@statements);
	}
	return;
}

# The statements that post the ledger, and run others that see the same changes.
sub as_of_posting
{
	my ($self, @statements) = @_;

	return $self->{is_paused} ? () : $ONE_SNAPSHOT, 'CALL ledger.post()', @statements;
}

# Refresh a dataset, so that it has exactly what the ledger has handed it.  More then comes to wait.
sub catch_up
{
	my ($self, $name) = @_;

	$self->run($self->as_of_posting("SELECT FROM dlt.refresh('{$name}')"));
	return $self->change_sources;
}

sub restarts
{
	my ($self, @names) = @_;

	return map { "CALL ledger.restart('$_')" } grep { Dlt::Admin::Pipeline::follows($_) } @names;
}

# Fill datasets that are new or have been reset, or with the arguments of a full refresh any, and
# start their models over from the same snapshot.  Workers may have the live ones in hand, which
# would fail a transaction that keeps its snapshot.
sub load
{
	my ($self, $arguments, @names) = @_;
	my @live = grep { Dlt::Admin::Pipeline::is_live($_) } @names;
	my @others = grep { !Dlt::Admin::Pipeline::is_live($_) } @names;
	my $refresh = sub { 'SELECT FROM dlt.refresh(' . join(', ', $self->selector(@_), $arguments || ()) . ')' };

	$self->run($self->as_of_posting($self->restarts(@others), $refresh->(@others))) if @others;
	$self->run($refresh->(@live)) if @live;
	return;
}

# The statements that wrap others, which empty and fill a dataset and all below it.  They print
# the rows that were lost, for attempt() to find, and start the models over.
sub guarded
{
	my ($self, $name, @statements) = @_;
	my @names = ($name, Dlt::Admin::Pipeline::downstream($name));
	my @losses = map { Dlt::Admin::Oracle::losses($_) } grep { Dlt::Admin::Pipeline::follows($_) } @names;

	return $self->as_of_posting(@statements, @losses, $self->restarts(@names));
}

sub guarded_full_refresh
{
	my ($self, $name) = @_;

	return $self->guarded($name, "SELECT FROM dlt.refresh('{$name}+', full_refresh => true)");
}

# Refresh datasets and all below them fully, whatever that loses.
sub reload
{
	my ($self, @names) = @_;

	$self->load('full_refresh => true, allow_loss => true', uniq @names, Dlt::Admin::Pipeline::downstream(@names));
	return $self->run(Dlt::Admin::Schema::fill_remarks()) if grep { $_ eq 'silver.customers' } @names;
	return;
}

# Define a dataset again with "reset", and with "allow_loss" if that is asked for, and fill it.  The
# streams that read it have to start over too.  Whether rows were lost unasked can be told only
# where the writers take none away meanwhile.
sub define_with_reset
{
	my ($self, $name) = @_;
	my @streams = grep { Dlt::Admin::Pipeline::follows($_) } Dlt::Admin::Pipeline::downstream($name);
	my @full = map { "SELECT FROM dlt.refresh('{$_}', full_refresh => true, allow_loss => true)" } @streams;
	my @losses;

	if (!$self->is_accepted('allow_loss', $self->definition($name, 'reset')))
	{
		$self->run($self->definition($name, qw(reset allow_loss)));
	}
	elsif (grep { Dlt::Admin::Pipeline::is_append_only($_) } Dlt::Admin::Pipeline::follows($name))
	{
		@losses = Dlt::Admin::Oracle::losses($name);
	}
	return $self->load('', $name) if Dlt::Admin::Pipeline::is_live($name);
	return $self->run($self->as_of_posting("SELECT FROM dlt.refresh('{$name}')", @losses, @full, $self->restarts($name, @streams)));
}

# Judge the database, after more changes.  The datasets that are named, and those below them, may
# differ from their models if they say so.  The writers run afterwards.
sub check
{
	my ($self, @excused) = @_;

	$self->change_sources;
	$self->pause;
	$self->record_step('-- check');
	Dlt::Admin::Oracle::check($self, uniq @excused, Dlt::Admin::Pipeline::downstream(@excused));
	return $self->resume;
}

1;
