# Buckets as volumes, against MinIO: keys, listings, each object once, addresses and rights.
use strict;
use warnings;

use Dlt::Bucket;
use Dlt::OutsideServer qw(certificates);
use Dlt::Parquet;
use Dlt::Pipelines;
use Dlt::Sql qw(define_stream literal);
use Dlt::Volume qw(gzipped);
use Encode qw(encode);
use List::Util qw(sum uniq);
use PostgreSQL::Test::Utils;
use Test::More;

my $bucket = Dlt::Bucket->launch;

# None of these may be used.  The proxy's TLS port would not understand a request to a proxy.
local @ENV{qw(AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY)} = qw(tester tester-secret);
local @ENV{qw(http_proxy https_proxy no_proxy)} = (($bucket->tls_endpoint =~ s/^https/http/r) x 2, '');
my $node = Dlt::Pipelines->launch_preloaded('buckets', "dlt.poll_interval = '50ms'");

$node->sql($bucket->volume('lake') . $bucket->volume('standin', path => 's3://standin'));

sub define
{
	my ($table, $path, $options) = @_;

	return define_stream($table,
		'SELECT * FROM STREAM read_files(' . literal($path) . ", schema => 'id int'" . ($options ? ", $options)" : ')'));
}

# A script that refreshes a table and prints its ids.
sub refreshed
{
	my ($table) = @_;

	return "SELECT FROM dlt.refresh('$table') \\gset\nSELECT string_agg(id::text, ',' ORDER BY id) FROM $table;";
}

