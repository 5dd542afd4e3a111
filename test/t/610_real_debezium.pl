# Real Debezium replicates a table of every common type, as JSON with and without schemas and as Avro
# through a real registry.  Writers run through its snapshot, a crash of Kafka Connect, added
# partitions, an incremental snapshot and a truncate.  After each, every replica equals the table.
use strict;
use warnings;

use Dlt::Debezium;
use Dlt::Kafka;
use Dlt::Node;
use Dlt::OutsideServer qw(free_port);
use Dlt::Sql qw(literal);
use IPC::Run;
use List::Util qw(min pairs sum);
use Test::More;

my $seed = $ENV{DLT_SEED} || 1;
my @forms = qw(json schemas avro);
my @instants = ('1970-01-01 00:00:01', '1969-12-31 23:59:59.999', '2999-12-31', '1500-02-03 04:05:06', 'infinity', '-infinity');

# Each type, and the values that its column takes.
my @samples = pairs(
	boolean => [qw(t f)],
	smallint => [ 0, -32_768 ],
	integer => [ 7, 2_147_483_647 ],
	bigint => [ -1, '9223372036854775807' ],
	real => [qw(0.1 -3.4e38 NaN)],
	'double precision' => [qw(0.1 1e-300 Infinity)],
	'numeric(12,2)' => [qw(0 -12.5 1234567890.12 1400.24)],
	numeric => [qw(1.5 -0.000001 123456789012345678901234567890)],
	money => [qw(12.34 -0.05)],
	text => [ '', 'año "€" \\', '1234' ],
	'varchar(20)' => [ ' a ', 'null' ],
	'char(5)' => [qw(ab abcde)],
	bytea => [qw(\x \x00ff10)],
	date => [ qw(1970-01-02 2999-12-31 0001-01-01), '0044-03-15 BC' ],
	'time(3)' => [qw(00:00:01 23:59:59.999)],
	'time(6)' => [qw(00:00:01 23:59:59.999999)],
	timetz => ['10:00:00.5+00'],
	'timestamp(3)' => \@instants,
	'timestamp(6)' => [ @instants, '2026-03-25 10:00:00.123456' ],
	timestamptz => [ @instants, '2026-03-25 10:00:00.123456+05:30' ],
	interval => [ '1 year 2 months 3 days 04:05:06.7', '-1 day', '00:00:00.000001' ],
	uuid => ['00c31f52-0000-4000-8000-000000000001'],
	json => [ '{"b": 1,  "a": [null]}', '"text"' ],
	jsonb => [ '{"a": {"b": 1.50}}', '7', '[]' ],
	inet => [qw(192.0.2.1 2001:db8::1/64)],
	cidr => ['192.0.2.0/24'],
	macaddr => ['08:00:2b:01:02:03'],
	'bit(1)' => [ 0, 1 ],
	'bit(12)' => [qw(000000000101 100000000000)],
	varbit => [qw(101 1000000001)],
	point => ['(1.5,-2)'],
	hstore => [ '', 'a=>1, "b c"=>NULL' ],
	mood => [qw(sad glad)],
	int4range => [ '[1,5)', 'empty' ],
	daterange => ['[2026-01-01,)'],
	tstzrange => ['["2026-01-01 10:00+00","2026-01-02 10:00+00")'],
	'integer[]' => [ '{}', '{1,NULL,3}' ],
	'text[]' => ['{a,"b,c",NULL}'],
	'uuid[]' => ['{00c31f52-0000-4000-8000-000000000001}'],
	'numeric(6,2)[]' => ['{1.50,-2.25}'],
	'date[]' => ['{2026-03-25,1969-01-01}']);
my @typed = map { { name => 'v_' . $_->key =~ s/\[\]/s/r =~ s/\W+/_/gr, type => $_->key, values => $_->value } } @samples;
my $columns = join ', ', 'id integer, n integer, note text, big text, big_bytes bytea, big_json jsonb',
  map { "$_->{name} $_->{type}" } @typed;

my $kafka = Dlt::Kafka->spawn(settings => ['auto.create.topics.enable=true']);
my $node = Dlt::Node->new('main', port => free_port())->prepare([], 'wal_level = logical', 'max_wal_senders = 10', "listen_addresses = '127.0.0.1'");
my $debezium = Dlt::Debezium->new($kafka, $node);

sub random_value
{
	my ($column) = @_;

	return sprintf 'pick(ARRAY[NULL, %s])::%s', join(', ', map { literal($_) } @{ $column->{values} }), $column->{type};
}

