# Numbered messages for the topic "messages", from an outside client that outlasts the broker's
# faults, and now and then one that cannot be decoded.
package Dlt::Soak::Producer;

use strict;
use warnings;

my $PER_SECOND = 100;
my $TEMPLATE = '{"id": #, "note": "message #"}';

sub new
{
	my ($class, $kafka, $ledger) = @_;

	$kafka->create_topic('messages', partitions => 3);
	return bless { kafka => $kafka, ledger => $ledger, last_id => 0 }, $class;
}

sub start
{
	my ($self) = @_;
	my ($place) = $self->{kafka}->produce('messages', '{"id": 0, "no');

	$self->{ledger}->append([ bad_message => "messages:$place->{partition}:$place->{offset}" ]);
	return $self->{kafka}->start_load('messages', $self->{last_id} + 1, $PER_SECOND, $TEMPLATE);
}

# Returns once the broker has acknowledged them all.
sub stop
{
	my ($self) = @_;
	my $first = $self->{last_id} + 1;

	$self->{last_id} = $self->{kafka}->stop_load;
	return $self->{ledger}->append(map { [ message => $_ ] } $first .. $self->{last_id});
}

1;
