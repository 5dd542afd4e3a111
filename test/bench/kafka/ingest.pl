# The day's store-specific messages into one table, against a Python consumer that uses COPY and
# stores its offsets in the same transaction.  Each side starts on a new connection.  The same
# rows are then read as Avro, and as Protobuf against our own JSON.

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
my $PROTOBUF_SCHEMA = <<~'PROTO';
	syntax = "proto3";
	import "confluent/type/decimal.proto";
	import "google/type/date.proto";
	message Master {
	  int32 store_id = 1; int32 product_id = 2; confluent.type.Decimal price = 3; int32 quantity = 4;
	  google.type.Date valid_from = 5; bool is_active = 6; string description = 7;
	}
	PROTO
my @AVRO_TOPICS = map { "avro_$_" } @SPECIFIC;

my $db = Bench::Session->new;
my $day = Bench::Day->new;
my $registry = Dlt::Registry->launch;
my $query = 'SELECT * FROM ' . stream(\@SPECIFIC);

# Fill topics with the same rows in a format of the registry's, and return the query that reads them.
sub produce_as
{
	my ($format, $schema) = @_;
	my @topics = map { "${format}_$_" } @SPECIFIC;
	my $id = $registry->register("$topics[0]-value", $schema, type => uc $format);

	$day->kafka->create_topic(\@topics, partitions => 3);
	for my $master (@SPECIFIC)
	{
		$day->client(
			'produce',
			topic => "${format}_$master",
			query => 'SELECT key, value FROM (' . Bench::Day::messages($master) . ') m',
			form => $format,
			schema => $schema,
			schema_id => $id);
	}
	return sprintf q{SELECT * FROM STREAM read_kafka(server => 'kafka', topics => '%s', format => '%s')}, join(',', @topics), $format;
}

$day->produce(\@SPECIFIC);
my $avro_query = produce_as('avro', $AVRO_SCHEMA);
my $protobuf_query = produce_as('protobuf', $PROTOBUF_SCHEMA);

$day->create_server($db);
$db->query(<<~"SQL");
	ALTER SERVER kafka OPTIONS (ADD "schema.registry.url" '@{[ $registry->url ]}');
	SET synchronous_commit = off;
	SELECT dlt.create_streaming_table('ours.plain', \$\$$query\$\$);
	SELECT dlt.create_streaming_table('ours.by_store', \$\$$query\$\$, partition_by => 'store_id');
	SELECT dlt.create_streaming_table('ours.avro', \$\$$avro_query\$\$);
	SELECT dlt.create_streaming_table('ours.protobuf', \$\$$protobuf_query\$\$);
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

sub must_have_masters
{
	my ($table) = @_;

	return must_equal(
		$db, $table,
		"SELECT store_id, product_id, price, quantity, valid_from, is_active, description FROM $table",
		join ' UNION ALL ', map { master_rows($_) } @SPECIFIC);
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
	must_have_masters("ours.$table");
	report($label, samples => $ms->{ours}, baseline => $ms->{peer}, unit => 'ms', times_faster => $target);
}

heading("$MESSAGES messages from Kafka, against the same rows as JSON");
my $times = interleave(protobuf => sub { ours_ms('ours.protobuf') }, json => sub { ours_ms('ours.plain') });

must_have_masters('ours.protobuf');
report('Protobuf to a plain table', samples => $times->{protobuf}, baseline => $times->{json}, unit => 'ms', times_faster => 1);
