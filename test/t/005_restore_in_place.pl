# Restores into a database that is not empty: with --clean, and of data into an existing schema.
use strict;
use warnings;

use Dlt::Node;
use Dlt::TableState;
use PostgreSQL::Test::Utils;
use Test::More;

my $folder = PostgreSQL::Test::Utils::tempdir;
my $node = Dlt::Node->launch('origin');

Dlt::TableState->create_owner($node);
my $table_state = Dlt::TableState->new($node, 'shop');

# What a shop lacks: partitions with keys, a type and a function of the user's, and a pipeline.
$node->sql(<<~'SQL');
	CREATE SCHEMA edge;
	CREATE TYPE size AS ENUM ('small', 'large');
	CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN $1 * 2;
	CREATE TABLE prices (id int PRIMARY KEY, store int, size size);
	INSERT INTO prices VALUES (1, 41, 'small'), (2, 42, 'large');
	SELECT dlt.create_streaming_table('edge.by_store', 'SELECT * FROM STREAM(prices)',
	    columns => 'PRIMARY KEY (store, id)', partition_by => 'store');
	SELECT dlt.create_materialized_view('edge.sizes', 'SELECT id, size, count(*) FROM prices GROUP BY id');
	SELECT dlt.apply_changes('edge.mirror', 'CHANGES(prices)', keys => '{id}');
	SELECT dlt.create_demux('edge.feed', stores => 'VALUES (41), (42)');
	SELECT dlt.add_route('edge.feed', 'prices', keys => '{id}', store_column => 'store');
	SELECT dlt.create_pipeline('edge', schedule => '0 0 1 1 *');
	SELECT dlt.refresh('edge');
	INSERT INTO prices VALUES (3, 41, 'large');
	SQL

sub dump_text
{
	my ($database) = @_;
	my ($text, $errors) = run_command([ 'pg_dump', $node->connstr($database) ]);

	die $errors if $errors ne '';

	# The order of rows means nothing, and statistics are not the restore's.
	return [ sort grep { !/^\\(?:un)?restrict/ } split /\n/, $text ];
}

sub restores
{
	my ($database, $program, @arguments) = @_;

	return $node->command_checks_all([ $program, "--dbname=$database", @arguments ],
		0, [], [qr/\A\z/], "$program runs without a message");
}

sub check_edge
{
	$node->sql("INSERT INTO prices VALUES (4, 43, 'small'); SELECT dlt.refresh('edge')");
	$node->holds('edge.by_store', 'TABLE prices', 'a stream has each row once');
	$node->holds('edge.sizes', 'SELECT id, size, 1::bigint FROM prices', 'a view equals its query');
	$node->holds('edge.mirror', 'TABLE prices', 'a mirror equals its table');
	is($node->sql("SELECT count(*) FROM dlt.read_feed('edge.feed', '41')"), 2, 'a feed has its entries');
	return;
}

my @psql = qw(psql -X --quiet --output=/dev/null --set=ON_ERROR_STOP=1);
my %dumps = (
	custom => ['--format=custom'],
	clean => ['--clean'],
	schema => ['--schema-only'],
	data => ['--data-only'],
	inserts => [qw(--data-only --inserts --disable-triggers)],
	partial => [qw(--exclude-table-data=edge.sizes --exclude-table-data=edge.mirror)],
	sourceless => ['--exclude-table-data=public.prices'],
	prices => [qw(--format=custom --table=prices)]);

$node->command_ok([ 'pg_dump', @{ $dumps{$_} }, "--file=$folder/$_", 'postgres' ], "dump: $_") for sort keys %dumps;
$node->sql('CREATE DATABASE live TEMPLATE postgres');
my $as_dumped = dump_text('postgres');

my %cleaning = (
	script => [ @psql, "--file=$folder/clean" ],
	atomic => [ 'pg_restore', qw(--clean --single-transaction), "$folder/custom" ],
	parallel => [ 'pg_restore', qw(--clean --if-exists --jobs=3), "$folder/custom" ]);

for my $name (sort keys %cleaning)
{
	subtest "--clean: $name" => sub {

		# The dump knows nothing of these: more rows, a partition, a flow, state, and a log.
		$node->sql(<<~'SQL');
			INSERT INTO prices VALUES (9, 49, 'small');
			SELECT dlt.create_materialized_view('edge.sizes',
			    'SELECT min(twice(id)) AS id, size, count(DISTINCT store) FROM prices GROUP BY size');
			SELECT dlt.append_flow('edge.by_store', 'late',
			    'SELECT -id AS id, 0 AS store FROM STREAM(edge.sizes, skip_changes => true)');
			SELECT dlt.create_pipeline('shop', retries => 0);
			SELECT dlt.refresh('edge');
			SQL
		restores('postgres', @{ $cleaning{$name} });
		is_deeply(dump_text('postgres'), $as_dumped, 'the database is as it was dumped');
	};
}
check_edge();
$table_state->check_moved($node);

