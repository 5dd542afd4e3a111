# Two servers joined by logical replication.
package Dlt::Replication;

use strict;
use warnings;

use Dlt::Node;

sub new
{
	my ($class) = @_;
	my $publisher = Dlt::Node->launch(
		'publisher',
		'wal_level = logical',
		'max_wal_senders = 10',
		'logical_decoding_work_mem = 64kB');

	return bless { publisher => $publisher, subscriber => Dlt::Node->launch('subscriber') }, $class;
}

sub nodes
{
	my ($self) = @_;

	return @{$self}{qw(publisher subscriber)};
}

# Publish tables, subscribe to them, and wait for the initial copy.  Large transactions are sent
# while they are still open.
sub replicate
{
	my ($self, @tables) = @_;
	my ($publisher, $subscriber) = $self->nodes;
	my $tables = join ', ', @tables;
	my $connection = $publisher->connstr;

	$publisher->sql("CREATE PUBLICATION feed FOR TABLE $tables");
	$subscriber->sql(<<~"SQL");
		CREATE SUBSCRIPTION feed CONNECTION '$connection dbname=postgres' PUBLICATION feed
		WITH (streaming = on)
		SQL
	$subscriber->wait_for_subscription_sync($publisher, 'feed');
	return;
}

# Run a script on the publisher, and wait until the subscriber has its changes.
sub publish
{
	my ($self, $script) = @_;

	$self->{publisher}->sql($script);
	$self->{publisher}->wait_for_catchup('feed');
	return;
}

1;
