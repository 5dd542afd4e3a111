# A large batch of events into a type 1 target, against the MERGE that it replaces.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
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
	VACUUM ANALYZE later
	SQL

sub timed_ms
{
	my ($work) = @_;
	my $columns = 'id, name, city, credit';

	$db->query('CHECKPOINT');
	my $ms = elapsed_ms($work);

	must_agree($db, "SELECT $columns FROM run.target", "SELECT $columns FROM expected");
	$db->query('DROP SCHEMA run CASCADE');
	return $ms;
}

sub merge_ms
{
	$db->query(<<~"SQL");
		CREATE SCHEMA run;
		CREATE TABLE run.target AS SELECT $KEPT FROM first WHERE false;
		ALTER TABLE run.target ADD PRIMARY KEY (id);
		INSERT INTO run.target SELECT $KEPT FROM first;
		VACUUM ANALYZE run.target
		SQL
	return timed_ms(sub { $db->query(<<~"SQL") });
		MERGE INTO run.target t
		USING (SELECT DISTINCT ON (id) * FROM later ORDER BY id, changed_at DESC) e ON t.id = e.id
		WHEN MATCHED AND e.changed_at > t.changed_at AND e.op = 'D' THEN DELETE
		WHEN MATCHED AND e.changed_at > t.changed_at THEN
		    UPDATE SET name = e.name, city = e.city, credit = e.credit, changed_at = e.changed_at
		WHEN NOT MATCHED AND e.op <> 'D' THEN INSERT VALUES (e.id, e.name, e.city, e.credit, e.changed_at)
		SQL
}

sub refresh_ms
{
	my (%options) = @_;

	define_target($db, 'run', %options);
	load_target($db, 'run', 'TABLE first');
	$db->query('INSERT INTO run.events TABLE later');
	return timed_ms(sub { $db->refresh('run.target', 'apply_changes') });
}

heading(<<~"TEXT");
	$events events (5% deletes, 20% new keys) into $rows rows, as type 1.
	Baseline: MERGE over DISTINCT ON, from a table that holds just those events.
	TEXT

my $ms = interleave(
	merge => \&merge_ms,
	kept => sub { refresh_ms() },
	unkept => sub { refresh_ms(except_column_list => q{'{op,changed_at}'}) });

report(
	'the sequence is a kept column',
	samples => $ms->{kept},
	baseline => $ms->{merge},
	unit => 'ms',
	times_faster => 1.3);
report('it is not', samples => $ms->{unkept}, baseline => $ms->{merge}, unit => 'ms');
