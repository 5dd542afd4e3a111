# Another way to keep a TPC-H query's answer fresh: pg_ivm.

package Bench::Tpch::PgIvm;

use strict;
use warnings FATAL => 'all';

use Bench::Report qw(median);
use Exporter qw(import);

our @EXPORT_OK = qw(pg_ivm_version pg_ivm_ms);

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
