# A few changed rows in a large hierarchy, and the first build of a recursive view.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;
use List::Util qw(pairs);

my $rows = scaled(200_000);
my $levels = scaled(10_000);
my $db = Bench::Session->new;

# Each has five children.  One node in ten also links back to a node anywhere, which makes cycles.
my $TABLES = <<~'SQL';
	CREATE TABLE nodes (id int PRIMARY KEY, parent int, name text);
	CREATE TABLE links (tail int, head int);
	INSERT INTO nodes SELECT i, nullif((i + 3) / 5, 0), 'node ' || i FROM generate_series(1, ROWS) i;
	INSERT INTO links SELECT parent, id FROM nodes WHERE parent IS NOT NULL
	    UNION ALL SELECT id, 1 + id::bigint * 7919 % ROWS FROM nodes WHERE id % 10 = 0;
	CREATE INDEX ON nodes (parent);
	CREATE INDEX ON links (tail);
	SQL

my @QUERIES = (
	'depth and path' => <<~'SQL',
		WITH RECURSIVE tree AS (
		    SELECT id, 0 AS depth, name AS path FROM nodes WHERE parent IS NULL
		    UNION ALL
		    SELECT n.id, depth + 1, path || '/' || name FROM nodes n JOIN tree ON n.parent = tree.id)
		SELECT * FROM tree
		SQL
	'reachability' => <<~'SQL');
		WITH RECURSIVE reached (id) AS (SELECT 1 UNION SELECT head FROM links JOIN reached ON tail = id)
		SELECT * FROM reached
		SQL

sub define
{
	my ($query) = @_;

	$db->query("SELECT dlt.create_materialized_view('gold.result', \$\$$query\$\$, refresh_policy => 'incremental')");
	return;
}

# The time that some work takes in a connection that has done nothing else.
sub in_new_connection
{
	my ($work) = @_;
	my $session = Bench::Session->new;

	return elapsed_ms(sub { $work->($session) });
}

sub plain_ms
{
	my ($query) = @_;

	return in_new_connection(sub { $_[0]->query("SELECT count(q.*) FROM ($query) q") });
}

sub refresh_ms
{
	my ($method) = @_;

	return in_new_connection(sub { $_[0]->refresh('gold.result', $method) });
}

# Move a node that has five children and no grandchildren, add a leaf, and remove one.
sub change
{
	my ($count, $round) = @_;
	my ($moved, $added, $removed) = (int($count / 5) - $round, $count + $round, $count - $round);

	$db->query(<<~"SQL");
		UPDATE nodes SET parent = 2 WHERE id = $moved;
		UPDATE links SET tail = 2 WHERE head = $moved;
		INSERT INTO nodes VALUES ($added, 7, 'new');
		INSERT INTO links VALUES (7, $added);
		DELETE FROM nodes WHERE id = $removed;
		DELETE FROM links WHERE head = $removed
		SQL
	return;
}

sub measure_changes
{
	my ($count) = @_;
	my $round = 0;

	for my $pair (pairs @QUERIES)
	{
		my ($name, $query) = @{$pair};

		define($query);
		$db->refresh('gold.result', 'full');
		$db->query('VACUUM ANALYZE');
		my $ms = interleave(
			plain => sub { plain_ms($query) },
			refresh => sub { change($count, ++$round); refresh_ms('incremental') });

		report("$name, $count rows", samples => $ms->{refresh}, baseline => $ms->{plain},
			unit => 'ms', times_faster => 5);
		$db->query(q{SELECT dlt.drop('gold.result')});
	}
	return;
}

sub measure_build
{
	my ($name, $query) = @_;
	my $ms = interleave(
		table => sub {
			my $taken = in_new_connection(sub { $_[0]->query("CREATE TABLE copy AS $query") });

			$db->query('DROP TABLE copy');
			return $taken;
		},
		build => sub {
			define($query);
			my $taken = refresh_ms('full');

			$db->query(q{SELECT dlt.drop('gold.result')});
			return $taken;
		});

	report($name, samples => $ms->{build}, baseline => $ms->{table}, unit => 'ms', ratio_at_most => 1.4);
	return;
}

sub load
{
	my ($count) = @_;

	$db->query('DROP TABLE IF EXISTS nodes, links; ' . $TABLES =~ s/ROWS/$count/gr . 'VACUUM ANALYZE');
	return;
}

heading(<<~'TEXT');
	Refreshing a recursive view after three nodes have changed, in a new connection.
	Baseline: counting the rows of the plain query, in a new connection.
	TEXT
for my $count (10 * $rows, $rows)
{
	load($count);
	measure_changes($count);
}

heading(<<~"TEXT");
	The first build of the same views, with $rows rows.
	Baseline: CREATE TABLE AS, with no index.
	TEXT
measure_build(@{$_}) for pairs @QUERIES;

heading(<<~"TEXT");
	Moving a chain of $levels levels, which changes the depth of each row.
	Baseline: counting the rows of the plain query.
	TEXT
my $chain = $QUERIES[1] =~ s/, name AS path|, path \|\| '\/' \|\| name//gr;

$db->query(<<~"SQL");
	TRUNCATE nodes;
	INSERT INTO nodes SELECT i, nullif(i - 1, 0) FROM generate_series(1, $levels) i;
	ANALYZE nodes
	SQL
define($chain);
$db->refresh('gold.result', 'full');
my $ms = interleave(
	plain => sub { plain_ms($chain) },
	refresh => sub {
		$db->query('UPDATE nodes SET parent = 3 - parent WHERE id = 3');
		refresh_ms('incremental');
	});

report('every level changes', samples => $ms->{refresh}, baseline => $ms->{plain}, unit => 'ms');
