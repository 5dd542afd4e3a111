# Many small objects in a distant bucket, and finding nothing new among very many.

use strict;
use warnings FATAL => 'all';

use Bench qw(scaled interleave elapsed_ms);
use Bench::Report qw(heading report verdict);
use Bench::Session;
use Dlt::Bucket;

if (!$ENV{DLT_MINIO})
{
	print "\nBuckets are not measured, since there is no S3 server.\n";
	exit;
}

my ($few, $many) = (scaled(1000), scaled(100_000));
my $bucket = Dlt::Bucket->launch;
my $db = Bench::Session->new;

sub objects
{
	my ($count) = @_;

	return map { (sprintf('orders/%08d.csv', $_) => "id,amount\n$_,2.50\n") } 1 .. $count;
}

# Load a volume into a new table, and return how long the refresh took.
sub load_ms
{
	my ($volume, $count) = @_;

	$db->query('SET client_min_messages = warning; DROP TABLE IF EXISTS run.target');
	$db->query(
		"SELECT dlt.create_streaming_table('run.target', \$\$SELECT * FROM STREAM read_files('$volume/orders/*.csv', schema => 'id int, amount numeric')\$\$)"
	);
	my $ms = elapsed_ms(sub { $db->refresh('run', 'append') });

	$db->query('SELECT count(DISTINCT id), count(*) FROM run.target') eq "$count|$count"
	  or die "wrong number of rows\n";
	return $ms;
}

$db->query('CREATE SCHEMA run;' . $bucket->volume('lake') . $bucket->volume('standin', path => 's3://standin'));
$bucket->put(objects($few));

heading(<<~"TEXT");
	Loading $few small objects from MinIO, through a proxy that delays each request by 20 ms.
	Baseline: the same, when the proxy serves one request at a time.
	TEXT

my $ms = interleave(
	together => sub { $bucket->slow_down(0.02, 0); load_ms('lake', $few) },
	in_turn => sub { $bucket->slow_down(0.02, 1); load_ms('lake', $few) });

report('small objects', samples => $ms->{together}, baseline => $ms->{in_turn}, unit => 'ms', times_faster => 5);

heading("A refresh that finds nothing new among $many objects, which a stand-in for S3 keeps in memory.\n");
$bucket->slow_down(0, 0);
$bucket->put_standin(objects($many));
load_ms('standin', $many);
$bucket->requests;

my $idle_ms = elapsed_ms(sub { $db->refresh('run', 'none') });
my @requests = $bucket->requests;
my $others = grep { $_->{target} !~ /list-type=2/ } @requests;

verdict('requests besides the listing', $others, 'none', $others == 0);
verdict('pages of the listing', @requests - $others);
verdict('time', sprintf '%.0f ms', $idle_ms);
