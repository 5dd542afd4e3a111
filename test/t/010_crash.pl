# Crashes under load lose nothing, double nothing, and force no rebuild.
use strict;
use warnings;

use Dlt::Bank;
use Dlt::Node;
use Test::More;

my $node = Dlt::Node->launch('crash', 'restart_after_crash = on');
my $bank = Dlt::Bank->new($node);

# The second load runs on whatever the first crash left.
for (1, 2)
{
	$bank->start;
	$bank->run_for(15, 1);
	$node->stop('immediate');
	$bank->abandon;
	$node->start;
}
$bank->check('after immediate stops');

my $before = $node->sql('SELECT count(*) FROM held.entries');

$bank->start;
$bank->run_for(15, 1);
my $refresher = $bank->hold_refresh;
my $log_size = -s $node->logfile;

is(kill('KILL', $refresher), 1, 'a backend is killed half way through a refresh');
$node->wait_for_log(qr/ready to accept connections/, $log_size);
$bank->abandon;
like($bank->held_outcome, qr/connection to server was lost/, 'its client loses the connection');

is($node->sql('SELECT count(*) FROM held.entries'), $before, 'nothing of that refresh is kept');
$bank->check('after a killed refresh');

done_testing();
