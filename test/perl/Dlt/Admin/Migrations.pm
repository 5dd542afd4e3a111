# Operations that retype and rename columns, as an application's migrations do.
package Dlt::Admin::Migrations;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Admin::NewColumns;
use Dlt::Admin::Pipeline;
use Dlt::Admin::Schema;
use Dlt::Random qw(pick);

# The application's own view of the source is in the server's way, so it is made anew.
sub alter
{
	my ($db, $source, $commands) = @_;

	$db->run('DROP VIEW ' . Dlt::Admin::Pipeline::door($source), "ALTER TABLE {$source} $commands", Dlt::Admin::Schema::open_source($source));
	return $db->change_sources($source);
}

# Each source ends with the types that it had, which the other operations rely on.  app.orders is
# left out, since a plain view that a dataset reads is in the way there.
sub retype_sources
{
	my ($db) = @_;

	for my $source (grep { $_ ne 'app.orders' } Dlt::Admin::Pipeline::sources())
	{
		my $type = pick('bigint', 'numeric(12)');

		alter($db, $source, "ALTER {$source.amount} TYPE $type USING {$source.amount}::$type, ALTER note TYPE varchar(200)");
		alter($db, $source, 'ALTER note TYPE varchar(300)');
		alter($db, $source, "ALTER {$source.amount} TYPE int, ALTER note TYPE text");
	}
	return;
}

# A history loses a column that it names.  It is defined again while changes wait, and then altered.
sub cannot_follow
{
	my ($db) = @_;
	my $source = pick(qw(app.customers app.orders app.prices));
	my $history = '{attic}.' . $db->new_name('history');
	my $column = $db->new_name('doomed');
	my $define = "SELECT FROM dlt.apply_changes('$history', 'SELECT id, note, %s FROM CHANGES({$source})', ARRAY['id'], stored_as_scd_type => 2)";

	$db->run("ALTER TABLE {$source} ADD $column int DEFAULT 1", sprintf $define, $column);
	$db->run("SELECT FROM dlt.refresh('$history')");
	$db->change_sources($source);
	$db->refuse('CASCADE', "ALTER TABLE {$source} DROP $column");
	$db->run("ALTER TABLE {$source} DROP $column CASCADE");
	$db->change_sources($source);
	my ($state) = $db->query("SELECT state FROM dlt.datasets WHERE dataset::regclass = '$history'::regclass");

	croak "$history is $state" if $state ne 'failed';
	$db->run(sprintf $define, "1 AS $column");
	$db->run("ALTER TABLE $history ALTER id TYPE bigint", "SELECT FROM dlt.rename_column('$history', 'note', 'remark')");
	$db->change_sources($source);
	$db->pause;
	$db->run("SELECT FROM dlt.refresh('$history')");
	Dlt::Admin::NewColumns::expect_equal($db, "SELECT id, note FROM {$source}", "SELECT id, remark FROM $history WHERE __end_at IS NULL");
	return $db->run("SELECT FROM dlt.drop('$history')");
}

sub operations
{
	return ('migrate the types of sources' => \&retype_sources, 'migrate past a history, and rename its column' => \&cannot_follow);
}

1;
