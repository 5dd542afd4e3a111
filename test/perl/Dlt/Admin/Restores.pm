# Operations that dump the database and restore it.  The dump is taken while the writers run; the
# result must be the database of the dump's snapshot, and the test goes on in it.
package Dlt::Admin::Restores;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Admin::Client;
use Dlt::Admin::Oracle;
use Dlt::Admin::Schema;
use Dlt::Random qw(chance);
use File::Path qw(remove_tree);
use IPC::Run ();

my @PSQL = qw(psql --no-psqlrc --quiet --set=ON_ERROR_STOP=1 --output=/dev/null --file);

# Run a client program on a database, and return its messages if it fails.
sub attempt
{
	my ($db, $database, @command) = @_;
	my $messages = '';

	$db->record_step("\\! @command --dbname=$database");
	return '' if IPC::Run::run([ @command, '--dbname=' . $db->node->connstr($database) ],
		'<', \undef, '>&', \$messages, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return "$command[0] failed:\n" . substr $messages, 0, 2000;
}

sub run
{
	my (@arguments) = @_;
	my $error = attempt(@arguments);

	croak $error if $error;
	return;
}

# Make a dump with each list of options, all of one snapshot.  Return its inventory, and their paths.
sub take_dumps
{
	my ($db, @option_lists) = @_;
	my $holder = Dlt::Admin::Client->new($db->node, $db->node->database, 'administrator');
	my @paths = map { $db->folder . "/dump_$_" } 0 .. $#option_lists;
	my $snapshot = $holder->run('BEGIN ISOLATION LEVEL REPEATABLE READ', 'SELECT pg_export_snapshot()');
	my @inventory = split /\n/, $holder->run(Dlt::Admin::Oracle::inventory_query('all'));

	remove_tree(@paths);
	run($db, $db->node->database, 'pg_dump', '--no-sync', "--snapshot=$snapshot", "--file=$paths[$_]", @{ $option_lists[$_] }) for 0 .. $#paths;
	$holder->disconnect;
	return \@inventory, @paths;
}

# Pipelines would resume by themselves, but only within minutes.
sub carry_on
{
	my ($db, $inventory) = @_;

	Dlt::Admin::Oracle::check_inventory($db, 'all', $inventory, 'the restore');
	$db->set_continuous(1) if $db->is_continuous;
	return $db->resume;
}

# An operation that makes dumps, and runs in a new database the commands that a function makes of their paths.
sub into_new_database
{
	my ($option_lists, $make_commands) = @_;

	return sub {
		my ($db) = @_;
		my ($inventory, @paths) = take_dumps($db, @$option_lists);
		my $copy = $db->create_database;

		$db->pause;
		run($db, $copy, @$_) for $make_commands->(@paths);
		$db->move_to($copy);
		carry_on($db, $inventory);
	};
}

sub scripts
{
	my (@option_lists) = @_;

	return into_new_database(\@option_lists, sub { map { [ @PSQL, $_ ] } @_ });
}

sub archive
{
	my ($dump_options, @restore_option_lists) = @_;

	return into_new_database([$dump_options], sub { my ($path) = @_; map { [ 'pg_restore', @$_, $path ] } @restore_option_lists });
}

# An operation that goes back to a dump in the same database, which has moved on since.  Every
# connection stays open, with whatever it has cached.  The server's own tools cannot clean a
# partitioned table that has a primary key, so the source does without its key meanwhile.
sub clean
{
	my ($dump_options, @command) = @_;

	return sub {
		my ($db) = @_;

		$db->run('ALTER TABLE {app.readings} DROP CONSTRAINT readings_pkey');
		my ($inventory, $path) = take_dumps($db, $dump_options);

		$db->check if chance(0.5);
		$db->change_sources;
		$db->pause;
		run($db, $db->node->database, @command, $path);
		carry_on($db, $inventory);
		$db->run('ALTER TABLE {app.readings} ADD CONSTRAINT readings_pkey PRIMARY KEY (id)');
	};
}

# An operation that loads data alone into the database that it came from.  The user's own tables are
# left out, since dlt has no say in those.
sub data_into_datasets
{
	my (@options) = @_;

	return sub {
		my ($db) = @_;
		my (undef, $path) = take_dumps($db, [ '--format=custom', map { "--exclude-table-data=$_.*" } 'ledger', $db->names->word('app') ]);

		$db->check;
		my @before = Dlt::Admin::Oracle::inventory($db, 'datasets');
		my $error = attempt($db, $db->node->database, qw(pg_restore --data-only), @options, $path);

		croak "data alone was not refused with a way on:\n$error" if $error !~ /^HINT: /m;
		Dlt::Admin::Oracle::check_inventory($db, 'datasets', \@before, 'the refusal');
	};
}

# The dump has one source, and nothing of dlt.  Its stream would read the restored rows a second time.
sub clean_one_table
{
	my ($db) = @_;

	$db->run('DROP VIEW door.extras');
	my (undef, $path) = take_dumps($db, [ qw(--clean --if-exists), $db->names->expand('--table={app.extras}') ]);

	run($db, $db->node->database, @PSQL, $path);
	$db->run(Dlt::Admin::Schema::open_source('app.extras'));
	$db->check('shop.arrivals');
	$db->refuse('reset', $db->definition('shop.arrivals'));
	return $db->define_with_reset('shop.arrivals');
}

# Check a database in which some datasets are in trouble, and sometimes a copy of it too: the
# trouble must not be forgotten on the way.
sub check_with_copy
{
	my ($db, @excused) = @_;

	$db->check(@excused);
	return if !chance(0.3);
	scripts([])->($db);
	return $db->check(@excused);
}

# A template can have no sessions.  The writers make new ones in the copy.
sub copy_template
{
	my ($db) = @_;

	$db->pause;
	my @inventory = Dlt::Admin::Oracle::inventory($db, 'all');

	$db->run("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'application'");
	$db->run("SELECT FROM dlt.stop('live')");
	$db->disconnect;
	$db->node->wait_until('the template has no sessions',
		sub { $db->node->safe_psql('postgres', "SELECT count(*) FROM pg_stat_activity WHERE datname = '" . $db->node->database . "'") == 0 });
	$db->move_to($db->create_database($db->node->database));
	return carry_on($db, \@inventory);
}

sub operations
{
	my @custom = ('--format=custom', '--compress=0');

	return (
		'restore a script' => scripts([]),
		'restore a script of inserts' => scripts([ '--inserts', '--rows-per-insert=20' ]),
		'restore schema, then data' => scripts(['--schema-only'], ['--data-only']),
		'restore schema, then data without triggers' => scripts(['--schema-only'], [ '--data-only', '--disable-triggers' ]),
		'restore an archive' => archive(\@custom, []),
		'restore in one transaction' => archive(\@custom, ['--single-transaction']),
		'restore a directory in parallel' => archive([ '--format=directory', '--jobs=2' ], ['--jobs=3']),
		'restore by section' => archive(\@custom, map { ["--section=$_"] } qw(pre-data data post-data)),
		'restore clean' => clean(\@custom, qw(pg_restore --clean)),
		'restore clean, if exists, in parallel' => clean(\@custom, qw(pg_restore --clean --if-exists --jobs=3)),
		'restore clean, in one transaction' => clean(\@custom, qw(pg_restore --clean --if-exists --single-transaction)),
		'restore clean, from a script' => clean([qw(--clean --if-exists)], @PSQL),
		'restore clean, one source' => \&clean_one_table,
		'restore data into datasets' => data_into_datasets(),
		'restore data into datasets, without triggers' => data_into_datasets('--disable-triggers'),
		'restore data into datasets, in one transaction' => data_into_datasets('--single-transaction'),
		'restore from a template' => \&copy_template);
}

1;
