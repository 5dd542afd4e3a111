# The 22 TPC-H queries, unedited, stay equal to their plain selves without being rebuilt.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Sql qw(define_view);
use PostgreSQL::Test::Utils;
use Test::More;

my $folder = ($ENV{DLT_SHARED} // '') . '/tpch';
plan skip_all => 'DLT_SHARED does not name a folder with the TPC-H scripts'
  if !$ENV{DLT_SHARED} || !-f "$folder/load.sql";

my $node = Dlt::Node->launch('tpch', 'search_path = tpch');
$node->sql("\\set sf 0.01\n" . slurp_file("$folder/load.sql") . slurp_file("$folder/queries.sql"));

my %queries = map { sprintf('views.q%02d', $_) => $node->sql("SELECT query FROM queries WHERE n = $_") }
  split /\n/, $node->sql('SELECT n FROM queries');
my @views = sort keys %queries;
is(scalar @views, 22, 'there are 22 queries');

$node->sql(join '', map { define_view($_, $queries{$_}, 'incremental') } @views);
$node->refresh('views');
$node->holds($_, $queries{$_}, "$_ equals its query when built") for @views;

# The methods that a view may report.  churn_dimensions updates only some columns, which the view
# need not read.
sub allowed_methods
{
	my ($query, $round) = @_;

	return 'incremental' if $round->{churn} && $query =~ /\b(?:orders|lineitem)\b/;
	return 'incremental|none'
	  if $round->{churn_dimensions} && $query =~ /\b(?:customer|supplier|part|partsupp)\b/;
	return 'none';
}

# Each round calls these procedures with these arguments.  There are 15,000 orders.
my @rounds = (
	{ churn => 15 },
	{ churn_dimensions => 100 },
	{ churn => 150, churn_dimensions => 50 },
	{ churn => 1500 },
	{ churn_dimensions => 7 },
	{ churn => 750, churn_dimensions => 10 },
	{ churn => 1 });

for my $number (keys @rounds)
{
	my $round = $rounds[$number];
	my @calls = map { "$_($round->{$_})" } sort keys %$round;
	my $when = 'after ' . join ' and ', @calls;

	$node->sql("SELECT setseed($number / 100.0);" . join '', map { "CALL $_;" } @calls);
	my %outcomes = map { split /[|]/, $_, 2 } split /\n/,
	  $node->sql("SELECT dataset, method, reason FROM dlt.refresh('views')");

	for my $view (@views)
	{
		my $methods = allowed_methods($queries{$view}, $round);

		like($outcomes{$view}, qr/^(?:$methods)[|]/, "the method of $view $when");
		$node->holds($view, $queries{$view}, "$view equals its query $when");
	}
}
is($node->logged_batches, 0, 'the logs are empty');

done_testing();
