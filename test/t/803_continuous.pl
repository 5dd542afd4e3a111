# Continuous pipelines: what wakes them, and what they outlive.
use strict;
use warnings;

use Dlt::Pipelines;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Dlt::Pipelines->launch_preloaded(
	'continuous',
	'max_prepared_transactions = 2',
	'autovacuum = off');
my $landing = PostgreSQL::Test::Utils::tempdir();
my $total = 'SELECT count(*), sum(id) FROM source';
my $definition = <<~'SQL';
	CREATE TABLE source (id int, padding text);
	SELECT dlt.create_streaming_table('bronze.rows', 'SELECT * FROM STREAM(public.source)');
	SELECT dlt.create_materialized_view('gold.total', 'SELECT count(*), sum(id) FROM bronze.rows');
	SELECT dlt.create_pipeline('gold', mode => 'continuous');
	SELECT dlt.start('gold');
	SQL

sub follows
{
	my ($server, $name) = @_;

	$server->sql('INSERT INTO source SELECT coalesce(max(id), 0) + 1 FROM source');
	return $server->comes_to_hold('gold.total', $total, $name);
}

$node->sql($definition);
my $update = $node->sql('SELECT update_id FROM dlt.updates');

follows($node, 'a commit reaches gold');
$node->sql(q{SELECT dlt.create_materialized_view('report.total', 'TABLE gold.total')});
is($node->refresh('report')->{'gold.total'}, 'skipped', 'refresh leaves what it keeps fresh');
is($node->sql(q{SELECT dlt.start('gold')}), $update, 'starting it again changes nothing');
$node->wait_until('two seconds pass with nothing written', <<~'SQL');
	SELECT pg_current_wal_insert_lsn() AS before \gset
	SELECT pg_sleep(2) \gset
	SELECT pg_current_wal_insert_lsn() = :'before';
	SQL
pass('an idle pipeline writes no WAL');

$node->sql(q{BEGIN; INSERT INTO source VALUES (100); PREPARE TRANSACTION 'later'});
$node->sql(q{SELECT pg_sleep(0.2); COMMIT PREPARED 'later'});
$node->comes_to_hold('gold.total', $total, 'a prepared transaction is noticed');

my $last_event = $node->sql('SELECT max(event_id) FROM dlt.event_log');
$node->sql(q{INSERT INTO source SELECT i, repeat(md5(i::text), 30) FROM generate_series(101, 50000) i});
$node->comes_to_hold('gold.total', $total, 'a long backlog arrives');
cmp_ok($node->sql("SELECT count(*) FROM dlt.event_log WHERE event_id > $last_event AND dataset = 'bronze.rows'"),
	'>', 1, 'in batches');

$node->sql(<<~'SQL');
	SELECT dlt.create_streaming_table('once.rows', 'SELECT * FROM STREAM(public.source)');
	SELECT dlt.refresh('once');
	INSERT INTO source SELECT i, repeat(md5(i::text), 30) FROM generate_series(50001, 99999) i;
	SELECT dlt.create_streaming_table('once.total');
	SELECT dlt.append_flow('once.total', 'all', 'SELECT count(*), sum(id) FROM once.rows', once => true);
	SELECT dlt.create_pipeline('once', mode => 'continuous');
	SELECT dlt.start('once');
	SQL
$node->wait_until('it has run', 'SELECT EXISTS (TABLE once.total)');
$node->holds('once.total', $total, 'a flow that runs once waits for the last batch');
$node->sql(q{SELECT dlt.stop('once'); DROP SCHEMA once CASCADE});

$node->sql(<<~"SQL");
	CREATE SERVER landing FOREIGN DATA WRAPPER dlt_files OPTIONS (path '$landing');
	SELECT dlt.create_streaming_table('gold.landed',
	    \$\$SELECT id FROM STREAM read_files('landing/*.csv', schema => 'id int')\$\$);
	SQL
$node->wait_until('it is built', q{SELECT state <> 'new' FROM dlt.datasets WHERE dataset = 'gold.landed'});
append_to_file("$landing/one.csv", "id\n7\n");
$node->comes_to_hold('gold.landed', 'VALUES (7)', 'a new dataset is picked up, and its files are polled');
$node->sql(q{SELECT dlt.drop('gold.landed')});

$node->sql(<<~'SQL');
	BEGIN;
	SELECT dlt.create_materialized_view('gold.three', 'SELECT generate_series(1, 3) AS id');
	SELECT dlt.create_streaming_table('later.copy', columns => 'id int');
	SELECT dlt.append_flow('later.copy', 'backfill', 'TABLE gold.three', once => true);
	SELECT dlt.create_pipeline('later', mode => 'continuous');
	SELECT dlt.start('later');
	COMMIT;
	SQL
$node->comes_to_hold('later.copy', 'VALUES (1), (2), (3)', 'what another pipeline has yet to build is waited for');
$node->sql(q{SELECT dlt.stop('later')});

$node->sql(<<~'SQL');
	CREATE VIEW chosen AS SELECT id FROM source WHERE id = 1;
	SELECT dlt.create_materialized_view('gold.chosen', 'TABLE chosen');
	SQL
$node->comes_to_hold('gold.chosen', 'VALUES (1)', 'a plain view is read');
$node->sql('CREATE OR REPLACE VIEW chosen AS SELECT id FROM source WHERE id = 100');
$node->comes_to_hold('gold.chosen', 'VALUES (100)', 'and followed when it is replaced');

$node->create_gate;
$node->set_gate('broken');
$node->sql(q{SELECT dlt.create_streaming_table('gold.gated', 'SELECT id FROM STREAM(public.source) WHERE gate()')});
$node->wait_until('it fails', q{SELECT state = 'failed' FROM dlt.datasets WHERE dataset = 'gold.gated'});
follows($node, 'a failing dataset does not hold up the others');
$node->set_gate('open');
$node->comes_to_hold('gold.gated', 'SELECT id FROM source', 'and recovers by itself');

$node->restart;
follows($node, 'it resumes after a restart');
$node->stop('immediate');
$node->start;
follows($node, 'and after a crash');
is($node->sql(q{SELECT update_id FROM dlt.updates WHERE state = 'running'}), $update, 'as the same update');

$node->sql(q{SELECT dlt.stop('gold'); INSERT INTO source VALUES (-7)});
$node->wait_for_no_workers;
is($node->sql('SELECT count(*) FROM bronze.rows WHERE id = -7'), 0, 'nothing is taken in after stop');

$node->use_new_database('doomed');
$node->sql("CREATE EXTENSION dlt; $definition");
follows($node, 'it runs in another database');
$node->use_database('postgres');
$node->sql('DROP DATABASE doomed');
$node->wait_for_no_workers;
pass('which can be dropped');

$node->sql(q{SELECT dlt.start('gold')});
follows($node, 'it can be started again');
$node->sql('DROP EXTENSION dlt CASCADE');
$node->wait_for_no_workers;
pass('the extension can be dropped under it');

done_testing();
