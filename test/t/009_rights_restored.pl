# Owners and hidden rows across a dump, and a restore into another cluster.
use strict;
use warnings;

use Dlt::Pipelines;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Dlt::Pipelines->launch_preloaded('original');
my $copy = Dlt::Pipelines->launch_preloaded('copy');
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

$node->sql(<<~'SQL');
	CREATE ROLE etl;
	CREATE ROLE backup IN ROLE pg_read_all_data, pg_write_all_data;
	CREATE SCHEMA hr AUTHORIZATION etl;
	SET ROLE etl;
	CREATE TABLE hr.pay (id int, who text);
	SELECT FROM dlt.create_streaming_table('hr.parted', 'SELECT * FROM STREAM(hr.pay)', partition_by => 'who');
	SELECT FROM dlt.expect_or_quarantine('hr.parted', 'positive', 'id > 0');
	SELECT FROM dlt.create_materialized_view('hr.total', 'SELECT count(DISTINCT who) FROM hr.pay');
	SELECT FROM dlt.create_pipeline('hr', development => true);
	INSERT INTO hr.pay VALUES (1, 'secret'), (-1, 'secret');
	SELECT FROM dlt.refresh('hr');
	INSERT INTO hr.pay VALUES (2, 'secret');
	SQL

my @dump = ('pg_dump', '--format=custom', "--file=$dump", '--role=backup', $node->connstr('postgres'));

# The tables in which a member of pg_read_all_data finds a secret.
sub telling_tables
{
	my ($server) = @_;
	my $script = $server->sql(<<~'SQL');
		SELECT format('SELECT DISTINCT %L FROM %1$s t WHERE t::text ~ ''secret'';', oid::regclass) FROM pg_class
		WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text IN ('hr', 'dlt_internal') ORDER BY oid
		SQL

	return $server->sql("SET ROLE backup; $script");
}

sub restore
{
	my ($database, @options) = @_;

	$copy->use_new_database($database);
	return run_log([ 'pg_restore', '--dbname=' . $copy->connstr($database), @options, $dump ]);
}

sub owners
{
	my ($server) = @_;

	return $server->sql('SELECT owner, (SELECT role FROM dlt.updates ORDER BY update_id LIMIT 1) FROM dlt.pipelines');
}

subtest 'with no policy in the database' => sub {
	command_ok(\@dump, 'a member of pg_read_all_data can dump');
	like(telling_tables($node), qr/quarantine.*log_.*parted_secret.*state_/s, 'and read every copy of a row');
	$node->fails("SET ROLE backup; DELETE FROM $_", qr/ERROR:  42501/, "but not write $_")
	  for 'dlt_internal.flow', $node->logs;
};

subtest 'with policies' => sub {
	$node->sql("SET ROLE etl; ALTER TABLE hr.$_ ENABLE ROW LEVEL SECURITY") for qw(pay parted);
	is(telling_tables($node), '', 'no copy can be read');
	$node->sql('ALTER ROLE backup BYPASSRLS; ALTER ROLE etl RENAME TO loader');
	command_ok(\@dump, 'a dump needs only what the policies themselves call for');
};

subtest 'where the role is missing' => sub {
	$copy->sql('CREATE ROLE backup IN ROLE pg_read_all_data; CREATE ROLE etl');
	ok(restore('missing', '--no-owner'), 'it restores');
	is(owners($copy), $copy->sql('SELECT current_user') . '|', 'the pipeline goes with its tables');
	is($copy->sql('SET ROLE etl; SELECT count(*) FROM dlt.event_log'), 0, 'a role of its former name sees nothing');
	is($copy->run_update(q{'hr'}), 'completed', 'it runs');
	$copy->holds('hr.parted', q{VALUES (1, 'secret'), (2, 'secret')}, 'and takes in what was waiting');
};

subtest 'where the role has another OID' => sub {
	$copy->sql('CREATE ROLE loader');
	ok(restore('present', '--jobs=2'), 'it restores');
	is(owners($copy), 'loader|loader', 'the role has its pipeline and its updates');
	is(telling_tables($copy), '', 'no copy can be read');
};

subtest 'where there are default privileges' => sub {
	my $database = $copy->database;

	$copy->use_new_database('generous');
	$copy->sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON $_ TO etl") for qw(TABLES SEQUENCES);
	command_ok([ 'pg_restore', '--dbname=' . $copy->connstr('generous'), $dump ], 'it restores');
	is($copy->sql(<<~'SQL'), '', 'they reach nothing internal');
		SELECT relname FROM pg_class, aclexplode(relacl)
		WHERE relnamespace = 'dlt_internal'::regnamespace AND grantee = 'etl'::regrole
		SQL
	$copy->use_database($database);
	$copy->sql('DROP DATABASE generous WITH (FORCE)');
};

subtest 'a schedule' => sub {
	my $last = 'SELECT role, state, error FROM dlt.updates WHERE finished_at IS NOT NULL ORDER BY update_id DESC LIMIT 1';

	$copy->sql(<<~'SQL');
		SELECT FROM dlt.create_pipeline('hr', schedule => '1 second');
		REASSIGN OWNED BY loader TO etl;
		DROP ROLE loader;
		SQL
	$copy->wait_until('it runs as the heir', sub { $copy->sql($last) eq 'etl|completed|' });
	$copy->holds('hr.parted', q{VALUES (1, 'secret'), (2, 'secret')}, 'goes on after REASSIGN OWNED');

	$copy->sql('ALTER TABLE hr.parted OWNER TO CURRENT_USER; ALTER TABLE hr.total OWNER TO CURRENT_USER');
	$copy->wait_until('it has nothing to run', sub { $copy->sql($last) =~ /owns no dataset/ });
	like($copy->sql($last), qr/^etl\|failed/, 'fails once its role has none of the datasets');
};

done_testing();
