# allow_loss in background updates, with a snapshot from a foreign table.
use strict;
use warnings;

use Dlt::Pipelines;
use Test::More;

my $node = Dlt::Pipelines->launch_preloaded('snapshot_loss', q{dlt.poll_interval = '100ms'});

plan skip_all => 'file_fdw is not installed'
  if !$node->sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'file_fdw'});

my $file = $node->data_dir . '/export.csv';

sub export
{
	my ($count) = @_;

	$node->sql("COPY (SELECT generate_series(1, $count)) TO '$file'");
	return;
}

sub outcome
{
	my ($arguments) = @_;
	my $update = $node->sql("SELECT dlt.start('silver' $arguments)");

	return $node->sql("SELECT dlt.wait($update); SELECT count(*) FROM silver.copy");
}

export(2);
$node->sql(<<~"SQL");
	CREATE EXTENSION file_fdw;
	CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
	CREATE FOREIGN TABLE export (id int) SERVER files OPTIONS (filename '$file');
	SELECT dlt.apply_changes_from_snapshot('silver.copy', 'export', '{id}');
	SELECT dlt.create_pipeline('silver', retries => 0);
	SELECT FROM dlt.refresh();
	SQL

export(0);
is(outcome(''), "failed\n2", 'an empty snapshot fails an update');
is(outcome(', allow_loss => true'), "completed\n0", 'unless the loss is allowed');

export(3);
$node->sql(<<~'SQL');
	SELECT dlt.create_pipeline('silver', mode => 'continuous');
	SELECT dlt.start('silver', allow_loss => true);
	SQL
$node->comes_to_hold('silver.copy', 'SELECT generate_series(1, 3)', 'a continuous update loads');
export(0);
$node->wait_until('the refresh has failed', q{SELECT state = 'failed' FROM dlt.datasets});
is($node->sql('SELECT count(*) FROM silver.copy'), 3, 'its allowance was for one refresh');

done_testing();
