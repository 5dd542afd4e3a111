# Promises about Kafka that span several features: expectations, chains of tables, routes and sinks.
use strict;
use warnings;

use Dlt::Ingest qw(stream);
use Dlt::Kafka;
use Test::More;

my $kafka = Dlt::Kafka->spawn;
my $node = Dlt::Ingest->launch_preloaded('contract');

$kafka->wait_until_ready;
$kafka->create_server($node, 'kafka');
$kafka->create_topic([qw(north south)]);

subtest 'no rule tests a tombstone' => sub {
	my ($north, $south) = map { stream($_, schema => 'id int, name text') } qw(north south);
	my $in_parentheses = $north =~ s/^STREAM (.*)/STREAM($1)/sr;
	my %cases = (
		whole => [ "SELECT * FROM $in_parentheses", [ 1, 2 ] ],
		narrow => [ "SELECT id, name FROM $north", [ 1, 2 ] ],
		disguised => [ "SELECT id, name, true AS _deleted FROM $north", [ 1, 2 ] ],
		nested => [ "SELECT id, name FROM (SELECT id, name FROM $north) n WHERE id > 0", [ 1, 2 ] ],
		united => [ "SELECT id, name FROM $north UNION ALL SELECT id, name FROM $south", [ 1, 2, 4 ] ],
		passed_on => [ 'SELECT id, name, _deleted AS is_gone FROM STREAM(unchecked)', [ 1, 2 ] ]);

	$kafka->produce('north', '{"id": 1, "name": "a"}', { key => '{"id": 2}', value => undef }, '{"id": 3}');
	$kafka->produce('south', { key => '{"id": 4}', value => undef }, '{"id": 5}');
	$node->ingest('unchecked', 'north', schema => 'id int, name text');
	for my $table (sort keys %cases)
	{
		my ($query, $ids) = @{ $cases{$table} };

		$node->sql(<<~"SQL");
			SELECT dlt.create_streaming_table('$table', \$\$$query\$\$);
			SELECT dlt.expect_or_drop('$table', 'named', 'name IS NOT NULL');
			SQL
		$node->refreshes_to($table, $ids, $table);
	}
};

subtest 'a store follows a route that is dropped and added again' => sub {
	my $route = q{SELECT dlt.add_route('edge.feed', 'goods', keys => '{id}', shared => true);};
	my $deliver = q{SELECT dlt.refresh('edge'); SELECT dlt.refresh('edge');};
	my $topic = stream('store.1', record => 'public.goods');

	$node->sql(<<~"SQL");
		CREATE TABLE goods AS SELECT generate_series(1, 3) AS id;
		SELECT dlt.create_demux('edge.feed', stores => 'SELECT 1');
		$route
		SELECT dlt.create_kafka_sink('to_stores', 'edge.feed', server => 'kafka', topic => 'store.{store}');
		$deliver
		SELECT dlt.apply_changes('shop', \$\$$topic\$\$, keys => '{id}', sequence_by => '_seq', apply_as_deletes => '_deleted');
		SQL
	$node->refreshes_to('shop', [ 1, 2, 3 ], 'it has the rows');
	$node->sql(<<~"SQL");
		DELETE FROM goods WHERE id = 1;
		SELECT dlt.refresh('edge.feed');
		SELECT dlt.drop_route('edge.feed', 'goods');
		DELETE FROM goods WHERE id = 2;
		SELECT dlt.resend('to_stores', '1');
		$deliver
		SQL
	$node->refreshes_to('shop', [ 2, 3 ], 'it gets the delete from before the drop, and keeps the other rows');
	$node->sql("$route $deliver");
	$node->refreshes_to('shop', [ 3 ], 'and then loses those that have gone');
};

done_testing();
