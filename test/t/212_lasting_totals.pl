# Retention and totals where pg_regress cannot reach: files, a continuous pipeline, a crash and a restore.
use strict;
use warnings;

use Dlt::Pipelines;
use Dlt::Volume;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Dlt::Pipelines->launch_preloaded('lasting_totals');
my $volume = Dlt::Volume->new($node);

sub define_filed
{
	my ($measures) = @_;

	return <<~"SQL";
		SELECT FROM dlt.create_streaming_table('filed', \$\$SELECT k, $measures
			FROM STREAM read_files('landing/in', format => 'csv', header => true, schema => 'k int, v int') GROUP BY k\$\$);
		SELECT FROM dlt.refresh('filed');
		SQL
}

$volume->put('in/a.csv', "k,v\n1,10\n2,20\n1,3");
$node->sql(define_filed('sum(v)'));
$volume->append('in/a.csv', "0\n");
$node->refresh('filed');
$node->holds('filed', 'VALUES (1, 40), (2, 20)', 'a line that was cut short is taken back');
$node->sql(define_filed('sum(v), max(v)'));
$node->holds('filed', 'VALUES (1, 40, 30), (2, 20, 20)', 'a new measure is filled from the files');

my $QUERY = 'SELECT k, count(*), sum(f), min(f), count(DISTINCT f) AS d FROM %s GROUP BY k';

$node->sql(<<~"SQL");
	CREATE TABLE ledger (k int, f float8, at timestamptz DEFAULT clock_timestamp());
	SELECT FROM dlt.create_streaming_table('live.events', 'SELECT * FROM STREAM(ledger)');
	SELECT FROM dlt.set_retention('live.events', 'at', '2 seconds');
	SELECT FROM dlt.create_streaming_table('live.totals', '@{[ sprintf $QUERY, 'STREAM(live.events)' ]}');
	SELECT FROM dlt.create_pipeline('live', mode => 'continuous');
	SELECT FROM dlt.start('live');
	INSERT INTO ledger SELECT i % 3, i / 4.0 FROM generate_series(1, 50) i;
	SQL
$node->comes_to_hold('live.totals', sprintf($QUERY, 'ledger'), 'a continuous pipeline keeps totals');
$node->comes_to_hold('live.events', 'SELECT * FROM ledger WHERE false', 'and expires rows while it is idle');
$node->sql("SELECT FROM dlt.stop('live')");
$node->stop('immediate');
$node->start;

for my $options ([], ['--exclude-table-data=live.totals'])
{
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my $name = 'restored_' . @{$options};

	command_ok([ 'pg_dump', '-Fc', '-f', $dump, @{$options}, $node->connstr($node->database) ], "dump @{$options}");
	$node->sql("CREATE DATABASE $name");
	command_ok([ 'pg_restore', '--exit-on-error', '-d', $node->connstr($name), $dump ], 'restore');
	$node->use_database($name);
	$node->sql("INSERT INTO ledger VALUES (1, 0.25, '2000-01-01'), (1, 99, '2000-01-01')");
	$node->refresh('live');
	$node->holds('live.totals', sprintf($QUERY, 'ledger'), 'the totals go on from their state');
	$node->holds('live.events', 'SELECT * FROM ledger WHERE false', 'and so does the retention');
	$node->fails("SELECT dlt.reset('live.totals')", qr/without losing rows/, 'and they are still guarded');
}
done_testing();
