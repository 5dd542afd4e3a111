# Random queries whose result, as text, is fixed by the data.
#
# A query is { sql, columns }.  Its maker may have demands:
#
#   types  those of its columns; otherwise the first is a whole number, to have something to join on
#   form   "total" for one row of aggregates, "first" for ORDER BY with LIMIT 1, or "sorted"
#
# Every query must be maintained incrementally, unless it uses a construct named "other: ...".
package Dlt::Random::Query;

use strict;
use warnings;

use Dlt::Random::Choices qw(choose choose_by fresh_name list_of maybe one_of optional part
  rationed record spend uses);
use Dlt::Random::Expression qw(any_type canonical column comparison computed condition expression
  of_type outer_column sort_key);
use Dlt::Random::From qw(from_clause);
use Dlt::Random::Grouping qw(grouped windowed);
use Dlt::Random::Rewrites qw(rewritable_query);
use Dlt::Random::Subquery;
use Dlt::Random::Window qw(window_query);
use Exporter qw(import);

our @EXPORT_OK = qw(random_view);

# A view to test: { name, objects, constructs, incremental, clock, tree }.  Its objects are
# the plain views and datasets that it reads, and then itself.  Given a tree, replay its choices.
sub random_view
{
	my ($name, $old_tree) = @_;
	my @objects;
	my $generator = sub {

		# A small query's mistakes are less often hidden by what is built on top.
		spend(choose(0, 0, 0.3, 0.5));
		query(
			{
				query => \&query,
				outer => [],
				ctes => [],
				objects => \@objects,
				prefix => "${name}_",
				others => maybe(0.08) });
	};
	my ($query, $tree, $constructs) = record($generator, $old_tree);
	my @used = { kind => 'dataset', name => $name, sql => $query->{sql} };

	# A part of the query may have been thrown away, and nothing would refresh what only that read.
	for my $object (reverse @objects)
	{
		unshift @used, $object if grep { $_->{sql} =~ /\b$object->{name}\b/ } @used;
	}
	return {
		name => $name,
		objects => \@used,
		constructs => $constructs,
		incremental => !grep({ /^other:/ } @{$constructs}),
		clock => scalar grep({ /^time window/ } @{$constructs}),
		tree => $tree };
}

sub query
{
	my ($around, %demands) = @_;
	my $scope = { %{$around}, columns => [], aggregate => undef, place => undef, clock => 1 };

	$scope->{subquery} = 'Dlt::Random::Subquery';
	spend(0.02);
	return one_of(
		'query',
		[ '-select', 20, sub { select_query($scope, %demands) } ],
		%demands ? () : [ '-rewritable', rationed(5), \&rewritable_query ],
		%demands ? () : [ '-ordered windows', 2.5, sub { window_query($scope) } ],
		[ 'WITH', rationed(2), sub { with_query($scope, %demands) } ],
		$demands{form} ? () : [ '-set', rationed(4), sub { set_operation($scope, %demands) } ]);
}

sub with_query
{
	my ($scope, %demands) = @_;
	my $name = fresh_name('w');
	my $how = choose('', '', 'MATERIALIZED ', 'NOT MATERIALIZED ');
	my $common = query({ %{$scope}, outer => maybe(0.2) ? $scope->{outer} : [] });
	my $ctes = [ @{ $scope->{ctes} }, { name => $name, columns => $common->{columns} } ];

	# Leave room for the main query to read it more than once.
	spend(-0.15);
	my $main = query({ %{$scope}, ctes => $ctes }, %demands);
	my $item = "WITH $name AS $how($common->{sql})";

	return { %{$main}, sql => $main->{sql} =~ s/^(?:WITH( ))?/$1 ? "$item, " : "$item "/er };
}

