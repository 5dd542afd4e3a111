# Folders such as day=2026-03-25 give columns, whatever the format.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Sql qw(define_stream);
use Dlt::Volume qw(read_files);
use Test::More;

my $node = Dlt::Node->launch('folders', 'fsync = off');
my $volume = Dlt::Volume->new($node);

$volume->put('csv/Day=2026-03-25/month=03/rate=1.250/city=S%C3%A3o%20Paulo/at=2026-03-25 10%3A00%3A00/a=b.csv', "id\n1\n");
is( $volume->load(q{SELECT to_jsonb(l) - '_file', pg_typeof(day), pg_typeof(at) FROM loaded l}, 'csv'),
	qq({"at": "2026-03-25T10:00:00", "id": 1, "day": "2026-03-25", "city": "S\xc3\xa3o Paulo", "rate": 1.250, )
	  . '"_line": 2, "month": "03", "_rescued_data": null}|date|timestamp without time zone',
	'their types are inferred');
is($volume->load('SELECT id, month, _rescued_data FROM loaded', 'csv/*/month=03', schema => 'id int, month int'),
	'1|3|', 'a schema takes those that it names');
is($node->sql(q{SELECT count(*) FROM dlt.event_log WHERE level = 'warning'}), '0', '... with no warning');

$volume->put('json/n=1/n=2/a.json', qq({"id": 1}\n{"id": 2, "n": 7}\n{"id": 3, "n": null}\n));
is($volume->load('SELECT id, n FROM loaded ORDER BY id', 'json'),
	"1|2\n2|7\n3|", q{a record's own field comes first, and then the inner folder});

$volume->put('bare/n=5/short.csv', "1,a\n2,b\n");
$volume->put('bare/n=6/whole.csv', "3,c,7\n");
is( $volume->load('SELECT id, name, n, _rescued_data FROM loaded ORDER BY id',
		'bare', header => 'false', schema => 'id int, name text, n int'),
	"1|a|5|\n2|b|5|\n3|c|7|",
	'a file without a header may lack the last columns');

$volume->put('odd/n=many/a.csv', "id\n1\n");
is($volume->load('SELECT id, n, _rescued_data FROM loaded', 'odd', schema => 'id int, n int'),
	'1||{"n": "many"}', 'a value that does not fit is rescued');
is( $volume->outcome(
			define_stream('held', 'SELECT id, n::text FROM STREAM ' . read_files('odd', schema => 'id int, n int'))
		  . q{SELECT FROM dlt.refresh('held'); SELECT reasons FROM dlt.quarantine;}
		  . define_stream('held', 'SELECT id, n FROM STREAM ' . read_files('odd', schema => 'id int, n text'))
		  . q{SELECT FROM dlt.replay('held'); TABLE held}),
	qq({"n does not fit type integer"}\n1|many),
	'... or quarantined, and replayed');

done_testing();
