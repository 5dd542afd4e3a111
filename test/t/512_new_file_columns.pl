# Taking in the columns that files gain, and widening their types.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Parquet;
use Dlt::Sql qw(literal);
use Dlt::Volume qw(read_files);
use Test::More;

my $node = Dlt::Node->launch('files', 'fsync = off', q{shared_preload_libraries = 'dlt'}, 'client_min_messages = error');
my $volume = Dlt::Volume->new($node);

sub define
{
	my ($name, $more, %options) = @_;
	my $query = literal('SELECT * FROM STREAM ' . read_files($name, %options));

	return $node->sql("SELECT FROM dlt.create_streaming_table('$name', $query$more)");
}

sub types
{
	my ($name) = @_;

	return $node->sql(<<~"SQL");
		SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = '$name'::regclass AND attnum > 0 AND attname NOT IN ('_file', '_line', '_rescued_data')
		SQL
}

sub events
{
	my ($name, $event) = @_;

	return $node->sql("SELECT count(*) FROM dlt.event_log WHERE dataset = 'public.$name' AND event = '$event'");
}

my $ADD = q{, new_columns => 'add'};

$volume->put('csv/a.csv', "id,amount\n1,10\n");
define('csv', $ADD);
$node->sql("SELECT dlt.create_streaming_table('below', 'SELECT * FROM STREAM(csv)'$ADD)");
$node->refresh('below');
$volume->put('csv/b.csv', "id,amount\n2,20\n");
$volume->put('csv/c.csv', qq{id,amount,Unit Price,xmin,"x""; --"\n3,30.5,1,a,b\n4,n/a,2.5,,\n});
$volume->put('csv/shop=7/d.csv', "id,amount\n5,50\n");
is($node->sql(q{SELECT count(*), sum(inserted) FROM dlt.refresh('below')}), '2|8', 'a refresh that starts again reports once');
is(types('below'), 'id bigint, amount numeric, unit_price numeric, xmin_ text, x";_-- text, shop bigint',
	'columns and folders are added, and a number widens, down the chain');
