# The smallest useful pipeline: a table of orders, read by the view <table>_totals and the
# stream <table>_copy.  Table names are qualified.
package Dlt::Orders;

use strict;
use warnings;

use Dlt::Sql qw(define_stream define_view);
use Exporter qw(import);

our @EXPORT_OK = qw(orders_table new_orders totals_query totals_view copy_stream holds_orders);

sub orders_table
{
	my ($table, $clause) = @_;

	return
	  "CREATE TABLE $table (id int PRIMARY KEY, region int, amount numeric, note text) "
	  . ($clause // '') . ";\n";
}

# Each order takes over 100 bytes, so that a few thousand fill more than one batch.
sub new_orders
{
	my ($table, $from, $to) = @_;

	return <<~"SQL";
		INSERT INTO $table (id, region, amount, note)
		SELECT i, i % 3, i % 100 + 0.25, repeat(md5(i::text), 4) FROM generate_series($from, $to) i;
		SQL
}

sub totals_query
{
	my ($table) = @_;

	return <<~"SQL";
		SELECT region, count(*) AS orders, sum(amount) AS revenue, max(id) AS latest,
		       sum(length(note)) AS written
		FROM $table GROUP BY region
		SQL
}

sub totals_view
{
	my ($table) = @_;

	return define_view("${table}_totals", totals_query($table));
}

sub copy_stream
{
	my ($table) = @_;

	return define_stream("${table}_copy", "SELECT * FROM STREAM($table)");
}

# Assert that both readers of a table that has only been appended to are up to date.
sub holds_orders
{
	my ($node, $table, $when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->holds("${table}_totals", totals_query($table), "$when: the view equals its query");
	$node->holds("${table}_copy", "TABLE $table", "$when: the stream has each row once");
	return;
}

1;
