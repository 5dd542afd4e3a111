# The example in examples/stores, end to end: an outside producer, headquarters and a store, with
# crashes of both.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Pipelines;
use Dlt::Registry;
use FindBin;
use JSON::PP;
use Test::More;
use Time::HiRes qw(usleep);

my $example = ($ENV{DLT_ROOT} // "$FindBin::RealBin/../..") . '/examples/stores';
my $kafka = Dlt::Kafka->spawn;
my $registry = Dlt::Registry->launch;
my $headquarters = Dlt::Pipelines->launch_preloaded('headquarters');
my $store = Dlt::Pipelines->launch_preloaded('store');
my %masters = split /[|\n]/, $store->sql("\\i $example/masters.sql\nSELECT name, columns FROM masters");
my $seed = $ENV{DLT_SEED} // 1;

srand $seed;
$kafka->wait_until_ready;
$kafka->create_topic([ keys %masters ], partitions => 2);
$kafka->create_server($_, 'kafka', 'schema.registry.url' => $registry->url) for $headquarters, $store;

sub produce
{
	my ($changes, $stores) = @_;

	system($ENV{DLT_PYTHON}, "$example/produce.py", $kafka->bootstrap, $seed++, $changes, $stores) == 0
	  or die "the producer failed\n";
	return;
}

sub run
{
	my ($node, $file, $pipeline) = @_;

	return $node->sql(<<~"SQL");
		\\set format avro
		\\set store 2
		\\i $example/$file
		SELECT dlt.create_pipeline('$pipeline', mode => 'continuous');
		SELECT dlt.start('$pipeline');
		SQL
}

sub crash
{
	my ($node) = @_;

	usleep(rand 300_000);
	$node->stop('immediate');
	return $node->start;
}

sub catch_up
{
	$headquarters->wait_until('headquarters has caught up', <<~'SQL');
		SELECT (SELECT sum(lag) = 0 AND bool_and(is_live) FROM dlt.kafka_offsets)
		   AND (SELECT bool_and(state = 'fresh') FROM dlt.datasets WHERE pipeline <> 'bronze')
		SQL
	$store->wait_until('the store has caught up', 'SELECT sum(lag) = 0 AND bool_and(is_live) FROM dlt.kafka_offsets');
	return;
}

# All rows of all masters that concern store 2, as text.
sub share
{
	my ($node, $schema) = @_;
	my $script = '';

	for my $name (sort keys %masters)
	{
		my $columns = join ', ', $masters{$name} =~ /(?:^|, )(\w+)/g;
		my $filter = $schema eq 'silver' && $columns =~ /store_id/ ? 'WHERE store_id = 2' : '';

		$script .= "SELECT '$name', $columns FROM $schema.$name $filter ORDER BY 2, 3;";
	}
	return $node->sql($script);
}

# The keys that a topic leaves, by a reading of its own.  A negative price is quarantined.
sub live_keys
{
	my ($topic) = @_;
	my %live;

	for my $message ($kafka->consume($topic))
	{
		my $value = defined $message->{value} ? decode_json($message->{value}) : undef;

		delete $live{ $message->{key} } if !$value;
		$live{ $message->{key} } = 1 if $value && ($value->{price} // 1) > 0;
	}
	return scalar keys %live;
}

produce(60, 2);
run($headquarters, 'headquarters.sql', 'edge');
run($store, 'store.sql', 'shop');
for my $round (1 .. 6)
{
	produce(30, $round + 2);
	crash($round % 2 ? $headquarters : $store);

	# A store is sent a delete only for a row that it was sent.
	catch_up() if $round == 2;
}
produce(30, 8);
catch_up();

for my $name (sort keys %masters)
{
	my $messages = 0;

	$messages += $_->{end} for $kafka->offsets($name);
	is($headquarters->sql("SELECT count(*), count(DISTINCT (_partition, _offset)) FROM bronze.$name"),
		"$messages|$messages", "headquarters has each message of $name once");
	is($headquarters->sql("SELECT count(*) FROM silver.$name"), live_keys($name), 'and the keys that they leave');
}
my $share = share($headquarters, 'silver');
is(scalar(keys %{ { map { $_ => 1 } $share =~ /^(\w+)/mg } }), 15, 'all fifteen masters have rows for the store');
is(share($store, 'shop'), $share, "its tables equal its share at headquarters");
ok((grep { !defined $_->{value} } $kafka->consume('store.2')), 'which took deletes');
is($_->sql('SELECT count(*) FROM dlt.quarantine WHERE origin IS NOT NULL'), 0, 'no message was quarantined')
  for $headquarters, $store;
is(scalar(grep { /^store[.]/ } $kafka->topics), 8, 'stores that opened meanwhile have their topics');

done_testing();
