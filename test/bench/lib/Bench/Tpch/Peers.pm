# Other ways to keep a TPC-H query's answer fresh: dbt's incremental models, and pg_ivm.

package Bench::Tpch::Peers;

use strict;
use warnings FATAL => 'all';

use Bench qw(elapsed_ms read_lines);
use Bench::Report qw(median);
use Carp qw(croak);
use Exporter qw(import);
use File::Temp;
use JSON::PP qw(decode_json);
use List::Util qw(sum);

our @EXPORT_OK = qw(has_dbt_model dbt_run dbt_analyze pg_ivm_version pg_ivm_ms);

my $project = "$ENV{DLT_ROOT}/test/bench/dbt";
my $output = File::Temp->newdir;

sub has_dbt_model
{
	my ($name) = @_;
	return -f "$project/models/$name.sql";
}

# Build or update dbt.$name.  Returns a hash of run_ms for the whole command, models_ms for the
# models' execution as dbt reports it, and dbt's version.
sub dbt_run
{
	my ($name) = @_;
	local @ENV{qw(DO_NOT_TRACK DBT_SEND_ANONYMOUS_USAGE_STATS)} = (1, 'false');
	my @command = (
		$ENV{DLT_DBT}, qw(run --quiet), "--select=+$name", "--project-dir=$project",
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

# Empty if the server does not have it.
sub pg_ivm_version
{
	my ($db) = @_;
	return $db->query("SELECT default_version FROM pg_available_extensions WHERE name = 'pg_ivm'");
}

# pg_ivm works inside the writer's statements, so its time is what it adds to $change.  Returns
# undef for a query that it refuses.
sub pg_ivm_ms
{
	my ($db, $name, $change) = @_;
	my $text = $db->text($name);
	my $change_ms = sub { median(map { $db->timed($change) } 0 .. $ENV{ROUNDS}) };

	# Its functions are in pgivm or in pg_catalog, depending on its version.
	$db->query(<<~"SQL");
		CREATE EXTENSION IF NOT EXISTS pg_ivm;
		LOAD 'pg_ivm';
		SET search_path = tpch, pgivm;
		DO \$do\$
		BEGIN
		    PERFORM create_immv('immv', \$q\$$text\$q\$);
		EXCEPTION WHEN feature_not_supported THEN
		END \$do\$;
		SET search_path = tpch
		SQL
	return if $db->query("SELECT to_regclass('immv')") eq '';

	my $with = $change_ms->();
	my $columns = $db->query(<<~"SQL");
		SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = 'baseline.$name'::regclass AND attnum > 0
		SQL
	$db->check("(SELECT $columns FROM immv)", $text);
	$db->query('DROP TABLE immv');
	return $with - $change_ms->();
}

1;
