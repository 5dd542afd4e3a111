# pgdlt plan holds nobody up and waits for nobody, and a developer's copy gives way to production.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Project;
use Test::More;

my $node = Dlt::Node->create('out_of_the_way', 'max_prepared_transactions = 3');
$node->start;
$node->sql(<<~'SQL');
	CREATE SCHEMA bronze_shop;
	CREATE TABLE bronze_shop.events (id int, amount int, note text);
	CREATE TABLE bronze_shop.rates (id int, rate int);
	INSERT INTO bronze_shop.events VALUES (1, 10), (2, 10);
	SQL

my $events = 'FROM STREAM(${src_shop.events})';
my $orders = '${ref_silver.shop.orders}';
my %first = (
	'sources.yml' => 'sources: [{schema: shop, tables: [events, rates]}]',
	'datasets/silver/shop/orders.sql' => "CREATE STREAMING TABLE orders AS SELECT id, amount $events",
	'datasets/silver/shop/latest.sql' =>
	  "CREATE STREAMING TABLE latest; CREATE FLOW f AS AUTO CDC INTO latest $events KEYS (id) SEQUENCE BY amount",
	'datasets/silver/shop/rates.sql' => undef,
	'datasets/gold/shop/total.sql' => "CREATE MATERIALIZED VIEW total AS SELECT sum(amount) AS total, count(*) AS n FROM $orders",
	'datasets/gold/shop/again.sql' => "CREATE STREAMING TABLE again AS SELECT id FROM STREAM($orders)",
	'datasets/gold/shop/shown.sql' => 'CREATE VIEW shown AS SELECT total, n FROM ${ref_gold.shop.total}');
my $project = Dlt::Project->new($node, %first);

$project->run($_) for qw(deploy run);

# Plan beside an open writer, reader and refresh; then deploy alone, and expect the same outcome.
sub plans_truly
{
	my ($name, $status, $options, %files) = @_;

	$project->put(%files);
	$node->sql(<<~'SQL');
		INSERT INTO bronze_shop.events SELECT max(id) + 1, 10 FROM bronze_shop.events;
		BEGIN; SELECT FROM dlt.refresh(); PREPARE TRANSACTION 'refresh';
		BEGIN; LOCK bronze_shop.events, bronze_shop.rates, silver_shop.orders IN ROW EXCLUSIVE MODE; PREPARE TRANSACTION 'writer';
		BEGIN; SELECT FROM gold_shop.shown, gold_shop.again, silver_shop.latest; PREPARE TRANSACTION 'reader';
		SQL
	my $plan = $project->json("plan $options");
	$node->sql("COMMIT PREPARED '$_'") for qw(refresh writer reader);
	my $deploy = $project->json("deploy $options");

	is($deploy->{status}, $status, "$name: the deploy") or diag explain $deploy;
	is_deeply($plan, $deploy, "$name: the plan says the same") or diag explain $plan;
	$project->run('run') if $status == 0;
	return;
}

