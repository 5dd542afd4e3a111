# Sources that are written by a logical subscription, which fires no statement triggers.
use strict;
use warnings;

use Dlt::Orders qw(copy_stream holds_orders new_orders orders_table totals_query totals_view);
use Dlt::Replication;
use Test::More;

my $pair = Dlt::Replication->new;
my ($publisher, $subscriber) = $pair->nodes;
my @tables = qw(public.plain public.parted);

$publisher->sql(orders_table($_) . new_orders($_, 1, 3000)) for @tables;
$subscriber->sql(
	orders_table('plain') . orders_table('parted', 'PARTITION BY RANGE (id)') . <<~'SQL');
	CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (2000);
	CREATE TABLE parted_high (note text, amount numeric, region int, id int NOT NULL);
	ALTER TABLE parted ATTACH PARTITION parted_high DEFAULT;
	SQL
$subscriber->sql(totals_view($_) . copy_stream($_)) for @tables;
$subscriber->refresh('*');

$pair->replicate(@tables);

for my $table (@tables)
{
	my ($view, $stream) = ("${table}_totals", "${table}_copy");
	my %changed = ($view => 'incremental', $stream => 'append');

	is_deeply($subscriber->refresh("$view, $stream"),
		\%changed, "$table: the initial copy is captured");
	is($subscriber->sql("SELECT count(*) FROM $stream"), 3000, "$table: all of it");
	holds_orders($subscriber, $table, "$table, initial copy");

	$pair->publish(new_orders($table, 3001, 3010)
		  . 'BEGIN;'
		  . new_orders($table, 4001, 7000)
		  . 'SAVEPOINT s;'
		  . new_orders($table, 7001, 10_000)
		  . 'ROLLBACK TO s; COMMIT;');
	is_deeply($subscriber->refresh("$view, $stream"), \%changed, "$table: inserts are captured");
	is($subscriber->sql("SELECT count(*) FROM $stream"), 6010, "$table: all that committed");
	holds_orders($subscriber, $table, "$table, inserts");

	$pair->publish(<<~"SQL");
		UPDATE $table SET amount = amount * 2, region = NULL WHERE id % 100 = 0;
		UPDATE $table SET id = id + 20000 WHERE id <= 5;
		DELETE FROM $table WHERE id BETWEEN 1990 AND 2010;
		SQL
	is($subscriber->refresh($view)->{$view},
		'incremental', "$table: updates and deletes are captured");
	$subscriber->holds($view, totals_query($table), "$table: the view follows them");
	$subscriber->fails("SELECT FROM dlt.refresh('$stream')",
		qr/skip_changes/, "$table: they stop the stream");

	$pair->publish("TRUNCATE $table;" . new_orders($table, 1, 2));
	$subscriber->refresh($view);
	is($subscriber->sql("SELECT sum(orders) FROM $view"), 2, "$table: a truncate is captured");
	$subscriber->holds($view, totals_query($table), "$table: the view follows it");
}

done_testing();
