# What capture adds to a bulk insert.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled sales_rows interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;

my $rows = scaled(500_000);
my $db = Bench::Session->new;

# The rows are made beforehand: making them inside the insert would flatter the ratio.
$db->query('CREATE TABLE new_rows AS ' . sales_rows($rows) . '; VACUUM ANALYZE new_rows');

sub insert_ms
{
	my (%table) = @_;

	$db->query("CREATE SCHEMA run; CREATE TABLE run.source (LIKE new_rows $table{key})");
	if ($table{captured})
	{
		$db->query(<<~'SQL');
			SELECT dlt.create_streaming_table('run.reader', 'SELECT * FROM STREAM(run.source)');
			SELECT dlt.refresh('run')
			SQL
	}
	$db->query('CHECKPOINT');
	my $ms = elapsed_ms(sub { $db->query('INSERT INTO run.source TABLE new_rows') });

	if ($table{captured})
	{
		$db->refresh('run', 'append');
		$db->query('SELECT count(*) FROM run.reader') == $rows or die "rows were not captured\n";
	}
	$db->query('DROP SCHEMA run CASCADE');
	return $ms;
}

heading(<<~"TEXT");
	Inserting and committing $rows rows of 7 columns, all of which a stream reads.
	Baseline: the same insert with no capture.
	TEXT

for my $variant ([ 'no index', '' ], [ 'primary key', ', PRIMARY KEY (id)' ])
{
	my ($label, $key) = @$variant;
	my $ms = interleave(
		plain => sub { insert_ms(key => $key, captured => 0) },
		captured => sub { insert_ms(key => $key, captured => 1) });

	report(
		$label,
		samples => $ms->{captured},
		baseline => $ms->{plain},
		unit => 'ms',
		ratio_at_most => 1.6);
}