subtest 'a plan' => sub {
	local $ENV{PGOPTIONS} = '-c lock_timeout=3s';

	plans_truly('nothing new', 0, '');
	plans_truly(
		'new columns, and a new source', 0, '',
		'datasets/silver/shop/orders.sql' => "CREATE STREAMING TABLE orders AS SELECT id, amount, note $events",
		'datasets/silver/shop/rates.sql' => 'CREATE MATERIALIZED VIEW rates AS TABLE ${src_shop.rates}',
		'datasets/gold/shop/total.sql' =>
		  "CREATE MATERIALIZED VIEW total AS SELECT sum(amount) AS total, count(*) AS n, max(note) AS note FROM $orders",
		'datasets/gold/shop/shown.sql' => 'CREATE VIEW shown AS SELECT total, n, note FROM ${ref_gold.shop.total}');
	plans_truly(
		'a column dropped and one retyped', 0, '',
		'datasets/gold/shop/total.sql' => "CREATE MATERIALIZED VIEW total AS SELECT sum(amount)::text AS total, count(*) AS n FROM $orders",
		'datasets/gold/shop/shown.sql' => $first{'datasets/gold/shop/shown.sql'});
	plans_truly('a widening', 0, '',
		'datasets/silver/shop/orders.sql' => "CREATE STREAMING TABLE orders AS SELECT id::bigint, amount, note $events");
	plans_truly('a constraint that the rows break', 1, '',
		'datasets/silver/shop/orders.sql' => "CREATE STREAMING TABLE orders (note text NOT NULL) AS SELECT id::bigint, amount, note $events");
	plans_truly('a loss', 1, '', %first{'datasets/silver/shop/orders.sql'});
	plans_truly('a reset', 0, '--reset orders+');
	plans_truly('other keys', 0, '--reset latest',
		'datasets/silver/shop/latest.sql' => $first{'datasets/silver/shop/latest.sql'} =~ s/KEYS \(id\)/KEYS (id, amount)/r =~ s/BY amount/BY id/r);
	$node->fails('BEGIN; SELECT dlt_internal.begin_dry_run(); COMMIT', qr/cannot commit a dry run/, 'it cannot be committed');
};

subtest 'a copy' => sub {
	my $develop = 'run --target dev --defer --select total,again,shown';
	my $states = q{SELECT string_agg(state, ' ' ORDER BY dataset) FROM dlt.datasets WHERE dataset ~ '^dev_'};
	local $ENV{PGDLT_USER} = 'ann';

	$project->put('datasets/gold/shop/shown.sql' => "CREATE VIEW shown AS SELECT amount FROM $orders");
	$project->run($_) for 'deploy', 'run', $develop;
	is(($project->attempt('run --full-refresh -s orders+'))[0], 0, 'does not stop a full refresh');
	is(($project->attempt('deploy --reset orders+'))[0], 0, 'or a reset');
	$project->run($_) for 'run', "$develop --full-refresh";

	$project->put(
		'datasets/silver/shop/orders.sql' => "CREATE STREAMING TABLE orders AS SELECT id $events",
		'datasets/gold/shop/total.sql' => "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM $orders",
		'datasets/gold/shop/shown.sql' => "CREATE VIEW shown AS SELECT id FROM $orders");
	is(($project->attempt("$_ --reset orders+"))[0], 0, "or a $_ that drops its column") for qw(plan deploy);
	like($node->sql($states), qr/ failed$/, 'it fails instead');
	$project->run($_) for 'run', "$develop --full-refresh";
	is($node->sql($states), 'fresh fresh', 'until it is run again');

	$node->sql(q{LOAD 'dlt'; ALTER SYSTEM SET dlt.max_log_size = 64; SELECT pg_reload_conf()});
	$node->wait_until(
		'its backlog is dropped', <<~'SQL');
		INSERT INTO bronze_shop.events SELECT g, 1 FROM generate_series(1, 10000) g;
		SELECT FROM dlt.refresh('gold_shop') \g /dev/null
		SELECT count(*) > 0 FROM dlt.event_log WHERE event = 'backlog dropped' AND dataset = 'dev_ann_gold_shop.again'
		SQL
	is(($project->attempt($develop))[0], 1, 'a stream that has lost its backlog does not go on');
	$project->run("$develop --full-refresh");
	$node->holds('dev_ann_gold_shop.again', 'SELECT id FROM silver_shop.orders', 'but starts over');

	$project->put('datasets/silver/shop/rates.sql' => 'CREATE MATERIALIZED VIEW rates AS SELECT rate FROM ${src_shop.rates}');
	$project->run('run --target dev --select rates');
	$node->sql(q{SELECT dlt.drop('silver_shop.rates')});
	is(($node->attempt($_))[0], 0, $_) for 'ALTER TABLE bronze_shop.rates DROP rate', 'DROP TABLE bronze_shop.rates';
	$project->run('drop --target dev');
};

done_testing();
