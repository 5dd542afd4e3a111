# The application: it changes the sources, and enters each change in the ledger.
#
# It writes through the views in the schema "door", so it need not know what the tables and columns
# are called.  Each writer has the ids that leave its number when divided by four, and all take the
# tables in one order, so nothing but dlt can make one fail.
package Dlt::Admin::Writer;

use strict;
use warnings;

use Dlt::Admin::Client;
use Dlt::Admin::Ledger;
use Dlt::Admin::Pipeline;
use Dlt::Random qw(between chance shuffled);
use List::Util qw(head);
use PostgreSQL::Test::Utils qw(slurp_file);

my $KEYS = 10;

# A writer that runs by itself needs the server, and a file whose first word is the database to write to.
sub new
{
	my ($class, $number, $node, $notice_file) = @_;

	return bless { number => $number, node => $node, notice_file => $notice_file, notice => '', serial => 0, steps => 0 }, $class;
}

# The policies hide the payroll's group 0, and only those rows have the secret in their notes.
sub row
{
	my ($self, $source, $id) = @_;
	my $group = between(0, 3);
	my $word = $source eq 'app.payroll' && $group == 0 ? Dlt::Admin::Pipeline::secret() : 'note';

	return sprintf "%d, %d, %d, '%s %d-%d'", $id, $group, between(1, 99), $word, $self->{number}, ++$self->{serial};
}

sub append
{
	my ($self, $source, $count) = @_;
	my $door = Dlt::Admin::Pipeline::door($source);
	my $values = join ', ', map { '(' . $self->row($source, 4 * $self->{serial} + $self->{number}) . ')' } 1 .. $count;

	return "WITH added AS (INSERT INTO $door VALUES $values RETURNING *) " . Dlt::Admin::Ledger::enter($source, 'insert', 'added');
}

# Insert those of some keys that are absent, and update or delete the others.  No key changes twice
# in a transaction, so there is nothing for CHANGES to net.  Ids below four are never deleted.
sub change
{
	my ($self, $source, @ids) = @_;
	my $door = Dlt::Admin::Pipeline::door($source);
	my $values = join ', ', map { '(' . $self->row($source, $_) . ', ' . ($_ >= 4 && chance(0.3) ? 'true' : 'false') . ')' } @ids;

	return <<~"SQL";
		WITH wanted (id, grp, amount, note, goes) AS (VALUES $values),
		     deleted AS (DELETE FROM $door t USING wanted w WHERE t.id = w.id AND goes RETURNING t.*),
		     updated AS (UPDATE $door t SET (grp, amount, note) = (w.grp, w.amount, w.note)
		                 FROM wanted w WHERE t.id = w.id AND NOT goes RETURNING t.*),
		     added AS (INSERT INTO $door SELECT id, grp, amount, note FROM wanted WHERE id NOT IN (SELECT id FROM $door) RETURNING *)
		INSERT INTO ledger.entries
		SELECT '$source', 'delete', * FROM deleted UNION ALL SELECT '$source', 'update', * FROM updated
		UNION ALL SELECT '$source', 'insert', * FROM added
		SQL
}

# A statement that changes so many rows of a source.
sub statement
{
	my ($self, $source, $count) = @_;

	return $self->append($source, $count) if Dlt::Admin::Pipeline::is_append_only($source);
	return $self->change($source, head $count, shuffled(map { 4 * $_ + $self->{number} } 0 .. $KEYS - 1));
}

# The notice changes whenever the writers resume.
sub read_notice
{
	my ($self) = @_;
	my $notice = slurp_file($self->{notice_file});

	@$self{qw(notice steps)} = ($notice, 0) if $notice ne $self->{notice};
	return $notice =~ s/ .*//sr;
}

# A writer slows down until the next pause, so that a slow machine does not get much more data.
sub rest
{
	my ($self) = @_;

	$self->read_notice;
	return 0.02 * (1 + $self->{steps});
}

sub client
{
	my ($self) = @_;
	my $database = $self->read_notice;

	return $self->{client} if $self->{client} && $self->{database} eq $database;
	$self->{client}->disconnect if $self->{client};
	$self->{database} = $database;
	return $self->{client} = Dlt::Admin::Client->new($self->{node}, $database, 'application');
}

# One transaction, for Dlt::Soak::Crew.
sub step
{
	my ($self) = @_;
	my @statements = map { $self->statement($_, between(1, 2)) } grep { chance(0.4) } Dlt::Admin::Pipeline::busy_sources();

	splice @statements, between(0, scalar @statements), 0, 'SELECT pg_sleep(' . (chance(0.2) ? 0.03 : 0) . ')';
	my ($error) = $self->client->attempt(@statements);

	$self->{steps}++;
	return $error ? [ failed => $error =~ s/\s+/ /gr ] : ['committed'];
}

1;
