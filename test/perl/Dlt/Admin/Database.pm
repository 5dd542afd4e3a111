# The database under test, with its writers and the administrator's session.  Statements may have the
# names in braces of Dlt::Admin::Names.
package Dlt::Admin::Database;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Admin::Client;
use Dlt::Admin::Names;
use Dlt::Admin::Oracle;
use Dlt::Admin::Pipeline;
use Dlt::Admin::Writer;
use Dlt::OutsideServer qw(write_file);
use Dlt::Soak::Crew;
use Dlt::Soak::Ledger;
use PostgreSQL::Test::Utils ();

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

# Go on in an empty database, whatever a failure has left.
sub start_afresh
{
	my ($self) = @_;

	$self->pause;
	$self->writer_failures;
	$self->move_to($self->create_database);
	$self->{names} = Dlt::Admin::Names->new(Dlt::Admin::Pipeline::variables());
	$self->{writer} = Dlt::Admin::Writer->new(0);
	return;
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

1;
