# What it costs to lengthen a varchar that many large datasets hold.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled pgbench_rounds);
use Bench::Report qw(heading report);
use Bench::Session;

my $rows = scaled(1_000_000);
my $db = Bench::Session->new;
my $length = 20;

$db->query(<<~"SQL");
	CREATE TABLE accounts (id int PRIMARY KEY, name varchar($length), grp int, seq int);
	INSERT INTO accounts SELECT i, 'name ' || i, i % 8, 1 FROM generate_series(1, $rows) i;
	CREATE TABLE unread (LIKE accounts);

	SELECT dlt.create_streaming_table('bronze.accounts', 'SELECT * FROM STREAM(public.accounts)');
	SELECT dlt.create_streaming_table('bronze.by_group', 'SELECT * FROM STREAM(public.accounts)', partition_by => 'grp');
	SELECT dlt.create_streaming_table('silver.accounts', 'SELECT * FROM STREAM(bronze.accounts)');
	SELECT dlt.apply_changes('silver.mirror', 'CHANGES(public.accounts)', '{id}');
	SELECT dlt.apply_changes('silver.history', 'bronze.accounts', '{name}', 'seq', stored_as_scd_type => 2);

	SELECT dlt.create_materialized_view('gold.' || name, query)
	FROM (VALUES
	    ('names', 'SELECT name, grp FROM public.accounts'),
	    ('by_name', 'SELECT name, count(*) FROM silver.accounts GROUP BY 1'),
	    ('distinct_names', 'SELECT DISTINCT name FROM bronze.by_group'),
	    ('joined', 'SELECT m.id, h.name FROM silver.mirror m JOIN silver.history h USING (name)'),
	    ('above', 'SELECT name, count FROM gold.by_name WHERE count > 0')) views (name, query);
	SELECT dlt.refresh()
	SQL

heading(<<~"TEXT");
	Lengthening a varchar under ten datasets of $rows rows (three streaming tables, two of apply_changes, five views).
	pgbench: about five commands a round, each committed, the first on a new connection.
	Baseline: the same command on a table that nothing reads.
	TEXT

# A length that did not grow would change nothing, so each command takes the next from a sequence.
$db->query('CREATE SEQUENCE length START ' . ($length + 1));
my $alter = q{DO $$ BEGIN EXECUTE format('ALTER TABLE %s ALTER name TYPE varchar(%%s)', nextval('length')); END $$};
my $ms = pgbench_rounds(scripts => { map { $_ => sprintf $alter, $_ } qw(unread accounts) }, transactions => 5, synchronous_commit => 'on', prepare => sub { $db->query('CHECKPOINT') });

report('ALTER TABLE', samples => $ms->{accounts}, baseline => $ms->{unread}, unit => 'ms', under => 200);
