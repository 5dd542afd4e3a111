# Whether the memory for loading a file grows with its size.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled);
use Bench::Memory qw(peak_mb);
use Bench::Report qw(heading report);
use Bench::Session;
use Bench::Volume qw(create_volume);

my ($small, $large) = map { scaled($_ * 1000 * 1000) } 200, 2000;
my $note = 'Deliver to the side door, and ring twice. ' x 5;
my %forms = (
	csv => { head => "id,amount,note\n", row => qq{%d,%d.25,"$note"\n}, tail => '' },
	json => {
		head => '[',
		row => qq({"id":%d,"amount":%d.25,"note":"$note"},),
		tail => '{"id":0}]'
	});
my $db = Bench::Session->new;
my $folder = create_volume($db);

# Returns the number of rows.
sub write_rows
{
	my ($file, $form, $bytes) = @_;
	my $rows = 0;

	print {$file} $form->{head};
	printf {$file} $form->{row}, ++$rows, $rows % 1000 while tell($file) < $bytes;
	print {$file} $form->{tail};
	return $rows + ($form->{tail} ne '');
}

sub load_mb
{
	my ($format, $bytes) = @_;
	my $path = "$folder/big.$format";

	open my $file, '>', $path or die "could not create $path: $!\n";
	my $rows = write_rows($file, $forms{$format}, $bytes);
	close $file or die "could not write $path: $!\n";

	$db->query(q{SELECT dlt.create_streaming_table('run.target', $$SELECT * FROM STREAM read_files('landing')$$)});
	my $mb = peak_mb('run.target', 'append');

	$db->query('SELECT count(*) FROM run.target') == $rows or die "wrong number of rows\n";
	$db->query('DROP SCHEMA run CASCADE; CHECKPOINT');
	unlink $path;
	return $mb;
}

heading(<<~"TEXT");
	Peak private memory of the backend that loads one file of $large bytes.
	Baseline: the same for $small.
	TEXT

for my $variant ([ CSV => 'csv' ], [ 'one JSON array, on one line' => 'json' ])
{
	my ($label, $format) = @$variant;

	report(
		$label,
		baseline => [ load_mb($format, $small) ],
		samples => [ load_mb($format, $large) ],
		unit => 'MB',
		ratio_at_most => 1.2);
}