# A writer has the ids whose remainder by 2 is its number, so the two never wait for each other.
# Their transactions overlap, and each touches few rows, so that a lost change is seldom covered up.
sub create_source
{
	my $names = join ', ', map { $_->{name} } @typed;
	my $values = join ', ', map { random_value($_) } @typed;

	return $node->sql(<<~"SQL");
		CREATE EXTENSION dlt;
		CREATE EXTENSION hstore;
		CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE TABLE things ($columns, PRIMARY KEY (id));
		ALTER TABLE things ALTER note SET DEFAULT 'none', ALTER big SET STORAGE EXTERNAL,
		    ALTER big_bytes SET STORAGE EXTERNAL, ALTER big_json SET STORAGE EXTERNAL;
		CREATE TABLE signals (id varchar(42) PRIMARY KEY, type varchar(32), data varchar(2048));
		CREATE TABLE places (id integer PRIMARY KEY DEFERRABLE, n integer);
		ALTER TABLE places REPLICA IDENTITY FULL;
		INSERT INTO places SELECT g, g / 3 FROM generate_series(1, 20) g;
		CREATE TABLE orders (must_stop boolean);
		CREATE SEQUENCE ids START 2 INCREMENT 2;

		CREATE FUNCTION pick(choices text[]) RETURNS text
		    RETURN choices[1 + floor(random() * cardinality(choices))];
		CREATE FUNCTION sometimes_large() RETURNS text
		    RETURN repeat(md5(random()::text), pick('{1,1,100}')::integer);
		CREATE FUNCTION add_thing(writer integer) RETURNS void LANGUAGE sql AS \$f\$
		    INSERT INTO things VALUES (nextval('ids') + writer, 0, pick('{NULL,some}'), sometimes_large(),
		                               sometimes_large()::bytea, jsonb_build_array(sometimes_large()), $values)\$f\$;
		CREATE PROCEDURE write_until_stopped(writer integer) LANGUAGE plpgsql AS \$f\$
		DECLARE
		    chosen integer;
		BEGIN
		    WHILE NOT EXISTS (SELECT FROM orders) LOOP
		        FOR step IN 1..2 LOOP
		            SELECT id INTO chosen FROM things WHERE id % 2 = writer ORDER BY random() LIMIT 1;
		            CASE pick('{count,count,values,large,key,delete,insert,insert}')
		            WHEN 'count' THEN UPDATE things SET n = n + 1 WHERE id = chosen;
		            WHEN 'values' THEN UPDATE things SET ($names) = ($values) WHERE id = chosen;
		            WHEN 'large' THEN UPDATE things SET big = sometimes_large() WHERE id = chosen;
		            WHEN 'key' THEN UPDATE things SET id = nextval('ids') + writer WHERE id = chosen;
		            WHEN 'delete' THEN DELETE FROM things WHERE id = chosen;
		            ELSE PERFORM add_thing(writer);
		            END CASE;
		            PERFORM pg_sleep(random() / 5);
		        END LOOP;
		        COMMIT;
		    END LOOP;
		END \$f\$;

		SELECT setseed(1.0 / $seed);
		SELECT count(add_thing(g % 2)) FROM generate_series(1, 200) g;
		SQL
}

# The connectors have the settings that the manual asks for, and a table for signals.
sub add_connectors
{
	for my $form (@forms)
	{
		$debezium->add_connector(
			$form, $form,
			'table.include.list' => 'public.things,public.places,public.signals',
			'signal.data.collection' => 'public.signals',
			'skipped.operations' => 'none',
			'interval.handling.mode' => 'string',
			'value.converter.replace.null.with.default' => 'false');
	}
	return;
}

# Each form gives a replica by the short call, and one of some rows and columns under other names.
sub define_replicas
{
	my %options = (json => "format => 'json', decimal_encoding => 'base64'", schemas => "format => 'json'", avro => "format => 'avro'");

	$kafka->create_server($node, 'broker', 'schema.registry.url' => $debezium->registry_url);
	for my $form (@forms)
	{
		my $stream = "STREAM read_kafka(server => 'broker', topics => '$form.public.things', envelope => 'debezium',"
		  . " $options{$form}, schema => '$columns')";

		$node->sql(<<~"SQL");
			SELECT dlt.apply_changes('replica.${form}_all', \$\$$stream\$\$, keys => '{id}');
			SELECT dlt.apply_changes('replica.${form}_some', keys => '{code}',
			    source => \$\$SELECT id AS code, n, big AS body FROM $stream WHERE id % 3 > 0\$\$);
			SELECT dlt.apply_changes('replica.${form}_places', keys => '{id}', source => \$\$STREAM read_kafka(server => 'broker',
			    topics => '$form.public.places', envelope => 'debezium', $options{$form}, schema => 'id integer, n integer')\$\$);
			SQL
	}
	return;
}

# A query with a row for each value of another, so that a difference names its column.
sub cells
{
	my ($rows, @names) = @_;
	my $values = join ', ', map { "('$_', r.$_\::text)" } @names;

	return "SELECT r.id, name, left(value, 40), md5(value) FROM ($rows) r (id, n), LATERAL (VALUES $values) v (name, value)";
}

