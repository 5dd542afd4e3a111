# Each kind of trouble makes one of the manual's alert queries give a row, and health makes none.
use strict;
use warnings;

use Dlt::Pipelines;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $node = Dlt::Pipelines->launch('monitoring', 'max_logical_replication_workers = 0');
my ($queries) = slurp_file("$ENV{DLT_ROOT}/docs/operations.md") =~ /^## Monitoring.*?```sql\n(.*?)```/ms;

# The sorted rows of all the alert queries, with no patience, and leaving out events that were seen before.
sub alerts
{
	my ($seen) = @_;
	my $sql = $queries =~ s/'15 minutes'/'0'/gr;

	$sql =~ s/FROM dlt\.event_log/FROM (SELECT * FROM dlt.event_log WHERE event_id > $seen) e/;
	return join "\n", sort split /\n/, $node->sql($sql);
}

# Cause some trouble in a healthy database, and wait for the alert.
sub alerts_to
{
	my ($name, $expected, $trouble) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $seen = $node->sql('SELECT max(event_id) FROM dlt.event_log');

	is(alerts($seen), '', "no alert before $name");
	ref $trouble ? $trouble->() : $node->sql($trouble);
	$node->wait_until($name, sub { alerts($seen) =~ $expected });
	return pass($name);
}

sub restart_with
{
	my (@settings) = @_;

	$node->append_conf('postgresql.conf', $_) for @settings;
	return $node->restart;
}

my $refresh = 'SELECT FROM dlt.refresh();';
my $folder = $node->data_dir . '/landing';

mkdir $folder or BAIL_OUT("could not make $folder: $!");
$node->create_gate;
$node->sql(<<~"SQL");
	CREATE TABLE t (n int);
	CREATE FUNCTION scaled(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN \$1;
	CREATE SERVER landing FOREIGN DATA WRAPPER dlt_files OPTIONS (path '$folder');
	SELECT dlt.create_streaming_table('p.rows', 'SELECT n FROM STREAM(t) WHERE gate()');
	SELECT dlt.create_streaming_table('p.copy', 'SELECT n FROM STREAM(p.rows, skip_changes => true)');
	SELECT dlt.create_materialized_view('p.shares', 'SELECT 100 / scaled(n) AS share FROM p.rows');
	SELECT dlt.create_materialized_view('p.total', 'SELECT sum(share) FROM p.shares');
	SELECT dlt.create_streaming_table('p.files', \$\$SELECT n FROM STREAM read_files('landing', format => 'csv', schema => 'n int')\$\$);
	SELECT dlt.expect('p.rows', 'small', 'n < 100');
	$refresh
	SQL

alerts_to('a change that waits above', qr/^p\.total\|stale/m, 'INSERT INTO t VALUES (1)');
$node->sql($refresh);
alerts_to('a file that waits', qr/^p\.files\|stale/m, "COPY (SELECT 1 AS n) TO '$folder/a.csv' (FORMAT csv, HEADER)");
$node->sql($refresh);
alerts_to('a replaced function', qr/^p\.total\|stale/m,
	'CREATE OR REPLACE FUNCTION scaled(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 2');
$node->sql($refresh);
alerts_to('a broken expectation', qr/\|refreshed\|p\.rows/, "INSERT INTO t VALUES (100); $refresh");
alerts_to('a view that was never built', qr/^p\.now\|new/m,
	q{SELECT dlt.create_materialized_view('p.now', 'SELECT clock_timestamp()')});
$node->sql($refresh);
like(alerts('1e9'), qr/^p\.now\|\d/m, 'a view that goes out of date by itself');
$node->sql(q{SELECT dlt.drop('p.now')});

alerts_to('a refresh that hangs', qr/^p\.rows\|\d+\|/m,
	sub { $node->set_gate('closed'); $node->sql(q{INSERT INTO t VALUES (2); SELECT dlt.start('p')}) });
$node->set_gate('open');
is($node->run_update(q{'p'}), 'completed', 'it ends');

alerts_to('a continuous pipeline that was not started', qr/^p\|idle/m,
	q{SELECT dlt.create_pipeline('p', mode => 'continuous')});
is($node->sql(q{SELECT FROM dlt.start('p'); SELECT state IN ('queued', 'running') FROM dlt.pipelines}),
	't', 'one that is starting is not stalled');
alerts_to('a restart without preloading', qr/^p\|stalled/m, \&restart_with);
$node->sql(<<~'SQL');
	SELECT dlt.stop('p');
	SELECT dlt.create_pipeline('p', mode => 'triggered', schedule => '1 day');
	SQL
alerts_to('the same for a schedule', qr/^p\|stalled/m, \&restart_with);
$node->sql(q{SELECT dlt.create_pipeline('p', schedule => '')});

# A full refresh that is stopped between a table and its stream must not leave the rows to come twice.
$node->sql(q{SELECT dlt.create_streaming_table('p.copy', 'SELECT n FROM STREAM(p.rows, skip_changes => true) WHERE pg_advisory_xact_lock_shared(1) IS NOT NULL')});
my $holder = $node->background_psql('postgres');
$holder->query_safe('SELECT pg_advisory_lock(1)');
$node->sql(q{SELECT dlt.start('p', full_refresh => true)});
$node->wait_until('the stream starts over', q{SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted});
$node->sql(q{SELECT dlt.stop('p')});
$holder->quit;
$node->wait_for_jobs(0);
$node->sql($refresh);
$node->holds('p.copy', 'TABLE t', 'a stopped full refresh doubles no row');
is($node->run_update(q{'p', full_refresh => true}), 'completed', 'and one that goes on completes');
$node->holds('p.copy', 'TABLE t', 'with the same rows');

alerts_to('no slot for a worker', qr/^p\|stalled/m,
	sub { restart_with('max_worker_processes = 1'); $node->sql(q{SELECT dlt.start('p')}) });
$node->sql(q{SELECT dlt.stop('p')});
alerts_to('no slot for a scheduler', qr/^p\|stalled/m,
	sub { restart_with('max_worker_processes = 0'); $node->sql(q{SELECT dlt.start('p')}) });
$node->sql(q{SELECT dlt.stop('p')});
alerts_to(
	'a failure that no worker can put on record',
	qr/^p\.shares\|failed\|division by zero.*^p\.total\|blocked\|\|\{p\.shares\}/ms,
	sub { $node->attempt("INSERT INTO t VALUES (0); $refresh") });
$node->sql(q{SELECT dlt.drop('p.shares', cascade => true); } . $refresh);

alerts_to('rows in quarantine', qr/^p\.rows\|1$/m,
	"SELECT dlt.expect_or_quarantine('p.rows', 'small', 'n < 100'); INSERT INTO t VALUES (200); $refresh");
$node->sql(q{SELECT dlt.discard('p.rows')});
alerts_to('a stream that can no longer be read', qr/^p\.rows\|failed/m, 'ALTER TABLE t SET UNLOGGED');
$node->sql(q{SELECT dlt.drop('p.rows', cascade => true); CREATE TABLE u (n int);
	SELECT dlt.create_streaming_table('p.orphan', 'SELECT n FROM STREAM(u)');} . $refresh);
alerts_to('a flow that a cascade took', qr/^p\.orphan\|failed/m, 'DROP TABLE u CASCADE');

done_testing();
