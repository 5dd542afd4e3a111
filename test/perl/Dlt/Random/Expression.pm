# Random expressions that cannot raise errors, and whose text does not depend on the plan.
#
# An expression is { sql, type, canonical }, and a column is one too.  The type is "int" (any
# whole number), "numeric" or "text".  Canonical means that equal values are written alike.  Only
# such an expression may be grouped, sorted or given to min and max: of 1.0 and 1.00, either could
# come out.
package Dlt::Random::Expression;

use strict;
use warnings;

use Dlt::Random qw(chance pick);
use Exporter qw(import);

our @EXPORT_OK = qw(any_type computed column expression canonical predicate aggregate);

my %CONSTANTS = (
	int => [ '0', '1', '2', '3' ],
	numeric => [ '0.5', '1.0', '1.50' ],
	text => [ "'x'::text", "'y'::text" ]);

sub any_type
{
	return pick(qw(int int int numeric numeric text));
}

sub computed
{
	my ($type, $sql) = @_;

	return { sql => $sql, type => $type, canonical => $type ne 'numeric' };
}

sub constant
{
	my ($type) = @_;

	return computed($type, pick(@{ $CONSTANTS{$type} }));
}

# One of the columns, or a constant if none has the type.
sub column
{
	my ($columns, $type) = @_;

	return pick(grep { $_->{type} eq $type } @{$columns}) // constant($type);
}

sub expression
{
	my ($columns, $type) = @_;

	return column($columns, $type) if chance(0.75);

	my ($x, $y) = map { column($columns, $type)->{sql} } 1, 2;
	my $constant = constant($type)->{sql};
	my %operations = (
		int => [ "($x + $y)", "($x - $constant)", "($x % 2)", "abs($x)" ],
		numeric => [ "($x + $y)", "($x * " . column($columns, 'int')->{sql} . ')', "round($x, 1)" ],
		text => [ "($x || $y)", "upper($x)" ]);

	return computed(
		$type,
		pick(
			@{ $operations{$type} },
			"coalesce($x, $constant)",
			"nullif($x, $constant)",
			'CASE WHEN ' . predicate($columns) . " THEN $x ELSE $y END"));
}

sub canonical
{
	my ($expression) = @_;

	return $expression if $expression->{canonical};
	return { %{$expression}, sql => "trim_scale($expression->{sql})", canonical => 1 };
}

# The SQL of a condition that most rows pass.
sub predicate
{
	my ($columns) = @_;
	my $type = pick(@{$columns})->{type};
	my ($x, $y) = map { column($columns, $type)->{sql} } 1, 2;
	my ($c, $d) = map { constant($type)->{sql} } 1, 2;

	return '(' . predicate($columns) . ' OR ' . predicate($columns) . ')' if chance(0.2);
	return pick(
		"$x IS NOT NULL",
		"$x <> $c",
		"$x >= $c",
		"$x <= $y",
		"$x IN ($c, $d)",
		"$x IS DISTINCT FROM $c",
		"($x IS NULL OR $x < $c)");
}

# A call of count, sum, avg, min or max.
sub aggregate
{
	my ($columns) = @_;
	my $function = pick(qw(count count sum sum avg min max));
	my $argument = expression($columns, $function eq 'count' ? any_type() : pick(qw(int numeric)));
	my $filter = chance(0.2) ? ' FILTER (WHERE ' . predicate($columns) . ')' : '';

	return computed('int', 'count(' . pick('*', $argument->{sql}) . ")$filter")
	  if $function eq 'count';
	return computed('numeric', "avg($argument->{sql})$filter") if $function eq 'avg';
	return computed($argument->{type}, "sum($argument->{sql})$filter") if $function eq 'sum';
	return {
		%{$argument},
		sql => "$function(" . canonical($argument)->{sql} . ")$filter",
		canonical => 1 };
}

1;
