# An actor that runs DDL on sources and datasets, and changes definitions, while they are in use.
# Each chore leaves the sources with the columns that they had.
package Dlt::Soak::Admin;

use strict;
use warnings;

use Dlt::Random qw(between pick shuffled);
use Dlt::Soak::Schema;
use Dlt::Sql qw(define_stream define_view);

my %CHORES = (
	'add and drop a column' => \&add_column,
	'rename a table and a column' => \&rename_source,
	'rewrite and index a table' => \&rewrite,
	'attach and drop a partition' => \&attach_partition,
	'truncate a source' => \&truncate_source,
	'change or remake a view' => \&change_view,
	'remake a stream' => \&remake_stream,
	'purge' => \&purge,
	'full refresh' => \&refresh_fully);

sub new
{
	my ($class) = @_;

	return bless { deck => [], last_order => 0 }, $class;
}

sub rest { return 1.5; }

sub step
{
	my ($self, $session) = @_;

	$self->{deck} = [ shuffled(sort keys %CHORES) ] if !@{ $self->{deck} };
	my $chore = shift @{ $self->{deck} };

	return [ tally => "DDL: $chore" ], $CHORES{$chore}->($self, $session);
}

sub add_column
{
	my ($self, $session) = @_;
	my $table = pick(qw(orders accounts customer_events));

	$session->commit_once("ALTER TABLE $table $_") for 'ADD extra int DEFAULT 7', 'DROP extra';
	return;
}

# The writers go by these names, so they are back before the commit.
sub rename_source
{
	my ($self, $session) = @_;

	$session->commit_once(
		'ALTER TABLE accounts RENAME TO renamed',
		'ALTER TABLE renamed RENAME balance TO funds',
		'UPDATE renamed SET funds = funds WHERE id % 10 = 0',
		'ALTER TABLE renamed RENAME funds TO balance',
		'ALTER TABLE renamed RENAME TO accounts');
	return;
}

sub rewrite
{
	my ($self, $session) = @_;
	my $schema = pick(qw(public silver));

	$session->commit_once($_)
	  for "CREATE INDEX by_balance ON $schema.accounts (balance)", "CLUSTER $schema.accounts USING by_balance",
	  "DROP INDEX $schema.by_balance";
	return;
}

# Its rows must reach the stream, even if they are gone before that has run.
sub attach_partition
{
	my ($self, $session) = @_;
	my @ids = map { --$self->{last_order} } 1 .. 20;
	my $note = Dlt::Soak::Schema::note_sql();

	$session->commit_once(
		'CREATE TABLE guest_orders (LIKE orders)',
		"INSERT INTO guest_orders SELECT 1, id, 1, 1, $note FROM generate_series($ids[-1], $ids[0]) id",
		'ALTER TABLE orders ATTACH PARTITION guest_orders FOR VALUES IN (1)');
	$session->commit_once(pick('ALTER TABLE orders DETACH PARTITION guest_orders', 'SELECT'), 'DROP TABLE guest_orders');
	return map { [ order => $_, 1, 1 ] } @ids;
}

sub truncate_source
{
	my ($self, $session) = @_;

	$session->commit_once('TRUNCATE rates', 'INSERT INTO rates SELECT generate_series(0, 2), ' . between(1, 9));
	return;
}

sub statement
{
	my ($script) = @_;

	return $script =~ s/;\n\z//r;
}

# The columns change their types.  They keep their names, since a new one would go at the end.
sub change_view
{
	my ($self, $session) = @_;
	my $floor = between(0, 500);
	my $query = pick(
		"SELECT id AS part, balance AS amount FROM public.accounts WHERE balance > $floor",
		"SELECT branch AS part, count(*) AS amount FROM silver.accounts WHERE balance > $floor GROUP BY 1",
		"SELECT city AS part, count(*) AS amount FROM public.customer_events WHERE seq > $floor GROUP BY 1");

	$session->commit_once('DROP TABLE IF EXISTS gold.changing') if between(1, 3) == 1;
	$session->commit_once(statement(define_view('gold.changing', $query, 'auto')));
	return [ view => 'gold.changing', $query ];
}

# It starts from the rows that are there, while writers are open.
sub remake_stream
{
	my ($self, $session) = @_;
	my $query = 'SELECT id FROM STREAM(public.orders, skip_changes => true) WHERE region = 0 AND amount <= 25';

	$session->commit_once('DROP TABLE IF EXISTS silver.small_orders');
	$session->commit_once(statement(define_stream('silver.small_orders', $query)));
	return ['small_orders'];
}

# silver.orders must get even the rows that it has yet to read.
sub purge
{
	my ($self, $session) = @_;

	$session->commit_once(q{SELECT dlt.purge('bronze.orders', 'true')});
	return;
}

sub refresh_fully
{
	my ($self, $session) = @_;

	$session->commit_once(q{SELECT dlt.refresh('gold.fees', full_refresh => true)});
	return;
}

1;
