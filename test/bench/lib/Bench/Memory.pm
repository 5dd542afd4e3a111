# The peak memory of a refresh.

package Bench::Memory;

use strict;
use warnings FATAL => 'all';

use Bench qw(read_lines);
use Bench::Session;
use Exporter qw(import);
use List::Util qw(max);

our @EXPORT_OK = qw(peak_mb private_mb);

# RssAnon leaves out the shared buffers that the process has touched, which VmHWM would count.
sub private_mb
{
	my ($pid) = @_;
	my ($kb) = map { /^RssAnon:\s+(\d+)/ } read_lines("/proc/$pid/status");

	return $kb / 1024;
}

# A new backend for each refresh, with no parallel workers to hide memory in.
sub peak_mb
{
	my ($name, $method) = @_;
	my $session = Bench::Session->new;
	my $pid = $session->query('SET max_parallel_workers_per_gather = 0; SELECT pg_backend_pid()');
	my $peak = private_mb($pid);

	$session->refresh($name, $method, sub { $peak = max($peak, private_mb($pid)) });
	return $peak;
}

1;
