# pgdlt on a project of many datasets.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled);
use Bench::Report qw(heading median number verdict);
use Bench::Session;
use Dlt::Project;
use Time::HiRes qw(time);

my $pairs = scaled(500);
my @tables = map { "t$_" } 0 .. 19;
my $project =
  Dlt::Project->new(undef, 'sources.yml' => "sources: [{schema: shop, tables: [@{[ join ', ', @tables ]}]}]");
my @connection = (-h => $ENV{PGHOST}, -p => $ENV{PGPORT}, -d => $ENV{PGDATABASE});

for my $n (0 .. $pairs - 1)
{
	my ($schema, $table) = ('s' . $n % 25, $tables[ $n % @tables ]);

	$project->put(
		"datasets/silver/$schema/clean_$n.sql" => <<~"SQL",
			CREATE OR REFRESH MATERIALIZED VIEW clean_$n (CONSTRAINT has_id EXPECT (id IS NOT NULL))
			COMMENT 'The rows that count'
			AS SELECT id, upper(store) AS store, amount FROM \${src_shop.$table} WHERE amount > $n
			SQL
		"datasets/gold/$schema/total_$n.sql" => <<~"SQL");
			CREATE OR REFRESH MATERIALIZED VIEW total_$n
			AS SELECT store, count(*) AS n, sum(amount) AS total
			FROM \${ref_silver.$schema.clean_$n} GROUP BY store
			SQL
}

sub seconds
{
	my (@command) = @_;
	my $start = time;
	my ($status, undef, $messages) = $project->execute(@command, @connection);

	die "@command failed: $messages\n" if $status != 0;
	return time - $start;
}

sub measure
{
	my ($label, $rounds, $limit, @arguments) = @_;
	my $figure = median(map { seconds('pgdlt', @arguments) } 1 .. $rounds);

	verdict($label, number($figure) . ' s', $limit ? ("under $limit s", $figure < $limit) : ());
	return;
}

Bench::Session->new->query('CREATE SCHEMA bronze_shop;' . join '', map { <<~"SQL" } @tables);
	CREATE TABLE bronze_shop.$_ AS
	SELECT n AS id, 's' || n % 9 AS store, n AS amount FROM generate_series(1, 1000) n;
	SQL

heading(<<~"TEXT");
	pgdlt on @{[ 2 * $pairs ]} materialized views in two layers, over @{[ scalar @tables ]} sources of 1,000 rows.
	The whole command is timed.
	TEXT
measure('lint', $ENV{ROUNDS}, 1, 'lint');

# All at once, they would take more locks than default settings are sure to have room for.
measure('first deploy of one layer (once)', 1, undef, 'deploy', '--exclude', 'gold');
measure('first deploy of the other (once)', 1, undef, 'deploy');
measure('first run (once)', 1, undef, 'run');
measure('unchanged deploy', $ENV{ROUNDS}, 5, 'deploy');
measure('run with nothing changed', $ENV{ROUNDS}, undef, 'run');
measure('status', $ENV{ROUNDS}, undef, 'status');
