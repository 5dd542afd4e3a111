# The memory that a connection keeps for the plans of wide views, written as dbt's models are.

use strict;
use warnings FATAL => 'all';

use Bench::Report qw(verdict number);
use Bench::Session;
use List::Util qw(max min);

my $COLUMNS = 100;
my $STAGES = 10;
my $views = max(2, min(30, int(30 * $ENV{SCALE})));
my $db = Bench::Session->new;

# Each stage takes every column of the one before, and joins an aggregate to it.
sub model
{
	my @stages = ('stage_0 AS (SELECT * FROM accounts)');

	for my $stage (1 .. $STAGES)
	{
		push @stages, <<~"SQL";
			stage_$stage AS (
			    SELECT earlier.*, paid.total AS total_$stage
			    FROM stage_@{[ $stage - 1 ]} earlier
			    LEFT JOIN (SELECT account, sum(amount) AS total FROM payments GROUP BY 1) paid ON account = id)
			SQL
	}
	return 'WITH ' . join(', ', @stages) . " SELECT * FROM stage_$STAGES";
}

sub megabytes
{
	my ($session, $contexts) = @_;

	return $session->query(
		"SELECT coalesce(sum(total_bytes), 0) / 2 ^ 20 FROM pg_backend_memory_contexts WHERE name LIKE '$contexts'");
}

$db->query(<<~"SQL");
	CREATE TABLE accounts AS
	SELECT id, @{[ join ', ', map { "id + $_ AS field_$_" } 1 .. $COLUMNS ]} FROM generate_series(1, 100) id;
	CREATE TABLE payments AS SELECT id AS account, 1 AS amount FROM accounts;
	ALTER TABLE accounts ADD PRIMARY KEY (id);
	CREATE INDEX ON payments (account);
	ANALYZE
	SQL
$db->query("SELECT dlt.create_materialized_view('models.model_$_', '@{[ model() ]}', refresh_policy => 'incremental')")
  for 1 .. $views;
$db->refresh("models.model_$_", 'full') for 1 .. $views;
$db->query('UPDATE accounts SET field_1 = 0 WHERE id = 1; INSERT INTO payments VALUES (2, 1)');

my $session = Bench::Session->new;
my $before = megabytes($session, '%');

$session->refresh("models.model_$_", 'incremental') for 1 .. $views;
my $plans = megabytes($session, 'dlt%');

print "\nMemory that a new connection keeps after refreshing $views views of $COLUMNS columns and $STAGES left joins.\n";
verdict("dlt's memory contexts, which hold the plans", number($plans) . ' MB', 'at most 40 MB', $plans <= 40);
verdict("growth of all contexts, with the server's caches", number(megabytes($session, '%') - $before) . ' MB');
