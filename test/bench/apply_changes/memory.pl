# Whether the memory of apply_changes grows with the number of events.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled);
use Bench::Events qw(first_events later_events key_events define_target load_target must_agree
  must_follow_events $KEPT);
use Bench::Memory qw(peak_mb);
use Bench::Report qw(heading report);
use Bench::Session;

my ($rows, $few, $many) = map { scaled($_) } 1_000_000, 500_000, 5_000_000;
my $db = Bench::Session->new;

# The keys whose rows are checked, the first among them.
my $SAMPLE = 'id % 100 = 1';

# For preparing and checking; peak_mb has a session of its own.
$db->query(q{SET work_mem = '512MB'});

sub events_mb
{
	my ($type, $keys, $events) = @_;

	define_target($db, 'run', stored_as_scd_type => $type);
	load_target($db, 'run', first_events($keys));
	$db->query("INSERT INTO run.events $events");
	my $mb = peak_mb('run.target', 'apply_changes');

	must_follow_events($db, 'run', $type, $SAMPLE);
	$db->query('DROP SCHEMA run CASCADE; CHECKPOINT');
	return $mb;
}

# The first snapshot has a fifth of the keys.  The second changes those, and adds the rest.
sub snapshot_mb
{
	my ($count) = @_;

	$db->query(<<~"SQL");
		CREATE SCHEMA run;
		CREATE TABLE run.present AS SELECT $KEPT FROM (@{[ first_events(int($count / 5)) ]}) e;
		SELECT dlt.apply_changes_from_snapshot('run.target', 'run.present', '{id}', stored_as_scd_type => 2);
		SELECT dlt.refresh('run.target');
		TRUNCATE run.present;
		INSERT INTO run.present SELECT id, name, city, credit + 1, changed_at FROM (@{[ first_events($count) ]}) e;
		ANALYZE run.present, run.target
		SQL
	my $mb = peak_mb('run.target', 'apply_changes');

	must_agree($db, "a snapshot of $count rows", "SELECT $KEPT FROM $_ AND $SAMPLE")
	  for 'run.present WHERE true', 'run.target WHERE __end_at IS NULL';
	$db->query('DROP SCHEMA run CASCADE; CHECKPOINT');
	return $mb;
}

heading(<<~"TEXT");
	Peak private memory of the backend that applies $many events to $rows rows, or to one.
	Baseline: the same for $few events.
	TEXT

for my $variant (
	[ 'type 1', sub { events_mb(1, $rows, later_events($rows, @_)) } ],
	[ 'type 2', sub { events_mb(2, $rows, later_events($rows, @_)) } ],
	[ 'type 1, all events on one key', sub { events_mb(1, 1, key_events(1, @_)) } ],
	[ 'type 2, all events on one key', sub { events_mb(2, 1, key_events(1, @_)) } ],
	[ 'a snapshot of as many rows', \&snapshot_mb ])
{
	my ($label, $measure) = @$variant;

	report(
		$label,
		baseline => [ $measure->($few) ],
		samples => [ $measure->($many) ],
		unit => 'MB',
		ratio_at_most => 1.2);
}
