# A pipeline with every kind of state that must survive a move to another cluster: positions,
# pending batches, aggregate state, ledgers, truncates, change ids, counters and quarantined rows.
#
# It has its datasets in the schema <name> and its sources in <name>_raw.  All of it belongs
# to an ordinary role.
package Dlt::TableState;

use strict;
use warnings;

use Dlt::Sql qw(define_stream define_view);
use Test::More;

my $OWNER = 'shopkeeper';

sub create_owner
{
	my ($class, $node) = @_;

	$node->sql("CREATE ROLE $OWNER");
	return;
}

# Build the pipeline, and leave it with changes pending and its readers at different positions.
sub new
{
	my ($class, $node, $name) = @_;
	my $self = bless { name => $name, raw => "${name}_raw" }, $class;

	$node->sql("GRANT CREATE ON DATABASE postgres TO $OWNER");
	$self->run($node, $self->sources . $self->datasets . $self->changes(1));
	$self->run($node, "SELECT FROM dlt.refresh('$name');" . $self->changes(2));
	$self->run($node, <<~"SQL" . $self->changes(3));
		SELECT FROM dlt.refresh('$name.regions');
		ALTER TABLE $self->{raw}.stock DROP COLUMN unused;
		SELECT dlt.create_streaming_table('$name.unbuilt', 'SELECT id FROM STREAM($self->{raw}.orders)');
		SQL
	return $self;
}

sub schemas
{
	my ($self) = @_;

	return @{$self}{qw(name raw)};
}

# Run a script as the owner.
sub run
{
	my ($self, $node, $script) = @_;

	return $node->sql("SET ROLE $OWNER;\n$script");
}

sub sources
{
	my ($self) = @_;
	my $raw = $self->{raw};

	return <<~"SQL";
		CREATE SCHEMA $raw;
		CREATE TABLE $raw.orders (id int, gone text, region text, product int, amount numeric)
		    PARTITION BY LIST (region);
		CREATE TABLE $raw.north PARTITION OF $raw.orders FOR VALUES IN ('north');
		ALTER TABLE $raw.orders DROP COLUMN gone;
		CREATE TABLE $raw.south (amount numeric, product int, region text, id int);
		ALTER TABLE $raw.orders ATTACH PARTITION $raw.south FOR VALUES IN ('south');
		CREATE TABLE $raw.stock (unused int, product int, "Shelf Label" text, units numeric);
		CREATE TABLE $raw.customers (id int PRIMARY KEY, visits int);
		CREATE TABLE $raw.events (product int, title text, seq int, op text);
		SQL
}

sub view_queries
{
	my ($self) = @_;
	my ($name, $raw) = $self->schemas;

	return (
		regions => "SELECT region, count(*), sum(amount) FROM $raw.orders GROUP BY region",
		shelves => qq{SELECT "Shelf Label", avg(units), min(units) FROM $raw.stock GROUP BY 1},
		stock => qq{SELECT product, "Shelf Label", units FROM $raw.stock WHERE units > 1},
		ranked => "SELECT id, rank() OVER (PARTITION BY region ORDER BY amount) FROM $raw.orders",
		largest => "SELECT id, region FROM $raw.orders ORDER BY region, amount DESC, id LIMIT 3",
		stocked => "SELECT id, (SELECT sum(units) FROM $raw.stock s WHERE s.product = o.product) "
		  . "FROM $raw.orders o WHERE amount >= (SELECT avg(amount) FROM $raw.orders)",
		revenue => "SELECT p.title, sum(o.amount), max(o.amount) FROM $name.orders o "
		  . "JOIN $name.products p USING (product) GROUP BY p.title");
}

sub datasets
{
	my ($self) = @_;
	my ($name, $raw) = $self->schemas;
	my %views = $self->view_queries;

	return join '', define_stream("$name.orders", "SELECT * FROM STREAM($raw.orders)"), <<~"SQL",
		SELECT dlt.expect('$name.orders', 'small', 'amount < 20');
		SELECT dlt.expect_or_quarantine('$name.orders', 'paid', 'amount > 0');
		SELECT dlt.apply_changes('$name.products', '$raw.events', '{product}', 'seq',
		    apply_as_deletes => 'op = ''D''', except_column_list => '{op}');
		SELECT dlt.apply_changes('$name.titles', '$raw.events', '{product}', 'seq',
		    apply_as_deletes => 'op = ''D''', except_column_list => '{op,seq}');
		SELECT dlt.apply_changes('$name.history', '$raw.events', '{product}', 'seq',
		    apply_as_deletes => 'op = ''D''', apply_as_truncates => 'product = 0', ignore_null_updates => true,
		    column_list => '{product,title}', stored_as_scd_type => 2);
		SELECT dlt.apply_changes_from_snapshot('$name.visits', '$raw.customers', '{id}',
		    version => 'max(id)', stored_as_scd_type => 2);
		SELECT dlt.apply_changes('$name.customers', 'SELECT * FROM CHANGES($raw.customers)', '{id}',
		    '_change_id', apply_as_deletes => '_change_type = ''delete''', column_list => '{id,visits}');
		SQL
	  map { define_view("$name.$_", $views{$_}) } sort keys %views;
}

