# What capture adds to a transaction that updates one row, and whether more readers add more.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled sales_rows pgbench_rounds);
use Bench::Report qw(heading report);
use Bench::Session;

my $rows = scaled(100_000);
my %transactions = (on => scaled(5_000), off => scaled(20_000));
my @reader_counts = (0, 1, 20);
my $db = Bench::Session->new;

# A source and its views share a schema, named after their number.
sub create_source
{
	my ($readers) = @_;
	my $schema = "readers_$readers";

	$db->query(<<~"SQL");
		CREATE SCHEMA $schema;
		CREATE TABLE $schema.source AS @{[ sales_rows($rows) ]};
		ALTER TABLE $schema.source ADD PRIMARY KEY (id)
		SQL
	for my $reader (1 .. $readers)
	{
		$db->query(<<~"SQL");
			SELECT dlt.create_materialized_view('$schema.reader_$reader',
			    'SELECT store_id, sum(quantity * price) AS revenue
			     FROM $schema.source WHERE store_id <> $reader GROUP BY 1',
			    refresh_policy => 'incremental')
			SQL
	}
	return;
}

sub update_script
{
	my ($readers) = @_;
	return <<~"SQL";
		\\set id random(1, $rows)
		UPDATE readers_$readers.source SET quantity = quantity + 1 WHERE id = :id
		SQL
}

sub prepare_round
{
	$db->query('SELECT dlt.refresh(); VACUUM ANALYZE; CHECKPOINT');

	# Write each page once first.  Full-page images would pad the baseline and flatter the ratio.
	$db->query("SELECT count(*) FROM (SELECT FROM readers_$_.source FOR KEY SHARE) locked")
	  for @reader_counts;
	return;
}

create_source($_) for @reader_counts;

heading(<<~"TEXT");
	Updating one of $rows rows by its key, per transaction; the readers are aggregate views.
	pgbench, one client, prepared statements; it mixes the variants transaction by transaction.
	A round has about $transactions{on} of each with synchronous_commit on, $transactions{off} with it off.
	Baseline: the same update with no capture.
	TEXT

for my $commit (qw(on off))
{
	my $ms = pgbench_rounds(
		scripts => { map { $_ => update_script($_) } @reader_counts },
		transactions => $transactions{$commit},
		synchronous_commit => $commit,
		prepare => \&prepare_round);

	# Had capture given up on the log, these would be rebuilt.
	$db->refresh('readers_1 readers_20', 'incremental');

	for my $readers (1, 20)
	{
		report(
			($readers == 1 ? '1 reader' : "$readers readers") . ", synchronous_commit $commit",
			samples => $ms->{$readers},
			baseline => $ms->{0},
			unit => 'ms',
			ratio_at_most => $commit eq 'on' ? 1.15 : 1.12);
	}
}
