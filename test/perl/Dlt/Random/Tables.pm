# Three small tables, full of NULLs and duplicates, and random changes to them.
package Dlt::Random::Tables;

use strict;
use warnings;

use Dlt::Random qw(between chance pick);
use Dlt::Random::Expression qw(predicate);
use Exporter qw(import);

our @EXPORT_OK = qw(tables create_tables change);

my @TABLES = qw(keyed keyless parted);
my $KEYS = 16;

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
	{ name => 'tag', type => 'text', values => [ "'x'", "'y'", "''", 'NULL' ] });

my $NAMES = join ', ', map { $_->{name} } @COLUMNS;
my @EXPRESSIONS = map { +{ sql => $_->{name}, type => $_->{type}, canonical => 1 } } @COLUMNS;

# The tables, as relations for Dlt::Random::Query.
sub tables
{
	my $id = { sql => 'id', type => 'int', canonical => 1 };

	return
	  map { +{ name => $_, reads => 1, columns => [ @EXPRESSIONS, $_ eq 'keyed' ? $id : () ] } }
	  @TABLES;
}

sub create_tables
{
	my $columns = 'a int, b int, price numeric(6, 2), weight numeric, tag text';

	return <<~"SQL" . join '', map { insert($_, chance(0.1) ? 1 : 12) } @TABLES;
		CREATE TABLE keyed (id int PRIMARY KEY, $columns);
		CREATE TABLE keyless ($columns);
		CREATE TABLE parted ($columns) PARTITION BY LIST (a);
		CREATE TABLE parted_low PARTITION OF parted FOR VALUES IN (0, 1);
		CREATE TABLE parted_rest (tag text, weight numeric, price numeric(6, 2), b int, a int);
		ALTER TABLE parted ATTACH PARTITION parted_rest DEFAULT;
		SQL
}

sub row
{
	return join ', ', map { pick(@{ $_->{values} }) } @COLUMNS;
}

sub insert
{
	my ($table, $count) = @_;

	if ($table eq 'keyed')
	{
		my $rows = join ', ', map { '(' . between(1, $KEYS) . ', ' . row() . ')' } 1 .. $count;

		return "INSERT INTO keyed VALUES $rows ON CONFLICT DO NOTHING;\n";
	}
	my @distinct = map { '(' . row() . ')' } 1 .. $count;

	return
	  "INSERT INTO $table ($NAMES) VALUES " . join(', ', map { pick(@distinct) } @distinct) . ";\n";
}

sub assignment
{
	my $column = pick(@COLUMNS);

	return "$column->{name} = " . (chance(0.1) ? $column->{name} : pick(@{ $column->{values} }));
}

sub condition
{
	return join ' AND ', map { predicate(\@EXPRESSIONS) } 1, 2;
}

# One statement that changes one of the tables.
sub change
{
	my $table = pick(@TABLES);
	my ($key, $other_key) = map { between(1, $KEYS) } 1, 2;
	my $one_row = "(tableoid, ctid) = "
	  . "(SELECT tableoid, ctid FROM $table ORDER BY 2, 1 OFFSET $key % 6 LIMIT 1)";

	return "DELETE FROM $table;\n" if chance(0.02);
	return pick(
		(sub { insert($table, between(1, 4)) }) x 3,
		sub { "DELETE FROM $table WHERE $one_row;\n" },
		sub { "DELETE FROM $table WHERE " . condition() . ";\n" },
		sub { "UPDATE $table SET " . assignment() . " WHERE $one_row;\n" },
		sub { "UPDATE $table SET " . assignment() . ' WHERE ' . condition() . ";\n" },
		sub { 'UPDATE parted_low SET b = b + 1 WHERE ' . condition() . ";\n" },
		sub {
			"INSERT INTO keyed VALUES ($key, "
			  . row()
			  . ') ON CONFLICT (id) DO UPDATE SET '
			  . "($NAMES) = ("
			  . row() . ");\n";
		},
		sub {
			"UPDATE keyed SET id = $other_key WHERE id = $key "
			  . "AND $other_key NOT IN (SELECT id FROM keyed);\n";
		})->();
}

1;
