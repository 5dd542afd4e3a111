# Pipelines keep still in a database that is only half restored.
use strict;
use warnings;

use Dlt::Orders qw(orders_table new_orders copy_stream);
use Dlt::Pipelines;
use IPC::Run qw(start);
use PostgreSQL::Test::Utils;
use Test::More;

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $node = Dlt::Pipelines->launch_preloaded('slow_restore');

$node->sql(orders_table('public.orders') . copy_stream('public.orders') . new_orders('orders', 1, 10) . <<~'SQL');
	SELECT dlt.create_pipeline('public', mode => 'continuous');
	SELECT dlt.start('public');
	SQL
$node->comes_to_hold('orders_copy', 'TABLE orders', 'the original runs');
$node->command_ok([ 'pg_dump', "--file=$dump", 'postgres' ], 'pg_dump');
$node->sql(q{SELECT dlt.stop('public')});
$node->wait_for_no_workers;

# Restore into a new database up to the rows of the source, and leave that session open.
my ($commands, $printed, $rest);

sub restore_half
{
	my ($database) = @_;

	$node->use_new_database($database);
	($commands, $rest) = split /^(?=COPY public[.]orders )/m, slurp_file($dump);
	$commands .= "SELECT 'halfway';\n";
	$printed = '';
	my $session = start([ 'psql', '-XAtq', '--set=ON_ERROR_STOP=1', $node->connstr($database) ], \$commands, \$printed);

	$session->pump until $printed =~ /halfway/;
	return $session;
}

my $session = restore_half('surveyed');
my $events = $node->sql('SELECT count(*) FROM dlt.event_log');

is($node->sql('SELECT state FROM dlt.updates'), 'running', 'the pipeline arrives before its rows');

# A launcher that starts again looks into every database, as it otherwise does every few minutes.
$node->sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'dlt launcher'});
$node->wait_until('a scheduler has had a good look', <<~'SQL');
	SELECT count(*) = 1 FROM pg_stat_activity
	WHERE backend_type = 'dlt scheduler' AND datname = 'surveyed' AND backend_start < now() - interval '1.5 seconds'
	SQL
is($node->sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'dlt worker'}), 0, 'no worker starts');
is($node->sql('SELECT count(*) FROM dlt.event_log'), $events, 'and nothing is recorded');

$commands .= "$rest\n\\q\n";
ok($session->finish, 'the restore ends well');
$node->sql(new_orders('orders', 11, 20));
$node->comes_to_hold('orders_copy', 'TABLE orders', 'and then the pipeline resumes');

$session = restore_half('started');
$commands .= "$rest\nSELECT 'started', dlt.start('public');\n";
$session->pump until $printed =~ /started/;
$node->sql(new_orders('orders', 11, 20));
$node->comes_to_hold('orders_copy', 'TABLE orders', 'a session that has restored a pipeline can start it');
$commands .= "\\q\n";
$session->finish;

done_testing();
