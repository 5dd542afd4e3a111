# What it costs to learn that a pipeline has nothing to do.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled sales_rows pgbench_rounds);
use Bench::Report qw(heading report);
use Bench::Session;

my $refreshes = scaled(1_000);
my $db = Bench::Session->new;

$db->query(<<~"SQL");
	CREATE TABLE sales AS @{[ sales_rows(scaled(100_000)) ]};
	CREATE TABLE store_events AS
	    SELECT i AS store_id, 'region ' || i % 10 AS region, 1 AS version
	    FROM generate_series(0, 999) i;

	SELECT dlt.create_streaming_table('bronze.sales', 'SELECT * FROM STREAM(public.sales)');
	SELECT dlt.create_streaming_table('bronze.stores', 'SELECT * FROM STREAM(public.store_events)');
	SELECT dlt.create_streaming_table('silver.sales', 'SELECT * FROM STREAM(bronze.sales)');
	SELECT dlt.expect_or_drop('silver.sales', 'has_quantity', 'quantity > 0');
	SELECT dlt.apply_changes('silver.stores', 'bronze.stores', '{store_id}', 'version');

	SELECT dlt.create_materialized_view('gold.' || name, query)
	FROM (VALUES
	    ('large_sales', 'SELECT * FROM silver.sales WHERE quantity > 45'),
	    ('by_store', 'SELECT store_id, sum(quantity * price) FROM silver.sales GROUP BY 1'),
	    ('by_product', 'SELECT product, count(*), max(price) FROM silver.sales GROUP BY 1'),
	    ('by_customer', 'SELECT customer_id, avg(quantity) FROM silver.sales GROUP BY 1'),
	    ('located', 'SELECT id, region, price FROM silver.sales JOIN silver.stores USING (store_id)'),
	    ('by_region', 'SELECT region, sum(price) FROM gold.located GROUP BY 1')) views (name, query);
	SELECT dlt.refresh()
	SQL
$db->query('SELECT count(*) FROM dlt.refresh()') == 10 or die "expected ten datasets\n";

heading(<<~"TEXT");
	Refreshing ten datasets (three streaming tables, one apply_changes, six views) with nothing changed.
	pgbench, one client: about $refreshes refreshes a round, each committed, the connection's first included.
	Baseline: SELECT 1, the bare round trip.
	TEXT

for my $commit (qw(on off))
{
	$db->refresh('*', 'none');
	my $ms = pgbench_rounds(
		scripts => { round_trip => 'SELECT 1', refresh => 'SELECT * FROM dlt.refresh()' },
		transactions => $refreshes,
		synchronous_commit => $commit,
		prepare => sub { $db->query('VACUUM ANALYZE; CHECKPOINT') });

	report(
		"synchronous_commit $commit",
		samples => $ms->{refresh},
		baseline => $ms->{round_trip},
		unit => 'ms',
		under => 2);
}
