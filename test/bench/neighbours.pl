# What refreshes and the application cost each other: waits, old snapshots, open loads, and the log.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Report qw(heading report verdict number);
use Bench::Session;
use List::Util qw(max);

my $rows = scaled(300_000);
my $commits = scaled(60_000);
my $open_batches = scaled(4_000);
my $db = Bench::Session->new;

sub measure_waits
{
	my $writer = Bench::Session->new;
	my $longest;
	my $insert = sub {
		$longest = max($longest, elapsed_ms(sub { $writer->query('INSERT INTO events VALUES (-1, 2, 1, 1)') }));
	};
	my $watch = sub {
		my ($label, $sql) = @_;

		$longest = 0;
		$insert->();
		$db->query($sql, $insert);
		verdict($label, number($longest) . ' ms', 'under 100 ms', $longest < 100);
	};
	my $refresh = 'SELECT count(*) FROM dlt.refresh()';

	$writer->query('SET synchronous_commit = off');
	$db->query(<<~"SQL");
		CREATE TABLE events (id int, day int, v int, w int) PARTITION BY LIST (day);
		CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
		CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
		INSERT INTO events SELECT i, 1 + (i > 50)::int, i, i FROM generate_series(1, $rows) i;
		CREATE VIEW chosen AS SELECT id, v FROM events;
		SELECT dlt.create_materialized_view('running',
		    'SELECT id, sum(v) OVER (PARTITION BY id / 10 ORDER BY id) FROM chosen')
		SQL

	heading("A writer's longest INSERT while a view of $rows rows is refreshed.\n");
	$watch->('first build', $refresh);
	$db->query('CREATE OR REPLACE VIEW chosen AS SELECT id, v FROM events WHERE w > 0');
	$watch->('rebuild, once the view reads another column', $refresh);

	# An open query holds the detach between its two transactions, and the timeout leaves it there.
	my $report = Bench::Session->new;
	$report->query('BEGIN; SELECT FROM events LIMIT 1');
	$db->query(<<~'SQL');
		SET statement_timeout = '500ms';
		\set ON_ERROR_STOP off
		\warn '  (the next error is intended)'
		ALTER TABLE events DETACH PARTITION events_1 CONCURRENTLY;
		\set ON_ERROR_STOP on
		RESET statement_timeout
		SQL
	$report->query('COMMIT');
	$watch->('rebuild during DETACH CONCURRENTLY', $refresh);
	$db->query('ALTER TABLE events DETACH PARTITION events_1 FINALIZE');
	$watch->('rebuild after it', $refresh);
	$db->query(q{SELECT dlt.drop('running')});
	return;
}

# An old snapshot holds back only its own database, so each case has one.
sub create_accounts
{
	my ($database) = @_;

	$db->query("CREATE DATABASE $database");
	my $session = Bench::Session->new($database);

	$session->query(<<~'SQL');
		CREATE EXTENSION dlt;
		SET synchronous_commit = off;
		CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance int, note text);
		ALTER TABLE accounts ALTER note SET STORAGE EXTERNAL;
		INSERT INTO accounts SELECT i, i % 1000, 0 FROM generate_series(1, 100000) i;
		INSERT INTO accounts VALUES (0, 0, 0, repeat('x', 140000));
		SELECT dlt.create_materialized_view('totals',
		    'SELECT branch, sum(balance), count(note) FROM accounts GROUP BY 1', refresh_policy => 'incremental');
		SELECT dlt.refresh();
		CREATE PROCEDURE pay(payments int) LANGUAGE plpgsql AS $$
		DECLARE
		    account int;
		BEGIN
		    FOR i IN 1..payments LOOP
		        account := 1 + random() * 99999;
		        UPDATE accounts SET balance = balance + 1 WHERE id = account;
		        COMMIT;
		    END LOOP;
		END $$
		SQL
	return $session;
}

# The mean time of a statement that follows 20 commits.
sub after_payments
{
	my ($payer, $session, $sql) = @_;
	my $total = 0;

	for (1 .. 20)
	{
		my $runner = $session->();

		$payer->query('CALL pay(20)');
		$total += elapsed_ms(sub { $runner->query($sql) });
		$payer->query('SELECT count(*) FROM dlt.refresh()');
	}
	return $total / 20;
}

sub measure_refreshes
{
	my @cases = qw(calm old_snapshot open_load);
	my %payer = map { $_ => create_accounts($_) } @cases;
	my $idler = Bench::Session->new('old_snapshot');
	my $loader = Bench::Session->new('open_load');

	$idler->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$payer{$_}->query("CALL pay($commits); SELECT count(*) FROM dlt.refresh()") for qw(calm old_snapshot);
	$payer{calm}->query('VACUUM');
	$loader->query('BEGIN');
	for (1 .. $open_batches)
	{
		$loader->query('UPDATE accounts SET balance = balance + 1 WHERE id = 0');
		$payer{open_load}->query('CALL pay(1)');
	}
	$payer{open_load}->query('SELECT count(*) FROM dlt.refresh()');

	heading(<<~"TEXT");
		After 20 commits: behind a snapshot that is $commits commits old, or beside $open_batches uncommitted batches.
		Baseline: the same in a database with neither.
		TEXT
	for my $measure (
		[ 'refresh', 'SELECT count(*) FROM dlt.refresh()' ],
		[ 'new connection', 'SELECT count(*) FROM dlt.refresh()', 'connects' ],
		[ 'dlt.datasets', 'TABLE dlt.datasets' ])
	{
		my ($label, $sql, $connects) = @$measure;
		my $sampler = sub {
			my ($case) = @_;
			my $session = sub { $connects ? Bench::Session->new($case) : $payer{$case} };

			return sub { after_payments($payer{$case}, $session, $sql) };
		};
		my $ms = interleave(map { $_ => $sampler->($_) } @cases);

		report(
			"$label, " . tr/_/ /r,
			samples => $ms->{$_},
			baseline => $ms->{calm},
			unit => 'ms',
			ratio_at_most => 1.5) for qw(old_snapshot open_load);
	}
	return;
}

sub measure_log
{
	my $updates = 200;
	my $log_size = q{SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relname ~ '^log_\d+$'};

	$db->query(<<~'SQL');
		CREATE TABLE documents (id int PRIMARY KEY, status int, hits int, body text);
		INSERT INTO documents SELECT 1, 0, 0, string_agg(md5(i::text), '') FROM generate_series(1, 3200) i;
		SELECT dlt.create_materialized_view('by_status', 'SELECT status, count(*) FROM documents GROUP BY 1');
		SELECT dlt.create_materialized_view('sizes', 'SELECT id, length(body) FROM documents');
		SELECT dlt.create_streaming_table('ids', 'SELECT id FROM STREAM(documents, skip_changes => true)');
		SELECT dlt.refresh()
		SQL

	heading("Log written for an update of a row with a 100 kB body, which two views and a stream read.\n");
	for my $case ([ hits => 'a column that no reader needs' ], [ status => 'a column of the view without the body' ])
	{
		my ($column, $label) = @$case;
		my $before = $db->query($log_size);

		$db->query("UPDATE documents SET $column = $column + 1") for 1 .. $updates;
		my $bytes = ($db->query($log_size) - $before) / $updates;

		verdict($label, number($bytes) . ' B', 'under 2000 B', $bytes < 2000);
	}
	return;
}

measure_waits();
measure_log();
measure_refreshes();
