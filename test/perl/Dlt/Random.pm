# Random choices.  They all come from rand(), so a seed fixes them; never let one depend on the
# order of a hash.
package Dlt::Random;

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT_OK = qw(between chance pick several shuffled);

sub between
{
	my ($low, $high) = @_;

	return $low + int rand($high - $low + 1);
}

sub chance
{
	my ($probability) = @_;

	return rand() < $probability;
}

sub pick
{
	my (@choices) = @_;

	return $choices[ rand @choices ];
}

# The results of calling a function between $low and $high times.
sub several
{
	my ($low, $high, $make) = @_;

	return map { $make->() } 1 .. between($low, $high);
}

sub shuffled
{
	my (@items) = @_;

	return map { splice @items, rand @items, 1 } 1 .. @items;
}

1;
