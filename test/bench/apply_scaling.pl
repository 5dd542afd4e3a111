# Whether the time for a few events grows with the target, or with a key's history.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Events qw(first_events later_events define_target load_target);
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

# The same for one key, which gets an event at each end of its history.
sub target_of_versions
{
	my ($schema, $count) = @_;
	my $columns = q{1, 'Customer', 'City ' || i, 0, timestamp '2024-01-01' + i * interval '1 second', 'U'};
	my $batch = 0;

	define_target($db, $schema, stored_as_scd_type => 2);
	load_target($db, $schema, "SELECT $columns FROM generate_series(1, $count) i");
	return sub {
		my $fraction = 1 / (++$batch + 1);

		return refresh_ms($schema,
			"SELECT $columns FROM (VALUES (1 + $fraction), ($count + $batch)) v (i)");
	};
}

sub compare
{
	my ($label, $measure_small, $measure_large, @target) = @_;
	my $ms = interleave(small => $measure_small, large => $measure_large);

	report($label, samples => $ms->{large}, baseline => $ms->{small}, unit => 'ms', @target);
	$db->query('DROP SCHEMA small, large CASCADE');
	return;
}

heading("$events events into $large rows.\nBaseline: the same into $small.\n");
compare(
	"type $_",
	target_of_rows('small', $_, $small),
	target_of_rows('large', $_, $large),
	ratio_at_most => 1.5) for 1, 2;

heading("A late and a new event for a key with $versions versions.\nBaseline: the same with 10.\n");
compare('type 2', target_of_versions('small', 10), target_of_versions('large', $versions));
