# pgdlt without a database: usage, lint, selection and the graph.
use strict;
use warnings;

use Dlt::Project;
use Test::More;

my $sources = <<~'YAML';
	sources:
	  - schema: shop
	    tables:
	      - name: orders
	        identifier: orders_2
	      - name: stores
	YAML
my %base = (
	'sources.yml' => $sources,
	'datasets/silver/shop/orders.sql' => view('orders', 'SELECT * FROM ${src_shop.orders}'),
	'datasets/silver/shop/stores.sql' => view('stores', 'SELECT * FROM ${src_shop.stores}'),
	'datasets/silver/crm/stores.sql' => view('stores', 'SELECT 1 AS id'),
	'datasets/gold/shop/sales.sql' => view(
		'sales', 'SELECT * FROM ${ref_silver.shop.orders}, ${ref_silver.shop.stores}'),
	'datasets/gold/shop/best.sql' => view('best', 'TABLE ${ref_gold.shop.sales}'));

# The query is on line 2.
sub view
{
	my ($name, $query) = @_;

	return "CREATE MATERIALIZED VIEW $name AS\n$query\n";
}

# The findings with these files added, a line each.
sub findings
{
	my (%files) = @_;
	my $result = Dlt::Project->new(undef, %base, %files)->json('lint');
	my @found = @{ $result->{findings} };

	return "exit status $result->{status}" if $result->{status} != (@found ? 1 : 0);
	return join "\n", map { "$_->{code} $_->{file}:$_->{line} $_->{message} $_->{hint}" } @found;
}

# Assert that a file gives just one finding.
sub finds
{
	my ($file, $text, $code, $line, $pattern) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like(
		findings($file => $text),
		qr/\ADLT-$code \Q$file\E:$line [^\n]*$pattern[^\n]*\z/,
		"$code: $pattern");
}

my ($silver, $gold) = map { "datasets/$_/shop/x.sql" } qw(silver gold);

is(findings(), '', 'the base is clean');

subtest 'references' => sub {
	finds($silver, view('x', 'TABLE ${src_shop.order}'),
		'E002', 2, 'nearest names are: \$\{src_shop.orders\}');
	finds($gold, view('x', 'TABLE ${src_shop.orders}'), 'E003', 2, 'dataset of silver');
	finds($silver, view('x', 'TABLE ${ref_gold.shop.best}'), 'E004', 2, 'bronze, silver');
	finds($gold, view('x', 'TABLE ${ref_stores}'),
		'E005', 2, 'ref_silver.crm.stores\} or \$\{ref_silver.shop.stores');
	finds($gold, view('x', 'TABLE ${ref_crm.stores}'), 'E005', 2, 'Write \S+crm.stores\}\.');
	finds($silver, view('x', 'TABLE ${src_orders}'), 'E005', 2, 'Write \$\{src_shop.orders');
	finds($gold, view('x', 'TABLE ${ref_silver.shop.odrers}'),
		'E006', 2, 'are: \$\{ref_silver.shop.orders');
	finds($gold, view('x', q{SELECT '${region}'}), 'E011', 2, '--var');
	finds($silver, view('x', 'TABLE ${ src_shop.orders }'), 'E011', 2, 'Remove the spaces');
	finds($gold, view('x', q<TABLE {{ ref('orders') }}>), 'E001', 2, 'template');
	finds($gold, view('x', 'TABLE ${ref_gold.shop.x}'), 'E008', 2, 'gold.shop.x -> gold.shop.x');
	like(
		findings('datasets/gold/shop/sales.sql' => view('sales', 'TABLE ${ref_gold.shop.best}')),
		qr/\ADLT-E008 \S+best.sql:2 .*: gold.shop.best -> gold.shop.sales -> gold.shop.best\./,
		'a cycle is shown as a path');
};

