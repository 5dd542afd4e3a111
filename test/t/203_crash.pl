# Crashes under load lose nothing, double nothing, and force no rebuild.
use strict;
use warnings;

use Dlt::Transfers;
use Dlt::Node;
use Test::More;

my $node = Dlt::Node->launch('crash', 'restart_after_crash = on');
my $transfers = Dlt::Transfers->new($node);

# The second load runs on whatever the first crash left.
for (1, 2)
{
	$transfers->start;
	$transfers->run_for(15, 1);
	$node->stop('immediate');
	$transfers->abandon;
	$node->start;
}
$transfers->check('after immediate stops');

my $before = $node->sql('SELECT count(*) FROM held.entries');

$transfers->start;
$transfers->run_for(15, 1);
my $refresher = $transfers->hold_refresh;
my $log_size = -s $node->logfile;

is(kill('KILL', $refresher), 1, 'a backend is killed half way through a refresh');
$node->wait_for_log(qr/ready to accept connections/, $log_size);
$transfers->abandon;
like($transfers->held_outcome, qr/connection to server was lost/, 'its client loses the connection');

is($node->sql('SELECT count(*) FROM held.entries'), $before, 'nothing of that refresh is kept');
$transfers->check('after a killed refresh');

# A batch whose id came twice would count as consumed, so each crash follows a refresh, and is
# followed by a write.
sub check_write_after_crash
{
	my ($label) = @_;
	my $write = 'INSERT INTO ticks VALUES (1);';

	$node->sql($write x 3 . "SELECT dlt.refresh('counted.ticks')");
	$node->stop('immediate');
	$node->start;
	$node->sql("$write SELECT dlt.refresh('counted.ticks')");
	is($node->sql('SELECT count(*) FROM counted.ticks'), $node->sql('SELECT count(*) FROM ticks'),
		"no batch id is repeated after a crash $label");
	return;
}

$node->sql('CREATE DATABASE original');
$node->use_database('original');
$node->sql(<<~'SQL');
	CREATE EXTENSION dlt;
	CREATE TABLE ticks (n integer);
	SELECT dlt.create_streaming_table('counted.ticks', 'SELECT * FROM STREAM(ticks)');
	SELECT dlt.refresh('counted.ticks');
	SQL
check_write_after_crash('among writes');
$node->sql('CHECKPOINT');
check_write_after_crash('that follows a checkpoint');
$node->use_database('postgres');
$node->sql('CREATE DATABASE copied TEMPLATE original');
$node->use_database('copied');
check_write_after_crash('in a copy of the database');

done_testing();
