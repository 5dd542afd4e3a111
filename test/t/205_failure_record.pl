# A failed refresh stays on record, though its transaction rolls back.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Orders qw(copy_stream new_orders orders_table);
use Dlt::Sql qw(define_view);
use Test::More;

my $node = Dlt::Node->launch('failures');
my $as_owner = "SET ROLE analyst;\n";
my $refresh = "SELECT FROM dlt.refresh('shares');";
my $failures = 0;

$node->sql(<<~'SQL');
	CREATE ROLE analyst;
	CREATE ROLE visitor;
	GRANT CREATE ON SCHEMA public TO analyst;
	SQL
$node->sql(
	join '',
	$as_owner,
	orders_table('orders'),
	new_orders('orders', 1, 3),
	copy_stream('orders'),
	define_view('shares', 'SELECT id, 100 / amount AS share FROM orders_copy'),
	$refresh,
	'GRANT SELECT ON shares TO visitor');

# Wait for one more failure, and return its dataset, whether it has ended, and its two messages.
sub next_failure
{
	$failures++;
	$node->wait_until('the failure is on record',
		"SELECT count(*) >= $failures FROM dlt.updates WHERE state = 'failed'");
	return $node->sql($as_owner . <<~'SQL');
		SELECT e.dataset, u.finished_at >= u.started_at, u.error, e.message
		FROM dlt.updates u JOIN dlt.event_log e USING (update_id)
		WHERE u.state = 'failed' AND e.level = 'error'
		ORDER BY update_id DESC LIMIT 1
		SQL
}

sub status_of
{
	my ($dataset, $role) = @_;

	return $node->sql(
		"SET ROLE $role; SELECT state, last_error FROM dlt.datasets WHERE dataset = '$dataset'");
}

my $division = qr/^public.shares[|]t[|].*division by zero.*[|].*division by zero/;

$node->sql("INSERT INTO orders VALUES (4, 1, 0, 'free')");
$node->fails($as_owner . $refresh, qr/ERROR:  22012/, 'an error in a query fails the refresh');
like(next_failure(), $division, 'it is in updates and event_log');
like(status_of('public.shares', 'analyst'), qr/^failed[|].*division by zero/, 'and in datasets');
is(status_of('public.orders_copy', 'analyst'), 'stale|', 'the dataset upstream is not blamed');
is($node->sql('SELECT count(*) FROM orders_copy'), 3, 'and its part of the refresh is undone');

is(status_of('public.shares', 'visitor'),
	'failed|', 'a reader of the dataset is not told the error');
is(
	$node->sql(
		'SET ROLE visitor; SELECT count(*) FROM dlt.updates; SELECT count(*) FROM dlt.event_log'),
	"0\n0",
	'nor shown updates and events');

$node->sql($as_owner . <<~'SQL');
	DO $$
	BEGIN
	    PERFORM dlt.refresh('shares');
	EXCEPTION WHEN division_by_zero THEN
	END $$
	SQL
like(next_failure(), $division, 'an error that the caller catches is on record');

$node->sql($as_owner . "SELECT dlt.expect_or_fail('orders_copy', 'paid', 'amount > 0')");
$node->fails("$as_owner BEGIN; $refresh", qr/ERROR:  23514/, 'an expectation fails the refresh');
like(next_failure(), qr/^public.orders_copy[|]t[|].*paid.*[|].*paid/, 'the record names the rule');

$node->fails(
	"$as_owner BEGIN;"
	  . define_view('doomed', 'SELECT 1 / amount AS x FROM orders')
	  . "SELECT FROM dlt.refresh('doomed')",
	qr/ERROR:  22012/,
	'a dataset fails in the transaction that defined it');
like(next_failure(), qr/^public.doomed[|]/, 'the record outlives the dataset');

$node->sql($as_owner . "SELECT dlt.expect_or_drop('orders_copy', 'paid', 'amount > 0'); $refresh");
is(status_of($_, 'analyst'), 'fresh|', "a good refresh clears the error of $_")
  for qw(public.orders_copy public.shares);

