# pgdlt's development targets, and what they read from production.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Project;
use Test::More;

my $node = Dlt::Node->launch('targets');

$node->sql(<<~'SQL');
	CREATE SCHEMA bronze_shop;
	CREATE TABLE bronze_shop.events (id int, amount int);
	INSERT INTO bronze_shop.events VALUES (1, 10), (2, 20);
	SQL

my $doubled =
  'CREATE MATERIALIZED VIEW doubled AS SELECT id, amount * 2 AS amount FROM ${ref_silver.shop.orders}';
my $total =
  'CREATE MATERIALIZED VIEW total AS SELECT sum(amount) AS total FROM ${ref_gold.shop.doubled}';
my $project = Dlt::Project->new(
	$node,
	'sources.yml' => 'sources: [{schema: shop, tables: [events]}]',
	'datasets/silver/shop/orders.sql' =>
	  'CREATE STREAMING TABLE orders AS SELECT * FROM STREAM(${src_shop.events})',
	'datasets/gold/shop/doubled.sql' => $doubled,
	'datasets/gold/shop/total.sql' => $total,
	'datasets/gold/shop/shown.sql' => 'CREATE VIEW shown AS TABLE ${ref_gold.shop.total}');

sub production
{
	return $node->sql(<<~'SQL');
		SELECT xmin, * FROM silver_shop.orders; SELECT xmin, * FROM gold_shop.doubled;
		SELECT xmin, * FROM gold_shop.total;
		SELECT dataset, last_refresh, pending_rows FROM dlt.datasets WHERE dataset !~ '^dev_' ORDER BY 1;
		SQL
}

sub copies
{
	return $node->sql(<<~'SQL');
		SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class
		WHERE relnamespace::regnamespace::text ~ '^dev_' AND relkind IN ('r', 'v')
		SQL
}

sub references
{
	my ($arguments) = @_;

	return join ', ',
	  map { "$_->{copy} $_->{reads}" } @{ $project->json($arguments)->{references} };
}

$project->run($_) for qw(deploy run);
$node->sql('INSERT INTO bronze_shop.events VALUES (3, 30)');
my $production = production();

subtest 'with the rights of production' => sub {
	local $ENV{PGDLT_USER} = 'Me';

	$project->run('run --target dev');
	is($node->sql('TABLE dev_me_gold_shop.shown'), 120, 'a target has its own positions');
	$project->run('run --target dev --full-refresh');
	$project->run('drop --target dev');
	is($node->sql(q{SELECT count(*) FROM pg_namespace WHERE nspname ~ '^dev_'}), 0, 'drop');

	is(references('run -t dev --defer -s doubled'), 'production silver_shop.orders', 'defer');
	is(copies(), 'doubled', 'builds the selection alone');
	$project->run('run -t dev --full-refresh');
	is($node->sql('SELECT sum(amount) FROM dev_me_gold_shop.doubled'), 60, 'and lasts');
	is(production(), $production, 'production is neither refreshed nor changed');

	$node->sql('CREATE VIEW public.report AS TABLE dev_me_gold_shop.doubled');
	like(($project->attempt('drop -t dev'))[2], qr/view public.report/, 'a drop does not cascade');
	$node->sql('DROP VIEW public.report; CREATE TABLE dev_me_gold_shop.notes ()');
	like(($project->attempt('drop -t dev'))[2], qr/dev_me_gold_shop stays/, 'nor take other tables');
	$node->sql('DROP SCHEMA dev_me_gold_shop CASCADE');
};

$node->sql(<<~'SQL');
	CREATE ROLE analyst LOGIN;
	GRANT CREATE ON DATABASE postgres TO analyst;
	GRANT USAGE ON SCHEMA silver_shop, gold_shop TO analyst;
	GRANT SELECT, TRIGGER ON ALL TABLES IN SCHEMA silver_shop, gold_shop TO analyst;
	SQL

