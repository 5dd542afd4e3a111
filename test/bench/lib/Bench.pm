# What the benchmarks share: sizes, sample data, and ways to measure.
#
# A benchmark is a script under test/bench.  It starts in an empty database that has the
# extension, prints a heading, and reports each figure through Bench::Report.

package Bench;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter qw(import);
use File::Temp;
use List::Util qw(max pairkeys);
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

our @EXPORT_OK = qw(scaled sales_rows interleave elapsed_ms pgbench_rounds read_lines write_file);

# A count of rows or transactions at this run's scale, but enough to measure.
sub scaled
{
	my ($count) = @_;
	return max(100, int($count * $ENV{SCALE} + 0.5));
}

# A query for so many sales lines, always the same.  One in 50 has no quantity, one in 70 no
# price, and one in 90 no customer.
sub sales_rows
{
	my ($count) = @_;
	return <<~"SQL";
		SELECT i AS id,
		       (i % 1000)::int AS store_id,
		       CASE WHEN i % 90 <> 1 THEN (i * 7919 % 50000)::int END AS customer_id,
		       'P' || i * 31 % 4000 AS product,
		       (i % 50)::int AS quantity,
		       (i % 70 * 0.25)::numeric(10, 2) AS price,
		       timestamptz '2024-01-01 00:00+00' + i * interval '1 second' AS sold_at
		FROM generate_series(1::bigint, $count) i
		SQL
}

# Take pairs of a name and a function that returns one sample; return the samples by name.
# The order rotates, so that neither drift nor the one that ran before favours a variant.
sub interleave
{
	my @pairs = @_;
	my %measure = @pairs;
	my @order = pairkeys @pairs;
	my %samples;

	$measure{$_}->() for @order;
	for (1 .. $ENV{ROUNDS})
	{
		push @order, shift @order;
		push @{ $samples{$_} }, $measure{$_}->() for @order;
	}
	return \%samples;
}

sub elapsed_ms
{
	my ($work) = @_;
	my $start = clock_gettime(CLOCK_MONOTONIC);

	$work->();
	return 1000 * (clock_gettime(CLOCK_MONOTONIC) - $start);
}

# Like interleave, for transactions too short to time in turns: one pgbench client draws each of
# its transactions at random from "scripts", a hash by name, so that all meet the same noise.  A
# sample is a script's mean over about "transactions" runs.  "prepare" is called before each round.
sub pgbench_rounds
{
	my (%run) = @_;
	my %samples;

	local $ENV{PGOPTIONS} = "-c synchronous_commit=$run{synchronous_commit}";
	for my $round (0 .. $ENV{ROUNDS})
	{
		$run{prepare}->();
		my $ms = pgbench_ms($run{scripts}, $run{transactions});

		next if $round == 0;
		push @{ $samples{$_} }, $ms->{$_} for keys %$ms;
	}
	return \%samples;
}

sub pgbench_ms
{
	my ($scripts, $transactions) = @_;
	my @names = sort keys %$scripts;
	my $folder = File::Temp->newdir;
	my (%microseconds, %count);

	write_file("$folder/$_.sql", $scripts->{$_}) for @names;
	open my $pgbench, '-|', qw(pgbench --no-vacuum --protocol=prepared --log),
	  "--log-prefix=$folder/log", '--transactions=' . $transactions * @names,
	  map { "--file=$folder/$_.sql" } @names
	  or croak "could not start pgbench: $!";
	my @summary = <$pgbench>;
	close $pgbench or croak "pgbench failed:\n@summary";

	# The summary rounds each mean to a microsecond, which is too coarse here.
	for my $line (read_lines(glob "$folder/log.*"))
	{
		my (undef, undef, $latency, $script) = split q{ }, $line;

		$microseconds{ $names[$script] } += $latency;
		$count{ $names[$script] }++;
	}
	return { map { $_ => $microseconds{$_} / $count{$_} / 1000 } @names };
}

sub read_lines
{
	my ($path) = @_;

	open my $file, '<', $path or croak "could not read $path: $!";
	my @lines = <$file>;
	close $file;
	return @lines;
}

sub write_file
{
	my ($path, $text) = @_;

	open my $file, '>', $path or croak "could not create $path: $!";
	print {$file} $text;
	close $file or croak "could not write $path: $!";
	return;
}

1;
