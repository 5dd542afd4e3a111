# An actor that lands CSV and JSON files, some of them gzipped, and with a few bad rows.
package Dlt::Soak::Lander;

use strict;
use warnings;

use Carp qw(croak);
use Dlt::Random qw(between chance several);
use Dlt::Volume qw(gzipped);

sub new
{
	my ($class, $volume) = @_;

	return bless { volume => $volume, last_id => 0 }, $class;
}

sub rest { return 1; }

# One value breaks the expectation, and the other does not fit its column.
sub reading
{
	my ($self) = @_;

	return [ ++$self->{last_id}, between(1, 8), chance(0.01) ? -1 : chance(0.01) ? 'n/a' : between(0, 50) ];
}

sub step
{
	my ($self) = @_;
	my $volume = $self->{volume};
	my @rows = several(1, 80, sub { $self->reading });
	my ($extension, $header, $layout) =
	  chance(0.5) ? ('csv', "id,sensor,value\n", "%d,%d,%s\n") : ('json', '', qq({"id": %d, "sensor": %d, "value": "%s"}\n));
	my $bytes = join '', $header, map { sprintf $layout, @$_ } @rows;
	my $path = 'readings/' . between(1, 5) . "/$self->{last_id}.$extension";

	($path, $bytes) = ("$path.gz", gzipped($bytes)) if chance(0.3);
	$volume->put("$path.tmp", $bytes);
	rename $volume->place("$path.tmp"), $volume->place($path) or croak "could not rename $path: $!";
	return [ tally => 'files' ], map { [ reading => @$_ ] } @rows;
}

1;
