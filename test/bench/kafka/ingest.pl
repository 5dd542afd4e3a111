# The day's store-specific messages into one table, against a Python consumer that uses COPY and
# stores its offsets in the same transaction.  Each side starts on a new connection.  The same
# rows are then read as Avro.

use strict;
use warnings FATAL => 'all';

use Bench qw(interleave elapsed_ms);
use Bench::Day qw(@SPECIFIC $STORES $MESSAGES master_rows stream must_equal);
use Bench::Report qw(heading report);
use Bench::Session;
use Dlt::Registry;

my $AVRO_SCHEMA = <<~'JSON';
	{"type": "record", "name": "Master", "fields": [
	  {"name": "store_id", "type": "int"}, {"name": "product_id", "type": "int"},
	  {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}},
	  {"name": "quantity", "type": "int"}, {"name": "valid_from", "type": {"type": "int", "logicalType": "date"}},
	  {"name": "is_active", "type": "boolean"}, {"name": "description", "type": "string"}]}
	JSON
my @AVRO_TOPICS = map { "avro_$_" } @SPECIFIC;

my $db = Bench::Session->new;
my $day = Bench::Day->new;
my $registry = Dlt::Registry->launch;
my $schema_id = $registry->register("$AVRO_TOPICS[0]-value", $AVRO_SCHEMA);
my $query = 'SELECT * FROM ' . stream(\@SPECIFIC);
my $avro_query = sprintf q{SELECT * FROM STREAM read_kafka(server => 'kafka', topics => '%s', format => 'avro')},
  join ',', @AVRO_TOPICS;

$day->produce(\@SPECIFIC);
$day->kafka->create_topic(\@AVRO_TOPICS, partitions => 3);
for my $master (@SPECIFIC)
{
	$day->client(
		'produce',
		topic => "avro_$master",
		query => 'SELECT key, value FROM (' . Bench::Day::messages($master) . ') m',
		schema => $AVRO_SCHEMA,
		schema_id => $schema_id);
}
$day->create_server($db);
$db->query(<<~"SQL");
	ALTER SERVER kafka OPTIONS (ADD "schema.registry.url" '@{[ $registry->url ]}');
	SET synchronous_commit = off;
	SELECT dlt.create_streaming_table('ours.plain', \$\$$query\$\$);
	SELECT dlt.create_streaming_table('ours.by_store', \$\$$query\$\$, partition_by => 'store_id');
	SELECT dlt.create_streaming_table('ours.avro', \$\$$avro_query\$\$);
	SELECT FROM dlt.refresh('ours.by_store');

	CREATE SCHEMA peer;
	CREATE TABLE offsets (topic text, partition int, position bigint, PRIMARY KEY (topic, partition));
	CREATE TABLE peer.plain (LIKE ours.plain);
	CREATE TABLE peer.avro (LIKE ours.avro);
	CREATE TABLE peer.by_store (LIKE ours.plain) PARTITION BY LIST (store_id);
	SELECT format('CREATE TABLE peer.store_%s PARTITION OF peer.by_store FOR VALUES IN (%1\$s)', i)
	FROM generate_series(1, $STORES) i \\gexec
	SQL

# One partition at a time, to stay within the lock table.
sub empty
{
	my ($table) = @_;

	$db->query(<<~"SQL");
		SELECT 'TRUNCATE ' || coalesce(relid, '$table') FROM (SELECT) one
		LEFT JOIN pg_partition_tree('$table') ON isleaf \\gexec
		CHECKPOINT
		SQL
	return;
}

sub ours_ms
{
	my ($table) = @_;
	my $session = Bench::Session->new;

	$db->query("SELECT dlt.seek('$table', 'earliest')");
	empty($table);
	return elapsed_ms(sub { $session->refresh($table, 'append') });
}

sub peer_ms
{
	my ($table, %source) = @_;

	$db->query('TRUNCATE offsets');
	empty($table);
	return $day->client('ingest', topics => \@SPECIFIC, table => $table, %source);
}

heading("$MESSAGES messages from Kafka, against a Python consumer that uses COPY");
for (
	[ 'plain', 'JSON to a plain table', 3 ],
	[ 'by_store', "JSON to $STORES existing partitions", 2.5 ],
	[ 'avro', 'Avro to a plain table', 3, topics => \@AVRO_TOPICS, schema => $AVRO_SCHEMA ])
{
	my ($table, $label, $target, %source) = @$_;
	my $ms = interleave(ours => sub { ours_ms("ours.$table") }, peer => sub { peer_ms("peer.$table", %source) });

	must_equal($db, "ours.$table", "TABLE ours.$table", "TABLE peer.$table");
	must_equal(
		$db, "ours.$table",
		"SELECT store_id, product_id, price, quantity, valid_from, is_active, description FROM ours.$table",
		join ' UNION ALL ', map { master_rows($_) } @SPECIFIC);
	report($label, samples => $ms->{ours}, baseline => $ms->{peer}, unit => 'ms', times_faster => $target);
}
