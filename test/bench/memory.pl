# Whether a refresh's memory grows with the size of the change.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled sales_rows);
use Bench::Memory qw(peak_mb);
use Bench::Report qw(heading report);
use Bench::Session;

my ($small, $large) = (scaled(1_000_000), scaled(10_000_000));
my @datasets = (
	{ label => 'streaming table', name => 'run.stream', method => 'append' },
	{ label => 'filter view', name => 'run.filtered', method => 'incremental' },
	{ label => 'aggregate view, 1000 groups', name => 'run.totals', method => 'incremental' });
my $db = Bench::Session->new;

# The peak of each dataset's refresh, by name, after an insert of so many rows.
sub peaks_mb
{
	my ($rows) = @_;

	$db->query(<<~"SQL");
		CREATE SCHEMA run;
		CREATE TABLE run.source AS @{[ sales_rows(0) ]};
		SELECT dlt.create_streaming_table('run.stream', 'SELECT * FROM STREAM(run.source)');
		SELECT dlt.create_materialized_view('run.filtered',
		    'SELECT * FROM run.source WHERE quantity >= 25', refresh_policy => 'incremental');
		SELECT dlt.create_materialized_view('run.totals',
		    'SELECT store_id, count(*), sum(quantity * price) FROM run.source GROUP BY 1',
		    refresh_policy => 'incremental');
		SELECT dlt.refresh('run');

		INSERT INTO run.source @{[ sales_rows($rows) ]};
		ANALYZE run.source
		SQL
	my %peaks = map { $_->{name} => peak_mb($_->{name}, $_->{method}) } @datasets;

	$db->query('DROP SCHEMA run CASCADE; CHECKPOINT');
	return \%peaks;
}

heading(<<~"TEXT");
	Peak private memory of the backend that refreshes after an insert of $large rows.
	RssAnon, read every millisecond; one run at each size, since it does not depend on timing.
	Baseline: the same after $small rows.
	TEXT

my $after_small = peaks_mb($small);
my $after_large = peaks_mb($large);

for my $dataset (@datasets)
{
	report(
		$dataset->{label},
		samples => [ $after_large->{ $dataset->{name} } ],
		baseline => [ $after_small->{ $dataset->{name} } ],
		unit => 'MB',
		ratio_at_most => 1.2);
}
