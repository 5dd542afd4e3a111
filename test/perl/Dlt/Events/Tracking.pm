# The ways to choose a target's SCD type and tracked columns.
package Dlt::Events::Tracking;

use strict;
use warnings;

use Dlt::Events::Sql qw(array_of);
use Dlt::Random qw(between shuffled);
use Exporter qw(import);

our @EXPORT_OK = qw(histories random_tracking without);

sub histories
{
	return ('type 1', 'type 2', 'track list', 'track except list');
}

sub without
{
	my ($columns, @unwanted) = @_;
	my %is_unwanted = map { ($_ => 1) } @unwanted;

	return grep { !$is_unwanted{$_} } @{$columns};
}

# Given the kept columns other than keys, and those that the sequence reads, return the "type", the
# "tracked" columns, the "arguments" that ask for them, and the columns "added" to the target.
sub random_tracking
{
	my ($history, $kept, $sequence_columns) = @_;

	return { type => 1, tracked => [], arguments => [], added => [] } if $history eq 'type 1';

	my @listed = (shuffled(@{$kept}))[ 0 .. between(0, @{$kept} > 2 ? 1 : 0) ];
	my @tracked = without($kept, @{$sequence_columns});
	my @arguments = (stored_as_scd_type => 2);

	if ($history eq 'track list')
	{
		@tracked = @listed;
		push @arguments, track_history_column_list => array_of(@listed);
	}
	elsif ($history eq 'track except list')
	{
		@tracked = without(\@tracked, @listed);
		push @arguments, track_history_except_column_list => array_of(@listed);
	}
	return {
		type => 2,
		tracked => \@tracked,
		arguments => \@arguments,
		added => [qw(__start_at __end_at)]
	};
}

1;
