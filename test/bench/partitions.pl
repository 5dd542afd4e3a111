# A streaming table with a partition for each store, against one plain table.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;

my $rows = scaled(500_000);
my $stores = scaled(2000);
my $db = Bench::Session->new;

for my $name (qw(plain partitioned))
{
	my $option = $name eq 'plain' ? '' : ", partition_by => 'store'";

	$db->query(<<~"SQL");
		CREATE SCHEMA $name;
		CREATE TABLE $name.source (id int, store int, price numeric, note text);
		SELECT dlt.create_streaming_table('$name.target', 'SELECT * FROM STREAM($name.source)'$option);
		SELECT dlt.refresh('$name')
		SQL
}

# From a new connection, which has nothing cached about the partitions.
sub load_ms
{
	my ($name) = @_;

	$db->query(<<~"SQL");
		INSERT INTO $name.source
		SELECT i, i::bigint * 7919 % $stores, i * 0.01, repeat(md5(i::text), 8)
		FROM generate_series(1, $rows) i;
		CHECKPOINT
		SQL
	my $session = Bench::Session->new;

	return elapsed_ms(sub { $session->refresh($name, 'append') });
}

sub one_row_ms
{
	my ($name) = @_;

	$db->query("INSERT INTO $name.source VALUES (0, 0, 1, '')");
	return elapsed_ms(sub { $db->query("SELECT dlt.refresh('$name')") });
}

sub compare
{
	my ($label, $measure) = @_;
	my $ms = interleave(plain => sub { $measure->('plain') }, partitioned => sub { $measure->('partitioned') });

	return report($label, samples => $ms->{partitioned}, baseline => $ms->{plain}, unit => 'ms');
}

heading(<<~"TEXT");
	Streaming $rows rows of 300 bytes into $stores partitions.
	Baseline: the same into one plain table.
	TEXT

report('making the partitions too', samples => [ load_ms('partitioned') ], baseline => [ load_ms('plain') ], unit => 'ms');
compare('into existing partitions', \&load_ms);
compare('one row', \&one_row_ms);
$db->query("SELECT dlt.create_materialized_view('$_.totals', 'SELECT store, count(*) FROM $_.target GROUP BY 1')")
  for qw(plain partitioned);
compare('one row, and a view downstream', \&one_row_ms);
$db->query('DROP SCHEMA plain, partitioned CASCADE');
