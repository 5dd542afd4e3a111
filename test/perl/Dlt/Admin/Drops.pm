# Operations that drop something that datasets need, and then put it back.
package Dlt::Admin::Drops;

use strict;
use warnings;

use Dlt::Admin::Pipeline;
use Dlt::Admin::Restores;
use Dlt::Admin::Schema;
use Dlt::Random qw(chance pick);

sub define_anew
{
	my ($db, @names) = @_;

	$db->define(@names);
	return $db->load('', @names);
}

sub view_with_cascade
{
	my ($db) = @_;
	my ($command, $name) = @{ pick([ 'DROP VIEW', 'app.large' ], [ 'DROP TABLE', 'gold.totals' ]) };

	$db->refuse('CASCADE', "$command {$name}");
	$db->run("$command {$name} CASCADE");
	$db->check($name);
	return define_anew($db, $name, Dlt::Admin::Pipeline::downstream($name));
}

sub dataset_with_cascade
{
	my ($db) = @_;
	my $name = pick(qw(bronze.events bronze.by_group));

	$db->refuse('cascade', "SELECT FROM dlt.drop('{$name}')");
	$db->run("SELECT FROM dlt.drop('{$name}', cascade => true)");
	$db->check($name);
	return define_anew($db, $name, Dlt::Admin::Pipeline::downstream($name));
}

sub schema_with_cascade
{
	my ($db) = @_;
	my @names = grep { /^team\./ } Dlt::Admin::Pipeline::datasets();

	$db->run(chance(0.5) ? 'DROP OWNED BY {analyst}, analyst_deputy' : 'DROP SCHEMA {team} CASCADE');
	$db->check(@names);
	$db->run('CREATE SCHEMA IF NOT EXISTS {team}', 'GRANT ALL ON SCHEMA {team} TO analysts');
	return define_anew($db, @names);
}

sub column_in_use
{
	my ($db) = @_;
	my $source = pick(Dlt::Admin::Pipeline::sources());

	# A writer locks its view and then the table, and ALTER TABLE would lock them in the other order.
	return $db->refuse('CASCADE', 'LOCK ' . Dlt::Admin::Pipeline::door($source), "ALTER TABLE {$source} DROP COLUMN {$source.amount}");
}

# The table keeps the rows that the flow wrote, and gets no more.
sub end_flow
{
	my ($db, $statement) = @_;

	return $db->run($statement, "DELETE FROM ledger.flows WHERE (target, source) = ('shop.arrivals', 'app.extras')");
}

# The flow would read its source from the start, so the table starts over.
sub restore_flow
{
	my ($db) = @_;

	$db->run("INSERT INTO ledger.flows VALUES ('shop.arrivals', 'app.extras')");
	$db->refuse('reset', $db->definition('shop.arrivals'));
	return $db->define_with_reset('shop.arrivals');
}

sub flow
{
	my ($db, $statement) = @_;

	$db->catch_up('shop.arrivals');
	end_flow($db, $statement);
	$db->check;
	$db->refuse('allow_loss', $db->guarded_full_refresh('shop.arrivals'));
	return restore_flow($db);
}

# This is a swap, so the dataset takes in the rows that waited.  The model also gets those of the new
# table, which the dataset must say that it lacks.
sub source_of_a_flow
{
	my ($db) = @_;

	$db->catch_up('shop.arrivals');
	$db->run(
		'DROP TABLE {app.extras} CASCADE',
		"INSERT INTO ledger.entries VALUES ('app.extras', 'truncate')",
		Dlt::Admin::Schema::table('{app.extras}', 'app.extras'),
		Dlt::Admin::Schema::open_source('app.extras'));
	my ($first_unread) = $db->query("SELECT max(seq) FROM ledger.entries WHERE (source, change) = ('app.extras', 'truncate')");

	Dlt::Admin::Restores::check_with_copy($db, 'shop.arrivals');
	$db->run("DELETE FROM ledger.taken WHERE (target, source) = ('shop.arrivals', 'app.extras') AND seq >= $first_unread");
	end_flow($db, "SELECT FROM dlt.drop_flow('{shop.arrivals}', '{extras_flow}')");
	$db->check;
	return restore_flow($db);
}

sub operations
{
	return (
		'drop a view with cascade' => \&view_with_cascade,
		'drop a stream with cascade' => \&dataset_with_cascade,
		'drop a schema, or all that a role owns' => \&schema_with_cascade,
		'drop a column in use' => \&column_in_use,
		'drop the source of a flow' => \&source_of_a_flow,
		'drop a flow' => sub { flow(shift, "SELECT FROM dlt.drop_flow('{shop.arrivals}', '{extras_flow}')") },
		'drop a flow from a script' => sub { flow(shift, Dlt::Admin::Pipeline::deploy(0) =~ s/, FLAGS//r) });
}

1;
