# A large batch of events into a type 1 target, against the MERGE that it replaces.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Events qw(first_events later_events sparse_events define_target load_target must_agree $KEPT);
use Bench::Report qw(heading report);
use Bench::States;

my ($rows, $events) = (scaled(1_000_000), scaled(500_000));
my $whole = later_events($rows, $events);
my $sparse = sparse_events($whole);
my @values = qw(name city credit);

sub merge_statement
{
	my ($source, @assignments) = @_;

	return <<~"SQL";
		MERGE INTO run.target t USING ($source) e ON t.id = e.id
		WHEN MATCHED AND e.changed_at > t.changed_at AND e.op = 'D' THEN DELETE
		WHEN MATCHED AND e.changed_at > t.changed_at THEN
		    UPDATE SET @{[ join ', ', @assignments ]}, changed_at = e.changed_at
		WHEN NOT MATCHED AND e.op <> 'D' THEN INSERT VALUES (e.id, e.name, e.city, e.credit, e.changed_at)
		SQL
}

# DISTINCT ON would lose values of sparse events: each column needs its last since the last delete.
sub sparse_merge_statement
{
	my @last_values = map {
		"(array_agg($_ ORDER BY changed_at DESC) "
		  . "FILTER (WHERE $_ IS NOT NULL AND changed_at >= coalesce(deleted_at, '-infinity')))[1] AS $_"
	} @values, 'op';
	my $source = <<~"SQL";
		SELECT id, max(changed_at) AS changed_at, bool_or(op = 'D') AS is_reset, @{[ join ', ', @last_values ]}
		FROM (SELECT *, max(changed_at) FILTER (WHERE op = 'D') OVER (PARTITION BY id) AS deleted_at
		      FROM run.events) d
		GROUP BY id
		SQL

	return merge_statement($source,
		map { "$_ = CASE WHEN e.is_reset THEN e.$_ ELSE coalesce(e.$_, t.$_) END" } @values);
}

# The WITH clauses that apply_changes gives a target and its primary key.
sub storage_clauses
{
	my ($db) = @_;

	define_target($db, 'model');
	return map {
		$db->query("SELECT 'WITH (' || array_to_string(reloptions, ', ') || ')' "
			  . "FROM pg_class WHERE oid = '$_'::regclass")
	} qw(model.target model.target_pkey);
}

sub build_table
{
	my ($db, $batch, %options) = @_;
	my ($table_storage, $key_storage) = $options{is_packed} ? ('', '') : storage_clauses($db);

	$db->query(<<~"SQL");
		CREATE SCHEMA run;
		CREATE TABLE run.events AS $batch;
		CREATE TABLE run.target $table_storage AS SELECT $KEPT FROM run.events WITH NO DATA;
		ALTER TABLE run.target ADD PRIMARY KEY (id) $key_storage;
		INSERT INTO run.target SELECT $KEPT FROM (@{[ first_events($rows) ]}) e
		SQL
	return;
}

sub build_dataset
{
	my ($db, $batch, %options) = @_;

	define_target($db, 'run', %options);
	load_target($db, 'run', first_events($rows));
	$db->query("INSERT INTO run.events $batch");
	return;
}

heading(<<~"TEXT");
	$events events (5% deletes, 20% new keys) into $rows rows, as type 1.
	Baseline: MERGE over DISTINCT ON, from a table that holds just those events, into one
	with the same key and fill factors.
	Sparse updates give one column of three, and their MERGE aggregates each column's last value.
	TEXT

my $states = Bench::States->new(
	merge => sub { build_table(@_, $whole) },
	packed_merge => sub { build_table(@_, $whole, is_packed => 1) },
	kept => sub { build_dataset(@_, $whole) },
	unkept => sub { build_dataset(@_, $whole, except_column_list => q{'{op,changed_at}'}) },
	sparse_merge => sub { build_table(@_, $sparse) },
	sparse => sub { build_dataset(@_, $sparse, ignore_null_updates => 'true') });

# A pair for interleave, which times a statement or else a refresh.  Variants that are given the
# same kind of events must leave the same rows.
sub variant
{
	my ($state, $kind, $statement) = @_;
	my $measure = sub {
		my ($db) = @_;
		my $ms = elapsed_ms(
			sub { $statement ? $db->query($statement) : $db->refresh('run.target', 'apply_changes') });

		must_agree($db, "the rows after $kind events", 'SELECT id, name, city, credit FROM run.target');
		return $ms;
	};

	return ($state => sub { $states->in_copy($state, $measure) });
}

my $merge = merge_statement('SELECT DISTINCT ON (id) * FROM run.events ORDER BY id, changed_at DESC',
	map { "$_ = e.$_" } @values);
my $ms = interleave(
	variant('merge', 'whole', $merge),
	variant('packed_merge', 'whole', $merge),
	variant('kept', 'whole'),
	variant('unkept', 'whole'),
	variant('sparse_merge', 'sparse', sparse_merge_statement()),
	variant('sparse', 'sparse'));

$states->drop;
report(
	'the sequence is a kept column',
	samples => $ms->{kept},
	baseline => $ms->{merge},
	unit => 'ms',
	times_faster => 1.3);
report(
	'the same, MERGE with default fill',
	samples => $ms->{kept},
	baseline => $ms->{packed_merge},
	unit => 'ms');
report('the sequence is not kept', samples => $ms->{unkept}, baseline => $ms->{merge}, unit => 'ms');
report(
	'sparse, with ignore_null_updates',
	samples => $ms->{sparse},
	baseline => $ms->{sparse_merge},
	unit => 'ms');
