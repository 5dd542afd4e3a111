# Random views under random changes equal their queries, and are incremental where promised.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Property qw(check_property must_hold transaction);
use Dlt::Random qw(chance pick several);
use Dlt::Random::Query;
use Dlt::Random::Tables qw(change create_tables tables);
use Dlt::Sql qw(define_view);
use Test::More;

my $VIEWS = 6;
my $STEPS = 6;

# Views may read the views before them.
sub random_views
{
	my ($incremental) = @_;
	my @relations = (tables()) x 3;
	my @views;

	for my $number (1 .. $VIEWS)
	{
		my $view =
		  { %{ Dlt::Random::Query->generate([@relations], $incremental) }, name => "v$number" };

		push @views, $view;
		push @relations, $view;
	}
	return @views;
}

# Refresh some views, printing each method, and compare them with their queries.
sub refresh_and_compare
{
	my ($when, $methods, @views) = @_;
	my $selector = join ', ', map { "trial.$_->{name}" } @views;

	return <<~"SQL" . join '', map { must_hold($_->{name}, $_->{sql}, $when) } @views;
		SELECT CASE WHEN method ~ '^($methods)\$' THEN method
		            ELSE concat_ws(': ', 'FAILED $when', dataset, method, reason) END
		FROM dlt.refresh('$selector');
		SQL
}

sub round
{
	my ($incremental) = @_;
	my @policies = $incremental ? ('incremental', 'incremental strict') : ('auto');
	my $methods = $incremental ? 'none|incremental' : 'none|incremental|partial|full';
	my @views = random_views($incremental);
	my $script = create_tables();

	$script .= define_view($_->{name}, $_->{sql}, pick(@policies)) for @views;
	$script .= refresh_and_compare('first build', 'full', @views);
	$script .= "ANALYZE keyed, keyless, parted;\n" if chance(0.5);

	for my $step (1 .. $STEPS)
	{
		# Some refreshes share a transaction with the changes, and may be rolled back with them.
		my $statement = sub {
			chance(0.05)
			  ? refresh_and_compare("within step $step", $methods, pick(@views))
			  : change();
		};

		$script .= join '', several(1, 2, sub { transaction($statement) });
		$script .= 'TRUNCATE ' . pick(qw(keyed keyless parted parted_low)) . ";\n"
		  if !$incremental && chance(0.1);

		# The views that are left out fall behind.
		$script .= refresh_and_compare("step $step", $methods,
			$step < $STEPS && chance(0.25) ? pick(@views) : @views);
	}
	return $script;
}

my $node = Dlt::Node->launch('views', 'jit = off');

my @methods = check_property($node, 'incremental queries', 30, sub { round(1) });
cmp_ok(
	scalar(grep { $_ eq 'incremental' } @methods),
	'>',
	@methods / 4,
	'the changes reach the views');

check_property($node, 'any query', 20, sub { round(0) });

done_testing();
