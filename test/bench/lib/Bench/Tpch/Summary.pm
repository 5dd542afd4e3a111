# Printing what the tpch benchmark found.  Each function takes a hash, by query, of:
#
#   build_ms, state_bytes   after the first build
#   small, medium, half     a hash of ms, method, reason and baseline_ms for that size of change
#   tenth                   the same for the small change's rows in a tenth of the data
#   dbt, pg_ivm             the peers' figures for the small change
#
# Whatever was not measured is absent.

package Bench::Tpch::Summary;

use strict;
use warnings FATAL => 'all';

use Bench::Report qw(verdict markdown_table number);
use Exporter qw(import);
use List::Util qw(reduce sum);

our @EXPORT_OK = qw(print_queries print_targets print_scaling print_peers);

my %LABEL = (small => '0.1%', medium => '1%', half => '50%');

sub having
{
	my ($results, @figures) = @_;
	my @names = sort keys %$results;

	for my $figure (@figures)
	{
		@names = grep { exists $results->{$_}{$figure} } @names;
	}
	return @names;
}

sub geometric_mean
{
	my @values = @_;
	return exp(sum(map { log } @values) / @values);
}

sub key_of_lowest
{
	my (%values) = @_;
	return reduce { $values{$a} <= $values{$b} ? $a : $b } sort keys %values;
}

sub speed_ups
{
	my ($results, $size) = @_;
	return map { $_ => $results->{$_}{$size}{baseline_ms} / $results->{$_}{$size}{ms} }
	  having($results, $size);
}

sub factor
{
	my ($value) = @_;
	return number($value) . 'x';
}

# A small change's time is marked if it is not that of an incremental refresh.
sub cells
{
	my ($figures, $size) = @_;

	return ('-') x ($size eq 'half' ? 4 : 3) if !$figures;
	my ($ms, $baseline, $method) = @$figures{qw(ms baseline_ms method)};
	my $mark = $size eq 'half' || $method eq 'incremental' ? '' : " ($method)";

	return number($baseline), number($ms) . $mark, factor($baseline / $ms),
	  $size eq 'half' ? $method : ();
}

sub print_queries
{
	my ($results) = @_;
	my @sizes = grep { having($results, $_) } qw(small medium half);
	my @rows;

	for my $name (having($results, 'build_ms'))
	{
		my $result = $results->{$name};

		push @rows,
		  [
			$name, (map { cells($result->{$_}, $_) } @sizes),
			number($result->{build_ms}), number($result->{state_bytes} / 2**20)
		  ];
	}
	return if !@rows;

	my @names =
	  map { ('Baseline ms', "$LABEL{$_} ms", 'Speed-up', $_ eq 'half' ? 'Method' : ()) } @sizes;
	markdown_table([ 'Query', @names, 'First build ms', 'State MB' ], @rows);
	return;
}

sub print_targets
{
	my ($results) = @_;
	my %mean_at_least = (small => 30, medium => 8);

	for my $size (grep { having($results, $_) } qw(small medium half))
	{
		my %speed_up = speed_ups($results, $size);
		my $mean = geometric_mean(values %speed_up);
		my $worst = key_of_lowest(%speed_up);
		my $label = "$LABEL{$size} replaced";

		verdict("$label: speed-up, geometric mean of " . keys %speed_up,
			factor($mean), "at least $mean_at_least{$size}x", $mean >= $mean_at_least{$size})
		  if $mean_at_least{$size};
		verdict("$label: lowest speed-up ($worst)",
			factor($speed_up{$worst}), 'at least 2x', $speed_up{$worst} >= 2)
		  if $size eq 'small';
		verdict("$label: highest slow-down ($worst)",
			factor(1 / $speed_up{$worst}), 'at most 2x', $speed_up{$worst} >= 0.5)
		  if $size eq 'half';
	}
	return;
}

sub print_scaling
{
	my ($results, $scale) = @_;
	my @names = having($results, qw(small tenth)) or return;
	my %ratio = map { $_ => $results->{$_}{small}{ms} / $results->{$_}{tenth}{ms} } @names;
	my $mean = geometric_mean(values %ratio);
	my $worst = key_of_lowest(map { $_ => -$ratio{$_} } @names);

	print "\nThe same number of changed rows, in all of the data and in a tenth of it.\n";
	markdown_table(
		[ 'Query', "Scale $scale ms", 'Scale ' . $scale / 10 . ' ms', 'Ratio' ],
		map {
			[
				$_, number($results->{$_}{small}{ms}),
				number($results->{$_}{tenth}{ms}), factor($ratio{$_})
			]
		} @names);
	verdict('ten times the data: geometric mean', factor($mean), 'at most 2x', $mean <= 2);
	verdict("ten times the data: worst ($worst)",
		factor($ratio{$worst}), 'at most 2x', $ratio{$worst} <= 2);
	return;
}

sub print_peers
{
	my ($results, $pg_ivm_version) = @_;
	my @names = having($results, qw(small dbt));
	my @rows;

	print "\nPeers, on the 0.1% change.\n";
	print $pg_ivm_version eq ''
	  ? "pg_ivm is not installed.\n"
	  : "pg_ivm $pg_ivm_version: the time that it adds to the change itself.\n";
	if (!@names)
	{
		print "dbt: skipped, as none of the queries measured has a model.\n";
		return;
	}
	for my $name (@names)
	{
		my ($small, $dbt, $pg_ivm) = @{ $results->{$name} }{qw(small dbt pg_ivm)};

		push @rows,
		  [
			$name,
			(map { number($_) } @$small{qw(baseline_ms ms)}, @$dbt{qw(models_ms run_ms)}),
			$pg_ivm_version eq '' ? '-' : defined $pg_ivm ? number($pg_ivm) : 'refused'
		  ];
	}
	print "dbt $results->{ $names[0] }{dbt}{version}: an incremental model with a row per order, "
	  . "and a table over it.\nIt is right when whole orders come and go, but would miss any other change.\n";
	markdown_table(
		[ 'Query', 'Baseline ms', 'dlt ms', 'dbt models ms', 'dbt whole run ms', 'pg_ivm ms' ], @rows);
	return;
}

1;
