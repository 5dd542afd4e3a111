# Whatever goes wrong between dlt and a bucket is retried or reported.  It is never taken for data,
# for a bad row or for an empty folder.
use strict;
use warnings;

use Dlt::Bucket;
use Dlt::Node;
use Dlt::Sql qw(define_stream);
use Test::More;

my $bucket = Dlt::Bucket->launch;
my $node = Dlt::Node->launch('faults');
my $impatient = q{SET dlt.bucket_timeout = '300ms';};
my $refresh = q{SELECT dlt.refresh('ids');};
my $count = 0;

# Put an object with the next ids.  With 5,000 it is read in several ranges.
sub land
{
	my ($rows) = @_;
	my $key = "in/$count.csv";

	$bucket->put($key => join '', "id,note\n", map { ++$count . ',' . 'x' x 250 . "\n" } 1 .. $rows);
	return $key;
}

sub catches_up
{
	my ($name, $before) = @_;

	$node->sql(($before // '') . $refresh);
	return is($node->sql(<<~'SQL'), "$count|$count|$count|0|0", $name);
		SELECT count(*), count(DISTINCT id), max(id), (SELECT count(*) FROM dlt.quarantine), (SELECT count(gone_at) FROM dlt.files) FROM ids
		SQL
}

sub refusal
{
	my ($status, $code) = @_;

	return (status => $status, body => "<Error><Code>$code</Code><Message>hidden</Message></Error>");
}

$node->sql($bucket->volume('lake')
	  . define_stream('ids', q{SELECT id FROM STREAM read_files('lake/in/*.csv', schema => 'id int, note text', on_error => 'quarantine')}));
land(1);
catches_up('without faults');

my ($listing, $object) = ('list-type', '\.csv$');
my %anywhere = (
	'throttling' => { refusal(503, 'SlowDown') },
	'too many requests' => { status => 429 },
	'an internal error' => { refusal(500, 'InternalError') },
	'a timeout at the server' => { refusal(400, 'RequestTimeout') },
	'a reset' => { reset => 1 },
	'a body that is cut off' => { cut => 1 },
	'a page of HTML' => { status => 200, body => "<html>\n<p>Sign in</p>\n</html>\n" },
	'an error with status 200' => { refusal(200, 'InternalError') },
	'an empty answer' => { status => 200 });
my %passing = (
	(map { ("$_, in a listing" => { on => $listing, %{ $anywhere{$_} } }, "$_, in a download" => { on => $object, %{ $anywhere{$_} } }) } keys %anywhere),
	'a shorter object' => { on => $object, edit => [ 'xx', '' ] },
	'a longer object' => { on => $object, edit => [ 'x', 'x' x 10_000 ] },
	'half a listing' => { on => $listing, edit => [ '</Contents>.*', '</Contents>' ] },
	'a listing that lacks an object' => { on => $listing, edit => [ '<Contents>.*?</Contents>', '' ] },
	'a listing that lacks a size' => { on => $listing, edit => [ '<Size>\d+', '<Size>' ] },
	'a listing with a key from elsewhere' => { on => $listing, edit => [ '<Key>in', '<Key>out' ] },
	'a listing that does not go on' => { on => $listing, edit => [ '<IsTruncated>false', '<IsTruncated>true' ] },
	'a listing with a document type' => { on => $listing, edit => [ '<ListB', '<!DOCTYPE a [<!ENTITY b "c">]><ListB' ] });

for my $name (sort keys %passing)
{
	land(1);
	$bucket->inject($passing{$name});
	$node->fails($impatient . $refresh, qr/08006: could not reach volume "lake"/, "$name: an error while it lasts");
	$bucket->inject({ %{ $passing{$name} }, times => 2 });
	catches_up('and retried if it passes');
}

land(1);
$bucket->inject({ on => $object, hang => 1, times => 1 });
catches_up('a request that gets no answer is sent again', q{SET dlt.bucket_timeout = '6s';});

land(1);
my %lasting = (
	'42501: .*AccessDenied.*s3:GetObject' => { refusal(403, 'AccessDenied') },
	'28000: .*clock' => { refusal(403, 'RequestTimeTooSkewed') },
	'28000: .*new session_token' => { refusal(400, 'ExpiredToken') },
	'58P01: .*NoSuchBucket' => { refusal(404, 'NoSuchBucket') },
	'58030: .*status 404' => { status => 404, body => '<html>Not here</html>' },
	'58030: .*No redirect' => { status => 307, headers => { Location => $bucket->endpoint . '/elsewhere' } },
	q{58030: .*region to 'us-west-2'} => { status => 301, headers => { 'x-amz-bucket-region' => 'us-west-2' } });

for my $error (sort keys %lasting)
{
	for my $on ($listing, $object)
	{
		$bucket->inject({ on => $on, %{ $lasting{$error} } });
		$node->fails($refresh, qr/\A(?!.*hidden).*ERROR:  $error/s, "$error, on $on");
	}
}
is(scalar(grep { $_->{target} =~ /elsewhere/ } $bucket->requests), 0, 'no redirect was followed');

$node->sql(join '', map { define_stream("other_$_", q{SELECT * FROM STREAM read_files('lake/other', schema => 'id int')}) . "SELECT dlt.refresh('other_$_');" } 1 .. 9);
$bucket->inject({ on => $listing, status => 503, headers => { 'Retry-After' => 1 } });
$bucket->requests;
is($node->sql("${impatient}SELECT count(*) FROM dlt.datasets d WHERE d::text LIKE '%other%failed%could not reach volume%'"), 9, 'an outage shows in the state');
cmp_ok(scalar @{ [ $bucket->requests ] }, '<=', 2, 'and is waited for once');

for my $fault ({ hang => 1 }, { status => 503, headers => { 'Retry-After' => 3600 } })
{
	$bucket->inject({ on => $object, %$fault });
	$node->fails("SET dlt.bucket_timeout = '2h'; SET statement_timeout = 500; $refresh", qr/ERROR:  57014/, 'a wait can be cancelled');
}
$bucket->inject({ on => $object, hang => 1, times => 1 });
$node->attempt("SET statement_timeout = 500; $refresh RESET statement_timeout; $refresh", on_error_stop => 0);
is($node->sql('SELECT max(id) FROM ids'), $count, 'and the session goes on');

# What was listed is read, or nothing.
my $key = land(1);
$bucket->inject({ on => $object, times => 1, first => [ put => { $key => "id,note\n$count,new\n" } ] });
like(($node->attempt($refresh))[2], qr{WARNING: .*"lake/$key" has just been removed or replaced}, 'an object that is replaced once listed');
catches_up('is loaded by the next refresh');

$key = land(1);
$bucket->inject({ on => $object, headers => { ETag => '"another"' } });
like(($node->attempt($refresh))[2], qr/removed or replaced/, 'a server that sends another version');
$bucket->inject({ on => $object, times => 1, first => [ remove => $key ] });
$count--;
catches_up('an object that is removed once listed');

$key = land(5000);
$bucket->inject({ on => $object, without => 'Range' });
$node->fails($refresh, qr/58030: .*Range header/s, 'a server that ignores Range');
$bucket->inject({ on => $object, after => 1, headers => { 'Content-Range' => 'bytes 0-65535/9999999' } });
$node->fails($impatient . $refresh, qr/08006/, 'or sends another range');
$bucket->inject({ on => $object, after => 3, times => 1, first => [ put => { $key => "id\n" } ] });
$node->fails($refresh, qr/55006: .*changed while being read/, 'an object that is replaced halfway');
$count -= 5000;
land(5000);
$bucket->inject({ on => $object, after => 2, times => 2, cut => 1 }, { on => $object, after => 5, times => 3, reset => 1 });
catches_up('ranges are retried one by one');

$node->stop;
done_testing();
