# What a target of apply_changes should hold, worked out from all its events at once.
#
# An event has a "sequence", an array of numbers, and an "action": upsert, delete or truncate.  All
# but truncates have a "key".  An upsert has the "values" that its flow keeps, and is "partial" if
# that flow ignores NULLs.
package Dlt::Events::Model;

use strict;
use warnings;

use List::Util qw(all);

# Takes the SCD "type" and the "tracked" columns.
sub new
{
	my ($class, %options) = @_;

	# Per key, its versions in order.  Type 1 shows the open one.
	return bless { %options, versions => {} }, $class;
}

# Take events in order of arrival.  They must all be newer than those of any earlier call.
sub apply
{
	my ($self, @events) = @_;
	my %at;

	push @{ $at{ pack 'N*', @{ $_->{sequence} } } }, $_ for @events;
	$self->apply_tied(@{ $at{$_} }) for sort keys %at;
	return $self;
}

# Truncates come first.  Of a key's other events, only the outcome counts.
sub apply_tied
{
	my ($self, @events) = @_;
	my $now = $events[0]{sequence}[0];
	my %rows;

	if (grep { $_->{action} eq 'truncate' } @events)
	{
		$self->record($_, undef, $now) for keys %{ $self->{versions} };
	}
	for my $event (grep { $_->{action} ne 'truncate' } @events)
	{
		my $key = $event->{key};
		my $open = $self->open_version($key);

		$rows{$key} = $open && $open->{row} if !exists $rows{$key};
		$rows{$key} = row_after($rows{$key}, $event);
	}
	$self->record($_, $rows{$_}, $now) for keys %rows;
	return;
}

sub row_after
{
	my ($row, $event) = @_;
	my $values = $event->{values};

	return if $event->{action} eq 'delete';
	return $values if !$event->{partial};
	return { %{ $row // {} }, %{$values}{ grep { defined $values->{$_} } keys %{$values} } };
}

sub open_version
{
	my ($self, $key) = @_;
	my $latest = $self->{versions}{$key}[-1];

	return $latest && !defined $latest->{end} ? $latest : undef;
}

# From now on a key has this row, or none.
sub record
{
	my ($self, $key, $row, $now) = @_;
	my $open = $self->open_version($key);
	my $versions = $self->{versions}{$key};

	if ($open && $row && all { is_same($open->{row}{$_}, $row->{$_}) } @{ $self->{tracked} })
	{
		$open->{row} = $row;
		return;
	}
	$open->{end} = $now if $open;
	return if !$row;

	# Of versions that show the same start, only the last has a row.
	pop @{$versions} if @{$versions} && $versions->[-1]{start} == $now;
	push @{$versions}, { row => $row, start => $now };
	return;
}

sub is_same
{
	my ($one, $other) = @_;

	return defined $one ? defined $other && $one eq $other : !defined $other;
}

sub row_of
{
	my ($version) = @_;

	return { %{ $version->{row} }, __start_at => $version->{start}, __end_at => $version->{end} };
}

# Forget the rows for which a function is true.
sub purge
{
	my ($self, $condition) = @_;

	@{$_} = grep { !$condition->(row_of($_)) } @{$_} for values %{ $self->{versions} };
	return $self;
}

sub rows
{
	my ($self) = @_;
	my @versions = map { @{ $self->{versions}{$_} } } sort keys %{ $self->{versions} };

	return map { row_of($_) } grep { $self->{type} == 2 || !defined $_->{end} } @versions;
}

1;
