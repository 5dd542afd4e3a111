# A dump that is taken after a migration restores, with a converted change waiting and a dataset
# that could not follow.  That dataset then goes on from its position.
use strict;
use warnings;

use Dlt::Node;
use Test::More;

my $node = Dlt::Node->launch('migration');
my $dump = $node->basedir . '/dump';

$node->sql(<<~'SQL');
	CREATE TABLE orders (id int PRIMARY KEY, code varchar(3), amount text);
	INSERT INTO orders VALUES (1, 'a', 'ten');
	SELECT dlt.create_streaming_table('codes', 'SELECT id, code FROM STREAM(orders, skip_changes => true)', partition_by => 'code');
	SELECT dlt.apply_changes('history', 'CHANGES(orders)', '{id}', stored_as_scd_type => 2);
	CREATE VIEW listed AS SELECT * FROM codes;
	SELECT dlt.create_materialized_view('counts', 'SELECT code, count(*) FROM listed GROUP BY 1');
	SELECT dlt.refresh();
	UPDATE orders SET amount = '10';
	SELECT dlt.refresh();
	INSERT INTO orders VALUES (2, 'b', '20');
	SET client_min_messages = error;
	ALTER TABLE orders ALTER id TYPE bigint, ALTER code TYPE varchar(9), ALTER amount TYPE int USING amount::int;
	INSERT INTO orders VALUES (5000000000, 'long code', 30);
	CREATE DATABASE restored;
	SQL
$node->command_ok([ qw(pg_dump --format=custom), "--file=$dump", $node->database ], 'dump');
$node->command_ok([ qw(pg_restore --exit-on-error --dbname=restored), $dump ], 'restore');
$node->use_database('restored');

is($node->sql("SELECT dataset FROM dlt.datasets WHERE state = 'failed'"), 'public.history', 'the history is still failed');
$node->sql(<<~'SQL');
	SELECT dlt.apply_changes('history', 'SELECT id, code, amount::text FROM CHANGES(orders)', '{id}');
	ALTER TABLE orders ALTER code TYPE varchar(20);
	SELECT dlt.refresh();
	SQL
is($node->sql("SELECT string_agg(amount, ' ' ORDER BY id, __start_at) FROM history"), 'ten 10 20 30', 'it has each version once');
is($node->sql("SELECT string_agg(code || count, ',' ORDER BY code) FROM counts"), 'a1,b1,long code1', 'the others have followed');

done_testing();
