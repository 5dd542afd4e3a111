# Datasets that are dropped by the first statement of a connection, before anything else has
# loaded the library, leave nothing behind.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Orders qw(copy_stream new_orders orders_table totals_view);
use Test::More;

my $node = Dlt::Node->launch('drop', "shared_preload_libraries = ''");

$node->sql(orders_table('orders', 'PARTITION BY RANGE (id)') . <<~'SQL');
	CREATE TABLE orders_all PARTITION OF orders DEFAULT;
	CREATE ROLE analyst;
	SQL
is($node->footprint, '', 'there is nothing to begin with');

my $drop_tables = 'DROP TABLE orders_totals, orders_copy, marts.latest';
my @drops = (
	$drop_tables,
	"SET session_replication_role = replica; $drop_tables",
	'DROP SCHEMA marts CASCADE; DROP TABLE orders_totals; DROP TABLE orders_copy',
	'DROP OWNED BY analyst');

for my $drop (@drops)
{
	$node->sql(join '', <<~'SQL', totals_view('orders'), copy_stream('orders'), <<~'SQL');
		TRUNCATE orders;
		GRANT ALL ON orders, orders_all TO analyst;
		GRANT CREATE ON DATABASE postgres TO analyst;
		GRANT CREATE ON SCHEMA public TO analyst;
		SET ROLE analyst;
		SQL
		SELECT dlt.expect_or_quarantine('orders_copy', 'large', 'amount > 5');
		SELECT dlt.apply_changes('marts.latest', 'orders', '{region}', 'id', apply_as_deletes => 'id = 10');
		SQL
	$node->sql(
		new_orders('orders', 1, 10) . 'SELECT FROM dlt.refresh();' . new_orders('orders', 11, 20));
	like($node->footprint, qr/quarantine.*log_\d+.*dlt_capture_\d+/s, 'datasets have a footprint');

	$node->sql($drop);
	is($node->footprint, '', "nothing is left by: $drop");
	is($node->sql('WITH d AS (DELETE FROM orders RETURNING 1) SELECT count(*) FROM d'),
		20, 'the source takes writes');
}

done_testing();