$node->restart;
is($node->sql("SELECT count(*) FROM dlt.updates WHERE state = 'failed'"),
	$failures, 'each failure stays on record once');

# Which of dlt's own tables, and dlt.datasets, have a text.
sub copies_of
{
	my ($text) = @_;

	return $node->sql(<<~"SQL");
		SELECT string_agg(rtrim(name, '_0123456789'), ',' ORDER BY name)
		FROM (SELECT oid::regclass::text FROM pg_class
		      WHERE relnamespace = 'dlt_internal'::regnamespace AND relkind = 'r'
		      UNION ALL VALUES ('dlt.datasets')) tables (name)
		WHERE query_to_xml(format('SELECT t::text FROM %s t', name), false, true, '')::text LIKE '%$text%'
		SQL
}

$node->sql(<<~'SQL');
	CREATE TABLE people (id int, phone text);
	CREATE TABLE parts (weight text);
	INSERT INTO people VALUES (1, 'ask Zelda');
	INSERT INTO parts VALUES ('heavy');
	SELECT dlt.create_streaming_table('crm.people', 'SELECT * FROM STREAM(public.people, skip_changes => true)');
	SELECT dlt.create_materialized_view('crm.' || name, 'SELECT phone::bigint FROM ' || source)
	FROM (VALUES ('below', 'crm.people'), ('beside', 'public.people'), ('gone', 'crm.people')) v (name, source);
	SELECT dlt.create_materialized_view('weights', 'SELECT weight::int FROM parts');
	SELECT dlt.create_pipeline('crm', development => true);
	SELECT dlt.expect_or_fail('crm.people', 'has_number', $$phone ~ '[0-9]'$$);
	SQL
for my $dataset (qw(weights crm.people))
{
	$node->fails("SELECT dlt.refresh('$dataset')", qr/heavy|Zelda/, "$dataset fails");
	next_failure();
}
$node->sql(q{SELECT dlt.drop_expectation('crm.people', 'has_number'); SELECT dlt.start('crm')});
next_failure();
$node->sql(q{SELECT dlt.drop('crm.gone')});
is(copies_of('Zelda'), 'dlt.datasets,dlt_internal.event,dlt_internal.log,dlt_internal.update', 'errors quote a row');

# The last failure is put on record while the purge runs, or after it.
$node->sql(<<~'SQL');
	DO $$
	BEGIN
	    PERFORM dlt.refresh('crm.below');
	EXCEPTION WHEN invalid_text_representation THEN
	    PERFORM dlt.purge('crm.people', 'id = 1');
	END $$
	SQL
next_failure();
is(copies_of('Zelda'), 'dlt_internal.log', 'a purge leaves only the delete that waits for a view');
$node->refresh('crm.below');
is(copies_of('Zelda'), '', 'and its refresh no copy at all');
like(status_of('crm.beside', 'NONE'), qr/^failed[|].*removed by a purge/, 'a failed dataset stays so');
is($node->sql(q{SELECT DISTINCT details FROM dlt.event_log WHERE dataset = 'crm.below' AND level = 'error'}),
	'{"sqlstate": "22P02"}', 'the errors keep their SQLSTATE');
is(copies_of('heavy'), 'dlt.datasets,dlt_internal.event,dlt_internal.update', 'and unrelated ones their text');

$node->sql(<<~'SQL');
	SELECT dlt.create_materialized_view('crm.ratio', 'SELECT 1 / (count(*) - count(*)) FROM crm.people');
	INSERT INTO people (id) VALUES (77);
	SELECT dlt.refresh('crm.people');
	SQL
$node->fails(q{SELECT dlt.refresh('crm.ratio')}, qr/division by zero/, 'a view fails with a message that quotes nothing');
next_failure();
$node->sql(q{SELECT dlt.purge('crm.people', 'id = 77')});
is($node->sql(q{SELECT message FROM dlt.event_log WHERE dataset = 'crm.ratio' AND level = 'error'}),
	'division by zero', 'a purge leaves that message');

done_testing();
