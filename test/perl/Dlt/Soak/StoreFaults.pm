# The faults that come between headquarters and its stores.  No step in them mends a store by hand.
#
# Some make changes that must not last.  Those are not in the ledger, so the oracle finds any that do.
package Dlt::Soak::StoreFaults;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Pipelines;
use Dlt::Random qw(pick);
use Dlt::Soak::Schema;
use File::Path qw(remove_tree);
use List::Util qw(any);
use PostgreSQL::Test::Utils ();
use Time::HiRes qw(time);

my %METHODS = (
	'lagging standby promoted' => 'fail_over',
	'dump restored beside production' => 'restore_copy',
	'older dump restored' => 'restore_in_place',
	'topic made anew' => 'remake_topic',
	'store away' => 'send_away');

# Changes of every kind for every store.  The new accounts' balance tells that they have all arrived.
my $MARK = 123_456;
my $STRAY_CHANGES = <<~"SQL";
	BEGIN;
	UPDATE accounts SET balance = balance + 1000 WHERE id % 4 = 0;
	UPDATE accounts SET branch = (branch + 1) % 3 WHERE id % 4 = 1;
	DELETE FROM accounts WHERE id % 4 = 2;
	INSERT INTO customer_events VALUES (1, 1e9, NULL), (2, 1e9, 'Nowhere'), (1000, 1, 'Nowhere');
	INSERT INTO accounts SELECT 1000 + branch, branch, $MARK FROM stores;
	COMMIT;
	SQL

# Takes node, kafka, crew and oracle.
sub new
{
	my ($class, %options) = @_;

	return bless {%options}, $class;
}

sub kinds
{
	my @kinds = sort keys %METHODS;

	return @kinds;
}

sub inflict
{
	my ($self, $kind) = @_;
	my $method = $METHODS{$kind};

	return $self->$method;
}

sub has_mark
{
	my ($rows) = @_;

	return any { /\|$MARK\z/ } @$rows;
}

# Give the stores changes that a backup lacks.
sub get_ahead
{
	my ($self) = @_;

	$self->{node}->sql($STRAY_CHANGES);
	for my $store ($self->{oracle}->present_stores)
	{
		$self->{node}->wait_until('a store is ahead of the backup', sub { has_mark($store->applied_rows) && has_mark($store->polled_rows) });
	}
	return;
}

# The standby is a base backup that gets no further WAL, and it takes the place of the primary.  By
# then the stores have changes that it lacks.  The writers wait meanwhile, or they would lose some too.
sub fail_over
{
	my ($self) = @_;
	my $node = $self->{node};

	$self->{crew}->pause;
	$node->backup('standby');
	$self->get_ahead;
	$node->stop('immediate');
	remove_tree($node->data_dir);
	rename $node->backup_dir . '/standby', $node->data_dir or croak "could not move the standby: $!";
	$node->set_standby_mode;
	$node->start;
	$node->promote;
	$self->{oracle}->check_stores;
	return $self->{crew}->resume;
}

# Returns the file.
sub take_dump
{
	my ($self) = @_;
	my $node = $self->{node};
	my $dump = $node->basedir . '/dump';
	my @command = ('pg_dump', '--format=custom', '--compress=0', "--file=$dump", $node->connstr('postgres'));

	$node->wait_until('a dump meets no deadlock', sub { PostgreSQL::Test::Utils::run_log(\@command) });
	return $dump;
}

sub restore
{
	my ($node, $dump) = @_;

	return PostgreSQL::Test::Utils::system_or_bail('pg_restore', '--exit-on-error', '--dbname=' . $node->connstr($node->database), $dump);
}

# Production is lost, and a dump takes its place.  Only an operator knows that this copy is to publish.
sub restore_in_place
{
	my ($self) = @_;
	my $node = $self->{node};

	$self->{crew}->pause;
	my $dump = $self->take_dump;

	$self->get_ahead;

	# Without the checkpoint, the next recovery would drop that database again, and warn that it is gone.
	$node->safe_psql('template1', 'DROP DATABASE postgres WITH (FORCE); CREATE DATABASE postgres; CHECKPOINT');
	restore($node, $dump);
	$node->sql("SELECT dlt.resume_sink('to_stores');" . join '', map { "SELECT dlt.start('$_');" } Dlt::Soak::Schema::continuous_pipelines());
	$self->{oracle}->check_stores;
	return $self->{crew}->resume;
}

