# Parquet files give the values that pyarrow reads from them, or an error that names them.
#
# DLT_SEED and DLT_ROUNDS steer the random files, both whole and damaged.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Parquet;
use Dlt::Sql qw(define_stream define_view literal);
use Dlt::Volume qw(read_files);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'needs DuckDB and pyarrow, which "make test" installs' if !Dlt::Parquet::is_available();

my $node = Dlt::Node->launch('parquet', 'fsync = off');
my $volume = Dlt::Volume->new($node);
my $arrow = Dlt::Parquet->new;

my $TYPES = <<~'SQL';
	SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
	FROM pg_attribute WHERE attrelid = 'loaded'::regclass AND attnum > 0 AND attname !~ '^_';
	SQL

sub put
{
	my ($path, $columns, $options) = @_;

	return $arrow->call('write', path => $volume->place($path), columns => $columns, options => $options);
}

# The rows of "loaded" that differ from these, which are arrays in JSON.
sub differing_rows
{
	my ($rows) = @_;

	return <<~"SQL";
		SELECT 'line ' || coalesce(l._line, w.n) || ': ' || coalesce(l.row::text, '') || ' for ' || coalesce(w.row::text, '')
		FROM (SELECT _line, _rescued_data,
		             (SELECT jsonb_agg(value ORDER BY key) FROM jsonb_each(to_jsonb(t)) WHERE key ~ '^c') AS row
		      FROM loaded t) l
		FULL JOIN jsonb_array_elements(\$json\$$rows\$json\$) WITH ORDINALITY w (row, n) ON n = _line
		WHERE l.row IS DISTINCT FROM w.row OR _rescued_data IS NOT NULL LIMIT 2;
		SQL
}

my $first_seed = $ENV{DLT_SEED} || 1;

for my $seed ($first_seed .. $first_seed + ($ENV{DLT_ROUNDS} || 12) - 1)
{
	my $path = $volume->place("random/$seed.parquet");

	$arrow->call('write_random', path => $path, seed => 0 + $seed);
	my $rows = $arrow->call('rows', path => $path);

	is($volume->load(differing_rows($rows), "random/$seed.parquet"), '', "random file $seed");

	# Checksums do not cover the metadata, so a damaged file may yet load.
	for my $damage (1 .. 2)
	{
		$arrow->call('spoil_randomly', path => $path, seed => $seed * 10 + $damage);
		like(
			$volume->load('SELECT 1', "random/$seed.parquet"),
			qr/\A(?:1|ERROR:  (?!XX)\w+: could not read file "landing\/random\/$seed.parquet".*HINT.*)\z/s,
			"... damaged $damage times");
	}
}

put('types.parquet', <<~'PYTHON');
	{"Small": pa.array([-3], pa.int8()), "big": pa.array([2**64 - 1], pa.uint64()),
	 "half": pa.array([1.5], pa.float32()).cast(pa.float16()), "price": pa.array([D("12.50")], pa.decimal128(10, 2)),
	 "local": pa.array([1_700_000_000_123], pa.timestamp("ms")),
	 "instant": pa.array([1_700_000_000_123_456_000], pa.timestamp("ns", "Asia/Tokyo")),
	 "id": pa.array([uuid.UUID(int=1).bytes], pa.uuid()), "doc": pa.array(['{"a": [1]}'], pa.json_()),
	 "tags": [["a", None]], "grid": [[[1], [2, 3]]], "who": [{"x": 1, "X": 2}], "nothing": [None], "small": [1]}
	PYTHON
is( $volume->load($TYPES . q{SELECT to_jsonb(l) - '{_file,_line}'::text[] FROM loaded l}, 'types.parquet'),
	join("\n",
		'small smallint, big numeric(20,0), half real, price numeric(10,2), local timestamp without time zone, '
		  . 'instant timestamp with time zone, id uuid, doc jsonb, tags text[], grid jsonb, who jsonb, nothing text, '
		  . 'small_2 bigint',
		'{"id": "00000000-0000-0000-0000-000000000001", "big": 18446744073709551615, "doc": {"a": [1]}, '
		  . '"who": {"X": 2, "x": 1}, "grid": [[1], [2, 3]], "half": 1.5, "tags": ["a", null], '
		  . '"local": "2023-11-14T22:13:20.123", "price": 12.50, "small": -3, '
		  . '"instant": "2023-11-14T22:13:20.123456+00:00", "nothing": null, "small_2": 1, "_rescued_data": null}'),
	'types are inferred');

