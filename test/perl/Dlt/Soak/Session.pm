# A client that keeps one connection for as long as it can, and finds out whether a commit that went
# unanswered took effect.  Its errors are judged from the server's log.
package Dlt::Soak::Session;

use strict;
use warnings;

use IPC::Open2 qw(open2);
use Time::HiRes qw(sleep);

sub new
{
	my ($class, $node, $name) = @_;

	return bless { name => $name, number => 0, target => $node->connstr('postgres') . " application_name=soak_$name" }, $class;
}

# Run one statement.  Return a reference to its lines, or nothing if it failed or got no answer.
sub query
{
	my ($self, $statement) = @_;
	my @lines;

	$self->{pid} //= open2($self->{output}, $self->{input}, qw(psql -XAtq --file=-), "--dbname=$self->{target}");
	print { $self->{input} } "$statement;\n\\echo :ERROR is the outcome\n";
	while (defined(my $line = readline $self->{output}))
	{
		chomp $line;
		return \@lines if $line eq 'false is the outcome';
		return if $line eq 'true is the outcome';
		push @lines, $line;
	}
	close delete $self->{$_} for qw(input output);
	waitpid delete $self->{pid}, 0;
	sleep 0.2;
	return;
}

sub insist
{
	my ($self, $statement) = @_;
	my $lines;

	sleep 0.1 until $lines = $self->query($statement);
	return $lines;
}

# Run statements up to the first that fails, and then roll back.  Return the lines of all, or nothing.
sub attempt
{
	my ($self, @statements) = @_;
	my @lines;

	for my $statement (@statements)
	{
		my $result = $self->query($statement);

		if (!$result)
		{
			$self->insist('ROLLBACK') if $self->{pid};
			return;
		}
		push @lines, @$result;
	}
	return \@lines;
}

# Run statements in a transaction, in two phases if asked, and return whether it committed.  It
# writes a receipt in a table that dlt knows nothing of, which settles any doubt.
sub commit
{
	my ($self, $statements, $is_two_phase) = @_;
	my ($name, $number) = ($self->{name}, ++$self->{number});
	my $receipt = "INSERT INTO receipts VALUES ('$name', $number) ON CONFLICT (client) DO UPDATE SET number = $number";
	my $finish = "COMMIT PREPARED '$name'";

	return 1 if $self->attempt('BEGIN', $receipt, @$statements, $is_two_phase ? ("PREPARE TRANSACTION '$name'", $finish) : 'COMMIT');

	$self->query($finish) while @{ $self->insist("SELECT 1 FROM pg_prepared_xacts WHERE gid = '$name'") };
	return ($self->insist("SELECT number FROM receipts WHERE client = '$name' FOR UPDATE")->[0] // 0) == $number;
}

sub commit_once
{
	my ($self, @statements) = @_;

	sleep 0.2 until $self->commit(\@statements);
	return;
}

1;
