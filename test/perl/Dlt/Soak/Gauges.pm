# Memory and sizes over time, and whether they stay flat.
#
# Only the second half of the run is judged.  Its first quarter lets caches fill; the median of the
# second quarter is "early", and that of the last is "late".  Memory is what a process has of its
# own (RssAnon), and only processes that lived through all of that count.
package Dlt::Soak::Gauges;

use strict;
use warnings;

use PostgreSQL::Test::Utils ();
use Time::HiRes qw(time);

# A shorter second half is all warming up.
my $SECONDS_TO_JUDGE = 240;

# Late may be so many times early, and so many kB more.
my %ALLOWANCE = (memory => [ 1.1, 2048 ], size => [ 1.5, 4096 ]);

# What is kept for each file, bad row and event of a history grows with the input, and is not judged.
my $SIZES = <<~'SQL';
	SELECT CASE WHEN relname ~ '^log_\d+$' THEN 'size|change logs'
	            WHEN relname IN ('event', 'update') THEN 'size|event log'
	            WHEN relname IN ('file', 'quarantine') OR relname ~ 'history' THEN 'data|files, quarantine, history'
	            WHEN relname ~ '\d' THEN 'size|state'
	            ELSE 'size|catalog' END,
	       sum(pg_total_relation_size(oid))::bigint / 1024
	FROM pg_class WHERE relnamespace = 'dlt_internal'::regnamespace AND relkind = 'r' GROUP BY 1;
	SELECT 'pid', coalesce(substring(application_name FROM '^soak_(.*)'), backend_type), pid
	FROM pg_stat_activity WHERE backend_type ~ '^dlt ' OR application_name ~ '^soak_';
	SQL

sub new
{
	my ($class, $node) = @_;

	return bless { node => $node, samples => [] }, $class;
}

sub memory_of
{
	my ($pid) = @_;

	return (eval { PostgreSQL::Test::Utils::slurp_file("/proc/$pid/status") } // '') =~ /^RssAnon:\s+(\d+)/m ? $1 : undef;
}

sub start
{
	my ($self) = @_;

	return $self->{started} = time;
}

# Every sample also goes to the test's log.
sub sample
{
	my ($self) = @_;
	my %values;

	return if !$self->{started};
	for my $line (split /\n/, $self->{node}->sql($SIZES))
	{
		my ($kind, $name, $number) = split /\|/, $line;

		$values{"$kind: $name"} = $number if $kind ne 'pid';
		$values{"memory: $name $number"} = memory_of($number) // next if $kind eq 'pid';
	}
	printf "# at %d s: %s\n", time - $self->{started}, join ', ', map { "$_ = $values{$_}" } sort keys %values;
	return push @{ $self->{samples} }, \%values;
}

sub median
{
	my (@values) = @_;

	return (sort { $a <=> $b } @values)[ @values / 2 ];
}

# For each gauge that was there throughout: its name, and its early and late values.
sub trends
{
	my ($self) = @_;
	my @samples = @{ $self->{samples} };
	my $quarter = int(@samples / 4) or return;
	my @early = @samples[ $quarter .. 2 * $quarter - 1 ];
	my @late = @samples[ -$quarter .. -1 ];
	my @names = grep { exists $late[-1]{$_} } sort keys %{ $early[0] };
	my @trends;

	for my $name (@names)
	{
		push @trends, [ $name, median(map { $_->{$name} // () } @early), median(map { $_->{$name} // () } @late) ];
	}
	return @trends;
}

# AddressSanitizer holds on to freed memory.
sub can_judge
{
	my ($self) = @_;

	return $self->{started} && time - $self->{started} >= $SECONDS_TO_JUDGE && !$ENV{SANITIZE};
}

sub complaints
{
	my ($self) = @_;
	my @trends = $self->trends;
	my @complaints;

	for my $type ('dlt scheduler', 'dlt worker', 'writer', 'refresher')
	{
		push @complaints, "no $type lived long enough" if !grep { $_->[0] =~ /^memory: $type/ } @trends;
	}
	for my $trend (@trends)
	{
		my ($name, $early, $late) = @$trend;
		my ($factor, $slack) = @{ $ALLOWANCE{ $name =~ s/:.*//r } // next };

		push @complaints, "$name grew from $early kB to $late kB" if $late > $early * $factor + $slack;
	}
	return @complaints;
}

sub report
{
	my ($self) = @_;
	my $title = 'Second half, in kB' . ($self->can_judge ? '' : ' (not judged)');

	return '', sprintf('%-46s %9s %9s', $title, qw(early late)), map { sprintf '  %-44s %9d %9d', @$_ } $self->trends;
}

1;
