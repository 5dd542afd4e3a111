# Random queries whose result, as text, is fixed by the data.
#
# A query is { sql, columns, reads } and a relation that it may read is { name, columns, reads }.
# "reads" counts the tables behind it, and is rationed to keep results small.  The first column of
# a query is always a whole number, so that there is something to join on.
#
# Each construct is in one of two sets.  When a construct becomes incremental, move it from
# %OTHER to %INCREMENTAL.
package Dlt::Random::Query;

use strict;
use warnings;

use Dlt::Random qw(between chance pick several);
use Dlt::Random::Expression qw(aggregate any_type canonical column computed expression predicate);

# A shape is a method that makes a query, and a filter one that makes a condition.
my %INCREMENTAL = (
	shapes => [qw(project project distinct group group group union_all with)],
	filters => [qw(simple_filter)],
	joins => ['JOIN']);

my %OTHER = (
	shapes => [qw(set_operation window top distinct_on other_aggregate lateral recursive)],
	filters => [qw(subquery_filter)],
	joins => [ 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN' ]);

my $MAX_DEPTH = 3;
my $MAX_READS = 4;

# A query over the relations; if $incremental, one that must be maintained incrementally.
sub generate
{
	my ($class, $relations, $incremental) = @_;
	my $self = bless { relations => $relations, depth => 0, reads => 0, names => 0 }, $class;

	$self->{$_} = [ @{ $INCREMENTAL{$_} }, $incremental ? () : @{ $OTHER{$_} } ]
	  for keys %INCREMENTAL;

	my $query = $self->query($MAX_READS);
	return { %{$query}, reads => $self->{reads} };
}

# From here on, $budget is the most tables that the piece should read.
sub query
{
	my ($self, $budget) = @_;
	my $shape = pick(@{ $self->{shapes} });
	local $self->{depth} = $self->{depth} + 1;

	$shape = 'project' if $self->{depth} > $MAX_DEPTH;
	return $self->$shape($budget);
}

sub new_name
{
	my ($self, $prefix) = @_;

	return $prefix . ++$self->{names};
}

sub aliased
{
	my ($self, $sql, $columns) = @_;
	my $alias = $self->new_name('t');

	return ("$sql $alias", [ map { +{ %{$_}, sql => "$alias.$_->{sql}" } } @{$columns} ]);
}

# A table or a subquery: its SQL and its columns.
sub from_item
{
	my ($self, $budget) = @_;

	if ($self->{depth} < $MAX_DEPTH && chance(0.35))
	{
		my $query = $self->query($budget);

		return $self->aliased("($query->{sql})", $query->{columns});
	}
	my $relation =
	  pick(grep { $_->{reads} == 1 || $_->{reads} <= $budget } @{ $self->{relations} });

	$self->{reads} += $relation->{reads};
	return $self->aliased($relation->{name}, $relation->{columns});
}

sub join_condition
{
	my ($kind, $outer, $inner) = @_;
	my $type = pick(qw(int int int int numeric text));
	my $operator = $kind eq 'JOIN' && chance(0.1) ? pick('<', 'IS NOT DISTINCT FROM') : '=';

	$type = 'int' if grep { !has_type($_, $type) } $outer, $inner;
	return
		column($outer, $type)->{sql}
	  . " $operator "
	  . column($inner, $type)->{sql}
	  . (chance(0.15) ? ' AND ' . predicate([ @{$outer}, @{$inner} ]) : '');
}

sub has_type
{
	my ($columns, $type) = @_;

	return scalar grep { $_->{type} eq $type } @{$columns};
}

# FROM and WHERE: their SQL, and the columns that they offer.
sub body
{
	my ($self, $budget) = @_;
	my $width = pick(grep { $_ == 1 || $_ <= $budget } 1, 1, 1, 2, 2, 3);
	my ($sql, $columns) = $self->from_item($budget / $width);

	for (2 .. $width)
	{
		my $kind = pick(@{ $self->{joins} });
		my ($item, $item_columns) = $self->from_item($budget / $width);

		$sql .= " $kind $item ON " . join_condition($kind, $columns, $item_columns);
		$columns = [ @{$columns}, @{$item_columns} ];
	}
	if (chance(0.4))
	{
		my $filter = pick(@{ $self->{filters} });

		$sql .= ' WHERE ' . $self->$filter($columns);
	}
	return ("FROM $sql", $columns);
}

sub simple_filter
{
	my ($self, $columns) = @_;

	return predicate($columns);
}

sub subquery_filter
{
	my ($self, $columns) = @_;
	local $self->{depth} = $self->{depth} + 1;
	my ($item, $inner) = $self->from_item(1);
	my ($x, $y) = map { column($_, 'int')->{sql} } $columns, $inner;
	my $not = pick('', 'NOT ');

	return pick(
		"${not}EXISTS (SELECT FROM $item WHERE $y = $x)",
		"$x ${not}IN (SELECT $y FROM $item WHERE " . predicate($inner) . ')',
		"$x <= (SELECT avg($y) FROM $item)",
		"(SELECT count(*) FROM $item WHERE $y = $x) < 3");
}

# Make a query of SELECT or its like, the outputs, and what follows them.
sub assemble
{
	my ($head, $outputs, $tail) = @_;
	my @numbers = 0 .. $#{$outputs};

	return {
		sql => "$head " . join(', ', map { "$outputs->[$_]{sql} AS c$_" } @numbers) . " $tail",
		columns => [ map { +{ %{ $outputs->[$_] }, sql => "c$_" } } @numbers ] };
}

sub some_types
{
	my ($most) = @_;

	return 'int', several(0, $most - 1, \&any_type);
}

sub canonical_outputs
{
	my ($columns, @types) = @_;

	return [ map { canonical(expression($columns, $_)) } @types ];
}

# The columns as they are once mixed with others, which may write equal numbers differently.
sub mixed
{
	my ($columns) = @_;

	return [ map { computed($_->{type}, $_->{sql}) } @{$columns} ];
}

sub positions
{
	my ($outputs) = @_;

	return join ', ', 1 .. @{$outputs};
}

sub project
{
	my ($self, $budget, @types) = @_;
	my ($body, $columns) = $self->body($budget);

	return assemble('SELECT', [ map { expression($columns, $_) } @types ? @types : some_types(4) ],
		$body);
}

sub distinct
{
	my ($self, $budget, @types) = @_;
	my ($body, $columns) = $self->body($budget);

	return assemble('SELECT DISTINCT',
		canonical_outputs($columns, @types ? @types : some_types(3)), $body);
}

sub group
{
	my ($self, $budget) = @_;
	my ($body, $columns) = $self->body($budget);
	my @aggregates = several(1, 3, sub { aggregate($columns) });
	my $having = chance(0.25) ? ' HAVING ' . predicate([ aggregate($columns) ]) : '';

	push @aggregates, expression([@aggregates], $aggregates[0]{type}) if chance(0.3);
	return assemble('SELECT', [ computed('int', 'count(*)'), @aggregates ], $body . $having)
	  if chance(0.2);

	# A key that is not an output lets different groups give the same row.
	my $keys = canonical_outputs($columns, some_types(2));
	my $hidden = chance(0.15) ? ', ' . pick(@{$columns})->{sql} : '';

	return assemble(
		'SELECT',
		[ @{$keys}, @aggregates ],
		"$body GROUP BY " . positions($keys) . $hidden . $having);
}

sub union_all
{
	my ($self, $budget) = @_;
	my @types = some_types(3);
	my @shapes = several(2, 3, sub { pick(qw(project project distinct)) });
	my @branches = map { $self->$_($budget / 2, @types) } @shapes;

	return {
		sql => join(' UNION ALL ', map { "($_->{sql})" } @branches),
		columns => mixed($branches[0]{columns}) };
}

# The main query may read the common table any number of times.
sub with
{
	my ($self, $budget) = @_;
	my $common = $self->query(1);
	my $relation = { name => $self->new_name('w'), columns => $common->{columns}, reads => 1 };
	local $self->{relations} = [ @{ $self->{relations} }, ($relation) x 6 ];
	my $shape = pick(qw(project distinct group union_all));
	my $main = $self->$shape($budget);

	return { %{$main}, sql => "WITH $relation->{name} AS ($common->{sql}) $main->{sql}" };
}

sub set_operation
{
	my ($self, $budget) = @_;
	my @types = some_types(2);
	my @branches;

	for (1, 2)
	{
		my ($body, $columns) = $self->body($budget / 2);

		push @branches, assemble('SELECT', canonical_outputs(mixed($columns), @types), $body);
	}
	my $operator = pick('UNION', 'INTERSECT', 'INTERSECT ALL', 'EXCEPT', 'EXCEPT ALL');

	return { %{ $branches[0] }, sql => "($branches[0]{sql}) $operator ($branches[1]{sql})" };
}

# Only functions that give peers the same value, since their order is open.
sub window
{
	my ($self, $budget) = @_;
	my ($body, $columns) = $self->body($budget);
	my ($key, $order) = map { column($columns, 'int') } 1, 2;
	my $call = pick(aggregate($columns), computed('int', 'rank()'));
	my $window = pick("PARTITION BY $key->{sql}", '') . pick(" ORDER BY $order->{sql}", '');

	return assemble('SELECT', [ $key, $order, { %{$call}, sql => "$call->{sql} OVER ($window)" } ],
		$body);
}

sub top
{
	my ($self, $budget) = @_;
	my ($body, $columns) = $self->body($budget);
	my $outputs = canonical_outputs($columns, some_types(3));

	return assemble('SELECT', $outputs,
			"$body ORDER BY "
		  . positions($outputs)
		  . ' LIMIT '
		  . between(1, 6)
		  . pick('', ' OFFSET 1'));
}

sub distinct_on
{
	my ($self, $budget) = @_;
	my ($body, $columns) = $self->body($budget);
	my $outputs = canonical_outputs($columns, 'int', some_types(2));

	return assemble('SELECT DISTINCT ON (1)', $outputs, "$body ORDER BY " . positions($outputs));
}

sub other_aggregate
{
	my ($self, $budget) = @_;
	my ($body, $columns) = $self->body($budget);
	my ($key, $value) = map { column($columns, 'int') } 1, 2;
	my $x = $value->{sql};
	my $call = pick(
		computed('int', "count(DISTINCT $x)"),
		computed('int', "percentile_disc(0.5) WITHIN GROUP (ORDER BY $x)"),
		computed('int', "bool_and($x > 0)::int"),
		computed('numeric', "var_pop($x)"),
		computed('text', "string_agg(${x}::text, ',' ORDER BY $x)"));

	return assemble('SELECT', [ $key, $call ], "$body GROUP BY " . pick('1', 'ROLLUP (1)'));
}

sub lateral
{
	my ($self, $budget) = @_;
	my ($outer_item, $outer) = $self->from_item($budget / 2);
	my ($inner_item, $inner) = $self->from_item($budget / 2);
	my $summary = assemble(
		'SELECT',
		[ aggregate($inner) ],
		"FROM $inner_item WHERE " . join_condition('JOIN', $outer, $inner));
	my ($item, $columns) = $self->aliased("LATERAL ($summary->{sql})", $summary->{columns});

	return assemble('SELECT', [ column($outer, 'int'), @{$columns} ], "FROM $outer_item, $item");
}

# The numbers that can be reached from 1 by following a pair of columns.
sub recursive
{
	my ($self, $budget) = @_;
	my ($item, $columns) = $self->from_item($budget);
	my ($from, $to) = map { column($columns, 'int') } 1, 2;
	my $name = $self->new_name('r');

	return assemble(
		"WITH RECURSIVE $name (n) AS (SELECT 1::numeric UNION "
		  . "SELECT $to->{sql} FROM $name JOIN $item ON $from->{sql} = $name.n) SELECT",
		[ computed('int', 'n') ],
		"FROM $name");
}

1;
