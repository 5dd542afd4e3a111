# Small tables, full of NULLs and duplicates, and random histories of changes to them.
#
# A history is a list of actions, any of which can be left out:
#
#   { sql }                      a statement; with "rebuilds", one that may force a full refresh
#   { table, columns, rows }     an INSERT
#   { open, actions, close }     a transaction or a savepoint
#   { define }                   define the views
#   { refresh, first }           refresh and check the views whose bit is set in a mask
package Dlt::Random::Tables;

use strict;
use warnings;

use Dlt::Random qw(between chance pick several shuffled);
use Exporter qw(import);

our @EXPORT_OK = qw(tables schema history);

my @TABLES = qw(keyed keyless indexed parted);
my $KEYS = 16;
my $STEPS = 7;
my $ALL_VIEWS = ~0;

# The time windows end on these bounds.  A row on one, or a microsecond later, has crossed it by the
# next transaction; so no test has to wait, and a replay crosses at the same point.
my @BOUNDS = ("now() - interval '1 day'", 'now()', "now() + interval '1 hour'");

# No two values of a column are equal but written differently.
my @COLUMNS = (
	{ name => 'a', type => 'int', values => [ 0 .. 3, 'NULL' ] },
	{ name => 'b', type => 'int', values => [ -1, 1, 1, 2, 5, 'NULL' ] },
	{ name => 'price', type => 'numeric', values => [ '0', '1', '1.5', '-2.25', '10', 'NULL' ] },
	{
		name => 'weight',
		type => 'numeric',
		values => [
			('1', '0.5', '0.001', '-0.5', '1e20', 'NULL') x 6, "'NaN'",
			"'Infinity'", "'-Infinity'" ] },
	{ name => 'tag', type => 'text', values => [ "'x'", "'y'", "''", 'NULL' ] },
	{
		name => 'seen',
		type => 'time',
		values => [
			(map { ($_, "$_ + interval '1 us'") } @BOUNDS),
			"now() - interval '3 days'",
			"now() + interval '3 days'",
			"'infinity'", 'NULL' ] },
	{ name => 'due', type => 'date', values => [ (map { "current_date + $_" } -2 .. 2), 'NULL' ] });

my @NAMES = map { $_->{name} } @COLUMNS;

# The tables, as relations for Dlt::Random::From.
sub tables
{
	my @columns = map { +{ name => $_->{name}, type => $_->{type}, canonical => 1 } } @COLUMNS;
	my $id = { name => 'id', type => 'int', canonical => 1 };

	return map { +{ name => $_, columns => [ @columns, $_ eq 'keyed' ? $id : () ] } } @TABLES,
	  'ONLY keyless';
}

sub statements
{
	my (@statements) = @_;

	return map { +{ sql => $_ } } @statements;
}

# Actions that make and fill all that a query may use.
sub schema
{
	my @columns = (
		'a int', 'b int', 'price numeric(6, 2)', 'weight numeric',
		'tag text', 'seen timestamptz', 'due date');
	my ($columns, $reversed) = map { join ', ', @{$_} } \@columns, [ reverse @columns ];
	my $index = sub {
		'CREATE INDEX ON ' . pick(qw(keyed indexed parted)) . ' (' . pick(@NAMES, 'a, b') . ')';
	};

	return statements(
		"CREATE TABLE keyed (id int PRIMARY KEY, $columns)",
		"CREATE TABLE keyless ($columns)",
		"CREATE TABLE heir ($reversed)",
		'ALTER TABLE heir INHERIT keyless',
		"CREATE TABLE indexed ($columns)",
		"CREATE TABLE parted ($columns) PARTITION BY LIST (a)",
		'CREATE TABLE parted_low PARTITION OF parted FOR VALUES IN (0, 1)',
		"CREATE TABLE parted_rest ($reversed)",
		'ALTER TABLE parted ATTACH PARTITION parted_rest DEFAULT',
		(map { "CREATE INDEX ON indexed ($_)" } qw(a b seen)),
		several(0, 3, $index),
		'CREATE FUNCTION stable(n int) RETURNS int STABLE LANGUAGE plpgsql '
		  . "AS 'BEGIN RETURN n; END'",
		'CREATE FUNCTION add_square(total numeric, n numeric) RETURNS numeric IMMUTABLE STRICT '
		  . 'RETURN total + n * n',
		"CREATE AGGREGATE sum_of_squares(numeric) "
		  . "(SFUNC = add_square, STYPE = numeric, INITCOND = '0')"
	  ),
	  insert('heir', 3), map { insert($_, chance(0.04) ? 1 : 10) } @TABLES;
}

sub row
{
	return map { pick(@{ $_->{values} }) } @COLUMNS;
}

sub insert
{
	my ($table, $count) = @_;
	my @rows = map { [ row() ] } 1 .. $count;

	@rows = map { chance(0.3) ? pick(@rows) : $_ } @rows;
	return { table => $table, columns => \@NAMES, rows => \@rows } if $table ne 'keyed';
	return {
		table => $table,
		columns => [ 'id', @NAMES ],
		rows => [ map { [ between(1, $KEYS), @{$_} ] } @rows ] };
}

