# Every combination of some options, in an order that mixes them well from the start.
package Dlt::Events::Combinations;

use strict;
use warnings;

use Digest::MD5 qw(md5);
use Exporter qw(import);
use List::Util qw(pairs);

our @EXPORT_OK = qw(combinations describe);

# Takes each option's name and an array of its values; returns hashes.  The order owes nothing to
# the seed, so that successive rounds can work through it.
sub combinations
{
	my (@options) = @_;
	my @combinations = ({});

	for my $option (pairs @options)
	{
		my ($name, $values) = @{$option};
		my @longer;

		for my $combination (@combinations)
		{
			push @longer, { %{$combination}, $name => $_ } for @{$values};
		}
		@combinations = @longer;
	}

	my %by_digest = map { (md5(describe($_)) => $_) } @combinations;

	return @by_digest{ sort keys %by_digest };
}

sub describe
{
	my ($combination) = @_;

	return join '; ', map { "$_: $combination->{$_}" } sort keys %{$combination};
}

1;
