# Operations that put another table in a source's place, and then resume its readers or define them again.
package Dlt::Admin::Swaps;

use strict;
use warnings;

use Dlt::Admin::Pipeline;
use Dlt::Admin::Restores;
use Dlt::Admin::Schema;
use Dlt::Random qw(pick);

# Swap in a new table that is a copy or is empty.  Return the name of the old one.
sub swap
{
	my ($db, $source, $is_copied) = @_;
	my ($old, $new) = map { $db->new_name($_) } qw(old new);
	my $door = Dlt::Admin::Pipeline::door($source);

	$db->run(
		"LOCK $door",
		Dlt::Admin::Schema::table("{app}.$new", $source),
		$is_copied ? "INSERT INTO {app}.$new TABLE $door" : "INSERT INTO ledger.entries VALUES ('$source', 'truncate')",
		"ALTER TABLE {$source} RENAME TO $old",
		"ALTER TABLE {app}.$new RENAME TO " . $db->names->word($source),
		Dlt::Admin::Schema::open_source($source));
	$db->change_sources;
	return "{app}.$old";
}

# A stream that takes the new table without a reset keeps its model, so it must lose and double nothing.
sub define_readers
{
	my ($db, $source) = @_;

	for my $name (Dlt::Admin::Pipeline::downstream($source))
	{
		my @definition = $db->definition($name) or next;

		$db->define_with_reset($name) if !$db->is_accepted('reset', @definition);
	}
	return;
}

sub swap_and_define
{
	my ($db, $source, $is_copied) = @_;
	my $old = swap($db, $source, $is_copied);

	define_readers($db, $source);
	return $db->run("DROP TABLE $old");
}

# The streams keep the old table's rows, all of them, and go on with those of an empty one.
sub rotate
{
	my ($db) = @_;
	my $old = swap($db, 'app.events', 0);

	for my $name (grep { Dlt::Admin::Pipeline::follows($_) } Dlt::Admin::Pipeline::downstream('app.events'))
	{
		$db->run("SELECT FROM dlt.refresh('{$name}')");
		$db->run($db->definition($name, Dlt::Admin::Pipeline::kind($name) eq 'stream' ? 'keep_rows' : ()));
	}
	$db->define_with_reset('live.events');
	return $db->run("DROP TABLE $old");
}

# What a loader does that knows nothing of dlt.
sub swap_and_cascade
{
	my ($db) = @_;
	my $source = pick(qw(app.events app.orders));
	my $old = swap($db, $source, 1);

	$db->run("DROP TABLE $old CASCADE");
	Dlt::Admin::Restores::check_with_copy($db, Dlt::Admin::Pipeline::downstream($source));
	return define_readers($db, $source);
}

# The new table is a copy, so no dataset needs defining again, and each must equal its model.
sub resume_readers
{
	my ($db, $source) = @_;

	for my $name (grep { Dlt::Admin::Pipeline::kind($_) ne 'view' } Dlt::Admin::Pipeline::downstream($source))
	{
		$db->run("SELECT dlt.resume_stream(dataset) FROM dlt.datasets WHERE to_regclass(dataset) = to_regclass('{$name}') AND last_error ~ 'resume_stream'");
	}
	return;
}

sub rebuild_online
{
	my ($db) = @_;
	my $source = pick(qw(app.events app.orders));
	my $old = swap($db, $source, 1);

	$db->run("DROP TABLE $old CASCADE");

	# The cascade takes a plain view, whose reader waits for it.
	$db->define('app.large') if $source eq 'app.orders';
	return resume_readers($db, $source);
}

sub operations
{
	return (
		'swap a source for a copy' => sub { swap_and_define(shift, pick(qw(app.events app.orders)), 1) },
		'swap a source for an empty table' => sub { swap_and_define(shift, pick(qw(app.events app.extras)), 0) },
		'swap a source, and keep the rows' => \&rotate,
		'swap a source, and resume its streams' => \&rebuild_online,
		'swap a source, and drop the old one' => \&swap_and_cascade);
}

1;