sub set_operation
{
	my ($scope, %demands) = @_;
	my $operator = choose('UNION ALL', map { ($_, "$_ ALL") } qw(UNION INTERSECT EXCEPT));
	my $types = $demands{types} // [ 'int', list_of('type', 2, 0.35, \&any_type) ];
	my @branches = map { query($scope, types => $types) } 1, 2;
	my @columns = map { +{ %{ computed($_->{type}, '') }, name => $_->{name} } }
	  @{ $branches[0]{columns} };
	my @limit = optional('limit', 0.12, sub { limit_clauses(scalar @columns) });

	uses($operator);
	uses('LATERAL with a set operation') if $scope->{lateral};

	# The branches may write equal numbers differently.
	if (($operator ne 'UNION ALL' || @limit) && of_type(\@columns, 'numeric'))
	{
		$_->{sql} = trimmed($_) for @branches;
		$_->{canonical} = 1 for @columns;
	}
	return {
		sql => join(' ', "($branches[0]{sql}) $operator ($branches[1]{sql})", @limit),
		columns => \@columns };
}

sub trimmed
{
	my ($query) = @_;
	my @outputs =
	  map { $_->{type} eq 'numeric' ? "trim_scale($_->{name}) AS $_->{name}" : $_->{name} }
	  @{ $query->{columns} };

	return 'SELECT ' . join(', ', @outputs) . " FROM ($query->{sql}) branch";
}

sub correlation
{
	my ($scope) = @_;
	my $compare = sub {
		my ($operator) = @_;
		my $type = choose(qw(int int int int numeric text));

		$type = 'int' if grep { !of_type($scope->{$_}, $type) } qw(columns outer);
		return join " $operator ", choose_by('sql', of_type($scope->{columns}, $type))->{sql},
		  outer_column($scope, $type)->{sql};
	};
	my $either = sub { '(' . join(' OR ', map { $compare->('=') } 1, 2) . ')' };

	return one_of(
		'correlation',
		[ 'correlation by equality', 6, sub { $compare->('=') } ],
		[ 'correlation by inequality', 2, sub { $compare->(comparison()) } ],
		[ '-both', 1, sub { $compare->('=') . ' AND ' . $compare->(choose(qw(= < <>))) } ],
		[ 'correlation under OR', 1, $either ]);
}

sub where_clause
{
	my ($scope) = @_;
	my $place = $scope->{in_subquery} ? "in a subquery's WHERE" : 'in WHERE';
	my @conjuncts = (
		of_type($scope->{outer}, 'int') ? optional('tie', 0.8, sub { correlation($scope) }) : (),
		optional('where', 0.25 + rationed(0.5), sub { condition($scope, $place) }));

	return @conjuncts ? 'WHERE ' . join(' AND ', @conjuncts) : ();
}

