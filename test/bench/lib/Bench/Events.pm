# Change events about customers, for the benchmarks of apply_changes.

package Bench::Events;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter qw(import);

our @EXPORT_OK = qw(first_events later_events define_target load_target must_agree $KEPT);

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

# Apply the events of a query, and leave the target as autovacuum would.
sub load_target
{
	my ($db, $schema, $events) = @_;

	$db->query("INSERT INTO $schema.events $events");
	$db->refresh("$schema.target", 'apply_changes');
	$db->query("VACUUM ANALYZE $schema.target");
	return;
}

# Two queries must give the same rows.
sub must_agree
{
	my ($db, $ours, $theirs) = @_;
	my @digests =
	  map { $db->query("SELECT count(*), sum(hashtextextended(r::text, 0)) FROM ($_) r") } $ours,
	  $theirs;

	croak "different rows from $ours and $theirs" if $digests[0] ne $digests[1];
	return;
}

1;
