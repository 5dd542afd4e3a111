# Operations in which datasets take in new columns.  The datasets are made for the occasion, on a
# source that the writers keep busy, so the source itself is their model.
package Dlt::Admin::NewColumns;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Random qw(pick);
use Dlt::Sql qw(literal);

sub expect_equal
{
	my ($db, $one, $other) = @_;
	my @rows = $db->query("SELECT count(*) FROM (($one EXCEPT ALL $other) UNION ALL ($other EXCEPT ALL $one)) d");

	croak "$one differs from $other in $rows[-1] rows" if $rows[-1] != 0;
	return;
}

# A mirror and a history of that mirror both take in a column, with changes waiting.
sub mirror_chain
{
	my ($db) = @_;
	my $source = pick(qw(app.customers app.orders app.prices));
	my ($mirror, $history) = map { '{attic}.' . $db->new_name($_) } qw(mirror history);
	my $column = $db->new_name('gained');
	my $options = q{keys => ARRAY['id'], new_columns => 'add'};

	$db->run(
		"SELECT FROM dlt.apply_changes('$mirror', 'CHANGES({$source})', $options)",
		"SELECT FROM dlt.apply_changes('$history', 'CHANGES($mirror)', $options, stored_as_scd_type => 2)");
	$db->run("SELECT FROM dlt.refresh('$history')");
	$db->change_sources($source);
	$db->run("ALTER TABLE {$source} ADD $column int " . pick('', 'DEFAULT 7', 'DEFAULT random() * 9'));
	$db->change_sources($source);
	$db->pause;
	$db->run("SELECT FROM dlt.refresh('$history')");
	expect_equal($db, "SELECT id, note, $column FROM {$source}", "SELECT id, note, $column FROM $_")
	  for $mirror, "$history WHERE __end_at IS NULL";
	return $db->run("SELECT FROM dlt.drop('$mirror', cascade => true)", "ALTER TABLE {$source} DROP $column");
}

# A view that is given a column has its values before any refresh.
sub filled_view
{
	my ($db) = @_;
	my $view = '{attic}.' . $db->new_name('filled');
	my @queries = map { "SELECT $_ FROM {app.orders}" } 'id', 'id, note';

	$db->run("SELECT FROM dlt.create_materialized_view('$view', " . literal($queries[0]) . ')');
	$db->run("SELECT FROM dlt.refresh('$view')");
	$db->change_sources('app.orders');
	$db->pause;
	$db->run("SELECT FROM dlt.create_materialized_view('$view', " . literal($queries[1]) . ')');
	expect_equal($db, $queries[1], "TABLE $view");
	return $db->run("SELECT FROM dlt.drop('$view')");
}

sub operations
{
	return ('new columns pass down a chain of mirrors' => \&mirror_chain, 'new column of a view is filled at once' => \&filled_view);
}

1;
