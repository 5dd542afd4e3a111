# The faults.  Each returns when it has had its effect and what it broke is running again.
package Dlt::Soak::Faults;

use strict;
use warnings;

use Dlt::Random qw(chance pick);
use Dlt::Soak::Schema;
use Dlt::Soak::StoreFaults;
use PostgreSQL::Test::Utils ();
use Time::HiRes qw(sleep);

my $WORKERS = "backend_type = 'dlt worker'";
my $BUSY_WORKERS = "$WORKERS AND state = 'active'";
my $SCHEDULER = "backend_type = 'dlt scheduler'";
my $CLIENTS = "application_name ~ '^soak_'";
my $BUSY_CLIENTS = "$CLIENTS AND state <> 'idle'";

# Each is a method and its arguments.
my %DEADLY = (
	'worker terminated' => [ terminate => $BUSY_WORKERS ],
	'worker killed' => [ kill_process => $BUSY_WORKERS ],
	'scheduler terminated' => [ terminate => $SCHEDULER ],
	'scheduler killed' => [ kill_process => $SCHEDULER ],
	'launcher terminated' => [ terminate => "backend_type = 'dlt launcher'" ],
	'client terminated' => [ terminate => $BUSY_CLIENTS ],
	'server stopped, fast' => [ stop_server => 'fast' ],
	'server stopped, immediate' => [ stop_server => 'immediate' ],
	'server killed' => ['kill_server'],
	'pipeline stopped' => ['stop_pipeline'],
	map { $_ => [ trouble_stores => $_ ] } Dlt::Soak::StoreFaults::kinds());
my %SURVIVABLE = (
	'broker killed' => [ interrupt_broker => qw(crash start) ],
	'broker frozen' => [ interrupt_broker => qw(freeze thaw) ],
	'writes of workers fail' => [ fail_writes => $WORKERS, 'dlt worker' ],
	'writes of clients fail' => [ fail_writes => $CLIENTS, 'client backend' ],
	'client cancelled' => ['cancel_clients'],
	'dataset locked' => ['lock_dataset']);

# Takes node, kafka, crew, oracle and minutes.
sub new
{
	my ($class, %options) = @_;

	return bless { %options, store_faults => Dlt::Soak::StoreFaults->new(%options), counts => {} }, $class;
}

sub counts { return shift->{counts}; }

# A short run makes do with one way of going back in time.
sub kinds
{
	my ($self) = @_;
	my @kinds = grep { $self->{minutes} >= 1 || $_ ne 'older dump restored' } sort(keys %DEADLY, keys %SURVIVABLE);

	return @kinds;
}

sub survivable_kinds
{
	my @kinds = sort keys %SURVIVABLE;

	return @kinds;
}

sub unused_kinds
{
	my ($self) = @_;

	return grep { !$self->{counts}{$_} } $self->kinds;
}

# From now on, no outage has a deadly fault within it.
sub spare_processes
{
	my ($self) = @_;

	return $self->{spares_processes} = 1;
}

