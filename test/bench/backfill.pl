# What it costs to replace a hundredth of a streaming table, against refreshing it fully.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled sales_rows interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;

my $rows = scaled(1_000_000);
my $db = Bench::Session->new;

$db->query(<<~"SQL");
	CREATE TABLE sales AS SELECT *, id * 100 / ($rows + 1) AS batch FROM (@{[ sales_rows($rows) ]}) s;
	CREATE TABLE rate AS SELECT 1 AS factor;
	SELECT dlt.create_streaming_table('bronze',
	    'SELECT id, batch, store_id, product, price * factor AS price FROM STREAM(sales), rate');
	SELECT dlt.create_streaming_table('silver', 'SELECT * FROM STREAM(bronze) WHERE price > 0');
	SELECT dlt.refresh();
	CREATE INDEX ON sales (batch);
	CREATE INDEX ON bronze (batch);
	CREATE INDEX ON silver (batch)
	SQL

sub corrected_ms
{
	my ($call) = @_;

	$db->query('UPDATE rate SET factor = factor + 1; VACUUM ANALYZE; CHECKPOINT');
	return elapsed_ms(sub { $db->query("SELECT count(*) FROM $call") });
}

heading(<<~"TEXT");
	Backfilling 1% of $rows rows, all of which change, in a streaming table and one below it.
	The source and both tables have an index on the condition's column.
	Baseline: a full refresh of both.
	TEXT

my $ms = interleave(
	backfill => sub { corrected_ms(q{dlt.backfill('bronze', 'batch = 50')}) },
	full => sub { corrected_ms(q{dlt.refresh('bronze+', full_refresh => true)}) });

report(
	'backfill',
	samples => $ms->{backfill},
	baseline => $ms->{full},
	unit => 'ms',
	ratio_at_most => 0.05);
