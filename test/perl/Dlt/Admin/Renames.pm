# Operations that rename things, which must make no difference.  The new names last, so that later
# operations meet them.
package Dlt::Admin::Renames;

use strict;
use warnings;

use Dlt::Admin::Pipeline;
use Dlt::Random qw(pick shuffled);
use List::Util qw(head);

sub rename_to
{
	my ($db, $key, $command) = @_;
	my $name = $db->new_name($key =~ s/.*\.//r);

	$db->run("$command TO $name");
	return $db->names->change($key, $name);
}

sub tables
{
	my ($db, @tables) = @_;

	rename_to($db, $_, "ALTER TABLE {$_} RENAME") for head 4, shuffled(@tables);
	return;
}

sub columns
{
	my ($db) = @_;

	rename_to($db, "$_.amount", "ALTER TABLE {$_} RENAME {$_.amount}") for head 3, shuffled(Dlt::Admin::Pipeline::sources());
	return;
}

# The continuous pipeline is known by the name of its schema.
sub schemas
{
	my ($db) = @_;

	rename_to($db, $_, "ALTER SCHEMA {$_} RENAME") for head 3, shuffled(grep { $_ ne 'live' } Dlt::Admin::Pipeline::schemas());
	return;
}

sub roles
{
	my ($db) = @_;

	rename_to($db, $_, "ALTER ROLE {$_} RENAME") for qw(analyst curious);
	return;
}

# Datasets in different schemas have like names, so this one gets a new name first.
sub move_dataset
{
	my ($db) = @_;
	my $name = pick(grep { /^(?:bronze|silver|gold|vault)\./ } Dlt::Admin::Pipeline::datasets());

	tables($db, $name);
	$db->run("ALTER TABLE {$name} SET SCHEMA {attic}");
	return $db->names->move($name, 'attic');
}

# Each of two datasets takes the other's name.  Only the outcome of a transaction counts as a swap,
# so those that have readers get their names back before it ends.
sub exchange_datasets
{
	my ($db) = @_;
	my ($one, $other) = shuffled(grep { $db->names->home($_) eq 'bronze' } Dlt::Admin::Pipeline::datasets());
	my %word = map { $_ => $db->names->word($_) } $one, $other;
	my @exchange = (
		"ALTER TABLE {$one} RENAME TO aside",
		"ALTER TABLE {$other} RENAME TO $word{$one}",
		"ALTER TABLE {bronze}.aside RENAME TO $word{$other}");
	my @readers = Dlt::Admin::Pipeline::downstream($one, $other);

	return $db->run(@exchange, @exchange) if @readers;
	$db->run(@exchange);
	$db->names->change($one, $word{$other});
	return $db->names->change($other, $word{$one});
}

sub operations
{
	return (
		'rename sources' => sub { tables(shift, Dlt::Admin::Pipeline::sources(), 'app.large', 'app.archive') },
		'rename datasets' => sub { tables(shift, Dlt::Admin::Pipeline::datasets()) },
		'rename columns' => \&columns,
		'rename schemas' => \&schemas,
		'rename roles' => \&roles,
		'rename a dataset into another schema' => \&move_dataset,
		'rename two datasets crosswise' => \&exchange_datasets);
}

1;
