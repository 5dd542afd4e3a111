# Pipelines over a ledger that pgbench writes to and refreshes.
#
# Every transaction leaves the sum of the balances equal to the sum of the entries, so the
# datasets of one refresh must agree on it too.  The pipelines "fast" and "slow" are refreshed by
# the load.  "held" is left to the test, which can hold its refresh half way.
package Dlt::Transfers;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Sql qw(define_stream define_view);
use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;

my @PIPELINES = qw(fast slow held);

my %VIEWS = (
	branches => 'SELECT branch, count(*), sum(balance) AS balance, min(balance) AS lowest '
	  . 'FROM public.accounts GROUP BY branch',
	turnover => 'SELECT a.branch, count(*), sum(e.amount) AS amount FROM public.entries e '
	  . 'JOIN public.accounts a ON a.id = e.account GROUP BY a.branch');

my $DEPOSIT = <<~'SQL';
	WITH paid AS (UPDATE accounts SET balance = balance + :amount WHERE id = :id RETURNING id)
	INSERT INTO entries SELECT id, :amount, 'deposit' FROM paid;
	SQL

# More than a batch, so that it reaches the log before its transaction ends.
my $BULK = <<~'SQL';
	INSERT INTO entries SELECT :id, 0, repeat(md5(i::text), 8) FROM generate_series(1, 1500) i;
	SQL

my $REOPEN = <<~'SQL';
	WITH closed AS (DELETE FROM accounts WHERE id = :id RETURNING *)
	INSERT INTO accounts SELECT id, (branch + 1) % 7, balance FROM closed;
	SQL

# Scripts by name@weight.  Each locks one account, so that the writers cannot deadlock.
my %WRITERS = (
	'deposit@50' => $DEPOSIT,
	'move@10' => "UPDATE accounts SET branch = (branch + 1) % 7 WHERE id = :id;\n",
	'reopen@10' => $REOPEN,
	'abort@10' => "BEGIN;\n${DEPOSIT}ROLLBACK;\n",
	'savepoint@15' =>
	  "BEGIN;\n${DEPOSIT}SAVEPOINT s;\n${DEPOSIT}ROLLBACK TO s;\n${DEPOSIT}COMMIT;\n",
	'large@1' =>
	  "BEGIN;\n${DEPOSIT}SAVEPOINT s;\n${BULK}ROLLBACK TO s;\n${BULK}${DEPOSIT}COMMIT;\n",
	'large_abort@1' => "BEGIN;\n${DEPOSIT}${BULK}ROLLBACK;\n");

sub new
{
	my ($class, $node) = @_;

	$node->sql(<<~'SQL' . join '', map { pipeline($_) } @PIPELINES);
		CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance numeric);
		INSERT INTO accounts SELECT i, i % 7, 0 FROM generate_series(1, 200) i;
		CREATE TABLE entries (account int, amount numeric, note text) PARTITION BY HASH (account);
		CREATE TABLE entries_0 PARTITION OF entries FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE entries_1 PARTITION OF entries FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE INDEX ON entries (account);

		CREATE SEQUENCE fast_rounds;
		CREATE SEQUENCE slow_rounds;
		CREATE FUNCTION agree(VARIADIC sums numeric[]) RETURNS void LANGUAGE plpgsql AS $$
		BEGIN
		    IF (SELECT count(DISTINCT coalesce(s, 0)) FROM unnest(sums) s) > 1 THEN
		        RAISE 'the sums differ: %', sums;
		    END IF;
		END $$;

		-- Waits while another session holds advisory lock 1.
		CREATE FUNCTION gate(value numeric) RETURNS numeric LANGUAGE plpgsql IMMUTABLE AS $$
		BEGIN
		    PERFORM pg_advisory_xact_lock_shared(1);
		    RETURN value;
		END $$;
		SQL
	$node->sql(
		define_view('held.gated', 'SELECT sum(gate(amount)) FROM held.entries WHERE amount <> 0'));
	$node->refresh('*');
	return bless { node => $node, clients => {} }, $class;
}

sub pipeline
{
	my ($name) = @_;

	return define_stream("$name.entries", 'SELECT * FROM STREAM(public.entries)'), <<~"SQL",
		SELECT dlt.apply_changes('$name.accounts', 'SELECT * FROM CHANGES(public.accounts)', '{id}',
		    '_change_id', apply_as_deletes => '_change_type = ''delete''',
		    column_list => '{id,branch,balance}');
		SQL
	  map { define_view("$name.$_", $VIEWS{$_}) } sort keys %VIEWS;
}

# A refresh that fails unless its datasets agree with each other, and with any other sums given.
sub reader
{
	my ($name, $isolation, @sums) = @_;
	my $sums = join ', ', map { "(SELECT $_)" } @sums,
	  "sum(amount) FROM $name.entries", "sum(amount) FROM $name.turnover",
	  "sum(balance) FROM $name.accounts", "sum(balance) FROM $name.branches";

	return <<~"SQL";
		BEGIN ISOLATION LEVEL $isolation;
		SELECT FROM dlt.refresh('$name');
		SELECT agree($sums);
		COMMIT;
		SELECT nextval('${name}_rounds');
		SQL
}

