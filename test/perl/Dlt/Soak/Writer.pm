# An actor that writes the source tables, with savepoints, rollbacks, and large and prepared
# transactions.  There are two, and each has the orders and accounts whose ids have its parity.
package Dlt::Soak::Writer;

use strict;
use warnings;

use Dlt::Random qw(between chance several);
use Dlt::Soak::Schema;
use Dlt::Sql qw(literal);

my @CITIES = qw(Braga Faro Porto Vigo);

# More than a batch, so that it reaches the change log before its transaction ends.
my $LARGE = 1500;

sub new
{
	my ($class, $parity) = @_;

	return bless { parity => $parity, last_order => $parity, steps => 0 }, $class;
}

sub rest { return 0.2; }

# Each of the next three gives a change: a statement, and then its entries for the ledger.
sub orders
{
	my ($self, $count) = @_;
	my @rows = map { [ $self->{last_order} += 2, between(1, 2000), between(1, 500) ] } 1 .. $count;
	my $values = join ', ', map { '(' . join(', ', @$_) . ')' } @rows;
	my $note = Dlt::Soak::Schema::note_sql();

	return [ "INSERT INTO orders SELECT 0, *, $note FROM (VALUES $values) v (id)", map { [ order => @$_ ] } @rows ];
}

# Events come late and come twice.  A key and a sequence fix the rest, so that there are no ties.
sub customer_event
{
	my ($self) = @_;
	my ($id, $seq) = (between(1, 300), $self->{steps} + between(0, 200));
	my $city = ($id + $seq) % 7 == 0 ? undef : $CITIES[ ($id + int($seq / 3)) % @CITIES ];
	my $row = "($id, $seq, " . literal($city) . ')';

	return [ "INSERT INTO customer_events VALUES $row" . (chance(0.1) ? ", $row" : ''), [ event => $id, $seq, $city // '' ] ];
}

sub account
{
	my ($self) = @_;
	my ($id, $branch, $balance) = (2 * between(1, 150) + $self->{parity}, between(0, 2), between(-100, 900));

	return [ "DELETE FROM accounts WHERE id = $id", [ closure => $id ] ] if chance(0.15);
	return [
		"INSERT INTO accounts VALUES ($id, $branch, $balance) ON CONFLICT (id) DO UPDATE SET branch = $branch, balance = $balance",
		[ account => $id, $branch, $balance ]
	];
}

# The first transaction makes the tables large enough for a limit on the size of files to bite.
sub changes
{
	my ($self) = @_;
	my $count = !$self->{has_committed} ? 2 * $LARGE : chance(0.004) ? $LARGE : between(1, 8);

	return $self->orders($count), several(0, 2, sub { $self->customer_event }), several(1, 3, sub { $self->account });
}

sub statements
{
	my (@changes) = @_;

	return map { $_->[0] } @changes;
}

sub step
{
	my ($self, $session) = @_;
	my @changes = $self->changes;
	my @statements = statements(@changes);

	$self->{steps}++;
	splice @statements, rand @statements, 0, 'SAVEPOINT s', statements($self->changes), 'ROLLBACK TO s' if chance(0.15);
	push @statements, 'SELECT pg_sleep(0.5)' if chance(0.02);
	if (chance(0.05))
	{
		$session->attempt('BEGIN', @statements, 'ROLLBACK');
		return [ tally => 'transactions rolled back' ];
	}
	return [ tally => 'transactions lost to faults' ] if !$session->commit(\@statements, chance(0.1));
	$self->{has_committed} = 1;
	return [ tally => 'transactions committed' ], map { @$_[ 1 .. $#$_ ] } @changes;
}

1;