sub check_replicas
{
	my ($when) = @_;
	my @names = (qw(n big big_bytes big_json), map { $_->{name} } @typed);

	for my $form (@forms)
	{
		# Apicurio's converter has no setting that stops it from sending a default in place of NULL.
		my @compared = (@names, $form eq 'avro' ? () : 'note');

		$node->holds(
			'(' . cells("TABLE replica.${form}_all", @compared) . ')',
			cells('TABLE things', @compared),
			"$when: the replica by $form equals the table");
		$node->holds(
			"(SELECT code, n, md5(body) FROM replica.${form}_some)",
			'SELECT id, n, md5(big) FROM things WHERE id % 3 > 0',
			"$when: so does the one with a filter and other names");
		$node->holds("replica.${form}_places", 'TABLE places', "$when: and the one with a deferrable key");
	}
	return;
}

# Do something while the writers run.  Then wait for the replicas to catch up, and compare them.
sub with_writers
{
	my ($name, $action) = @_;
	my @writers = map {
		IPC::Run::start([
			qw(psql --no-psqlrc --quiet --output=/dev/null), $node->connstr($node->database),
			'--command=SELECT setseed(' . rand() . ')', "--command=CALL write_until_stopped($_)"
		])
	} 0, 1;

	$action->();
	$node->sql('INSERT INTO orders VALUES (true)');
	ok(!grep({ !$_->finish } @writers), "$name: the writers have had no error");
	$node->sql('DELETE FROM orders');
	wait_for_connectors();
	$node->refresh('replica');
	return check_replicas($name);
}

# A connector confirms a position to its slot once the broker has everything before it.  The table of
# signals gives it later changes to confirm.
sub wait_for_connectors
{
	my $position = $node->sql('SELECT pg_current_wal_lsn()');

	return $node->wait_until(
		'the connectors have caught up',
		sub {
			$debezium->must_be_running;
			$node->sql(q{INSERT INTO signals VALUES (gen_random_uuid(), 'log', '{"message": "tick"}')});
			$node->sql("SELECT count(*) FROM pg_replication_slots WHERE confirmed_flush_lsn > '$position'") == @forms;
		});
}

sub fewest_messages
{
	return min(map { sum(map { $_->{end} } $kafka->offsets("$_.public.things")) } @forms);
}

sub wait_for_messages
{
	my ($count) = @_;
	my $wanted = fewest_messages() + $count;

	return $node->wait_until("each topic has $count more messages", sub { $debezium->must_be_running; fewest_messages() >= $wanted });
}

srand $seed;
$node->start;
create_source();
add_connectors();
$kafka->wait_until_ready;
$kafka->create_topic([ map { ("$_.public.things", "$_.public.places") } @forms ]);

with_writers('the snapshot', sub { $debezium->start; define_replicas(); wait_for_messages(220) });

with_writers(
	'a crash of Kafka Connect, and added partitions',
	sub {
		wait_for_messages(20);
		$node->refresh('replica');
		$node->sql('UPDATE places SET id = id + 1; UPDATE places SET id = 12 - id WHERE id IN (2, 10)');
		$debezium->crash;
		$debezium->start;
		wait_for_messages(30);
		$kafka->add_partitions("$_.public.things", 3) for @forms;
		$kafka->add_partitions("$_.public.places", 3) for @forms;
		wait_for_messages(50);
		$node->sql('UPDATE places SET id = id + 2');
	});

with_writers(
	'an incremental snapshot',
	sub {
		$node->sql(q{INSERT INTO signals VALUES ('again', 'execute-snapshot', '{"data-collections": ["public.things"]}')});
		wait_for_messages(200);
	});

with_writers(
	'a truncate',
	sub {
		$node->sql('TRUNCATE things; SELECT count(add_thing(g % 2)) FROM generate_series(1, 20) g');
		wait_for_messages(20);
	});

is($node->sql('SELECT DISTINCT dataset, reasons FROM dlt.quarantine'), '', 'no message was set aside');

$node->sql(q{SELECT FROM dlt.refresh('replica', full_refresh => true)});
check_replicas('read again from the start');

for my $form (qw(schemas avro))
{
	my $format = $form eq 'avro' ? 'avro' : 'json';

	$node->sql(<<~"SQL");
		SELECT dlt.apply_changes('inferred.$form', keys => '{id}', source => \$\$STREAM read_kafka(server => 'broker',
		    topics => '$form.public.things', envelope => 'debezium', format => '$format')\$\$);
		SELECT dlt.refresh('inferred.$form')
		SQL
	$node->holds("(SELECT id, n, md5(big) FROM inferred.$form)", 'SELECT id, n, md5(big) FROM things', "$form without declared columns");
}
is($node->sql('SELECT DISTINCT dataset, reasons FROM dlt.quarantine'), '', 'every value fits the type that was inferred for it');

done_testing();
