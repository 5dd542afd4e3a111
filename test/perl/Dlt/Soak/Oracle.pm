# The checks that are made while the load is paused.  Nothing here refreshes what the workers
# should, so a pipeline that has stalled fails too.
package Dlt::Soak::Oracle;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Soak::Model;
use Dlt::Soak::Server;
use Dlt::Sql qw(difference);
use List::Util qw(head);
use Time::HiRes qw(sleep);

sub new
{
	my ($class, $node, $ledger, @stores) = @_;

	return bless { node => $node, ledger => $ledger, stores => \@stores, model => Dlt::Soak::Model->new, counts => {} }, $class;
}

sub counts { return shift->{counts}; }
sub model { return shift->{model}; }

sub stores { return @{ shift->{stores} }; }

sub present_stores
{
	my ($self) = @_;

	return grep { !$_->is_away } $self->stores;
}

sub poll_stores
{
	my ($self) = @_;

	$_->polled_rows for $self->present_stores;
	return;
}

# The first few rows by which two lists differ, duplicates included; empty if there are none.
sub mismatch
{
	my ($found, $wanted) = @_;
	my %surplus;

	$surplus{$_}++ for @$found;
	$surplus{$_}-- for @$wanted;
	return join "\n", map { ($surplus{$_} > 0 ? 'extra ' : 'missing ') . $_ } head 10, sort grep { $surplus{$_} } keys %surplus;
}

sub table_mismatch
{
	my ($self, $query, $wanted) = @_;

	return mismatch([ split /\n/, $self->{node}->sql($query) ], $wanted);
}

# Wait until a function finds nothing wrong, or die with what it last found.
sub settle
{
	my ($self, $kind, $subject, $find_fault) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while ((my $fault = $find_fault->()) ne '')
	{
		$self->{node}->check_log;
		croak "$kind: $subject:\n$fault\n" if time > $deadline;
		sleep 0.3;
	}
	return $self->{counts}{$kind}++;
}

sub check
{
	my ($self) = @_;

	$_->come_back for grep { $_->is_away } $self->stores;
	$self->model->take($self->{ledger}->news);
	$self->check_tables;
	$self->check_views;
	$self->check_stores;
	$self->check_logs;
	return;
}

sub check_tables
{
	my ($self) = @_;
	my %tables = $self->model->tables;

	for my $query (sort keys %tables)
	{
		$self->settle('a table against the ledger', $query, sub { $self->table_mismatch($query, $tables{$query}) });
	}
	return;
}

sub check_views
{
	my ($self) = @_;
	my $views = $self->model->views;

	$self->{node}->refresh('manual');
	for my $name (sort keys %$views)
	{
		$self->settle('a view against its query', $name, sub { $self->{node}->sql(difference($name, $views->{$name})) });
	}
	return;
}

# For this it is enough that the crew is paused.
sub check_stores
{
	my ($self) = @_;

	$self->model->take($self->{ledger}->news);
	for my $store ($self->present_stores)
	{
		my $wanted = $self->model->store_rows($store->name);

		$self->settle("a store's feed against the ledger", $store->name, sub { mismatch($store->polled_rows, $wanted) });
		$self->settle("a store's topic against the ledger", $store->name, sub { mismatch($store->consumed_rows, $wanted) });
		$self->settle("a store's tables against the ledger", $store->name, sub { mismatch($store->applied_rows, $wanted) });
	}
	$self->settle('headquarters shows all stores as served',
		'dlt.store_topics', sub { $self->{node}->sql("SELECT * FROM dlt.store_topics WHERE state <> 'fresh'") });
	for my $name (map { $_->name } $self->present_stores)
	{
		$self->settle('headquarters shows a store as caught up',
			$name, sub { $self->{node}->sql("SELECT * FROM dlt.store_status() WHERE store = '$name' AND state <> 'caught up'") });
	}
	return;
}

# Events are deleted by later refreshes, so there may be some more than the setting allows.
sub check_logs
{
	my ($self) = @_;
	my $node = $self->{node};
	my $waiting = join '', map { "SELECT '$_ has ' || count(*) FROM $_ HAVING count(*) > 0;" } $node->logs;
	my $most = 2 * Dlt::Soak::Server::max_events();

	$self->settle('the change logs are empty', 'batches', sub { $node->sql($waiting) });
	$self->settle('the event log is within its limit',
		'events', sub { $node->sql("SELECT count(*) FROM dlt.event_log HAVING count(*) > $most") });
	return;
}

# Lose one row and double another, and return what the comparison with the ledger makes of that.
sub sabotage
{
	my ($self) = @_;
	my %tables = $self->model->tables;

	$self->{node}->sql(<<~'SQL');
		DELETE FROM bronze.messages WHERE id = 1;
		INSERT INTO bronze.messages SELECT * FROM bronze.messages WHERE id = 2;
		SQL
	return join '', map { $self->table_mismatch($_, $tables{$_}) } grep { /FROM bronze\.messages/ } keys %tables;
}

1;
