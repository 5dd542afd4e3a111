# Random FROM clauses.
#
# An item is { sql, columns }, and one of its columns is a whole number.  Besides what
# Dlt::Random::Expression lists, a scope has:
#
#   query        the function that makes a query
#   ctes         the WITH items in reach, each { name, columns }
#   in_subquery  whether it is inside an expression's subquery
#   objects      where to add the plain views and datasets that must be made first
#   prefix       what their names start with
#   lateral      whether it is the top of a LATERAL subquery
#   place        the clause that it is in, for the totals
#   others       1 if what need not be incremental is wanted, else 0
package Dlt::Random::From;

use strict;
use warnings;

use Dlt::Random::Choices
  qw(choose choose_by fresh_name list_of maybe one_of optional rationed spend uses);
use Dlt::Random::Expression
  qw(any_type column comparison computed condition constant expression of_type);
use Dlt::Random::Recursion qw(recursive_item);
use Dlt::Random::Subquery;
use Dlt::Random::Tables qw(tables);
use Exporter qw(import);

our @EXPORT_OK = qw(from_clause);

# The share of a query's size that reading one relation takes.
my $READ = 0.17;

# A column's "origin" is the same for all that merely rename it.
sub aliased
{
	my ($sql, $columns, $rename) = @_;
	my $alias = fresh_name('t');
	my @names = map { $_->{name} } @{$columns};
	my @columns;

	splice @names, 0, scalar @{$rename}, @{$rename} if $rename;
	for my $column (@{$columns})
	{
		my $name = shift @names;

		push @columns,
		  {
			type => $column->{type},
			canonical => $column->{canonical},
			name => $name,
			sql => "$alias.$name",
			origin => $column->{origin} // "$alias.$name" };
	}
	return {
		sql => "$sql $alias" . ($rename ? ' (' . join(', ', @{$rename}) . ')' : ''),
		alias => $alias,
		columns => \@columns };
}

sub relation
{
	my ($relation) = @_;

	spend($READ);
	return aliased($relation->{name}, $relation->{columns});
}

# Its first column may be named like a table's, for the sake of USING.
sub subquery
{
	my ($scope, $prefix) = @_;
	my $query = $scope->{query}->($scope);

	return aliased("$prefix($query->{sql})", $query->{columns}, maybe(0.2) ? ['a'] : ());
}

sub cte
{
	my ($scope) = @_;
	my $cte = choose_by('name', @{ $scope->{ctes} });

	uses('WITH item used twice') if $cte->{reads}++;
	uses('WITH item used in a subquery') if $scope->{in_subquery};
	return relation($cte);
}

sub stored_query
{
	my ($scope, $kind) = @_;
	my $name = fresh_name($scope->{prefix} . substr $kind, 0, 1);
	my $query = $scope->{query}->({ %{$scope}, outer => [], ctes => [], in_subquery => 0 });

	push @{ $scope->{objects} }, { kind => $kind, name => $name, sql => $query->{sql} };
	return aliased($name, $query->{columns});
}

# $value makes an expression of a type.
sub values_list
{
	my ($prefix, $value) = @_;
	my @types = ('int', any_type());
	my $row = sub { '(' . join(', ', map { $value->($_)->{sql} } @types) . ')' };
	my $rows = join ', ', $row->(), list_of('row', 3, 0.6, $row);

	return aliased("$prefix(VALUES $rows)", [ map { computed($_, '') } @types ], [qw(a v)]);
}

sub function
{
	my ($prefix, $value) = @_;
	my ($x, $y) = map { $value->('int')->{sql} } 1, 2;
	my $call = maybe(0.5) ? "unnest(ARRAY[$x, $y])" : "generate_series(1, ($x % 4)::int)";
	my @names = ('a', maybe(0.3) ? 'n' : ());

	$call .= ' WITH ORDINALITY' if @names > 1;
	return aliased("$prefix$call", [ map { computed('int', '') } @names ], \@names);
}

sub constant_or_null
{
	my ($type) = @_;

	return maybe(0.15) ? computed($type, "NULL::$type") : constant($type);
}

sub recursion
{
	my ($scope) = @_;
	my $item = recursive_item($scope);

	return aliased($item->{sql}, $item->{columns});
}

# The numbers that can be reached from 1, by a term that reads the recursion twice.
sub doubled_recursion
{
	my $table = relation(choose_by('name', tables()));
	my ($from, $to) = map { choose_by('sql', of_type($table->{columns}, 'int'))->{sql} } 1, 2;

	return aliased(
		'(WITH RECURSIVE r (n) AS (SELECT 1 UNION (WITH w AS (TABLE r) '
		  . "SELECT $to FROM w JOIN $table->{sql} ON $from = w.n, w x WHERE x.n <= w.n)) TABLE r)",
		[ computed('int', '') ], ['a']);
}

sub whole_row
{
	my ($scope) = @_;
	my $item = subquery($scope, '');

	push @{ $item->{columns} }, computed('text', "$item->{alias}::text");
	return $item;
}

# A table with an extra column, which is read as text.
sub extended_table
{
	my ($expression) = @_;
	my $table = choose_by('name', tables());
	my $item = aliased("(SELECT *, $expression AS extra FROM $table->{name})", $table->{columns});

	spend($READ);
	push @{ $item->{columns} }, computed('text', "$item->{alias}.extra::text");
	return $item;
}

sub item
{
	my ($scope) = @_;
	my $other = rationed(20) * $scope->{others};
	my $mutable = sub { extended_table(choose('random() < 2', 'stable(a)')) };

	return one_of(
		'item',
		[ '-table', 50, sub { relation(choose_by('name', tables())) } ],
		[ 'subquery in FROM', rationed(28), sub { subquery($scope, '') } ],
		[ 'plain view', rationed(4), sub { stored_query($scope, 'view') } ],
		[ 'upstream dataset', rationed(3), sub { stored_query($scope, 'dataset') } ],
		[ 'VALUES', 1.5, sub { values_list('', \&constant_or_null) } ],
		[ 'function in FROM', 1, sub { function('', \&constant) } ],
		[ '-recursion', rationed(7), sub { recursion($scope) } ],
		[ 'other: non-linear recursion', $other, \&doubled_recursion ],
		[ 'other: whole row', $other, sub { whole_row($scope) } ],
		[ 'other: ROW()', $other, sub { extended_table('ROW(a, tag)') } ],
		[ 'other: mutable function', $other, $mutable ],
		@{ $scope->{ctes} } ? [ '-cte', 120, sub { cte($scope) } ] : ());
}

sub lateral_item
{
	my ($scope, $before) = @_;
	my $beside = { %{$scope}, columns => $before->{columns}, subquery => undef };
	my $inside = { %{$scope}, outer => Dlt::Random::Subquery::visible($beside) };
	my $value = sub { expression($beside, @_) };
	my $no_table = sub {
		my @values = map { $value->($_) } 'int', any_type();
		my @filter = optional('where', 0.5, sub { ' WHERE ' . condition($beside, 'in WHERE') });

		return aliased(
			"LATERAL (SELECT $values[0]{sql}, $values[1]{sql}" . join('', @filter) . ')',
			\@values, [qw(a v)]);
	};

	return one_of(
		'lateral',
		[ 'LATERAL function', 2, sub { function('LATERAL ', $value) } ],
		[ 'LATERAL subquery', 7, sub { subquery({ %{$inside}, lateral => 1 }, 'LATERAL ') } ],
		[ 'LATERAL with no table', 1, $no_table ],
		[ 'LATERAL VALUES', 1, sub { values_list('LATERAL ', $value) } ]);
}

# The ON or USING clause, and any column that it adds.
sub join_clause
{
	my ($scope, $kind, @sides) = @_;
	my @scopes = map { +{ %{$scope}, columns => $_, place => 'in ON' } }
	  (map { $_->{columns} } @sides), [ map { @{ $_->{columns} } } @sides ];
	my $compare = sub {
		my ($operator) = @_;
		my $type = choose(qw(int int int int int numeric text));

		$type = 'int' if grep { !of_type($_->{columns}, $type) } @sides;
		return join " $operator ",
		  map { choose_by('sql', of_type($_->{columns}, $type))->{sql} } @sides;
	};
	my $residual = sub { condition($scopes[ choose(@_) ], 'in ON') };
	my @shared = grep { is_shared($_, @sides) } qw(a b);
	my $using = sub {
		my ($name, $alias) = (choose(@shared), fresh_name('j'));

		return ("USING ($name) AS $alias", computed('int', "$alias.$name"));
	};
	my $equal = sub { 'ON ' . $compare->('=') };
	my $unequal = sub { $compare->(comparison()) };

	# The server cannot run a full join that has a condition but no equality.
	return one_of(
		'on',
		[ 'join on equality', 8, $equal ],
		[ 'join on two equalities', 1, sub { $equal->() . ' AND ' . $compare->('=') } ],
		[ 'join with one-sided residual', 4, sub { $equal->() . ' AND ' . $residual->(0, 1) } ],
		[ 'join with two-sided residual', 2, sub { $equal->() . ' AND ' . $unequal->() } ],
		[ '-any residual', 2, sub { $equal->() . ' AND ' . $residual->(2) } ],
		[ 'join ON true', 1, sub { 'ON true' } ],
		@shared ? [ 'join with USING', 3, $using ] : (),
		$kind eq 'FULL JOIN' ? ()
		: (
			[ 'join on inequality', 2, sub { 'ON ' . $unequal->() } ],
			[ '-not distinct', 1, sub { 'ON ' . $compare->('IS NOT DISTINCT FROM') } ],
			[ 'join on any condition', 1.5, sub { 'ON ' . $residual->(2) } ]));
}

sub is_shared
{
	my ($name, @sides) = @_;

	return !grep {
		1 != grep { ($_->{name} // '') eq $name } @{ $_->{columns} }
	} @sides;
}

sub joined
{
	my ($kind, $sides, $clause, @merged) = @_;
	my @sql = map { $_->{sql} } @{$sides};
	my @tables = map { $_->{alias} ? $_->{sql} =~ /^(\w+) t\d+$/ : () } @{$sides};

	uses($kind);
	uses('self-join') if @tables == 2 && $tables[0] eq $tables[1];
	if (!$sides->[1]{alias})
	{
		uses('parenthesised join');
		$sql[1] = "($sql[1])";
	}
	return {
		sql => join(' ', $sql[0], $kind, $sql[1], $clause // ()),
		columns => [ (map { @{ $_->{columns} } } @{$sides}), @merged ] };
}

sub plain_join
{
	my ($scope) = @_;
	my $kind = choose('JOIN', 'JOIN', 'LEFT JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN');
	my @sides = map { from_clause($scope, $_) } 0.4, 0.2;

	return joined($kind, \@sides, join_clause($scope, $kind, @sides));
}

sub lateral_join
{
	my ($scope) = @_;
	my $before = from_clause($scope, 0.3);
	my @sides = ($before, lateral_item($scope, $before));
	my $kind = choose('CROSS JOIN', 'LEFT JOIN');

	return joined($kind, \@sides) if $kind eq 'CROSS JOIN';
	uses('LEFT JOIN LATERAL');
	return joined($kind, \@sides, maybe(0.3) ? join_clause($scope, $kind, @sides) : 'ON true');
}

# An item or a tree of joins.  $joins scales the chance of the latter.
sub from_clause
{
	my ($scope, $joins) = @_;

	return one_of(
		'from',
		[ '-item', 10, sub { item($scope) } ],
		[ '-join', rationed(9 * $joins), sub { spend(0.05); plain_join($scope) } ],
		[ '-lateral', rationed(3 * $joins), sub { spend(0.05); lateral_join($scope) } ]);
}

1;
