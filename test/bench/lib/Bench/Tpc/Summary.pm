# Printing what the tpch and tpcds benchmarks found.  Each function takes a hash, by query, of:
#
#   build_ms, state_bytes   after the first build
#   plain_ms                the baseline on the data of the first build
#   a change's name         its figures from summarize(), with baseline_ms and rebuild_ms
#
# Whatever was not measured is absent.

package Bench::Tpc::Summary;

use strict;
use warnings FATAL => 'all';

use Bench::Report qw(verdict markdown_table median number);
use Exporter qw(import);
use List::Util qw(max pairs reduce sum uniq);

our @EXPORT_OK = qw(summarize having geometric_mean key_of_highest factor
  print_queries print_speed_up print_worst_refresh print_first_build);

# Sum up a view's refreshes, of which the first is a warm-up unless it is the only one.  A refresh
# that found no change in the view's sources is left out, and with it perhaps the whole result.
sub summarize
{
	my @refreshes = @_;
	my @timed = grep { $_->{method} ne 'none' } @refreshes[ (@refreshes > 1 ? 1 : 0) .. $#refreshes ];

	return if !@timed;
	return {
		ms => median(map { $_->{ms} } @timed),
		longest_ms => max(map { $_->{ms} } @refreshes),
		method => join('/', uniq map { $_->{method} } @timed)
	};
}

sub having
{
	my ($results, @figures) = @_;
	my @names = sort keys %$results;

	for my $figure (@figures)
	{
		@names = grep { defined $results->{$_}{$figure} } @names;
	}
	return @names;
}

sub geometric_mean
{
	my @values = @_;
	return exp(sum(map { log } @values) / @values);
}

sub key_of_highest
{
	my (%values) = @_;
	return reduce { $values{$a} >= $values{$b} ? $a : $b } sort keys %values;
}

sub factor
{
	my ($value) = @_;
	return number($value) . 'x';
}

sub speed_ups
{
	my ($results, $change) = @_;

	return map { $_ => $results->{$_}{$change}{baseline_ms} / $results->{$_}{$change}{ms} }
	  grep { defined $results->{$_}{$change}{baseline_ms} } having($results, $change);
}

# A time is marked if it is not that of an incremental refresh.
sub cells
{
	my ($figures) = @_;

	return ('-') x 3 if !$figures;
	my ($ms, $baseline, $method) = @$figures{qw(ms baseline_ms method)};
	my $time = number($ms) . ($method eq 'incremental' ? '' : " ($method)");

	return '-', $time, '-' if !defined $baseline;
	return number($baseline), $time, factor($baseline / $ms);
}

# The changes are pairs of a name and a label.
sub print_queries
{
	my ($results, @changes) = @_;
	my @columns = grep { having($results, $_->key) } pairs @changes;
	my @rows;

	for my $name (having($results, 'build_ms'))
	{
		my $result = $results->{$name};

		push @rows,
		  [
			$name, (map { cells($result->{ $_->key }) } @columns),
			number($result->{build_ms}), number($result->{state_bytes} / 2**20)
		  ];
	}
	return if !@rows;

	my @names = map { ('Baseline ms', $_->value . ' ms', 'Speed-up') } @columns;
	markdown_table([ 'Query', @names, 'First build ms', 'State MB' ], @rows);
	return;
}

# The geometric mean for a change, and the queries that are slower than their baseline.
sub print_speed_up
{
	my ($results, $change, $label, $at_least) = @_;
	my %speed_up = speed_ups($results, $change) or return;
	my $mean = geometric_mean(values %speed_up);
	my $worst = key_of_highest(map { $_ => -$speed_up{$_} } keys %speed_up);
	my @slower = grep { $speed_up{$_} < 1 } sort keys %speed_up;

	verdict("$label: speed-up, geometric mean of " . keys %speed_up,
		factor($mean), "at least ${at_least}x", $mean >= $at_least);
	verdict("$label: lowest speed-up ($worst)", factor($speed_up{$worst}));
	verdict("$label: queries slower than the baseline", scalar @slower, 'none', !@slower);
	print "    They are @slower.\n" if @slower;
	return;
}

# The refresh, warm-ups included, that comes closest to twice a rebuild plus 5 ms, or is furthest over.
sub print_worst_refresh
{
	my ($results, @changes) = @_;
	my %ratio;

	for my $change (pairs @changes)
	{
		for my $name (having($results, $change->key))
		{
			my $figures = $results->{$name}{ $change->key };

			$ratio{ "$name, " . $change->value } =
			  max(0, $figures->{longest_ms} - 5) / $figures->{rebuild_ms};
		}
	}
	return if !%ratio;

	my $worst = key_of_highest(%ratio);
	my @over = grep { $ratio{$_} > 2 } sort keys %ratio;

	verdict("worst refresh, less 5 ms, to a rebuild ($worst)",
		factor($ratio{$worst}), 'at most 2x', !@over);
	print '    Over the target: ', join('; ', @over), ".\n" if @over;
	return;
}

sub print_first_build
{
	my ($results) = @_;
	my @names = having($results, qw(build_ms plain_ms)) or return;
	my $mean = geometric_mean(map { $results->{$_}{build_ms} / $results->{$_}{plain_ms} } @names);

	verdict('first build against the baseline, geometric mean of ' . @names,
		factor($mean), 'at most 1.4x', $mean <= 1.4);
	return;
}

1;
