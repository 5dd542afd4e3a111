# Pieces of SQL that several tests need.  Nothing here talks to a server.
package Dlt::Sql;

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT_OK = qw(literal define_view define_stream difference);

sub literal
{
	my ($text) = @_;

	return 'NULL' if !defined $text;
	return $text =~ /'/ ? "\$q\$$text\$q\$" : "'$text'";
}

# The default policy keeps the method from depending on the sizes of the tables.
sub define_view
{
	my ($name, $query, $policy) = @_;

	return sprintf "SELECT FROM dlt.create_materialized_view(%s, %s, refresh_policy => %s);\n",
	  map { literal($_) } $name, $query, $policy // 'incremental';
}

sub define_stream
{
	my ($name, $query) = @_;

	return sprintf "SELECT FROM dlt.create_streaming_table(%s, %s);\n",
	  map { literal($_) } $name, $query;
}

# A query for the first few rows by which a table differs from what it should hold.  Rows are
# compared as text, so that duplicates and the scale of a number count.
sub difference
{
	my ($table, $query) = @_;

	return <<~"SQL";
		WITH stored AS (SELECT ROW(r.*)::text AS image FROM $table r),
		     wanted AS (SELECT ROW(r.*)::text AS image FROM ($query) r)
		SELECT 'extra ' || image FROM (TABLE stored EXCEPT ALL TABLE wanted) d
		UNION ALL
		SELECT 'missing ' || image FROM (TABLE wanted EXCEPT ALL TABLE stored) d
		LIMIT 10
		SQL
}

1;
