# The peak memory of a refresh.

package Bench::Memory;

use strict;
use warnings FATAL => 'all';

use Bench qw(read_lines);
use Bench::Session;
use Exporter qw(import);
use List::Util qw(max sum);

our @EXPORT_OK = qw(peak_mb private_mb);

# RssAnon leaves out the shared buffers that the process has touched, which VmHWM would count.
sub private_mb
{
	my ($pid) = @_;
	my ($kb) = map { /^RssAnon:\s+(\d+)/ } read_lines("/proc/$pid/status");

	return $kb / 1024;
}

# The memory of a process and its children, of which any may end meanwhile.
sub family_mb
{
	my ($pid) = @_;
	my @children = map { split } read_lines("/proc/$pid/task/$pid/children");

	return sum(private_mb($pid), map { eval { private_mb($_) } // 0 } @children);
}

# A new backend for each refresh, with no parallel workers to hide memory in.
sub peak_mb
{
	my ($name, $method) = @_;
	my $session = Bench::Session->new;
	my $pid = $session->query('SET max_parallel_workers_per_gather = 0; SELECT pg_backend_pid()');
	my $peak = private_mb($pid);

	$session->refresh($name, $method, sub { $peak = max($peak, family_mb($pid)) });
	return $peak;
}

1;