subtest 'hard-coded names' => sub {
	my $ref = '${ref_silver.shop.stores}';

	finds($gold, view('x', $_), 'E007', 2, 'Write \$\{ref_silver.shop.orders\}')
	  for 'SELECT * FROM silver.shop.orders', 'SELECT * FROM silver_shop.orders o',
	  'TABLE orders', 'SELECT * FROM `silver_shop`."orders"', 'SELECT * FROM LIVE.orders',
	  "SELECT * FROM $ref s LEFT JOIN orders USING (a, b)",
	  "SELECT * FROM $ref s JOIN $ref keys ON s.a = ANY (ARRAY[1, 2]), orders",
	  "SELECT * FROM ($ref s CROSS JOIN ONLY orders)",
	  "SELECT (SELECT max(id) FROM orders) FROM $ref",
	  'SELECT * FROM STREAM(orders, skip_changes => true)', 'SELECT * FROM STREAM orders',
	  'SELECT * FROM CHANGES(orders)', 'WITH orders AS (SELECT * FROM orders) TABLE orders',
	  'SELECT * FROM (WITH orders AS (SELECT 1) TABLE orders) a, orders';
	finds($silver, view('x', 'TABLE bronze_shop.orders_2'), 'E007', 2, 'src_shop.orders');
	finds($silver, "CREATE STREAMING TABLE x;\nAPPLY CHANGES INTO x FROM raw KEYS (a, b) SEQUENCE BY c, d",
		'E007', 2, 'Declare it');
	is(findings($gold => view('x', $_)), '', "none in: $_")
	  for "SELECT extract(year FROM at), trim(BOTH FROM a), a IS DISTINCT FROM b, c FROM $ref",
	  "WITH a AS (TABLE $ref), b (n) AS MATERIALIZED (TABLE a) SELECT * FROM a, b ORDER BY c, d",
	  'WITH RECURSIVE r AS (SELECT 1 UNION SELECT n FROM r) TABLE r',
	  'SELECT * FROM (WITH a AS (SELECT 1), b AS (SELECT 2) SELECT c, d FROM a, b) e',
	  'SELECT * FROM generate_series(a, b) WITH ORDINALITY t (a, b), LATERAL public.f(a, b)',
	  'SELECT * FROM current_date, (VALUES (a), (b)) v, ROWS FROM (f(), g()), LATERAL (SELECT a, b) l',
	  "SELECT 'FROM a', E'\\' FROM a', \$q\$ FROM \${a} \$q\$, t.from, 1 AS table, b FROM $ref t",
	  "SELECT 1 -- FROM \${a}\n/* FROM b /* ' */ FROM c */",
	  "SELECT * FROM STREAM read_files('landing/a', format => 'csv')",
	  "TABLE LIVE.t; CREATE TEMPORARY VIEW t AS SELECT a FROM $ref GROUP BY a, b";
};

subtest 'files' => sub {
	my $plain = view('x', 'SELECT 1');

	finds($_, $plain, 'E009', 1, 'Move it') for 'datasets/x.sql', 'datasets/gold/shop/a/x.sql';
	finds('datasets/glod/shop/x.sql', $plain, 'E009', 1, 'bronze, silver, gold');
	finds('datasets/gold/my shop/x.sql', $plain, 'E009', 1, 'Rename the folder');
	finds("$gold.txt", $plain, 'E010', 1, 'txt');
	finds($gold, view('y', 'SELECT 1'), 'E010', 1, 'Rename the file to y.sql');
	finds($gold, view('gold_shop.x', 'SELECT 1'), 'E010', 1, 'Write just x');
	finds($gold, "$plain;\n$plain", 'E010', 4, 'second dataset');
	finds($gold, 'CREATE FLOW f AS INSERT INTO x BY NAME SELECT 1', 'E010', 1, 'STREAMING TABLE x');
	finds($gold, "-- to do\n", 'E010', 1, 'declares no dataset');
	finds($gold, "$plain;\nCREATE FLOW f AS INSERT INTO gold_shop.sales BY NAME SELECT 1",
		'E009', 4, 'leads into gold_shop.sales');
	finds($gold, "USE SCHEMA gold_shop;\n$plain", 'E001', 1, 'CREATE MATERIALIZED VIEW x');
	finds($gold, view('x', $_), 'E001', 2, 'never closed')
	  for "SELECT 'a\n", 'SELECT (1', '/* a', 'SELECT $$a', 'TABLE ${ref_a';
	finds($gold, view('x', "SELECT 'S\xe3o'"), 'E001', 2, 'UTF-8');
	finds($gold, "\xff\xfeC\0R\0", 'E001', 1, 'UTF-8');
	finds($gold, "\xef\xbb\xbfCREATE LIVE TABLE x AS\r\n\r\nTABLE nowhere\r\n", 'E007', 3, 'nowhere');
	is( findings(
			'datasets/Gold/Shop/X.SQL' => view('`X`', 'TABLE ${REF_Silver.Shop.Orders}'),
			'datasets/README.md' => 'notes',
			'datasets/gold/shop/.x.sql' => '('),
		'',
		'case is ignored, and so are other files');
};

