# A dump that starts while a rebuild is reloading a view's state.
use strict;
use warnings;

use Dlt::Node;
use IPC::Run qw(start);
use PostgreSQL::Test::Utils;
use Test::More;

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $query = 'SELECT k, sum(n) FROM numbers GROUP BY k';
my $node = Dlt::Node->launch('dump_rebuild');
my $connection = $node->connstr('postgres');

$node->sql(<<~"SQL");
	CREATE TABLE numbers AS SELECT i AS k, i AS n FROM generate_series(1, 20000) i;
	SELECT dlt.create_materialized_view('sums', '$query');
	SELECT dlt.refresh();
	SQL

my $commands = "BEGIN;\nSELECT dlt.refresh(full_refresh => true);\n\\echo rebuilt\n";
my $printed = '';
my $rebuild = start([ 'psql', '-XAtq', $connection ], \$commands, \$printed);

$rebuild->pump until $printed =~ /rebuilt/;
my $dumper = start([ 'pg_dump', "--file=$dump", $connection ]);

$node->wait_until('the dump waits', 'SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)');
$commands .= "COMMIT;\n\\q\n";
ok($rebuild->finish, 'the rebuild commits');
ok($dumper->finish, 'the dump succeeds');

$node->use_new_database('restored');
$node->sql(slurp_file($dump));
$node->sql('INSERT INTO numbers VALUES (1, 1)');
like(
	$node->sql('SELECT method, reason FROM dlt.refresh()'),
	qr/^full[|]its state table .* emptied/,
	'the empty state is noticed');
is($node->sql("SELECT count(*) FROM ($query EXCEPT ALL TABLE sums) d"), 0, 'the view is right');
$node->sql('INSERT INTO numbers VALUES (1, 1)');
is($node->sql('SELECT method FROM dlt.refresh()'), 'incremental', 'and is incremental again');

done_testing();
