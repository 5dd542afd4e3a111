# What stores report of their reading, as headquarters and Kafka's own tool see it.
use strict;
use warnings;

use Dlt::Kafka;
use Dlt::Pipelines;
use Test::More;
use Time::HiRes qw(time);

my $kafka = Dlt::Kafka->spawn(acls => 1);
my $headquarters = Dlt::Pipelines->launch_preloaded('headquarters', "dlt.kafka_timeout = '30s'");
my $store = Dlt::Pipelines->launch_preloaded('store', "dlt.kafka_timeout = '30s'", "dlt.poll_interval = '50ms'", 'max_prepared_transactions = 1');
my $REPORTERS = "FROM pg_stat_activity WHERE backend_type = 'dlt offset reporter'";

$kafka->wait_until_ready;
$kafka->create_server($_, 'edge') for $headquarters, $store;

sub status
{
	my ($columns, $name) = @_;

	return $headquarters->sql("SELECT $columns FROM dlt.store_status('to_stores') WHERE store = '" . ($name // 1) . "'");
}

# Store 1 comes to have this state, number of messages and SQLSTATE.
sub shows
{
	my ($wanted, $name) = @_;
	my $deadline = time + 40;
	my $found;

	$headquarters->wait_until($name, sub { ($found = status('state, behind, sqlstate')) eq $wanted || time > $deadline });
	return is($found, $wanted, $name);
}

sub publish
{
	my ($change) = @_;

	return $headquarters->sql("$change; SELECT dlt.refresh('edge.feed'); SELECT dlt.refresh('to_stores')");
}

sub replicate
{
	my ($target, $topic, $type) = @_;

	return $store->sql(<<~"SQL");
		SELECT dlt.apply_changes('$target', keys => '{id}', source => \$\$STREAM read_kafka(
		  server => 'edge', topics => '$topic', format => 'json', record => 'public.$type', schema => 'id int, amount int')\$\$)
		SQL
}

sub error_of
{
	my ($node, $script) = @_;

	return ($node->attempt($script))[2];
}

sub refresh_store
{
	return $store->sql("SELECT dlt.refresh('shop')");
}

sub wait_for_reporters
{
	return $store->wait_until('the reporters have ended', "SELECT count(*) = 0 $REPORTERS");
}

$headquarters->sql(<<~'SQL');
	CREATE TABLE stores AS SELECT generate_series(1, 2) AS store;
	CREATE TABLE prices (store int, id int, amount numeric);
	CREATE TABLE products (id int, amount int);
	SELECT dlt.create_demux('edge.feed', stores => 'TABLE stores');
	SELECT dlt.add_route('edge.feed', 'prices', keys => '{store,id}', store_column => 'store');
	SELECT dlt.add_route('edge.feed', 'products', keys => '{id}', shared => true);
	SELECT dlt.create_kafka_sink('to_stores', 'edge.feed', server => 'edge', topic => 'store.{store}',
	                             copies => 1, shared_topic => 'masters.{copy}', topic_config => '{"partitions": 2}');
	SELECT dlt.refresh('edge.feed');
	SQL
shows('unserved||', 'a store whose topic is yet to be made is not served');
publish('INSERT INTO prices SELECT store, id, id FROM stores, generate_series(1, 10) id; INSERT INTO products VALUES (1, 1), (2, 2)');
is(status('state, behind, reported_at, reporter'), 'unreported|||', 'a store that has never read has not reported');

my $before_reading = $store->sql('SELECT now()');

replicate('shop.prices', 'store.1', 'prices');
refresh_store();
$headquarters->wait_until('the store has reported', sub { status('reporter') ne '' });
is(status('state'), 'unreported', 'nor has one that leaves out its shared topic');
replicate('shop.products', 'masters.0', 'products');
refresh_store();
shows('caught up|0|', 'the short call reports by itself');
is(status("reported_at BETWEEN '$before_reading' AND now()"), 't', 'with the time');
is(status('state', 2), 'unreported', 'and for that store alone, although the other shares a topic with it');

$headquarters->sql("UPDATE prices SET amount = amount + 1 WHERE id <= 3; SELECT dlt.refresh('edge.feed')");
shows('behind|0|', 'entries that wait for the sink leave a store behind');
publish('INSERT INTO products VALUES (3, 3), (4, 4)');
shows('behind|5|', 'the messages of both topics count');
$store->sql("BEGIN; SAVEPOINT s; SELECT dlt.refresh('shop.prices'); ROLLBACK TO s; SELECT dlt.refresh('shop.products'); COMMIT");
shows('behind|3|', 'what was rolled back is not reported');

replicate('shop.again', 'store.1', 'prices');
$store->sql("SELECT dlt.refresh('shop.prices')");
shows('behind|13|', 'the flow that is furthest behind counts');
$store->sql("DROP TABLE shop.again CASCADE");
refresh_store();
shows('caught up|0|', 'but not once it is dropped');

$store->sql(<<~'SQL');
	CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no %', NEW USING ERRCODE = 'P0042'; END$$;
	CREATE TRIGGER refuse BEFORE INSERT ON shop.prices FOR EACH ROW EXECUTE FUNCTION refuse();
	SQL
publish('INSERT INTO prices VALUES (1, 11, 11)');
$store->attempt("SELECT dlt.refresh('shop')");
shows('failed|1|P0042', 'a failed refresh is reported with its SQLSTATE');
$store->sql('ALTER TABLE shop.prices DISABLE TRIGGER refuse');
$store->sql("SELECT dlt.create_pipeline('shop', mode => 'continuous'); SELECT dlt.start('shop')");
shows('caught up|0|', 'a continuous pipeline reports that the failure is over');
$store->sql('ALTER TABLE shop.prices ENABLE TRIGGER refuse');
publish('INSERT INTO prices VALUES (1, 12, 12)');
shows('failed|1|P0042', 'and reports its own');
$store->sql("SELECT dlt.stop('shop'); DROP TRIGGER refuse ON shop.prices");

wait_for_reporters();
$kafka->delete_topic('store.1');
publish('SELECT');
shows('unreported||', 'a report does not outlive its topic');
refresh_store();
shows('caught up|0|', 'and the store reports on the new one');

publish('INSERT INTO prices VALUES (1, 13, 1e20)');
refresh_store();
shows('quarantined|0|', 'a store that has set a message aside is not caught up');

# Kafka's tool is the oracle for the offsets, and moves them to show that no flow goes by them.
$kafka->create_topic('plain', partitions => 2);
$kafka->produce('plain', map { { value => $_, partition => $_ % 2 } } 1 .. 5);
$store->sql(<<~'SQL');
	ALTER SERVER edge OPTIONS ("group.id" 'monitored');
	SELECT dlt.create_streaming_table('other.plain', $$SELECT * FROM STREAM read_kafka('edge', topics => 'plain', format => 'text')$$);
	SELECT dlt.refresh('other');
	SQL
$kafka->produce('plain', { value => 6, partition => 0 });
my $lags = $store->sql("SELECT topic, partition, position, lag FROM dlt.kafka_offsets ORDER BY 1, 2");

like($lags, qr/^plain\|0\|2\|1$/m, 'a flow lags');
wait_for_reporters();
is(join("\n", sort map { join '|', @$_[ 1, 2, 3, 5 ] } grep { $_->[0] eq 'monitored' } $kafka->consumer_groups(qw(--describe --group monitored))),
	$lags, 'kafka-consumer-groups shows the same offsets and lag under group.id');
$kafka->consumer_groups(qw(--reset-offsets --to-latest --execute --all-groups --all-topics));
is(status('state, reported_at'), 'unreported|', "another program's offsets give no time, and no place in a shared topic");
$store->sql("SELECT dlt.refresh('other')");
is($store->sql('SELECT count(*) FROM other.plain'), 6, "a flow does not go by the group's offsets");
shows('quarantined|0|', 'and the next report replaces them');
like(error_of($store, q{ALTER SERVER edge OPTIONS (SET "group.id" '')}), qr/invalid value for option "group.id"/, 'a group needs a name');

wait_for_reporters();
$store->sql(q{ALTER SERVER edge OPTIONS (DROP "group.id", ADD "enable.reports" 'false')});
publish('UPDATE prices SET amount = 13 WHERE id = 13');
refresh_store();
wait_for_reporters();
is(status('behind'), 1, 'a copy can be kept from reporting');
$store->sql(<<~'SQL');
	ALTER SERVER edge OPTIONS (DROP "enable.reports");
	CREATE TABLE lookup (id int);
	SELECT dlt.create_streaming_table('other.joined', $$SELECT id FROM STREAM read_kafka('edge', topics => 'plain', format => 'text'), lookup$$);
	BEGIN; LOCK lookup; PREPARE TRANSACTION 'locked';
	SQL
refresh_store();
shows('quarantined|0|', 'a lock on a table that some flow joins holds up no report');
$store->sql("ROLLBACK PREPARED 'locked'");

$kafka->forbid_group('dlt.stores', 'read', 'describe');
my $log_start = -s $store->logfile;

publish('UPDATE prices SET amount = 14 WHERE id = 13');
refresh_store();
is($store->sql('SELECT amount FROM shop.prices WHERE id = 13'), 14, 'a store that may not report reads on');
$store->wait_for_log(qr/LOG: +could not report offsets to Kafka: could not use consumer group "dlt.stores"/, $log_start);
like(error_of($headquarters, 'SELECT dlt.store_status()'), qr/could not use consumer group "dlt.stores"/, 'headquarters names the group');
$kafka->forbid_group('dlt.stores');

# The broker stops answering between the reading and the commit.  The reporter gives up if it has no
# connection after ten seconds, so little is done meanwhile.
wait_for_reporters();
my $pid = $kafka->{pid};
my $started = time;

$store->sql("BEGIN; SELECT dlt.refresh('shop');\n\\! kill -STOP $pid\nCOMMIT");
cmp_ok(time - $started, '<', 20, 'a commit does not wait for the report');
$store->wait_until('the reporter waits, and holds no snapshot', "SELECT bool_and(backend_xmin IS NULL) $REPORTERS");
$kafka->thaw;
$headquarters->wait_until('the report arrives late', sub { status('behind') eq '0' });

$kafka->freeze;
like(error_of($headquarters, "SET dlt.kafka_timeout = '500ms'; SELECT dlt.store_status()"),
	qr/could not reach Kafka server "edge"/, 'without the brokers headquarters does not guess');
$kafka->thaw;

$store->append_conf('postgresql.conf', 'max_worker_processes = 0');
$store->restart;
$log_start = -s $store->logfile;
refresh_store();
ok($store->wait_for_log(qr/LOG: +could not report offsets to Kafka: no background worker is free/, $log_start),
	'a store without a free worker refreshes, and says why it does not report');

$headquarters->sql('CREATE ROLE viewer; GRANT USAGE ON SCHEMA edge TO viewer; GRANT SELECT ON edge.to_stores TO viewer');
my $seen = 'SET ROLE viewer; SELECT count(*) FROM dlt.store_status()';

is($headquarters->sql($seen), 0, 'a role that cannot read the feed sees no store');
is($headquarters->sql("GRANT SELECT ON edge.feed TO viewer; $seen"), 2, 'one that can sees all');
is($headquarters->sql("ALTER TABLE edge.feed ENABLE ROW LEVEL SECURITY; $seen"), 0, 'unless a policy is in the way');

done_testing();
