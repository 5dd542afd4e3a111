# A source table that writes its changes as Debezium does, and a model of what its replicas hold.
#
#   my $table = Dlt::Replicas->new($partitions);
#   $table->change;                                # a random insert, update, delete or change of key
#   $table->truncate_all;
#   $kafka->produce($topic, $table->take_some);    # or take_all; each partition keeps its order
#   $table->latest($make), ->history($make)
#
# A row has id, n and the two large values doc and note, which an update leaves out unless it sets
# them.  $make stands for a flow.  Given a row, it returns the values that the target is to have for
# it, nothing if the query leaves it out, or 'rejected' if an expectation removes it.
package Dlt::Replicas;

use strict;
use warnings;

use Compress::Zlib qw(crc32);
use Dlt::Random qw(between chance pick);
use Exporter qw(import);
use JSON::PP;

our @EXPORT_OK = qw(event tombstone move UNCHANGED);

sub UNCHANGED { return '__debezium_unavailable_value'; }

my $json = JSON::PP->new->canonical;
my $lsn = 1000;
my $KEYS = 12;

# The message for an operation on a row.  The key is the row's id, unless the options have one.
sub event
{
	my ($op, $row, %options) = @_;
	my $key = $options{key} // ($row && { id => $row->{id} });
	my $source = { lsn => $options{lsn} // ($lsn += 10), ts_ms => $options{time} // 1 };

	return {
		key => $key && $json->encode($key),
		value => $json->encode({ op => $op, source => $source, ($op eq 'd' ? 'before' : 'after') => $row }),
		headers => $options{headers} // {}
	};
}

sub tombstone
{
	my ($key, %options) = @_;

	return { key => $json->encode($key), value => undef, headers => $options{headers} // {} };
}

# The three messages for a row that had another id.  The whole old row may stand for that.
sub move
{
	my ($old, $row, %options) = @_;
	my $old_id = ref $old ? $old->{id} : $old;
	my @to = (headers => { '__debezium.newkey' => $json->encode({ id => $row->{id} }) });
	my @from = (headers => { '__debezium.oldkey' => $json->encode({ id => $old_id }) });

	$lsn += 10;
	return (
		event('d', ref $old ? $old : { id => $old_id }, lsn => $lsn, @to, %options),
		tombstone({ id => $old_id }, @to),
		event('c', $row, lsn => $lsn, @from, %options));
}

sub new
{
	my ($class, $partitions) = @_;

	return bless { rows => {}, states => {}, queues => [ map { [] } 1 .. $partitions ], count => 0 }, $class;
}

# The partition is the one that librdkafka would choose.
sub enqueue
{
	my ($self, @messages) = @_;

	for my $message (@messages)
	{
		$message->{partition} = defined $message->{key} ? crc32($message->{key}) % @{ $self->{queues} } : 0;
		push @{ $self->{queues}[ $message->{partition} ] }, $message;
	}
	return;
}

sub take_some
{
	my ($self) = @_;

	return map { splice @$_, 0, between(0, scalar @$_) } @{ $self->{queues} };
}

sub take_all
{
	my ($self) = @_;

	return map { splice @$_ } @{ $self->{queues} };
}

sub put
{
	my ($self, $id, $row) = @_;

	push @{ $self->{states}{$id} }, $row;
	$self->{rows}{$id} = $row;
	delete $self->{rows}{$id} if !$row;
	return;
}

sub large_value
{
	my ($self) = @_;

	return chance(0.1) ? undef : (chance(0.25) ? 'bad' : 'good') . ++$self->{count} . '.' x 24;
}

# The row after an update, and the same as its message has it.  A null is never left out.
sub updated
{
	my ($self, $old) = @_;
	my %row = (%$old, n => ++$self->{count});
	my %sent = %row;

	for my $column (qw(doc note))
	{
		if (chance(0.3)) { $row{$column} = $sent{$column} = $self->large_value; }
		elsif (defined $row{$column}) { $sent{$column} = UNCHANGED; }
	}
	return (\%row, \%sent);
}

sub change
{
	my ($self) = @_;
	my $id = between(1, $KEYS);
	my $old = $self->{rows}{$id};
	my @free = grep { !$self->{rows}{$_} } 1 .. $KEYS;

	if (!$old)
	{
		my $row = { id => $id, n => ++$self->{count}, doc => $self->large_value, note => $self->large_value };

		$self->enqueue(event('c', $row));
		return $self->put($id, $row);
	}
	if (chance(0.2))
	{
		$self->enqueue(event('d', { id => $id }), tombstone({ id => $id }));
		return $self->put($id, undef);
	}
	my ($row, $sent) = $self->updated($old);

	if (@free && chance(0.45))
	{
		$row->{id} = $sent->{id} = 0 + pick(@free);
		$self->enqueue(move(0 + $id, $sent));
		$self->put($id, undef);
	}
	else
	{
		$self->enqueue(event('u', $sent));
	}
	return $self->put($row->{id}, $row);
}

sub truncate_all
{
	my ($self) = @_;

	$self->enqueue(event('t', undef));
	$self->put($_, undef) for keys %{ $self->{rows} };
	return;
}

# A key's versions in order, each as [ its values as text, whether it is current ].
sub versions
{
	my ($self, $id, $make) = @_;
	my @versions;

	for my $row (@{ $self->{states}{$id} })
	{
		my @values = $row ? $make->($row) : ();
		my $text = join '|', map { $_ // '' } @values;

		next if $text eq 'rejected' || (@versions && $versions[-1][1] && $versions[-1][0] eq $text);
		$versions[-1][1] = 0 if @versions;
		push @versions, [ $text, 1 ] if @values;
	}
	return @versions;
}

sub all_versions
{
	my ($self, $make) = @_;

	return map { $self->versions($_, $make) } sort { $a <=> $b } keys %{ $self->{states} };
}

# These two give lines as psql prints them.
sub latest
{
	my ($self, $make) = @_;

	return join "\n", map { $_->[0] } grep { $_->[1] } $self->all_versions($make);
}

sub history
{
	my ($self, $make) = @_;

	return join "\n", map { $_->[0] . ($_->[1] ? '|t' : '|f') } $self->all_versions($make);
}

1;
