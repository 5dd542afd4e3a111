# Refreshes and writers that are cancelled, terminated or timed out under load.
use strict;
use warnings;

use Dlt::Transfers;
use Dlt::Node;
use Test::More;

my $node = Dlt::Node->launch('cancel');
my $transfers = Dlt::Transfers->new($node);

$transfers->start;
$transfers->run_for(10, 1);

$node->sql('SELECT pg_cancel_backend(' . $transfers->hold_refresh . ')');
like($transfers->held_outcome, qr/canceling statement due to user request/,
	'a refresh can be cancelled');
is($node->sql('SELECT count(*) FROM held.entries'), 0, 'nothing of it is kept');

$node->wait_until('the cancellation is on record',
	"SELECT EXISTS (SELECT FROM dlt.updates WHERE selector = 'held')");
like(
	$node->sql(
		<<~'SQL'), qr/^cancelled[|]held.gated(?:[|][^|]*user request[^|]*){3}$/, 'it is on record');
	SELECT u.state, e.dataset, u.error, e.message, d.last_error
	FROM dlt.updates u JOIN dlt.event_log e USING (update_id) JOIN dlt.datasets d USING (dataset)
	WHERE u.selector = 'held' AND e.level = 'error'
	SQL

$node->sql('SELECT pg_terminate_backend(' . $transfers->hold_refresh . ')');
like($transfers->held_outcome, qr/terminating connection/, 'a refresh can be terminated');
is($node->sql('SELECT count(*) FROM held.entries'), 0, 'nothing of it is kept');

# A definition has a timer running, which may fire at any point of the process's exit.
$node->sql(<<~'SQL');
	CREATE FUNCTION end_session() RETURNS event_trigger LANGUAGE plpgsql AS $$
	BEGIN
	    IF current_setting('application_name') = 'doomed' THEN
	        PERFORM pg_sleep(random() / 200), pg_terminate_backend(pg_backend_pid()), pg_sleep(10);
	    END IF;
	END $$;
	CREATE EVENT TRIGGER end_session ON ddl_command_end EXECUTE FUNCTION end_session();
	SQL
my $definition = q{SET application_name = doomed; SELECT dlt.create_materialized_view('doomed', 'SELECT 1 AS id')};

is(scalar(grep { ($node->attempt($definition))[2] =~ /terminating connection due to administrator/ } 1 .. 40),
	40, 'a definition can be terminated');
$node->sql('DROP FUNCTION end_session CASCADE');

# Ever longer timeouts strike at ever later points, in one session that must survive them all.
my (undef, $output, $messages) =
  $node->attempt(join('', map { <<~"SQL" } 1 .. 40), on_error_stop => 0);
	SET statement_timeout = 0;
	SET statement_timeout = $_;
	INSERT INTO entries SELECT 1, 0, repeat(md5(i::text), 8) FROM generate_series(1, 1500) i
	WHERE $_ < 10;
	SELECT FROM dlt.refresh('held', full_refresh => $_ % 10 = 0, allow_loss => true);
	\\echo survived
	SQL
my @errors = $messages =~ /(?:ERROR|FATAL): +(.*)/g;

is(scalar(grep { $_ eq 'survived' } split /\n/, $output), 40, 'the session survives its timeouts');
cmp_ok(scalar @errors, '>', 0, 'some statements time out');
is(join("\n", grep { !/statement timeout/ } @errors), '', 'and there are no other errors');
$node->wait_until('a timeout is on record',
	"SELECT EXISTS (SELECT FROM dlt.updates WHERE error LIKE '%statement timeout%')");

$transfers->run_for(10, 1);
$transfers->stop;
$transfers->check('afterwards');

done_testing();