sub start_client
{
	my ($self, $name, $options, %scripts) = @_;
	my $folder = PostgreSQL::Test::Utils::tempdir;
	my $client = $self->{clients}{$name} = { output => '' };
	my @command = (
		'pgbench', '--no-vacuum', '--failures-detailed',
		"--time=$PostgreSQL::Test::Utils::timeout_default",
		@{$options});

	for my $script (sort keys %scripts)
	{
		append_to_file("$folder/" . ($script =~ s/\@\d+$//r),
			"\\set id random(1, 200)\n\\set amount random(-50, 100)\n$scripts{$script}");
		push @command, "--file=$folder/$script";
	}
	$client->{process} = IPC::Run::start([ @command, $self->{node}->connstr('postgres') ],
		'<', \undef, '>&', \$client->{output});
	return;
}

sub start
{
	my ($self) = @_;

	$self->start_client('writers', [ '--client=4', '--rate=300' ], %WRITERS);
	$self->start_client('fast', ['--rate=40'], fast => reader('fast', 'READ COMMITTED'));
	$self->start_client('slow', ['--rate=3'],
		slow => reader('slow', 'REPEATABLE READ', 'sum(balance) FROM public.accounts'));
	return;
}

# Wait until the fast and the slow reader have each refreshed so many more times.
sub run_for
{
	my ($self, $fast, $slow) = @_;
	my $node = $self->{node};
	my $enough = $node->sql(<<~"SQL");
		SELECT format('SELECT f.last_value > %s AND s.last_value > %s FROM fast_rounds f, slow_rounds s',
		              f.last_value + $fast, s.last_value + $slow)
		FROM fast_rounds f, slow_rounds s
		SQL

	$node->wait_until(
		'the readers have made progress',
		sub {
			for my $client (values %{ $self->{clients} })
			{
				$client->{process}->pump_nb;
				croak $client->{output} if $client->{output} =~ /error:/;
			}
			return $node->sql($enough) eq 't';
		});
	return;
}

# End the load, and assert that it met no errors.  Only the slow reader, being above READ
# COMMITTED, may have had serialization failures.
sub stop
{
	my ($self) = @_;

	for my $name (sort keys %{ $self->{clients} })
	{
		my $client = delete $self->{clients}{$name};
		my $kind = $name eq 'slow' ? 'deadlock failures' : 'failed transactions';

		# pgbench takes this to mean that its time is up.
		$client->{process}->signal('ALRM');
		ok($client->{process}->finish, "$name: no errors") or diag $client->{output};
		like($client->{output}, qr/^number of $kind: 0 /m, "$name: no $kind");
	}
	return;
}

# Collect the clients of a server that has crashed.
sub abandon
{
	my ($self) = @_;

	$_->{process}->kill_kill for values %{ $self->{clients} };
	$self->{clients} = {};
	return;
}

# Start a refresh of "held" that writes held.entries and then waits.  Return its process id.
sub hold_refresh
{
	my ($self) = @_;
	my $node = $self->{node};
	my $waiter =
	  "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted";
	my $held = $self->{held} = { output => '' };

	$self->deposit;
	$held->{gate} = $node->background_psql('postgres');
	$held->{gate}->query_safe('SELECT pg_advisory_lock(1)');
	$held->{process} = IPC::Run::start(
		[ 'psql', '-X', '-c', "SELECT FROM dlt.refresh('held')", $node->connstr('postgres') ],
		'<', \undef, '>&', \$held->{output});
	$node->wait_until('the refresh is half way', "SELECT EXISTS ($waiter)");
	return $node->sql($waiter);
}

# Wait for the held refresh to be ended, and return what its client was told.
sub held_outcome
{
	my ($self) = @_;
	my $held = delete $self->{held};

	$held->{process}->finish;
	$held->{gate}->quit;
	return $held->{output};
}

# Commit one deposit, so that each source has a change for each reader.
sub deposit
{
	my ($self) = @_;

	$self->{node}->wait_until('a deposit is made',
		"\\set id 1\n\\set amount 5\n" . ($DEPOSIT =~ s/;$/ RETURNING true;/r));
	return;
}

# With the load stopped, assert that one more refresh brings everything up to date.
sub check
{
	my ($self, $when) = @_;
	my $node = $self->{node};

	$self->deposit;
	my $methods = $node->refresh('*');
	for my $name (@PIPELINES)
	{
		$node->holds("$name.$_", "TABLE public.$_", "$when: $name.$_ equals its source")
		  for qw(entries accounts);
		for my $view (sort keys %VIEWS)
		{
			$node->holds("$name.$view", $VIEWS{$view}, "$when: $name.$view equals its query");
			is($methods->{"$name.$view"}, 'incremental', "$when: $name.$view was not rebuilt");
		}
	}
	$node->holds('held.gated', 'SELECT sum(amount) FROM entries', "$when: held.gated is right");
	is($node->logged_batches, 0, "$when: the logs are empty");
	return;
}

1;
