# The database under test, with its writers, and the steps that operations are made of.
#
# Statements may have names in braces.  Steps that change datasets keep the ledger in step.
package Dlt::Admin::Database;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Admin::Client;
use Dlt::Admin::Names;
use Dlt::Admin::Oracle;
use Dlt::Admin::Pipeline;
use Dlt::Admin::Schema;
use Dlt::Admin::Writer;
use Dlt::Rig qw(write_file);
use Dlt::Soak::Crew;
use Dlt::Soak::Ledger;
use List::Util qw(uniq);
use PostgreSQL::Test::Utils ();

my $ONE_SNAPSHOT = 'SET TRANSACTION ISOLATION LEVEL REPEATABLE READ';

# The writers are forked first, so that they inherit no connection.
sub new
{
	my ($class, $node, $seed) = @_;
	my $self = bless { node => $node, serial => 0, commits => 0, is_paused => 1, steps => [] }, $class;

	$self->{folder} = PostgreSQL::Test::Utils::tempdir();
	write_file("$self->{folder}/notice");
	$self->{outcomes} = Dlt::Soak::Ledger->new;
	$self->{crew} = Dlt::Soak::Crew->new($node, $self->{outcomes}, $seed);
	$self->{crew}->hire("writer_$_", Dlt::Admin::Writer->new($_, $node, "$self->{folder}/notice")) for 1, 2;
	return $self;
}

sub node { return shift->{node}; }
sub names { return shift->{names}; }
sub folder { return shift->{folder}; }
sub writer { return shift->{writer}; }
sub commits { return shift->{commits}; }
sub is_continuous { return shift->{is_continuous}; }

# A name that nothing has had.
sub new_name
{
	my ($self, $stem) = @_;

	return $stem . '_' . ++$self->{serial};
}

# The statements and commands since the last call, for the report of a failure.
sub take_steps
{
	my ($self) = @_;

	return splice @{ $self->{steps} };
}

sub record_step
{
	my ($self, $text) = @_;

	return push @{ $self->{steps} }, $text =~ s/\s+/ /gr;
}

# Databases

sub create_database
{
	my ($self, $template) = @_;
	my $name = $self->new_name('db');

	$self->{node}->safe_psql('postgres', "CREATE DATABASE $name TEMPLATE " . ($template // 'template0'));
	return $name;
}

sub disconnect
{
	my ($self) = @_;

	(delete $self->{client})->disconnect if $self->{client};
	return;
}

# Go on in another database, and drop all the others.  The writers are paused.
sub move_to
{
	my ($self, $name) = @_;

	$self->disconnect;
	$self->{node}->safe_psql('postgres', <<~"SQL");
		SELECT format('DROP DATABASE %I WITH (FORCE)', datname) FROM pg_database WHERE datname ~ '^db_' AND datname <> '$name' \\gexec
		SQL
	$self->{node}->use_database($name);
	$self->{client} = Dlt::Admin::Client->new($self->{node}, $name, 'administrator');
	return;
}

# Start afresh, whatever a failure has left.
sub build
{
	my ($self) = @_;

	$self->pause;
	$self->writer_failures;
	$self->move_to($self->create_database);
	$self->{names} = Dlt::Admin::Names->new(Dlt::Admin::Pipeline::variables());
	$self->{writer} = Dlt::Admin::Writer->new(0);
	$self->{is_continuous} = 0;
	Dlt::Admin::Schema::create($self);
	$self->set_continuous(1);
	$self->check;
	return;
}

sub set_continuous
{
	my ($self, $is_on) = @_;

	$self->run($is_on ? "SELECT FROM dlt.start('live')" : "SELECT FROM dlt.stop('live')");
	return $self->{is_continuous} = $is_on;
}

# Writers

sub pause
{
	my ($self) = @_;

	$self->{crew}->pause if !$self->{is_paused}++;
	return;
}

sub resume
{
	my ($self) = @_;

	return if !$self->{is_paused};
	write_file("$self->{folder}/notice", $self->{node}->database, ' ', ++$self->{serial});
	$self->{is_paused} = 0;
	return $self->{crew}->resume;
}

# Their errors since the last call.  They are paused.
sub writer_failures
{
	my ($self) = @_;
	my @outcomes = $self->{outcomes}->news;

	$self->{commits} += grep { $_->[0] eq 'committed' } @outcomes;
	return map { $_->[1] // () } @outcomes;
}

# Change some sources, or all, so that changes are waiting however slow the writers are.
sub change_sources
{
	my ($self, @sources) = @_;

	@sources = Dlt::Admin::Pipeline::sources() if !@sources;
	$self->{client}->run(map { $self->{writer}->statement($_, 2) } @sources);
	return;
}

# Statements

# Run a transaction that is not part of the story, and return its lines.
sub query
{
	my ($self, @statements) = @_;

	return split /\n/, $self->{client}->run(map { $self->{names}->expand($_) } @statements);
}

# Run a transaction, and return its error, if any, and its output.  Like any administrator, this
# one tries again after losing to another session.
sub attempt
{
	my ($self, @templates) = @_;
	my @statements = map { $self->{names}->expand($_) } @templates;
	my ($error, $output);

	$self->record_step(join '; ', @statements);
	for (1 .. 10)
	{
		($error, $output) = $self->{client}->attempt(@statements);
		last if $error !~ /^ERROR:  (?:40001|40P01|55P03)/;
	}
	$self->record_step("-- $error") if $error;
	croak "rows were lost without allow_loss:\n$output\n" if $output =~ /^lost: /m;
	return $error, $output;
}

sub run
{
	my ($self, @statements) = @_;
	my ($error, $output) = $self->attempt(@statements);

	croak $error if $error;
	return $output;
}

# Run a transaction that dlt may refuse.  Return false if it did so properly: for a reason that is
# not an internal error, with a hint that matches a pattern, and with nothing changed.
sub is_accepted
{
	my ($self, $way_on, @statements) = @_;
	my @before = Dlt::Admin::Oracle::inventory($self, 'datasets');
	my ($error, $output) = $self->attempt(@statements);

	return 1 if !$error;
	croak "this is no refusal that names the way on, $way_on:\n$error" if $error =~ /^ERROR:  (?:XX|40|42601)/ || $error !~ /^HINT: .*$way_on/m;
	Dlt::Admin::Oracle::check_inventory($self, 'datasets', \@before, 'the refusal');
	return 0;
}

sub refuse
{
	my ($self, $way_on, @statements) = @_;

	croak 'this should have been refused' if $self->is_accepted($way_on, @statements);
	return;
}

# Datasets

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
	unshift @statements, "SET LOCAL ROLE {$entry->{owner}}" if $entry->{owner} && !$self->query("SELECT 1 WHERE to_regclass('{$name}') IS NOT NULL");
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
