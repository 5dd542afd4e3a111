# Rights where workers, a broker or the install script take part.  See also sql/rights_sweep.sql.
use strict;
use warnings;

use Dlt::Ingest qw(stream numbered);
use Dlt::Kafka;
use Dlt::Sql qw(define_stream);
use Dlt::Volume qw(read_files);
use PostgreSQL::Test::Utils;
use Test::More;

my $kafka = Dlt::Kafka->spawn;
my $node = Dlt::Ingest->launch_preloaded('rights');
my $denied = qr/ERROR:  42501/;

$node->sql('CREATE ROLE etl; CREATE ROLE heir; CREATE ROLE viewer; CREATE ROLE outsider');

sub as
{
	my ($role, $script) = @_;

	return $node->sql("SET ROLE $role; $script");
}

subtest 'installing' => sub {
	$node->use_new_database('installing');
	$node->sql('CREATE SCHEMA dlt AUTHORIZATION outsider');
	$node->fails('CREATE EXTENSION dlt', $denied, "not into another role's schema");
	as('outsider', 'CREATE FUNCTION dlt.refresh(text) RETURNS int RETURN 1');
	$node->sql('ALTER SCHEMA dlt OWNER TO CURRENT_USER; GRANT CREATE ON SCHEMA dlt TO outsider');
	$node->fails('CREATE EXTENSION dlt', $denied, "nor beside another role's function");

	is($node->sql(<<~'SQL'), '"$user", public', "the caller's path is kept");
		DROP FUNCTION dlt.refresh;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO outsider WITH GRANT OPTION;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO outsider;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO outsider;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC;
		BEGIN;
		CREATE EXTENSION dlt;
		SHOW search_path;
		COMMIT;
		CREATE TABLE t AS SELECT 1 AS id;
		SELECT FROM dlt.apply_changes('keyed', 't', '{id}', 'id');
		SQL
	is(as('outsider', <<~'SQL'), '', 'default privileges give nothing away');
		SELECT oid::regclass FROM pg_class
		WHERE relkind IN ('r', 'v', 'S') AND relnamespace::regnamespace::text IN ('dlt', 'dlt_internal')
		  AND (has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER')
		       OR has_table_privilege(oid, 'SELECT') <> (relnamespace = 'dlt'::regnamespace));
		SELECT oid::regproc FROM pg_proc
		WHERE pronamespace = 'dlt_internal'::regnamespace AND prorettype::regtype::text ~ 'trigger'
		  AND has_function_privilege(oid, 'EXECUTE') <> (proname = 'guard');
		SELECT name FROM unnest('{dlt,dlt_internal}'::text[]) name WHERE has_schema_privilege(name, 'CREATE');
		SQL
	$node->use_database('postgres');
};

my $volume = Dlt::Volume->new($node);

$kafka->wait_until_ready;
$kafka->create_topic('numbers');
$kafka->produce('numbers', numbered(0, 1 .. 3), 'no JSON');
$kafka->create_server($node, 'kafka');
$volume->put('1.csv', "id\n1\n");
$node->create_gate;
$node->sql(<<~'SQL');
	CREATE SCHEMA p AUTHORIZATION etl;
	GRANT USAGE ON SCHEMA p TO PUBLIC;
	GRANT SELECT ON gate TO PUBLIC;
	GRANT USAGE ON FOREIGN SERVER kafka, landing TO etl;
	CREATE USER MAPPING FOR etl SERVER kafka OPTIONS ("sasl.username" 'etl', "sasl.password" 'etl-secret');
	CREATE TABLE source (id int PRIMARY KEY);
	INSERT INTO source VALUES (1);
	GRANT SELECT, TRIGGER ON source TO etl;
	SQL

