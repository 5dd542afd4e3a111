# The peak memory of a continuous pipeline's workers, from topics to feed, as they catch up on ten
# days and on one.  Each is measured once, whatever ROUNDS is: ten days take minutes.

use strict;
use warnings FATAL => 'all';

use Bench::Day qw(@SPECIFIC @SHARED rewind check_feed);
use Bench::Memory qw(private_mb);
use Bench::Report qw(heading report);
use Carp qw(croak);
use List::Util qw(max sum0);
use Time::HiRes qw(usleep);

my @masters = (@SPECIFIC, @SHARED);
my $day = Bench::Day->new;
my $states = $day->with_feed(@masters);

sub has_caught_up
{
	my ($db) = @_;
	my $failure = $db->query('SELECT max(last_error) FROM dlt.datasets');

	croak "the pipeline failed: $failure" if $failure ne '';
	return $db->query('SELECT sum(lag) FROM dlt.kafka_offsets') == 0
	  && $db->query(q{SELECT pending_rows FROM dlt.datasets WHERE dataset = 'edge.feed'}) eq '0';
}

# The peaks of the largest worker and of all together.  A worker may leave at any moment.
sub peaks_mb
{
	my ($db, $days) = @_;
	my ($largest, $total) = (0, 0);

	rewind($db, @masters);
	$db->query('SET client_min_messages = error');
	$db->query(q{SELECT dlt.create_pipeline('edge', mode => 'continuous'); SELECT dlt.start('edge')});
	until (has_caught_up($db))
	{
		for (1 .. 100)
		{
			my @workers = split /\n/, $db->query(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'dlt worker'});
			my @sizes = map { eval { private_mb($_) } // 0 } @workers;

			$largest = max($largest, @sizes);
			$total = max($total, sum0(@sizes));
			usleep(10_000);
		}
	}
	$db->query(q{SELECT dlt.stop('edge')});
	check_feed($db, $days);
	return { largest => $largest, total => $total };
}

$day->produce(\@masters);
my $one = $states->in_copy('open', sub { peaks_mb(@_, 1) });

$day->produce(\@masters, 2, 10);
my $ten = $states->in_copy('open', sub { peaks_mb(@_, 10) });

heading("Workers' peak private memory for ten days' messages, against one day's");
report($_->[1], samples => [ $ten->{ $_->[0] } ], baseline => [ $one->{ $_->[0] } ], unit => 'MB', ratio_at_most => 1.2)
  for [ largest => 'the largest worker' ], [ total => 'all workers together' ];
$states->drop;
