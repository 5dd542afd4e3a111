# Loading Parquet, against COPY of the same rows as CSV; and whether memory grows with the file.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled sales_rows interleave elapsed_ms);
use Bench::Memory qw(peak_mb);
use Bench::Report qw(heading report);
use Bench::Session;
use Bench::Volume qw(create_volume);
use Dlt::Parquet;

if (!Dlt::Parquet::is_available())
{
	print "\nParquet: skipped, since DuckDB is not installed.\n";
	exit;
}

my $rows = scaled(5_000_000);
my $columns = 'id, store_id, customer_id, product, quantity, price, sold_at';
my $db = Bench::Session->new;
my $folder = create_volume($db);
my $arrow = Dlt::Parquet->new;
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

sub definition
{
	my ($list, $file) = @_;

	return "SELECT dlt.create_streaming_table('run.target', \$\$SELECT $list FROM STREAM read_files('landing/$file')\$\$)";
}

sub load_mb
{
	my ($bytes) = @_;
	my $count = $arrow->call('write_bytes', path => "$folder/big.parquet", size => 0 + $bytes);

	$db->query(definition('*', 'big.parquet'));
	my $mb = peak_mb('run.target', 'append');

	$db->query('SELECT count(*) FROM run.target') == $count or die "wrong number of rows\n";
	$db->query('DROP SCHEMA run CASCADE; CHECKPOINT');
	unlink "$folder/big.parquet";
	return $mb;
}

chmod 0777, "$folder";
$db->query('COPY (' . sales_rows($rows) . ") TO '$folder/sales.csv' (FORMAT csv, HEADER)");
$arrow->call(
	'convert',
	source => "$folder/sales.csv",
	path => "$folder/sales.parquet",
	types => '{"store_id": pa.int32(), "customer_id": pa.int32(), "quantity": pa.int32(), '
	  . '"price": pa.decimal128(10, 2), "sold_at": pa.timestamp("us", "UTC")}');

heading("$rows sales lines from one Parquet file.\nBaseline: COPY of the same rows as CSV.\n");

my $ms = interleave(
	copy => sub {
		load_ms('CREATE TABLE run.target AS ' . sales_rows(0), "COPY run.target FROM '$folder/sales.csv' (FORMAT csv, HEADER)");
	},
	'the same columns' => sub { load_ms(definition($columns, 'sales.parquet'), q{SELECT dlt.refresh('run')}) },
	'with _file, _line and _rescued_data' =>
	  sub { load_ms(definition('*', 'sales.parquet'), q{SELECT dlt.refresh('run')}) });

for my $label ('the same columns', 'with _file, _line and _rescued_data')
{
	report($label, samples => $ms->{$label}, baseline => $ms->{copy}, unit => 'ms', ratio_at_most => 1);
}

my ($small, $large) = map { scaled($_ * 1000 * 1000) } 200, 2000;

heading("Peak private memory of the backend and its reader, for $large bytes of Parquet.\nBaseline: the same for $small.\n");
report('Parquet', baseline => [ load_mb($small) ], samples => [ load_mb($large) ], unit => 'MB', ratio_at_most => 1.2);
