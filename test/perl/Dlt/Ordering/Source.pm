# A model of a table, and of the change events that a Debezium connector makes of it.
#
# The kinds are "postgres", whose transactions overlap in the log; "mysql", whose log has them in the
# order of their commits; "other", which tells only the time; and "plain", which has no envelope.
# Each method returns events, as hashes with op, id, v and source.  Every write has a new v.
package Dlt::Ordering::Source;

use strict;
use warnings;

use Dlt::Random qw(between chance pick shuffled);

my @KEYS = (1 .. 12);

sub new
{
	my ($class, $kind) = @_;

	return bless {
		kind => $kind, has_sequence => chance(0.7), changes_keys => $kind ne 'plain' && chance(0.5),
		rows => {}, open => [], locks => {}, v => 0,
		lsn => 50_000, file => 'one-bin.000812', ms => 1_700_000_000_000
	}, $class;
}

sub rows { return shift->{rows}; }

sub place
{
	my ($self, $lsn) = @_;
	my $commit = $self->{last_commit} ? qq{"$self->{last_commit}"} : 'null';

	return { lsn => $lsn, sequence => $self->{has_sequence} ? qq{[$commit,"$lsn"]} : undef, ts_ms => $self->{ms} }
	  if $self->{kind} eq 'postgres';
	return { file => $self->{file}, pos => $self->{lsn} += 40, ts_ms => 1000 * int($self->{ms} / 1000) }
	  if $self->{kind} eq 'mysql';
	return { commit_lsn => 'a:b:c', ts_ms => ++$self->{ms} };
}

# Write a key in an open transaction, unless another has locked it.
sub write_key
{
	my ($self, $transaction, $id, $may_delete) = @_;
	my $free = sub { ($self->{locks}{ $_[0] } // $transaction) == $transaction };
	my $exists = sub { $transaction->{exists}{ $_[0] } // exists $self->{rows}{ $_[0] } };
	my $other = pick(@KEYS);
	my @changes = ({ op => $exists->($id) ? 'u' : 'c', id => $id, v => ++$self->{v} });

	return if !$free->($id);
	@changes = ({ op => 'd', id => $id }) if $may_delete && $exists->($id) && chance(0.3);
	if ($changes[0]{op} eq 'd' && $free->($other) && !$exists->($other) && $self->{changes_keys})
	{
		$changes[0]{headers} = { '__debezium.newkey' => qq({"id":$other}) };
		push @changes, { op => 'c', id => $other, v => ++$self->{v}, headers => { '__debezium.oldkey' => qq({"id":$id}) } };
	}
	$self->{lsn} += 40;
	for my $change (@changes)
	{
		$self->{locks}{ $change->{id} } = $transaction;
		$transaction->{exists}{ $change->{id} } = $change->{op} ne 'd';
		push @{ $transaction->{changes} }, { %$change, lsn => $self->{lsn} };
	}
	return;
}

sub commit
{
	my ($self, $transaction) = @_;
	my @events = @{ $transaction->{changes} // [] };
	my %places;

	$self->{open} = [ grep { $_ != $transaction } @{ $self->{open} } ];
	$self->{ms} += between(1, 300);
	for my $event (@events)
	{
		$event->{source} = $places{ $event->{lsn} } //= $self->place($event->{lsn});
		delete $self->{locks}{ $event->{id} };
		$self->{rows}{ $event->{id} } = $event->{v};
		delete $self->{rows}{ $event->{id} } if $event->{op} eq 'd';
	}
	$self->{last_commit} = $self->{lsn} += 40;
	return @events;
}

sub commit_all
{
	my ($self) = @_;

	return map { $self->commit($_) } shuffled(@{ $self->{open} });
}

# Up to three transactions write by turns, and some stay open.
sub work
{
	my ($self) = @_;
	my @events;

	for (1 .. between(3, 15))
	{
		push @{ $self->{open} }, {} if @{ $self->{open} } < between(1, 3);
		$self->write_key(pick(@{ $self->{open} }), pick(@KEYS), 1) for 1 .. between(1, 3);
		push @events, $self->commit(pick(@{ $self->{open} })) if chance(0.4);
	}
	return @events;
}

sub write_all_keys
{
	my ($self) = @_;
	my @events = $self->commit_all;
	my $transaction = {};

	$self->write_key($transaction, $_, 0) for shuffled(@KEYS);
	return @events, $self->commit($transaction);
}

sub truncate_table
{
	my ($self) = @_;
	my @events = $self->commit_all;

	$self->{ms} += 1;
	push @events, { op => 't', source => $self->place($self->{lsn} += 40) };
	$self->{rows} = {};
	$self->{last_commit} = $self->{lsn} += 40;
	return @events;
}

# The committed rows.  Open transactions have lower positions, and come later.
sub snapshot
{
	my ($self, $is_incremental) = @_;
	my $source = $self->place($self->{lsn} += 40);
	my @ids = sort { $a <=> $b } keys %{ $self->{rows} };
	my %marks = map { $_ => $is_incremental ? 'incremental' : $_ == $ids[0] ? 'first' : 'true' } @ids;

	$source->{lsn} = undef if $is_incremental && $self->{kind} eq 'postgres';
	@$source{qw(file pos)} = ('', 0) if $is_incremental && $self->{kind} eq 'mysql';
	$self->{ms} += 1;
	return map { { op => 'r', id => $_, v => $self->{rows}{$_}, source => { %$source, snapshot => $marks{$_} } } } @ids;
}

# Another server takes over, whose log has lower positions, and perhaps the same name.
sub fail_over
{
	my ($self) = @_;
	my @events = $self->commit_all;

	$self->{file} = pick(qw(one two)) . '-bin.' . sprintf '%06d', ($self->{file} =~ /(\d+)$/)[0] - between(1, 100);
	$self->{lsn} = between(100, 1000);
	$self->{last_commit} = undef;
	$self->{ms} += 5000;
	return @events;
}

1;
