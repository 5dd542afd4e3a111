# The processes that make the load.
#
# Each has an actor, whose step($session) does one piece of work and returns its entries for the
# ledger, and whose rest() is the mean of the seconds between steps.  A process holds a lock during
# a step, so once the crew is paused the ledger is complete.
package Dlt::Soak::Crew;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::OutsideServer qw(write_file);
use Dlt::Soak::Session;
use Fcntl qw(LOCK_EX LOCK_NB);
use IO::File;
use POSIX qw(WNOHANG);
use PostgreSQL::Test::Utils ();
use Time::HiRes qw(sleep);

my @crews;

END
{
	local $? = 0;
	$_->dismiss for @crews;
}

# It starts out paused.
sub new
{
	my ($class, $node, $ledger, $seed) = @_;
	my $self = bless { node => $node, ledger => $ledger, seed => $seed, pids => {} }, $class;

	$self->{folder} = PostgreSQL::Test::Utils::tempdir();
	push @crews, $self;
	return $self;
}

sub hire
{
	my ($self, $name, $actor) = @_;
	my $pid = fork // croak "could not fork: $!";

	return $self->{pids}{$name} = $pid if $pid;

	# The test's handlers and END blocks would stop its servers.
	local @SIG{qw(INT TERM __DIE__)} = ('DEFAULT') x 3;
	srand($self->{seed} * 100 + keys %{ $self->{pids} });
	eval { $self->work($name, $actor); 1 } or write_file("$self->{folder}/$name.error", $@);
	return POSIX::_exit(0);
}

sub lock_of
{
	my ($self, $name, $mode) = @_;
	my $lock = IO::File->new("$self->{folder}/$name.lock", '>>') or croak "could not open a lock: $!";

	return flock($lock, $mode) ? $lock : undef;
}

sub work
{
	my ($self, $name, $actor) = @_;
	my $session = Dlt::Soak::Session->new($self->{node}, $name);
	my $parent = getppid;

	# A step waits for the server without end, so it cannot be left to notice that the test has gone.
	local $SIG{ALRM} = sub { getppid == $parent ? alarm 1 : POSIX::_exit(0) };
	alarm 1;
	while (1)
	{
		my $lock = $self->lock_of($name, LOCK_EX) or next;

		$self->{ledger}->append($actor->step($session)) if -e "$self->{folder}/go";
		close $lock;
		sleep rand 2 * $actor->rest;
	}
	return;
}

sub resume
{
	my ($self) = @_;

	return write_file("$self->{folder}/go");
}

sub pause
{
	my ($self) = @_;

	unlink "$self->{folder}/go" or croak "could not pause: $!";
	$self->{node}->wait_until("$_ has paused", sub { $self->lock_of($_, LOCK_EX | LOCK_NB) }) for sort keys %{ $self->{pids} };
	return $self->check_alive;
}

sub check_alive
{
	my ($self) = @_;

	for my $name (sort keys %{ $self->{pids} })
	{
		my $error = "$self->{folder}/$name.error";

		croak "$name: " . PostgreSQL::Test::Utils::slurp_file($error) if -s $error;
		next if waitpid($self->{pids}{$name}, WNOHANG) == 0;
		delete $self->{pids}{$name};
		croak "$name has ended with status $?";
	}
	return;
}

sub dismiss
{
	my ($self) = @_;

	for my $pid (values %{ $self->{pids} })
	{
		kill 'KILL', $pid;
		waitpid $pid, 0;
	}
	$self->{pids} = {};
	return;
}

1;
