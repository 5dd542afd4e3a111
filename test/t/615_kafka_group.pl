# The offsets that flows commit under a server's group.id, as an outside client sees them.
use strict;
use warnings;

use Dlt::Ingest qw(numbered);
use Dlt::Kafka;
use PostgreSQL::Test::Utils;
use Test::More;

my $kafka = Dlt::Kafka->spawn(acls => 1);
my $node = Dlt::Ingest->launch('group');
my $GROUP = 'team:warehouse/eu';

$kafka->wait_until_ready;
$kafka->create_server($node, 'kafka', 'group.id' => $GROUP);
$kafka->create_topic('t', partitions => 2);

sub comes_to_show
{
	my ($at_0, $at_1, $name) = @_;

	$node->wait_until($name, sub { $kafka->group_offsets($GROUP) eq "t:0:$at_0 t:1:$at_1" });
	return pass($name);
}

# Refresh both tables, and wait until the log says why that was not reported.
sub is_refused
{
	my ($ids, $why, $name) = @_;
	my $log_start = -s $node->logfile;

	$node->refreshes_to('one', $ids, "$name: the refresh goes on");
	return ok($node->wait_for_log(qr/could not report offsets to Kafka.*\n.*$why/, $log_start), "$name: the log says why");
}

$kafka->produce('t', numbered(0, 1, 2), numbered(1, 3));
$node->ingest('one', 't');
$node->refresh('one');
comes_to_show(2, 1, 'a refresh commits its offsets');

$node->ingest('two', 't');
$kafka->produce('t', numbered(0, 4));
$node->refresh('one');
comes_to_show(0, 0, 'the flow that is furthest behind counts');
$node->refresh('two');
comes_to_show(3, 1, 'until it has caught up');
$node->sql('DROP TABLE two');

$kafka->produce('t', numbered(1, 5));
$node->sql("BEGIN; SELECT dlt.refresh('one'); ROLLBACK");
$node->wait_until('no report is under way', "SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'dlt offset reporter'");
is($kafka->group_offsets($GROUP), 't:0:3 t:1:1', 'a refresh that is rolled back commits nothing');

$node->sql("SELECT dlt.seek('one', 'earliest')");
comes_to_show(0, 0, 'a seek moves them back');
$node->sql("SELECT dlt.refresh('one', full_refresh => true)");
comes_to_show(3, 2, 'and a full refresh forward');

my $dump = PostgreSQL::Test::Utils::tempdir . '/dump.sql';

command_ok([ 'pg_dump', '-f', $dump, $node->connstr($node->database) ], 'a dump');
$kafka->produce('t', numbered(0, 6));
$node->refresh('one');
comes_to_show(4, 2, 'the original goes on');
$node->sql('CREATE DATABASE restored');
$node->use_database('restored');
$node->sql("\\i $dump");
$node->refreshes_to('one', [ 1 .. 6 ], 'a restored copy goes by its own offsets, although the group is ahead');

$kafka->join_group($GROUP, 't');
$kafka->produce('t', numbered(0, 7));
is_refused([ 1 .. 7 ], 'Unknown member', 'a group that has a member');
is($kafka->group_offsets($GROUP), 't:0:4 t:1:2', 'whose offsets are left alone');
$kafka->leave_group;

$kafka->forbid_group($GROUP, 'read');
$kafka->produce('t', numbered(0, 8));
is_refused([ 1 .. 8 ], 'authorization failed', 'a forbidden group');
$kafka->forbid_group($GROUP);
$node->refresh('one');
comes_to_show(6, 2, 'the next refresh makes up for it, even without news');

done_testing();
