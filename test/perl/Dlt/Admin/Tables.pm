# Operations that maintain tables: partitions, truncates, rewrites and new columns.
package Dlt::Admin::Tables;

use strict;
use warnings;

use Dlt::Admin::Ledger;
use Dlt::Admin::Pipeline;
use Dlt::Admin::Restores;
use Dlt::Admin::Schema;
use Dlt::Random qw(chance pick shuffled);
use List::Util qw(head);

my $ARCHIVED = 'door.readings WHERE id >= 1000';
my $DETACH = 'ALTER TABLE {app.readings} DETACH PARTITION {app.archive}';

sub change_archive
{
	my ($db) = @_;

	return $db->query($db->writer->change('app.readings', Dlt::Admin::Schema::archive_ids()));
}

# Changes of the partition are waiting when its rows go.
sub remove_archive
{
	my ($db, $statement) = @_;

	change_archive($db);
	$db->run(Dlt::Admin::Ledger::enter('app.readings', 'delete', $ARCHIVED));
	return $db->run($statement);
}

# What is done to the table while it is no partition is no change of the source.
sub detach_and_attach
{
	my ($db, $statement) = @_;

	remove_archive($db, $statement);
	$db->run("UPDATE {app.archive} SET note = note || '+'");
	$db->check if chance(0.7);
	$db->run('ALTER TABLE {app.readings} ATTACH PARTITION {app.archive} ' . Dlt::Admin::Schema::archive_bounds(),
		Dlt::Admin::Ledger::enter('app.readings', 'insert', $ARCHIVED));
	return change_archive($db);
}

sub replace_partition
{
	my ($db) = @_;

	remove_archive($db, 'DROP TABLE {app.archive}');
	$db->run('CREATE TABLE {app.archive} PARTITION OF {app.readings} ' . Dlt::Admin::Schema::archive_bounds());
	return change_archive($db);
}

# dlt makes the partition again, under whatever default privileges there are by then.
sub drop_dataset_partition
{
	my ($db) = @_;
	my $name = pick(qw(bronze.by_group vault.by_group));

	$db->catch_up($name);
	for my $partition ($db->query("SELECT DISTINCT tableoid::regclass FROM {$name} WHERE grp = 0"))
	{
		$db->run("DROP TABLE $partition", "DELETE FROM ledger.taken WHERE target = '$name' AND grp = 0");
	}
	return;
}

sub empty
{
	my ($db, $source) = @_;

	return $db->run("TRUNCATE {$source}", "INSERT INTO ledger.entries VALUES ('$source', 'truncate')");
}

# Streams that take only inserts stop, and have the only copy of the rows.
sub truncate_events
{
	my ($db) = @_;
	my @readers = Dlt::Admin::Pipeline::downstream('app.events');

	empty($db, 'app.events');
	Dlt::Admin::Restores::check_with_copy($db, @readers);
	$db->refuse('allow_loss', "SELECT FROM dlt.refresh('{bronze.events}+', full_refresh => true)");
	return $db->reload(@readers);
}

# A refresh comes between the truncate and the load.
sub reload_snapshot
{
	my ($db) = @_;

	$db->pause;
	$db->catch_up('silver.prices');
	empty($db, 'app.prices');
	$db->refuse('', "SELECT FROM dlt.refresh('{silver.prices}')");
	$db->node->wait_until('the refusal is on record',
		$db->names->expand("SELECT state = 'failed' FROM dlt.datasets WHERE dataset = '{silver.prices}'"));
	return $db->query($db->writer->statement('app.prices', 10));
}

# Each table has a transaction of its own, as it has when the command is given none.
sub rewrite
{
	my ($db, $command, $schemas) = @_;
	my @tables = $db->query(<<~"SQL");
		SELECT oid::regclass FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text ~ '^($schemas)\$' ORDER BY relname
		SQL

	$db->run("$command $_") for @tables;
	return;
}

sub add_columns
{
	my ($db) = @_;

	for my $source (head 3, shuffled(Dlt::Admin::Pipeline::sources()))
	{
		my $column = $db->new_name('spare');

		$db->run("ALTER TABLE {$source} ADD $column int " . pick('', 'DEFAULT 7', 'DEFAULT random() * 9'));
		$db->change_sources($source);
		next if chance(0.3);
		$db->run("ALTER TABLE {$source} " . pick("DROP $column", "ALTER $column TYPE bigint"));
	}
	return;
}

# What a bulk loader does around its work.
sub disable_triggers
{
	my ($db) = @_;
	my $source = pick(Dlt::Admin::Pipeline::sources());

	$db->run("ALTER TABLE {$source} DISABLE TRIGGER ALL");
	$db->change_sources($source);
	return $db->run("ALTER TABLE {$source} ENABLE TRIGGER ALL");
}

sub operations
{
	return (
		'detach and attach a partition' => sub { detach_and_attach(shift, $DETACH) },
		'detach concurrently, and attach' => sub { detach_and_attach(shift, "$DETACH CONCURRENTLY") },
		'drop a partition of a source' => \&replace_partition,
		'drop a partition of a dataset' => \&drop_dataset_partition,
		'truncate a partition' => sub { remove_archive(shift, 'TRUNCATE {app.archive}') },
		'truncate a source' => sub { empty(shift, pick(qw(app.orders app.orders app.readings app.payroll))) },
		'truncate a source of appends' => \&truncate_events,
		'truncate a snapshot' => \&reload_snapshot,
		'vacuum full the sources and datasets' => sub { rewrite(shift, 'VACUUM FULL', '{app}|{bronze}|{silver}|{gold}|live') },
		'vacuum full the logs and state' => sub { rewrite(shift, 'VACUUM FULL', 'dlt_internal') },
		'add columns' => \&add_columns,
		'disable triggers' => \&disable_triggers);
}

1;
