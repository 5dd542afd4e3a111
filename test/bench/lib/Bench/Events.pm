# Change events about customers, for the benchmarks of apply_changes.

package Bench::Events;

use strict;
use warnings FATAL => 'all';
use feature qw(state);

use Carp qw(croak);
use Exporter qw(import);

our @EXPORT_OK = qw(first_events later_events sparse_events key_events define_target load_target
  last_rows must_agree must_follow_events $KEPT);

# An event has these columns, and then op.
our $KEPT = 'id, name, city, credit, changed_at';

sub event_columns
{
	my ($time) = @_;

	return <<~"SQL";
		id, 'Customer ' || id AS name, 'City ' || (id + $time) % 997 AS city,
		($time % 9973 * 0.25)::numeric(10, 2) AS credit,
		timestamp '2024-01-01' + $time * interval '1 second' AS changed_at
		SQL
}

# A query for one insert of each of so many keys.
sub first_events
{
	my ($keys) = @_;

	return "SELECT @{[ event_columns(0) ]}, 'I' AS op FROM generate_series(1::bigint, $keys) id";
}

# A query for so many events in no order, always the same for one batch: 20% insert new keys, 5%
# delete keys drawn at random from those above, and the rest update such keys.
sub later_events
{
	my ($keys, $count, $batch) = @_;
	my $first = ($batch // 0) * $count + 1;

	return <<~"SQL";
		SELECT @{[ event_columns('i') ]}, op
		FROM generate_series(${first}::bigint, $first + $count - 1) i,
		     LATERAL (SELECT CASE WHEN i % 5 = 0 THEN 'I' WHEN i % 20 = 1 THEN 'D' ELSE 'U' END) o (op),
		     LATERAL (SELECT CASE op WHEN 'I' THEN $keys + i / 5
		                     ELSE 1 + abs(hashint8extended(i, 1)) % $keys END) k (id)
		ORDER BY hashint8extended(i, 2)
		SQL
}

# The events of a query, but each update gives only its city or only its credit.
sub sparse_events
{
	my ($events) = @_;

	return <<~"SQL";
		SELECT id, CASE op WHEN 'I' THEN name END AS name,
		       CASE WHEN op = 'I' OR op = 'U' AND is_move THEN city END AS city,
		       CASE WHEN op = 'I' OR op = 'U' AND NOT is_move THEN credit END::numeric(10, 2) AS credit,
		       changed_at, op
		FROM ($events) e, LATERAL (SELECT timestamp_hash(changed_at) % 2 = 0) m (is_move)
		SQL
}

# A query for updates of the first key, in no order, at the seconds $from, $from + $step, ... $to.
sub key_events
{
	my ($from, $to, $step) = @_;

	return <<~"SQL";
		SELECT @{[ event_columns('i') ]}, 'U' AS op
		FROM generate_series(${from}::bigint, $to, @{[ $step // 1 ]}) i, (VALUES (1::bigint)) k (id)
		ORDER BY hashint8extended(i, 2)
		SQL
}

# Make the schema, with a table "events" and a dataset "target".  Options are SQL, by name.
sub define_target
{
	my ($db, $schema, %options) = @_;
	my %all = (
		sequence_by => q{'changed_at'},
		apply_as_deletes => q{$$op = 'D'$$},
		except_column_list => q{'{op}'},
		%options);

	$db->query(<<~"SQL");
		CREATE SCHEMA $schema;
		CREATE TABLE $schema.events AS @{[ first_events(0) ]};
		SELECT dlt.apply_changes('$schema.target', '$schema.events', '{id}',
		    @{[ join ', ', map { "$_ => $all{$_}" } sort keys %all ]})
		SQL
	return;
}

# Apply the events of a query, and leave the target and our own tables as autovacuum would.
sub load_target
{
	my ($db, $schema, $events) = @_;

	$db->query("INSERT INTO $schema.events $events");
	$db->refresh("$schema.target", 'apply_changes');
	my $internal = $db->query(<<~'SQL');
		SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
		WHERE relnamespace = 'dlt_internal'::regnamespace AND relkind = 'r'
		SQL

	$db->query("VACUUM ANALYZE $schema.target, $internal");
	return;
}

# A query for the rows that the events of a query leave.
sub last_rows
{
	my ($events) = @_;

	return <<~"SQL";
		SELECT $KEPT FROM (SELECT DISTINCT ON (id) * FROM ($events) e ORDER BY id, changed_at DESC) l
		WHERE op <> 'D'
		SQL
}

# The same for the versions.  Each event here differs from the one before it, so starts a version.
sub all_versions
{
	my ($events) = @_;

	return <<~"SQL";
		SELECT $KEPT, changed_at AS start_at, end_at
		FROM (SELECT *, lead(changed_at) OVER (PARTITION BY id ORDER BY changed_at) AS end_at FROM ($events) e) v
		WHERE op <> 'D'
		SQL
}

sub digest
{
	my ($db, $query) = @_;
	return $db->query("SELECT count(*), sum(hash_record_extended(r, 0)) FROM ($query) r");
}

# All queries that are given under one name must have the same rows, in whatever database.
sub must_agree
{
	my ($db, $name, $query) = @_;
	state %digests;
	my $digest = digest($db, $query);

	croak "the variants disagree on $name" if $digest ne ($digests{$name} //= $digest);
	return;
}

# The schema's target must hold what its events say, for the keys that meet a condition.
sub must_follow_events
{
	my ($db, $schema, $type, $condition) = @_;
	my $events = "SELECT * FROM $schema.events WHERE $condition";

	croak "$schema.target has wrong rows"
	  if digest($db, "SELECT * FROM $schema.target WHERE $condition") ne
	  digest($db, $type == 1 ? last_rows($events) : all_versions($events));
	return;
}

1;
