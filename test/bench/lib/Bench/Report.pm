# Printing each figure beside its baseline and its target.

package Bench::Report;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use List::Util qw(max min);

our @EXPORT_OK = qw(heading report verdict markdown_table median number);

my $ROW = "  %-38s %11s %11s %7s %11s  %-13s %s\n";

STDOUT->autoflush(1);

# Say what is measured, and against what.
sub heading
{
	my ($text) = @_;

	print "\n$text\n";
	printf $ROW, '', qw(figure baseline ratio range target result);
	return;
}

# Print a row.  "samples" and "baseline" have a value for each round, in "unit".  The target, if
# there is one, is "ratio_at_most", "times_faster", or "under", a figure in that unit.
sub report
{
	my ($label, %row) = @_;
	my $figure = median(@{ $row{samples} });
	my $baseline = median(@{ $row{baseline} });
	my @ratios = map { $row{samples}[$_] / $row{baseline}[$_] } keys @{ $row{samples} };
	my ($target, $met) = judge(\%row, $figure, $baseline);

	printf $ROW, $label, amount($figure, $row{unit}), amount($baseline, $row{unit}),
	  sprintf('%.2fx', $figure / $baseline),
	  @ratios > 1 ? sprintf('%.2f-%.2f', min(@ratios), max(@ratios)) : '-',
	  $target, !$target ? '' : $met ? 'met' : 'MISSED';
	return;
}

sub judge
{
	my ($row, $figure, $baseline) = @_;

	return ("under $row->{under} $row->{unit}", $figure < $row->{under}) if $row->{under};
	return ("at most $row->{ratio_at_most}x", $figure / $baseline <= $row->{ratio_at_most})
	  if $row->{ratio_at_most};
	return ("$row->{times_faster}x faster", $baseline / $figure >= $row->{times_faster})
	  if $row->{times_faster};
	return ('', 1);
}

# Print a figure that has no single baseline.  It need not have a target.
sub verdict
{
	my ($label, $figure, $target, $met) = @_;

	printf "  %-62s %9s  %-13s %s\n", $label, $figure, $target // '',
	  !$target ? '' : $met ? 'met' : 'MISSED';
	return;
}

# Print rows of cells, of which the first are the column names.
sub markdown_table
{
	my ($names, @rows) = @_;
	my @widths = (3) x @$names;

	for my $row ($names, @rows)
	{
		$widths[$_] = max($widths[$_], length $row->[$_]) for keys @$row;
	}
	my $format = join('', map { "| %${_}s " } @widths) . "|\n";

	print "\n";
	printf $format, @$_ for $names, [ map { '-' x ($_ - 1) . ':' } @widths ], @rows;
	print "\n";
	return;
}

# About three digits, and never an exponent.
sub number
{
	my ($value) = @_;
	return sprintf '%.*f', $value < 10 ? 2 : $value < 100 ? 1 : 0, $value;
}

sub median
{
	my @values = @_;
	my @sorted = sort { $a <=> $b } @values;

	return ($sorted[ $#sorted / 2 ] + $sorted[ @sorted / 2 ]) / 2;
}

sub amount
{
	my ($value, $unit) = @_;
	return sprintf $value < 100 ? '%#.3g %s' : '%.0f %s', $value, $unit;
}

1;
