# A TimescaleDB hypertable as a source: its chunks come and go without event triggers.
use strict;
use warnings;

use Dlt::Node;
use Test::More;

my $node = Dlt::Node->launch('hypertables');

plan skip_all => 'TimescaleDB is not installed'
  if $node->sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'timescaledb'}) == 0;

$node->append_conf('postgresql.conf',
	"shared_preload_libraries = 'timescaledb'\ntimescaledb.telemetry_level = off\ntimescaledb.max_background_workers = 0");
$node->restart;

my $totals = 'SELECT at / 10 AS chunk, sum(v) FROM readings GROUP BY 1';

# The table has readers before it is a hypertable, and its owner is no superuser.
$node->sql(<<~"SQL");
	CREATE ROLE app;
	CREATE TABLE readings (at int PRIMARY KEY, v int);
	ALTER TABLE readings OWNER TO app;
	SELECT dlt.create_materialized_view('totals', '$totals', refresh_policy => 'incremental');
	SELECT dlt.create_streaming_table('strict', 'SELECT at FROM STREAM(readings)');
	SELECT dlt.create_streaming_table('archive', 'SELECT at FROM STREAM(readings, skip_changes => true)');
	SELECT dlt.refresh();
	CREATE EXTENSION timescaledb;
	SELECT create_hypertable('readings', by_range('at', 10));
	SQL
$node->refresh('*');

sub write_readings
{
	my ($from, $to) = @_;

	$node->sql("SET ROLE app; INSERT INTO readings SELECT i, i FROM generate_series($from, $to) i");
	return;
}

write_readings(0, 35);
$node->sql("SET ROLE app; COPY readings FROM stdin;\n41\t1\n52\t1\n\\.\n");
is($node->refresh('*')->{'public.totals'}, 'incremental', 'new chunks are followed');
$node->holds('totals', $totals, 'the view has their rows');
$node->holds('strict', 'SELECT at FROM readings', 'and so has the stream');

$node->sql(q{SELECT drop_chunks('readings', older_than => 10)});
is($node->sql(q{SELECT state FROM dlt.datasets WHERE dataset = 'public.totals'}),
	'stale', 'a dropped chunk shows before a refresh');
$node->refresh('totals, archive');
$node->holds('totals', $totals, 'a dropped chunk leaves the view');
is($node->sql('SELECT count(*) FROM archive'), 38, 'a stream that skips changes keeps its rows');
$node->fails(q{SELECT dlt.refresh('strict')}, qr/whose rows have been deleted/, 'a strict one stops');
$node->sql(q{SELECT dlt.drop('strict')});

write_readings(-5, -1);
$node->sql(q{SELECT drop_chunks('readings', older_than => 0)});
$node->refresh('*');
$node->holds('totals', $totals, 'a chunk that came and went between refreshes');

write_readings(70, 75);
$node->sql('TRUNCATE ' . $node->sql(q{SELECT show_chunks('readings', newer_than => 70)}));
$node->refresh('*');
$node->holds('totals', $totals, 'a new chunk that is truncated');

$node->sql('UPDATE readings SET v = v + 1 WHERE at % 3 = 0; DELETE FROM readings WHERE at = 20');
is($node->refresh('*')->{'public.totals'}, 'incremental', 'updates and deletes are followed');
$node->holds('totals', $totals, 'and reach the view');

$node->sql(<<~'SQL');
	SET ROLE app;
	CREATE TRIGGER own AFTER INSERT ON readings FOR EACH ROW EXECUTE FUNCTION dlt_internal.capture(0);
	SQL
$node->fails(
	'SET ROLE app; CREATE TRIGGER dlt_capture_1 AFTER INSERT ON readings EXECUTE FUNCTION dlt_internal.capture(1)',
	qr/reserved for dlt/, 'the right to the function gives none to its triggers');
$node->sql('DROP TRIGGER own ON readings');

$node->sql('TRUNCATE readings');
write_readings(100, 115);
$node->refresh('*');
$node->holds('totals', $totals, 'a truncated hypertable');

$node->sql(q{SELECT dlt.create_pipeline('public', mode => 'continuous'); SELECT dlt.start('public')});
write_readings(120, 121);
$node->wait_until('the pipeline has the new chunk', 'SELECT max(chunk) = 12 FROM totals');
$node->sql(q{SELECT drop_chunks('readings', older_than => 110)});
$node->wait_until('the pipeline has seen the drop', 'SELECT min(chunk) = 11 FROM totals');
$node->sql(q{SELECT dlt.stop('public'); SELECT dlt.drop_pipeline('public')});
$node->holds('totals', $totals, 'a continuous pipeline follows drop_chunks');

$node->sql(q{SELECT dlt.drop('totals'); SELECT dlt.drop('archive')});
is($node->footprint . $node->sql('TABLE dlt_internal.chunk'), '', 'nothing is left behind');
write_readings(200, 201);
done_testing();
