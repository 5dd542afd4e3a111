# Random GROUP BY, HAVING and windows: what changes the scope between FROM and the select list.
package Dlt::Random::Grouping;

use strict;
use warnings;

use Dlt::Random::Aggregate qw(aggregate peer_window total_window);
use Dlt::Random::Choices qw(choose choose_by list_of maybe one_of optional uses);
use Dlt::Random::Expression qw(any_type canonical column computed condition expression of_type);
use Exporter qw(import);

our @EXPORT_OK = qw(grouped windowed);

my @PERIODS = (
	"date_trunc('hour', %s)", "date_trunc('day', %s)",
	'(%s)::date', "date_trunc('week', %s AT TIME ZONE 'Asia/Kolkata')");

# A key that names a period of time, if the scope has a time.
sub period_key
{
	my ($scope) = @_;

	return if !of_type($scope->{columns}, 'time');
	return optional(
		'period', 0.2,
		sub {
			uses('GROUP BY a period');
			computed('other', sprintf choose(@PERIODS), column($scope, 'time')->{sql});
		});
}

# Subqueries may refer to a key only if it is a column.
sub plain_keys
{
	my ($scope) = @_;
	my $own = { %{$scope}, outer => [], place => 'in GROUP BY' };
	my @keys = map { canonical($_) } expression($own, 'int'),
	  list_of('key', 2, 0.25, sub { expression($own, any_type()) }), period_key($own);

	return (
		'GROUP BY ' . join(', ', map { $_->{sql} } @keys),
		map { +{ %{$_}, private => $_->{sql} !~ /^t\d+\.\w+$/ } } @keys);
}

# Before version 18 the server confuses keys that are one column under two names, or that are
# computed from one another, so the keys are columns of different origins.
sub grouping_sets
{
	my ($scope) = @_;
	my @columns = grep { $_->{origin} && $_->{canonical} } @{ $scope->{columns} };
	my %seen;
	my @keys = grep { !$seen{ $_->{origin} }++ } choose_by('sql', of_type(\@columns, 'int')),
	  list_of('key', 2, 0.55, sub { choose_by('sql', @columns) });
	my @sql = map { $_->{sql} } @keys;
	my $all = join ', ', @sql;
	my $sets = one_of(
		'sets',
		[ 'ROLLUP', 2, sub { "ROLLUP ($all)" } ],
		[ 'CUBE', 1, sub { "CUBE ($all)" } ],
		[ '-mixed', 1, sub { "$sql[0], ROLLUP ($all)" } ],
		[
			'GROUPING SETS',
			2, sub { "GROUPING SETS (($all), ($sql[-1])" . choose('', ', ()', ", ($sql[0])") . ')' }
		]);
	my @grouping = optional('grouping', 0.6, sub { computed('int', "GROUPING($all)") });

	uses('GROUPING()') if @grouping;
	return ("GROUP BY $sets", @keys, map { +{ %{$_}, private => 1 } } @grouping);
}

# Return the scope after grouping, and a function that gives the clauses once the outputs are made.
sub grouped
{
	my ($scope, $total) = @_;
	my ($clause, @keys) = one_of(
		'keys',
		[ 'aggregate without GROUP BY', $scope->{lateral} ? 8 : 2, sub { () } ],
		$total ? ()
		: (
			[ 'GROUP BY', 8, sub { plain_keys($scope) } ],
			[ '-sets', 2.5, sub { grouping_sets($scope) } ]));
	my $calls = 0;
	my $groups = {
		%{$scope},
		columns => \@keys,
		clock => 0,
		aggregate => sub { $calls++; aggregate($scope, @_) } };
	my @having = optional(
		'having',
		$total ? 0.05 : 0.25,
		sub { 'HAVING ' . condition({ %{$groups}, place => 'in HAVING' }, 'in HAVING') });

	uses('HAVING') if @having;
	uses('LATERAL with aggregates') if $scope->{lateral};

	# With no aggregate at all, it would not be a single group.
	return ($groups, sub { ($clause // ($calls ? () : 'GROUP BY ()'), @having) });
}

# Return the scope that the outputs may use, and a function that makes a window call of a type.
sub windowed
{
	my ($scope) = @_;
	my $calls = 0;
	my $total;

	uses('window over aggregates') if $scope->{aggregate};
	if (maybe(0.45))
	{
		my @columns = map { canonical($_) } column($scope, 'int'),
		  list_of('shown', 2, 0.7, sub { column($scope, any_type()) });

		$_ = { %{$_}, private => $_->{private} || $_->{sql} !~ /^t\d+\.\w+$/ } for @columns;
		$scope = { %{$scope}, columns => \@columns, aggregate => undef };
		$total = total_window($scope);
	}
	return (
		$scope,
		sub {
			uses('several windows') if $calls++;
			return !maybe(0.25) && $total ? $total->(@_) : peer_window($scope, @_);
		});
}

1;
