# Keeping the 22 TPC-H queries fresh, against REFRESH MATERIALIZED VIEW.
#
# Each query has the database to itself, except that replacing half of the data is slow and so serves
# every view at once.  The three that read neither orders nor lineitem meet changes to the other tables.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled);
use Bench::Dbt qw(has_dbt_model dbt_run dbt_analyze);
use Bench::Report qw(verdict markdown_table median number);
use Bench::Session;
use Bench::Tpc qw(chosen progress);
use Bench::Tpc::PgIvm qw(pg_ivm_version against_pg_ivm);
use Bench::Tpc::Summary qw(summarize having geometric_mean key_of_highest factor
  print_queries print_speed_up print_worst_refresh print_first_build);
use List::Util qw(max min);

my $DBT_ROUNDS = 3;
my $QUICK_BASELINE_MS = 500;
my @LABELS = (small => '0.1%', scattered => '0.1% scattered', medium => '1%', half => '50%');
my %LABEL = @LABELS;
my %TIMES_FASTER = (small => 70, scattered => 65, medium => 12);

# One row in so many changes.  The small change's rows are 1% of a tenth of the data.
my %ONE_IN = (small => 1000, scattered => 1000, medium => 100, half => 2, tenth => 100);

# Below this scale, a small change to the dimensions may change nothing.
my $scale = max(0.01, $ENV{SCALE});
my %part =
  map { $_ => 1 } chosen('TPCH_PARTS', qw(small scattered medium half one_row scaling peers));
my @names = map { sprintf 'q%02d', $_ } chosen('TPCH_QUERIES', 1 .. 22);
my %results;

$part{small} = 1 if $part{scaling} || $part{peers};
my @changes = grep { $part{$_} } qw(small scattered medium);

sub load
{
	my ($database, $its_scale) = @_;
	my $db = Bench::Tpc->load(suite => 'tpch', database => $database, scale => $its_scale);

	$db->query('CREATE SCHEMA baseline');
	$db->settle('ANALYZE');
	progress("scale $its_scale is loaded");
	return $db;
}

sub reads_orders
{
	my ($db, $name) = @_;
	return $db->reads($name, qw(orders lineitem));
}

sub changed_tables
{
	my ($db, $name) = @_;

	return 'customer, supplier, part, partsupp' if !reads_orders($db, $name);
	return 'orders, lineitem, reserve.orders, reserve.lineitem';
}

sub change_statement
{
	my ($db, $name, $change) = @_;
	my $procedure = $change eq 'scattered' ? 'change_scattered' : 'replace_oldest';

	return "CALL change_dimensions($ONE_IN{$change})" if !reads_orders($db, $name);
	return sprintf 'CALL %s(%.0f)', $procedure, 1_500_000 * $db->{scale} / $ONE_IN{$change};
}

# Time REFRESH MATERIALIZED VIEW, and check the dataset against it.  A quick one gets a second try.
sub baseline_ms
{
	my ($db, $name) = @_;
	my $refresh = "REFRESH MATERIALIZED VIEW baseline.$name";

	$db->query("CREATE MATERIALIZED VIEW IF NOT EXISTS baseline.$name AS @{[ $db->text($name) ]} WITH NO DATA");
	my $ms = $db->timed($refresh);

	$ms = min($ms, $db->timed($refresh)) if $ms < $QUICK_BASELINE_MS;
	$db->check($name, "baseline.$name");
	return $ms;
}

# The figures are those of a query's first turn.
sub build
{
	my ($db, $name) = @_;

	$db->define($name);
	my $ms = $db->refresh($name)->{ms};

	$results{$name}{build_ms} //= $ms;
	$results{$name}{state_bytes} //= $db->state_bytes($name);
	return;
}

# Change and refresh in a warm-up and ROUNDS rounds, and then measure the baseline.
sub measure_change
{
	my ($db, $name, $change) = @_;
	my @refreshes;

	for (0 .. $ENV{ROUNDS})
	{
		$db->query(change_statement($db, $name, $change));
		push @refreshes, $db->refresh($name);
	}
	$db->settle(changed_tables($db, $name));
	my $baseline_ms = baseline_ms($db, $name);
	my $figures = summarize(@refreshes) or return;

	$results{$name}{$change} = { %$figures, baseline_ms => $baseline_ms };
	return;
}

