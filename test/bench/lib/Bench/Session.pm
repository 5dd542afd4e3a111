# One connection to the benchmark's database, through psql.  An SQL error is fatal.

package Bench::Session;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IO::Select;
use IPC::Open2 qw(open2);

my $END_OF_RESULT = '-- end of result --';

sub new
{
	my ($class, $database) = @_;
	local $ENV{PGDATABASE} = $database // $ENV{PGDATABASE};
	my $pid = open2(my $from, my $to,
		qw(psql --no-psqlrc --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1));
	my $self = bless { pid => $pid, from => $from, to => $to }, $class;

	$self->query('SET client_min_messages = warning');
	return $self;
}

# Run statements and return what they print.  While they run, $poll is called every millisecond.
sub query
{
	my ($self, $sql, $poll) = @_;
	my @lines;

	print { $self->{to} } "$sql;\n\\echo '$END_OF_RESULT'\n";
	if ($poll)
	{
		my $output = IO::Select->new($self->{from});
		$poll->() until $output->can_read(0.001);
	}
	while (defined(my $line = readline $self->{from}))
	{
		chomp $line;
		return join "\n", @lines if $line eq $END_OF_RESULT;
		push @lines, $line;
	}
	croak "could not run: $sql";
}

# Refresh, and insist on the method, so that a figure is never of something other than it says.
sub refresh
{
	my ($self, $selector, $method, $poll) = @_;
	my $others = $self->query(
		"SELECT dataset, method, reason FROM dlt.refresh('$selector') WHERE method <> '$method'",
		$poll);

	croak "expected a refresh by method \"$method\", but got:\n$others" if $others ne '';
	return;
}

sub DESTROY
{
	my ($self) = @_;

	local $? = $?;
	close $self->{to};
	waitpid $self->{pid}, 0;
	return;
}

1;
