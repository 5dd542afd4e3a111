# Random queries of the shapes that the compiler rewrites, which the general rules seldom make.
package Dlt::Random::Rewrites;

use strict;
use warnings;

use Dlt::Random::Choices qw(choose choose_by fresh_name list_of maybe one_of optional spend);
use Dlt::Random::Expression qw(computed);
use Dlt::Random::Tables qw(tables);
use Exporter qw(import);

our @EXPORT_OK = qw(rewritable_query);

sub table
{
	return choose_by('name', tables())->{name};
}

sub number
{
	my (@aliases) = @_;

	return choose(@aliases) . '.' . choose(qw(a b));
}

# Rows with the columns a, b and tag.
sub source
{
	my $of = sub { 'SELECT a, b, tag FROM ' . table() };
	my $operation = sub {
		my $operator = choose('UNION ALL', 'UNION ALL', 'UNION', 'INTERSECT', 'EXCEPT ALL');
		my $other = choose('WHERE b > 0', 'ORDER BY 1, 2, 3 LIMIT 4', 'GROUP BY 1, 2, 3');

		return '(' . $of->() . " $operator (" . $of->() . " $other))";
	};
	my $select = sub { "(SELECT $_[0] FROM " . table() . " $_[1])" };
	my $join = sub {
		my $kind = choose('JOIN', 'LEFT JOIN');

		return $select->('x.a, y.b, x.tag', "x $kind " . table() . ' y ON x.b = y.a');
	};

	return one_of(
		'source',
		[ '-table', 8, \&table ],
		[ '-grouped', 2, sub { $select->('a, count(*)::int AS b, min(tag) AS tag', 'GROUP BY a') } ],
		[ '-distinct', 1, sub { $select->('DISTINCT a, b, tag', '') } ],
		[ '-window', 1, sub { $select->('a, max(b) OVER (PARTITION BY a) AS b, tag', '') } ],
		[ '-first', 1, sub { $select->('DISTINCT ON (a) a, b, tag', 'ORDER BY 1, 2, 3') } ],
		[ '-unique', 2, sub { '(SELECT id AS a, b, tag FROM keyed)' } ],
		[ '-operation', 2, $operation ],
		[ '-join', 2, $join ]);
}

sub filter
{
	my (@aliases) = @_;
	my $value = number(@aliases);

	return one_of(
		'filter',
		[ '-constant', 5, sub { "$value " . choose('> 0', '= 1', '<> 2', 'IN (0, 1, 2)') } ],
		[ '-null', 2, sub { "$value IS NULL" } ],
		[ '-lenient', 1, sub { "coalesce($value, 1) = 1" } ],
		[ '-pair', 2, sub { "$value <= " . number(@aliases) } ],
		[ '-exists', 1, sub { "$value IN (SELECT a FROM " . table() . ')' } ]);
}

sub where
{
	my ($most, @aliases) = @_;

	return join ' AND ', 'WHERE true', list_of('where', $most, 0.5, sub { filter(@aliases) });
}

sub chain_of_joins
{
	my @aliases = 'r0';
	my $from = source() . ' r0';
	my $add = sub {
		my $alias = 'r' . @aliases;
		my $kind = choose('LEFT JOIN', 'LEFT JOIN', 'LEFT JOIN', 'JOIN', 'RIGHT JOIN', 'FULL JOIN');

		$from .= " $kind " . source() . " $alias ON $alias.a = " . number(@aliases);
		push @aliases, $alias;
		$from .= " AND $_" for optional('on', 0.25, sub { filter(@aliases) });
	};

	$add->();
	list_of('join', 2, 0.6, $add);
	return (number(@aliases), number(@aliases), "$from " . where(2, @aliases));
}

sub chain_of_items
{
	my $first = 'w1 AS (SELECT * FROM ' . source() . ' x)';
	my $second = 'w2 AS (SELECT x.*, y.b AS c FROM w1 x LEFT JOIN '
	  . (maybe(0.5) ? 'w1' : source()) . ' y ON y.a = x.a)';
	my $from = maybe(0.5) ? 'w2 x' : 'w2 x JOIN w2 y ON y.a = x.b';

	return ('z.a', 'z.' . choose(qw(a b c)),
		"(WITH $first, $second SELECT x.* FROM $from) z " . where(1, 'z'));
}

sub inequality
{
	my $operator = choose(qw(< <= > >= <>));
	my $column = choose(qw(b price weight tag seen due));
	my $order = choose(qw(< <= > >=));

	return one_of(
		'inequality',
		[ '-column', 5, sub { "i.$column $operator o.$column" } ],
		[ '-mixed', 2, sub { "o.b + 1 $operator i." . choose(qw(a price)) } ],
		[ '-rows', 2, sub { "(i.$column, i.b) $order (o.$column, o.b)" } ],
		[ '-either', 1, sub { "(i.b $operator o.b OR (i.b = o.b AND i.tag $order o.tag))" } ]);
}

sub tie_to_outer_row
{
	return join ' AND ', 'i.a = ' . number('o'), optional('tag', 0.2, sub { 'i.tag = o.tag' }),
	  optional('filter', 0.3, sub { filter(choose(qw(i o))) });
}

sub semijoin_with_inequality
{
	my ($outer, $inner) = (table() . ' o', table() . ' i');
	my $on = (maybe(0.15) ? '' : tie_to_outer_row() . ' AND ') . inequality();
	my $exists = choose('NOT EXISTS', 'EXISTS') . " (SELECT FROM $inner WHERE $on)";
	my $form = choose(qw(where value join));

	return ('o.a', 'o.b', "$outer WHERE $exists") if $form eq 'where';
	return ('o.a', "($exists)::int", $outer) if $form eq 'value';
	return ('o.a', number(qw(o i)),
		"$outer LEFT JOIN $inner ON $on" . (maybe(0.8) ? ' WHERE ' . number('i') . ' IS NULL' : ''));
}

sub aggregate_by_key
{
	my $value = choose('max(i.b)', 'count(*)', 'count(DISTINCT i.b) + 1', 'sum(i.b) * 2',
		'coalesce(min(i.b), 1)', 'count(*) FILTER (WHERE i.b > 1)');
	my $subquery = "(SELECT $value FROM " . table() . ' i WHERE ' . tie_to_outer_row() . ')';
	my $outer = source() . ' o';

	return ('o.a', $subquery, $outer) if maybe(0.4);
	return ('o.a', 'o.b',
		"$outer WHERE o.b " . choose('=', '<', '>=', 'IS DISTINCT FROM') . " $subquery");
}

# A query with two whole numbers.
sub rewritable_query
{
	my ($first, $second, $from) = one_of(
		'rewritable',
		[ 'conditions above outer joins', 4, \&chain_of_joins ],
		[ 'chain of WITH items', 1, \&chain_of_items ],
		[ 'semijoin with an inequality', 3, \&semijoin_with_inequality ],
		[ 'aggregate subquery by key', 2, \&aggregate_by_key ]);
	my @names = map { fresh_name('c') } 1, 2;

	spend(0.5);
	return {
		sql => "SELECT $first AS $names[0], $second AS $names[1] FROM $from",
		columns => [ map { +{ %{ computed('int', '') }, name => $_ } } @names ] };
}

1;