sub measure_query
{
	my ($db, $name) = @_;

	build($db, $name);
	$results{$name}{plain_ms} = baseline_ms($db, $name);
	measure_change($db, $name, $_) for @changes;

	my $rebuild_ms = $db->rebuild_ms($name);
	$_->{rebuild_ms} = $rebuild_ms for grep { defined } @{ $results{$name} }{@changes};
	$db->drop($name);
	progress("$name is measured");
	return;
}

sub measure_half
{
	my ($db, @group) = @_;

	return if !@group;
	build($db, $_) for @group;
	$db->query(change_statement($db, $group[0], 'half'));
	$db->settle('ANALYZE ' . changed_tables($db, $group[0]));
	for my $name (@group)
	{
		my $refresh = $db->refresh($name);
		my $baseline_ms = baseline_ms($db, $name);

		$results{$name}{half} =
		  { %{ summarize($refresh) }, baseline_ms => $baseline_ms, rebuild_ms => $db->rebuild_ms($name) };
		progress("$name at 50%: $refresh->{method}" . ($refresh->{reason} && ", $refresh->{reason}"));
	}
	$db->drop(@group);
	return;
}

sub measure_tenth
{
	my $admin = Bench::Session->new;
	my $database = "$ENV{PGDATABASE}_tenth";

	$admin->query("CREATE DATABASE $database");
	Bench::Session->new($database)->query('CREATE EXTENSION dlt');
	my $db = load($database, $scale / 10);

	for my $name (@names)
	{
		$db->define($name);
		$db->refresh($name);
		measure_change($db, $name, 'tenth');
		$db->drop($name);
	}
	undef $db;
	$admin->query("DROP DATABASE $database WITH (FORCE)");
	progress('a tenth of the data is measured');
	return;
}

# dbt takes seconds to start, so it has few rounds.
sub measure_dbt
{
	my ($db, $name) = @_;
	my $first = dbt_run($name);
	my @runs;

	dbt_analyze($db);
	for (1 .. min($DBT_ROUNDS, $ENV{ROUNDS}))
	{
		$db->query(change_statement($db, $name, 'small'));
		push @runs, dbt_run($name);
	}
	$db->query('CREATE TEMP TABLE plain AS ' . $db->text($name));
	Bench::Tpc::fault("dbt has wrong rows for $name") if !$db->is_equal("dbt.$name", 'plain');
	$db->query('DROP TABLE plain');
	$results{$name}{dbt} = {
		version => $first->{version},
		run_ms => median(map { $_->{run_ms} } @runs),
		models_ms => median(map { $_->{models_ms} } @runs)
	};
	return;
}

sub measure_peers
{
	my ($db) = @_;

	measure_dbt($db, $_) for grep { has_dbt_model($_) } @names;
	for my $name (pg_ivm_version($db) eq '' ? () : @names)
	{
		$results{$name}{pg_ivm} =
		  against_pg_ivm($db, $name, change_statement($db, $name, 'small'), changed_tables($db, $name));
	}
	progress('the peers are measured');
	return;
}

sub measure_one_row
{
	my ($db) = @_;
	my $count = scaled(200);
	my @keys = split /\n/, $db->query('SELECT o_orderkey FROM orders ORDER BY random() LIMIT 1000');
	my $turn = 0;
	my %ms;

	$db->define('one_row', <<~'SQL');
		SELECT c_mktsegment, o_orderpriority, count(*), sum(l_extendedprice * (1 - l_discount)), avg(l_quantity)
		FROM lineitem JOIN orders ON o_orderkey = l_orderkey JOIN customer ON c_custkey = o_custkey
		GROUP BY 1, 2
		SQL
	$db->refresh('one_row');

	my $change_and_refresh = sub {
		my $key = $keys[ ++$turn % @keys ];

		$db->query(<<~"SQL");
			UPDATE lineitem SET l_quantity = l_quantity % 50 + 1 WHERE l_orderkey = $key AND l_linenumber = 1
			SQL
		my $refresh = $db->refresh('one_row');

		Bench::Tpc::fault("one row was refreshed by the method \"$refresh->{method}\"")
		  if $refresh->{method} ne 'incremental';
		return $refresh->{ms};
	};
	for my $commit (qw(off on))
	{
		$db->query("SET synchronous_commit = $commit");
		$change_and_refresh->() for 1 .. 20;
		$ms{$commit} = median(map { $change_and_refresh->() } 1 .. $count);
	}
	$ms{baseline} = baseline_ms($db, 'one_row');
	$db->drop('one_row');
	progress('one changed row is measured');
	return { %ms, changes => $count };
}

