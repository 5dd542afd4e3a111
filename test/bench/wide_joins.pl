# One changed row in each of many joined tables, refreshed by a connection that has no plans yet.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;

my @DIMENSIONS = (1 .. 19);
my $DIMENSION_ROWS = 500;
my $rows = scaled(5_000);
my $db = Bench::Session->new;
my $turn = 0;

sub create_tables
{
	my $keys = join ', ', map { "abs(hashint4(i * 100 + $_) % $DIMENSION_ROWS) AS key_$_" } @DIMENSIONS;

	$db->query("CREATE TABLE facts AS SELECT i AS id, 0 AS amount, $keys FROM generate_series(1, $rows) i");
	$db->query(<<~"SQL") for @DIMENSIONS;
		CREATE TABLE dimension_$_ (id integer PRIMARY KEY, label integer);
		INSERT INTO dimension_$_ SELECT i, i FROM generate_series(0, $DIMENSION_ROWS - 1) i;
		CREATE INDEX ON facts (key_$_)
		SQL
	$db->query('ALTER TABLE facts ADD PRIMARY KEY (id); VACUUM ANALYZE');
	return;
}

sub change_each_table
{
	$turn++;
	$db->query("UPDATE facts SET amount = amount + 1 WHERE id = 1 + $turn % $rows");
	$db->query("UPDATE dimension_$_ SET label = label + 1 WHERE id = ($turn + 7 * $_) % $DIMENSION_ROWS")
	  for @DIMENSIONS;
	return;
}

sub measure
{
	my ($join) = @_;
	my $query = join ' ', 'SELECT facts.id, amount',
	  (map { ", dimension_$_.label AS label_$_" } @DIMENSIONS), 'FROM facts',
	  map { "$join dimension_$_ ON dimension_$_.id = key_$_" } @DIMENSIONS;

	# The tables are small, so auto might rebuild.
	$db->query(
		"SELECT dlt.create_materialized_view('gold.wide', '$query', refresh_policy => 'incremental')");
	$db->refresh('gold.wide', 'full');

	my $ms = interleave(
		refresh => sub {
			change_each_table();
			my $session = Bench::Session->new;

			return elapsed_ms(sub { $session->refresh('gold.wide', 'incremental') });
		},
		plain => sub {
			my $session = Bench::Session->new;

			return elapsed_ms(sub { $session->query("CREATE TEMP TABLE plain AS $query") });
		});

	die "the view with $join has wrong rows\n"
	  if $db->query("(TABLE gold.wide EXCEPT ALL $query) UNION ALL ($query EXCEPT ALL TABLE gold.wide)") ne '';
	$db->query("SELECT dlt.drop('gold.wide')");
	report($join, samples => $ms->{refresh}, baseline => $ms->{plain}, unit => 'ms', under => 100);
	return;
}

create_tables();
heading(<<~"TEXT");
	$rows facts joined to @{[ scalar @DIMENSIONS ]} tables of $DIMENSION_ROWS rows.  One row changes in each table, and a new connection refreshes.
	Baseline: the plain query into a temporary table, in a new connection.
	TEXT
measure($_) for 'INNER JOIN', 'LEFT JOIN';
