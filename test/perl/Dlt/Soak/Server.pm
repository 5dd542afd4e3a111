# A server of the soak test: its settings, its processes, and what its log may say.
package Dlt::Soak::Server;

use strict;
use warnings;

use parent 'Dlt::Pipelines';

use Carp qw(croak);
use File::Basename qw(basename dirname);
use File::Spec;
use PostgreSQL::Test::Utils qw(slurp_file);

# Under a limit on the size of files that is no less than this, WAL can still be written.
sub wal_segment_bytes { return 1 << 20; }
sub max_events { return 3000; }

# What faults and contention explain, by SQLSTATE or by text.
my $EXPECTED = join '|',
  '^(08...|3D000|40001|40P01|55P03|57014|57P0[123]) ',
  'File too large', '^(XX000|42704|5[38]...) .* removed by a purge',
  'could not write block', 'postmaster exit',
  'pre-existing shared memory block', 'prepared transaction .* is busy',
  'no transaction in progress', 'terminating background worker', 'WARNING: .*quarantine',
  'neither "?primary_conninfo"? nor "?restore_command', 'WARNING: +edge.to_stores: .*topics',
  '^42704 shop_\d\S+ topic .* does not exist';

sub init_cluster
{
	my ($self, @options) = @_;

	return $self->SUPER::init_cluster(@options, '--wal-segsize=1');
}

# With few buffers, any read may have to write a page, and so fail.  The collector logs for
# processes that cannot write, and dynamic shared memory is reserved since a segment is a file too.
sub launch_for_soak
{
	my ($class, $name) = @_;
	my $self = $class->create($name, <<~'CONF', 'dlt.max_events = ' . max_events());
		shared_preload_libraries = 'dlt'
		restart_after_crash = on
		wal_level = replica
		max_wal_senders = 2
		max_wal_size = 64MB
		min_wal_size = 32MB
		shared_buffers = 8MB
		min_dynamic_shared_memory = 16MB
		work_mem = 1MB
		max_worker_processes = 20
		max_prepared_transactions = 4
		autovacuum_naptime = 5s
		jit = off
		logging_collector = on
		log_rotation_age = 0
		log_rotation_size = 0
		log_checkpoints = off
		log_line_prefix = '%m [%p] <%b> %e '
		dlt.kafka_timeout = 3s
		CONF
	my $log = File::Spec->rel2abs($self->logfile);

	$self->append_conf('postgresql.conf', sprintf "log_directory = '%s'\nlog_filename = '%s'", dirname($log), basename($log));
	$self->start;
	$self->sql('CREATE EXTENSION dlt');
	return $self;
}

# The ids of its processes that meet a condition on pg_stat_activity.
sub pids
{
	my ($self, $condition) = @_;

	return split /\n/, $self->sql("SELECT pid FROM pg_stat_activity WHERE $condition ORDER BY pid");
}

sub wait_until_up
{
	my ($self) = @_;

	return $self->wait_until('the server is up', sub { ($self->attempt('SELECT'))[0] == 0 });
}

sub wait_for_progress
{
	my ($self) = @_;
	my $latest = $self->sql('SELECT max(event_id) FROM dlt.event_log');

	return $self->wait_until('the pipelines are at work', <<~"SQL");
		SELECT count(DISTINCT dataset) = 3 FROM dlt.event_log
		WHERE event_id > $latest AND event = 'refreshed' AND dataset IN ('bronze.messages', 'silver.orders', 'gold.branches')
		SQL
}

# A function that tells whether the log has come to match a pattern.
sub log_watch
{
	my ($self, $pattern) = @_;
	my $offset = -s $self->logfile;

	return sub { slurp_file($self->logfile, $offset) =~ $pattern };
}

# Die if the server's log or the event log has a complaint that no fault explains.  Of a worker's
# failure the first has only the SQLSTATE, and a write that is refused shares XX000 with bugs.
sub check_log
{
	my ($self) = @_;
	my $text = slurp_file($self->logfile, $self->{dlt_checked} // 0) =~ s/[^\n]+\z//r;
	my @complaints = $text =~ /> (\w{5} (?:WARNING|ERROR|FATAL|PANIC): .*)/g;
	my @failures = split /\n/, $self->sql(<<~'SQL');
		SELECT DISTINCT concat_ws(' ', details ->> 'sqlstate', dataset, message) FROM dlt.event_log WHERE level = 'error'
		SQL
	my @unexpected = grep { !/$EXPECTED/ } @complaints, @failures;

	$self->{dlt_checked} += length $text;
	push @unexpected, grep { !/shop_\d.* 42704/ } $text =~ /(could not refresh .* SQLSTATE (?!08|40|XX000).*)/g;
	push @unexpected, $text =~ /(.*terminated by signal (?!9:).*)/g;
	croak join "\n", 'the server has logged:', splice(@unexpected, 0, 10), '' if @unexpected;
	return;
}

sub situation
{
	my ($self) = @_;
	my (undef, $output, $messages) = $self->attempt(<<~'SQL');
		SELECT pid, backend_type, state, wait_event, pg_blocking_pids(pid), left(query, 80)
		FROM pg_stat_activity WHERE datname IS NOT NULL;
		SELECT dataset, state, pending_rows, last_error FROM dlt.datasets WHERE state <> 'fresh';
		SELECT update_id, pipeline, state, error FROM dlt.updates WHERE state IN ('queued', 'running');
		SQL

	return "$output\n$messages";
}

1;
