# Random recursive WITH items.
#
# Each ends whatever the tables hold, and they are full of cycles.  Its first column, n, is one of a
# few whole numbers, and its second, v, has only values of the tables; so UNION ends by itself.
# UNION ALL has a depth, a path or a CYCLE clause to stop it.
package Dlt::Random::Recursion;

use strict;
use warnings;

use Dlt::Random::Choices qw(choose choose_by fresh_name maybe one_of optional rationed spend uses);
use Dlt::Random::Expression qw(computed condition of_type);
use Dlt::Random::Tables qw(tables);
use Exporter qw(import);

our @EXPORT_OK = qw(recursive_item);

sub table
{
	return Dlt::Random::From::relation(choose_by('name', tables()));
}

sub value_of
{
	my ($from, $type) = @_;
	my @columns = grep { $_->{canonical} } of_type($from->{columns}, $type);

	return @columns ? choose_by('sql', @columns)->{sql} : 'NULL';
}

# The values of n and v for a row of a FROM clause.
sub outputs
{
	my ($from, $type) = @_;
	my $number = value_of($from, 'int');
	my $value = value_of($from, $type);

	return (maybe(0.5) ? "($number % 4)::int" : "greatest(least($number, 5), -1)::int",
		$type eq 'text' ? "left($value, 2)" : "trim_scale(round(greatest(least($value, 9), -9), 1))");
}

sub filter
{
	my ($scope, $from, $probability) = @_;
	my $inside = { %{$scope}, columns => $from->{columns}, place => 'in a recursion' };

	return optional('where', $probability, sub { condition($inside, 'in a recursion') });
}

sub join_to
{
	my ($scope, $before) = @_;
	my $kind = choose('JOIN', 'JOIN', 'LEFT JOIN');
	my @sides = ($before, maybe(0.6) ? table() : Dlt::Random::From::from_clause($scope, 0.3));

	uses("$kind in a recursion");
	return Dlt::Random::From::joined($kind, \@sides,
		Dlt::Random::From::join_clause($scope, $kind, @sides));
}

sub lateral_to
{
	my ($scope, $before) = @_;
	my @sides = ($before, Dlt::Random::From::lateral_item($scope, $before));

	uses('LATERAL in a recursion');
	return Dlt::Random::From::joined('CROSS JOIN', \@sides) if maybe(0.6);
	return Dlt::Random::From::joined('LEFT JOIN', \@sides, 'ON true');
}

sub extended
{
	my ($scope, $before) = @_;

	return one_of(
		'beside',
		[ '-join', 8, sub { join_to($scope, $before) } ],
		[ '-lateral', 2, sub { lateral_to($scope, $before) } ]);
}

# How the recursion ends: its operator, its further columns and its clauses.  In the expressions,
# N is the new n and R is the alias of the recursion's own rows.
sub ending
{
	my $depth = { names => ['d'], first => ['0'], next => ['R.d + 1'], stop => 'R.d < 2' };
	my $path = {
		names => ['p'],
		first => ['ARRAY[N]'],
		next => ['R.p || N'],
		stop => 'NOT N = ANY (R.p) AND cardinality(R.p) < 3' };
	my $cycle = sub {
		return { %{$depth}, clauses => 'CYCLE ' . choose('n', 'v', 'n, v') . ' SET m USING walk' };
	};
	my $search = sub {
		return { %{$depth},
			clauses => 'SEARCH ' . choose(qw(DEPTH BREADTH)) . ' FIRST BY n SET place' };
	};

	return one_of(
		'ending',
		[ 'recursion with UNION', 8, sub { +{ operator => 'UNION' } } ],
		[ 'recursion with UNION and a depth', 1, sub { +{ %{$depth}, operator => 'UNION' } } ],
		[ 'recursion with a depth', 4, sub { $depth } ],
		[ 'recursion with a path', 2, sub { $path } ],
		[ 'recursion with CYCLE', 2, $cycle ],
		[ 'recursion with SEARCH', 0.5, $search ]);
}

sub select_sql
{
	my ($from, $outputs, $further, @conditions) = @_;
	my $list = join ', ', @{$outputs}, @{ $further // [] };
	my $where = @conditions ? ' WHERE ' . join ' AND ', @conditions : '';

	return "SELECT $list FROM $from->{sql}$where" =~ s/\bN\b/$outputs->[0]/gr;
}

sub base_term
{
	my ($scope, $ending, $type) = @_;
	my $from = one_of(
		'base',
		[ '-table', 8, \&table ],
		[ '-any', rationed(2), sub { Dlt::Random::From::from_clause($scope, 0.3) } ],
		[
			'recursion from a constant',
			3, sub { Dlt::Random::From::aliased('(SELECT 1 AS a)', [ +{ %{ computed('int', '') }, name => 'a' } ]) } ]);

	return select_sql($from, [ outputs($from, $type) ], $ending->{first},
		filter($scope, $from, 0.7));
}

sub recursive_term
{
	my ($scope, $ending, $type, $source, $columns) = @_;
	my $own = Dlt::Random::From::aliased($source, $columns);
	my $from = extended($scope, $own);

	$from = extended($scope, $from) if maybe(rationed(0.4));
	my $sql = select_sql($from, [ outputs($from, $type) ],
		$ending->{next}, $ending->{stop} // (), filter($scope, $from, 0.4));

	return $sql =~ s/\bR\./$own->{alias}./gr;
}

# With SEARCH or CYCLE, the server wants the item named at the top of the term.
sub term_reading
{
	my ($name, $ending, $term) = @_;
	my $copy = "${name}_copy";

	return $term->($name) if $ending->{clauses};
	return one_of(
		'reading',
		[ '-direct', 10, sub { $term->($name) } ],
		[ 'recursion read in a subquery', 1, sub { $term->("(SELECT * FROM $name)") } ],
		[
			'recursion with two terms',
			1,
			sub {
				"(WITH $copy AS (TABLE $name) " . join(' UNION ALL ', map { $term->($copy) } 1, 2) . ')';
			} ]);
}

# A subquery for FROM, as { sql, columns }.  Unless it is sorted, a reader that stops early would
# have to be recomputed.
sub recursive_item
{
	my ($around) = @_;
	my $is_inner = $around->{in_subquery} || @{ $around->{outer} };
	my $scope = { %{$around}, outer => [], ctes => $is_inner ? [] : $around->{ctes} };
	my ($name, $type, $ending) = (fresh_name('r'), choose(qw(text numeric)), ending());
	my @columns = map { +{ name => $_->[0], type => $_->[1], canonical => 1 } } [ 'n', 'int' ],
	  [ 'v', $type ];
	my @names = (qw(n v), @{ $ending->{names} // [] });
	my $term = sub { recursive_term($scope, $ending, $type, @_, \@columns) };
	my $item = join ' ', "$name (" . join(', ', @names) . ') AS (' . base_term($scope, $ending, $type),
	  $ending->{operator} // 'UNION ALL', term_reading($name, $ending, $term) . ')',
	  $ending->{clauses} // ();

	spend(0.1);
	push @names, 'm' if $item =~ /SET m USING walk$/;
	push @columns, map { +{ name => $_, type => $_ eq 'd' ? 'int' : 'other', canonical => 1 } }
	  @names[ 2 .. $#names ];
	return {
		sql => "(WITH RECURSIVE $item SELECT " . join(', ', @names) . " FROM $name ORDER BY n)",
		columns => \@columns };
}

1;
