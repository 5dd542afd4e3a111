# Whether the processes of a continuous pipeline grow with the batches that they have run.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled);
use Bench::Continuous qw(start_pipeline stop_pipeline);
use Bench::Memory qw(private_mb);
use Bench::Report qw(heading report);
use Bench::Session;

my ($few, $many) = map { scaled($_) } 1_000, 100_000;
my $db = Bench::Session->new;

# Each batch adds one event.
sub write_until
{
	my ($batches) = @_;

	$db->query('INSERT INTO orders DEFAULT VALUES; SELECT pg_sleep(0.001);' x 20 . 'SELECT')
	  while $db->query('SELECT last_value FROM dlt_internal.event_id') < $batches;
	return;
}

$db->query("ALTER DATABASE $ENV{PGDATABASE} SET synchronous_commit = off; SET synchronous_commit = off");
$db->query(q{SELECT dlt.create_pipeline('live', max_workers => 1)});
start_pipeline($db);
write_until($few);

my %pids = split /[|\n]/, $db->query(q{SELECT backend_type, pid FROM pg_stat_activity WHERE backend_type LIKE 'dlt%'});
my %early = map { $_ => private_mb($pids{$_}) } keys %pids;

write_until($many);
heading("Private memory after $many batches on one worker.\nBaseline: after $few.\n");
report($_, samples => [ private_mb($pids{$_}) ], baseline => [ $early{$_} ], unit => 'MB', ratio_at_most => 1.1)
  for sort keys %pids;
stop_pipeline($db);
