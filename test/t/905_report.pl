# The page that "pgdlt report" writes, as Chromium shows it to someone who clicks on it.
use strict;
use warnings;

use Dlt::Browser;
use Dlt::Kafka;
use Dlt::Node;
use Dlt::Project;
use Dlt::OutsideServer qw(write_file);
use Dlt::Sql qw(literal);
use File::Spec;
use List::Util qw(first uniq);
use PostgreSQL::Test::Utils;
use Test::More;

my $browser = Dlt::Browser->launch;
my $kafka = $ENV{DLT_JAVA} ? Dlt::Kafka->spawn : undef;
my $node = Dlt::Node->launch('report');
my $scratch = File::Spec->rel2abs(PostgreSQL::Test::Utils::tempdir());
my $page = "$scratch/lineage.html";
my $hostile = q{</title></pre></svg><script>document.title='x'</script><img src="x.png"> &amp; %s};
my $project;

# Start a project in a new database, and deploy it.  Each file is given by its dataset's name.
sub deploy
{
	my ($database, $tables, %statements) = @_;

	$node->use_new_database($database);
	$node->sql("CREATE EXTENSION dlt; CREATE SCHEMA raw; $tables");
	$project = Dlt::Project->new(
		$node,
		'dlt.yml' => "name: $database\nlayers: [{name: bronze, sources: true}, silver, gold]\n"
		  . "schemas: {bronze.raw: raw, bronze.shop: bronze, silver.shop: silver, gold.shop: gold}\n",
		'sources.yml' => "sources: [{schema: raw, tables: [{name: orders, description: As they arrive}]}]\n");
	define(%statements);
	$project->run('deploy');
	return;
}

sub define
{
	my (%statements) = @_;

	$project->put('datasets/' . s{[.]}{/shop/}r . '.sql', $statements{$_}) for keys %statements;
	return;
}

sub open_report
{
	my (@options) = @_;

	unlink $page;
	$project->run("report -o $page @options");
	$browser->visit($page);
	return;
}

sub box
{
	my ($name) = @_;

	return ".node[href='#open-$name']";
}

# The text of each panel that is open, with its white space evened out.
sub panel
{
	return join '|', map { s/\s+/ /gr } $browser->texts('.panel');
}

sub panel_of
{
	my ($name) = @_;

	$browser->click(box($name));
	return panel();
}

sub states
{
	return $browser->evaluate(
		q{return Object.fromEntries($$('.node title').map(t => t.textContent.split(/\n| · /).slice(0, 2)))});
}

sub is_in_view
{
	my ($selector) = @_;

	return $browser->evaluate(
		q{const a = $(arguments[0]).getBoundingClientRect(), b = $('main').getBoundingClientRect();
		return a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom}, $selector);
}

sub is_readable
{
	my ($what) = @_;
	my $faults = $browser->evaluate(<<~'END');
		const faults = [], area = e => e.getBoundingClientRect();
		const within = (a, b) => a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
		const bands = new Map($$('.band').map(band => [band.innerText, area(band)]));
		const boxes = $$('.node').map(node => [node, area(node.querySelector('.box')), node.firstChild.textContent]);
		for (const [node, box, name] of boxes) {
			const label = node.querySelector('.label'), band = bands.get(name.split('.')[0]);
			if (parseFloat(getComputedStyle(label).fontSize) * label.getScreenCTM().a < 11) faults.push(`${name} is small`);
			if (![...node.querySelectorAll('text')].every(text => within(area(text), box))) faults.push(`${name} spills`);
			if (!within(box, band ?? area($('.graph')))) faults.push(`${name} is outside its layer`);
			if (boxes.some(([other, b]) => other != node && b.left < box.right && box.left < b.right &&
				b.top < box.bottom && box.top < b.bottom)) faults.push(`${name} overlaps`);
		}
		return faults;
		END

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is_deeply($faults, [], "$what: boxes are apart and in their layers, with legible labels that fit");
}

sub screenshot
{
	my ($name) = @_;

	return $browser->screenshot("$PostgreSQL::Test::Utils::log_path/report_$name.png");
}

my $orders = 'CREATE TABLE raw.orders (id int, amount numeric);';

