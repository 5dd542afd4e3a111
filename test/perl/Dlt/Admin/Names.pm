# What things are called now.  The test's SQL knows each by the name that it was created with:
#
#   {app.orders}         a table or view, which becomes its qualified name
#   {app.orders.amount}  a column
#   {app}, {analyst}     a schema, a role, or a part of a definition that operations change
package Dlt::Admin::Names;

use strict;
use warnings;

sub new
{
	my ($class, %words) = @_;

	return bless { words => \%words, homes => {} }, $class;
}

# The present name, unqualified.
sub word
{
	my ($self, $key) = @_;

	return $self->{words}{$key} // $key =~ s/.*\.//r;
}

sub change
{
	my ($self, $key, $word) = @_;

	return $self->{words}{$key} = $word;
}

# Change a word to whichever of two it is not.
sub toggle
{
	my ($self, $key, $one, $other) = @_;

	return $self->change($key, $self->word($key) eq $one ? $other : $one);
}

# The key of the schema that a table is in.
sub home
{
	my ($self, $table) = @_;

	return $self->{homes}{$table} // $table =~ s/\..*//r;
}

sub move
{
	my ($self, $table, $schema) = @_;

	return $self->{homes}{$table} = $schema;
}

sub expand
{
	my ($self, $text) = @_;

	$text =~ s/\{(\w+\.\w+)\}/$self->word($self->home($1)) . '.' . $self->word($1)/ge;
	return $text =~ s/\{([\w.]+)\}/$self->word($1)/ger;
}

1;
