# What a continuous pipeline costs while nothing changes.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled read_lines);
use Bench::Continuous qw(start_pipeline stop_pipeline);
use Bench::Report qw(heading verdict);
use Bench::Session;
use List::Util qw(sum);

my $seconds = scaled(20_000) / 1000;
my $db = Bench::Session->new;

sub processor_seconds
{
	my (@pids) = @_;

	return sum(map { (read_lines("/proc/$_/schedstat"))[0] =~ /^(\d+)/ } @pids) / 1e9;
}

start_pipeline($db);

# By then spare workers have left, and the server has logged its snapshot of running transactions,
# which can follow the last write by 25 s.
$db->query("SELECT pg_sleep(greatest(2 * $seconds, 4))");

my @pids = split /\n/, $db->query(q{SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'dlt%'});
my $position = $db->query('SELECT pg_current_wal_insert_lsn()');
my $used = processor_seconds(@pids);

$db->query("SELECT pg_sleep($seconds)");
my $percent = 100 * (processor_seconds(@pids) - $used) / $seconds;
my $bytes = $db->query("SELECT pg_current_wal_insert_lsn() - '$position'");

heading("A continuous pipeline of three layers, with nothing to do for $seconds s.\n");
verdict('share of a core, for its ' . @pids . ' processes', sprintf('%.3f%%', $percent), 'under 0.5%', $percent < 0.5);
verdict('WAL of the whole server', "$bytes B", 'none', $bytes == 0);
stop_pipeline($db);
