# Thousands of partitions on a lock table of the default size, and more than a small one holds.

use strict;
use warnings FATAL => 'all';

use Dlt::Pipelines;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Dlt::Pipelines->launch_preloaded(
	'primary',
	'wal_level = replica',
	'max_wal_senders = 10',
	'autovacuum = off');

$node->backup('base');
my $standby = Dlt::Node->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->use_database('postgres');
$standby->start;

sub add_stores
{
	my ($first, $final) = @_;

	return $node->sql(<<~"SQL");
		INSERT INTO raw (store, note) SELECT s, md5(s::text) FROM generate_series($first, $final) s
		SQL
}

sub define
{
	return $node->sql(<<~'SQL');
		DROP TABLE IF EXISTS raw;
		CREATE TABLE raw (id serial, store int, note text);
		SELECT dlt.create_streaming_table('shop.sales', 'SELECT * FROM STREAM(raw)',
		    partition_by => 'store', columns => 'id int, store int, note text, PRIMARY KEY (store, id)');
		SELECT dlt.create_streaming_table('shop.copy', 'SELECT * FROM STREAM(shop.sales)');
		SELECT dlt.create_materialized_view('shop.totals',
		    'SELECT store, count(*) FROM shop.sales GROUP BY 1');
		SQL
}

sub partitions
{
	return $node->sql(q{SELECT count(*) FROM pg_inherits WHERE inhparent = 'shop.sales'::regclass});
}

sub all_is_there
{
	my ($when) = @_;

	$node->holds('shop.copy', 'TABLE raw', "a stream has each row once $when");
	return $node->holds('shop.totals', 'SELECT store, count(*) FROM raw GROUP BY 1', "a view is right $when");
}

define();
add_stores(1, 2000);
$node->refresh('shop');
is(partitions(), 2000, 'one transaction makes 2,000 partitions with a key and TOAST');
all_is_there('after that');
$node->wait_for_catchup($standby);
is($standby->sql('SELECT count(*) FROM shop.sales'), 2000, 'a standby replays it');

add_stores(7, 7);
is($node->sql(<<~'SQL'), "3\nshop.sales_7", 'a refresh locks only the partition that it writes');
	BEGIN;
	SELECT count(*) FROM dlt.refresh('shop');
	SELECT relation::regclass FROM pg_locks WHERE relation::regclass::text ~ 'sales_\d+$';
	COMMIT;
	SQL

$node->fails(
	<<~'SQL', qr/53400: cannot make 2000 partitions/, 'the locks of a drop count too, as they do on a standby');
	BEGIN;
	SELECT dlt.drop('shop.sales', cascade => true);
	SELECT dlt.create_streaming_table('shop.sales', 'SELECT * FROM STREAM(raw)', partition_by => 'store');
	SELECT dlt.refresh('shop');
	SQL

$node->sql('DROP SCHEMA shop CASCADE');
is($node->footprint, '', 'they can be dropped');

# With some 400 lock slots, the same limits are met by far fewer partitions.
$node->wait_for_catchup($standby);
for my $server ($node, $standby)
{
	$server->append_conf('postgresql.conf', "max_locks_per_transaction = 10\nmax_connections = 10");
	$server->restart;
	$node->sql('CHECKPOINT');
	$node->wait_for_catchup($standby);
}

define();
add_stores(1, 200);
$node->sql(q{SELECT dlt.create_pipeline('shop', max_workers => 1)});
$node->fails(
	q{SELECT dlt.refresh('shop')},
	qr/53400: cannot make 200 partitions.*max_locks_per_transaction from 10 to at least \d\d,/s,
	'too many for one transaction');
is($node->run_update(q{'shop'}), 'completed', 'a worker makes them in steps');
is(partitions(), 200, 'all of them');
all_is_there('after a worker');
is($node->sql(q{SELECT count(*) FROM pg_stats WHERE tablename = 'sales'}), 3, 'it analyzes the table');

add_stores(201, 260);
is($node->sql(<<~'SQL'), '', 'partitions that were rolled back do not count');
	DO $$ BEGIN
	    FOR i IN 1..3 LOOP
	        BEGIN
	            PERFORM dlt.refresh('shop.sales');
	            RAISE division_by_zero;
	        EXCEPTION WHEN division_by_zero THEN
	        END;
	    END LOOP;
	END $$
	SQL

$node->fails(
	<<~'SQL', qr/53400: cannot write 1060 partitions.*to at least \d\d,/s, 'too many to write');
	BEGIN;
	INSERT INTO raw (store) SELECT generate_series(1001, 2000);
	SELECT dlt.refresh('shop');
	SQL

$node->wait_for_catchup($standby);
is($standby->sql('SELECT count(*) FROM shop.sales_200'), 1, 'the standby has kept up');

# Rows wait in both logs during the dump.
$node->refresh('shop.sales');
add_stores(260, 261);
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->command_ok([ 'pg_dump', '--format=directory', '--no-sync', "--file=$dump", 'postgres' ], 'dump');
$node->use_new_database('restored');
$node->command_ok([ 'pg_restore', '--exit-on-error', '--jobs=2', '--dbname=restored', $dump ], 'restore');
is($node->refresh('shop')->{'shop.totals'}, 'incremental', 'the pipeline goes on');
is(partitions(), 261, 'and makes partitions');
all_is_there('after a restore');

# Reading the table takes a slot for each index of each partition.
$node->sql(<<~'SQL' . 'CREATE INDEX ON wide.sales (id);' x 10);
	SELECT dlt.create_streaming_table('wide.sales', 'SELECT id, store FROM STREAM(raw) WHERE store <= 150',
	                                  partition_by => 'store');
	SQL
$node->run_update(q{'wide'});
$node->fails(
	<<~'SQL', qr/53200: out of shared memory.*from 10 to at least \d+,/s, 'too many to read');
	SELECT dlt.create_materialized_view('wide.totals', 'SELECT count(*) FROM wide.sales');
	SELECT dlt.refresh('wide');
	SQL

done_testing();