# The copy has the same brokers and topics, and its pipelines run.
sub restore_copy
{
	my ($self) = @_;
	my $copy = $self->{copy} //= Dlt::Pipelines->create('copy', "shared_preload_libraries = 'dlt'", 'max_worker_processes = 20');

	$self->{crew}->pause;
	my $dump = $self->take_dump;
	my $restored_at = time;

	$copy->start;
	$copy->use_new_database('copy_' . ++$self->{copies});
	restore($copy, $dump);
	$copy->sql($STRAY_CHANGES . "SELECT dlt.start('silver'); SELECT dlt.start('edge')");
	$copy->wait_until("the copy's feed has its changes", "SELECT count(*) = 3 FROM edge.feed WHERE value ->> 'balance' = '$MARK'");
	$copy->attempt("SELECT dlt.refresh('to_stores')");
	$copy->sql("SELECT state FROM dlt.datasets WHERE dataset = 'edge.to_stores'") eq 'failed' or croak "the copy's sink has not failed";
	$copy->safe_psql('postgres', 'DROP DATABASE ' . $copy->database . ' WITH (FORCE)');
	$copy->stop('immediate');

	# Production would put its topics right again, so look at every message.
	for my $store ($self->{oracle}->stores)
	{
		croak 'the copy has written to ' . $store->topic
		  if any { ($_->{value} // '') =~ /Nowhere|\b$MARK\b/ && $_->{timestamp} >= $restored_at * 1000 } $self->{kafka}->consume($store->topic);
	}
	return $self->{crew}->resume;
}

# Wait until headquarters shows these stores, and no others, in a state.
sub wait_for_state
{
	my ($self, $state, @stores) = @_;
	my $names = join ' ', map { $_->name } @stores;

	return $self->{node}->wait_until("headquarters shows the stores \"$names\" as $state", <<~"SQL");
		SELECT coalesce(string_agg(store, ' ' ORDER BY store), '') = '$names' FROM dlt.store_topics
		WHERE state = '$state' AND (last_error IS NOT NULL) = (state = 'failed')
		SQL
}

sub end_of
{
	my ($self, $store) = @_;

	return ($self->{kafka}->offsets($store->topic))[0]{end};
}

# An operator makes it anew with a setting that refuses every message, mends that, and then deletes
# this one too.  The sink is stopped for each deletion, since the operator waits to see the topic gone.
# The setting has to be mended first: a broker that restarts may give a deleted topic's settings to
# its successor.
sub remake_topic
{
	my ($self) = @_;
	my ($node, $kafka) = @$self{qw(node kafka)};
	my $store = pick($self->{oracle}->stores);
	my @others = grep { $_ != $store } $self->{oracle}->stores;

	$node->sql("SELECT dlt.stop('edge')");
	$node->wait_until('headquarters shows that all stores are behind', <<~'SQL');
		SELECT FROM dlt.refresh('edge.feed') \g /dev/null
		SELECT bool_and(state = 'stale') FROM dlt.store_topics
		SQL
	$kafka->delete_topic($store->topic);
	$kafka->create_topic($store->topic, 'cleanup.policy' => 'compact', 'max.message.bytes' => 64);
	$node->sql("SELECT dlt.start('edge')");
	$self->wait_for_state(failed => $store);
	for my $other (@others)
	{
		my $end = $self->end_of($other);

		$node->wait_until('another store is served meanwhile', sub { $self->end_of($other) > $end });
	}
	$kafka->configure_topic($store->topic, 'max.message.bytes' => 1_000_000);
	$self->wait_for_state('failed');
	$node->sql("SELECT dlt.stop('edge')");
	$kafka->delete_topic($store->topic);
	$node->sql("SELECT dlt.start('edge')");
	return $self->wait_for_state('failed');
}

# It stays away until the load is next checked, through whatever faults come.  Among what it misses
# is a delete, which the brokers must not forget within the month.
sub send_away
{
	my ($self) = @_;
	my @present = $self->{oracle}->present_stores;
	my $store = pick(@present);

	return if @present == 1;
	my $status = "FROM dlt.store_status() WHERE store = '" . $store->name . "'";

	$self->{node}->wait_until('that store has reported', "SELECT state IN ('behind', 'caught up') $status");
	$store->leave;
	my $ids = join ',', map { /\A(\d+)\|\d+\|/ } @{ $store->applied_rows };

	$self->{node}->wait_until('an account leaves that store',
		"SELECT count(*) < cardinality('{$ids}'::int[]) FROM accounts WHERE id = ANY ('{$ids}') AND branch = " . $store->name)
	  if $ids ne '';
	$self->{node}->wait_until('headquarters shows that store as behind', "SELECT state = 'behind' AND behind > 0 $status");
	$self->{kafka}->describe_topic($store->topic)->{config}{'delete.retention.ms'} > 31 * 86_400_000
	  or croak 'the brokers would forget the deletes of ' . $store->topic;
	return;
}

1;
