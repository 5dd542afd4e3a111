# Creates the roles, the user's own tables and the pipeline in an empty database.
package Dlt::Admin::Schema;

use strict;
use warnings;

use Dlt::Admin::Ledger;
use Dlt::Admin::Oracle;
use Dlt::Admin::Pipeline;

# The ids of the partition that only the administrator writes, so that it can be taken away.
sub archive_ids { return 1000 .. 1005; }
sub archive_bounds { return 'FOR VALUES FROM (1000) TO (2000)'; }

sub table
{
	my ($table, $source) = @_;

	return "CREATE TABLE $table (id int PRIMARY KEY, grp int NOT NULL, {$source.amount} int, note text)";
}

# What the application and the datasets' owners need of a source's present table.
sub open_source
{
	my ($source) = @_;
	my $door = Dlt::Admin::Pipeline::door($source);

	return "CREATE OR REPLACE VIEW $door AS SELECT " . Dlt::Admin::Pipeline::columns($source) . " FROM {$source}",
	  "GRANT ALL ON $door TO application", $source eq 'app.payroll' ? () : "GRANT SELECT, TRIGGER ON {$source} TO analysts, keeper";
}

# The remarks refer to a customer who is never deleted, in a view and in a mirror.
sub fill_remarks
{
	return 'INSERT INTO {app.remarks} VALUES (0, 0) ON CONFLICT DO NOTHING';
}

sub create_roles
{
	my ($db) = @_;

	$db->run("DROP ROLE $_")
	  for $db->query("SELECT rolname FROM pg_roles WHERE rolname ~ '^(application|analyst|curious|keeper)' AND NOT rolsuper");
	return $db->run(map { "CREATE ROLE $_" }
		  'application', 'curious', 'keeper BYPASSRLS', 'analysts', 'analyst IN ROLE analysts', 'analyst_deputy IN ROLE analysts');
}

sub create_sources
{
	my ($db) = @_;
	my @sources = Dlt::Admin::Pipeline::sources();

	$db->run(
		(map { table($_, $_) . ($_ eq 'app.readings' ? ' PARTITION BY RANGE (id)' : '') } @sources),
		'CREATE TABLE app.readings_low PARTITION OF app.readings FOR VALUES FROM (0) TO (20)',
		'CREATE TABLE app.readings_high PARTITION OF app.readings FOR VALUES FROM (20) TO (1000)',
		'CREATE TABLE app.archive PARTITION OF app.readings ' . archive_bounds(),
		(map { open_source($_) } @sources),
		Dlt::Admin::Pipeline::policy('app.payroll', 'grp <> 0'));
	$db->query((map { $db->writer->statement($_, 10) } @sources), $db->writer->change('app.readings', archive_ids()));
	return;
}

sub create
{
	my ($db) = @_;
	my @schemas = Dlt::Admin::Pipeline::schemas();

	create_roles($db);
	$db->node->sql(join ";\n", 'CREATE EXTENSION dlt', Dlt::Admin::Ledger::schema(), Dlt::Admin::Oracle::schema());
	$db->run(
		(map { "CREATE SCHEMA $_" } 'door', @schemas),
		'GRANT USAGE ON SCHEMA door TO application',
		'GRANT USAGE ON SCHEMA ' . join(', ', @schemas) . ' TO analysts, curious, keeper',
		'GRANT CREATE ON SCHEMA team TO analysts',
		'GRANT CREATE ON SCHEMA bronze, attic TO keeper');
	create_sources($db);
	for my $name (Dlt::Admin::Pipeline::everything())
	{
		$db->define($name);
		$db->query("INSERT INTO ledger.flows VALUES ('$name', '$_')") for Dlt::Admin::Pipeline::follows($name);
	}
	$db->load('', Dlt::Admin::Pipeline::datasets());
	$db->run(<<~'SQL', fill_remarks(), "SELECT FROM dlt.create_pipeline('live', mode => 'continuous')");
		CREATE TABLE app.remarks (in_view int PRIMARY KEY REFERENCES gold.customers ON DELETE CASCADE,
		                          in_mirror int REFERENCES silver.customers ON DELETE CASCADE)
		SQL
	return;
}

1;
