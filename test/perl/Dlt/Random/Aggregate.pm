# Random calls of aggregates and window functions, whose results do not depend on the order of rows.
package Dlt::Random::Aggregate;

use strict;
use warnings;

use Dlt::Random::Choices qw(choose list_of maybe one_of optional uses);
use Dlt::Random::Expression
  qw(any_type canonical column computed condition expression of_type outer_column sort_key);
use Exporter qw(import);

our @EXPORT_OK = qw(aggregate peer_window total_window);

# Each family is [ name, weight, calls by their result type ].  In a call, I is a whole number, N a
# numeric, T a text and A any of them; a letter that is repeated is the same expression.  The
# prefix "=" makes it canonical, and "^" a canonical sort key.
my @PLAIN = (
	[ 'count', 5, { int => [ 'count(*)', 'count(A)' ] } ],
	[ 'sum and avg', 6, { int => ['sum(I)'], numeric => [ 'sum(N)', 'avg(N)', 'avg(I)' ] } ],
	[
		'min and max', 4,
		{
			int => [ 'min(I)', 'max(I)' ],
			numeric => [ 'min(=N)', 'max(=N)' ],
			text => [ 'min(T)', 'max(T)' ] } ],
	[
		'variance', 3,
		{ numeric => [ map { ("$_(I)", "$_(N)") } qw(var_pop var_samp stddev stddev_pop) ] } ],
	[
		# Quarters of whole numbers add up without rounding, also in the server's own sums.
		'sum of floats', 2,
		{ other => [ 'sum(I::float8 / 4)', 'avg(I::float8 / 4)', 'sum((I % 1000)::real)' ] } ],
	[ 'bool_and and bool_or', 3, { other => [ 'bool_and(I > 0)', 'bool_or(I > 1)' ] } ],
	[ 'user-defined aggregate', 1, { int => ['sum_of_squares(I)'] } ]);

my @GROUP_ONLY = (
	[
		'DISTINCT aggregate',
		4,
		{
			int => [ 'count(DISTINCT =A)', 'count(DISTINCT I)', 'sum(DISTINCT I)' ],
			numeric => [ 'sum(DISTINCT =N)', 'avg(DISTINCT I)' ],
			text => ["string_agg(DISTINCT T, ',' ORDER BY ^T)"],
			other => ['array_agg(DISTINCT I ORDER BY ^I)'] } ],
	[
		'aggregate with ORDER BY',
		4,
		{
			text => [ "string_agg(T, ',' ORDER BY ^T)", "string_agg(T, '' ORDER BY ^I, ^T)" ],
			other => [
				'array_agg(=A ORDER BY ^A)',
				'array_agg(I ORDER BY ^T, ^I)',
				'jsonb_agg(=A ORDER BY ^A)' ] } ],
	[
		'ordered-set aggregate',
		1.5,
		{
			int => [
				'mode() WITHIN GROUP (ORDER BY ^I)',
				'percentile_disc(0.5) WITHIN GROUP (ORDER BY ^I)' ],
			other => ['percentile_cont(0.5) WITHIN GROUP (ORDER BY ^I)'] } ],
	[
		'hypothetical-set aggregate',
		1,
		{
			int => [ map { "$_(1) WITHIN GROUP (ORDER BY ^I)" } qw(rank dense_rank) ],
			other => ['cume_dist(2) WITHIN GROUP (ORDER BY ^I)'] } ]);

# These frames treat peers alike.
my @PEER_FRAMES = (
	'RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING',
	'RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING',
	'GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW',
	'GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE GROUP',
	'ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW');

my @ROW_FRAMES = (
	'ROWS UNBOUNDED PRECEDING',
	'ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING',
	'ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING');

my $RANKS = [
	'rank', 8, { int => [ 'rank()', 'dense_rank()' ], other => [ 'percent_rank()', 'cume_dist()' ] }
];

