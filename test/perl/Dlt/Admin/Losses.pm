# Operations that take rows out of datasets: full refresh, reset and purge.  Without allow_loss, the
# first two must be refused or give every row again.
package Dlt::Admin::Losses;

use strict;
use warnings;

use Dlt::Admin::Oracle;
use Dlt::Admin::Pipeline;
use Dlt::Admin::Schema;
use Dlt::Random qw(between pick shuffled);
use List::Util qw(head);

# The streaming tables that read sources, and that no worker refreshes.
sub streaming_tables
{
	return grep { Dlt::Admin::Pipeline::kind($_) =~ /^(?:stream|keyed)$/ && !/^(?:live\.|silver\.checked)/ } Dlt::Admin::Pipeline::datasets();
}

sub full_refresh
{
	my ($db, @names) = @_;

	for my $name (@names)
	{
		$db->reload($name) if !$db->is_accepted('allow_loss', $db->guarded_full_refresh($name));
	}
	return;
}

sub views_and_feed
{
	my ($db) = @_;
	my @names = grep { Dlt::Admin::Pipeline::kind($_) =~ /^(?:view|feed)$/ && $_ ne 'gold.customers' } Dlt::Admin::Pipeline::datasets();

	$db->run('SELECT FROM dlt.refresh(' . $db->selector(@names) . ', full_refresh => true)');
	return $db->is_accepted('allow_loss', "SELECT FROM dlt.refresh('{gold.customers}', full_refresh => true)");
}

sub own_rows
{
	my ($db) = @_;
	my $row = "-3, 2, 5, 'by hand'";

	$db->run("INSERT INTO {team.events} VALUES ($row)", "INSERT INTO ledger.taken VALUES ('team.events', 'insert', $row)");
	return full_refresh($db, 'team.events');
}

# The writers rest, since what they changed between a reset and the next refresh would count as lost.
sub reset_guarded
{
	my ($db) = @_;

	$db->pause;
	for my $name (head 4, shuffled(streaming_tables()))
	{
		next if $db->is_accepted('allow_loss', $db->guarded($name, "SELECT FROM dlt.reset('{$name}+')", "SELECT FROM dlt.refresh('{$name}+')"));
		reset_with_loss($db, $name);
	}
	return;
}

sub reset_with_loss
{
	my ($db, @names) = @_;

	for my $name (@names)
	{
		$db->run("SELECT FROM dlt.reset('{$name}+', allow_loss => true)");
		$db->change_sources;
		$db->load('', $name, Dlt::Admin::Pipeline::downstream($name));
		$db->run(Dlt::Admin::Schema::fill_remarks()) if $name eq 'silver.customers';
	}
	return;
}

# A purge takes rows from the table and its quarantine, and leaves those that are waiting.
sub purge
{
	my ($db) = @_;

	for my $name ('silver.checked', pick(qw(bronze.events bronze.by_group bronze.orders bronze.readings shop.arrivals vault.by_group)))
	{
		my $condition = 'amount % 3 = ' . between(0, 2);

		$db->catch_up($name);
		$db->run("SELECT FROM dlt.purge('{$name}', '$condition')", "DELETE FROM ledger.taken WHERE target = '$name' AND $condition");
	}
	return;
}

sub operations
{
	return (
		'full refresh of views and the feed' => \&views_and_feed,
		'full refresh of streaming tables' => sub { full_refresh(shift, head 5, shuffled(streaming_tables())) },
		"full refresh of the user's own rows" => \&own_rows,
		'full refresh of everything, with loss' => sub { shift->reload(Dlt::Admin::Pipeline::datasets()) },
		'reset' => \&reset_guarded,
		'reset with loss' => sub { reset_with_loss(shift, head 3, shuffled(streaming_tables())) },
		'purge' => \&purge);
}

1;
