# Random subqueries in expressions.  A scope names this class to allow them.
package Dlt::Random::Subquery;

use strict;
use warnings;

use Dlt::Random::Choices qw(choose maybe one_of uses);
use Dlt::Random::Expression qw(any_type column comparison computed);

# The columns that a subquery in the scope may refer to.
sub visible
{
	my ($scope) = @_;

	return [
		map { +{ %{$_}, level => ($_->{level} // 0) + 1 } }
		  (map { +{ %{$_}, level => 0 } } grep { !$_->{private} } @{ $scope->{columns} }),
		@{ $scope->{outer} } ];
}

# The SQL of a subquery in parentheses.  The demands are those of Dlt::Random::Query.
sub inner
{
	my ($scope, %demands) = @_;
	my $outer = maybe(0.35) || $demands{uncorrelated} ? [] : visible($scope);
	my $query = $scope->{query}->({ %{$scope}, outer => $outer, in_subquery => 1 }, %demands);

	uses('uncorrelated subquery') if !@{$outer};
	return "($query->{sql})";
}

sub value
{
	my (undef, $scope, $type) = @_;

	uses("subquery $scope->{place}") if $scope->{place};
	my $sql = one_of(
		'scalar',
		[ 'scalar aggregate', 2, sub { inner($scope, types => [$type], form => 'total') } ],
		[ 'scalar with LIMIT 1', 1, sub { inner($scope, types => [$type], form => 'first') } ]);

	return computed($type, $sql);
}

sub array
{
	my (undef, $scope) = @_;

	return computed('other', 'ARRAY' . inner($scope, types => [ any_type() ], form => 'sorted'));
}

# The SQL of a condition.
sub test
{
	my (undef, $scope) = @_;
	my $compare = sub {
		my ($operator, $types, %demands) = @_;
		my $operands = join ', ', map { column($scope, $_)->{sql} } @{$types};

		$operands = "($operands)" if @{$types} > 1;
		return "$operands $operator " . inner($scope, types => $types, %demands);
	};
	my $one = sub { [ any_type() ] };
	my $two = sub { [ 'int', any_type() ] };
	my $threshold = sub {
		$compare->(
			choose(qw(< <= > >= =)), [ choose(qw(int numeric)) ],
			form => 'total',
			uncorrelated => 1);
	};

	return one_of(
		'test',
		[ 'EXISTS', 4, sub { 'EXISTS ' . inner($scope) } ],
		[ 'NOT EXISTS', 3, sub { 'NOT EXISTS ' . inner($scope) } ],
		[ 'IN', 3, sub { $compare->('IN', $one->()) } ],
		[ 'NOT IN', 3, sub { $compare->('NOT IN', $one->()) } ],
		[ 'IN with several columns', 1, sub { $compare->('IN', $two->()) } ],
		[ 'NOT IN with several columns', 1.5, sub { $compare->('NOT IN', $two->()) } ],
		[ 'ANY', 2, sub { $compare->(comparison() . ' ANY', $one->()) } ],
		[ 'ALL', 2, sub { $compare->(choose(qw(<= >= < > = <>)) . ' ALL', $one->()) } ],
		[ 'comparison with an uncorrelated aggregate', 3, $threshold ],
		[ '-aggregate', 2, sub { $compare->(comparison(), $one->(), form => 'total') } ],
		[ '-first', 1, sub { $compare->(choose(qw(= <= <>)), $one->(), form => 'first') } ]);
}

1;
