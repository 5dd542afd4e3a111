# Operations that define datasets again.
package Dlt::Admin::Definitions;

use strict;
use warnings;

use Dlt::Admin::Pipeline;
use Dlt::Random qw(between);

# A column comes or goes in the middle of one view by a call, and of another by a script.
sub view_columns
{
	my ($db) = @_;

	$db->names->toggle('spread', '', 'max(amount) - min(amount) AS spread,');
	$db->names->toggle('spread_name', '', 'spread,');
	return $db->define(qw(gold.events shop.arrivals));
}

sub plain_view
{
	my ($db) = @_;

	$db->names->change(threshold => between(10, 60));
	return $db->define('app.large');
}

# The old rows break the new constraint, but emptying the view would take the user's remarks along.
sub referenced_view
{
	my ($db) = @_;
	my $is_wider = $db->names->toggle('customer_columns', 'id', 'id, grp') ne 'id';

	$db->names->change(customer_types => 'id int PRIMARY KEY' . ($is_wider ? ', grp int NOT NULL' : ''));
	return if $db->is_accepted('', $db->definition('gold.customers'));
	$db->names->change(customer_types => 'id int PRIMARY KEY, grp int');
	return $db->define('gold.customers');
}

# The new query applies to the rows that are waiting, and not to those that were read.
sub stream_query
{
	my ($db) = @_;

	$db->catch_up('bronze.orders');
	$db->names->change(bonus => between(1, 9) * 100);
	return $db->run($db->definition('bronze.orders'), "UPDATE ledger.flows SET bonus = {bonus} WHERE target = 'bronze.orders'");
}

sub needing_reset
{
	my ($db, $name) = @_;

	$db->refuse('reset', $db->definition($name));
	return $db->define_with_reset($name);
}

sub sequence
{
	my ($db) = @_;

	$db->names->toggle('latest_by', 'id', 'amount, id');
	return needing_reset($db, 'silver.latest');
}

sub flow_name
{
	my ($db) = @_;

	$db->names->change(extras_flow => $db->new_name('from_extras'));
	return needing_reset($db, 'shop.arrivals');
}

sub operations
{
	return (
		'define everything again' => sub { shift->define(Dlt::Admin::Pipeline::everything()) },
		'define views with other columns' => \&view_columns,
		'define the plain view otherwise' => \&plain_view,
		'define a view that a foreign key references' => \&referenced_view,
		'define a stream with another query' => \&stream_query,
		'define another sequence' => \&sequence,
		'define a flow under another name' => \&flow_name,
		'stop or start the continuous pipeline' => sub { $_[0]->set_continuous(!$_[0]->is_continuous) });
}

1;
