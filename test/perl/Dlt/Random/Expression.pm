# Random expressions that cannot raise errors, and whose text does not depend on the plan.
#
# An expression is { sql, type, canonical }, and a column is one too.  The type is "int" (any
# whole number), "numeric" or "text"; or else "time", "date" or "other", which are only passed on.
# Canonical means that equal values are written alike.  Only such an expression may be grouped,
# sorted or given to min and max: of 1.0 and 1.00, either could come out.
#
# A scope says what an expression may use:
#
#   columns    those of its own query; one is a whole number, unless "aggregate" can make one
#   outer      those of enclosing queries, each with the "level" that it is away
#   aggregate  in a grouped query, a function that makes an aggregate of a type
#   subquery   if subqueries are allowed, the class that makes them
#   clock      whether a condition may be a time window
package Dlt::Random::Expression;

use strict;
use warnings;

use Dlt::Random::Choices qw(choose choose_by maybe one_of rationed uses);
use Exporter qw(import);

our @EXPORT_OK = qw(any_type canonical column comparison computed condition constant expression
  of_type outer_column sort_key);

my %CONSTANTS = (
	int => [ '1', '0', '2', '3' ],
	numeric => [ '0.5', '1.0', '1.50' ],
	text => [ "'x'::text", "'y'::text" ]);

# In these, X and Y are operands, N is a whole number and K is a constant.
my %OPERATIONS = (
	int => [ '(X + Y)', '(X - K)', '(X % 2)', 'abs(X)' ],
	numeric => [ '(X + Y)', '(X * N)', 'round(X, 1)' ],
	text => [ '(X || Y)', 'upper(X)' ]);

my @TESTS = (
	'X IS NOT NULL', 'X <> K', 'X >= K', 'X <= Y', 'X IN (K, Y)',
	'X IS DISTINCT FROM K',
	'(X IS NULL OR X < K)');

sub any_type
{
	return choose(qw(int int int int numeric numeric text));
}

sub computed
{
	my ($type, $sql) = @_;

	return { sql => $sql, type => $type, canonical => $type ne 'numeric' };
}

sub constant
{
	my ($type) = @_;

	return computed($type, choose(@{ $CONSTANTS{$type} }));
}

sub canonical
{
	my ($expression) = @_;

	return $expression if $expression->{canonical};
	return { sql => "trim_scale($expression->{sql})", type => 'numeric', canonical => 1 };
}

sub sort_key
{
	my ($sql) = @_;

	return $sql . choose('', '', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST');
}

sub comparison
{
	return choose(qw(< <= > >= <>));
}

sub of_type
{
	my ($columns, $type) = @_;

	return grep { $_->{type} eq $type } @{$columns};
}

sub outer_column
{
	my ($scope, $type) = @_;
	my $column = choose_by('sql', of_type($scope->{outer}, $type));

	uses('correlation two levels deep') if $column->{level} > 1;
	return $column;
}

# A column or an aggregate, or a constant if there is none of the type.
sub column
{
	my ($scope, $type) = @_;
	my @own = of_type($scope->{columns}, $type);
	my @rules = (
		@own ? [ '-own', 10, sub { choose_by('sql', @own) } ] : (),
		$scope->{aggregate} ? [ '-aggregate', 20, sub { $scope->{aggregate}->($type) } ] : ());

	@rules = [ '-constant', 10, sub { constant($type) } ] if !@rules;
	push @rules, [ '-outer', 0.7, sub { outer_column($scope, $type) } ]
	  if of_type($scope->{outer}, $type);
	return one_of('column', @rules);
}

sub fill_in
{
	my ($template, $scope, $type) = @_;
	my %makers = (
		X => sub { expression($scope, $type) },
		Y => sub { column($scope, $type) },
		N => sub { column($scope, 'int') },
		K => sub { constant($type) });
	my %made;

	return $template =~ s{\b([XYNK])\b}{
		my $letter = $1;
		$made{$letter} //= $makers{$letter}->()->{sql}
	}ger;
}

sub expression
{
	my ($scope, $type) = @_;
	my $operation = sub {
		my $template = choose(@{ $OPERATIONS{$type} }, 'coalesce(X, K)', 'nullif(X, K)');

		return computed($type, fill_in($template, $scope, $type));
	};
	my $case = sub {
		my $test = condition({ %{$scope}, clock => 0 }, 'under CASE');

		return computed($type, "CASE WHEN $test " . fill_in('THEN X ELSE Y END', $scope, $type));
	};
	my $scalar = sub { $scope->{subquery}->value($scope, $type) };

	return one_of(
		'expression',
		[ '-column', 80, sub { column($scope, $type) } ],
		[ '-operation', 13, $operation ],
		[ '-case', rationed(5), $case ],
		$scope->{subquery} ? [ '-scalar', rationed($scope->{place} ? 14 : 7), $scalar ] : ());
}

sub simple_test
{
	my ($scope) = @_;
	my $type = any_type();

	$type = 'int' if !of_type($scope->{columns}, $type);
	return fill_in(choose(@TESTS), $scope, $type);
}

# The tables have rows on these bounds, and just after them.
sub time_window
{
	my (@columns) = @_;
	my $column = choose_by('sql', @columns);
	my @bounds =
	  $column->{type} eq (maybe(0.15) ? 'time' : 'date')
	  ? ('current_date - 1', 'current_date', 'current_date + 1')
	  : ("now() - interval '1 day'", 'now()', "now() + interval '1 hour'");
	my $operator = sub { choose(qw(> >= < <=)) };

	uses('time window on current_date') if $bounds[1] eq 'current_date';
	return one_of(
		'bounds',
		[ '-column first', 3, sub { join ' ', $column->{sql}, $operator->(), choose(@bounds) } ],
		[ '-clock first', 1, sub { join ' ', choose(@bounds), $operator->(), $column->{sql} } ],
		[
			'time window with BETWEEN',
			1, sub { "$column->{sql} BETWEEN $bounds[0] AND " . choose(@bounds[ 1, 2 ]) }
		]);
}

# The SQL of a condition that many rows pass.  $place names its surroundings, for the totals.
sub condition
{
	my ($scope, $place) = @_;
	my @times = $scope->{clock} ? map { of_type($scope->{columns}, $_) } qw(time time date) : ();
	my $pair = sub {
		my ($operator, $inner_place) = @_;

		return '(' . join(" $operator ", map { condition($scope, $inner_place) } 1, 2) . ')';
	};
	my $subquery = sub {
		uses("subquery $place");
		return $scope->{subquery}->test($scope);
	};
	my $window = sub {
		uses("time window $place");
		return time_window(@times);
	};

	return one_of(
		'condition',
		[ '-test', 30, sub { simple_test($scope) } ],
		[ '-and', rationed(6), sub { $pair->('AND', $place) } ],
		[ '-or', 2 + rationed(10), sub { $pair->('OR', 'under OR') } ],
		[ '-not', rationed(4), sub { 'NOT (' . condition($scope, 'under NOT') . ')' } ],
		$scope->{subquery} ? [ '-subquery', rationed(110), $subquery ] : (),
		@times ? [ '-window', 13, $window ] : ());
}

1;
