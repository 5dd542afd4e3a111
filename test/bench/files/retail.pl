# Loading a year of real daily files, against COPY of each.

use strict;
use warnings FATAL => 'all';

use Bench qw(interleave elapsed_ms);
use Bench::Report qw(heading report);
use Bench::Session;
use Bench::Volume qw(create_volume);

my $archive = "$ENV{DLT_SHARED}/data/online-retail.tar.xz";
if (!-f $archive)
{
	print "\nThe Online Retail files: skipped, since DLT_SHARED does not have them.\n";
	exit;
}

my $schema = 'invoice_no text, stock_code text, description text, quantity int, '
  . 'invoice_date timestamp, unit_price numeric, customer_id numeric, country text';
my $columns = $schema =~ s/ \w+(,|$)/$1/gr;
my $db = Bench::Session->new;
my $folder = create_volume($db);

system('tar', '-xJf', $archive, '-C', $folder) == 0 or die "could not unpack $archive\n";
my @files = glob "$folder/online-retail/*.csv";
my %digests;

sub load_ms
{
	my ($definition, $load) = @_;

	$db->query("CREATE SCHEMA run; $definition; CHECKPOINT");
	my $ms = elapsed_ms(sub { $db->query($load) });

	$digests{ $db->query("SELECT count(*), sum(hashtext(ROW($columns)::text)) FROM run.target") }++;
	keys %digests == 1 or die "the ways of loading give different rows\n";
	$db->query('DROP SCHEMA run CASCADE');
	return $ms;
}

sub refresh_ms
{
	my ($list) = @_;

	return load_ms(<<~"SQL", q{SELECT dlt.refresh('run')});
		SELECT dlt.create_streaming_table('run.target', \$\$
		    SELECT $list FROM STREAM read_files('landing/online-retail', schema => '$schema')\$\$)
		SQL
}

heading(@files . " files of Online Retail.\nBaseline: COPY of each, in one transaction.\n");

my $ms = interleave(
	copy => sub {
		load_ms(
			"CREATE TABLE run.target ($schema)",
			join(';', 'BEGIN', (map { "COPY run.target FROM '$_' (FORMAT csv, HEADER)" } @files), 'COMMIT'));
	},
	'the same columns' => sub { refresh_ms($columns) },
	'with _file, _line and _rescued_data' => sub { refresh_ms('*') });

for my $label ('the same columns', 'with _file, _line and _rescued_data')
{
	report($label, samples => $ms->{$label}, baseline => $ms->{copy}, unit => 'ms', ratio_at_most => 1.5);
}
