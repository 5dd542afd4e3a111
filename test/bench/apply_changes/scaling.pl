# Whether the time for a few events grows with the target, or with a key's history.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Events qw(first_events later_events key_events define_target load_target must_follow_events);
use Bench::Report qw(heading report);
use Bench::Session;

my ($small, $large, $versions) = map { scaled($_) } 1_000_000, 10_000_000, 100_000;
my $events = 1000;
my $db = Bench::Session->new;

sub refresh_ms
{
	my ($schema, $query) = @_;

	$db->query("INSERT INTO $schema.events $query; CHECKPOINT");
	return elapsed_ms(sub { $db->refresh("$schema.target", 'apply_changes') });
}

# Build a target, and return a function that times another batch into it.
sub target_of_rows
{
	my ($schema, $type, $rows) = @_;
	my $batch = 0;

	define_target($db, $schema, stored_as_scd_type => $type);
	load_target($db, $schema, first_events($rows));
	return sub { refresh_ms($schema, later_events($rows, $events, $batch++)) };
}

# The same for one key, which gets one event: after so many of its versions.
sub target_of_versions
{
	my ($schema, $count, $after) = @_;
	my $step = $ENV{ROUNDS} + 2;    # leaves a second for each round's event
	my $second = $after * $step;

	define_target($db, $schema, stored_as_scd_type => 2);
	load_target($db, $schema, key_events($step, $count * $step, $step));
	return sub { $second++; refresh_ms($schema, key_events($second, $second)) };
}

sub compare
{
	my ($label, $type, $measure_small, $measure_large, @target) = @_;

	# Building the large target has pushed the small one out of shared buffers.
	$db->query(<<~'SQL');
		CREATE EXTENSION IF NOT EXISTS pg_prewarm;
		SELECT pg_prewarm(r) FROM unnest('{large.target_pkey, small.target, small.target_pkey}'::regclass[]) r
		SQL
	my $ms = interleave(small => $measure_small, large => $measure_large);

	for my $schema (qw(small large))
	{
		$db->query(<<~"SQL");
			CREATE TABLE $schema.touched AS
			SELECT DISTINCT id FROM $schema.events WHERE changed_at > '2024-01-01';
			ANALYZE $schema.touched
			SQL
		must_follow_events($db, $schema, $type, "id IN (TABLE $schema.touched)");
	}
	report($label, samples => $ms->{large}, baseline => $ms->{small}, unit => 'ms', @target);
	$db->query('DROP SCHEMA small, large CASCADE');
	return;
}

heading("$events events into $large rows.\nBaseline: the same into $small.\n");
compare(
	"type $_", $_,
	target_of_rows('small', $_, $small),
	target_of_rows('large', $_, $large),
	ratio_at_most => 1.5) for 1, 2;

heading("One event for a key with $versions versions.\nBaseline: the same with 10.\n");
compare(
	'the newest', 2,
	target_of_versions('small', 10, 10),
	target_of_versions('large', $versions, $versions));
compare(
	'a late one, in the middle', 2,
	target_of_versions('small', 10, 5),
	target_of_versions('large', $versions, int($versions / 2)));