subtest 'misnamed files' => sub {
	my $settings = "default_target: dev\n";
	my $plain = view('x', 'SELECT 1');

	finds($_, $settings, 'E010', 1, 'Rename it to dlt.yml')
	  for 'dlt.yml.txt', 'DLT.yml', 'dlt.YAML', 'dlt.yaml.txt', 'dlt.yml.yml', 'dlt.yml ', 'dlt (1).yml', '.dlt.yml',
	  'dlt.ylm', 'dtl.yml', 'dlt_project.yml', 'pgdlt.yml', 'dlt.txt', 'dlt';
	finds('datasets/dlt.yml', $settings, 'E009', 1, 'Move it up');
	like(findings('dlt.yml' => '', $_ => $settings), qr/\ADLT-E010 \Q$_\E:1 .*since there is dlt.yml/, "$_ beside dlt.yml")
	  for 'dlt.yaml', 'dlt.yml.txt', 'Dlt.yml';
	like(findings('sources.yml' => undef, $_ => $sources), qr/\ADLT-E010 \Q$_\E:1 .*to sources.yml.\z/, "$_, and no more")
	  for 'Sources.yml', 'source.yml', 'sources.yml.txt';
	finds("datasets/gold/shop/$_", $plain, 'E010', 1, 'Make its name end in') for 'x.slq', 'x.sql ', 'x.sql.rtf', 'x_sql', 'x.txt', 'x';
	is(findings($_ => $settings), '', "$_ is no mistake")
	  for 'dlt.yaml', 'dlt.yml.example', 'dlt.yml~', 'dlt.log', '.dlt/config.toml', "$gold.bak", 'datasets/notes.txt';
	is(findings('dlt.yml' => '', 'dlt.staging.yml' => ''), '', 'nor is a variant beside the real file');
	like(Dlt::Project->new(undef, 'dlt.yml' => '', "Datasets/gold/shop/x.sql" => $plain)->json('lint')->{findings}[0]{hint},
		qr/Rename it to datasets/, 'the folder');

	my $project = Dlt::Project->new(undef, %base, 'dlt.yml.txt' => $settings);

	is($project->json($_)->{findings}[0]{file}, 'dlt.yml.txt', "$_ stops before it connects") for qw(plan deploy run drop status);
	symlink 'nowhere', $project->root . '/dlt.yml' or die "could not link: $!";
	like($project->json('plan')->{findings}[0]{message}, qr/link/, 'and so it does at a broken link');
};

subtest 'YAML' => sub {
	my $broken = sub { $sources =~ s/\Q$_[0]\E/$_[1]/r };

	is(findings('sources.yml' => $_), '', 'sources as people type them')
	  for "\xef\xbb\xbf---\n" . $sources =~ s/\n/ \r\n/gr . "---\n",
	  "version: 2\nsources:\n- name: shop\n  tables: [orders, {name: 'stores', tags: [a]}]",
	  "sources:\n  schema: SHOP # one\n  tables:\n  - orders\n  - stores\n",
	  "x-shop: &shop {schema: shop}\nsources:\n- <<: *shop\n  tables: [orders, stores]\n";
	finds('sources.yml', $broken->('      - name: stores', "\t- name: stores"), 'E012', 6, 'tabs');
	finds('sources.yml', $broken->('orders_2', 'a: b'), 'E012', 5, 'Put quotes');
	finds('sources.yml', $broken->('identifier', 'identifer'), 'E012', 5, 'name, identifier');
	finds('sources.yml', $broken->('- name: stores', '  name: stores'), 'E012', 6, 'twice');
	finds('sources.yml', $broken->('name: stores', 'name:stores'), 'E012', 6, 'space after');
	finds('sources.yml', "$sources      - name: stores\n", 'E012', 7, 'also declared on line 6');
	finds('sources.yml', "$sources---\n$sources", 'E012', 8, 'second document');
	finds('sources.yml', 'sources: ' . '[' x 1_000_000, 'E012', 1, 'nested');
	finds('dlt.yml', "pipelines:\n  shop__gold:\n    schedule: */5 * * * *", 'E012', 3, 'quotes');
	finds('dlt.yml', "pipelines:\n  gold__shop: {}", 'E012', 2, 'shop__gold');
	finds('dlt.yml', "targets:\n  dev: {prefix: ''}", 'E012', 2, 'would write to production');
	finds('dlt.yml', 'schemas: {shop: public}', 'E012', 1, 'bronze.sales: public');
	is(findings('dlt.yml' => "&a {<<: *a}"), '', 'a merge with itself ends');
	like(
		findings('dlt.yml' => 'layers: [silver, {name: gold, reads: [silver]}]'),
		qr/\ADLT-E004 \S+best.sql:2 [^\n]*\z/,
		'layer rules can forbid more');
	is( findings(
			'dlt.yml' => 'layers: [silver, {name: gold, sources: yes}]',
			$gold => view('x', 'TABLE ${src_shop.orders}')),
		'',
		'and allow more');
};

