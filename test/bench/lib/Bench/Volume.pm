# A temporary folder that is the volume "landing" of the benchmark's database.

package Bench::Volume;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use File::Temp;

our @EXPORT_OK = qw(create_volume);

# The folder lasts as long as the result, which serves as its path.
sub create_volume
{
	my ($db) = @_;
	my $folder = File::Temp->newdir;

	chmod 0755, "$folder";
	$db->query("CREATE SERVER landing FOREIGN DATA WRAPPER dlt_files OPTIONS (path '$folder')");
	return $folder;
}

1;
