# An actor that refreshes the pipeline "manual", and compares its views with their queries in the
# same snapshot, while the writers go on.
package Dlt::Soak::Refresher;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Random qw(chance);
use Dlt::Soak::Schema;
use Dlt::Sql qw(difference);

sub new
{
	my ($class) = @_;
	my %views = Dlt::Soak::Schema::views();

	return bless { comparisons => [ map { difference($_, $views{$_}) } grep { /^manual\./ } sort keys %views ] }, $class;
}

sub rest { return 0.5; }

# Without the lock, a table could be rewritten between the snapshot and the query.
sub step
{
	my ($self, $session) = @_;
	my $differences = $session->attempt(
		'BEGIN ISOLATION LEVEL REPEATABLE READ',
		'LOCK accounts IN ACCESS SHARE MODE',
		"SELECT FROM dlt.refresh('manual')",
		@{ $self->{comparisons} },
		chance(0.1) ? 'ROLLBACK' : 'COMMIT') or return;

	croak "a view differs from its query: @$differences" if grep { $_ ne '' } @$differences;
	return [ tally => 'refreshes by a client, each compared' ];
}

1;