# Each case is a value, how its file is written, a declared type, and the value or what is rescued.
my $nanos = 'pa.array([1_700_000_000_123_456_789], pa.timestamp("ns", "UTC"))';
my $int96 = '{"use_deprecated_int96_timestamps": True}';
for my $case (
	[ $nanos, undef, 'timestamptz', '|{"v": "2023-11-14T22:13:20.123456789+00:00"}' ],
	[ $nanos, $int96, 'timestamptz', '|{"v": "2023-11-14T22:13:20.123456789+00:00"}' ],
	[ $nanos, undef, 'timestamptz', '2023-11-14 22:13:20.123457+00|', round_to_microseconds => 'true' ],
	[ 'pa.array([123_456_789], pa.time64("ns"))', undef, 'time', '|{"v": "00:00:00.123456789"}' ],
	[ 'pa.array([0], pa.timestamp("us", "UTC"))', undef, 'timestamp', '|{"v": "1970-01-01T00:00:00+00:00"}' ],
	[ '[datetime.datetime(9999, 12, 31, 3)]', $int96, 'timestamp', '9999-12-31 03:00:00|' ],
	[ 'pa.array([1500], pa.timestamp("ms"))', undef, 'timestamp(0)', '|{"v": "1970-01-01T00:00:01.5"}' ],
	[ '[40000]', undef, 'smallint', '|{"v": 40000}' ],
	[ '[7]', undef, 'numeric(5,2)', '7.00|' ],
	[ '[D("1.255")]', undef, 'numeric(5,2)', '|{"v": 1.255}' ],
	[ '[D("1000.25")]', undef, 'numeric(5,2)', '|{"v": 1000.25}' ],
	[ '[1.5]', undef, 'int', '|{"v": 1.5}' ],
	[ '[b"old string"]', undef, 'text', 'old string|' ],
	[ '["a\0b"]', undef, 'text', '|{"v": "a\\\\u0000b"}' ],
	[ '["2026-03-25"]', undef, 'date', '2026-03-25|' ],
	[ '[[1, 2]]', undef, 'jsonb', '[1, 2]|' ])
{
	my ($value, $options, $type, $wanted, @more) = @$case;

	put('one.parquet', qq({"v": $value}), $options);
	is($volume->load('SELECT v, _rescued_data FROM loaded', 'one.parquet', schema => "v $type", @more),
		$wanted, "$value as $type");
}

$arrow->call(
	'write',
	path => $volume->place('julian.parquet'),
	columns => 'pa.table({"v": [datetime.date(1500, 1, 1), datetime.date(1600, 1, 1)]})'
	  . '.replace_schema_metadata({"org.apache.spark.legacyDateTime": ""})');