# The nth round of changes.  Its late events lose to what the first round left behind: the live
# product 1 and the tombstone of product 9.
sub changes
{
	my ($self, $round) = @_;
	my $raw = $self->{raw};

	return <<~"SQL";
		INSERT INTO $raw.orders (id, region, product, amount)
		SELECT $round * 100 + i, (ARRAY['north', 'south'])[i % 2 + 1], i % 5, i - 2.50
		FROM generate_series(1, 30) i;
		INSERT INTO $raw.stock (product, "Shelf Label", units)
		SELECT i % 4, (ARRAY['a "b", (c)', E'tab\\t\\\\', '', NULL])[i % 4 + 1], i % 3 + $round
		FROM generate_series(1, 24) i;
		UPDATE $raw.stock SET units = units + 0.125 WHERE product = $round % 4;
		DELETE FROM $raw.stock WHERE units = $round;
		INSERT INTO $raw.customers SELECT i, 1 FROM generate_series(1, 5 + $round) i
		    ON CONFLICT (id) DO UPDATE SET visits = customers.visits + 1;
		DELETE FROM $raw.customers WHERE id = $round;
		INSERT INTO $raw.events
		SELECT * FROM (VALUES (1, 'newest', 100, 'U'), (9, NULL, 100, 'D'), (0, NULL, 50, 'D')) e
		WHERE $round = 1;
		INSERT INTO $raw.events VALUES
		    (1, 'late', $round, 'U'), (9, 'late', $round, 'U'), (2, 'title $round', $round, 'U'),
		    (3, 'now and then', $round, (ARRAY['U', 'D'])[$round % 2 + 1]);
		SQL
}

sub check_rows
{
	my ($self, $node) = @_;
	my ($name, $raw) = $self->schemas;
	my $latest = "SELECT DISTINCT ON (product) * FROM $raw.events ORDER BY product, seq DESC";
	my %wanted = (
		$self->view_queries,
		orders => "SELECT * FROM $raw.orders WHERE amount > 0",
		unbuilt => "SELECT id FROM $raw.orders",
		customers => "TABLE $raw.customers",
		products => "SELECT product, title, seq FROM ($latest) e WHERE op <> 'D'",
		history => <<~'SQL',
		VALUES (1, 'late', 1, 50), (1, 'newest', 100, NULL), (9, 'late', 1, 50),
		    (2, 'title 1', 1, 2), (2, 'title 2', 2, 3), (2, 'title 3', 3, 4), (2, 'title 4', 4, 50),
		    (3, 'now and then', 2, 3), (3, 'now and then', 4, 50)
		SQL
		titles => "SELECT product, title FROM ($latest) e WHERE op <> 'D'");

	$node->holds("$name.$_", $wanted{$_}, "$name.$_ has the right rows") for sort keys %wanted;
	$node->holds(
		"(SELECT id, visits FROM $name.visits WHERE __end_at IS NULL)",
		"TABLE $raw.customers",
		'the current versions are those of the last snapshot');
	$node->holds(
		"(SELECT name, passed, failed FROM dlt.expectations WHERE dataset = '$name.orders')",
		<<~"SQL", 'expectations have counted each row once');
		SELECT name, count(*) FILTER (WHERE ok), count(*) FILTER (WHERE NOT ok)
		FROM $raw.orders, LATERAL (VALUES ('small', amount < 20), ('paid', amount > 0)) r (name, ok)
		GROUP BY name
		SQL
	$node->holds(
		"(SELECT record ->> 'id' FROM dlt.quarantine WHERE dataset = '$name.orders')",
		"SELECT id FROM $raw.orders WHERE amount <= 0",
		'the quarantine has each bad row once');
	return;
}

# Assert that the pipeline carries on in the cluster that it was moved to.  Call this only once.
# With "from_first_version", the views that version 0.1.0 compiled to other steps are rebuilt once.
sub check_moved
{
	my ($self, $node, %options) = @_;
	my ($name, $raw) = $self->schemas;
	my %views = $self->view_queries;
	my %wanted = (
		"$name.orders" => 'append',
		(map { ("$name.$_" => 'apply_changes') } qw(products titles history visits customers)),
		(map { ("$name.$_" => 'incremental') } keys %views),
		(map { ("$name.$_" => 'full') } $options{from_first_version} ? qw(ranked stocked) : ()));

	$self->run($node, $self->changes(4));
	my $methods = $node->refresh($name);
	delete $methods->{"$name.unbuilt"};
	is_deeply($methods, \%wanted, 'nothing is rebuilt');
	$self->check_rows($node);

	is($node->sql("SELECT DISTINCT owner FROM dlt.datasets WHERE pipeline = '$name'"),
		$OWNER, 'the datasets keep their owner');
	$node->fails("DELETE FROM $name.regions", qr/ERROR: .*regions/, 'a view still refuses writes');
	$node->fails(
		"ALTER TABLE $raw.stock DROP COLUMN units",
		qr/ERROR:  2BP01/,
		'a column in use still cannot be dropped');

	$self->run($node, <<~"SQL");
		SELECT dlt.drop_expectation('$name.orders', 'paid');
		SELECT dlt.replay('$name.orders');
		SELECT dlt.create_materialized_view('$name.added', 'SELECT id, amount FROM $name.orders');
		SELECT FROM dlt.refresh('$name');
		SQL
	$node->holds(
		"$name.added",
		"SELECT id, amount FROM $raw.orders",
		'the owner can replay old quarantined rows, and define a new view');
	return;
}

1;
