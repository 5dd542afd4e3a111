# Refreshing views of window functions after a few new rows, in a new connection.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;
use List::Util qw(pairs);

my $rows = scaled(200_000);
my $DEVICES = 20;
my $NEW_ROWS = 5;

# In these, READINGS is the table.
my @QUERIES = (
	'top ten' => <<~'SQL',
		SELECT * FROM (SELECT id, level, rank() OVER (ORDER BY level DESC) AS n FROM READINGS) r
		WHERE n <= 10
		SQL
	'latest row' => <<~'SQL',
		SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY device ORDER BY at DESC) AS n
		               FROM READINGS) r
		WHERE n = 1
		SQL
	'lag' => <<~'SQL',
		SELECT id, level - lag(level) OVER (PARTITION BY device ORDER BY at) AS step FROM READINGS
		SQL
	'moving average' => <<~'SQL',
		SELECT id, avg(level) OVER (PARTITION BY device ORDER BY at ROWS 6 PRECEDING) FROM READINGS
		SQL
	'running total' => 'SELECT id, sum(level) OVER (ORDER BY at) FROM READINGS');

my $db = Bench::Session->new;
my %row_count;

sub append
{
	my ($table, $count) = @_;
	my $first = ($row_count{$table} // 0) + 1;

	$row_count{$table} += $count;
	$db->query(<<~"SQL");
		INSERT INTO $table
		SELECT i, 'device ' || i % $DEVICES, timestamptz '2024-01-01' + i * interval '1 second',
		       hashint4(i) % 1000000
		FROM generate_series($first, $row_count{$table}) i
		SQL
	return;
}

sub define
{
	my ($view, $query) = @_;

	$db->query("SELECT dlt.create_materialized_view('$view', \$\$$query\$\$, refresh_policy => 'incremental')");
	return;
}

sub refresh_ms
{
	my ($view, $table) = @_;

	append($table, $NEW_ROWS);
	my $session = Bench::Session->new;

	return elapsed_ms(sub { $session->refresh($view, 'incremental') });
}

sub plain_ms
{
	my ($query) = @_;

	$db->query('DROP TABLE IF EXISTS result');
	my $session = Bench::Session->new;

	return elapsed_ms(sub { $session->query("CREATE TABLE result AS $query") });
}

sub build_ms
{
	my ($query) = @_;

	define('built', $query);
	my $session = Bench::Session->new;
	my $ms = elapsed_ms(sub { $session->refresh('built', 'full') });

	$db->query("SELECT dlt.drop('built')");
	return $ms;
}

$db->query("CREATE TABLE $_ (id int PRIMARY KEY, device text, at timestamptz, level int)")
  for qw(readings more_readings);
append('readings', $rows);
append('more_readings', 10 * $rows);
$db->query('VACUUM ANALYZE');

heading(<<~"TEXT");
	$NEW_ROWS new rows among $rows readings of $DEVICES devices.  Each sample has a new connection.
	Baseline: CREATE TABLE AS of the query; for ten times the rows, the refresh of the smaller table.
	TEXT

for my $pair (pairs @QUERIES)
{
	my ($name, $template) = @$pair;
	my $query = $template =~ s/READINGS/readings/r;

	define('small', $query);
	define('large', $template =~ s/READINGS/more_readings/r);
	$db->refresh('*', 'full');
	$db->query('VACUUM ANALYZE; CHECKPOINT');

	my $ms = interleave(
		small => sub { refresh_ms('small', 'readings') },
		large => sub { refresh_ms('large', 'more_readings') },
		plain => sub { plain_ms($query) },
		build => sub { build_ms($query) });
	my %against_plain = (baseline => $ms->{plain}, unit => 'ms');

	report($name, samples => $ms->{small}, %against_plain, times_faster => 5);
	report(
		'  at ten times the rows',
		samples => $ms->{large},
		baseline => $ms->{small},
		unit => 'ms',
		ratio_at_most => 1.2);
	report('  first build', samples => $ms->{build}, %against_plain, ratio_at_most => 1.4);

	$db->query('SELECT bool_and(ok) FROM dlt.verify()') eq 't' or die "$name is not its query\n";
	$db->query("SELECT dlt.drop('small'), dlt.drop('large')");
}
