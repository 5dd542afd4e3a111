# Totals over a table with a retention, against the plain query over a ledger of all rows that ever
# arrived.  Rows expire, readers lag, measures come and go, and transactions roll back.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Property qw(check_property must_hold transaction);
use Dlt::Random qw(between chance pick several shuffled);
use Dlt::Sql qw(literal);
use Test::More;

my @MEASURES = (
	'count(*)', 'count(i)', 'sum(i)', 'avg(i)', 'sum(d)', 'avg(d)', 'round(min(d), 3)', 'max(t)', 'max(at)', 'sum(f)', 'avg(f)',
	'var_samp(i)', 'stddev_pop(d)', 'bool_or(i > 6)', 'count(DISTINCT t)', 'count(DISTINCT d)', 'avg(DISTINCT i)',
	'sum(i) FILTER (WHERE t < \'c\')', 'count(DISTINCT i) FILTER (WHERE d > 1)', 'coalesce(max(i) - min(i), -1)',
	'sum(i * interval \'1 hour\')');
my @GROUPINGS = (
	[ '', '' ], [ 'k,', 'GROUP BY k' ], [ 't, k % 2 AS odd,', 'GROUP BY 1, 2' ], [ 'at::date AS day,', 'GROUP BY 1' ],
	[ '', 'GROUP BY k' ], [ 'k, t, grouping(t, k),', 'GROUP BY CUBE (k, t)' ]);
my @SOURCES = (
	'@ s', '@ s LEFT JOIN (VALUES (1), (1), (2)) v (n) ON n = k',
	'(SELECT * FROM @ a UNION ALL SELECT * FROM @ b WHERE i > 3) s');

sub value { return chance(0.15) ? 'NULL' : shift; }

# The floats are eighths, which the plain query too adds exactly.
sub insert
{
	my @rows = several(
		1, 12,
		sub {
			join ', ', map { value($_) } between(0, 3), between(-3, 9), pick(qw(1 1.0 2.50 0.125 7)), between(-9, 9) / 8,
			  literal(pick(qw(a b c d))), "now() - interval '1 day' * " . pick(0, 1, 40, 41);
		});

	return 'INSERT INTO ledger VALUES ' . join(', ', map { "($_)" } @rows) . ";\n";
}

sub query
{
	my ($totals, $source, @measures) = @_;
	my ($keys, $grouping) = @{ $totals->{grouping} };

	return "SELECT $keys " . join(', ', map { "$MEASURES[$_] AS m$_" } @measures) . ' FROM '
	  . ($totals->{from} =~ s/@/$source/gr) . " $grouping $totals->{having}";
}

sub define
{
	my ($totals) = @_;
	my $query = query($totals, 'STREAM(bronze)', shuffled(@{ $totals->{measures} }, $totals->{extra} // ()));

	return "SELECT FROM dlt.create_streaming_table('totals', " . literal($query) . ", allow_loss => true);\n";
}

# The first measures must be exact.  One that came later is that too, or else NULL.
sub judge
{
	my ($totals, $when) = @_;
	my $keys = join '', map { (split ' ', s/grouping\(t, k\)/"grouping"/r)[-1] . ', ' } $totals->{grouping}[0] =~ /((?:[^,(]|\(.*?\))+),/g;
	my $stored = $keys . join ', ', map { "m$_" } @{ $totals->{measures} };
	my $script = "SELECT FROM dlt.refresh('trial');\n"
	  . must_hold("(SELECT $stored FROM totals)", query($totals, 'ledger', @{ $totals->{measures} }), $when)
	  . must_hold('bronze', "SELECT * FROM ledger WHERE at IS NULL OR at > now() - interval '30 days'", $when)
	  . must_hold('below', 'SELECT count(*) FROM totals', $when);
	my $extra = $totals->{extra} // return $script;

	return $script . "SELECT 'FAILED $when: m$extra looks complete: ' || x::text FROM (SELECT $keys m$extra FROM totals WHERE m$extra IS NOT NULL"
	  . ' EXCEPT ALL ' . query($totals, 'ledger', $extra) . ") x;\n";
}

sub round
{
	my @unused = shuffled(0 .. $#MEASURES);
	my $totals = {
		grouping => pick(@GROUPINGS), from => pick(@SOURCES), having => pick('', '', 'HAVING count(*) % 3 > 0'),
		measures => [ splice @unused, 0, between(1, 5) ]
	};
	my $script = 'SET dlt.debug_choice_seed = ' . between(0, 1) * between(1, 999) . ";\n" . <<~'SQL' . define($totals);
		SET client_min_messages = error;
		CREATE TABLE ledger (k int, i int, d numeric, f float8, t text, at timestamptz);
		SELECT FROM dlt.create_streaming_table('bronze', 'SELECT * FROM STREAM(ledger)');
		SELECT FROM dlt.set_retention('bronze', 'at', '30 days');
		SQL

	$script .= "SELECT FROM dlt.create_materialized_view('below', 'SELECT count(*) FROM totals');\n";
	for my $step (1 .. 6)
	{
		$script .= transaction(
			sub { chance(0.6) ? insert() : "SELECT FROM dlt.refresh('" . pick(qw(bronze totals)) . "', upstream => " . pick(qw(true false)) . ");\n" });
		if (chance(0.35))
		{
			$totals->{extra} = chance(0.8) ? shift @unused : undef;
			$script .= define($totals);
		}
		$script .= judge($totals, "step $step") if $step == 6 || chance(0.5);
	}
	return $script;
}

check_property(Dlt::Node->launch('random_totals'), 'totals', 25, \&round);
done_testing();