sub inflict
{
	my ($self, $kind) = @_;
	my ($method, @arguments) = @{ $DEADLY{$kind} // $SURVIVABLE{$kind} };

	$self->{node}->sql("DO \$\$ BEGIN RAISE LOG 'fault: $kind'; END \$\$");
	$self->$method(@arguments);
	return $self->{counts}{$kind}++;
}

# Let an outage last a little, and perhaps have another fault meet it.
sub linger
{
	my ($self) = @_;

	sleep rand 2;
	return if $self->{spares_processes} || chance(0.5);
	return $self->inflict(pick('scheduler killed', 'scheduler terminated', 'server stopped, fast', 'server killed'));
}

sub trouble_stores
{
	my ($self, $kind) = @_;

	return $self->{store_faults}->inflict($kind);
}

sub terminate
{
	my ($self, $condition) = @_;

	return $self->{node}->wait_until("a process with $condition is terminated",
		"SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity WHERE $condition ORDER BY random() LIMIT 1) p");
}

# The postmaster refuses connections from the moment that it has collected the process.
sub kill_process
{
	my ($self, $condition) = @_;
	my $node = $self->{node};
	my $pid;

	$node->wait_until("a process with $condition is killed", sub { ($pid = pick($node->pids($condition))) && kill 'KILL', $pid });
	$node->wait_until('it has gone', sub { !kill 0, $pid });
	return $node->wait_until_up;
}

sub stop_server
{
	my ($self, $mode) = @_;

	$self->{node}->stop($mode);
	return $self->{node}->start;
}

sub is_running
{
	my ($pid) = @_;

	return (eval { PostgreSQL::Test::Utils::slurp_file("/proc/$pid/status") } // '') =~ /^State:\s+[^ZX]/m;
}

# Its children must leave by themselves.  In a container nothing may collect the postmaster, whose
# lock files would then look live.
sub kill_server
{
	my ($self) = @_;
	my $node = $self->{node};
	my @locks = ($node->data_dir . '/postmaster.pid', $node->host . '/.s.PGSQL.' . $node->port . '.lock');
	my @pids = (PostgreSQL::Test::Utils::slurp_file($locks[0]) =~ /\A(\d+)/, $node->pids('true'));

	$node->kill9;
	$node->wait_until('all its processes have left', sub { !grep { is_running($_) } @pids });
	unlink @locks;
	return $node->wait_until('the server starts', sub { $node->start(fail_ok => 1) });
}

sub stop_pipeline
{
	my ($self) = @_;
	my $pipeline = pick(Dlt::Soak::Schema::continuous_pipelines());

	$self->{node}->sql("SELECT dlt.stop('$pipeline')");
	sleep rand 1;
	return $self->{node}->sql("SELECT dlt.start('$pipeline')");
}

sub interrupt_broker
{
	my ($self, $break, $mend) = @_;
	my $is_noticed = $self->{node}->log_watch(qr/<dlt worker> .*SQLSTATE 08/);

	$self->{kafka}->$break;
	$self->{node}->wait_until('a worker misses the broker', $is_noticed);
	$self->linger;
	return $self->{kafka}->$mend;
}

# A process may have left by now, so prlimit may fail.
sub limit_files
{
	my ($limit, @pids) = @_;

	PostgreSQL::Test::Utils::run_log([ 'prlimit', "--pid=$_", "--fsize=$limit:" ]) for @pids;
	return;
}

# Every write past the first megabyte of a file fails: of a table, an index or a temporary file.
sub fail_writes
{
	my ($self, $condition, $type) = @_;
	my $node = $self->{node};
	my $has_failed = $node->log_watch(qr/<$type> .*(File too large|SQLSTATE XX000)/);
	my %limited;

	$node->wait_until(
		"a $type fails to write",
		sub {
			limit_files($node->wal_segment_bytes, grep { !$limited{$_}++ } $node->pids($condition));
			return $has_failed->();
		});
	$self->linger;
	return limit_files('unlimited', grep { $limited{$_} } $node->pids('true'));
}

sub cancel_clients
{
	my ($self) = @_;
	my $node = $self->{node};
	my $is_cancelled = $node->log_watch(qr/<client backend> 57014 /);

	return $node->wait_until(
		'a statement is cancelled',
		sub {
			$node->sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE $BUSY_CLIENTS");
			return $is_cancelled->();
		});
}

sub lock_dataset
{
	my ($self) = @_;
	my $dataset = pick(qw(bronze.messages bronze.readings silver.orders silver.customers gold.revenue edge.feed));
	my $script = "BEGIN; LOCK $dataset; SELECT pg_sleep(2); COMMIT";

	return $self->{node}->wait_until("$dataset has been locked", sub { ($self->{node}->attempt($script))[0] == 0 });
}

1;
