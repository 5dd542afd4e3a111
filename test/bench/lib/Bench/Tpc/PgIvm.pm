# Another way to keep a TPC-H query's answer fresh: pg_ivm.

package Bench::Tpc::PgIvm;

use strict;
use warnings FATAL => 'all';

use Bench::Tpc;
use Exporter qw(import);
use List::Util qw(min);

our @EXPORT_OK = qw(pg_ivm_version against_pg_ivm);

# The change takes longer than what is added to it, so the difference needs many tries.
my $TRIES_PER_ROUND = 5;

# Empty if the server does not have it.
sub pg_ivm_version
{
	my ($db) = @_;
	return $db->query("SELECT default_version FROM pg_available_extensions WHERE name = 'pg_ivm'");
}

# False if pg_ivm refuses the query.  Its functions are in pgivm or in pg_catalog, by its version.
sub create_immv
{
	my ($db, $text) = @_;

	$db->query(<<~"SQL");
		CREATE EXTENSION IF NOT EXISTS pg_ivm;
		LOAD 'pg_ivm';
		SET search_path = tpch, pgivm;
		DO \$do\$
		BEGIN
		    PERFORM create_immv('immv', \$q\$$text\$q\$);
		EXCEPTION WHEN feature_not_supported THEN
		END \$do\$;
		RESET search_path
		SQL
	return $db->query("SELECT to_regclass('immv')") ne '';
}

sub check_and_drop_immv
{
	my ($db, $name) = @_;

	$db->query('CREATE TEMP TABLE plain AS ' . $db->text($name));
	my $columns = $db->query(<<~'SQL');
		SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = 'plain'::regclass AND attnum > 0
		SQL
	$db->query("CREATE TEMP TABLE maintained AS SELECT $columns FROM immv");
	Bench::Tpc::fault("pg_ivm has wrong rows for $name") if !$db->is_equal('maintained', 'plain');
	$db->query('DROP TABLE immv, maintained, plain');
	return;
}

# The least CPU time of some statements.  They are rolled back, so that each try changes the same rows.
sub least_ms
{
	my ($db, $sql, $tables) = @_;
	local $db->{counts_cpu} = 1;

	$db->settle($tables);
	return min(map { $db->timed("BEGIN; $sql; ROLLBACK") } 1 .. $TRIES_PER_ROUND * $ENV{ROUNDS});
}

# pg_ivm works inside the writer's statements, so each side's time is what it adds to the change:
# for dlt, capture and a refresh.  No view may be defined.  Returns a hash of pg_ivm_ms and dlt_ms,
# or nothing if pg_ivm refuses the query.
sub against_pg_ivm
{
	my ($db, $name, $change, $tables) = @_;

	create_immv($db, $db->text($name)) or return;
	$db->query($change);
	my $with_pg_ivm = least_ms($db, $change, $tables);
	check_and_drop_immv($db, $name);

	my $alone = least_ms($db, $change, $tables);

	$db->define($name);
	$db->refresh($name);
	my $with_dlt = least_ms($db, "$change; SELECT FROM dlt.refresh('views.$name')", $tables);
	$db->drop($name);
	return { pg_ivm_ms => $with_pg_ivm - $alone, dlt_ms => $with_dlt - $alone };
}

1;
