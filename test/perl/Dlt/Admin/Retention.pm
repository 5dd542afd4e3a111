# Retention, and totals that outlive their rows.  Each operation puts a table with a retention and
# its totals below bronze.events, judges them by the ledger, and takes them away again.
package Dlt::Admin::Retention;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Admin::Pipeline;
use Dlt::Sql qw(difference literal);

my $MEASURES = 'count(*) AS n, sum(amount) AS total, min(amount) AS least, count(DISTINCT note) AS notes';

sub define_totals
{
	my ($more) = @_;
	my $query = "SELECT grp, $MEASURES $more FROM STREAM({bronze}.expiring) GROUP BY grp";

	return "SELECT FROM dlt.create_streaming_table('{bronze}.lasting', " . literal($query) . ')';
}

# Rows with an amount above 50 arrive expired.
sub set_up
{
	my ($db) = @_;
	my $query = "SELECT *, now() - (amount > 50)::int * interval '1 year' AS at FROM STREAM({bronze.events})";

	$db->run(
		"SELECT FROM dlt.create_streaming_table('{bronze}.expiring', " . literal($query) . ')',
		"SELECT FROM dlt.set_retention('{bronze}.expiring', 'at', '30 days')", define_totals(''));
	return;
}

sub must_hold
{
	my ($db, $table, $query) = @_;
	my @faults = $db->query(difference($table, $query));

	croak "$table differs from its model: @faults" if @faults;
	return;
}

# The common check judges bronze.events by the ledger, so that serves as the model here.
sub judge
{
	my ($db) = @_;

	$db->change_sources;
	$db->run("SELECT FROM dlt.refresh('{bronze}.lasting')");
	must_hold($db, '(SELECT id FROM {bronze}.expiring)', 'SELECT id FROM {bronze.events} WHERE amount <= 50');
	must_hold($db, '(SELECT grp, n, total, least, notes FROM {bronze}.lasting)', "SELECT grp, $MEASURES FROM {bronze.events} GROUP BY grp");
	return;
}

sub around
{
	my ($db, $work) = @_;

	set_up($db);
	judge($db);
	$work->();
	judge($db);
	$db->run("SELECT FROM dlt.drop('{bronze}.expiring', cascade => true)");
	return;
}

sub add_measure
{
	my ($db) = @_;

	return around($db, sub { $db->change_sources; $db->run(define_totals(', max(id) AS latest')) });
}

sub start_over
{
	my ($db) = @_;

	return around($db, sub { $db->is_accepted('allow_loss', "SELECT FROM dlt.refresh('{bronze}.lasting', full_refresh => true)") });
}

sub operations
{
	return ('retention, and a new measure' => \&add_measure, 'retention, and a full refresh of totals' => \&start_over);
}

1;
