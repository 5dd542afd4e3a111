# A soak test: every kind of source and pipeline under load, with faults, and checks between them.
#
# In the first half any fault may come.  The second has only those that processes outlive, and no
# pause in which idle workers would leave, so that the memory of each can be compared over time.
package Dlt::Soak;

use strict;
use warnings;

use Dlt::Random qw(shuffled);
use Dlt::Soak::Admin;
use Dlt::Soak::Crew;
use Dlt::Soak::Faults;
use Dlt::Soak::Gauges;
use Dlt::Soak::Lander;
use Dlt::Soak::Ledger;
use Dlt::Soak::Oracle;
use Dlt::Soak::Producer;
use Dlt::Soak::Refresher;
use Dlt::Soak::Schema;
use Dlt::Soak::Server;
use Dlt::Soak::Store;
use Dlt::Soak::Writer;
use Dlt::Volume;
use List::Util qw(sum0);
use Time::HiRes qw(time sleep);

my $FAULTS_PER_MINUTE = 100 / 30;
my $SECONDS_BETWEEN_CHECKS = 60;

# Takes kafka (a broker, which may still be starting), minutes, seed, and say (a function for news).
sub new
{
	my ($class, %options) = @_;
	my $self = bless {%options}, $class;
	my $kafka = $self->{kafka};
	my $node = $self->{node} = Dlt::Soak::Server->launch_for_soak('soak');
	my $shops = $self->{shops} = Dlt::Soak::Server->launch_for_soak('shops');
	my @stores = map { Dlt::Soak::Store->new(name => $_, kafka => $kafka, node => $node, shops => $shops) } Dlt::Soak::Schema::stores();
	my $volume = Dlt::Volume->new($node);
	my $ledger = Dlt::Soak::Ledger->new;

	$kafka->wait_until_ready;
	$self->{producer} = Dlt::Soak::Producer->new($kafka, $ledger);
	$kafka->create_server($_, 'kafka') for $node, $shops;
	Dlt::Soak::Schema::create($node);
	$node->wait_until('the stores have topics', sub { @stores == grep { /^store[.]/ } $kafka->topics });
	$_->open_for_business for @stores;

	$self->{gauges} = Dlt::Soak::Gauges->new($node);
	$self->{oracle} = Dlt::Soak::Oracle->new($node, $ledger, @stores);
	$self->{crew} = Dlt::Soak::Crew->new($node, $ledger, $self->{seed});
	$self->{faults} = Dlt::Soak::Faults->new(%$self{qw(node kafka crew oracle minutes)});
	$self->{crew}->hire("writer_$_", Dlt::Soak::Writer->new($_)) for 0, 1;
	$self->{crew}->hire(lander => Dlt::Soak::Lander->new($volume));
	$self->{crew}->hire(admin => Dlt::Soak::Admin->new);
	$self->{crew}->hire(refresher => Dlt::Soak::Refresher->new);
	return $self;
}

sub faults { return shift->{faults}; }
sub gauges { return shift->{gauges}; }
sub oracle { return shift->{oracle}; }

# Dies at the first thing that is wrong.  Leaves the server at rest.
sub run
{
	my ($self) = @_;
	my $half = $self->{minutes} * 30;

	srand $self->{seed};
	$self->{started} = time;
	$self->run_half($half, $SECONDS_BETWEEN_CHECKS, $self->faults->kinds);
	$self->faults->spare_processes;
	$self->gauges->start;
	$self->{say}->('The load now runs without a pause until the end');
	$self->run_half($half, 'Inf', $self->faults->survivable_kinds);
	$self->{crew}->dismiss;
	return;
}

# Each kind comes once before any comes again, and the first half lasts until all have come.
sub run_half
{
	my ($self, $seconds, $between_checks, @kinds) = @_;
	my $end = time + $seconds;
	my $quota = $self->fault_count + $seconds / 60 * $FAULTS_PER_MINUTE;
	my $is_over = sub { time > $end && $self->fault_count >= $quota && !$self->faults->unused_kinds };
	my @deck;

	until ($is_over->())
	{
		my $next_check = time + $between_checks;

		$self->{producer}->start;
		$self->{crew}->resume;
		while (time < $next_check && !$is_over->())
		{
			@deck = shuffled(@kinds) if !@deck;
			$self->suffer(shift @deck);
		}
		$self->check;
	}
	return;
}

# A fault is of most use when it meets pipelines at work.
sub suffer
{
	my ($self, $kind) = @_;

	$self->{node}->wait_for_progress;
	sleep rand($self->{minutes} < 2 ? 0.5 : 4);
	$self->{gauges}->sample;
	$self->{oracle}->poll_stores;
	$self->faults->inflict($kind);
	$self->{crew}->check_alive;
	$self->{node}->check_log;
	return;
}

sub check
{
	my ($self) = @_;

	$self->{crew}->pause;
	$self->{producer}->stop;
	$self->{oracle}->check;
	$self->{$_}->check_log for qw(node shops);
	$self->{say}->(sprintf '%5.1f min: all is right after %d faults', $self->minutes_run, $self->fault_count);
	return;
}

sub fault_count
{
	my ($self) = @_;

	return sum0(values %{ $self->faults->counts });
}

sub minutes_run
{
	my ($self) = @_;

	return (time - $self->{started}) / 60;
}

# What the servers are doing, to go with a failure.
sub situation
{
	my ($self) = @_;

	return join "\n", map { $self->{$_}->situation } qw(node shops);
}

sub section
{
	my ($title, $counts) = @_;

	return '', $title, map { sprintf '  %-44s %9d', $_, $counts->{$_} } sort keys %$counts;
}

sub summary
{
	my ($self) = @_;

	return join "\n",
	  sprintf('Soak of %.1f minutes, seed %d', $self->minutes_run, $self->{seed}),
	  section('Faults: ' . $self->fault_count, $self->faults->counts),
	  section('Load', $self->oracle->model->counts),
	  section('Checks', $self->oracle->counts),
	  $self->gauges->report, '';
}

1;
