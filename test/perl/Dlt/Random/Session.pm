# One connection that lasts for many statements, and is made again after a crash.
package Dlt::Random::Session;

use strict;
use warnings;

use Carp qw(croak);
use IPC::Run ();
use Time::HiRes qw(usleep);

my $PATIENCE = 180;
my $END = qr/^-- error: (true|false)\n\z/m;

sub new
{
	my ($class, $conninfo) = @_;

	return bless { conninfo => $conninfo }, $class;
}

sub open_connection
{
	my ($self) = @_;
	my $deadline = time + $PATIENCE;
	my @psql = (qw(psql --no-psqlrc --quiet --no-align --tuples-only --dbname), $self->{conninfo});

	while (1)
	{
		@{$self}{qw(input output)} = ('', '');
		$self->{timer} = IPC::Run::timer($PATIENCE);
		$self->{psql} =
		  IPC::Run::start(\@psql, '<', \$self->{input}, '>&', \$self->{output}, $self->{timer});

		my ($status, $output) = $self->run('SELECT');

		last if $status eq 'ok';
		croak "could not connect: $output" if !$self->{connected} || time > $deadline;
		usleep(100_000);
	}
	$self->{connected} = 1;
	return;
}

# Run a statement.  Return "ok", "error" or "crash", and what it printed.
sub run
{
	my ($self, $sql) = @_;
	local $SIG{PIPE} = 'IGNORE';

	$self->open_connection if !$self->{psql};
	$self->{output} = '';
	$self->{input} = "$sql;\n\\echo -- error: :ERROR\n";
	$self->{timer}->start($PATIENCE);
	while ($self->{output} !~ $END)
	{
		croak "the server does not answer, even to its timeout: $sql" if $self->{timer}->is_expired;
		next if $self->{psql}->pumpable && eval { $self->{psql}->pump; 1 } && !$self->is_lost;
		$self->disconnect;
		return ('crash', $self->{output});
	}
	my ($failed) = $self->{output} =~ $END;

	return ($failed eq 'true' ? 'error' : 'ok', $self->{output} =~ s/\n?$END//r);
}

sub is_lost
{
	my ($self) = @_;

	return $self->{output} =~ /^psql: error: |connection to server was lost/m;
}

sub disconnect
{
	my ($self) = @_;
	my $psql = delete $self->{psql} or return;

	$self->{input} = '';
	return eval { $psql->finish };
}

1;
