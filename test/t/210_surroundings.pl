# Settings, the calendar and the database's encoding do not change what a dataset holds.
use strict;
use warnings;

use Dlt::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Dlt::Node->launch('surroundings');

$node->sql(<<~'SQL');
	CREATE TABLE tagged AS SELECT i, ARRAY[1] AS tags FROM generate_series(1, 5000) i;
	CREATE INDEX ON tagged USING gin (tags);
	SET gin_fuzzy_search_limit = 10;
	SET enable_seqscan = off;
	SELECT dlt.create_materialized_view('found', $$SELECT i FROM tagged WHERE tags @> '{1}'$$);
	SELECT dlt.refresh();
	SQL
is($node->sql('SELECT count(*) FROM found'), 5000, 'a fuzzy search limit does not apply');

is( $node->sql(<<~'SQL'), "\n02-29 0", 'a schedule may wait for decades');
	SELECT dlt.create_pipeline('rare', schedule => '0 0 29 2 */7');
	SELECT to_char(next_run_at, 'MM-DD ') || extract(dow FROM next_run_at)
	FROM dlt.pipelines WHERE pipeline = 'rare';
	SQL

SKIP:
{
	skip 'transaction_timeout comes with 17', 1 if $node->sql('SHOW server_version_num') < 170_000;
	$node->sql(<<~'SQL');
		SELECT dlt.create_materialized_view('slow.nap', 'SELECT pg_sleep(1)::text');
		ALTER DATABASE postgres SET transaction_timeout = '500ms';
		SQL
	is($node->sql(<<~'SQL'), 'completed', 'workers have no transaction timeout');
		SET transaction_timeout = 0;
		SELECT dlt.start('slow') \gset
		SELECT dlt.wait(:start, '3 minutes');
		ALTER DATABASE postgres RESET transaction_timeout;
		SQL
}

subtest 'a restore into another encoding' => sub {
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/latin.sql';
	my $topics = 'SELECT topic FROM dlt.store_topics ORDER BY 1';

	$node->sql(q{CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0});
	$node->use_database('latin');
	$node->sql(<<~'SQL');
		CREATE EXTENSION dlt;
		CREATE TABLE stores AS SELECT U&'M\00E1laga' AS name;
		SELECT dlt.create_materialized_view('short', 'TABLE stores', refresh_policy => 'incremental');
		SELECT dlt.expect_or_quarantine('short', 'is_faro', $$name = 'Faro'$$);
		SELECT dlt.create_demux('feed', stores => 'TABLE stores');
		SELECT dlt.refresh();
		CREATE SERVER unused FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '127.0.0.1:1');
		SELECT dlt.create_kafka_sink('sink', 'feed', 'unused', 'store.{store}');
		SQL
	my $before = $node->sql($topics);

	$node->command_ok([ 'pg_dump', '--file', $dump, 'latin' ], 'dump');
	$node->use_new_database('unicode');
	$node->sql("\\i $dump");
	like($before, qr/^store[.]M_+laga-/, 'a store has a topic');
	is($node->sql($topics), $before, 'which keeps its name');
	is($node->sql('SELECT count(*) FROM dlt.quarantine'), 1, 'a row is in quarantine');
	$node->sql('DELETE FROM stores');
	is($node->refresh('short')->{'public.short'}, 'incremental', 'the view goes on');
	is($node->sql('SELECT count(*) FROM dlt.quarantine'), 0, 'and the row leaves with its source');
};

done_testing();
