# Keeping the 22 TPC-H queries fresh, against REFRESH MATERIALIZED VIEW.
#
# Loading and large changes are slow, so the data is loaded once and each change serves every view.
# The queries that read orders or lineitem go first, under churn.  They are then dropped, and the
# rest meet churn_dimensions, so that neither kind of change disturbs the other's figures.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled);
use Bench::Dbt qw(has_dbt_model dbt_run dbt_analyze);
use Bench::Report qw(verdict median number);
use Bench::Session;
use Bench::Tpch;
use Bench::Tpch::PgIvm qw(pg_ivm_version pg_ivm_ms);
use Bench::Tpch::Summary qw(print_queries print_targets print_scaling print_peers);
use List::Util qw(first max uniq);

my $DBT_ROUNDS = 3;

# One row in so many changes.
my %every = (small => 1000, medium => 100, half => 2, tenth => 100);

# Below this scale, a small change to the dimensions may change nothing.
my $scale = max(0.01, $ENV{SCALE});
my %part = map { $_ => 1 } chosen('TPCH_PARTS', qw(small medium half one_row scaling peers));
my @names = map { sprintf 'q%02d', $_ } chosen('TPCH_QUERIES', 1 .. 22);
my %results;

$part{small} = 1 if $part{scaling} || $part{peers};

# The words of an environment variable, in the order of the known ones; by default all of those.
sub chosen
{
	my ($variable, @known) = @_;
	my @words = split q{ }, $ENV{$variable} // '' or return @known;
	my %is_known = map { $_ => 1 } @known;
	my %is_chosen = map { $_ => 1 } @words;

	$is_known{$_} or die "$variable cannot have \"$_\"; there are: @known\n" for @words;
	return grep { $is_chosen{$_} } @known;
}

sub progress
{
	my ($text) = @_;

	printf "  [%4d s] %s\n", time - $^T, $text;
	return;
}

# The queries by the change that they meet.  Each group has names, the tables that change, and a
# function from a size to the statement.
sub groups
{
	my ($db) = @_;
	my $orders = $db->query('SELECT count(*) FROM orders');
	my @facts = qw(orders lineitem);

	return grep { @{ $_->{names} } } (
		{
			names => [ grep { $db->reads($_, @facts) } @names ],
			tables => \@facts,
			change => sub { sprintf 'CALL churn(%d)', $orders / $every{ $_[0] } }
		},
		{
			names => [ grep { !$db->reads($_, @facts) } @names ],
			tables => [qw(customer supplier part partsupp)],
			change => sub { "CALL churn_dimensions($every{ $_[0] })" }
		});
}

# Returns each view's build_ms and state_bytes.
sub build
{
	my ($db) = @_;
	my %built;

	$db->define($_) for @names;
	$built{$_} = { build_ms => $db->refresh($_, 'full')->{ms}, state_bytes => $db->state_bytes($_) }
	  for @names;
	$db->settle;
	return %built;
}

# Change and refresh in a warm-up and ROUNDS rounds, and call $after_round with each one's number.
# The order is fixed: were it to rotate, the median would hide the cost of deleting the logs.
sub measure_rounds
{
	my ($db, $group, $size, $after_round) = @_;
	my %samples;

	for my $round (0 .. $ENV{ROUNDS})
	{
		$db->query($group->{change}->($size));
		for my $name (@{ $group->{names} })
		{
			my $sample = $db->refresh($name, 'incremental');

			push @{ $samples{$name} }, $sample if $round > 0;
		}
		$after_round->($round) if $after_round;
	}
	for my $name (keys %samples)
	{
		$results{$name}{$size} = {
			ms => median(map { $_->{ms} } @{ $samples{$name} }),
			method => join('/', uniq map { $_->{method} } @{ $samples{$name} })
		};
	}
	return;
}

sub measure_baselines
{
	my ($db, $group, $size) = @_;

	for my $name (@{ $group->{names} })
	{
		$results{$name}{$size}{baseline_ms} = $db->baseline_ms($name);
	}
	progress($group->{change}->($size) . ' is measured');
	return;
}

# dbt takes seconds to start, so it joins only the last rounds, after a first build.
sub measure_small
{
	my ($db, $group) = @_;
	my @peers = $part{peers} ? grep { has_dbt_model($_) } @{ $group->{names} } : ();
	my $build_round = max(0, $ENV{ROUNDS} - $DBT_ROUNDS);
	my %runs;

	measure_rounds(
		$db, $group, 'small',
		sub {
			my ($round) = @_;

			return if $round < $build_round;
			push @{ $runs{$_} }, dbt_run($_) for @peers;
			dbt_analyze($db) if $round == $build_round;
		});
	$db->settle;
	measure_baselines($db, $group, 'small');

	for my $name (@peers)
	{
		my ($first, @later) = @{ $runs{$name} };

		$db->check("dbt.$name", "TABLE baseline.$name");
		$results{$name}{dbt} = {
			version => $first->{version},
			run_ms => median(map { $_->{run_ms} } @later),
			models_ms => median(map { $_->{models_ms} } @later)
		};
		next if pg_ivm_version($db) eq '';
		$results{$name}{pg_ivm} = pg_ivm_ms($db, $name, $group->{change}->('small'));
	}
	$db->query("SELECT dlt.refresh('views')");
	return;
}

