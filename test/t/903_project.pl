# pgdlt in production: init, plan, deploy, run and status.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Project;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Dlt::Node->create('project', 'max_prepared_transactions = 1');
$node->start;

subtest 'the sample works in an empty database' => sub {
	my $project = Dlt::Project->new($node);

	$project->run($_) for qw(init lint plan);
	is($node->sql(q{SELECT count(*) FROM pg_extension WHERE extname = 'dlt'}), 0, 'plan keeps nothing');
	like(($project->attempt('run'))[2], qr/pgdlt deploy/, 'run needs a deploy');
	$project->run($_) for qw(deploy run);
	is($node->sql('TABLE gold_shop.revenue ORDER BY 1'), "north|2|22.5\nsouth|1|8", 'rows');
	like($project->run('graph -s src_shop.orders+'), qr/revenue/, 'a source that the project fills');
	is(($project->attempt('init'))[0], 1, 'init overwrites nothing');

	# script(1) gives it a terminal.
	local $ENV{TERM} = 'xterm';
	local $ENV{SHELL} = '/bin/sh';
	delete local @ENV{qw(NO_COLOR PG_COLOR)};
	my (undef, $shown) = $project->execute(qw(script -qec), 'pgdlt run', '/dev/null');
	like($shown, qr{\[#+\.+\] 1/3 silver_shop.orders.*\e\[2mnone}s, 'a terminal gets a bar and colour');
	unlike(join('', $project->attempt('run')), qr/[\e\r]/, 'a pipe gets neither');
};

subtest "an outside team's project" => sub {
	my $folder = ($ENV{DLT_SHARED} // '') . '/projects/vendas';
	plan skip_all => "there is no $folder" if !-d $folder;
	my $project = Dlt::Project->new($node);

	$node->use_new_database('vendas');
	$node->sql(slurp_file("$folder/sources.sql"));
	$project->run("$_ -C $folder") for qw(lint deploy run);
	$node->sql(<<~'SQL');
		UPDATE bronze_vendas.clientes SET uf = 'pr' WHERE id = 1;
		UPDATE bronze_vendas.pedidos_2 SET deleted_at = now() WHERE id = 1;
		SQL
	is(join(' ', values %{ $project->column("run -C $folder", 'method') }),
		join(' ', ('incremental') x 4), 'refreshes incrementally');
	$node->holds(
		'(SELECT pedido_id, valor_total FROM gold_vendas.fct_pedido)',
		'SELECT id, round(valor_total, 2) FROM bronze_vendas.pedidos_2 WHERE deleted_at IS NULL',
		'to the right rows');
	is( $node->sql(q{SELECT string_agg(pipeline, ' ' ORDER BY pipeline) FROM dlt.pipelines}),
		'vendas__gold vendas__silver', 'pipelines');
};

$node->use_new_database('shop');
$node->sql(<<~'SQL');
	CREATE TABLE "Events" (id int, store text, amount int, seq int);
	INSERT INTO "Events" VALUES (1, 'north', 10, 1), (2, 'south', 5, 1), (1, 'north', 12, 2);
	SQL

my $config = "schemas: {raw.shop: public}\nvars: {least: 0}\n";
my $log = 'CREATE STREAMING TABLE log AS SELECT id, store, amount, seq FROM STREAM ${src_shop.events}';
my $total = 'CREATE MATERIALIZED VIEW total AS SELECT sum(amount) AS total FROM ${ref_gold.shop.large}';
my $project = Dlt::Project->new(
	$node,
	'dlt.yml' => $config,
	'sources.yml' => 'sources: [{schema: shop, catalog: raw, tables: [Events]}]',
	'datasets/silver/shop/log.sql' => $log,
	'datasets/silver/shop/orders.sql' => <<~'SQL' =~ s/\n/\r\n/gr,
		CREATE TEMPORARY VIEW input AS SELECT * FROM STREAM(${ref_silver.shop.log});
		CREATE STREAMING TABLE orders;
		CREATE FLOW upserts AS AUTO CDC INTO orders FROM input KEYS (id) SEQUENCE BY seq -- no semicolon
		SQL
	'datasets/silver/shop/ratios.sql' => <<~'SQL',
		CREATE TEMPORARY VIEW input AS TABLE ${src_shop.events};
		CREATE MATERIALIZED VIEW ratios AS SELECT id, 100 / amount AS ratio FROM input;
		SQL
	'datasets/gold/shop/best.sql' =>
	  'CREATE MATERIALIZED VIEW best AS SELECT max(ratio) AS ratio FROM ${ref_silver.shop.ratios}',
	'datasets/gold/shop/large.sql' =>
	  "\xef\xbb\xbfCREATE VIEW large AS SELECT * FROM \${ref_silver.shop.orders} WHERE amount > \${least}",
	'datasets/gold/shop/total.sql' => $total);

# The datasets whose value in a column is not the dull one.
sub notable
{
	my ($arguments, $column, $dull) = @_;
	my @rows = @{ $project->json($arguments)->{datasets} };

	return join ', ', sort map { "$_->{dataset} $_->{$column}" } grep { $_->{$column} ne $dull } @rows;
}

subtest 'plan and deploy' => sub {
	is(($project->attempt('plan --check'))[0], 1, 'the database is behind');
	is( notable('deploy --select orders', 'action', ''),
		'silver_shop.log create, silver_shop.orders create',
		'a selection brings the parents that are missing');
	$project->run($_) for 'deploy', 'plan --check';
	is( notable('run --select large', 'method', ''),
		'silver_shop.log append, silver_shop.orders apply_changes',
		'a view runs what is under it');
	$project->run('run');
	is($node->sql('TABLE gold_shop.total'), 17, 'rows');

	$project->put('datasets/gold/shop/total.sql' => "-- All of it\n\L$total\E;");
	is(notable('plan --check', 'action', 'unchanged'), '', 'layout is no change');
	is(notable('plan --var least=5', 'action', 'unchanged'), 'gold_shop.large replace', '--var');
	$project->put(
		'datasets/gold/shop/total.sql' => "$total WHERE id > 1",
		'datasets/gold/shop/best.sql' => undef);
	is( notable('plan', 'action', 'unchanged'),
		'gold_shop.best orphan, gold_shop.total rebuild',
		'a change, and a file that is gone');
	is( notable('status', 'file', 'unchanged'),
		'gold_shop.best orphan, gold_shop.total modified',
		'status agrees');
	like(($project->attempt('run'))[2], qr/gold_shop.total, have changed/, 'run warns');
	is(notable('deploy --select modified', 'action', 'orphan'), 'gold_shop.total rebuild', 'modified');
	$project->run($_) for 'plan --check', 'run';
	is($node->sql('TABLE gold_shop.total; TABLE gold_shop.best'), "5\n20", 'the orphan stays');
};

subtest 'errors lead to the file, and nothing is deployed' => sub {
	$project->put(
		'datasets/silver/shop/early.sql' => 'CREATE LIVE TABLE early AS SELECT 1 AS n',
		'datasets/silver/shop/wrong.sql' =>
		  "CREATE LIVE TABLE wrong AS\r\nSELECT id FROM \${src_shop.events} WHERE nope");
	is_deeply(
		[ @{ $project->json('deploy')->{error} }{qw(file line column sqlstate)} ],
		[ 'datasets/silver/shop/wrong.sql', 2, 41, '42703' ], 'place');
	is($node->sql(q{SELECT to_regclass('silver_shop.early')}), '', 'all or nothing');
	$project->put(map { ("datasets/silver/shop/$_.sql" => undef) } qw(early wrong));
};

subtest 'a failure skips only what is downstream' => sub {
	$project->put('datasets/gold/shop/best.sql' =>
		  'CREATE MATERIALIZED VIEW best AS SELECT max(ratio) AS ratio FROM ${ref_silver.shop.ratios}');
	$node->sql(q{INSERT INTO "Events" VALUES (3, 'west', 0, 1), (4, 'west', 2, 1)});
	like(join('|', $project->attempt('run --atomic')), qr/\A1\|.*log +skipped.*error: \S+ratios: div/s,
		'all at once fails, and says where');
	is($node->sql('SELECT count(*) FROM silver_shop.log'), 3, 'and keeps nothing');
	is(($project->attempt('run'))[0], 1, 'exit status');
	is($node->sql('TABLE gold_shop.total'), 7, 'the rest is refreshed');
	is(notable('run', 'method', 'none'), 'gold_shop.best skipped, silver_shop.ratios failed', 'methods');
	$node->wait_until('it is on record', sub { $project->run('status') =~ /ratios +failed.*by zero/ });
	like($project->run('status'), qr/best +blocked .*silver_shop\.ratios$/m, 'status names what is in the way');
	is_deeply($project->column('status', 'blocked_by')->{'gold_shop.best'}, ['silver_shop.ratios'], 'in JSON too');
};

subtest 'full refresh and reset' => sub {
	like(($project->attempt('run --full-refresh -s log'))[2], qr/silver_shop.orders/, 'refused');
	is( notable('run --full-refresh -s orders+', 'method', ''),
		'gold_shop.total full, silver_shop.log none, silver_shop.orders full',
		'of the selection alone');

	$project->put(
		'datasets/silver/shop/kept.sql' => <<~'SQL',
			CREATE STREAMING TABLE kept TBLPROPERTIES (pipelines.reset.allowed = false)
			AS SELECT id FROM STREAM ${src_shop.events}
			SQL
		'datasets/silver/shop/ratios.sql' => 'CREATE LIVE TABLE ratios AS SELECT 1 AS id, 1 AS ratio');
	$project->run($_) for 'deploy', 'run';
	is(notable('run --full-refresh', 'method', 'full'), 'silver_shop.kept none', 'a kept table');
	is(($project->attempt('run --full-refresh -s kept'))[0], 1, 'is refused if it is named');

	$project->put('datasets/silver/shop/orders.sql' => 'CREATE STREAMING TABLE orders;'
		  . 'APPLY CHANGES INTO orders FROM ${ref_silver.shop.log} KEYS (store) SEQUENCE BY seq, id');
	like(($project->attempt('deploy'))[2], qr/orders.sql:1:.*--reset/s, 'a loss is refused');
	like($project->run('deploy --reset orders'), qr/orders +rebuild/, 'unless it is asked for');
	is($node->sql('SELECT count(*) FROM silver_shop.orders'), 3, 'a row for each store, before any run');
	$project->run('deploy --reset orders');
	is($node->sql('SELECT count(*) FROM silver_shop.orders'), 3, 'as after a reset that changes nothing');
	$project->run('run');
};

subtest 'an error is placed in its file' => sub {
	my $file = 'datasets/gold/shop/placed.sql';

	$project->put($file => "-- \xC3\xA9\xC3\xA9\nCREATE LIVE TABLE placed AS\nSELECT 1 AS n, absent");
	like(($project->attempt('deploy'))[2], qr/placed.sql:3:16: column "absent"/, 'after wide characters');
	$project->put($file => undef);
};

subtest 'a renamed flow or source does not double the rows' => sub {
	my $file = 'datasets/silver/shop/log.sql';
	my $flow = $log =~ s/ AS /; CREATE FLOW main AS INSERT INTO log BY NAME /r;
	my $counts = 'SELECT count(*) FROM silver_shop.log; SELECT count(*) FROM silver_shop.orders';

	$project->put($file => $flow);
	like(($project->attempt('deploy'))[2], qr/log: that would read .* from the start.*--keep-rows/s, 'a flow');
	like(($project->attempt('deploy --reset log'))[2], qr/orders: that would restart its stream/, 'its readers');
	$project->run($_) for 'deploy --reset log+', 'plan --check', 'run';
	is($node->sql($counts), "5\n3", 'are loaded afresh');

	$node->sql(q{CREATE TABLE later AS SELECT 9 AS id, 'east' AS store, 1 AS amount, 1 AS seq});
	$project->put(
		$file => $flow =~ s/events/later/r,
		'sources.yml' => 'sources: [{schema: shop, catalog: raw, tables: [Events, later]}]');
	like(($project->attempt('deploy'))[2], qr/read public.later from the start/, 'a source');
	$project->run($_) for 'deploy --keep-rows log', 'run';
	is($node->sql($counts), "6\n4", 'may have new rows');
};

subtest 'what stands in the way is named' => sub {
	$node->sql('CREATE ROLE guest LOGIN; CREATE VIEW gold_shop.gone AS SELECT 1');
	like(($project->attempt('run -U guest'))[2], qr/not a dataset that you may/, 'missing rights');
	is(notable('plan', 'action', 'unchanged'), 'gold_shop.gone orphan', 'a view without a file');

	$node->sql(q{BEGIN; LOCK silver_shop.ratios; PREPARE TRANSACTION 'long'});
	{
		local $ENV{PGOPTIONS} = '-c lock_timeout=10ms';
		like(($project->attempt('plan'))[2], qr/A long transaction/, 'a lock');
	}
	my (undef, $output) = $project->execute('sh', '-c', <<~'SH');
		pgdlt run --json &
		until psql -XAtc 'SELECT 1 FROM pg_locks WHERE NOT granted' | grep -q 1; do sleep 0.05; done
		kill -TERM $! && wait
		SH
	like($output, qr/"ok": false.*"interrupted"/s, 'an interrupt');
	$node->sql(q{ROLLBACK PREPARED 'long'});
};

subtest 'warnings' => sub {
	my $warned = Dlt::Project->new(
		$node,
		'sources.yml' => 'sources: [{schema: till, tables: [sales]}]',
		'datasets/silver/till/sales.sql' => 'CREATE STREAMING TABLE sales (CONSTRAINT is_paid EXPECT (amount > 0))'
		  . ' AS SELECT * FROM STREAM(${src_till.sales})');

	$node->sql('CREATE SCHEMA bronze_till; CREATE TABLE bronze_till.sales AS SELECT generate_series(-1, 3) AS amount');
	$warned->run('deploy');
	like($warned->run('run'), qr/sales +is_paid +warn +2\n.*; 1 warning\./s, 'run tells of broken rules');
	is_deeply($warned->json('run')->{warnings}, [], 'but only for the rows that it read');
	$node->sql('INSERT INTO bronze_till.sales VALUES (0)');
	is($warned->json('run')->{warnings}[0]{failed_rows}, 1, 'as here');
	is($warned->json('status')->{warnings}[0]{failed_rows}, 3, 'status counts them all');
	$node->sql('DROP SCHEMA silver_till, bronze_till CASCADE');
};

subtest 'schedules' => sub {
	my $options = q{SELECT schedule, retries, notify FROM dlt.pipelines WHERE pipeline = 'shop__gold'};
	my $pipelines = "${config}pipelines:\n  shop__gold:\n    notify: team\@example.com\n";

	$project->put('dlt.yml' => "$pipelines    schedule: 0 3 1 1 *\n    retries: 1\n");
	is(($project->attempt('plan --check'))[0], 1, 'count as a change');
	$project->run($_) for 'deploy', 'plan --check';
	is($node->sql($options), '0 3 1 1 *|1|{team@example.com}', 'are set');
	$project->put('dlt.yml' => "$pipelines    schedule: 1h\n");
	$project->run($_) for 'deploy', 'plan --check';
	$project->put('dlt.yml' => "$pipelines    schedule: often\n");
	like(($project->attempt('deploy'))[2], qr/dlt.yml:4:.*often/, 'are checked');
	$project->put('dlt.yml' => "${config}pipelines:\n");
	$project->run('deploy');
	like($node->sql($options), qr/\A\|3\|/, 'and go with their lines');
};

done_testing();