is($node->sql('SELECT id, amount, unit_price, xmin_, shop, _rescued_data FROM below ORDER BY id'), <<~'ROWS' =~ s/\n\z//r, 'no value is lost');
	1|10||||
	2|20||||
	3|30.5|1|a||
	4||2.5|||{"amount": "n/a"}
	5|50|||7|
	ROWS
my $changes = events('csv', 'changed');
define('csv', '');
is(events('csv', 'changed'), $changes, 'repeating the definition changes nothing');

$volume->put('json/a.json', qq({"id": 1}\n));
define('json', $ADD, schema => 'id int');
$node->refresh('json');
my $wide = join ', ', map { qq("k$_": 1) } 1 .. 2000;
$volume->put('json/b.json', qq({"id": 2, "tags": ["a"], "n": 1, "later": null}\n{"id": 3, $wide}\n{"id": 4000000000}\n));
$node->refresh('json');
define('json', '', schema => 'id int');
$volume->put('json/c.json', qq({"id": 5, "n": 1.5}\n));
$node->refresh('json');
is(types('json'), 'id integer, tags jsonb, n numeric', 'declared types stay, added ones widen, and too many fields add nothing');
is($node->sql('SELECT count(*), count(_rescued_data), sum(n) FROM json'), '5|2|2.5', 'what has no column is rescued');

$volume->put('plain/a.csv', "id\n1\n");
define('plain', '');
for my $file (qw(b c))
{
	$volume->put("plain/$file.csv", "id,extra\n2.5,$file\n");
	$node->refresh('plain');
}
is(types('plain') . ' ' . events('plain', 'column left out'), 'id bigint 1', 'by default a column is left out, and that is told once');
define('plain', ', reset => true');
is($node->sql('SELECT sum(id), count(extra), count(_rescued_data) FROM plain'), '6.0|2|0', 'a reset infers anew, and loads again');

$volume->put('snap/a.csv', "id,name\n1,a\n");
$node->sql('SELECT dlt.apply_changes_from_snapshot(' . join(', ', q{'snap'}, literal('SELECT * FROM ' . read_files('snap')), q{'{id}'})
	  . ", stored_as_scd_type => 2$ADD)");
$node->refresh('snap');
$volume->put('snap/a.csv', "id,name,city\n1,a,Oslo\n");
$node->refresh('snap');
is($node->sql('SELECT id, name, city, __end_at FROM snap'), '1|a|Oslo|', 'a history of snapshots gains the column and no version');

# The lock that a new column takes is gone before the refresh writes its rows.
$node->sql(<<~"SQL");
	CREATE TABLE t (id int);
	CREATE FUNCTION is_locked() RETURNS boolean LANGUAGE sql AS
	    \$\$ SELECT EXISTS (SELECT FROM pg_locks WHERE relation::regclass::text = 'watched' AND mode = 'AccessExclusiveLock') \$\$;
	SELECT dlt.create_streaming_table('watched', 'SELECT *, is_locked() FROM STREAM(t)'$ADD);
	SELECT FROM dlt.refresh('watched');
	ALTER TABLE t ADD name text;
	INSERT INTO t VALUES (1, 'a');
	SELECT FROM dlt.refresh('watched');
	SQL
is($node->sql('SELECT name, is_locked FROM watched'), 'a|f', 'readers do not wait for the refresh');

$node->command_ok([ 'pg_dump', '-f', $node->basedir . '/dump.sql', $node->database ], 'dump');
$node->sql('CREATE DATABASE restored');
$node->use_database('restored');
$node->sql('\i ' . $node->basedir . '/dump.sql');
$node->sql(q{ALTER TABLE t ADD city text; INSERT INTO t VALUES (2, 'b', 'Oslo'); SELECT FROM dlt.refresh('watched')});
is($node->sql('SELECT city FROM watched WHERE id = 2'), 'Oslo', 'a restored table goes on taking columns in');

$volume->put('live/a.csv', "id\n1\n");
$node->sql(q{SELECT dlt.create_pipeline('live', mode => 'continuous')});
define('live', "$ADD, pipeline => 'live'");
$node->sql("SELECT dlt.create_streaming_table('live_below', 'SELECT * FROM STREAM(live)'$ADD, pipeline => 'live'); SELECT dlt.start('live')");
$node->wait_until('the first row', 'SELECT EXISTS (SELECT FROM live_below)');
$volume->put('live/b.csv', "id,name\n2,two\n");
$node->wait_until('the second row', 'SELECT EXISTS (SELECT FROM live_below WHERE id = 2)');
is($node->sql('SELECT name FROM live_below WHERE id = 2'), 'two', 'a continuous pipeline takes a column in');
$node->sql(q{SELECT dlt.stop('live')});

SKIP:
{
	skip 'needs DuckDB and pyarrow', 2 if !Dlt::Parquet::is_available();
	my $arrow = Dlt::Parquet->new;
	my $put = sub { $arrow->call('write', path => $volume->place("parquet/$_[0].parquet"), columns => $_[1]) };

	$put->(a => '{"id": pa.array([1], pa.int32()), "price": pa.array([D("1.50")], pa.decimal128(9, 2))}');
	define('parquet', $ADD);
	$node->refresh('parquet');
	$put->(b => '{"id": pa.array([2**40], pa.int64()), "price": pa.array([D("2.1234")], pa.decimal128(20, 4)), "ok": [True]}');
	$node->refresh('parquet');
	is(types('parquet'), 'id bigint, price numeric(20,4), ok boolean', "Parquet's own types are followed");
	is($node->sql('SELECT id, price, ok, _rescued_data FROM parquet ORDER BY id'), "1|1.5000||\n1099511627776|2.1234|t|", 'with all values');
}

done_testing();
