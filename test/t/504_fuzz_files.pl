# Damaged files give rows, or an error that has a proper SQLSTATE and names the file.
#
# Each case has its own seed.  DLT_SEED is the first, DLT_ROUNDS their number, and DLT_MINUTES how
# long to go on instead.  The file of a case that fails is saved beside the logs.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Random qw(between chance pick shuffled);
use Dlt::Random::Session;
use Dlt::Volume qw(gzipped read_files);
use Encode qw(decode encode);
use PostgreSQL::Test::Utils;
use Test::More;

my $DEFAULT_ROUNDS = 800;
my $MOST_FAILURES = 10;
my $BLOCK = 65_536;

my @NAMES = qw(id name amount day seen paid tags doc);
my @CSV_SEEDS = (
	<<~"CSV",
	id,name,amount,day,seen,paid,tags,doc
	1,Jos\xc3\xa9,1250.5,2026-03-25,2026-03-25T08:30:00+01:00,true,"{a,b}","{""x"": [1]}"
	2,"two
	lines, ""quoted""",-1.2e3,25 mar 2026,2026-03-25 08:30,f,{},null
	3,,"1,234.5",20260325,,,,
	CSV
	"Orders;;;\r\n;;;\r\nDay;ID;Name;Amount\r\n25/03/2026;2;Jos\xc3\xa9;1.100,25\r\n03/04/2026;3;Rui;n/a\r\n",
	"\xef\xbb\xbfsep=|\r\"id\"|\"name\"|\"paid\"\r\"1\"|\"\"|\"s\xc3\xad\"\r\"2\"|\"\xf0\x9f\x98\x80\"|\"no\"",
	"id\tamount\tseen\n007\t1 234,5\t3/25/2026 8:30 PM\n8\t12.0\t3/4/2026 0:00\n",
	"id, name\n1, a\n2, \"b, c\"\n",
	"name;id;amount\n;;kg\na;1;2,5\nb;2;1\nTotal;;3,5\nc;3;4;\nname;id;amount\nPage 1;;\n",
	"id,name,name,d\xc3\xa1y\n1,\"a\\\"b\\\\\",c,,\n2,d,e,,\n",
	"name\nAna\n\"\"\n");
my @JSON_SEEDS = (
	<<~'JSON',
	{"id": 1, "name": "Jos\u00e9 \ud83d\ude00", "amount": 1250.5, "day": "2026-03-25", "paid": true}
	{"ID": 2.0, "tags": ["a", null, "b\"c"], "doc": {"x": [1, {"y": -1e-3}]}, "seen": "25/03/2026 08:30"}
	{"id": "3", "amount": "1.234,5", "tags": [[1, 2], [3, 4]], "extra": null}
	JSON
	qq{[\r\n {\r\n  "id": 1,\r\n  "name": "a\xc3\xb1o",\r\n  "tags": []\r\n },\r\n {"doc": "x", "day": null}\r\n]},
	'{"id":1}{"id":2,"doc":[[[[{}]]]]} {}');

my @TOKENS = (
	split(//, qq{,;|\t"'\\\r\n {}[]:.-+eE0\0}),
	"\r\n", '""', '","', 'sep=;', '{}', '[]', '{"":', '"id":', '[' x 499, '{"a":' x 600, ',' x 2000,
	'9' x 400, 'n' x 300, "\xc3\xb1" x 40,
	qw(null true NaN -Infinity 1e999999 1e-99999 -0 0x1F 1_000 1.234 1.23457E+11 32768 2147483648),
	qw(9223372036854775808 -9223372036854775808 03/04/26 31/02/2026 0000-00-00 294277-01-01 24:00:60),
	qw(today epoch infinity BC T Z +99:99 Europe/Lisbon No/Where \u0000 \ud800 \udc00 \u12 \x),
	qw(_file _line _rescued_data _malformed ctid xmin [1:2]= [2147483647:2147483647]={1} %s%n),
	@NAMES,
	"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff", "\x1f\x8b", "\xc3", "\xc2\xa0", "\xe2\x80\xaf", "\x81",
	"\xed\xa0\x80", "\xf4\x90\x80\x80", "\0\xd8", "\x1a");

my @TYPES = (
	qw(text text smallint int bigint numeric real float8 boolean date timestamp timestamptz time),
	qw(timetz interval json jsonb uuid bytea inet point oid tsvector int4range jsonpath mood pair),
	qw(text[] int[] numeric[] date[] jsonb[] boolean[] mood[] pair[] varchar(3) char(2) bit(3) regclass),
	'numeric(5, 2)', 'timestamp(0)', 'varchar(2)[]');

my %OPTIONS = (
	format => [qw(csv json)],
	header => [qw(false false true)],
	delimiter => [ ',', ';', '\t', '|', ' ', ':', '1' ],
	quote => [ '', "'", '"' ],
	escape => [ '\\', '\\', '"', ',' ],
	odd_lines => [qw(load set_aside)],
	encoding => [qw(UTF8 UTF-16 UCS-4 UTF-7 CP850 WIN1252 CP1258 SJIS GB18030 ISO-2022-JP IBM037)],
	decimal_separator => [ '.', ',' ],
	date_format => [qw(DD/MM/YYYY MM/DD/YYYY YY-MM-DD)],
	null_string => [ 'n/a', 'null', '1', '\N' ],
	skip_rows => [ 1, 2, 100 ]);

# Each takes the bytes, and a piece of them that may be empty; and returns what replaces the piece.
my @MUTATIONS = (
	sub { $_[1] ^ chr(1 << between(0, 7)) },
	sub { chr(between(0, 255)) . $_[1] },
	sub { '' },
	sub { $_[1] x pick(2, 3, 50, 3000) },
	sub { substr pick($_[0], @CSV_SEEDS, @JSON_SEEDS) . ' ' x 30, between(0, 30), between(1, 80) },
	(sub { pick(@TOKENS) }) x 2,
	(sub { pick(@TOKENS) . $_[1] }) x 2);

sub mutated
{
	my ($bytes, $count) = @_;

	for (1 .. $count)
	{
		my $at = between(0, length $bytes);
		my $piece = substr $bytes, $at, pick(0, 1, 1, 2, 5, 40);

		if (chance(0.07))
		{
			$bytes = substr $bytes, 0, $at;
		}
		elsif (chance(0.4) && $bytes =~ /\w/)
		{
			# Changing a whole value leaves the structure alone, and so reaches the types.
			pos $bytes = $at;
			$bytes =~ s{\G.*?\K[\w./+-]+}{pick(@TOKENS)}se;
		}
		else
		{
			substr $bytes, $at, length $piece, pick(@MUTATIONS)->($bytes, $piece);
		}
	}
	return $bytes;
}

# A file's extension and its bytes.
sub random_file
{
	my $is_json = chance(0.45);
	my $seed = pick($is_json ? @JSON_SEEDS : @CSV_SEEDS);
	my $bytes = mutated($seed, pick(0, 1, 1, 1, 2, 3, 8));
	my $extension = pick('', ($is_json ? '.json' : '.csv') x 3);

	# Put the damage near the end of a block.
	$bytes = $seed x ($BLOCK / length $seed) . $bytes if chance(0.04);
	$bytes = "\n" x ($BLOCK - between(0, 200)) . $bytes if chance(0.04);
	if (chance(0.2))
	{
		$bytes = encode(pick('UTF-16LE', 'UTF-16BE'), pick('', "\x{feff}") . decode('UTF-8', $bytes));
		$bytes = mutated($bytes, pick(0, 0, 1));
	}
	return ($extension, $bytes) if chance(0.8);

	my $cut = between(0, length $bytes);
	my @members = chance(0.7) ? $bytes : unpack "a$cut a*", $bytes;

	return ("$extension.gz", mutated(join('', map { gzipped($_) } @members), pick(0, 0, 1, 2)));
}

sub random_options
{
	my @names = (shuffled(@NAMES))[ 0 .. pick(0, 3, 7, 7) ];
	my %options = map { chance(0.1) ? ($_ => pick(@{ $OPTIONS{$_} })) : () } sort keys %OPTIONS;

	$options{schema} = join ', ', map { "$_ " . pick(@TYPES) } @names if chance(0.6);
	return %options;
}

my $node = Dlt::Node->launch(
	'fuzz',
	'fsync = off',
	'restart_after_crash = on',
	'autovacuum_naptime = 5s',
	'client_min_messages = error',
	'log_min_messages = log',
	"statement_timeout = '30s'");
my $volume = Dlt::Volume->new($node);
my $session = Dlt::Random::Session->new($node->connstr('postgres'));

# The result is "rows" or the error.  Sending each row as text proves that it is validly encoded.
$node->sql(<<~'SQL');
	CREATE TYPE mood AS ENUM ('a', 'b');
	CREATE TYPE pair AS (x int, y text);
	CREATE FUNCTION try(query text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
	    context text;
	BEGIN
	    PERFORM dlt.create_streaming_table('loaded', query);
	    PERFORM dlt.refresh('loaded');
	    PERFORM convert_from(textsend(l::text), 'UTF8') FROM loaded l;
	    PERFORM convert_from(textsend(q::text), 'UTF8') FROM dlt.quarantine q;
	    IF EXISTS (SELECT FROM dlt.quarantine) THEN
	        PERFORM dlt.replay('loaded');
	    END IF;
	    DROP TABLE loaded;
	    RETURN 'rows';
	EXCEPTION WHEN OTHERS THEN
	    GET STACKED DIAGNOSTICS context = pg_exception_context;
	    RETURN concat_ws(' ', SQLSTATE, convert_from(textsend(SQLERRM), 'UTF8'),
	                     substring(context FROM '(?n)^file .*'));
	END $$;
	SQL

my $first_seed = $ENV{DLT_SEED} || 1;
my $last_seed = $first_seed + ($ENV{DLT_ROUNDS} || $DEFAULT_ROUNDS) - 1;
my $end = $ENV{DLT_MINUTES} ? time + 60 * $ENV{DLT_MINUTES} : undef;
my ($seed, $failures, %outcomes) = ($first_seed, 0);

for (; ($end ? time < $end : $seed <= $last_seed) && $failures < $MOST_FAILURES; $seed++)
{
	srand($seed * 2_654_435_761 % 2**32);
	my ($extension, $bytes) = random_file();
	my $file = "case$seed$extension";

	# Without _rescued_data, what does not fit goes to quarantine.
	my $query = sprintf 'SELECT %s FROM STREAM %s', pick('*', '*', '*', '_file, _line'),
	  read_files($file, random_options());

	$volume->put($file, $bytes);
	my ($status, $output) = $session->run("SELECT try(\$case\$$query\$case\$)");

	unlink $volume->place($file) or die $!;
	if ($status eq 'ok' && $output =~ m{\A(rows\z|(?!XX)\w{5}(?= .*"landing/\Q$file\E"))}s)
	{
		$outcomes{$1}++;
		next;
	}
	$failures++;
	append_to_file("$PostgreSQL::Test::Utils::log_path/$file", $bytes);
	fail("seed $seed");
	diag "$query\n$status: $output\nReplay with DLT_SEED=$seed DLT_ROUNDS=1.";
}
$session->disconnect;

my $cases = $seed - $first_seed;

note "$cases cases: " . join ', ', map { "$_ $outcomes{$_}" } sort keys %outcomes;
is($failures, 0, "$cases cases give rows or a proper error");
cmp_ok($outcomes{rows}, '>', $cases / 5, 'a fair share of them load') if $cases >= 100;

done_testing();
