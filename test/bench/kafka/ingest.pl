# The day's store-specific messages into one table, against a Python consumer that uses COPY and
# stores its offsets in the same transaction.  Each side starts on a new connection.

use strict;
use warnings FATAL => 'all';

use Bench qw(interleave elapsed_ms);
use Bench::Day qw(@SPECIFIC $STORES $MESSAGES master_rows stream must_equal);
use Bench::Report qw(heading report);
use Bench::Session;

my $db = Bench::Session->new;
my $day = Bench::Day->new;
my $query = 'SELECT * FROM ' . stream(\@SPECIFIC);

$day->produce(\@SPECIFIC);
$day->create_server($db);
$db->query(<<~"SQL");
	SET synchronous_commit = off;
	SELECT dlt.create_streaming_table('ours.plain', \$\$$query\$\$);
	SELECT dlt.create_streaming_table('ours.by_store', \$\$$query\$\$, partition_by => 'store_id');
	SELECT FROM dlt.refresh('ours.by_store');

	CREATE SCHEMA peer;
	CREATE TABLE offsets (topic text, partition int, position bigint, PRIMARY KEY (topic, partition));
	CREATE TABLE peer.plain (LIKE ours.plain);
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
	my ($table) = @_;

	$db->query('TRUNCATE offsets');
	empty($table);
	return $day->client('ingest', topics => \@SPECIFIC, table => $table);
}

heading("$MESSAGES JSON messages from Kafka, against a Python consumer that uses COPY");
for ([ 'plain', 'to a plain table', 3 ], [ 'by_store', "to $STORES existing partitions", 2.5 ])
{
	my ($table, $label, $target) = @$_;
	my $ms = interleave(ours => sub { ours_ms("ours.$table") }, peer => sub { peer_ms("peer.$table") });

	must_equal($db, "ours.$table", "TABLE ours.$table", "TABLE peer.$table");
	must_equal(
		$db, "ours.$table",
		"SELECT store_id, product_id, price, quantity, valid_from, is_active, description FROM ours.$table",
		join ' UNION ALL ', map { master_rows($_) } @SPECIFIC);
	report($label, samples => $ms->{ours}, baseline => $ms->{peer}, unit => 'ms', times_faster => $target);
}
