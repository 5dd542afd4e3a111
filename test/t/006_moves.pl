# Every kind of state carries on after pg_upgrade, a promotion, and a dump and restore.
#
# DLT_OLD_SERVER may name the installation of an older major version to upgrade and restore from.
use strict;
use warnings;

use Cwd qw(getcwd);
use Dlt::AllState;
use Dlt::Kafka;
use Dlt::Pipelines;
use File::Spec;
use List::Util qw(first);
use PostgreSQL::Test::Utils;
use Test::More;

my $kafka = Dlt::Kafka->launch;
my $folder = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir());
my $programs = first { -x "$_/pg_upgrade" } File::Spec->path;
my $old_server = $ENV{DLT_OLD_SERVER};

sub create_node
{
	my ($name, $installation, @settings) = @_;
	my $node = Dlt::Pipelines->new($name, install_path => $installation);

	# The default for checksums changed in 18, and pg_upgrade wants both sides alike.
	return $node->prepare(['--data-checksums'], @Dlt::AllState::SETTINGS, @settings);
}

sub launch_estate
{
	my @arguments = @_;
	my $node = create_node(@arguments);

	$node->start;
	$node->sql('CREATE EXTENSION dlt');
	return ($node, Dlt::AllState->new($node, $kafka));
}

subtest 'pg_upgrade' => sub {
	my ($old, $all_state) = launch_estate('old', $old_server);
	my $new = create_node('new');
	my $home = getcwd;

	$old->stop;

	# pg_upgrade leaves scripts in its working directory.
	chdir $new->basedir or die "could not enter the new cluster's folder: $!";
	my $is_upgraded = run_log(
		[
			'pg_upgrade',
			'--no-sync',
			'--old-bindir=' . ($old_server ? "$old_server/bin" : $programs),
			"--new-bindir=$programs",
			'--old-datadir=' . File::Spec->rel2abs($old->data_dir, $home),
			'--new-datadir=' . File::Spec->rel2abs($new->data_dir, $home),
			'--old-port=' . $old->port,
			'--new-port=' . $new->port,
			'--socketdir=' . $new->host
		]);
	chdir $home or die "could not return to $home: $!";
	if (!ok($is_upgraded, 'pg_upgrade'))
	{
		diag grep { /error/i } map { split /^/, slurp_file($_) } glob $new->data_dir . '/pg_upgrade_output.d/*/log/*.log';
		return;
	}

	$new->start;
	$all_state->check_moved($new, new_major => $old_server);
	$new->stop;
};

subtest 'a promoted standby' => sub {
	my $primary = create_node('primary', undef, 'wal_level = replica', 'max_wal_senders = 4');
	my $standby = Dlt::Pipelines->new('standby');

	# All of the state reaches the standby through the WAL.
	$primary->start;
	$primary->backup('base');
	$standby->init_from_backup($primary, 'base', has_streaming => 1);
	$standby->use_database('postgres');
	$standby->start;
	$primary->sql('CREATE EXTENSION dlt');
	my $all_state = Dlt::AllState->new($primary, $kafka);

	$primary->wait_for_catchup($standby);
	is($standby->sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'dlt%'}), 0, 'a standby is idle');
	is($standby->sql(q{SELECT state FROM dlt.datasets WHERE dataset = 'live.ticks'}), 'stale', 'and shows what waits');
	$primary->stop('immediate');
	$standby->promote;
	$all_state->check_moved($standby);
	$standby->stop;
};

subtest 'a parallel restore' => sub {
	my ($origin, $all_state) = launch_estate('origin', $old_server);
	my $copy = create_node('copy');

	$copy->command_ok([ 'pg_dump', '--format=directory', '--jobs=2', "--file=$folder/dump", $origin->connstr('postgres') ],
		'pg_dump');
	$origin->stop;
	$copy->start;
	Dlt::AllState->create_owner($copy);
	$copy->command_checks_all([ 'pg_restore', '--jobs=4', '--dbname=postgres', "$folder/dump" ],
		0, [], [qr/\A\z/], 'pg_restore');

	# The launcher would otherwise take minutes to look.
	$copy->restart;
	$copy->sql('SELECT dlt.resume_sink(sink) FROM dlt.sinks');
	$all_state->check_moved($copy, new_major => $old_server);
	$copy->stop;
};

done_testing();