# An output of a type, or of any type if none is given.
sub output
{
	my ($scope, $window, $type, $single_row) = @_;
	my $typed = sub { $type // any_type() };
	my $set = sub {
		my ($x, $y) = map { column($scope, 'int')->{sql} } 1, 2;

		return computed('int', maybe(0.5) ? "unnest(ARRAY[$x, $y])" : "generate_series(0, $x % 3)");
	};
	my $outer = sub {
		my ($x, $y) = (column($scope, 'int'), outer_column($scope, 'int'));

		return computed('int', "($x->{sql} + $y->{sql})");
	};
	my $test = sub { computed('other', '(' . condition($scope, 'in the select list') . ')') };
	my @rules = [ '-expression', 30, sub { expression($scope, $typed->()) } ];

	push @rules,
	  [ '-window', 45, sub { $window->($type // choose(qw(int int numeric text other))) } ]
	  if $window;
	if (($type // 'int') eq 'int')
	{
		push @rules, [ 'function in the select list', 0.7, $set ] if !$single_row;
		push @rules, [ 'correlation in the select list', 4, $outer ]
		  if of_type($scope->{outer}, 'int');
	}
	if (!$type)
	{
		push @rules, [ '-test', rationed(4), $test ],
		  [ 'ARRAY subquery', rationed(1.5), sub { $scope->{subquery}->array($scope) } ];
		push @rules, [ '-any', 6, sub { choose_by('sql', @{ $scope->{columns} }) } ]
		  if @{ $scope->{columns} };
		push @rules, [ '-aggregate', 9, sub { $scope->{aggregate}->('other') } ]
		  if $scope->{aggregate};
	}
	return named(one_of('output', @rules));
}

sub named
{
	my ($expression) = @_;

	return { %{$expression}, name => part('name', sub { fresh_name('c') }) };
}

sub outputs
{
	my ($scope, $window, %demands) = @_;
	my $single_row = ($demands{form} // '') eq 'total';
	my $make = sub {
		my ($type) = @_;

		return part('slot', sub { output($scope, $window, $type, $single_row) });
	};

	return map { $make->($_) } @{ $demands{types} } if $demands{types};

	# Without all of its keys, a grouped query can give the same row for different groups.
	my @keys = $scope->{aggregate} && maybe(0.75) ? map { named($_) } @{ $scope->{columns} } : ();

	return (@keys ? @keys : $make->('int')), list_of('more', 3, 0.6, $make);
}

# ORDER BY over all the outputs, which must be canonical, after any other keys.
sub order_clause
{
	my ($count, @keys) = @_;
	my @positions = maybe(0.4) ? reverse 1 .. $count : 1 .. $count;

	return 'ORDER BY ' . join ', ', map { sort_key($_) } @keys, @positions;
}

sub limit_clauses
{
	my ($count, @keys) = @_;
	my $sorted = sub { order_clause($count, @keys) };
	my $rows = sub { choose(1, 2, 3, 5, 8) };
	my $ties = sub {
		my $key = sort_key($keys[0] // choose(1 .. $count));

		return "ORDER BY $key FETCH FIRST " . $rows->() . ' ROWS WITH TIES';
	};

	return one_of(
		'cut',
		[ 'LIMIT', 5, sub { $sorted->() . ' LIMIT ' . $rows->() } ],
		[ 'LIMIT with OFFSET', 2, sub { $sorted->() . ' LIMIT ' . $rows->() . ' OFFSET 1' } ],
		[ 'OFFSET', 1, sub { $sorted->() . ' OFFSET ' . choose(1, 2) } ],
		[ 'WITH TIES', 2, $ties ],
		[ 'ORDER BY alone', 0.5, $sorted ]);
}

# What follows SELECT, and what ends the query; nothing if the outputs need not be canonical.
sub selection
{
	my ($scope, $count, $form) = @_;
	my $limit = sub {
		uses('LATERAL with LIMIT') if $scope->{lateral};
		return limit_clauses($count, @_);
	};
	my $hidden = sub { optional('hidden', 0.3, sub { column($scope, 'int')->{sql} }) };
	my $distinct_on = sub {
		my $key = ($hidden->())[0] // 1;

		return ("DISTINCT ON ($key) ", order_clause($count, $key), maybe(0.1) ? 'LIMIT 3' : ());
	};

	return if $form eq 'total';
	return ('', order_clause($count, $hidden->()), $form eq 'first' ? 'LIMIT 1' : ()) if $form;
	return one_of(
		'selection',
		[ '-all', 30, sub { () } ],
		[ 'DISTINCT', 3, sub { ('DISTINCT ', optional('limit', 0.15, $limit)) } ],
		[ 'DISTINCT ON', 2.5, $distinct_on ],
		[ '-limit', $scope->{lateral} ? 14 : 4.5, sub { ('', $limit->($hidden->())) } ]);
}

sub select_query
{
	my ($top, %demands) = @_;
	my $form = $demands{form} // '';
	my $from = from_clause({ %{$top}, lateral => 0 }, 1);
	my $scope = { %{$top}, columns => $from->{columns} };
	my @where = where_clause($scope);
	my $total = $form eq 'total';
	my ($groups, $grouping) =
	  part('group', sub { maybe(0.3) || $total ? grouped($scope, $total) : () });

	$scope = { %{ $groups // $scope }, clock => 0, place => 'in the select list' };

	# A window may drop the only aggregate, and with it the promise of a single row.
	my ($shown, $window) = $total ? () : optional('window', 0.15, sub { windowed($scope) });

	$scope = $shown // $scope;
	my @outputs = outputs($scope, $window, %demands);
	my ($distinct, @tail) = selection($scope, scalar @outputs, $form);

	@outputs = map { +{ %{ canonical($_) }, name => $_->{name} } } @outputs if defined $distinct;
	my $list = join ', ', map { "$_->{sql} AS $_->{name}" } @outputs;

	return {
		sql => join(' ',
			'SELECT ' . ($distinct // '') . $list,
			"FROM $from->{sql}",
			@where, $grouping ? $grouping->() : (), @tail),
		columns => \@outputs };
}

1;