my $POSITIONS = [
	'row_number, lag and the like',
	30,
	{
		int => [ 'row_number()', 'row_number()', 'ntile(3)', 'lag(I)', 'lead(I, 2)' ],
		numeric => [ 'lag(N)', 'first_value(N)', 'last_value(N)' ],
		text => [ 'lead(T)', 'nth_value(T, 2)' ] } ];

# The SQL of a call from one of the families.  $argument makes an expression of a type.
sub call
{
	my ($type, $argument, @families) = @_;
	my %types = (I => 'int', N => 'numeric', T => 'text');
	my %made;
	my $fill_in = sub {
		my ($prefix, $letter) = @_;
		my $value = $made{$letter} //= $argument->($types{$letter} // any_type());

		return $value->{sql} if !$prefix;
		return $prefix eq '=' ? canonical($value)->{sql} : sort_key(canonical($value)->{sql});
	};
	my $rule = sub {
		my ($name, $weight, $calls) = @{ shift() };

		return if !$calls->{$type};
		return [
			$name, $weight,
			sub { choose(@{ $calls->{$type} }) =~ s/([=^]?)\b([INTA])\b/$fill_in->("$1", "$2")/ger }
		];
	};

	return one_of('call', map { $rule->($_) } @families);
}

# An aggregate over the rows of a scope.
sub aggregate
{
	my ($scope, $type) = @_;

	# With only outer columns in its arguments, it would belong to the outer query.
	my $own = { %{$scope}, outer => [], clock => 0, place => 'in an aggregate' };
	my $argument = sub {
		my ($argument_type) = @_;

		return expression($own, $argument_type)
		  if !maybe(0.15) || $argument_type ne 'int' || !of_type($scope->{outer}, 'int');
		uses('correlation in an aggregate');
		return computed('int',
			'(' . column($own, 'int')->{sql} . ' + ' . outer_column($scope, 'int')->{sql} . ')');
	};
	my $sql = call($type, $argument, @PLAIN, @GROUP_ONLY);
	my @filter = optional('filter', 0.15, sub { condition($own, 'in FILTER') });

	uses('FILTER') if @filter;
	return computed($type, join '', $sql, map { " FILTER (WHERE $_)" } @filter);
}

sub partition_clause
{
	my ($key) = @_;
	my @keys = list_of('partition', 2, 0.45, sub { $key->()->{sql} });

	uses(@keys ? 'window with PARTITION BY' : 'window without PARTITION BY');
	return @keys ? 'PARTITION BY ' . join(', ', @keys) : ();
}

sub frame_clause
{
	my (@frames) = @_;

	return optional('frame', 0.4, sub { uses('window frame'); choose(@frames) });
}

# A window call that gives peers the same value, since their order is open.
sub peer_window
{
	my ($scope, $type) = @_;
	my $sql = call($type, sub { expression($scope, @_) }, @PLAIN, $RANKS);
	my $order = sub {
		my $key = sort_key(column($scope, 'int')->{sql});

		return ("ORDER BY $key", frame_clause(@PEER_FRAMES));
	};
	my @clauses = (
		partition_clause(sub { canonical(expression($scope, any_type())) }),
		optional('order', 0.7, $order));

	return computed($type, "$sql OVER (@clauses)");
}

# Return a function like peer_window, whose one window sorts by every column of the scope.  These
# must be canonical, and all that the query shows of a row, so that peers cannot be told apart.
sub total_window
{
	my ($scope) = @_;
	my @columns = @{ $scope->{columns} };
	my @clauses = (
		partition_clause(sub { $columns[ choose(0 .. $#columns) ] }),
		'ORDER BY', join(', ', map { sort_key($_->{sql}) } @columns),
		frame_clause(@ROW_FRAMES));

	return sub {
		my ($type) = @_;
		my $sql = call($type, sub { column($scope, @_) }, @PLAIN, $POSITIONS);

		return computed($type, "$sql OVER (@clauses)");
	};
}

1;
