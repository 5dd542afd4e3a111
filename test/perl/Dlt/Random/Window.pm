# Random queries whose windows look only so far: ranks under a bound, neighbours, sliding frames
# and running aggregates.
#
# A window that tells peers apart sorts by every column that the query shows, so its result is fixed.
package Dlt::Random::Window;

use strict;
use warnings;

use Dlt::Random::Choices qw(choose fresh_name list_of one_of optional part);
use Dlt::Random::Expression qw(any_type canonical column computed of_type sort_key);
use Dlt::Random::From qw(from_clause);
use Exporter qw(import);

our @EXPORT_OK = qw(window_query);

# In a call, I is a column that is a whole number, and N one that is a numeric.
my @AGGREGATES = (
	'sum(I)', 'count(*)', 'count(I)', 'max(I)',
	'min(I) FILTER (WHERE I > 0)',
	'sum(I) FILTER (WHERE I <> 1)',
	'sum(I::bigint)', 'sum(N)', 'avg(N)', 'avg(I)', 'min(N)', 'stddev(N)', 'bool_and(I < 3)');
my @POSITIONAL = ('first_value(I)', 'last_value(I)', 'sum(I / 7::float8)', 'avg(I / 7::real)');
my @NEIGHBOURS = ('lag(I)', 'lead(I)', 'lag(N, 2)', 'lead(I, 3, 0)', 'lag(I, -1)');

my @RUNNING_ROWS = (
	'ROWS UNBOUNDED PRECEDING',
	'ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW',
	map { "ROWS BETWEEN UNBOUNDED PRECEDING AND $_" } '1 PRECEDING', '2 PRECEDING', '1 FOLLOWING');
my @RUNNING_PEERS = (
	('RANGE UNBOUNDED PRECEDING') x 3,
	'RANGE BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING',
	'GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING',
	'GROUPS UNBOUNDED PRECEDING EXCLUDE TIES');
my @SLIDING_ROWS = (
	'ROWS 1 PRECEDING',
	'ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW',
	'ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING');
my @SLIDING_PEERS = (
	'RANGE 1 PRECEDING',
	'RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING',
	'RANGE BETWEEN 3 PRECEDING AND 1 PRECEDING',
	'GROUPS 1 PRECEDING',
	'GROUPS BETWEEN 1 FOLLOWING AND 1 FOLLOWING');

# In these, R is a rank.
my @BOUNDS = ('R = 1', 'R <= 2', '4 > R', 'R BETWEEN 2 AND 3', 'R IN (1, 3)', '(R = 1 OR R = 4)');
my @TESTS = ('R = 1', 'R > 1', 'R <> 2', '3 <= R');

sub fill_in
{
	my ($call, $columns) = @_;
	my %sql;

	$sql{I} = choose(map { $_->{sql} } of_type($columns, 'int'));
	$sql{N} = choose(map { $_->{sql} } of_type($columns, 'numeric'), of_type($columns, 'int'));
	return computed('other', $call =~ s/\b([IN])\b/$sql{$1}/gr);
}

# A call over one of two windows: one that orders all rows, and one that leaves peers.
sub window_call
{
	my ($columns, $total, $peers) = @_;
	my $over = sub {
		my ($window, $calls, @frames) = @_;
		my $call = fill_in(choose(@{$calls}), $columns);

		$call->{sql} .= " OVER ($window" . (@frames ? ' ' . choose(@frames) : '') . ')';
		return $call;
	};
	my $rank = sub { +{ %{ $over->(@_) }, type => 'int', is_rank => 1 } };
	my @any = (@AGGREGATES, @POSITIONAL);

	return one_of(
		'call',
		[ 'row_number', 4, sub { $rank->($total, ['row_number()']) } ],
		[ 'rank among peers', 4, sub { $rank->($peers, [ 'rank()', 'dense_rank()' ]) } ],
		[ 'lag and lead', 3, sub { $over->($total, \@NEIGHBOURS) } ],
		[ 'running aggregate', 3, sub { $over->($total, \@any, @RUNNING_ROWS) } ],
		[ 'running RANGE or GROUPS', 2, sub { $over->($peers, \@AGGREGATES, @RUNNING_PEERS) } ],
		[ 'sliding ROWS', 2, sub { $over->($total, \@any, @SLIDING_ROWS) } ],
		[ 'sliding RANGE or GROUPS', 2, sub { $over->($peers, \@AGGREGATES, @SLIDING_PEERS) } ]);
}

sub named
{
	my ($expression) = @_;

	return { %{$expression}, name => part('name', sub { fresh_name('c') }) };
}

sub select_list
{
	my (@outputs) = @_;

	return join ', ', map { "$_->{sql} AS $_->{name}" } @outputs;
}

# Show a column of the inner query.  A rank may be only tested, or else adds a bound to a list.
sub outer_output
{
	my ($inner, $bounds) = @_;
	my $same = { %{$inner}, sql => $inner->{name}, is_rank => 0 };
	my $compare = sub { choose(@_) =~ s/\bR\b/$inner->{name}/gr };
	my $tested = sub { +{ %{$same}, sql => '(' . $compare->(@TESTS) . ')::int' } };

	return $same if !$inner->{is_rank};
	return one_of(
		'rank',
		[ '-shown', 1, sub { $same } ],
		[ 'rank under a bound', 3, sub { push @{$bounds}, $compare->(@BOUNDS); $same } ],
		[ 'rank only compared', 1, $tested ]);
}

sub window_query
{
	my ($top) = @_;
	my $from = from_clause({ %{$top}, lateral => 0 }, 1);
	my $scope = { %{$top}, columns => $from->{columns} };
	my @columns = map { named(canonical($_)) } column($scope, 'int'),
	  list_of('shown', 3, 0.7, sub { column($scope, any_type()) });
	my @partition = optional('partition', 0.6, sub { $columns[ choose(0 .. $#columns) ]{sql} });
	my $window = join '', (map { "PARTITION BY $_ " } @partition), 'ORDER BY ';
	my @order = map { sort_key($_->{sql}) } @columns;
	my $call =
	  sub { named(window_call(\@columns, $window . join(', ', @order), $window . $order[0])) };
	my @inner = (@columns, part('first', $call), list_of('more', 2, 0.4, $call));
	my @bounds;
	my @outputs = map {
		part('output', sub { outer_output($_, \@bounds) })
	} @inner;

	return {
		sql => join(' ',
			'SELECT',
			select_list(@outputs),
			'FROM (SELECT',
			select_list(@inner),
			"FROM $from->{sql}) windowed",
			@bounds ? 'WHERE ' . join(' AND ', @bounds) : ()),
		columns => \@outputs };
}

1;