sub ids
{
	my ($table, $before) = @_;

	return $node->sql(($before // '') . refreshed($table)) =~ s/\A.*\n//sr;
}

sub downloads
{
	return grep { $_->{target} !~ /list-type=2/ } $bucket->requests;
}

subtest 'formats and kinds of dataset' => sub {
	$bucket->put(
		'mixed/a.csv' => "id,note\n1,one\n",
		'mixed/b.json' => qq({"id": 2, "note": "two"}\n),
		'mixed/deep/c.csv.gz' => gzipped("id,note\n3,three\n"),
		'mixed/_SUCCESS' => 'done',
		'mixed/d.csv.tmp' => "id\n4\n",
		'mixed/empty/' => '',
		'mixed/deep_$folder$' => '',
		'mixed_other/e.csv' => "id\n5\n");
	is(ids('mixed', define_stream('mixed', q{SELECT * FROM STREAM read_files('lake/mixed')})), '1,2,3', 'a stream, inferred');
	is($node->sql(q{SELECT string_agg(path, ' ' ORDER BY path) FROM dlt.files}),
		'lake/mixed/a.csv lake/mixed/b.json lake/mixed/deep/c.csv.gz', 'dlt.files has no marker of a folder');
	is(ids('whole', q{SELECT dlt.create_materialized_view('whole', $$SELECT id FROM read_files('lake/mixed/*.{csv,json}')$$);}),
		'1,2', 'a view');
	is(ids('single', define('single', 'lake/mixed/a.csv')), '1', 'one object');
	is(ids('nothing', define('nothing', 'lake/missing')), '', 'a prefix with no objects');
	is(ids('inner_ids', $bucket->volume('part', path => 's3://lake/mixed/') . define('inner_ids', 'part')), '1,2,3', 'a volume with a prefix');

	my $state = q{SELECT state FROM dlt.datasets WHERE dataset = 'public.mixed'};

	is($node->sql($state), 'fresh', 'the state with nothing new');
	$bucket->put('mixed/f.csv' => "id,note\n6,six\n");
	is($node->sql($state), 'stale', 'and with a new object');
};

subtest 'awkward keys' => sub {
	my @real = ('a b', 'a+b', 'a%20b', '100%', 'a?b=c&d', 'a#b', "caf\x{e9}/\x{65e5}\x{1f600}", q{<'">}, '~*[a]{b};,:@!$(=)', "tab\tline\n\x01");
	my @odd = ('/a', 'b//c', './d', 'e/../f', '../g', "zero\0", 'back\\slash', 'long/' . 'x' x 1010);

	for my $case ([ lake => put => @real ], [ standin => put_standin => @odd ])
	{
		my ($volume, $put, @names) = @$case;

		$bucket->$put(map { ("keys/$names[$_].csv" => "id\n$_\n") } keys @names);
		is(ids("keys_$volume", define("keys_$volume", "$volume/keys")), join(',', keys @names), "$volume: all are loaded");
		is( $node->sql("SELECT encode(convert_to(_file, 'UTF8'), 'hex') FROM keys_$volume ORDER BY id"),
			join("\n", map { unpack 'H*', encode('UTF-8', "$volume/keys/$_.csv" =~ s/\0/\\x00/r) } @names),
			'under their own names');
		$bucket->requests;
		is(ids("keys_$volume"), join(',', keys @names), 'once');
		is(scalar downloads(), 0, 'and then only listed');
	}
	$bucket->put('a b+c%/=&~/1.csv' => "id\n1\n");
	is(ids('prefixed', define('prefixed', 'lake/a b+c%/=&~')), '1', 'an awkward prefix');

	$node->sql(q{CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0});
	$node->use_database('latin');
	is(ids('keys', 'CREATE EXTENSION dlt;' . $bucket->volume('lake') . define('keys', 'lake/keys')), join(',', keys @real), 'another encoding');
	is($node->sql(q{SELECT _file = E'lake/keys/caf\xe9' || '/\xe6\x97\xa5\xf0\x9f\x98\x80.csv' FROM keys WHERE id = 6}),
		't', 'has what it can of a name, and the rest spelled out');
	$node->use_database('postgres');
};

subtest 'pages' => sub {
	$bucket->put((map { ("pages/b/$_.csv" => "id\n$_\n") } 1 .. 1010), 'pages/c.csv' => "id\n0\n");
	$bucket->requests;
	$node->sql(define('paged', 'lake/pages') . q{SELECT dlt.refresh('paged')});
	$node->holds('(SELECT id FROM paged)', 'SELECT generate_series(0, 1010)', 'all pages are loaded');

	my @requests = downloads();

	is(scalar @requests, 1011, 'with one request for each object');
	cmp_ok(scalar(uniq map { $_->{port} } @requests), '<', 100, 'on few connections');
	is(ids('top', define('top', 'lake/pages/*.csv')), '0', 'what follows a folder that is skipped');

	$bucket->put_standin((map { ("wide/archive/$_.csv" => '') } 1 .. 5000), 'wide/a.csv' => "id\n1\n", 'wide/z.csv' => "id\n2\n");
	$bucket->requests;
	is(ids('wide', define('wide', 'standin/wide/*.csv')), '1,2', 'beside a large folder');
	is(scalar(grep { $_->{target} =~ /list-type/ } $bucket->requests), 2, 'which costs one page');
};

subtest 'a large object' => sub {
	my $file = PostgreSQL::Test::Utils::tempdir() . '/large.csv';

	append_to_file($file, join '', "id,note\n", map { "$_," . 'x' x 500 . "\n" } 1 .. 50_000);
	$bucket->upload('large/a.csv', $file);
	$bucket->requests;
	$node->sql(define_stream('large', q{SELECT id FROM STREAM read_files('lake/large', schema => 'id int, note text')})
		  . q{SELECT dlt.refresh('large')});
	$node->holds('large', 'SELECT generate_series(1, 50000)', 'is loaded in ranges');

	my @requests = downloads();

	cmp_ok(sum(map { $_->{bytes} } @requests), '<', 1.1 * -s $file, 'and downloaded once');
	cmp_ok(scalar @requests, '<', 50, 'in few requests');
	append_to_file($file, "50001,x\n");
	$bucket->upload('large/a.csv', $file);
	$node->refresh('large');
	$node->holds('large', 'SELECT generate_series(1, 50001)', 'its checksum shows that it has grown');
};

subtest 'Parquet' => sub {
	plan skip_all => 'needs DuckDB and pyarrow' if !Dlt::Parquet::is_available();
	my $file = PostgreSQL::Test::Utils::tempdir() . '/wide.parquet';
	my $rows = Dlt::Parquet->new->call('write_bytes', path => $file, size => 8_000_000);
	my $check = q{SELECT FROM dlt.refresh('narrow'); SELECT count(*), count(DISTINCT id) FROM narrow};

	$bucket->upload('table/day=1/a.parquet', $file);
	$bucket->requests;
	like($node->sql(define('narrow', 'lake/table') . $check), qr/^$rows\|$rows\z/m, 'is loaded');
	cmp_ok(sum(map { $_->{bytes} } downloads()), '<', 0.2 * -s $file, 'without the column that is not wanted');

	# Such an object has no checksum.
	$bucket->upload('table/day=1/a.parquet', $file);
	like($node->sql($check), qr/^$rows\|$rows\z/m, 'its ETag shows that it is the same');
	$bucket->copy('table/day=1/a.parquet', 'table/day=1/b.parquet');
	$bucket->remove('table/day=1/a.parquet');
	$node->fails($check, qr/could not tell.*b\.parquet/, 'or that it may have moved');
	$bucket->put('table/_delta_log/0.json' => '{}');
	$node->fails(define('delta', 'lake/table') . refreshed('delta'), qr/Delta Lake/, 'a table with a log is refused');
	$node->sql('DROP TABLE narrow, delta');

	Dlt::Parquet->new->call('write', path => $file, columns => '{"id": [1]}');
	$bucket->upload("parts/day=$_/part-$_.parquet", $file) for 1 .. 20;
	$bucket->requests;
	is(ids('parts', define('parts', 'lake/parts')), join(',', (1) x 20), 'many partitions');
	is(scalar(grep { $_->{target} =~ /list-type.*day/ } $bucket->requests), 0, 'are not listed one by one');
	$bucket->put('parts/_spark_metadata/0' => qq(v1\n{"path":"s3a://lake/parts/day=7/part-7.parquet"}));
	is(ids('sunk', define('sunk', 'lake/parts/*/*.parquet')), '1', "the log of Spark's sink is obeyed");
	$bucket->requests;
	is(ids('sunk'), '1', 'files that it does not name');
	is(scalar(grep { $_->{target} =~ /day/ } downloads()), 0, 'are not downloaded again');
	$bucket->put('parts/day=9/_delta_log/0.json' => '{}');
	$node->fails(refreshed('sunk'), qr/Delta Lake/, 'a log in a partition is found');
	$node->fails(define('below', 'lake/table/day=1') . refreshed('below'), qr/Delta Lake/, 'and one above the path');
	$node->sql('DROP TABLE parts, sunk, below');
};

subtest 'each object once' => sub {
	$bucket->put('once/a.csv' => "id\n1\n", 'once/b.csv' => "id\n2\n");
	is(ids('once', define('once', 'lake/once')), '1,2', 'at first');
	$bucket->put('once/a.csv' => "id\n1\n");
	$bucket->requests;
	is(ids('once'), '1,2', 'the same bytes again');
	is(scalar downloads(), 0, 'are not even read');
	$bucket->put_in_parts('once/a.csv', "id\n1\n");
	is(ids('once'), '1,2', 'the same bytes with another ETag');
	$bucket->copy('once/b.csv', 'once/c.csv');
	is(ids('once'), '1,2,2', 'a copy beside its original is new');
	$bucket->remove('once/c.csv');
	is(ids('once'), '1,2,2', 'a removed object');
	$bucket->copy('once/b.csv', 'once/c.csv');
	is(ids('once'), '1,2,2', 'that comes back');

	$bucket->copy('once/c.csv', 'once/moved.csv');
	$bucket->remove('once/c.csv');
	$node->fails(refreshed('once'), qr{55000: could not tell.*moved\.csv.*copy of "lake/once/c\.csv"}s, 'a move is in doubt');
	is(ids('once', define('once', 'lake/once', 'allow_overwrites => false')), '1,2,2', 'unless nothing is to be loaded again');
	$bucket->copy('once/a.csv', 'once/recoded.csv');
	$bucket->remove('once/a.csv');
	$node->fails(define('once', 'lake/once') . refreshed('once'), qr/could not tell.*recoded/, 'so is one that changes the ETag');
	is(ids('once', define('once', 'lake/once', 'allow_overwrites => true')), '1,1,2,2', 'unless all is to be loaded');

	# The stand-in gives all objects the same time.
	$bucket->put_standin('same/a.csv' => "id\n1\n");
	is(ids('same', define('same', 'standin/same')), '1', 'within one second');
	$bucket->put_standin('same/b.csv' => "id\n1\n");
	is(ids('same'), '1,1', 'an equal object is new');
	$bucket->put_standin('same/a.csv' => "id\n2\n");
	$node->fails(refreshed('same'), qr{"standin/same/a\.csv" has been replaced}, 'and other content of the same size is noticed');
	is(ids('same', define('same', 'standin/same', 'allow_overwrites => true')), '1,1,2', 'and loaded if wanted');

	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';

	$node->command_ok([ 'pg_dump', '--file', $dump, 'postgres' ], 'a dump');
	$node->use_new_database('restored');
	$node->sql("\\i $dump");
	$bucket->put('once/d.csv' => "id\n3\n");
	$bucket->requests;
	is(ids('once'), '1,1,2,2,3', 'goes on where it was');
	is(scalar downloads(), 1, 'and reads only what is new');
	$node->use_database('postgres');
};

$bucket->put('one/a.csv' => "id\n1\n");

subtest 'addresses' => sub {
	my $named = $bucket->endpoint =~ s/127\.0\.0\.1/localhost/r;
	my %tls = (endpoint => $bucket->tls_endpoint);
	my $count = 0;
	my $loading = sub {
		$count++;
		return $bucket->volume("v$count", @_) . define("t$count", "v$count/one") . refreshed("t$count");
	};

	for my $options ([ endpoint => $named, addressing_style => 'virtual' ], [ endpoint => $named =~ s{//}{//lake.}r ])
	{
		$bucket->requests;
		like($node->sql($loading->(@$options)), qr/^1\z/m, "the bucket in the host: @$options");
		like(join(' ', map { "$_->{host}$_->{target}" } downloads()), qr{^lake\.localhost:\d+/one/a\.csv$}, 'and not in the path');
	}
	like($node->sql($loading->(%tls, ca_file => certificates() . '/ca.crt')), qr/^1\z/m, 'TLS');
	$node->fails($loading->(%tls), qr/08001: .*ca_file/s, 'an unknown authority');
	$node->fails($loading->(%tls, ca_file => certificates() . '/stranger.crt'), qr/08001/, 'another authority');
	$node->fails($loading->(endpoint => $tls{endpoint} =~ s/127\.0\.0\.1/localhost/r, ca_file => certificates() . '/ca.crt'),
		qr/08001/, 'a certificate for another host');
	$node->fails($loading->(path => 's3://missing'), qr/58P01: could not list volume.*NoSuchBucket/s, 'a missing bucket');
	$node->fails($loading->(region => undef), qr/option region to 'eu-west-1'/, 'another region');

	# Creating a server connects to nothing.
	for my $wrong (
		[ path => 's3://' ], [ path => 's3://key:hidden@lake' ], [ endpoint => 'http://key:hidden@127.0.0.1' ],
		[ endpoint => 'file:///' ], [ endpoint => 'http://storage.invalid' ], [ region => 'a:b' ], [ ca_file => 'ca.crt' ],
		[ addressing_style => 'virtual' ], [ addressing_style => 'any' ], [ anonymous => 'perhaps' ], [ secret_access_key => 'hidden' ])
	{
		$node->fails($bucket->volume('wrong', @$wrong), qr/HV0\w\w: invalid.* option "$wrong->[0]"/, "refused: @$wrong");
	}
	is($node->sql($bucket->volume('plain', endpoint => 'http://storage.invalid', allow_http => 'true') . 'DROP SERVER plain CASCADE'),
		'', 'http elsewhere has to be asked for');
};

subtest 'keys and rights' => sub {
	my ($id, $secret, $token) = $bucket->session;
	my $map = sub {
		return "SET ROLE etl; DROP USER MAPPING IF EXISTS FOR etl SERVER own; CREATE USER MAPPING FOR etl SERVER own OPTIONS (@_); RESET ROLE;";
	};

	$node->sql($bucket->volume('own') . 'CREATE ROLE etl; GRANT ALL ON SCHEMA public TO etl; DROP USER MAPPING FOR PUBLIC SERVER own');
	$node->fails('SET ROLE etl;' . define('owned', 'own/one'), qr/42501: permission denied for volume/, 'a volume needs USAGE');
	$node->sql(<<~'SQL' . define('owned', 'own/one'));
		CREATE USER MAPPING FOR CURRENT_USER SERVER own OPTIONS (access_key_id 'tester', secret_access_key 'tester-secret');
		GRANT USAGE ON FOREIGN SERVER own TO etl;
		SET ROLE etl;
		SQL
	$bucket->requests;
	$node->fails(refreshed('owned'), qr/42704: role "etl" has no user mapping/, "neither the caller's keys nor the environment's are used");
	is_deeply([ $bucket->requests ], [], 'and nothing is sent without keys');
	$node->fails($map->(q{access_key_id 'tester', secret_access_key 'hidden'}) . refreshed('owned'), qr/28000: .*SignatureDoesNotMatch/s, 'a wrong secret');
	$node->fails($map->("access_key_id '$id', secret_access_key '$secret'") . refreshed('owned'), qr/28000/, 'temporary keys need their token');
	is(ids('owned', $map->("access_key_id '$id', secret_access_key '$secret', session_token '$token'")), '1', 'and work with it');
	$node->fails($map->(q{secret_access_key 'hidden'}), qr/needs both of its keys/, 'half of the keys');
	$node->fails($map->(q{access_key_id 'a', secret_access_key 'hidden', session_token E'a\r\nb: c'}), qr/invalid value for option "session_token"/, 'a line break');
	$node->fails($map->(q{access_key_id 'a', secret_access_key 'hidden', ca_file '/a'}), qr/invalid option "ca_file"/, "a server's option in a mapping");

	$node->sql(q{DROP USER MAPPING IF EXISTS FOR etl SERVER own; ALTER SERVER own OPTIONS (ADD anonymous 'true')});
	$node->fails(refreshed('owned'), qr/42501: could not list volume.*AccessDenied/s, 'a private bucket without keys');
	$bucket->make_public;
	$bucket->put('one/b.csv' => "id\n2\n");
	is(ids('owned'), '1,2', 'a public one');
	unlike(
		slurp_file($node->logfile) . $node->sql(q{TABLE dlt.event_log; TABLE dlt.datasets; SELECT dlt.explain('owned')}),
		qr/hidden|tester-secret|\Q$secret\E|\Q$token\E/, 'no secret is shown or logged');
};

subtest 'a continuous pipeline' => sub {
	$bucket->put('live/1.csv' => "id\n1\n");
	$node->sql('CREATE SCHEMA live;' . define('live.ids', 'lake/live')
		  . q{SELECT dlt.create_pipeline('live', mode => 'continuous'); SELECT dlt.start('live')});
	$node->wait_until('the first object is loaded', 'SELECT count(*) = 1 FROM live.ids');
	$bucket->inject({ on => 'live', status => 503, times => 3 });
	$bucket->put('live/2.csv' => "id\n2\n");
	$node->wait_until('the second is', 'SELECT count(*) > 1 FROM live.ids');
	$node->sql(q{SELECT dlt.stop('live')});
	$node->holds('(SELECT id FROM live.ids)', 'VALUES (1), (2)', 'a worker loads objects as they land');
};

$node->stop;
done_testing();
