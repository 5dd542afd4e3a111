# The rows of a Citus table are in its shards, where no trigger of ours sees them change.
use strict;
use warnings;

use Dlt::Node;
use Test::More;

my $node = Dlt::Node->launch('citus');

plan skip_all => 'Citus is not installed'
  if $node->sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'citus'}) == 0;

# Citus reaches the shards through the server's own socket.
$node->append_conf(
	'postgresql.conf', join "\n",
	"shared_preload_libraries = 'citus'",
	"citus.local_hostname = '@{[ $node->host ]}'",
	"citus.node_conninfo = 'sslmode=disable'",
	'citus.enable_statistics_collection = off',
	'citus.shard_count = 2', 'ssl = off');
$node->restart;
$node->sql(<<~"SQL");
	CREATE EXTENSION citus;
	SELECT citus_set_coordinator_host('@{[ $node->host ]}', @{[ $node->port ]});
	SELECT citus_set_node_property('@{[ $node->host ]}', @{[ $node->port ]}, 'shouldhaveshards', true);
	CREATE TABLE spread (id int);
	CREATE TABLE shared (id int);
	CREATE TABLE later (id int);
	SELECT create_distributed_table('spread', 'id');
	SELECT create_reference_table('shared');
	SELECT dlt.create_materialized_view(name || '_ids', 'SELECT id FROM public.' || name)
	FROM unnest('{spread,shared,later}'::text[]) name;
	SELECT dlt.refresh();
	SQL

$node->sql(<<~'SQL');
	SET citus.enable_unsafe_triggers = on;
	SELECT create_distributed_table('later', 'id');
	SQL

for my $table (qw(spread shared later))
{
	for my $round (1, 2)
	{
		$node->sql("INSERT INTO $table VALUES ($round), (10 + $round)");
		is($node->refresh("${table}_ids")->{"public.${table}_ids"}, 'full', "$table is recomputed");
	}
	is($node->sql("SELECT array_agg(id ORDER BY id) FROM ${table}_ids"),
		'{1,2,11,12}', 'and its view has every row');
	$node->fails("SELECT dlt.create_streaming_table('copied', 'SELECT id FROM STREAM($table)')",
		qr/is a Citus table/, 'a stream is refused');
}
done_testing();
