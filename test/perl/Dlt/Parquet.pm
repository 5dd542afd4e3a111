# pyarrow, to write Parquet files and to say what they hold.
#
#   my $arrow = Dlt::Parquet->new;
#   $arrow->call($method, %arguments)    # a method of test/python/parquet_files.py
package Dlt::Parquet;

use strict;
use warnings;

use Dlt::OutsideServer qw(python);

# Are there both pyarrow and the program that reads Parquet?
sub is_available
{
	return $ENV{DLT_PYTHON} && grep { -x "$_/dlt_parquet" } split /:/, $ENV{PATH};
}

sub new
{
	my ($class) = @_;

	return bless { call => python('parquet_files.py') }, $class;
}

sub call
{
	my ($self, @arguments) = @_;

	return $self->{call}->(@arguments);
}

1;
