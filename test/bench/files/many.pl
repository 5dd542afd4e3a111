# Finding one new file among many that are loaded.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms write_file);
use Bench::Report qw(heading report);
use Bench::Session;
use Bench::Volume qw(create_volume);

my $count = scaled(100_000);
my $db = Bench::Session->new;
my $folder = create_volume($db);
my $landed = 0;

sub land_file
{
	$landed++;
	write_file(sprintf('%s/orders-%08d.csv', $folder, $landed), "id,amount\n$landed,2.50\n");
	return;
}

land_file() for 1 .. $count;
$db->query(q{SELECT dlt.create_streaming_table('run.target', $$SELECT * FROM STREAM read_files('landing/*.csv')$$)});
my $first_ms = elapsed_ms(sub { $db->refresh('run', 'append') });

heading(sprintf <<~'TEXT', $count, $first_ms / 1000);
	A refresh just after one file has landed among %d loaded ones, which took %.1f s to load.
	Baseline: a refresh that finds nothing new.
	TEXT

my $ms = interleave(
	none => sub { elapsed_ms(sub { $db->refresh('run', 'none') }) },
	one => sub { land_file(); elapsed_ms(sub { $db->refresh('run', 'append') }) });

$db->query('SELECT count(DISTINCT id), count(*) FROM run.target') eq "$landed|$landed"
  or die "wrong number of rows\n";
report('one new file', samples => $ms->{one}, baseline => $ms->{none}, unit => 'ms', under => 1000);
