# A large change to a star join, refreshed with parallel workers and without.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;

my $customers = scaled(1_000_000);
my $products = scaled(200_000);
my $rows = scaled(500_000);
my $db = Bench::Session->new;
my $last_id = 0;
my $query = <<~'SQL';
	SELECT region, category, count(*), sum(quantity * price)
	FROM sales JOIN customers ON customers.id = customer_id JOIN products ON products.id = product_id
	GROUP BY 1, 2
	SQL

sub add_sales
{
	$db->query(<<~"SQL");
		INSERT INTO sales
		SELECT i, 1 + abs(hashint4(i) % $customers), 1 + abs(hashint4(-i) % $products), 1 + i % 9
		FROM generate_series($last_id + 1, $last_id + $rows) i
		SQL
	$last_id += $rows;
	return;
}

sub refresh_with
{
	my ($workers) = @_;

	add_sales();
	$db->query("SET max_parallel_workers_per_gather = $workers");
	return elapsed_ms(sub { $db->refresh('gold.revenue', 'incremental') });
}

$db->query(<<~"SQL");
	CREATE TABLE customers (id integer PRIMARY KEY, region integer);
	CREATE TABLE products (id integer PRIMARY KEY, category integer, price numeric(10, 2));
	CREATE TABLE sales (id integer, customer_id integer, product_id integer, quantity integer);
	INSERT INTO customers SELECT i, i % 20 FROM generate_series(1, $customers) i;
	INSERT INTO products SELECT i, i % 50, i % 1000 * 0.25 FROM generate_series(1, $products) i;
	CREATE INDEX ON sales (customer_id);
	CREATE INDEX ON sales (product_id);
	VACUUM ANALYZE;
	SELECT dlt.create_materialized_view('gold.revenue', '$query', refresh_policy => 'incremental')
	SQL
$db->refresh('gold.revenue', 'full');

heading(<<~"TEXT");
	$rows new sales, joined to $customers customers and $products products and then summed, with two parallel workers.
	Baseline: the same refresh with none.
	TEXT
my $ms = interleave(workers => sub { refresh_with(2) }, alone => sub { refresh_with(0) });

die "the view has wrong rows\n"
  if $db->query("(TABLE gold.revenue EXCEPT ALL $query) UNION ALL ($query EXCEPT ALL TABLE gold.revenue)") ne '';
report('refresh', samples => $ms->{workers}, baseline => $ms->{alone}, unit => 'ms');