# The owner's code is in every place that a refresh runs code from, and fails as any other role.
as('etl', <<~'SQL');
	CREATE FUNCTION p.as_owner(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
	    IF current_user <> 'etl' THEN RAISE 'ran as %', current_user; END IF;
	    RETURN true;
	END $$;
	CREATE FUNCTION p.fired() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM p.as_owner(1); RETURN NULL; END';
	CREATE DOMAIN p.checked AS int CHECK (p.as_owner(VALUE));
	SQL
as( 'etl',
	define_stream('p.messages', 'SELECT id::p.checked FROM ' . stream('numbers'))
	  . define_stream('p.files', 'SELECT id::p.checked FROM STREAM ' . read_files('*.csv', schema => 'id int'))
	  . <<~'SQL');
	SELECT FROM dlt.create_streaming_table('p.gated', 'SELECT id::p.checked FROM STREAM(source) WHERE gate()',
	                                       partition_by => 'id');
	SELECT FROM dlt.expect_or_quarantine('p.gated', 'small', 'p.as_owner(id) AND id < 100');
	SELECT FROM dlt.apply_changes('p.keyed', 'p.messages', '{id}', 'id', stored_as_scd_type => 2);
	SELECT FROM dlt.create_materialized_view('p.counts', 'SELECT id, p.as_owner(id), count(*) FROM p.messages GROUP BY 1');
	CREATE INDEX ON p.counts (p.as_owner(id));
	CREATE TRIGGER fired AFTER INSERT ON p.files FOR EACH ROW EXECUTE FUNCTION p.fired();
	SELECT FROM dlt.create_demux('p.feed', 'SELECT 1::p.checked');
	SELECT FROM dlt.add_route('p.feed', 'p.counts', '{id}', shared => true);
	SELECT FROM dlt.create_kafka_sink('p.sink', 'p.feed', 'kafka', 'store.{store}');
	SELECT FROM dlt.create_pipeline('p', development => true);
	GRANT SELECT ON ALL TABLES IN SCHEMA p TO viewer;
	SQL

subtest 'an update under way' => sub {
	$node->set_gate('closed');
	my $update = as('etl', q{SELECT dlt.start('p')});
	my $gated = q{SELECT count(*) FROM dlt.progress WHERE dataset = 'p.gated'};

	$node->wait_until('the gate is reached', sub { as('etl', $gated) == 1 });
	is(as('viewer', $gated), 1, "a reader sees its dataset's progress");
	is(as('outsider', "SELECT count(*) FROM $_"), 0, "an outsider sees no $_")
	  for qw(dlt.progress dlt_internal.jobs() dlt.updates dlt.pipelines dlt.event_log);
	is(as('outsider', q{SELECT count(*) FROM pg_stat_activity WHERE query ~ '^refresh of'}), 0, 'nor its activity');
	for my $role (qw(outsider viewer))
	{
		$node->fails("SET ROLE $role; SELECT dlt.$_('p')", $denied, "$role cannot $_") for qw(start stop drop_pipeline);
		$node->fails("SET ROLE $role; SELECT dlt.wait($update)", qr/ERROR:  42704/, "$role cannot wait");
	}
	$node->set_gate('open');
	is($node->outcome($update), 'completed', "it completes, running the owner's code as the owner");
	is(as($_->[0], 'SELECT count(*) FROM dlt.kafka_offsets; SELECT count(*) FROM dlt.quarantine'),
		"$_->[1]\n$_->[1]", "the offsets and messages that $_->[0] sees")
	  for [ etl => 1 ], [ viewer => 0 ], [ outsider => 0 ];
};

subtest "a superuser's calls" => sub {
	$node->sql('INSERT INTO source VALUES (2), (100)');
	$kafka->produce('numbers', numbered(0, 4));
	unlike(($node->attempt("SELECT FROM dlt.$_"))[2], qr/ERROR|ran as/, $_)
	  for q{refresh('p')}, q{verify('p')}, q{replay('p.gated')}, q{replay('p.messages')}, q{explain('p.counts')},
	  q{purge('p.keyed', 'true')}, q{refresh('p', full_refresh => true)}, q{seek('p.messages', 'latest')}, q{reset('p')},
	  q{refresh('p')};
};

subtest 'a deferred trigger' => sub {
	as('etl', <<~'SQL');
		CREATE CONSTRAINT TRIGGER deferred AFTER INSERT ON p.files INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION p.fired()
		SQL
	$volume->put('2.csv', "id\n2\n");
	$node->run_update(q{'p', 'p.files'});
	is($node->sql(q{SELECT count(*) FROM dlt.event_log WHERE message ~ 'ran as'}), 0, "does not run as the worker's role");
	as('etl', 'DROP TRIGGER deferred ON p.files');
};

subtest 'a running pipeline' => sub {
	as('etl', q{SELECT FROM dlt.create_pipeline('p', mode => 'continuous', development => false); SELECT dlt.start('p')});
	$node->comes_to_hold('p.files', 'VALUES (1), (2)', 'runs');

	$node->sql('REVOKE SELECT ON source FROM etl; REVOKE USAGE ON FOREIGN SERVER landing FROM etl');
	$node->sql('INSERT INTO source VALUES (3)');
	$volume->put('3.csv', "id\n3\n");
	$node->wait_for_failure($_, 'permission denied') for qw(p.gated p.files);
	is($node->ids($_), '1 2', "$_ takes nothing in once its right is revoked") for qw(p.gated p.files);
	is(as('viewer', q{SELECT state, last_error FROM dlt.datasets WHERE dataset = 'p.gated'}),
		'failed|', 'a reader sees that, and not why');

	$node->sql('ALTER TABLE p.messages OWNER TO heir; GRANT SELECT ON p.messages TO etl');
	$node->fails(q{SET ROLE heir; SELECT dlt.refresh('p.messages')}, $denied, "a new owner does not get the old one's server");
	$kafka->produce('numbers', numbered(0, 5));
	$node->sql('GRANT SELECT ON source TO etl');
	$node->comes_to_hold('p.gated', 'VALUES (1), (2), (3)', 'a right that is granted again takes effect');
	is($node->ids('p.messages'), '1 2 3 4', "the old owner's update leaves the dataset alone");
	$node->stop_pipeline('p');
};

subtest 'secrets' => sub {
	my $everything = $node->sql(<<~'SQL');
		SELECT format('TABLE %s;', oid::regclass) FROM pg_class
		WHERE (relnamespace::regnamespace::text, relkind) IN (('dlt', 'v'), ('dlt_internal', 'r'))
		SQL

	unlike($node->sql($everything . q{SELECT dlt.explain('p.sink'), dlt.graph()}), qr/etl-secret/, 'none in views or tables');
	unlike(slurp_file($node->logfile), qr/etl-secret/, 'none in the log');
};

done_testing();
