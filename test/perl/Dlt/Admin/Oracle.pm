# What must be true after every operation.  It asks dlt only for refreshes, states and events; what
# the tables should hold comes from the ledger.
package Dlt::Admin::Oracle;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Admin::Ledger;
use Dlt::Admin::Pipeline;
use Dlt::Soak::Oracle;
use Dlt::Sql qw(difference);
use Time::HiRes qw(sleep);

sub schema
{
	return <<~'SQL';
		CREATE SCHEMA probe;
		GRANT USAGE ON SCHEMA probe TO PUBLIC;

		-- The relations in which the caller can read a word, as text or as bytes.
		CREATE FUNCTION probe.showing(word text) RETURNS SETOF regclass LANGUAGE plpgsql AS $$
		DECLARE
		    relation regclass;
		    pattern text := word || '|' || encode(word::bytea, 'hex');
		    is_shown boolean;
		BEGIN
		    FOR relation IN
		        SELECT oid FROM pg_class
		        WHERE relkind IN ('r', 'p', 'v', 'm') AND relnamespace::regnamespace::text !~ '^(pg_|information_schema|ledger|door)'
		          AND has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
		    LOOP
		        BEGIN
		            EXECUTE format('SELECT bool_or(ROW(t.*)::text ~ $1) FROM %s t', relation) INTO is_shown USING pattern;
		        EXCEPTION WHEN OTHERS THEN
		            is_shown := SQLERRM ~ pattern;
		        END;
		        IF is_shown THEN
		            RETURN NEXT relation;
		        END IF;
		    END LOOP;
		END $$;

		CREATE FUNCTION probe.digest(relation regclass, OUT digest text) LANGUAGE plpgsql STABLE AS $$
		BEGIN
		    EXECUTE format('SELECT ROW(count(*), sum(hashtext(ROW(t.*)::text)))::text FROM ONLY %s t', relation) INTO digest;
		END $$;
		SQL
}

# A query that describes the database, a line for each object.  The scope "datasets" leaves out the
# rows that writers change.  What workers change is always left out.
sub inventory_query
{
	my ($scope) = @_;
	my $has_rows = $scope eq 'datasets' ? "nspname NOT IN ('{app}', 'ledger')" : 'true';

	return <<~"SQL";
		WITH relations AS (
		    SELECT c.*, $has_rows AS has_rows FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		    WHERE nspname !~ '^(pg_|information_schema|dlt|live)')
		SELECT concat_ws(' ', oid::regclass, relkind, relowner::regrole, relrowsecurity, relispartition,
		                 CASE WHEN relkind = 'r' AND has_rows THEN probe.digest(oid) END) FROM relations
		UNION ALL SELECT concat_ws(' ', 'constraint', conrelid::regclass, conname)
		          FROM pg_constraint JOIN relations r ON r.oid = conrelid WHERE contype <> 'n'
		UNION ALL SELECT concat_ws(' ', 'policy', polrelid::regclass, polname) FROM pg_policy JOIN relations r ON r.oid = polrelid
		UNION ALL SELECT concat_ws(' ', 'dataset', dataset, kind, pipeline, owner) FROM dlt.datasets
		UNION ALL SELECT concat_ws(' ', 'flow', dataset, flow, kind, md5(query)) FROM dlt.flows
		UNION ALL SELECT concat_ws(' ', 'expectation', dataset, name, passed, failed) FROM dlt.expectations
		UNION ALL SELECT concat_ws(' ', 'quarantine', dataset, count(*)) FROM dlt.quarantine GROUP BY dataset
		SQL
}

sub inventory
{
	my ($db, $scope) = @_;

	return $db->query(inventory_query($scope));
}

sub check_inventory
{
	my ($db, $scope, $wanted, $cause) = @_;
	my $mismatch = Dlt::Soak::Oracle::mismatch([ inventory($db, $scope) ], $wanted);

	croak "the database is not as it should be after $cause:\n$mismatch\n" if $mismatch ne '';
	return;
}

# A query for the rows by which a dataset or a source differs from its model.
sub comparison
{
	my ($name) = @_;
	my $difference = difference('(' . Dlt::Admin::Pipeline::stored($name) . ')', Dlt::Admin::Pipeline::model($name));

	return "SELECT '$name: ' || fault FROM ($difference) d (fault)";
}

sub differences
{
	my ($db, @names) = @_;

	return @names ? $db->query(map { comparison($_) } @names) : ();
}

# A query for the rows of a dataset's model that it lacks.
sub losses
{
	my ($name) = @_;
	my ($model, $stored) = (Dlt::Admin::Pipeline::model($name), Dlt::Admin::Pipeline::stored($name));

	return "SELECT 'lost: $name: ' || ROW(r.*)::text FROM (($model) EXCEPT ALL ($stored)) r LIMIT 5";
}