deploy(
	'shop', $orders,
	'bronze.orders' => 'CREATE STREAMING TABLE orders AS SELECT * FROM STREAM(${src_raw.orders})',
	'silver.sales' => q{CREATE MATERIALIZED VIEW sales (CONSTRAINT is_small EXPECT (amount < 40))
		REFRESH POLICY INCREMENTAL COMMENT 'One for each order' AS SELECT id, amount FROM ${ref_bronze.shop.orders}},
	'silver.ratios' => 'CREATE MATERIALIZED VIEW ratios AS SELECT 1 / amount AS r FROM ${ref_bronze.shop.orders}',
	'gold.total' => 'CREATE MATERIALIZED VIEW total AS SELECT sum(amount) FROM ${ref_silver.shop.sales}',
	'gold.lowest' => 'CREATE MATERIALIZED VIEW lowest AS SELECT min(r) FROM ${ref_silver.shop.ratios}',
	'gold.doubled' => 'CREATE VIEW doubled AS SELECT sum * 2 AS twice FROM ${ref_gold.shop.total}');
$node->sql(
	join '',
	map { "INSERT INTO raw.orders VALUES ($_, $_ * 10); SELECT dlt.refresh('gold');" } 1 .. 4);
$node->sql(
	q{INSERT INTO raw.orders VALUES (5, 1); SELECT dlt.refresh('silver.ratios');} x 31
	  . q{INSERT INTO raw.orders VALUES (6, 0); SELECT dlt.refresh('bronze')});
$node->attempt(q{SELECT dlt.refresh('silver.ratios')});
define('gold.counts' => 'CREATE MATERIALIZED VIEW counts AS SELECT count(*) FROM ${ref_bronze.shop.orders}');
$project->run('deploy');
define('gold.later' => 'CREATE MATERIALIZED VIEW later AS SELECT id FROM ${ref_silver.shop.sales}');

subtest 'the graph' => sub {
	my %states = (
		'raw.orders' => 'source',
		'bronze.orders' => 'fresh',
		'silver.sales' => 'stale',
		'silver.ratios' => 'failed',
		'gold.total' => 'stale',
		'gold.lowest' => 'blocked',
		'gold.doubled' => 'plain view',
		'gold.counts' => 'new',
		'gold.later' => 'not deployed');

	open_report();
	is_deeply([ $browser->texts('.band') ], [qw(sources bronze silver gold)], 'layers are in order');
	is_deeply(states(), \%states, 'each box has its state');
	is_readable('a small project');

	my %fills = map { $_ => $browser->style(box($_) . ' .box', 'fill') } keys %states;

	is(scalar(uniq values %fills), 8, 'each state has a colour');
	is(scalar(uniq $browser->texts('.mark')), 8, 'and a mark');
	is($fills{'silver.ratios'}, 'rgb(253, 217, 213)', 'failed is red');
	is($fills{'silver.sales'}, 'rgb(253, 240, 200)', 'stale is yellow');
	is($fills{'bronze.orders'}, 'rgb(223, 245, 229)', 'fresh is green');
	is($browser->style('.legend .stale', 'backgroundColor'), $fills{'silver.sales'}, 'as in the legend');
	is(panel(), '', 'no panel is open');
	like(($browser->texts('.failures'))[0], qr/silver\.ratios\s+division by zero/, 'failures are listed');
};

subtest 'panels' => sub {
	my $text = panel_of('silver.sales');

	like($text, qr/^✕ silver\.sales ◐ stale materialized view One for each order [^|]*$/, 'a click opens one');
	like($text, qr/Lag 32 rows, up to [\d.]+ m?s old/, 'lag');
	like($text, qr/is_small warn 1 of 4 failed 75% amount < 40/, 'pass rate');
	like($text, qr/QUERY SELECT id, amount FROM bronze\.orders/, 'query');
	like($text, qr/COLUMNS 2 id integer amount numeric/, 'columns');
	is(scalar $browser->texts('.chart .bar'), 8, 'each refresh has bars for its duration and rows');
	like(($browser->texts('.chart g'))[-1], qr/incremental\ntook [\d.]+ m?s\nrows in: 1\n/, 'and a tooltip');
	isnt(
		$browser->style('[data-method=full] .bar', 'fill'),
		$browser->style('[data-method=incremental] .bar', 'fill'),
		'methods differ in colour');
	is_deeply([ map { scalar $browser->texts(".selection path.$_") } qw(upstream downstream) ],
		[ 1, 2 ], 'its edges are highlighted');
	screenshot('small');

	$browser->click('.panel .upstream .link');
	like(panel(), qr/^✕ bronze\.orders ✓ fresh streaming table .*Lag none/, 'a link leads to its parent');
	like(panel_of('silver.ratios'), qr/LAST ERROR [^,]* division by zero/, 'last error');
	is(scalar $browser->texts('.chart g'), 30, 'the chart has the last 30 refreshes');
	like(($browser->texts('.chart g'))[-1], qr/failed: division by zero✕/, 'and marks the failure');
	like(panel_of('gold.lowest'), qr/blocked .*Blocked by silver\.ratios/, 'what is in the way');
	like(panel_of('gold.doubled'), qr/QUERY SELECT \S*sum \* 2.* twice numeric/, 'a plain view');
	like(panel_of('raw.orders'), qr/source table As they arrive .* amount numeric/, 'a source');
	like(panel_of('gold.later'), qr/not deployed .*later\.sql READS 1/, 'one that is not deployed');

	$browser->click('.close');
	is(panel(), '', 'the panel closes');
	$browser->click('.legend .stale');
	is_deeply([ $browser->texts('nav .link span') ], [qw(silver.sales gold.total)], 'the legend picks out a state');
	cmp_ok($browser->style(box('bronze.orders'), 'opacity'), '<', 0.5, 'and dims the rest');
	$browser->visit("$page#gold.total");
	like(panel(), qr/^✕ gold\.total/, 'an address can name a dataset');
};

