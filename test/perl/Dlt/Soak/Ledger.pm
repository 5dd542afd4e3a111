# A record, outside the server, of what it has acknowledged or been offered.
#
# An entry is a list of words, the first of which is a method of Dlt::Soak::Model.  Any process may
# append; the one that made the ledger reads it, while the others are paused.
package Dlt::Soak::Ledger;

use strict;
use warnings;

use Carp qw(croak);
use Fcntl qw(LOCK_EX);
use PostgreSQL::Test::Utils ();

sub new
{
	my ($class) = @_;
	my $self = bless { path => PostgreSQL::Test::Utils::tempdir() . '/ledger', offset => 0 }, $class;

	$self->append;
	return $self;
}

sub append
{
	my ($self, @entries) = @_;

	open my $file, '>>', $self->{path} or croak "could not open the ledger: $!";
	# The crew's alarm may interrupt the wait.
	until (flock $file, LOCK_EX)
	{
		croak "could not lock the ledger: $!" if !$!{EINTR};
	}
	print {$file} map { join("\t", @$_) . "\n" } @entries;
	close $file or croak "could not write the ledger: $!";
	return;
}

# The entries that have been added since the last call.
sub news
{
	my ($self) = @_;
	my $text = PostgreSQL::Test::Utils::slurp_file($self->{path}, $self->{offset});

	$self->{offset} += length $text;
	return map { [ split /\t/, $_, -1 ] } split /\n/, $text;
}

1;
