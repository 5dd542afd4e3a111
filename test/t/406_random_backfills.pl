# After any corrections, a backfill of their range leaves every table as a full refresh would.
use strict;
use warnings;

use Dlt::Events::Sql qw(call);
use Dlt::Node;
use Dlt::Property qw(check_property must_hold);
use Dlt::Random qw(between pick several);
use Test::More;

my $DAYS = 4;
my $STEPS = 6;

my $BRONZE = 'SELECT id, day, k, site, v * factor AS v FROM STREAM(t) JOIN rates USING (day)';

# Each has the columns of its parent, so that any can stream any other.
my @QUERIES = (
	'SELECT * FROM STREAM(ONE)',
	'SELECT * FROM STREAM(ONE) WHERE v % 3 <> 0',
	'SELECT id, day + 1 AS day, k, site, v FROM STREAM(ONE)',
	'SELECT -id AS id, 0 AS day, k, site, v % 2 AS v FROM STREAM(ONE)',
	'SELECT 0 AS id, v AS day, k, site, day AS v FROM STREAM(ONE), generate_series(1, 2)',
	'SELECT * FROM STREAM(ONE) UNION ALL SELECT id, k, day, site, v FROM STREAM(OTHER)');

sub insert
{
	my ($day) = @_;

	return sprintf "INSERT INTO t VALUES (nextval('ids'), %d, %d, %s, %s);\n", $day, between(1, 3),
	  pick(1, 'NULL'), pick(0 .. 3, 'NULL');
}

sub correction
{
	my ($day) = @_;
	my $rows = "day = $day AND id % 3 = " . between(0, 2);

	return pick(
		insert(between(1, $DAYS)),
		"UPDATE rates SET factor = factor % 3 + 1 WHERE day = $day;\n",
		"UPDATE t SET v = " . pick(0 .. 3, 'NULL') . " WHERE $rows;\n",
		"UPDATE t SET k = k % 3 + 1 WHERE $rows;\n",
		"DELETE FROM t WHERE $rows;\n");
}

sub target
{
	my ($name, $type) = @_;

	return call(
		'apply_changes',
		target => $name,
		source => 'bronze',
		keys => pick('{k}', '{k,site}'),
		sequence_by => 'id',
		apply_as_deletes => 'v = 0',
		ignore_null_updates => pick('true', 'false'),
		column_list => pick('{k,site,v}', '{id,day,k,site,v}'),
		stored_as_scd_type => $type);
}

# Fail unless a full refresh gives the same rows, and take that back.
sub check
{
	my ($when, @tables) = @_;

	return join '', "BEGIN;\nSELECT FROM dlt.refresh('trial');\n",
	  (map { "CREATE TABLE had_$_ AS TABLE $_;\n" } @tables),
	  "SELECT FROM dlt.refresh('trial', full_refresh => true, allow_loss => true);\n",
	  (map { must_hold("had_$_", "TABLE $_", $when) } @tables), "ROLLBACK;\n";
}

sub round
{
	my $key = pick('', 'PRIMARY KEY');
	my @tables = qw(bronze);
	my $script = <<~"SQL";
		CREATE SEQUENCE ids;
		CREATE TABLE t (id int @{[ pick('', 'PRIMARY KEY') ]}, day int, k int, site int, v int);
		CREATE TABLE rates AS SELECT generate_series(1, $DAYS) AS day, 1 AS factor;
		SELECT FROM dlt.create_streaming_table('bronze', '$BRONZE',
		    columns => 'id int $key, day int, k int, site int, v int');
		SQL

	for my $number (1 .. 4)
	{
		my $query = pick(@QUERIES) =~ s/ONE|OTHER/pick(@tables)/ger;

		$script .= call('create_streaming_table', name => "below_$number", query => $query);
		push @tables, "below_$number";
	}
	$script .= join '', target('latest', 1), target('history', 2),
	  several(10, 25, sub { insert(between(1, $DAYS)) }), "SELECT FROM dlt.refresh('trial');\n";
	for my $step (1 .. $STEPS)
	{
		my $day = between(1, $DAYS);

		$script .= join '', several(1, 4, sub { correction($day) }),
		  "SELECT FROM dlt.backfill('bronze', 'day = $day', allow_loss => true);\n",
		  check("step $step", @tables, qw(latest history));
	}
	return $script;
}

check_property(Dlt::Node->launch('backfills'), 'backfills', 12, \&round);

done_testing();
