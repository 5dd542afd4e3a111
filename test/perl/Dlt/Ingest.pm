# A test server that reads numbered JSON messages through the foreign server "kafka".
package Dlt::Ingest;

use strict;
use warnings;

use parent 'Dlt::Pipelines';

use Dlt::Sql qw(literal);
use Exporter qw(import);
use JSON::PP;
use Test::More;

our @EXPORT_OK = qw(stream numbered rows event $NUMBERED);

# A template for Dlt::Kafka's produce_series and start_load.
our $NUMBERED = '{"id": #}';

# Messages with these ids, for a partition.
sub numbered
{
	my ($partition, @ids) = @_;

	return map { { partition => $partition, value => qq({"id": $_}) } } @ids;
}

# What follows FROM to read topics.  A reference to a string is SQL; undef leaves an option out.
sub stream
{
	my ($topics, %given) = @_;
	my %options = (server => 'kafka', topics => $topics, format => 'json', schema => 'id int', %given);
	my @arguments = map { "$_ => " . (ref $options{$_} ? ${ $options{$_} } : literal($options{$_})) }
	  grep { defined $options{$_} } sort keys %options;

	return 'STREAM read_kafka(' . join(', ', @arguments) . ')';
}

# Define a streaming table of all the columns of a stream.
sub ingest
{
	my ($self, $table, @stream) = @_;

	return $self->sql(sprintf 'SELECT FROM dlt.create_streaming_table(%s, %s)',
		literal($table), literal('SELECT * FROM ' . stream(@stream)));
}

# A message for each id, which the producer places as Java's does.  With no v, they are tombstones.
sub rows
{
	my ($v, $ids, %more) = @_;

	return map { { key => qq({"id":$_}), value => defined $v ? qq({"id": $_, "v": "$v"}) : undef, %more } } @$ids;
}

# A change event of Debezium's.
sub event
{
	my ($op, $id, $v, %source) = @_;
	my $row = { id => $id, v => $v };

	return {
		key => defined $id ? qq({"id":$id}) : undef,
		value => JSON::PP->new->canonical->encode({ op => $op, before => $row, after => $row, source => { ts_ms => 1, %source } })
	};
}

# Define a target of apply_changes in the stream's own order.  The option type is its SCD type.
sub replicate
{
	my ($self, $table, $topic, %options) = @_;
	my $type = delete $options{type} // 1;
	my $from = literal(stream($topic, schema => 'id int, v text', %options));

	return $self->sql("SELECT dlt.apply_changes('$table', $from, keys => '{id}', stored_as_scd_type => $type)");
}

# Refresh a table, and return an expression for each of its rows.
sub listed
{
	my ($self, $table, $expression, $order) = @_;

	$self->refresh($table);
	return $self->sql("SELECT string_agg(($expression)::text, ' ' ORDER BY $order) FROM $table");
}

sub ids
{
	my ($self, $table) = @_;

	return $self->sql("SELECT string_agg(id::text, ' ' ORDER BY id) FROM $table");
}

# Assert that a refresh leaves a table with these ids, each once.
sub refreshes_to
{
	my ($self, $table, $ids, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$self->refresh($table);
	return is($self->ids($table), "@$ids", $name);
}

# Assert that a table comes to hold the ids from 1 to $count, each once.
sub comes_to_count
{
	my ($self, $table, $count, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$self->wait_until($name, "SELECT count(*) >= $count FROM $table");
	return $self->holds("(SELECT id FROM $table)", "SELECT generate_series(1, $count)", $name);
}

# An expression on dlt.kafka_offsets, for each of a table's partitions in order.
sub offsets
{
	my ($self, $table, $expression) = @_;

	return $self->sql(<<~"SQL");
		SELECT string_agg(($expression)::text, ' ' ORDER BY flow, topic, partition)
		FROM dlt.kafka_offsets WHERE dataset::regclass = '$table'::regclass
		SQL
}

sub quarantined
{
	my ($self, $table) = @_;

	return $self->sql(<<~"SQL");
		SELECT coalesce(string_agg(coalesce(origin, '?'), ' ' ORDER BY origin), '')
		FROM dlt.quarantine WHERE dataset::regclass = '$table'::regclass
		SQL
}

sub run_continuously
{
	my ($self, $pipeline) = @_;

	return $self->sql("SELECT FROM dlt.create_pipeline('$pipeline', mode => 'continuous'); SELECT dlt.start('$pipeline')");
}

sub stop_pipeline
{
	my ($self, $pipeline) = @_;

	return $self->sql("SELECT dlt.stop('$pipeline')");
}

# Wait for a failure of a table in the background, whose message matches a pattern of SQL's.
sub wait_for_failure
{
	my ($self, $table, $pattern) = @_;

	return $self->wait_until("$table fails with $pattern",
		"SELECT last_error ~* '$pattern' FROM dlt.datasets WHERE dataset = '$table'");
}

1;