sub assignment
{
	my $column = pick(@COLUMNS, @COLUMNS[ 0, 1 ]);

	return "$column->{name} = " . (chance(0.05) ? $column->{name} : pick(@{ $column->{values} }));
}

sub some_rows
{
	my $column = pick(@COLUMNS[ 0, 1, 2, 4 ]);
	my $value = pick(@{ $column->{values} });

	return "$column->{name} " . ($value eq 'NULL' ? 'IS NULL' : "= $value");
}

# Rows are found by value, since their places depend on when the table was last pruned.
sub one_row_change
{
	my ($table) = @_;
	my $order = join ', ', shuffled(@NAMES);
	my $one_row = "(tableoid, ctid) = (SELECT tableoid, ctid FROM $table ORDER BY $order LIMIT 1)";

	return insert($table, 1) if chance(0.35);
	return statements(
		pick("DELETE FROM $table", "UPDATE $table SET " . assignment()) . " WHERE $one_row");
}

sub change
{
	my ($table) = @_;
	my ($key, $other_key) = map { between(1, $KEYS) } 1, 2;
	my $names = join ', ', @NAMES;
	my ($row, $other_row) = map { join ', ', row() } 1, 2;
	my %special = (
		keyless => ["INSERT INTO heir ($names) VALUES ($row)"],
		parted => [ 'UPDATE parted_low SET b = b + 1 WHERE ' . some_rows() ],
		keyed => [
			"INSERT INTO keyed VALUES ($key, $row) "
			  . "ON CONFLICT (id) DO UPDATE SET ($names) = ($other_row)",
			"UPDATE keyed SET id = $other_key WHERE id = $key "
			  . "AND $other_key NOT IN (SELECT id FROM keyed)"
		]);

	return insert($table, between(1, 4)) if chance(0.3);
	return one_row_change($table) if chance(0.25);
	return statements(
		pick(
			"DELETE FROM $table WHERE " . some_rows(),
			"UPDATE $table SET " . assignment() . ' WHERE ' . some_rows(),
			@{ $special{$table} // [] }));
}

# Changes to several tables, of which some are rolled back, as may be a refresh that saw them.
sub changes
{
	my ($depth) = @_;
	my @actions = map { change($_) } grep { chance(0.8 / $depth) } shuffled(@TABLES, @TABLES);

	splice @actions, rand @actions, 0,
	  {
		open => "SAVEPOINT s$depth",
		actions => [ changes($depth + 1), chance(0.3) ? { refresh => some_views() } : () ],
		close => (chance(0.5) ? "ROLLBACK TO s$depth; " : '') . "RELEASE s$depth" }
	  if $depth < 3 && chance(0.25);
	return @actions;
}

sub about_to_cross
{
	my ($table) = @_;

	return statements(map { "UPDATE $table SET seen = $_ + interval '1 us' WHERE " . some_rows() }
		  shuffled(@BOUNDS));
}

sub some_views
{
	return int rand 2**30;
}

sub transaction
{
	my ($end, @actions) = @_;

	return { open => 'BEGIN', actions => \@actions, close => $end };
}

# Changes and a refresh.  Views that it leaves out fall behind.  $emptied lists tables to refill.
sub step
{
	my ($emptied, $views) = @_;
	my @actions = map { insert($_, 8) } splice @{$emptied};
	my $refresh = { refresh => $views };

	push @actions, chance(0.2) ? one_row_change(pick(@TABLES)) : chance(0.95) ? changes(1) : ();
	if (chance(0.12))
	{
		push @{$emptied}, pick(@TABLES);
		push @actions, statements("DELETE FROM $emptied->[0]");
	}
	my @undone =
	  chance(0.07) ? transaction('ROLLBACK', changes(1), { refresh => some_views() }) : ();

	return (@undone, transaction('COMMIT', @actions), $refresh) if chance(0.5);
	return (@undone, transaction('COMMIT', @actions, $refresh)) if chance(0.6);

	# The second refresh finds that nothing has changed but the time.
	push @actions, map { about_to_cross($_) } @TABLES;
	return (@undone, transaction('COMMIT', @actions, $refresh), $refresh);
}

sub history
{
	my @emptied;
	my $truncate = { sql => 'TRUNCATE ' . pick(@TABLES, 'parted_low'), rebuilds => 1 };

	return (
		{ define => 1 },
		transaction(
			'COMMIT',
			(map { insert($_, 2) } @TABLES),
			{ refresh => $ALL_VIEWS, first => 1 }),
		chance(0.5) ? statements('ANALYZE ' . join ', ', @TABLES) : (),
		(map { step(\@emptied, chance(0.15) ? some_views() : $ALL_VIEWS) } 2 .. $STEPS),
		step(\@emptied, $ALL_VIEWS),
		chance(0.1) ? ($truncate, step(\@emptied, $ALL_VIEWS)) : ());
}

1;