sub leaks
{
	my ($db) = @_;

	return $db->query('SET LOCAL ROLE {curious}', "SELECT 'a hidden row shows in ' || probe.showing('" . Dlt::Admin::Pipeline::secret() . "')");
}

# The state of each dataset.  One that is gone is "dropped" if its last event says so, or else "missing".
sub states
{
	my ($db) = @_;
	my $names = join ', ', map { "('$_', '{$_}')" } Dlt::Admin::Pipeline::datasets();

	return map { split /\|/ } $db->query(<<~"SQL");
		SELECT key, coalesce(state, (SELECT nullif(event, 'created') FROM dlt.event_log e
		                             WHERE e.dataset = n.dataset AND event IN ('created', 'dropped')
		                             ORDER BY event_id DESC LIMIT 1), 'missing')
		FROM (VALUES $names) n (key, dataset) LEFT JOIN dlt.datasets USING (dataset)
		SQL
}

sub complain
{
	my ($subject, @faults) = @_;

	croak join "\n", "$subject:", @faults, '' if @faults;
	return;
}

# What is wrong with some datasets, of which those in a hash may say that they are not to be trusted.
sub faults
{
	my ($db, $is_excused, @names) = @_;
	my %state = states($db);
	my @doubted = grep { $state{$_} !~ /^(?:fresh|stale|refreshed|new)$/ } @names;
	my %is_doubted = map { $_ => 1 } @doubted;

	return (map { "$_ is $state{$_}" } grep { !$is_excused->{$_} || $state{$_} !~ /^(?:failed|blocked|dropped)$/ } @doubted),
	  map { /^([\w.]+):/ ? "$_, and is $state{$1}" : $_ } differences($db, grep { !$is_doubted{$_} } @names);
}

# Workers refresh the live datasets, and record failures, in their own time.
sub await
{
	my ($db, $is_excused, @names) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (my @faults = faults($db, $is_excused, @names))
	{
		complain('datasets neither come to equal their models nor say so', @faults) if time > $deadline;
		sleep 0.05;
	}
	return;
}

# The writers are paused.
sub check
{
	my ($db, @excused) = @_;
	my %is_excused = map { $_ => 1 } @excused;
	my @datasets = Dlt::Admin::Pipeline::datasets();
	my %is_late = map { $_ => 1 } @excused, grep { $db->is_continuous && Dlt::Admin::Pipeline::is_live($_) } @datasets;
	my @prompt = grep { !$is_late{$_} } @datasets;

	complain('a writer failed', $db->writer_failures);
	$db->query('CALL ledger.post()');
	complain("the user's own tables are wrong", differences($db, Dlt::Admin::Pipeline::sources()));

	# A change log has rows only while they wait.
	complain('a policy is of no use', leaks($db));

	my %state = states($db);

	complain('datasets are wrong, but say that they are fresh', differences($db, grep { $state{$_} eq 'fresh' } @datasets));
	$db->query('SELECT FROM dlt.refresh(' . $db->selector(@prompt) . ')');
	$db->attempt("SELECT FROM dlt.refresh('{$_}')") for grep { $is_excused{$_} && $state{$_} ne 'dropped' } @datasets;
	complain('datasets are wrong after a refresh', faults($db, {}, @prompt));
	await($db, \%is_excused, grep { $is_late{$_} } @datasets);
	complain("the user's own tables are wrong", $db->query("SELECT count(*) || ' remarks' FROM {app.remarks} HAVING count(*) <> 1"));
	return;
}

# Lose a row, double another and lift a policy, and return the checks' complaints about each.
sub sabotage
{
	my ($db) = @_;
	my $secret = Dlt::Admin::Pipeline::secret();
	my $complaint = sub { eval { $db->check; 1 } ? 'no complaint' : $@ };

	$db->run(
		"INSERT INTO door.events VALUES (-1, 0, 0, 'lost'), (-2, 0, 0, 'doubled')",
		"INSERT INTO door.payroll VALUES (-1, 0, 0, '$secret')",
		map { Dlt::Admin::Ledger::enter("app.$_", 'insert', "door.$_ WHERE id < 0") } qw(events payroll));
	$db->check;
	$db->run('DELETE FROM {team.events} WHERE id = -1', 'INSERT INTO {team.events} SELECT * FROM {team.events} WHERE id = -2');
	my $about_rows = $complaint->();

	$db->run('ALTER TABLE {app.payroll} DISABLE ROW LEVEL SECURITY');
	return $about_rows, $complaint->();
}

1;