subtest 'a role that sees only some datasets' => sub {
	$node->sql(
		q{CREATE ROLE analyst LOGIN; GRANT USAGE ON SCHEMA silver, gold TO analyst;
		GRANT SELECT ON silver.ratios, gold.total TO analyst});
	open_report('-U', 'analyst');
	is_deeply(
		[ @{ states() }{qw(gold.total silver.ratios silver.sales gold.later)} ],
		[ 'stale', 'failed', 'no access', 'not deployed' ], 'states');
	like(panel_of('silver.ratios'), qr/Only the dataset's owner may see it/, 'it is told of a failure');
	unlike(slurp_file($page), qr/division by zero|is_small/, 'and no more than the views tell it');
};

subtest 'a failure that is over' => sub {
	$node->sql(q{DELETE FROM bronze.orders WHERE amount = 0; SELECT dlt.refresh('silver.ratios')});
	open_report();
	like(panel_of('silver.ratios'), qr/✓ fresh .*since recovered division by zero/, 'is still told');
};

subtest 'without a working Graphviz' => sub {
	my $pgdlt = first { -x } map { "$_/pgdlt" } File::Spec->path;
	my $folder = "$scratch/bin";
	my $fails = sub {
		my ($expected, $what) = @_;
		local $ENV{PATH} = $folder;
		my ($status, undef, $messages) = $project->attempt("report -o $scratch/none.html");

		ok($status != 0 && !-e "$scratch/none.html", "$what: it fails, and writes nothing");
		like($messages, $expected, "$what: it says why");
	};

	mkdir $folder;
	symlink $pgdlt, "$folder/pgdlt";
	$fails->(qr/could not run Graphviz's "dot".*hint: Install Graphviz/s, 'missing');
	write_file("$folder/dot", "#!/bin/sh\necho 'no layout engine' >&2; exit 3\n");
	chmod 0755, "$folder/dot";
	$fails->(qr/exited with status 3.*detail: no layout engine.*hint:/s, 'failing');
	write_file("$folder/dot", "#!/bin/sh\necho 'node n99999 1 1'\n");
	$fails->(qr/did not place every node/, 'answering nonsense');
};

subtest 'hostile text' => sub {
	my $quoted = literal($hostile);
	my $long = 'a_very_long_name_' x 3 . 'end';
	my $wide = '売上の集計表_ação_' . '長' x 10;
	my $marked_up = q{<b id='x'>&"};
	my $identifier = '"' . $marked_up =~ s/"/""/gr . '"';

	deploy(
		'hostile', "$orders INSERT INTO raw.orders VALUES (1, 1)",
		map { ("silver.$_" => "CREATE MATERIALIZED VIEW $_ AS SELECT id FROM \${src_raw.orders}") } $long, $wide);
	$node->sql(
		qq{SELECT dlt.create_materialized_view(@{[ literal("silver.$identifier") ]},
			\$\$SELECT id AS $identifier, ($quoted || id)::int AS n FROM raw.orders\$\$, comment => $quoted,
			pipeline => (SELECT min(pipeline) FROM dlt.datasets));
		SELECT dlt.expect(dataset, '<i>rule</i>', \$\$n::text <> $quoted \$\$) FROM dlt.datasets WHERE dataset ~ '<'});
	$node->attempt(q{SELECT dlt.refresh('*')});
	open_report();
	is_readable('odd names');
	is_deeply([ sort keys %{ states() } ],
		[ sort 'raw.orders', "silver.$long", qq{silver."$wide"}, "silver.$identifier" ], 'names are whole');
	like(panel_of("silver.$long"), qr/^✕ silver\.$long /, 'also in the panel');

	$browser->click('.node.failed');
	screenshot('hostile');
	is(($browser->texts('.panel h2'))[0], "silver.$identifier", 'a name stays text');
	is(($browser->texts('.comment'))[0], $hostile, 'a comment');
	is(($browser->texts('td'))[0], $marked_up, 'a column');
	like(($browser->texts('pre'))[0], qr/\Q$quoted/, 'a query');
	like(($browser->texts('.expectation'))[0], qr{<i>rule</i>.*\Q$quoted}s, 'an expectation');
	like(($browser->texts($_))[0], qr/\Q$hostile/, "an error, in $_") for '.error', '.chart g';
	is($browser->evaluate(q{return $$('script, img, #x').length}), 0, 'none of it became an element');
	is_deeply([ $browser->requests ], ["file://$page"], 'nothing but the page is requested');
	like($browser->evaluate(q{return $('meta[http-equiv=Content-Security-Policy]').content}),
		qr/^default-src 'none'/, 'nor may be');
};

subtest '300 datasets' => sub {
	my @subjects = qw(orders customers stock_movements prices returns shipments);
	my (@names, %statements);

	for my $i (0 .. 299)
	{
		my $name = "$subjects[$i % @subjects]_$i";
		my @inputs = $i < 75 ? '${src_raw.orders}' : map { '${ref_' . $names[$_] =~ s/[.]/.shop./r . '}' } $i - 75, $i * 37 % ($i - 20);

		push @names, (qw(bronze silver silver gold))[ $i / 75 ] . ".$name";
		$statements{ $names[-1] } =
		  "CREATE MATERIALIZED VIEW $name AS " . join ' UNION ', map { "SELECT id FROM $_" } @inputs;
	}
	my $failing = $names[280];

	deploy('large', "$orders INSERT INTO raw.orders VALUES (1, 1)", %statements);
	$node->sql("SELECT dlt.refresh('bronze'); SELECT dlt.expect_or_fail('$failing', 'never', 'id < 0')");
	$node->attempt("SELECT dlt.refresh('$failing')");
	open_report();
	is(scalar keys %{ states() }, 301, 'all are drawn');
	is_readable('300 datasets');

	ok(!is_in_view('.node.failed'), 'the failed one starts out of view');
	$browser->click('.failures .link');
	ok(is_in_view('.node.failed'), 'the list leads to its box');
	like(panel(), qr/^✕ \Q$failing\E .*violates expectation "never"/, 'and its panel');
	screenshot('large');

	my $position = q{return [$('main').scrollLeft, $('main').scrollTop]};
	my $before = $browser->evaluate($position);

	$browser->click('.node.failed');
	is_deeply($browser->evaluate($position), $before, 'a click on a box does not move the graph');
	$browser->click('label:has(#zoom-overview)');
	ok(is_in_view('.graph'), 'the overview shows all of it');
	screenshot('overview');
};

subtest 'Kafka' => sub {
	plan skip_all => 'needs Kafka' unless $kafka;
	$kafka->wait_until_ready;
	$kafka->create_topic('clicks');
	deploy('kafka', $orders, 'bronze.ids' => 'CREATE VIEW ids AS SELECT id FROM ${src_raw.orders}');
	$kafka->create_server($node, 'broker');
	define('bronze.clicks' => q{CREATE STREAMING TABLE clicks AS
		SELECT value FROM STREAM read_kafka(server => 'broker', topics => 'clicks', format => 'text')});
	$project->run('deploy');
	$node->refresh('bronze');
	$kafka->produce('clicks', 1 .. 3);
	open_report();
	like(panel_of('bronze.clicks'), qr/Kafka lag 3 messages in clicks Last/, 'lag');

	$kafka->freeze;
	open_report();
	like(panel_of('bronze.clicks'), qr/the brokers did not answer/, 'the report survives an outage');
	$node->sql('REVOKE SELECT ON dlt.kafka_offsets FROM PUBLIC; GRANT SELECT ON bronze.clicks TO analyst');
	open_report('-U', 'analyst');
	like(panel_of('bronze.clicks'), qr/Kafka lag unknown: permission denied/, 'and an error');
};

done_testing();
