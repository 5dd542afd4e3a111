# Starting states that are slow to build.  Each is built once, in a database of its own, and every
# round works on a copy of that database's files.

package Bench::States;

use strict;
use warnings FATAL => 'all';

use Bench::Session;

# Take pairs of a name and a function that builds that state through the session it is given.
sub new
{
	my ($class, %builders) = @_;
	my $self = bless { admin => Bench::Session->new, prefix => $ENV{PGDATABASE} }, $class;

	for my $name (sort keys %builders)
	{
		local $ENV{PGDATABASE} = $self->{databases}{$name} = "$self->{prefix}_$name";

		$self->{admin}->query("CREATE DATABASE $ENV{PGDATABASE}");
		my $db = Bench::Session->new;

		$db->query('CREATE EXTENSION dlt; CREATE EXTENSION pg_prewarm');
		$builders{$name}->($db);
		$db->query('VACUUM ANALYZE');
	}
	return $self;
}

# Call $work with a session on a copy of a state, which is checkpointed and in shared buffers.
# Programs that it starts connect to the copy too.  Returns what $work does.
sub in_copy
{
	my ($self, $name, $work) = @_;
	local $ENV{PGDATABASE} = "$self->{prefix}_copy";

	$self->{admin}
	  ->query("CREATE DATABASE $ENV{PGDATABASE} TEMPLATE $self->{databases}{$name} STRATEGY file_copy");
	my $db = Bench::Session->new;

	$db->query(q{SELECT count(pg_prewarm(oid)) FROM pg_class WHERE relkind IN ('r', 'i', 't'); CHECKPOINT});
	my $result = $work->($db);

	undef $db;
	$self->{admin}->query("DROP DATABASE $ENV{PGDATABASE}");
	return $result;
}

sub drop
{
	my ($self) = @_;

	$self->{admin}->query("DROP DATABASE $_") for values %{ $self->{databases} };
	return;
}

1;
