# The auto policy goes by the sizes of today, and a long backlog is one batch.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Sql qw(define_view);
use Test::More;

my $node = Dlt::Node->launch('auto_policy', 'autovacuum = off');
my $totals = 'SELECT store, count(*), sum(amount) FROM sales GROUP BY store';

# Run a script, refresh, compare the view with its query, and return the method and the reason.
sub refresh_after
{
	my ($what, $script) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql($script);
	my $outcome = $node->sql("SELECT method, reason FROM dlt.refresh('totals')");
	$node->holds('totals', $totals, "the view equals its query after $what");
	return $outcome;
}

my $change_a_few = <<~'SQL';
	UPDATE sales SET amount = amount + 1 WHERE id BETWEEN 100 AND 110;
	DELETE FROM sales WHERE id = (SELECT min(id) FROM sales);
	INSERT INTO sales SELECT max(id) + 1, 1, 1 FROM sales;
	SQL

# The statistics stay those of ten rows.
$node->sql(<<~'SQL');
	CREATE TABLE sales (id int PRIMARY KEY, store int, amount int);
	INSERT INTO sales SELECT i, i, i FROM generate_series(1, 10) i;
	ANALYZE sales;
	SQL
like(refresh_after('its first build', define_view('totals', $totals, 'auto')),
	qr/^full[|]/, 'the view is built from ten rows');
refresh_after('its source grows',
	'INSERT INTO sales SELECT i, i % 100, i % 7 FROM generate_series(11, 1000000) i');

like(refresh_after('a few changes', $change_a_few),
	qr/^incremental[|]/, 'a few changes in a million rows are incremental');
like(
	refresh_after('most rows change', 'UPDATE sales SET amount = amount + 1 WHERE id % 10 <> 0'),
	qr/^full[|].*\d\D+\d/,
	'when most rows change it is rebuilt, and the reason has numbers');
like(refresh_after('a few more changes', $change_a_few),
	qr/^incremental[|]/, 'a few changes are then incremental again');

$node->sql(<<~'SQL');
	DO $$
	BEGIN
	    FOR i IN 1..100000 LOOP
	        INSERT INTO sales VALUES (2000000 + i, i % 100, 1);
	        COMMIT;
	    END LOOP;
	END $$
	SQL
is($node->logged_batches, 100_000, '100,000 transactions wait');
is(
	$node->sql("SELECT method, rows_in, inserted, updated, deleted FROM dlt.refresh('totals')"),
	'incremental|100000|0|100|0',
	'one refresh takes them all, and writes each group once');
$node->holds('totals', $totals, 'the view equals its query after them');
is($node->logged_batches, 0, 'the log is empty');

# The two dials never show the same number, but one's new number is the other's old one.  So a term
# of the delta meets four million pairs of points, where the query meets none.
$node->sql(<<~'SQL');
	CREATE TABLE dials (side int, k int);
	CREATE TABLE points AS SELECT i, i % 20 AS k FROM generate_series(1, 40000) i;
	CREATE INDEX ON points (k);
	INSERT INTO dials VALUES (1, 1), (2, 2);
	ANALYZE dials, points;
	SQL
my $pairs = 'SELECT count(*) FROM dials a, dials b, points p, points q '
  . 'WHERE a.side = 1 AND b.side = 2 AND a.k = b.k AND p.k = a.k AND q.k = b.k AND p.i <> q.i';

sub turn_dials
{
	my ($how) = @_;

	$node->sql("UPDATE dials SET k = $how");
	return $node->sql("SELECT method, reason FROM dlt.refresh('pairs')");
}

$node->sql(define_view('pairs', $pairs, 'auto') . "SELECT dlt.refresh('pairs');");
like(
	turn_dials('3 - k'),
	qr/^full[|].* given up, because it would have taken more than \d+ ms$/,
	"attempt $_ takes longer than a rebuild, and is given up") for 1, 2;
like(turn_dials('3 - k'), qr/^full[|].* has lately taken longer/, 'the third is not begun');
$node->holds('pairs', $pairs, 'the view equals its query after them');

$node->sql('INSERT INTO points VALUES (0, 5), (-1, 6), (-2, 7), (-3, 8)');
is($node->sql("SELECT method FROM dlt.refresh('pairs')"), 'incremental', 'a change to another source is tried');

my @methods = map { turn_dials('k + 100') =~ s/[|].*//r } 1 .. 8;
is("@methods[ 0, -2, -1 ]", 'full incremental incremental', 'such changes are soon tried again');

done_testing();
