# A library that meets the catalog of another version.  test/update.pl has a real update.
use strict;
use warnings;

use Dlt::Orders qw(orders_table new_orders totals_query totals_view copy_stream);
use Dlt::Pipelines;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Dlt::Pipelines->launch_preloaded('versions');
my $version = $node->sql(q{SELECT extversion FROM pg_extension WHERE extname = 'dlt'});
my $refusal = qr/55000: extension dlt is at version 0, .* library is version \Q$version\E\n.*HINT: .*ALTER EXTENSION/s;

sub set_version
{
	my ($to) = @_;

	return "UPDATE pg_extension SET extversion = '$to' WHERE extname = 'dlt';\n";
}

$node->sql(orders_table('public.orders') . totals_view('public.orders') . copy_stream('public.orders') . <<~'SQL');
	CREATE TABLE scratch (id int) PARTITION BY LIST (id);
	CREATE TABLE scratch_1 PARTITION OF scratch FOR VALUES IN (1, 2);
	SELECT dlt.create_materialized_view('scratch_copy', 'TABLE scratch', pipeline => 'other');
	SELECT dlt.refresh();
	SELECT dlt.create_pipeline('public', mode => 'continuous');
	SELECT dlt.start('public');
	SQL
$node->wait_until('the update runs', q{SELECT state = 'running' FROM dlt.pipelines WHERE pipeline = 'public'});

$node->fails("SELECT dlt.refresh('other');\n" . set_version(0) . "SELECT dlt.refresh('other');",
	$refusal, 'a session notices that the version has changed');
$node->wait_until('the scheduler says why it waits',
	sub { slurp_file($node->logfile) =~ /WARNING:  extension dlt is at version 0/ });

$node->sql(new_orders('public.orders', 1, 100) . <<~'SQL');
	INSERT INTO scratch VALUES (1);
	TRUNCATE scratch;
	CREATE TABLE scratch_3 PARTITION OF scratch FOR VALUES IN (3);
	INSERT INTO scratch VALUES (2), (3);
	SQL
pass('sources take writes, and new partitions');
$node->sql(<<~'SQL');
	CREATE TABLE unrelated (id int);
	CREATE VIEW above AS TABLE unrelated;
	ALTER TABLE unrelated ADD note text;
	ALTER TABLE unrelated RENAME note TO remark;
	DROP TABLE unrelated CASCADE;
	SQL
pass('other tables take DDL');

$node->fails($_, $refusal, "refused: $_")
  for q{SELECT dlt.refresh()}, q{SELECT dlt.create_materialized_view('one', 'SELECT 1')},
  q{SELECT dlt.start('other')}, q{SELECT dlt.explain('orders_totals')}, 'TABLE dlt.datasets',
  'DROP TABLE orders_copy', 'ALTER TABLE orders RENAME amount TO price';

$node->restart;
$node->sql(new_orders('public.orders', 101, 200));
is($node->sql('SELECT count(*) FROM orders_copy'), 0, 'the pipeline waits');
$node->sql(set_version($version));
$node->comes_to_hold('orders_totals', totals_query('orders'), 'and goes on by itself once the versions agree');
$node->comes_to_hold('orders_copy', 'TABLE orders', 'with every row');
$node->refresh('other');
$node->holds('scratch_copy', 'VALUES (2), (3)', 'the truncate was captured too');
is($node->sql(q{SELECT message FROM dlt.event_log WHERE level = 'error'}), '', 'nothing has failed');

$node->sql(set_version(0) . 'DROP EXTENSION dlt CASCADE');
$node->wait_for_no_workers;
pass('an extension of another version can be dropped');

done_testing();
