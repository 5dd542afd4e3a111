# A year of a shop's invoices, loaded a day at a time through bronze, silver and gold.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Sql qw(define_view);
use List::Util qw(sum);
use PostgreSQL::Test::Utils;
use Test::More;

my $archive = ($ENV{DLT_SHARED} // '') . '/data/online-retail.tar.xz';
plan skip_all => 'DLT_SHARED does not name a folder with the Online Retail data'
  if !$ENV{DLT_SHARED} || !-f $archive;

my $folder = PostgreSQL::Test::Utils::tempdir;
system_or_bail('tar', '-xJf', $archive, '-C', $folder);
my @days =
  map { "$folder/online-retail/$_" } sort grep { /[.]csv$/ } slurp_dir("$folder/online-retail");
is(scalar @days, 305, 'the data has 305 days');

my %gold = (
	'gold.revenue' => <<~'SQL',
		SELECT country, invoiced_at::date AS day, count(*) AS lines, sum(quantity * unit_price) AS revenue
		FROM silver.lines GROUP BY 1, 2
		SQL
	'gold.sales' => <<~'SQL');
		SELECT l.invoice, l.stock_code, p.description, l.quantity * l.unit_price AS amount
		FROM silver.lines l JOIN silver.products p USING (stock_code)
		SQL

my $node = Dlt::Node->launch('retail');
$node->sql(<<~'SQL');
	CREATE TABLE landing (
	    invoice text, stock_code text, description text, quantity int, invoiced_at timestamp,
	    unit_price numeric(10, 3), customer numeric, country text,
	    line bigint GENERATED ALWAYS AS IDENTITY);
	SELECT dlt.create_streaming_table('bronze.lines', 'SELECT * FROM STREAM(landing)');
	SELECT dlt.create_streaming_table('silver.lines', $$
	    SELECT line, invoice, stock_code, description, quantity, invoiced_at, unit_price,
	           customer::int AS customer, country
	    FROM STREAM(bronze.lines)$$);
	SELECT dlt.expect_or_drop('silver.lines', 'quantity', 'quantity > 0');
	SELECT dlt.expect_or_drop('silver.lines', 'price', 'unit_price > 0');
	SELECT dlt.expect('silver.lines', 'customer', 'customer IS NOT NULL');
	CREATE INDEX ON silver.lines (stock_code);
	SELECT dlt.apply_changes('silver.products', 'silver.lines', keys => '{stock_code}',
	    sequence_by => 'invoiced_at, line', column_list => '{stock_code,description}');
	SQL

# In the first week a day is so much of all rows that a rebuild may be as fast, and auto may choose it.
my %policy_from_day = (0 => 'incremental', 7 => 'auto');

sub set_policy
{
	my ($policy) = @_;

	return defined $policy ? join '', map { define_view($_, $gold{$_}, $policy) } sort keys %gold : '';
}

my $columns =
  'invoice, stock_code, description, quantity, invoiced_at, unit_price, customer, country';
my $report = $node->sql(join '', map { set_policy($policy_from_day{$_}) . <<~"SQL" } 0 .. $#days);
	\\copy landing ($columns) FROM '$days[$_]' (FORMAT csv, HEADER)
	SELECT $_ + 1, dataset, method, dropped, reason FROM dlt.refresh('gold');
	SQL

my %refreshes;
for my $line (split /\n/, $report)
{
	my (undef, $dataset, $method, $dropped) = split /[|]/, $line;

	push @{ $refreshes{$dataset} }, { method => $method, dropped => $dropped, line => $line };
}

for my $view (sort keys %gold)
{
	my ($first, @later) = @{ $refreshes{$view} };

	is($first->{method}, 'full', "$view is built on the first day");
	is(scalar @later, 304, "$view is refreshed on each later day");
	is(join("\n", map { $_->{line} } grep { $_->{method} ne 'incremental' } @later),
		'', "$view is incremental on each later day");
	$node->holds($view, $gold{$view}, "$view equals its query");
}

is($node->sql('SELECT count(*) FROM bronze.lines'), 541_909, 'lines');
is($node->sql('SELECT count(*) FROM silver.lines'), 530_104, 'valid lines');
is(sum(map { $_->{dropped} } @{ $refreshes{'silver.lines'} }), 541_909 - 530_104, 'dropped lines');
is($node->sql('SELECT count(*) FROM silver.products'), 3922, 'products');
is($node->sql('SELECT count(*), sum(revenue) FROM gold.revenue'),
	'1554|10666684.544', 'revenue by country and day');
is($node->sql('SELECT count(*), sum(amount) FROM gold.sales'),
	'530104|10666684.544', 'lines joined to products');
is(
	$node->sql('SELECT name, failed, passed + failed FROM dlt.expectations ORDER BY name'),
	"customer|135080|541909\nprice|2517|541909\nquantity|10624|541909",
	'every rule is counted for every line');
$node->holds('silver.products', <<~'SQL', 'each product has its latest description');
	SELECT DISTINCT ON (stock_code) stock_code, description
	FROM landing WHERE quantity > 0 AND unit_price > 0
	ORDER BY stock_code, invoiced_at DESC, line DESC
	SQL
is($node->logged_batches, 0, 'the logs are empty');

done_testing();
