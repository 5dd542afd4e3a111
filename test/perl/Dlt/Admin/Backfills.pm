# Backfills and seeds, of tables that are made for the occasion on the busy sources.
package Dlt::Admin::Backfills;

use strict;
use warnings;

use Carp qw(croak);

sub must_equal
{
	my ($db, $table, $query) = @_;
	my @rows = $db->query("(TABLE $table EXCEPT ALL ($query)) UNION ALL (($query) EXCEPT ALL TABLE $table)");

	croak "$table differs from $query in @rows" if @rows;
	return;
}

# Each backfill mends a part, while the writers go on.
sub backfill
{
	my ($db) = @_;
	my $define = sub { "SELECT FROM dlt.create_streaming_table('{attic.mended}', 'SELECT id, $_[0] AS mark FROM STREAM({app.events})')" };

	$db->run($define->(1), "SELECT FROM dlt.create_streaming_table('{attic.below}', 'SELECT -id AS n, mark FROM STREAM({attic.mended})')");
	$db->run("SELECT FROM dlt.refresh('{attic.below}')");
	$db->run($define->(2));
	for my $condition ('id % 2 = 0', '(id % 2 = 0) IS NOT TRUE')
	{
		$db->change_sources;
		$db->run("SELECT FROM dlt.backfill('{attic.mended}', '$condition')");
	}
	$db->pause;
	$db->run("SELECT FROM dlt.refresh('{attic.below}')");
	must_equal($db, '{attic.below}', 'SELECT -id, 2 FROM {app.events}');
	$db->run("SELECT FROM dlt.drop('{attic.mended}', cascade => true)");
	return;
}

# A mirror whose keys have nulls gets a seed.
sub seed
{
	my ($db) = @_;
	my $columns = 'id, nullif(id % 2, 0) AS odd, grp';
	my $past = 'SELECT -1000 AS id, NULL::int AS odd, 1 AS grp';

	$db->run("SELECT FROM dlt.apply_changes('{attic.seeded}', 'SELECT $columns FROM CHANGES({app.customers})', ARRAY['id', 'odd'])");
	$db->run("SELECT FROM dlt.refresh('{attic.seeded}')");
	$db->run("SELECT FROM dlt.apply_changes('{attic.seeded}', '$past', ARRAY['id', 'odd'], once => true)");
	$db->change_sources;
	$db->pause;
	$db->run("SELECT FROM dlt.refresh('{attic.seeded}')");
	must_equal($db, '{attic.seeded}', "SELECT $columns FROM {app.customers} UNION ALL $past");
	$db->run("SELECT FROM dlt.drop('{attic.seeded}')");
	return;
}

sub operations
{
	return ('backfill' => \&backfill, 'seed beside a mirror' => \&seed);
}

1;
