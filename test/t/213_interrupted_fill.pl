# A definition that dies while it fills a dataset leaves no capture behind.
use strict;
use warnings;

use Dlt::Node;
use Test::More;

my $node = Dlt::Node->launch('fill');
my $is_captured = q{EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'visits'::regclass)};

$node->sql(<<~'SQL');
	CREATE TABLE orders AS SELECT 1 AS id;
	CREATE TABLE visits AS SELECT 1 AS id;
	-- They pass for immutable, since nothing is captured for a view that is always recomputed.
	CREATE FUNCTION quit(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN pg_terminate_backend(pg_backend_pid()); END';
	CREATE FUNCTION hang(int) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN pg_sleep(600); END';
	SELECT dlt.create_materialized_view('v', 'SELECT id FROM orders');
	SELECT dlt.refresh('v');
	SQL

# Have the fill do this, once the capture of a further table has been committed.
sub interrupt
{
	my ($action) = @_;

	return ($node->attempt("SELECT dlt.create_materialized_view('v', \$\$ SELECT id, $action AS x FROM orders JOIN visits USING (id) \$\$)"))[2];
}

like(interrupt('1 / (id - 1)'), qr/division by zero.*SET dlt.fill_on_define = off/s, 'a failure names the way on');
$node->wait_until('capture ends after an error', "SELECT NOT $is_captured");

like(interrupt('quit(id)'), qr/terminating connection/, 'a session is ended');
$node->wait_until('capture ends with the session', "SELECT NOT $is_captured");

my $session = $node->background_psql($node->database, on_error_stop => 0);

$session->query_until(qr/begun/, <<~'SQL');
	\echo begun
	SELECT dlt.create_materialized_view('v', 'SELECT id, hang(id) AS x FROM orders JOIN visits USING (id)');
	SQL
$node->wait_until('the fill is under way', q{SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')});
$node->sql('INSERT INTO visits VALUES (2); INSERT INTO orders VALUES (2); CHECKPOINT');
$node->stop('immediate');
$session->{run}->kill_kill;
$node->start;
is($node->sql("SELECT $is_captured"), 't', 'a crash leaves the capture');
$node->refresh('v');
$node->wait_until('until the next refresh', "SELECT NOT $is_captured");
$node->holds('v', 'SELECT id FROM orders', 'the view is as it was defined');

done_testing();
