# Whether the memory of apply_changes grows with the number of events.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled);
use Bench::Events qw(first_events later_events define_target load_target);
use Bench::Memory qw(peak_mb);
use Bench::Report qw(heading report);
use Bench::Session;

my ($rows, $few, $many) = map { scaled($_) } 1_000_000, 500_000, 5_000_000;
my $db = Bench::Session->new;

sub finish_mb
{
	my $mb = peak_mb('run.target', 'apply_changes');

	$db->query('DROP SCHEMA run CASCADE; CHECKPOINT');
	return $mb;
}

sub events_mb
{
	my ($keys, $count, %options) = @_;

	define_target($db, 'run', %options);
	load_target($db, 'run', first_events($keys));
	$db->query('INSERT INTO run.events ' . later_events($keys, $count));
	return finish_mb();
}

sub snapshot_mb
{
	my ($count) = @_;

	$db->query(<<~"SQL");
		CREATE SCHEMA run;
		CREATE TABLE run.present AS @{[ first_events($count) ]};
		SELECT dlt.apply_changes_from_snapshot('run.target', 'run.present', '{id}', stored_as_scd_type => 2)
		SQL
	return finish_mb();
}

heading(<<~"TEXT");
	Peak private memory of the backend that applies $many events to $rows rows, or to one.
	Baseline: the same for $few events.
	TEXT

for my $variant (
	[ 'type 1', sub { events_mb($rows, @_) } ],
	[ 'type 2', sub { events_mb($rows, @_, stored_as_scd_type => 2) } ],
	[ 'type 1, all updates on one key', sub { events_mb(1, @_) } ],
	[ 'type 2, all updates on one key', sub { events_mb(1, @_, stored_as_scd_type => 2) } ],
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