sub print_one_row
{
	my ($ms) = @_;

	print "\nOne updated line item under a join to orders and customer, with aggregates.\n";
	printf "The median of %d refreshes; the baseline takes %s ms.\n", $ms->{changes},
	  number($ms->{baseline});
	verdict("synchronous_commit $_", number($ms->{$_}) . ' ms', 'under 2 ms', $ms->{$_} < 2)
	  for qw(on off);
	return;
}

sub print_scaling
{
	my @measured = having(\%results, qw(small tenth)) or return;
	my %ratio = map { $_ => $results{$_}{small}{ms} / $results{$_}{tenth}{ms} } @measured;
	my $mean = geometric_mean(values %ratio);
	my $worst = key_of_highest(%ratio);

	print "\nThe same number of changed rows, in all of the data and in a tenth of it.\n";
	markdown_table(
		[ 'Query', "Scale $scale ms", 'Scale ' . $scale / 10 . ' ms', 'Ratio' ],
		map { [ $_, number($results{$_}{small}{ms}), number($results{$_}{tenth}{ms}), factor($ratio{$_}) ] }
		  @measured);
	verdict('ten times the data: geometric mean', factor($mean), 'at most 2x', $mean <= 2);
	verdict("ten times the data: worst ($worst)",
		factor($ratio{$worst}), 'at most 2x', $ratio{$worst} <= 2);
	return;
}

sub print_dbt
{
	my @measured = having(\%results, qw(small dbt)) or return;
	my @rows;

	for my $name (@measured)
	{
		my ($small, $dbt) = @{ $results{$name} }{qw(small dbt)};

		push @rows, [ $name, map { number($_) } @$small{qw(baseline_ms ms)}, @$dbt{qw(models_ms run_ms)} ];
	}
	print <<~"TEXT";

		dbt $results{ $measured[0] }{dbt}{version} on the 0.1% change: an incremental model with a row per order, and a table over it.
		It is right when whole orders come and go, but would miss any other change.
		TEXT
	markdown_table([ 'Query', 'Baseline ms', 'dlt ms', 'dbt models ms', 'dbt whole run ms' ], @rows);
	return;
}

# Each time is a difference of two times, which noise can bring to zero or below.
sub print_pg_ivm
{
	my ($version) = @_;
	my @measured = having(\%results, 'pg_ivm');
	my (@rows, @ratios);

	print $version eq ''
	  ? "\npg_ivm is not installed.\n"
	  : "\nWhat pg_ivm $version adds to the 0.1% change, against capture and a refresh.\n";
	for my $name (@measured)
	{
		my ($theirs, $ours) = @{ $results{$name}{pg_ivm} }{qw(pg_ivm_ms dlt_ms)};
		my $ratio = min($theirs, $ours) > 0 ? $theirs / $ours : undef;

		push @ratios, $ratio // ();
		push @rows, [ $name, number($theirs), number($ours), $ratio ? factor($ratio) : '-' ];
	}
	markdown_table([ 'Query', 'pg_ivm ms', 'dlt ms', 'Speed-up' ], @rows) if @rows;
	return if !@ratios;

	my $mean = geometric_mean(@ratios);
	verdict('against pg_ivm: geometric mean of ' . @ratios, factor($mean), 'at least 2x', $mean >= 2);
	return;
}

print <<~"TEXT";

	TPC-H at scale $scale: refreshing each query, under the policy auto, after a share of the data is replaced.
	One view at a time, with work_mem 64MB.  Wall-clock in one warm connection, commit included; 50% has one round.
	Baseline: REFRESH MATERIALIZED VIEW with parallel workers, once for each change, after VACUUM.
	TEXT

measure_tenth() if $part{scaling};
my $db = load($ENV{PGDATABASE}, $scale);
my $one_row = $part{one_row} && measure_one_row($db);

# dbt takes new orders to have the highest keys, which a scattered change would end.
measure_peers($db) if $part{peers};
measure_query($db, $_) for @changes ? @names : ();
if ($part{half})
{
	measure_half($db, grep { reads_orders($db, $_) } @names);
	measure_half($db, grep { !reads_orders($db, $_) } @names);
}

print_queries(\%results, @LABELS);
print_speed_up(\%results, $_, $LABEL{$_}, $TIMES_FASTER{$_}) for @changes;
print_worst_refresh(\%results, @LABELS);
print_first_build(\%results);
print_scaling();
print_one_row($one_row) if $one_row;
print_dbt();
print_pg_ivm(pg_ivm_version($db)) if $part{peers};

die "some methods or rows were wrong; see the lines marked WRONG\n" if Bench::Tpc::faults();
