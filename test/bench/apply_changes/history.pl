# A large batch of events into a type 2 target, against dbt snapshot.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Dbt qw(dbt_run);
use Bench::Events
  qw(first_events later_events define_target load_target last_rows must_agree must_follow_events $KEPT);
use Bench::Report qw(heading report);
use Bench::States;
use List::Util qw(min);

# dbt takes too long for more.
local $ENV{ROUNDS} = min($ENV{ROUNDS}, 3);

my ($rows, $events) = (scaled(1_000_000), scaled(500_000));
my ($first, $later) = (first_events($rows), later_events($rows, $events));
my $dbt_version;

sub build_events
{
	my ($db) = @_;

	define_target($db, 'run', stored_as_scd_type => 2);
	load_target($db, 'run', $first);
	$db->query("INSERT INTO run.events $later");
	return;
}

# Call $take on the table "present" as the first events leave it, then bring that up to date.
sub build_snapshots
{
	my ($db, $take) = @_;

	$db->query("CREATE TABLE present AS SELECT $KEPT FROM ($first) e");
	$take->();
	$db->query(<<~"SQL");
		TRUNCATE present;
		INSERT INTO present @{[ last_rows("($first) UNION ALL ($later)") ]};
		ALTER TABLE present ADD PRIMARY KEY (id)
		SQL
	return;
}

sub build_snapshot
{
	my ($db) = @_;

	return build_snapshots($db, sub { $db->query(<<~'SQL') });
		SELECT dlt.apply_changes_from_snapshot('run.target', 'present', '{id}', stored_as_scd_type => 2);
		SELECT dlt.refresh('run.target')
		SQL
}

sub build_dbt
{
	my ($db) = @_;
	return build_snapshots($db, sub { $dbt_version = dbt_run('versions', 'snapshot')->{version} });
}

sub refresh_ms
{
	my ($db) = @_;
	my $ms = elapsed_ms(sub { $db->refresh('run.target', 'apply_changes') });

	must_agree($db, 'the current rows', "SELECT $KEPT FROM run.target WHERE __end_at IS NULL");
	return $ms;
}

# A snapshot sees only each key's last event, so the past versions are checked against the events.
sub events_ms
{
	my ($db) = @_;
	my $ms = refresh_ms($db);

	must_follow_events($db, 'run', 2, 'id % 10 = 1');
	return $ms;
}

sub dbt_ms
{
	my ($db) = @_;
	my $run = dbt_run('versions', 'snapshot');

	must_agree($db, 'the current rows', "SELECT $KEPT FROM dbt.versions WHERE dbt_valid_to IS NULL");
	return $run->{models_ms};
}

my $states =
  Bench::States->new(dbt => \&build_dbt, events => \&build_events, snapshot => \&build_snapshot);

heading(<<~"TEXT");
	$events events (5% deletes, 20% new keys) into $rows rows, as type 2, with ROUNDS=$ENV{ROUNDS}.
	Baseline: dbt snapshot ($dbt_version) of the table that they leave, as dbt times it, so without its start-up.
	TEXT

my $ms = interleave(
	dbt => sub { $states->in_copy('dbt', \&dbt_ms) },
	events => sub { $states->in_copy('events', \&events_ms) },
	snapshot => sub { $states->in_copy('snapshot', \&refresh_ms) });

$states->drop;
report(
	'apply_changes',
	samples => $ms->{events},
	baseline => $ms->{dbt},
	unit => 'ms',
	times_faster => 2);
report(
	'apply_changes_from_snapshot',
	samples => $ms->{snapshot},
	baseline => $ms->{dbt},
	unit => 'ms');
