# What the tables should hold, worked out from the ledger alone.  Rows are as psql prints them.
package Dlt::Soak::Model;

use strict;
use warnings;

use Dlt::Soak::Schema;

sub new
{
	my ($class) = @_;

	return bless {
		(map { $_ => [] } qw(orders readings bad_readings messages bad_messages)),
		(map { $_ => {} } qw(events accounts devices counts)),
		views => { Dlt::Soak::Schema::views() }
	}, $class;
}

sub counts { return shift->{counts}; }
sub views { return shift->{views}; }

sub take
{
	my ($self, @entries) = @_;

	for my $entry (@entries)
	{
		my ($method, @words) = @$entry;

		$self->$method(@words);
	}
	return;
}

# The kinds of entry.

sub tally
{
	my ($self, $what) = @_;

	return $self->{counts}{$what}++;
}

sub order
{
	my ($self, @fields) = @_;

	push @{ $self->{orders} }, join '|', @fields, 't';
	return $self->tally('rows: orders');
}

# An empty city is a delete.
sub event
{
	my ($self, $id, $seq, $city) = @_;

	$self->{events}{$id}{$seq} = $city;
	return $self->tally('rows: events for apply_changes');
}

sub account
{
	my ($self, $id, $branch, $balance) = @_;

	$self->{accounts}{$id} = "$id|$branch|$balance";
	return $self->tally('rows: upserts of accounts');
}

sub closure
{
	my ($self, $id) = @_;

	delete $self->{accounts}{$id};
	return $self->tally('rows: deletes of accounts');
}

sub reading
{
	my ($self, $id, $sensor, $value) = @_;
	my $is_good = $value =~ /^\d+$/;

	push @{ $self->{ $is_good ? 'readings' : 'bad_readings' } }, $is_good ? "$id|$sensor|$value" : $id;
	return $self->tally($is_good ? 'rows: in files' : 'rows: in files, bad');
}

sub message
{
	my ($self, $id) = @_;

	push @{ $self->{messages} }, "$id|message $id";
	$self->{devices}{ $id % 100 } = $id;
	return $self->tally('rows: Kafka messages');
}

sub bad_message
{
	my ($self, $origin) = @_;

	push @{ $self->{bad_messages} }, $origin;
	return $self->tally('rows: Kafka messages, bad');
}

sub view
{
	my ($self, $name, $query) = @_;

	return $self->{views}{$name} = $query;
}

sub small_orders
{
	my ($self) = @_;

	return $self->{has_small_orders} = 1;
}

# What follows from them.

# A key's versions, each as its id, city, start and end.
sub versions
{
	my ($self, $id) = @_;
	my $events = $self->{events}{$id};
	my ($current, @versions) = ('');

	for my $seq (sort { $a <=> $b } keys %$events)
	{
		next if $events->{$seq} eq $current;
		$versions[-1][3] = $seq if $current ne '';
		$current = $events->{$seq};
		push @versions, [ $id, $current, $seq, '' ] if $current ne '';
	}
	return @versions;
}

sub history
{
	my ($self) = @_;

	return map { $self->versions($_) } keys %{ $self->{events} };
}

sub customers
{
	my ($self) = @_;

	return map { "$_->[0]|$_->[1]" } grep { $_->[3] eq '' } $self->history;
}

# The rows that each of some queries should give.
sub tables
{
	my ($self) = @_;
	my $note = Dlt::Soak::Schema::note_sql();
	my $quarantine = 'FROM dlt.quarantine WHERE dataset =';
	my %tables = (
		"SELECT id, customer, amount, note = $note FROM silver.orders" => $self->{orders},
		'SELECT id, sensor, value FROM bronze.readings' => $self->{readings},
		"SELECT record ->> 'id' $quarantine 'bronze.readings'" => $self->{bad_readings},
		'SELECT id, note FROM bronze.messages' => $self->{messages},
		"SELECT origin $quarantine 'bronze.messages'" => $self->{bad_messages},
		'SELECT device, id FROM bronze.devices' => [ map { "$_|$self->{devices}{$_}" } keys %{ $self->{devices} } ],
		'SELECT id, branch, balance FROM silver.accounts' => [ values %{ $self->{accounts} } ],
		'SELECT id, city FROM silver.customers' => [ $self->customers ],
		'SELECT id, city, __start_at, __end_at FROM silver.history' => [ map { join '|', @$_ } $self->history ]);

	$tables{'SELECT id FROM silver.small_orders'} = [ map { /^(\d+)\|\d+\|(\d+)/ && $2 <= 25 ? $1 : () } @{ $self->{orders} } ]
	  if $self->{has_small_orders};
	return %tables;
}

# The rows that a store should have been sent.
sub store_rows
{
	my ($self, $store) = @_;

	return [ (grep { /^\d+\|$store\|/ } values %{ $self->{accounts} }), $self->customers ];
}

1;
