# SQL for the property tests of apply_changes.  A row is a hash; what it lacks is NULL.
package Dlt::Events::Sql;

use strict;
use warnings;

use Dlt::Sql qw(literal);
use Exporter qw(import);
use List::Util qw(pairmap);

our @EXPORT_OK = qw(array_of call column_definitions insert_rows values_of);

my %IS_TEXT = map { ($_ => 1) } qw(site a c op);

sub column_definitions
{
	my (@columns) = @_;

	return join ', ', map { $IS_TEXT{$_} ? "$_ text" : "$_ int" } @columns;
}

sub array_of
{
	my (@names) = @_;

	return '{' . join(',', @names) . '}';
}

# Call one of our functions, with arguments by name.
sub call
{
	my ($function, @arguments) = @_;
	my $list = join ', ', pairmap { "$a => " . literal($b) } @arguments;

	return "SELECT FROM dlt.$function($list);\n";
}

sub values_of
{
	my ($columns, @rows) = @_;

	return 'SELECT WHERE false' if !@rows;
	return 'VALUES ' . join ', ', map {
		'(' . join(', ', map { literal($_) } @{$_}{ @{$columns} }) . ')'
	} @rows;
}

sub insert_rows
{
	my ($table, $columns, @rows) = @_;

	return @rows ? "INSERT INTO $table " . values_of($columns, @rows) . ";\n" : '';
}

1;