my %loading = (
	script => [ @psql, "--file=$folder/data" ],
	inserts => [ @psql, "--file=$folder/inserts" ],
	parallel => [ 'pg_restore', qw(--data-only --disable-triggers --jobs=3), "$folder/custom" ]);

for my $name (sort keys %loading)
{
	subtest "schema, then data: $name" => sub {
		$node->use_new_database($name);
		restores($name, @psql, "--file=$folder/schema");
		restores($name, @{ $loading{$name} });
		is_deeply(dump_text($name), $as_dumped, 'the database is as it was dumped');
		check_edge();
	};
}

subtest 'statements that follow a dump in its session' => sub {
	$node->use_new_database('seeded');
	restores('seeded', @psql, "--file=$folder/schema", "--file=$folder/data",
		"--command=INSERT INTO public.prices VALUES (8, 48, 'small')");
	check_edge();
};

subtest 'a dump that leaves out the rows of datasets' => sub {
	$node->use_new_database('partial');
	restores('partial', @psql, "--file=$folder/partial");
	is($node->sql("SELECT dataset FROM dlt.datasets WHERE state = 'failed'"), 'edge.mirror', 'a mirror has failed');
	$node->fails("SELECT dlt.refresh('edge')", qr/55000: the rows of edge.mirror are missing/, 'and says why');
	$node->sql("SELECT dlt.refresh('edge.mirror', full_refresh => true)");
	check_edge();
};

subtest 'a dump that leaves out the rows of a source' => sub {
	$node->use_new_database('sourceless');
	restores('sourceless', @psql, "--file=$folder/sourceless");
	is($node->refresh('edge.sizes')->{'edge.sizes'}, 'full', 'a view is rebuilt');
	is($node->sql('SELECT count(*) FROM edge.sizes'), 0, 'and equals its query');
};

subtest 'data alone, into a database that has datasets' => sub {
	$node->use_database('live');
	$node->command_checks_all(
		[ 'psql', '-X', '--dbname=live', "--file=$folder/data" ], 2, [],
		[qr/cannot restore the data of dlt into database "live".*--clean/s], 'it is refused');
	is_deeply(dump_text('live'), $as_dumped, 'nothing has changed');
	$node->command_checks_all(
		[ 'pg_restore', qw(--dbname=live --data-only --schema=edge), "$folder/custom" ], 1, [],
		[qr/cannot restore rows into dataset edge.by_store/], 'so are the rows of datasets');
	is_deeply(dump_text('live'), $as_dumped, 'nothing has changed');
};

subtest '--clean of one source' => sub {
	$node->sql("INSERT INTO prices VALUES (9, 49, 'small')");
	$node->command_ok([ 'pg_restore', qw(--dbname=live --clean), "$folder/prices" ], 'it runs');
	is($node->sql('SELECT array_agg(id ORDER BY id) FROM prices'), '{1,2,3}', 'the table is as it was dumped');
	$node->fails("INSERT INTO prices VALUES (1)", qr/23505/, 'with its primary key');
	is( $node->sql("SELECT string_agg(dataset, ' ' ORDER BY dataset) FROM dlt.datasets WHERE state = 'failed'"),
		'edge.by_store edge.feed edge.mirror edge.sizes',
		'its readers have failed');
	is($node->sql("SELECT ok FROM dlt.verify('edge.sizes')"), 'f', 'and do not verify');

	$node->sql(<<~'SQL');
		SELECT dlt.create_streaming_table('edge.by_store', 'SELECT * FROM STREAM(prices)',
		    reset => true, allow_loss => true);
		SELECT dlt.create_materialized_view('edge.sizes', 'SELECT id, size, count(*) FROM prices GROUP BY id');
		SELECT dlt.add_route('edge.feed', 'prices', keys => '{id}', store_column => 'store');
		SELECT dlt.apply_changes('edge.mirror', 'CHANGES(prices)', keys => '{id}', keep_rows => true);
		SQL
	check_edge();
	is($node->sql("SELECT DISTINCT state FROM dlt.datasets WHERE dataset IN ('edge.by_store', 'edge.sizes')"),
		'fresh', 'until they are defined again');
};

done_testing();