is($volume->load('SELECT v, _rescued_data FROM loaded ORDER BY _line', 'julian.parquet'),
	qq(|{"v": -171664}\n1600-01-01|), q{a date of Spark's old calendar does not fit});

# A folder as Spark leaves it, whose schema has grown.
put('sales/day=2026-03-25/shop=a%2Fb/part-0.snappy.parquet', '{"id": pa.array([1], pa.int32()), "note": [None]}');
put('sales/day=2026-03-26/shop=__HIVE_DEFAULT_PARTITION__/part-0', '{"note": ["x"], "ID": [2**40], "more": [1.5]}');
put('sales/_temporary/0/part-1.parquet', '{"id": [9]}');
$volume->put($_, '') for 'sales/_SUCCESS', 'sales/day=2026-03-25/.part-0.crc', 'sales/day=2026-03-25/empty.parquet';
is( $volume->load($TYPES . 'SELECT id, note, more, day, shop FROM loaded ORDER BY id', 'sales'),
	"id bigint, note text, more double precision, day date, shop text\n"
	  . "1|||2026-03-25|a/b\n1099511627776|x|1.5|2026-03-26|",
	'schemas are merged by name, and folders give columns');
put('sales/day=2026-03-27/shop=c/part-0.parquet', '{"id": [3], "newest": [[1]]}');
is($volume->outcome(q{SELECT FROM dlt.refresh('loaded'); SELECT count(*), max(_rescued_data::text) FROM loaded}),
	'3|{"newest": [1]}', 'a column that is newer than the definition is rescued');

put("many/n=$_/part.parquet", '{"id": [1]}') for 100 .. 200;
put('many/n=x/part.parquet', '{"id": [1], "late": [True]}');
is($volume->load($TYPES . 'SELECT count(*) FROM loaded', 'many'),
	"id bigint, late boolean, n text\n102", 'inference sees all folders, and the last file');

# Only what the query uses is read, so damage to the rest goes unnoticed.
put('wide/1.parquet', '{"a": [1, 70000], "b": [3, 4], "c": ["x", "y"]}', '{"write_page_checksum": True}');
$arrow->call('spoil_column', path => $volume->place('wide/1.parquet'), column => 1);
like(
	$volume->load('', 'wide'),
	qr/22P04: could not read file "landing\/wide\/1.parquet": it is damaged.*column "b" fails its checksum/s,
	'a page that fails its checksum is refused');
is($volume->load('SELECT a, c FROM loaded ORDER BY a', 'wide', schema => 'a int, c text'),
	"1|x\n70000|y", '... unless the schema leaves its column out');
is( $volume->outcome(
			define_stream('narrow', 'SELECT c FROM STREAM ' . read_files('wide') . ' WHERE a > 1')
		  . define_view('counted', 'SELECT count(*) AS n FROM ' . read_files('wide'), 'auto')
		  . q{SELECT FROM dlt.refresh('narrow'); SELECT FROM dlt.refresh('counted'); SELECT * FROM narrow, counted}),
	'y|2',
	'... or the query does');

# A quarantined row lacks the columns that were not read.
my $replayed = q{SELECT FROM dlt.replay('held'); SELECT count(*) FROM held; SELECT reasons FROM dlt.quarantine};
my $held = sub { define_stream('held', "SELECT $_[0] FROM STREAM " . read_files('wide', schema => $_[1])) };
$node->sql($held->('a::int, NULL::text AS c', 'a smallint') . q{SELECT FROM dlt.refresh('held')});
like($volume->outcome($held->('a, c', 'a int, c text') . $replayed),
	qr/^1\n.*c was not read from the file/, 'a replay does not make up a column');
is($volume->outcome($held->('a, NULL::text AS c', 'a int') . $replayed), '2', '... and otherwise works');

my $whole = slurp_file($volume->place('types.parquet'));
for my $case (
	[ substr($whole, 0, 500), qr/it is cut off before its footer/ ],
	[ "id\n1\n", qr/it is not a Parquet file/ ],
	[ 'PARE' . 'x' x 20 . 'PARE', qr/it is encrypted/ ],
	[ "PAR1xx\xff\xff\xff\x7fPAR1", qr/it is damaged/ ])
{
	$volume->put('bad.parquet', $case->[0]);
	like($volume->load('', 'bad.parquet'), qr/could not read file "landing\/bad.parquet": $case->[1]/, "$case->[1]");
}
put('variant.parquet',
	'{"v": pa.array([(b"", b"")], pa.struct([pa.field(name, pa.binary(), False) for name in ("value", "metadata")]))}');
like($volume->load('', 'variant.parquet'), qr/column "v" has the type VARIANT/, q{Spark's variant is refused});
like($volume->load('', 'types.parquet', schema => 'other int'), qr/it has none of the columns/, 'a stranger is refused');

# A table's log is found wherever the path starts, and also if it comes later.
for my $log ('_delta_log/00000000000000000000.json', 'metadata/v1.metadata.json', '.hoodie/hoodie.properties')
{
	my $table = 'tables/t[' . ord($log) . ']';

	put("$table/data/day=1/1.parquet", '{"id": [1]}');
	$node->sql($volume->loading("$table/data/day=1" =~ s/\[/\\[/r));
	$volume->put("$table/$log", '{}');
	put("$table/data/day=1/2.parquet", '{"id": [2]}');
	like($volume->outcome(q{SELECT dlt.refresh('loaded')}), qr/0A000: .*2.parquet": it belongs to an? \w+/, $log);
	like($volume->load('', "$table/**/*.parquet" =~ s/\[/\\[/r), qr/it belongs to/, '... also when it is defined');
}

# Spark's streaming sink, with a file that a failed task has left.  The folder beside it has no log.
my $batch = sub { join "\n", 'v1', map { qq({"path":"s3a://lake/out/$_.parquet","size":1,"action":"add"}) } @_ };
my $ids = q{SELECT string_agg(id::text, ',' ORDER BY id) FROM loaded};
my $viewed = sub {
	$volume->outcome(define_view($_[0], 'SELECT id FROM ' . read_files($_[0]), 'auto')
		  . "SELECT FROM dlt.refresh('$_[0]'); "
		  . $ids =~ s/loaded/$_[0]/r);
};

put("sink/$_->[0].parquet", qq({"id": [$_->[1]]}))
  for [ 'a/n=1/part-a', 1 ], [ 'a/n=1/part-b', 1 ], [ 'a/n=2/part-c', 2 ], [ 'a/n=2/part-d', 3 ], [ 'ab/part-e', 4 ];
$volume->put('sink/a/_spark_metadata/9.compact', $batch->('n=1/part-b'));
$volume->put('sink/a/_spark_metadata/10', $batch->('n=2/part-c'));
$volume->put('sink/a/_spark_metadata/11', $batch->());
is($volume->load($ids, 'sink'), '1,2,4', 'only what a streaming sink has committed is loaded');
$volume->put('sink/a/_spark_metadata/12', $batch->('n=2/part-d'));
is($volume->outcome("SELECT FROM dlt.refresh('loaded'); $ids"), '1,2,3,4', '... once it is committed');
is($viewed->('sink'), '1,2,3,4', '... also without STREAM');

# Databricks: job 1 was overwritten by 2, which tried a task twice.  3 is running, and 4 has lost its markers.
put("jobs/part-0-tid-$_->[0].parquet", qq({"id": [$_->[1]]}))
  for [ '1-a', 1 ], [ '2-a', 2 ], [ '2-b', 2 ], [ '3-a', 3 ], [ '4-a', 4 ];
$volume->put("jobs/_started_$_", '') for 1 .. 3;
$volume->put('jobs/_committed_1', '{"added":["part-0-tid-1-a.parquet"],"removed":[]}');
$volume->put('jobs/_committed_2', '{"added":["part-0-tid-2-b.parquet"],"removed":["part-0-tid-1-a.parquet"]}');
is($volume->load($ids, 'jobs'), '2,4', 'the markers of Databricks are obeyed');
is($viewed->('jobs'), '2,4', '... also without STREAM');
$volume->put('jobs/_committed_3', '{"added":["part-0-tid-3-a.parquet"],"removed":[]}');
is( $volume->outcome(
		qq{SELECT FROM dlt.refresh('loaded'); $ids; SELECT state FROM dlt.datasets WHERE dataset = 'public.loaded'}),
	"2,3,4\nfresh",
	'... and discarded files are not waited for');

# However a query uses a column, that column is read.
put('used.parquet', '{"a": [1], "b": [2], "c": [3]}');
my $uses = 0;
for my $query (
	q{SELECT (to_jsonb(f) ->> 'b')::int AS v FROM %s f},
	q{SELECT (to_jsonb(j) ->> 'b')::int AS v FROM (%s f JOIN (VALUES (1)) t (a) USING (a)) j},
	q{SELECT 2 AS v FROM %s f NATURAL JOIN (VALUES (3)) t (c)},
	q{SELECT (SELECT (SELECT f.b)) AS v FROM %s f},
	q{SELECT v FROM %s f, generate_series(f.b, 2) v},
	q{WITH w AS (SELECT b FROM %s f) SELECT b AS v FROM w})
{
	my $n = ++$uses;

	is( $volume->outcome(
				define_stream("s$n", sprintf $query, 'STREAM ' . read_files('used.parquet'))
			  . define_view("v$n", sprintf($query, read_files('used.parquet')), 'auto')
			  . "SELECT FROM dlt.refresh('s$n'); SELECT FROM dlt.refresh('v$n'); SELECT * FROM s$n, v$n"),
		'2|2', $query);
}

# The query waits within the file, while its program has rows yet to send.
put('long.parquet', '{"id": range(200_000)}');
$node->sql(<<~'SQL' . define_stream('slow', q{SELECT meddle(id) FROM STREAM } . read_files('long.parquet')));
	CREATE TABLE deed (command text);
	CREATE FUNCTION meddle(id bigint) RETURNS bigint LANGUAGE plpgsql AS $$
	BEGIN
	    IF id = 0 THEN EXECUTE replace((TABLE deed), 'BACKEND', pg_backend_pid()::text); END IF;
	    RETURN id;
	END $$;
	SQL
my $signal = sub {
	literal("COPY (SELECT WHERE false) TO PROGRAM 'for p in \$(cat /proc/BACKEND/task/BACKEND/children); do "
		  . "grep -qx dlt_parquet /proc/\$p/comm && kill -$_[0] \$p; done; true'");
};
$node->sql('INSERT INTO deed VALUES (' . $signal->('KILL') . ')');
like(
	$volume->outcome(q{SELECT dlt.refresh('slow')}),
	qr/38000: could not read file "landing\/long.parquet".*signal 9/s,
	'a reader that dies is an error');
$node->sql('UPDATE deed SET command = ' . $signal->('STOP'));
is( $node->sql(<<~'SQL'), '0|', 'one that hangs can be cancelled, and is killed');
	\set ON_ERROR_STOP off
	SET statement_timeout = '1s';
	SELECT dlt.refresh('slow');
	RESET statement_timeout;
	SELECT count(*), pg_read_file(format('/proc/%1$s/task/%1$s/children', pg_backend_pid())) FROM slow;
	SQL
is($node->sql(q{UPDATE deed SET command = 'SELECT'; SELECT FROM dlt.refresh('slow'); SELECT count(*) FROM slow}) =~ s/\A\n//r,
	'200000', 'the next refresh loads the file');
is($node->sql('SELECT count(*) FROM pg_ls_tmpdir()'), '0', 'no temporary file is left');

done_testing();
