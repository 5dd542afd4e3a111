# A large batch of events into a type 2 target, against dbt snapshot.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Dbt qw(dbt_run);
use Bench::Events qw(first_events later_events define_target load_target must_agree $KEPT);
use Bench::Report qw(heading report);
use Bench::Session;

my ($rows, $events) = (scaled(1_000_000), scaled(500_000));
my $db = Bench::Session->new;

$db->query(<<~"SQL");
	CREATE TABLE first AS @{[ first_events($rows) ]};
	CREATE TABLE later AS @{[ later_events($rows, $events) ]};
	CREATE TABLE expected AS
	SELECT $KEPT FROM (
	    SELECT DISTINCT ON (id) * FROM (TABLE first UNION ALL TABLE later) e ORDER BY id, changed_at DESC) l
	WHERE op <> 'D';
	CREATE TABLE present (LIKE expected, PRIMARY KEY (id))
	SQL

sub set_present
{
	my ($table) = @_;

	$db->query("TRUNCATE present; INSERT INTO present SELECT $KEPT FROM $table; VACUUM ANALYZE present");
	return;
}

sub refresh_ms
{
	$db->query('CHECKPOINT');
	my $ms = elapsed_ms(sub { $db->refresh('run.target', 'apply_changes') });

	must_agree($db, "SELECT $KEPT FROM run.target WHERE __end_at IS NULL", 'TABLE expected');
	$db->query('DROP SCHEMA run CASCADE');
	return $ms;
}

sub events_ms
{
	define_target($db, 'run', stored_as_scd_type => 2);
	load_target($db, 'run', 'TABLE first');
	$db->query('INSERT INTO run.events TABLE later');
	return refresh_ms();
}

sub snapshot_ms
{
	set_present('first');
	$db->query(<<~'SQL');
		SELECT dlt.apply_changes_from_snapshot('run.target', 'present', '{id}', stored_as_scd_type => 2);
		SELECT dlt.refresh('run.target');
		VACUUM ANALYZE run.target
		SQL
	set_present('expected');
	return refresh_ms();
}

sub dbt_ms
{
	set_present('first');
	dbt_run('versions', 'snapshot');
	$db->query('VACUUM ANALYZE dbt.versions');
	set_present('expected');
	$db->query('CHECKPOINT');
	my $run = dbt_run('versions', 'snapshot');

	must_agree($db, "SELECT $KEPT FROM dbt.versions WHERE dbt_valid_to IS NULL", 'TABLE expected');
	$db->query('DROP SCHEMA dbt CASCADE');
	return $run->{models_ms};
}

heading(<<~"TEXT");
	$events events (5% deletes, 20% new keys) into $rows rows, as type 2.
	Baseline: dbt snapshot of the table that they leave, as dbt times it, so without its start-up.
	TEXT

my $ms = interleave(dbt => \&dbt_ms, events => \&events_ms, snapshot => \&snapshot_ms);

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