subtest 'a copy shows what its file gives' => sub {
	my $file = 'datasets/gold/shop/copy.sql';
	my $copy = 'CREATE STREAMING TABLE copy AS SELECT * FROM STREAM(${ref_silver.shop.orders})';
	my $sum = 'SELECT sum(amount) FROM dev_me_gold_shop.copy';
	local $ENV{PGDLT_USER} = 'me';

	$project->put($file => $copy);
	for my $step ([ 'run --defer -s copy', 30 ], [ 'run -s +copy', 60 ],
		[ 'run --defer --favor-state -s copy', 30 ])
	{
		$project->run("$step->[0] -t dev");
		is($node->sql($sum), $step->[1], "after $step->[0]");
	}
	$project->put($file => "$copy WHERE id = 1");
	$project->run('run -t dev');
	is($node->sql($sum), 10, 'after an edit');

	$project->put($file => 'CREATE VIEW copy AS SELECT total AS amount FROM ${ref_gold.shop.shown}');
	$project->run("$_ -t dev") for 'drop', 'run', 'run --defer --favor-state -s copy', 'run';
	is($node->sql($sum), 60, 'what is deferred through a view stays so');
	$project->run('drop -t dev');
	$project->put($file => undef);
};

subtest 'as an ordinary role' => sub {
	my $dev = '-U analyst --target dev';

	is_deeply($project->column("run $dev --defer -s modified", 'method'), {}, 'nothing is modified');
	$project->put('datasets/gold/shop/doubled.sql' => $doubled =~ s/2/3/r);
	$project->run("run $dev --defer -s modified+");
	is(copies(), 'doubled shown total', 'what is modified, and downstream');
	is($node->sql('TABLE dev_analyst_gold_shop.total'), 90, 'has the new result');

	is(references("run $dev --defer -s total"), 'dev dev_analyst_gold_shop.doubled', 'an old copy wins');
	is(references("deploy $dev --defer --favor-state -s total"),
		'production gold_shop.doubled', 'unless production is favoured');
	$project->run("run $dev");
	is($node->sql('TABLE dev_analyst_gold_shop.total'), 60, 'which a plain run keeps to');
	is($project->column("status $dev", 'file')->{'dev_analyst_gold_shop.total'},
		'unchanged', 'and status knows');

	$project->put(
		'datasets/gold/shop/first.sql' => 'CREATE LIVE TABLE first AS SELECT 1 AS n',
		'datasets/gold/shop/second.sql' => 'CREATE LIVE TABLE second AS TABLE ${ref_gold.shop.first}');
	like(($project->attempt("run $dev --defer -s second"))[2],
		qr/gold.shop.first, which is neither/, 'a parent that is nowhere');

	local $ENV{PGDLT_USER} = 'ana';
	$project->run("drop $dev");
	is(copies(), 'doubled shown total', "another developer's target stays");
	delete $ENV{PGDLT_USER};
	$project->put('datasets/gold/shop/total.sql' => 'broken (');
	$project->run("drop $dev");
	is(copies(), '', 'a drop needs no files');
	is(production(), $production, 'production is as it was');
};

subtest 'a target keeps out of schemas that are not its own' => sub {
	$node->sql('CREATE SCHEMA old_gold_shop; CREATE TABLE old_gold_shop.kept ()');
	$project->put(
		'datasets/gold/shop/total.sql' => $total,
		'dlt.yml' => "targets: {old: {prefix: old_}, near: {prefix: gold_}}\nschemas: {silver.shop: shop}");
	like(($project->attempt('run -t old'))[2], qr/"old_gold_shop" does not belong/, 'one in use');
	like(($project->attempt('run -t near'))[2], qr/"gold_shop" does not belong/, "production's");
	$project->run("drop -t $_") for qw(old near);
	is(production(), $production, 'production is as it was');
};

$project->put('dlt.yml' => undef);
$project->run('run --select total');
is($node->sql('TABLE gold_shop.total'), 120, 'and still gets its waiting row');

done_testing();
