# A day of master data for 2,000 stores, in a topic for each master on a real broker.
#
# Four masters are specific to a store, with 500,000 messages of 300 bytes between them; eleven are
# shared, with 20,000 of 1,000 bytes.  No two messages have one key, so nothing is superseded.

package Bench::Day;

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled);
use Bench::States;
use Carp qw(croak);
use Dlt::Kafka;
use Dlt::OutsideServer qw(python);
use Exporter qw(import);
use List::Util qw(max);
use POSIX qw(ceil);

our @EXPORT_OK = qw(@SPECIFIC @SHARED $STORES $MESSAGES master_rows stream define_feed rewind must_equal check_feed);

our @SPECIFIC = qw(prices stock assortment promotions);
our @SHARED = qw(products barcodes brands categories suppliers taxes units recipes allergens labels tenders);
our $STORES = max(4, int(2000 * $ENV{SCALE}));

my %count = ((map { $_ => ceil(scaled(500_000) / @SPECIFIC) } @SPECIFIC), (map { $_ => ceil(scaled(20_000) / @SHARED) } @SHARED));
my %is_specific = map { $_ => 1 } @SPECIFIC;
my $FIELDS = 'product_id int, price numeric, quantity int, valid_from date, is_active boolean, description text';

# Those that are specific to a store.
our $MESSAGES = $count{prices} * @SPECIFIC;

# Start a broker with its topics empty.  Unlike a test's, it has the optimizing compiler.
sub new
{
	my ($class) = @_;
	my $kafka = Dlt::Kafka->launch(
		jvm => [qw(-Xms1g -Xmx2g -XX:+UseParallelGC -XX:-UsePerfData)],
		settings => [
			'socket.send.buffer.bytes=-1', 'socket.receive.buffer.bytes=-1',
			'log.cleaner.backoff.ms=15000', 'broker.heartbeat.interval.ms=2000',
			'broker.session.timeout.ms=60000'
		]);

	$kafka->create_topic(\@SPECIFIC, partitions => 3);
	$kafka->create_topic(\@SHARED);
	return bless { kafka => $kafka, call => python('bench_client.py', $kafka->bootstrap) }, $class;
}

sub kafka
{
	my ($self) = @_;
	return $self->{kafka};
}

# Call a method of bench_client.py.
sub client
{
	my ($self, @call) = @_;
	return $self->{call}->(@call);
}

sub create_server
{
	my ($self, $db) = @_;
	my $servers = $self->{kafka}->bootstrap;

	return $db->query(qq{CREATE SERVER kafka FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '$servers')});
}

# A query for a master's rows of the days from $from to $to, by default the first.
sub master_rows
{
	my ($master, $from, $to) = @_;
	my $keys = $is_specific{$master} ? "1 + i % $STORES AS store_id, i / $STORES AS product_id" : 'i AS product_id';
	my $length = $is_specific{$master} ? 177 : 893;
	my $text = join ' || ', map { "encode(sha512(('$master$_ ' || i)::bytea), 'hex')" } 1 .. ceil($length / 128);

	return <<~"SQL";
		SELECT $keys, (i % 9973 * 0.25)::numeric(10, 2) AS price, i % 500 AS quantity,
		       date '2026-01-01' + i % 365 AS valid_from, i % 9 > 0 AS is_active, left($text, $length) AS description
		FROM generate_series(@{[ (($from // 1) - 1) * $count{$master} ]}, @{[ ($to // 1) * $count{$master} - 1 ]}) i
		SQL
}

# A query for the same as messages, with the store of each, if any.
sub messages
{
	my ($master, @days) = @_;
	my $store = $is_specific{$master} ? 'store_id' : 'NULL::int';

	return <<~"SQL";
		SELECT $store AS store, concat_ws(':', '$master', $store, product_id) AS key, row_to_json(r)::text AS value
		FROM (@{[ master_rows($master, @days) ]}) r
		SQL
}

sub produce
{
	my ($self, $masters, @days) = @_;

	$self->client('produce', topic => $_, query => 'SELECT key, value FROM (' . messages($_, @days) . ') m') for @$masters;
	return;
}

# What follows FROM to read masters of one kind.
sub stream
{
	my ($masters, $start) = @_;
	my $schema = ($is_specific{ $masters->[0] } ? 'store_id int, ' : '') . $FIELDS;

	return sprintf q{STREAM read_kafka(server => 'kafka', topics => '%s', format => 'json', schema => '%s',
	    starting_offsets => '%s')}, join(',', @$masters), $schema, $start // 'earliest';
}

# Define the pipeline "edge": each master's present rows in the schema "silver", and edge.feed.
# It is refreshed once, with its stores open but the topics unread until rewind.
sub define_feed
{
	my ($db, @masters) = @_;

	$db->query(<<~"SQL");
		CREATE TABLE stores AS SELECT generate_series(1, $STORES) AS store_id;
		SELECT dlt.create_demux('edge.feed', stores => 'SELECT store_id FROM public.stores')
		SQL
	for my $master (@masters)
	{
		my ($store, $route) = $is_specific{$master} ? ('store_id, ', q{store_column => 'store_id'}) : ('', 'shared => true');
		my $columns = $store . $FIELDS =~ s/ \w+(,|\z)/$1/gr;

		$db->query(<<~"SQL");
			SELECT dlt.apply_changes('silver.$master', \$\$SELECT $columns, _offset FROM @{[ stream([$master], 'latest') ]}\$\$,
			    keys => '{${store}product_id}', sequence_by => '_offset', pipeline => 'edge');
			SELECT dlt.add_route('edge.feed', 'silver.$master', keys => '{${store}product_id}', $route)
			SQL
	}
	return $db->query(q{SELECT FROM dlt.refresh('edge')});
}

sub rewind
{
	my ($db, @masters) = @_;

	return $db->query(join ';', map { "SELECT dlt.seek('silver.$_', 'earliest')" } @masters);
}

sub must_equal
{
	my ($db, $what, @queries) = @_;
	my ($one, $other) = map { $db->query("SELECT count(*), sum(hash_record_extended(r, 0)) FROM ($_) r") } @queries;

	croak "$what has wrong rows: $one against $other" if $one ne $other;
	return;
}

# The feed must have each message of so many days once, and give a store those that concern it.
sub check_feed
{
	my ($db, $days) = @_;
	my $sent = join ' UNION ALL ', map { '(' . messages($_, 1, $days) . ')' } @SPECIFIC, @SHARED;

	must_equal(
		$db, 'the feed',
		"SELECT store::text, value FROM edge.feed WHERE value ? 'store_id'",
		"SELECT store::text, value::jsonb FROM ($sent) m WHERE store IS NOT NULL");
	must_equal(
		$db, "a store's feed",
		"SELECT value FROM dlt.read_feed('edge.feed', '$STORES', after => 0, max_rows => 1000000)",
		"SELECT value::jsonb FROM ($sent) m WHERE store = $STORES OR store IS NULL");
	return;
}

# States of which the first, "open", has the server and the feed of these masters.
sub with_feed
{
	my ($self, @masters) = @_;

	return Bench::States->new(
		open => sub {
			my ($db) = @_;

			$self->create_server($db);
			define_feed($db, @masters);
		});
}

1;