my $project = Dlt::Project->new(undef, %base);

subtest 'selection' => sub {
	my %expected = (
		'sales' => 'sales',
		'+sales' => 'orders stores sales',
		'silver.shop.orders+' => 'orders sales best',
		'src_shop.stores+' => 'stores sales best',
		'best,silver_crm.stores' => 'best stores',
		'best orders' => 'orders best',
		'shop__gold' => 'sales best',
		'shop --exclude sales+' => 'orders stores',
		'silver.shop' => 'orders stores',
		'datasets/gold/shop/best.sql' => 'best');

	is(join(' ', $project->run("graph --select $_") =~ /^\w+\.\w+\.(\w+)/mg), $expected{$_}, $_)
	  for sort keys %expected;
	like($project->run('graph --format dot'), qr/\Adigraph.*\];(\s+n\d -> n\d;){5}\s+\}/s, 'dot');
	is_deeply(
		$project->json('graph -s best')->{edges},
		[ { source => 'gold.shop.sales', target => 'gold.shop.best' } ], 'JSON');
};

subtest 'usage' => sub {
	my %expected = (
		'' => 'no command',
		'depoy' => 'nearest are: deploy',
		'lint --nope' => 'no option "--nope"',
		'lint --check' => 'does not take --check',
		'run --select' => 'missing',
		'run sales' => 'unexpected argument',
		'run --defer' => 'needs a development target',
		'run --target dev --favor-state' => 'needs --defer',
		'run --target qa' => 'prod, dev',
		'drop' => 'not for development',
		'graph --select sale' => 'nearest names are: sales',
		'graph --select stores' => 'silver.crm.stores or silver.shop.stores',
		'lint -C datasets' => 'pgdlt init');

	like(join('|', $project->attempt($_)), qr/\A2\|\|.*\Q$expected{$_}\E/s, "pgdlt $_")
	  for sort keys %expected;
	like($project->run('--help'), qr/^  report /m, 'help');
	unlike($project->run('run --help'), qr/--check/, "a command's help has its own options");
	like($project->json('lint --nope')->{error}{message}, qr/--nope/, 'a mistake as JSON');
	is($project->json('status')->{status}, 1, 'no server');
	is(($project->execute(qw(env --chdir=datasets/gold pgdlt lint)))[0], 0, 'from a subfolder');
};

subtest 'damaged files' => sub {
	my @pieces = (
		split(' ', q{( ) [ ] ; ' " ` $$ ${ } /* -- . , : - & * FROM WITH AS INTO <<: &a *a}),
		"\n", "\t", "\xc3");
	my %files = (%base, 'dlt.yml' => "layers: [silver, {name: gold}]\ntargets: {a: {vars: {b: c}}}");
	my @names = sort keys %files;
	my @odd;

	srand($ENV{DLT_SEED} // 1);
	for (1 .. $ENV{DLT_ROUNDS} // 300)
	{
		my $name = $names[ rand @names ];
		my $text = $files{$name};

		substr $text, rand length $text, rand 4, $pieces[ rand @pieces ] for 0 .. rand 4;
		$project->put(%files, $name => $text);
		my $result = $project->json('lint');
		push @odd, $text if $result->{status} != (@{ $result->{findings} } ? 1 : 0);
	}
	is_deeply(\@odd, [], 'each gives findings or none');
};

done_testing();
