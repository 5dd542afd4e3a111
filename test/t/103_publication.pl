# Datasets can be published like any table.
use strict;
use warnings;

use Dlt::Orders qw(copy_stream new_orders orders_table totals_query totals_view);
use Dlt::Replication;
use Dlt::Sql qw(define_view);
use Test::More;

my $pair = Dlt::Replication->new;
my ($publisher, $subscriber) = $pair->nodes;
my @datasets = qw(orders_totals orders_copy regions latest seating);

$publisher->sql(join '', orders_table('orders'), new_orders('orders', 1, 30),
	totals_view('orders'),
	copy_stream('orders'), define_view('regions', 'SELECT region FROM orders_copy'), <<~'SQL');
	CREATE TABLE events (key int, seq int, deleted boolean);
	INSERT INTO events VALUES (1, 1, false), (2, 1, false);
	SELECT dlt.apply_changes('latest', 'events', '{key}', 'seq', apply_as_deletes => 'deleted',
	    except_column_list => '{deleted}');
	CREATE TABLE seats AS SELECT i AS id, i AS seat FROM generate_series(1, 500) i;
	SELECT dlt.create_materialized_view('seating', 'TABLE seats', columns => 'PRIMARY KEY (id), UNIQUE (seat)');
	SELECT FROM dlt.refresh();
	CREATE TABLE tickets (id int REFERENCES seating ON DELETE CASCADE,
	    seat int REFERENCES seating (seat) ON UPDATE CASCADE ON DELETE CASCADE);
	INSERT INTO tickets TABLE seats;
	SQL
$subscriber->sql(<<~'SQL');
	CREATE TABLE orders_copy (id int, region int, amount numeric, note text);
	CREATE TABLE orders_totals (region int, orders bigint, revenue numeric, latest int, written bigint);
	CREATE TABLE regions (region int);
	CREATE TABLE latest (key int PRIMARY KEY, seq int);
	CREATE TABLE seating (id int PRIMARY KEY, seat int UNIQUE);
	SQL

sub replicated
{
	my ($when) = @_;

	for my $dataset (@datasets)
	{
		my $rows = "SELECT ROW(d.*)::text FROM $dataset d ORDER BY 1";
		my $published = $publisher->sql($rows) or die "$dataset is empty";

		is($subscriber->sql($rows), $published, "$when: $dataset is replicated");
	}
	return;
}

$pair->replicate(@datasets);
replicated('initial copy');

$pair->publish(new_orders('orders', 31, 60) . <<~'SQL');
	INSERT INTO events VALUES (1, 2, true), (2, 2, false), (3, 2, false);
	SELECT FROM dlt.refresh();
	SQL
replicated('refresh');

# The subscriber checks its constraint at each row, so it must never be sent a value that it has.
for my $seat ('501 - seat', 'seat + 1')
{
	$pair->publish("UPDATE seats SET seat = $seat; SELECT FROM dlt.refresh()");
	replicated("seats move to $seat");
	$publisher->holds('tickets', 'TABLE seats', 'and the rows that reference them follow');
}

$pair->publish('SELECT FROM dlt.refresh(full_refresh => true)');
replicated('full refresh');

$pair->publish("SELECT dlt.purge('orders_copy', 'id <= 10'); SELECT FROM dlt.refresh()");
is($subscriber->sql('SELECT count(*) FROM regions'),
	50, 'some of several identical rows are deleted');
replicated('purge');

# Such a publication covers the internal tables too, and makes the server refuse to update or
# delete from any that has no replica identity.
$subscriber->sql('DROP SUBSCRIPTION feed');
my ($status, undef, $messages) = $publisher->attempt(
	join '', 'CREATE PUBLICATION everything FOR ALL TABLES;',
	orders_table('returns'), new_orders('returns', 1, 30),
	totals_view('returns'), <<~'SQL');
	SELECT FROM dlt.refresh();
	DELETE FROM returns WHERE region = 0 OR id > 20;
	INSERT INTO events VALUES (1, 3, false), (2, 3, true);
	SELECT FROM dlt.refresh();
	DROP TABLE latest;
	SQL
is($status, 0, 'all works under a publication of all tables') or diag $messages;
like($messages, qr/WARNING: .*publication/, 'with a warning');
$publisher->holds('returns_totals', totals_query('returns'), 'and the view equals its query');

done_testing();
