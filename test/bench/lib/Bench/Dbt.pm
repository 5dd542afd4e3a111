# Running dbt on the project in test/bench/dbt, which builds in the schema "dbt".

package Bench::Dbt;

use strict;
use warnings FATAL => 'all';

use Bench qw(elapsed_ms read_lines);
use Carp qw(croak);
use Exporter qw(import);
use File::Temp;
use JSON::PP qw(decode_json);
use List::Util qw(sum);

our @EXPORT_OK = qw(has_dbt_model dbt_run dbt_analyze);

my $project = "$ENV{DLT_ROOT}/test/bench/dbt";
my $output = File::Temp->newdir;

sub has_dbt_model
{
	my ($name) = @_;
	return -f "$project/models/$name.sql";
}

# Build or update dbt.$name, by the command "run" or another.  Returns a hash of run_ms for the whole
# command, models_ms for the models' execution as dbt reports it, and dbt's version.
sub dbt_run
{
	my ($name, $verb) = @_;
	local @ENV{qw(DO_NOT_TRACK DBT_SEND_ANONYMOUS_USAGE_STATS)} = (1, 'false');
	my @command = (
		$ENV{DLT_DBT}, $verb // 'run', '--quiet', "--select=+$name", "--project-dir=$project",
		"--profiles-dir=$project", "--target-path=$output", "--log-path=$output");
	my $ms = elapsed_ms(sub { system(@command) == 0 or croak "dbt could not build $name" });
	my $run = decode_json(join '', read_lines("$output/run_results.json"));

	return {
		run_ms => $ms,
		models_ms => 1000 * sum(map { $_->{execution_time} } @{ $run->{results} }),
		version => $run->{metadata}{dbt_version}
	};
}

# As autovacuum would, soon after a first build.
sub dbt_analyze
{
	my ($db) = @_;

	$db->query("ANALYZE dbt.$_")
	  for split /\n/, $db->query("SELECT tablename FROM pg_tables WHERE schemaname = 'dbt'");
	return;
}

1;
