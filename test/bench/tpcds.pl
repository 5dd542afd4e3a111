# Keeping the 99 TPC-DS queries fresh, against running them again.
#
# The views are defined together, so that each change serves all of them, and refresh one at a time.

use strict;
use warnings FATAL => 'all';

use Bench::Tpc qw(chosen progress);
use Bench::Tpc::Summary
  qw(summarize print_queries print_speed_up print_worst_refresh print_first_build);
use List::Util qw(max sum);

my @LABELS = (facts => '0.1% of facts', dimensions => 'with dimensions', large => '2%');
my %LABEL = @LABELS;
my %TIMES_FASTER = (facts => 15, dimensions => 10);

# A round replaces so many thousandths of the facts.  Of several rounds, the first is a warm-up.
my %LOTS = (facts => 1, dimensions => 1, large => 20);
my %ROUNDS = (facts => $ENV{ROUNDS} + 1, dimensions => $ENV{ROUNDS} + 1, large => 1);

my $scale = $ENV{TPCDS_SCALE} || max(0.01, $ENV{SCALE} / 10);
my $timeout = $ENV{TPCDS_TIMEOUT} || 30;
my @changes = chosen('TPCDS_PARTS', qw(facts dimensions large));
my @names = map { sprintf 'q%02d', $_ } chosen('TPCDS_QUERIES', 1 .. 99);
my (%results, %is_too_slow);

sub load
{
	my $db =
	  Bench::Tpc->load(suite => 'tpcds', database => $ENV{PGDATABASE}, scale => $scale, counts_cpu => 1);

	$db->query(<<~"SQL");
		CALL hold_back(@{[ sum(map { $LOTS{$_} * $ROUNDS{$_} } @changes) ]});
		SET jit = off;
		SET max_parallel_workers_per_gather = 0;
		CREATE FUNCTION finishes(statement text) RETURNS boolean LANGUAGE plpgsql AS \$\$
		BEGIN
		    EXECUTE statement;
		    RETURN true;
		EXCEPTION WHEN query_canceled THEN
		    RETURN false;
		END \$\$
		SQL
	$db->settle('ANALYZE');
	progress('the data is loaded');
	return $db;
}

# Time the plain query, and check the dataset against it.  One that has once timed out gives nothing.
sub plain_ms
{
	my ($db, $name) = @_;

	return if $is_too_slow{$name};
	$db->query("SET statement_timeout = '${timeout}s'");
	my ($ms, $has_finished) =
	  $db->timed_query("SELECT finishes(\$q\$CREATE TEMP TABLE plain AS @{[ $db->text($name) ]}\$q\$)");

	$db->query('RESET statement_timeout');
	if ($has_finished ne 't')
	{
		$is_too_slow{$name} = 1;
		return;
	}
	$db->check($name, 'plain');
	$db->query('DROP TABLE plain');
	return $ms;
}

sub build
{
	my ($db, $name) = @_;

	$db->define($name);
	$results{$name}{build_ms} = $db->refresh($name)->{ms};
	$results{$name}{state_bytes} = $db->state_bytes($name);
	$results{$name}{plain_ms} = plain_ms($db, $name);
	return;
}

sub measure_change
{
	my ($db, $change) = @_;
	my %refreshes;

	for (1 .. $ROUNDS{$change})
	{
		$db->query("CALL replace_facts($LOTS{$change})");
		$db->query('CALL change_dimensions()') if $change ne 'facts';
		push @{ $refreshes{$_} }, $db->refresh($_) for @names;
	}
	for my $name (@names)
	{
		my $baseline_ms = plain_ms($db, $name);
		my $figures = summarize(@{ $refreshes{$name} }) or next;

		$results{$name}{$change} = { %$figures, baseline_ms => $baseline_ms };
	}
	progress("\"$LABEL{$change}\" is measured");
	return;
}

print <<~"TEXT";

	TPC-DS at scale $scale: refreshing each query, under the policy auto, after a share of the data is replaced.
	The backend's CPU time in one warm connection, with work_mem 64MB, and no parallel workers or JIT; 2% has one round.
	Baseline: the plain query into a temporary table, once for each change.
	TEXT

my $db = load();

build($db, $_) for @names;
progress('the views are built');
measure_change($db, $_) for @changes;
for my $name (@names)
{
	my $rebuild_ms = $db->rebuild_ms($name);

	$_->{rebuild_ms} = $rebuild_ms for grep { defined } @{ $results{$name} }{@changes};
}

print_queries(\%results, @LABELS);
print "  With no baseline and no check, as the plain query took over $timeout s: @{[ sort keys %is_too_slow ]}.\n"
  if %is_too_slow;
print_speed_up(\%results, $_, $LABEL{$_}, $TIMES_FASTER{$_}) for grep { $TIMES_FASTER{$_} } @changes;
print_worst_refresh(\%results, @LABELS);
print_first_build(\%results);

die "some rows were wrong; see the lines marked WRONG\n" if Bench::Tpc::faults();