sub measure_medium
{
	my ($db, $group) = @_;

	measure_rounds($db, $group, 'medium');
	$db->settle;
	measure_baselines($db, $group, 'medium');
	return;
}

sub measure_half
{
	my ($db, $group) = @_;

	$db->query($group->{change}->('half'));
	$db->settle;
	progress($group->{change}->('half') . ' is applied');
	for my $name (@{ $group->{names} })
	{
		my $figures = $results{$name}{half} = $db->refresh($name);

		$figures->{baseline_ms} = $db->baseline_ms($name);
		progress("$name: $figures->{method}" . ($figures->{reason} && ", $figures->{reason}"));
	}
	return;
}

sub measure_queries
{
	my ($db) = @_;
	my %built = build($db);

	$results{$_} = { %{ $results{$_} // {} }, %{ $built{$_} } } for @names;
	progress('the views are built');
	for my $group (groups($db))
	{
		progress("measuring @{ $group->{names} }");
		for my $table (@{ $group->{tables} })
		{
			my $payer = first { $db->reads($_, $table) } reverse @{ $group->{names} };

			progress("$payer reads the log of $table last, and pays for deleting it") if $payer;
		}
		measure_small($db, $group) if $part{small};
		measure_medium($db, $group) if $part{medium};
		measure_half($db, $group) if $part{half};
		$db->drop(@{ $group->{names} });
	}
	return;
}

# The small change's rows are 1% of a tenth of the data.
sub measure_tenth
{
	my ($db) = @_;

	build($db);
	for my $group (groups($db))
	{
		measure_rounds($db, $group, 'tenth');
		$db->check("views.$_", $db->text($_)) for @{ $group->{names} };
		$db->drop(@{ $group->{names} });
	}
	progress('a tenth of the data is measured');
	return;
}

# The view is alone, so each of its refreshes also deletes from the log.
sub measure_one_row
{
	my ($db) = @_;
	my $changes = scaled(200);
	my $orders = $db->query('SELECT max(o_orderkey) FROM orders');
	my $turn = 0;
	my %ms;

	$db->define('one_row', <<~'SQL');
		SELECT c_mktsegment, o_orderpriority, count(*), sum(l_extendedprice * (1 - l_discount)), avg(l_quantity)
		FROM lineitem JOIN orders ON o_orderkey = l_orderkey JOIN customer ON c_custkey = o_custkey
		GROUP BY 1, 2
		SQL
	$db->refresh('one_row', 'full');

	my $change_and_refresh = sub {
		my $key = 1 + ++$turn * 7919 % $orders;

		$db->query(<<~"SQL");
			UPDATE lineitem SET l_quantity = l_quantity % 50 + 1 WHERE l_orderkey = $key AND l_linenumber = 1
			SQL
		return $db->refresh('one_row', 'incremental')->{ms};
	};
	for my $commit (qw(off on))
	{
		$db->query("SET synchronous_commit = $commit");
		$change_and_refresh->() for 1 .. 20;
		$ms{$commit} = median(map { $change_and_refresh->() } 1 .. $changes);
	}
	$ms{baseline} = $db->baseline_ms('one_row');
	$db->drop('one_row');
	progress('one changed row is measured');
	return { %ms, changes => $changes };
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

if (!-f Bench::Tpch::folder() . '/load.sql')
{
	print "\nTPC-H: skipped, as DLT_SHARED does not name a folder with its scripts.\n";
	exit;
}

print <<~"TEXT";

	TPC-H at scale $scale: refreshing each query, under the policy auto, after a share of the data is replaced.
	Wall-clock in one warm connection, commit included.  The views refresh in order; 50% has one round.
	Baseline: REFRESH MATERIALIZED VIEW with parallel workers, once for each size, after VACUUM ANALYZE.
	TEXT

my $db = Bench::Tpch->load($ENV{PGDATABASE}, $scale);
if ($part{scaling})
{
	my $admin = Bench::Session->new;
	my $database = "$ENV{PGDATABASE}_tenth";

	$admin->query("CREATE DATABASE $database");
	Bench::Session->new($database)->query('CREATE EXTENSION dlt');
	my $tenth = Bench::Tpch->load($database, $scale / 10);

	$_->ready for $tenth, $db;
	progress('the data is loaded');
	$db->query('CHECKPOINT');
	measure_tenth($tenth);
	undef $tenth;
	$admin->query("DROP DATABASE $database WITH (FORCE)");
}
else
{
	$db->ready;
	progress('the data is loaded');
}

my $one_row = $part{one_row} && measure_one_row($db);
measure_queries($db) if grep { $part{$_} } qw(small medium half);

print_queries(\%results);
print_targets(\%results);
print_scaling(\%results, $scale);
print_one_row($one_row) if $one_row;
print_peers(\%results, pg_ivm_version($db)) if $part{peers};

die "some methods or rows were wrong; see the lines marked WRONG\n" if Bench::Tpch::faults();
