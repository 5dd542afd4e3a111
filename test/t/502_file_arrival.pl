# Each file loads exactly once, whole, and from within its volume; or the refresh says why not.
use strict;
use warnings;

use Dlt::Node;
use Dlt::Sql qw(define_stream);
use Dlt::Volume qw(gzipped read_files);
use File::Copy qw(copy);
use IPC::Run ();
use POSIX qw(mkfifo);
use PostgreSQL::Test::Utils;
use Test::More;

my $SCHEMA = 'id int, note text';
my $MB = 1024 * 1024;

my $node = Dlt::Node->launch('arrival');
my $volume = Dlt::Volume->new($node);

sub csv
{
	my (@ids) = @_;

	return join '', "id,note\n", map { "$_,note $_\n" } @ids;
}

# Stream a folder into a table of the same name.
sub define
{
	my ($name, %options) = @_;
	my $call = read_files($name, schema => $SCHEMA, %options);

	return $node->sql(define_stream($name, "SELECT * FROM STREAM $call"));
}

sub ids_query
{
	my ($name) = @_;

	return "SELECT string_agg(id::text, ' ' ORDER BY id) FROM $name;";
}

# The ids in a table after a refresh, or the error.
sub refreshed
{
	my ($name) = @_;

	return $volume->outcome("SELECT FROM dlt.refresh('$name');" . ids_query($name));
}

# The ids that a path gives to a new table, or the error.
sub ids_of
{
	my ($path, %options) = @_;

	return $volume->load(ids_query('loaded'), $path, schema => $SCHEMA, %options);
}

# How many rows and recorded files a table has.
sub kept
{
	my ($name) = @_;

	return $node->sql(
		"SELECT count(*), (SELECT count(*) FROM dlt.files WHERE dataset = 'public.$name') FROM $name");
}

sub warnings_of
{
	my ($name, $event) = @_;

	return $node->sql(<<~"SQL");
		SELECT message FROM dlt.event_log
		WHERE (dataset, level, event) = ('public.$name', 'warning', '$event')
		SQL
}

sub state_of
{
	my ($name) = @_;

	return $node->sql("SELECT state FROM dlt.datasets WHERE dataset = 'public.$name'");
}

sub move
{
	my ($from, $to) = @_;

	rename $volume->place($from), $volume->place($to) or die "could not move $from: $!";
	return;
}

sub remove
{
	my ($path) = @_;

	unlink $volume->place($path) or die "could not remove $path: $!";
	return;
}

# As mv does between file systems: the time is kept, and the inode is not.
sub move_far
{
	my ($from, $to) = @_;

	system_or_bail('cp', '-p', $volume->place($from), $volume->place("$to.tmp"));
	remove($from);
	return move("$to.tmp", $to);
}

# Define a table, and load files that are given by their names and ids.
sub start_with
{
	my ($name, %files) = @_;

	$volume->put("$name/$_", csv(@{ $files{$_} })) for sort keys %files;
	define($name);
	return $node->refresh($name);
}

# Assert that a table's state tells whether rows wait, and which ids it has after a refresh.
sub comes_to
{
	my ($name, $state, $ids, $what) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(join(', ', state_of($name), refreshed($name), state_of($name)), "$state, $ids, fresh", $what);
}

sub full_refresh
{
	my ($name) = @_;

	return $volume->outcome("SELECT FROM dlt.refresh('$name', full_refresh => true);" . ids_query($name));
}

sub refusal
{
	my ($sqlstate, $path, $cause) = @_;

	return qr{\AERROR:  $sqlstate: [^\n]*"landing/\Q$path\E"[^\n]*$cause};
}

# Start a refresh in the background, and wait until a lock holds it up.
sub start_blocked_refresh
{
	my ($name) = @_;
	my $output = '';
	my $process = IPC::Run::start(
		[ 'psql', '-X', '-c', "SELECT FROM dlt.refresh('$name')", $node->connstr('postgres') ],
		'<', \undef, '>&', \$output);

	$node->wait_until('the refresh waits', 'SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)');
	return $process;
}

subtest 'files load in the order of their names' => sub {
	my @names = qw(10.csv 9.csv B.csv a.csv a/z.csv b.csv);

	$volume->put("ordered/$names[$_]", csv($_)) for 3, 5, 0, 4, 2, 1;
	define('ordered');
	$node->refresh('ordered');
	is($node->sql("SELECT string_agg(id::text, ' ' ORDER BY ctid) FROM ordered"),
		'0 1 2 3 4 5', 'not of their times');
	$volume->put('ordered/0.csv', csv(6));
	is(refreshed('ordered'), '0 1 2 3 4 5 6', 'a late file with an early name is not missed');
};

subtest 'a rollback' => sub {
	define('undone');
	is(refreshed('undone'), '', 'a folder that does not exist has no files');
	$volume->put('undone/a.csv', csv(1, 2));
	$node->sql("BEGIN; SELECT FROM dlt.refresh('undone'); ROLLBACK");
	is(kept('undone'), '0|0', 'keeps neither rows nor file');
	$node->sql(<<~'SQL');
		BEGIN;
		SAVEPOINT s;
		SELECT FROM dlt.refresh('undone');
		ROLLBACK TO s;
		SELECT FROM dlt.refresh('undone');
		SELECT FROM dlt.refresh('undone');
		COMMIT;
		SQL
	is(refreshed('undone'), '1 2', 'and the file then loads once');
};

subtest 'a crash' => sub {
	my $call = read_files('crashed', schema => $SCHEMA);

	$node->sql(<<~'SQL' . define_stream('crashed', "SELECT public.gate(id) AS id FROM STREAM $call"));
		CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN
		    PERFORM pg_advisory_xact_lock(1) WHERE id = 4;
		    RETURN id;
		END $$;
		SQL
	$volume->put('crashed/a.csv', csv(1));
	$node->refresh('crashed');
	$volume->put('crashed/b.csv', csv(2));
	$volume->put('crashed/c.csv', csv(3, 4, 5));

	my $gate = $node->background_psql('postgres');

	$gate->query_safe('SELECT pg_advisory_lock(1)');
	my $refresh = start_blocked_refresh('crashed');

	# A commit takes what the refresh has written so far to disk.
	$node->sql('CREATE TABLE flushed ()');
	$node->stop('immediate');
	$refresh->finish;
	$gate->quit;
	$node->start;
	is(kept('crashed'), '1|1', 'within a file keeps nothing of that refresh');
	is(refreshed('crashed'), '1 2 3 4 5', 'the next loads its files');

	$node->stop('immediate');
	$node->start;
	is(refreshed('crashed'), '1 2 3 4 5', 'after a commit loads nothing again');
};

subtest 'two refreshes at once' => sub {
	my $first = $node->background_psql('postgres');

	define('raced');
	$volume->put('raced/a.csv', csv(1, 2));
	$first->query_safe("BEGIN; SELECT FROM dlt.refresh('raced')");
	$volume->put('raced/b.csv', csv(3));
	my $second = start_blocked_refresh('raced');

	$first->query_safe('COMMIT');
	ok($second->finish, 'the second waits, and succeeds');
	is($node->sql(ids_query('raced')), '1 2 3', 'each file is loaded once');

	$volume->put('raced/c.csv', csv(4));
	$first->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$node->refresh('raced');
	$first->query("\\set ON_ERROR_STOP off\nSELECT FROM dlt.refresh('raced'); COMMIT");
	$first->quit;
	is(refreshed('raced'), '1 2 3 4', 'also if one has an older snapshot');
};

subtest 'dump and restore' => sub {
	my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

	$volume->put('moved/a.csv', csv(1));
	$volume->put('moved/b.csv', csv(2));
	$node->sql(define_stream('moved', 'SELECT * FROM STREAM ' . read_files('moved')));
	$node->refresh('moved');
	$volume->put('moved/c.csv', csv(3));
	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", 'postgres' ], 'dump');
	$node->use_new_database('restored');
	$node->command_checks_all([ 'pg_restore', '--dbname=restored', $dump ],
		0, [], [qr/\A\z/], 'restore');

	# As if the files had been copied to another machine.
	$volume->put('moved/copy.tmp', csv(2));
	rename $volume->place('moved/copy.tmp'), $volume->place('moved/b.csv') or die $!;
	is(refreshed('moved'), '1 2 3', 'only the pending file is loaded');
	is(warnings_of('moved', 'file replaced'), '', 'a copy is not a replacement');
	$node->use_database('postgres');
};

subtest 'a file that is being written' => sub {
	my $count = 150;
	my $path = $volume->place('busy/a.csv');

	# The pieces end anywhere in a row, and come far more often than a refresh waits.
	my $writer = <<~'PERL';
		open my $file, '>', $ARGV[0] or die $!;
		for my $piece (unpack '(a7)*', $ARGV[1])
		{
		    syswrite $file, $piece;
		    select undef, undef, undef, 0.005;
		}
		PERL

	define('busy');
	my $process = IPC::Run::start([ $^X, '-e', $writer, $path, csv(1 .. $count) ]);
	my $refreshes = 0;

	$node->wait_until('the writer starts', sub { -s $path });
	while (-s $path < length csv(1 .. $count))
	{
		refreshed('busy');
		$refreshes++;
	}
	$process->finish;
	note "$refreshes refreshes met the writer";
	is(refreshed('busy'), join(' ', 1 .. $count), 'gives each row once in the end');
	is($node->sql("SELECT count(*) FROM busy WHERE note IS DISTINCT FROM 'note ' || id"),
		0, 'and no half row');
};

subtest 'a writer that pauses' => sub {
	define($_) for qw(at_break in_header in_row in_quotes in_value in_json before_lf);

	$volume->put('at_break/a.csv', csv(1));
	is(refreshed('at_break'), '1', 'at a line break: the rows so far load');
	$volume->append('at_break/a.csv', "2,b\n");
	is(refreshed('at_break'), '1 2', 'and then the rest');
	is($node->sql('SELECT max(_line) FROM at_break'), 3, 'with their lines');

	$volume->put('before_lf/a.csv', "id,note\r\n1,a\r");
	refreshed('before_lf');
	$volume->append('before_lf/a.csv', "\n2,b\r\n");
	is(refreshed('before_lf'), '1 2', 'between CR and LF');

	$volume->put('in_header/a.csv', '');
	is(refreshed('in_header'), '', 'before the first byte');
	$volume->append('in_header/a.csv', 'id,no');
	refreshed('in_header');
	$volume->append('in_header/a.csv', "te\n1,a\n");
	is(refreshed('in_header'), '1', 'in the header');

	for my $case (
		[ 'in_row', 'a.csv', csv(1) . '2', "0,b\n", 'middle of a record' ],
		[ 'in_quotes', 'a.csv', csv(1) . qq{20,"b\n}, qq{c"\n}, 'never closed' ],
		[ 'in_json', 'a.json', '[{"id": 1}, {"id": 2', '0}]', 'JSON' ])
	{
		my ($name, $file, $start, $rest, $cause) = @$case;

		$volume->put("$name/$file", $start);
		like(refreshed($name), refusal('22P04', "$name/$file", $cause), "$name: an error");
		is(kept($name), '0|0', "$name: nothing is kept");
		$volume->append("$name/$file", $rest);
		is(refreshed($name), '1 20', "$name: the whole file loads");
	}

	$volume->put('in_value/a.csv', csv(1) . '2,ha');
	is(refreshed('in_value'), '1 2', 'in the last value, which cannot be seen');
	$volume->append('in_value/a.csv', "lf\n3,c");
	is(refreshed('in_value'), '1 2 3', 'that row is replaced');
	is($node->sql('SELECT note FROM in_value WHERE id = 2'), 'half', 'by its whole');
	$volume->append('in_value/a.csv', "\n4,d\n");
	is(refreshed('in_value'), '1 2 3 4', 'a row that only lacked its line break is not');
	like(warnings_of('in_value', 'file cut'), qr{\A.*in_value/a.csv", line 3.*\z}, 'one warning');
};

# Load a file whose last row is cut, by a query in which FILES stands for its stream.  Then complete it.
sub cut_and_complete
{
	my ($name, $definition, $start, $rest, @options) = @_;
	my $call = read_files($name, schema => 'id int, amount int', @options);

	$volume->put("$name/a.csv", "id,amount\n$start");
	$node->sql($definition =~ s/FILES/STREAM $call/gr);
	$node->refresh($name);
	$volume->append("$name/a.csv", $rest);
	return;
}

# The rows of such a table after a refresh, and the size of its quarantine; or the error.
sub amounts
{
	my ($name) = @_;

	return $volume->outcome(<<~"SQL");
		SELECT FROM dlt.refresh('$name');
		SELECT string_agg(id || ':' || amount, ' ' ORDER BY id, amount),
		       (SELECT count(*) FROM dlt.quarantine WHERE dataset = 'public.$name') FROM $name;
		SQL
}

sub stream_of
{
	my ($name, $query, $options) = @_;

	return "SELECT dlt.create_streaming_table('$name', \$\$$query\$\$" . ($options // '') . ');';
}

subtest 'a cut row never stands beside its whole' => sub {
	my $plain = 'SELECT id, amount FROM FILES';
	my $refused = qr/\AERROR:  55000: .*a.csv", line \d .*cannot be taken back/;

	cut_and_complete('twins', stream_of('twins', $plain), "1,12\n1,12", "50\n2,7");
	$node->sql("SELECT dlt.create_materialized_view('twins_sum', 'SELECT sum(amount) FROM twins'); SELECT dlt.refresh('twins_sum')");
	is($node->sql('TABLE twins_sum'), 1269, 'a view below follows');
	is(amounts('twins'), '1:12 1:1250 2:7|0', 'an equal row stays');
	$volume->append('twins/a.csv', '0');
	move('twins/a.csv', 'twins/b.csv');
	is(amounts('twins'), '1:12 1:1250 2:70|0', 'a row may be cut again');
	is($node->sql("SELECT rows FROM dlt.files WHERE dataset = 'public.twins'"), 3, 'each is counted once');

	cut_and_complete('stamped', stream_of('stamped', 'SELECT *, now() AS at FROM FILES') . 'ALTER TABLE stamped ADD PRIMARY KEY (id);',
		'1,12', '');
	move('stamped/a.csv', 'stamped/b.csv');
	$node->refresh('stamped');
	$volume->append('stamped/b.csv', "50\n");
	is(amounts('stamped'), '1:1250|0', 'with the time of loading, a key, and a file that has moved');

	cut_and_complete('again', stream_of('again', $plain), '1,12', "50\n", allow_overwrites => 'true');
	is(amounts('again'), '1:1250|0', 'with allow_overwrites');
	cut_and_complete('recopied', stream_of('recopied', $plain), '1,12', '');
	$volume->put('recopied/b.csv', "id,amount\n1,1250\n");
	unlink $volume->place('recopied/a.csv') or die $!;
	like(amounts('recopied'), qr/could not tell whether/, 'a whole copy under another name is in doubt');

	cut_and_complete('parted', stream_of('parted', $plain, q{, partition_by => 'amount'}), "1,5\n2,12", "50\n");
	is(amounts('parted'), '1:5 2:1250|0', 'in another partition');
	cut_and_complete('misfit', stream_of('misfit', $plain), "1,5\n2,1e", "3\n");
	is(amounts('misfit'), '1:5 2:1000|0', 'one that did not fit leaves quarantine');
	cut_and_complete('ruled', stream_of('ruled', $plain) . "SELECT dlt.expect_or_quarantine('ruled', 'large', 'amount > 99');",
		'1,12', "50\n");
	is(amounts('ruled'), '1:1250|0', 'and so does one that broke a rule');
	is($node->sql("SELECT passed, failed FROM dlt.expectations WHERE dataset = 'public.ruled'"), '1|0', 'whose counts are mended');

	cut_and_complete('keyed', "SELECT dlt.apply_changes('keyed', \$\$SELECT * FROM FILES\$\$, '{id}', '_line');", '1,12', "50\n");
	is(amounts('keyed'), '1:1250|0', 'apply_changes overrides it');
	cut_and_complete('cut_key', "SELECT dlt.apply_changes('cut_key', \$\$SELECT * FROM FILES\$\$, '{amount}', 'id');", '1,12', "50\n");
	like(amounts('cut_key'), $refused, 'but not if the key was cut');

	$node->sql("CREATE TABLE rates AS SELECT 1 AS rate");
	cut_and_complete($_, stream_of($_, 'SELECT id, amount * rate AS amount FROM FILES, rates'), '1,12', "50\n") for qw(joined rerated);
	is(amounts('joined'), '1:1250|0', 'through a join');
	$node->sql('UPDATE rates SET rate = 2');
	like(amounts('rerated'), $refused, 'but not if the query gives another row by now');
	is(full_refresh('rerated') . amounts('rerated'), '11:2500|0', 'then a full refresh mends it');

	$volume->put('members/a.gz', gzipped("id,note\n1,ha"));
	define('members');
	$node->refresh('members');
	$volume->append('members/a.gz', gzipped("lf\n"));
	is(refreshed('members') . $node->sql('SELECT note FROM members'), '1half', 'between the members of a gzip file');
};

subtest 'min_age' => sub {
	define('aged', min_age => '1 hour');
	$volume->put('aged/old.csv', csv(1));
	append_to_file($volume->place('aged/new.csv'), csv(2) . '3');
	is(refreshed('aged'), '1', 'a young file waits');
	append_to_file($volume->place('aged/new.csv'), ",c\n");
	append_to_file($volume->place('aged/old.csv'), "4,d\n");
	is(refreshed('aged'), '1', 'and so do rows added to an old one');
	$volume->backdate("aged/$_.csv") for qw(old new);
	is(refreshed('aged'), '1 2 3 4', 'until they are old enough');
};

subtest 'temporary names' => sub {
	define('renamed');
	$volume->put("renamed/$_", csv(1))
	  for '.a.csv', '~$a.csv', '.git/a.csv', map { "a.csv.$_" } qw(tmp part partial filepart crdownload);
	is(refreshed('renamed'), '', 'are left out');
	is(ids_of($_), '1', "unless the path is $_") for 'renamed/*.tmp', 'renamed/.a.csv';
	rename $volume->place('renamed/a.csv.tmp'), $volume->place('renamed/a.csv') or die $!;
	is(refreshed('renamed'), '1', 'the file loads under its real name');

	$volume->put("spark/$_", csv(1)) for '_SUCCESS', '_committed_7.csv', '_temporary/0/part-0.csv', 'a.csv._COPYING_';
	$volume->put('spark/_day=1/a_.csv', csv(2));
	is(ids_of($_), '2', "names with an underscore are left out of $_") for 'spark', 'spark/*', 'spark/**/*.csv';
	is(ids_of($_), '1', "unless the path is $_") for 'spark/_temporary', 'spark/_*.csv', 'spark/_SUCCESS';
};

subtest 'a moved file is the same file' => sub {
	start_with('roving', 'a.csv' => [1], 'b.csv' => [ 1, 2 ], 'c.csv' => [3]);
	move('roving/c.csv', 'roving/done/d.csv');
	comes_to('roving', 'fresh', '1 1 2 3', 'in another folder');
	is( $node->sql("SELECT string_agg(path, ' ' ORDER BY path) FROM dlt.files WHERE dataset = 'public.roving'"),
		'landing/roving/a.csv landing/roving/b.csv landing/roving/done/d.csv',
		'dlt.files follows it');
	for my $mover (\&move, \&move_far)
	{
		$mover->("roving/$_->[0]", "roving/$_->[1]") for [qw(a.csv t)], [qw(b.csv a.csv)], [qw(t b.csv)];
		comes_to('roving', 'fresh', '1 1 2 3', 'when two swap names');
	}
	move('roving/a.csv', 'roving/t.tmp');
	move('roving/b.csv', 'roving/a.csv');
	comes_to('roving', 'fresh', '1 1 2 3', 'when a refresh falls within the swap');
	like(full_refresh('roving'), qr/a.csv" is gone/, 'and misses one');
	move_far('roving/t.tmp', 'roving/b.csv');
	comes_to('roving', 'fresh', '1 1 2 3', 'which then comes back');
	move('roving/done/d.csv', 'roving/e.csv');
	$volume->backdate('roving/e.csv');
	is(full_refresh('roving'), '1 1 2 3', 'a full refresh loses nothing by a move');

	append_to_file($volume->place('archived/a.csv'), csv(1));
	define('archived');
	$node->refresh('archived');
	my $second = (stat $volume->place('archived/a.csv'))[9];

	move_far('archived/a.csv', 'archived/b.csv');
	utime $second, $second, $volume->place('archived/b.csv');
	comes_to('archived', 'fresh', '1', 'through an archive that keeps whole seconds');

	my @streams = map { 'SELECT id FROM STREAM ' . read_files("staged/$_", schema => $SCHEMA) } qw(in out);

	$volume->put('staged/in/a.csv', csv(1));
	$node->sql(define_stream('staged', join ' UNION ALL ', @streams));
	$node->refresh('staged');
	move('staged/in/a.csv', 'staged/out/a.csv');
	comes_to('staged', 'stale', '1 1', 'but it is new to another stream');
};

subtest 'logs that are rotated' => sub {
	start_with('rotated', log => [1]);
	$volume->append('rotated/log', "2,b\n");
	move('rotated/log', 'rotated/log.1');
	$volume->put('rotated/log', csv(3));
	comes_to('rotated', 'stale', '1 2 3', 'by a rename');

	move('rotated/log.1', 'rotated/log.2');
	$volume->append('rotated/log', "4,d\n");
	copy($volume->place('rotated/log'), $volume->place('rotated/log.1')) or die $!;
	$volume->put('rotated/log', csv(5));
	comes_to('rotated', 'stale', '1 2 3 4 5', 'by copying and truncating');

	move_far("rotated/$_", "rotated/$_") for qw(log log.1 log.2);
	$volume->append('rotated/log', "6,f\n");
	move("rotated/$_->[0]", "rotated/$_->[1]") for [qw(log.1 log.2)], [qw(log log.1)];
	$volume->put('rotated/log', csv(7));
	comes_to('rotated', 'stale', '1 2 3 4 5 6 7', 'just after a restore, and over the oldest');
	move_far('rotated/log', 'rotated/log');
	$volume->append('rotated/log', "8,h\n");
	comes_to('rotated', 'stale', '1 2 3 4 5 6 7 8', 'a longer copy gives its new rows');
};

subtest 'files that are packed where they are' => sub {
	start_with('zipped', 'a.csv' => [1], 'b.csv' => [2], 'c.csv' => [3]);
	system_or_bail('gzip', map { $volume->place("zipped/$_.csv") } qw(a b));
	$volume->backdate('zipped/a.csv.gz');
	move('zipped/b.csv.gz', 'zipped/old/b.1.gz');
	comes_to('zipped', 'fresh', '1 2 3', 'are known by their name or their time');
	system_or_bail('gzip', '-d', $volume->place('zipped/a.csv.gz'));
	comes_to('zipped', 'fresh', '1 2 3', 'also when they are unpacked');
	$volume->append('zipped/c.csv', "4,d\n");
	system_or_bail('gzip', $volume->place('zipped/c.csv'));
	like(refreshed('zipped'), qr/could not tell/, 'one that had grown is in doubt');
	remove('zipped/c.csv.gz');
	$volume->put('zipped/c.csv.gz', gzipped(csv(5)));
	is(refreshed('zipped'), '1 2 3 5', 'and one with other rows is new');
};

subtest 'an equal file is another file' => sub {
	start_with('equal', 'a.csv' => [1]);
	system_or_bail('cp', '-p', map { $volume->place("equal/$_.csv") } qw(a b));
	comes_to('equal', 'stale', '1 1', 'beside the first');
	remove('equal/a.csv');
	$volume->put('equal/c.csv', csv(1));
	comes_to('equal', 'stale', '1 1 1', 'after it, most likely in its inode');
	system_or_bail('cp', '-p', map { $volume->place("equal/$_.csv") } qw(c d));
	move_far('equal/c.csv', 'equal/e.csv');
	comes_to('equal', 'stale', '1 1 1 1', 'of two copies only one is the file that moved');

	start_with('doubtful', 'a.csv' => [1]);
	move_far('doubtful/a.csv', 'doubtful/b.csv');
	$volume->append('doubtful/b.csv', "2,b\n");
	like(refreshed('doubtful'), qr/\AERROR:  55000: could not tell .*b.csv.*a.csv.*old name/s, 'a longer copy is in doubt');
	move('doubtful/b.csv', 'doubtful/a.csv');
	is(refreshed('doubtful'), '1 2', 'until it has the old name');
	move_far('doubtful/a.csv', 'doubtful/next/a.csv');
	$volume->backdate('doubtful/next/a.csv');
	like(refreshed('doubtful'), qr/could not tell/, 'so is an equal one of that name in another folder');
	move('doubtful/next', 'doubtful/_next');
	refreshed('doubtful');
	move('doubtful/_next', 'doubtful/next');
	is(refreshed('doubtful'), '1 1 2 2', 'until a refresh has seen the first go');
};

subtest 'many files move with little memory' => sub {
	my @ids = 1 .. 600;

	$volume->put("crowd/$_.csv", csv($_)) for @ids;
	define('crowd');
	$node->refresh('crowd');
	move("crowd/$_.csv", 'crowd/' . ($_ - 1) . '.csv') for @ids;
	is($volume->outcome("SET work_mem = 64; SELECT method FROM dlt.refresh('crowd')"), 'none', 'each to the name of the last');
	is(kept('crowd'), '600|600', 'and each keeps its entry');

	# A listing then meets some files twice, and misses others.
	my $mover = IPC::Run::start([ $^X, '-e', <<~'PERL', $volume->place('crowd/done/.stop') =~ s/[.]stop\z//r ]);
		chdir $ARGV[0] or die $!;
		alarm 180;
		until (-e '.stop')
		{
		    rename "../$_.csv", "$_.csv" for 0 .. 599;
		    rename "$_.csv", "../$_.csv" for 0 .. 599;
		}
		PERL

	$node->sql("SELECT FROM dlt.refresh('crowd');" x 20);
	$volume->put('crowd/done/.stop', '');
	$mover->finish;
	$node->refresh('crowd');
	is(kept('crowd'), '600|600', 'also while refreshes run');
};

subtest 'a cut-off gzip' => sub {
	my $packed = gzipped(csv(1 .. 50_000));
	my $written = 0;

	define('packed');
	for my $size (2, 10, int(length($packed) / 2), length($packed) - 8, length($packed) - 1)
	{
		$volume->append('packed/a.csv.gz', substr $packed, $written, $size - $written);
		$written = $size;
		like(refreshed('packed'), refusal('22P04', 'packed/a.csv.gz', 'cut off'), "at $size bytes");
	}
	is(kept('packed'), '0|0', 'is not marked done');
	$volume->append('packed/a.csv.gz', substr $packed, $written);
	$node->refresh('packed');
	is(kept('packed'), '50000|1', 'loads once it is whole');
	$volume->append('packed/a.csv.gz', gzipped("0,more\n"));
	$node->refresh('packed');
	is(kept('packed'), '50001|1', 'a further member adds its rows');
};

subtest 'a replaced file' => sub {
	$volume->put("$_/a.csv", csv(1, 2)) for qw(replaced overwritten);
	define('replaced');
	define('overwritten', allow_overwrites => 'true');
	$node->refresh($_) for qw(replaced overwritten);

	$volume->put("$_/a.csv", csv(1, 2)) for qw(replaced overwritten);
	is(refreshed($_), '1 2', "$_: the same content is no change") for qw(replaced overwritten);
	is(warnings_of('replaced', 'file replaced'), '', 'and no event');

	$volume->put("$_/a.csv", csv(3, 4)) for qw(replaced overwritten);
	is(state_of('replaced'), 'failed', 'other content shows in the state at once');
	like(refreshed('replaced'), refusal('55000', 'replaced/a.csv', 'replaced.*\n.*allow_overwrites'), 'and fails the refresh');
	define('replaced', allow_overwrites => 'false');
	like(
		($node->attempt("SELECT FROM dlt.refresh('replaced')"))[2],
		qr{WARNING: .*"landing/replaced/a.csv" has been replaced.*allow_overwrites}s,
		'with the option off it warns');
	comes_to('replaced', 'fresh', '1 2', 'it is not loaded');
	like(warnings_of('replaced', 'file replaced'), qr{\A.*replaced/a.csv.*\z}, 'one event names it');
	is($node->sql("SELECT state FROM dlt.files WHERE dataset = 'public.replaced'"),
		'replaced', 'and so does dlt.files');
	comes_to('overwritten', 'stale', '1 2 3 4', 'allow_overwrites loads it whole');

	$volume->put('replaced/a.csv', csv(5 .. 9));
	is(refreshed('replaced'), '1 2', 'a longer replacement is not taken for added rows');
	define('replaced');
	is(state_of('replaced'), 'failed', 'one that was passed over fails a flow without the option');
	remove('replaced/a.csv');
	is(refreshed('replaced'), '1 2', 'deleting it changes nothing');

	$volume->put('replaced/a.csv', csv(1, 2));
	comes_to('replaced', 'fresh', '1 2', 'the name may come back with the same content');
	remove('replaced/a.csv');
	refreshed('replaced');
	$volume->put('replaced/a.csv', csv(1, 2, 3));
	like(refreshed('replaced'), refusal('55000', 'replaced/a.csv', 'replaced'), 'but not with other');
	move('replaced/a.csv', 'replaced/b.csv');
	is(refreshed('replaced'), '1 1 2 2 3', 'which loads under a new name');
	remove('overwritten/a.csv');
	refreshed('overwritten');
	$volume->put('overwritten/a.csv', csv(5, 6));
	is(refreshed('overwritten') . ', ' . kept('overwritten'), '1 2 3 4 5 6, 6|1', 'or with allow_overwrites');
};

subtest 'a replacement of the same size and time' => sub {
	my $replace = sub {
		my ($path, $id) = @_;

		$volume->put($path, csv($id));
		return utime 1e9, 1e9, $volume->place($path);
	};

	define('sly');
	define('sly_allowed', allow_overwrites => 'true');
	for my $name (qw(sly sly_allowed))
	{
		$replace->("$name/a.csv", 1);
		$node->refresh($name);
		$replace->("$name/a.csv", 2);
	}
	like(refreshed('sly'), refusal('55000', 'sly/a.csv', 'replaced'), 'in place');
	comes_to('sly_allowed', 'stale', '1 2', 'is loaded if that is allowed');
	$replace->('sly_allowed/a.tmp', 3);
	move('sly_allowed/a.tmp', 'sly_allowed/a.csv');
	comes_to('sly_allowed', 'stale', '1 2 3', 'and so is one that is renamed over it');
};

subtest 'entries as version 0.1.0 wrote them' => sub {
	start_with('dated', 'a.csv' => [1], 'b.csv' => [2], 'c.csv' => [3]);
	$node->sql("UPDATE dlt_internal.file SET changed_at = NULL, born_at = NULL WHERE path LIKE 'landing/dated/%'");
	move('dated/a.csv', 'dated/d.csv');
	$volume->append('dated/d.csv', "4,d\n");
	remove('dated/b.csv');
	$volume->put('dated/e.csv', csv(2));
	comes_to('dated', 'stale', '1 2 2 3 4', 'tell a move from an equal file');
};

subtest 'an unreadable file among good ones' => sub {
	my $bad = 'mixed/b';
	my $damaged = gzipped(csv(2));
	my $forbid = sub { $volume->put($bad, csv(2)); chmod 0, $volume->place($bad) };

	substr $damaged, -6, 1, ~substr $damaged, -6, 1;
	define('mixed');
	$volume->put('mixed/a.csv', csv(1));
	$volume->put('mixed/c.csv', csv(3));
	for my $case (
		[ 'no permission', '42501', $forbid ],
		[ 'a spreadsheet', '22P04', sub { $volume->put($bad, "PK\x03\x04\x14\0\0\0") } ],
		[ 'an image', '22\w{3}', sub { $volume->put($bad, "\x89PNG\r\n\x1a\n\0\0\0\rIHDR") } ],
		[ 'a wrong checksum', '22P04', sub { $volume->put($bad, $damaged) } ],
		[ 'invalid JSON', '22P04', sub { $volume->put($bad, qq{{"id": 2,}\n}) } ],
		[ 'other columns', '22P04', sub { $volume->put($bad, "x,y\n1,2\n") } ],
		[ 'a FIFO', '42809', sub { mkfifo($volume->place($bad), oct 600) or die $! } ],
		[ 'a link to nothing', '58P01', sub { $volume->put_link($bad, 'nothing') } ])
	{
		my ($name, $sqlstate, $make) = @$case;

		$make->();
		like(refreshed('mixed'), refusal($sqlstate, $bad, ''), "$name is named");
		unlink $volume->place($bad) or die $!;
	}
	is(kept('mixed'), '0|0', 'nothing of those refreshes is kept');
	is(refreshed('mixed'), '1 3', 'the good files load once it is gone');

	$volume->put('mixed/shut/d.csv', csv(4));
	chmod 0, $volume->place('mixed/shut');
	like(refreshed('mixed'), refusal('42501', 'mixed/shut', ''), 'a closed folder is named');
	chmod oct 700, $volume->place('mixed/shut');
};

subtest 'nothing leaves the volume' => sub {
	my $outside = $volume->place('../outside');

	$volume->put("../$_/a.csv", csv(666)) for qw(outside landing2);
	for my $path ('..', '../outside/a.csv', 'raced/../../outside', '*/../../outside', '{..,x}/outside',
		'.{.,x}/outside')
	{
		like(ids_of($path), qr/\AERROR:  22023: cannot read path/, "the path $path");
	}
	is(ids_of($_), '', "the path $_ matches nothing") for '.?/outside', '.*/outside', '[.][.]/outside';

	my %targets = (
		file => '../../outside/a.csv',
		absolute_file => "$outside/a.csv",
		folder => '../../outside',
		absolute_folder => $outside,
		parent => '../..',
		sibling => '../../landing2',
		chain => '../out_file/link');

	$volume->put_link("out_$_/link", $targets{$_}) for keys %targets;
	for my $link (map { "out_$_/link" } sort keys %targets)
	{
		like(ids_of($_), refusal('42501', $link, 'outside its volume'), "the link in $_")
		  for $link, $link =~ s{/link}{}r;
	}
	like(ids_of($_), qr/\AERROR:  42501: .*outside its volume/, "through a link, as $_")
	  for 'out_folder/link/a.csv', 'out_folder/*/*.csv', 'out_folder/**/a.csv';
	like(
		$volume->load('', 'out_file'),
		refusal('42501', 'out_file/link', 'outside its volume'),
		'nor does inference follow one');

	define('swapped', allow_overwrites => 'true');
	$volume->put('swapped/a.csv', csv(1));
	$node->refresh('swapped');
	unlink $volume->place('swapped/a.csv') or die $!;
	$volume->put_link('swapped/a.csv', "$outside/a.csv");
	like(refreshed('swapped'), refusal('42501', 'swapped/a.csv', 'outside'), 'a file turned link');
};

subtest 'links within the volume' => sub {
	$volume->put("store/$_.csv", csv($_)) for 1, 2;
	$volume->put('store/more/3.csv', csv(3));
	$volume->put_link('linked/a.csv', '../store/1.csv');
	$volume->put_link('linked/b.csv', $volume->place('store/2.csv'));
	$volume->put_link('linked/c', '../store/more');
	$volume->put_link('store/latest.csv', '2.csv');
	is(ids_of('linked'), '1 2 3', 'are followed');
	is(ids_of('store'), '1 2 3', 'unless the path also matches what they lead to');
	is(ids_of('store/latest.csv'), '2', 'a link by its name');

	$volume->put('cycle/a.csv', csv(1));
	$volume->put_link("cycle/$_", '.') for qw(x y);
	is(ids_of('cycle'), '1', 'a folder that links to itself loads once');
	like(ids_of($_), qr{\A1\z|\AERROR:  (?!XX).*"landing/cycle/}, "once or an error, as $_")
	  for 'cycle/**/*.csv', 'cycle/x/**/*.csv';
	$volume->put_link('loop/a.csv', 'b.csv');
	$volume->put_link('loop/b.csv', 'a.csv');
	like(ids_of('loop'), qr{\AERROR:  (?!XX).*"landing/loop/[ab].csv"}, 'a loop is named');
};

subtest 'odd names' => sub {
	my @names = sort map { "$_.csv" } ' a b ', "it's", '"q"', '%s%n', '*', '[1]', '{a,b}', 'a\b', '-rf',
	  'a..b', "line\nbreak", "a\xc3\xb1o", 'x' x 251;

	$volume->put("odd/$names[$_]", csv($_)) for 0 .. $#names;
	$volume->put('odd/folder.csv/inner', csv(scalar @names));
	define('odd');
	is(refreshed('odd'), join(' ', 0 .. @names), "load once, refresh $_") for 1, 2;
	is( $node->sql('SELECT _file FROM odd ORDER BY id'),
		join("\n", map { "landing/odd/$_" } @names, 'folder.csv/inner'),
		'and are kept as they are');

	$volume->put("latin/a\xf1o.csv", csv(1));
	$volume->put("latin/a\xf2o.csv", csv(2));
	define('latin');
	is(refreshed('latin'), '1 2', "names that are not UTF-8 load once, refresh $_") for 1, 2;
	is($node->sql("SELECT count(DISTINCT convert_from(textsend(_file), 'UTF8')) FROM latin"),
		2, 'and are shown as valid text');
};

# Assert that input of a size loads one row, and that the next size is refused.
sub has_limit
{
	my ($what, $limit, $sqlstate, $make, @options) = @_;
	my $query = 'SELECT count(*) FROM loaded';
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$volume->put('limit', $make->($limit->[0]));
	is($volume->load($query, 'limit', @options), 1, "$what: $limit->[0] is accepted");
	$volume->put('limit', $make->($limit->[1]));
	like(
		$volume->load($query, 'limit', @options),
		refusal($sqlstate, 'limit', 'limit'),
		"$what: $limit->[1] is refused");
	return;
}

sub wide_csv
{
	my ($count) = @_;

	return join(',', 'id', map { "c$_" } 2 .. $count) . "\n1" . ',' x ($count - 1) . "\n";
}

sub wide_json
{
	my ($count) = @_;

	return '{' . join(',', '"id":1', map { qq{"c$_":null} } 2 .. $count) . "}\n";
}

subtest 'limits' => sub {
	my @schema = (schema => $SCHEMA);
	my $sizes = [ 32 * $MB - 2, 32 * $MB + 1 ];

	has_limit('bytes of a CSV record',
		$sizes, '54000', sub { "id,note\n1," . 'x' x (shift() - 2) . "\n" }, @schema);
	has_limit('bytes of a JSON record',
		$sizes, '54000', sub { '{"note":"' . 'x' x (shift() - 11) . qq{"\}\n} }, @schema);
	has_limit('fields in CSV', [ 20_000, 20_001 ], '54011', \&wide_csv, @schema);
	has_limit('fields in JSON', [ 20_000, 20_001 ], '54011', \&wide_json, @schema);
	has_limit('columns in CSV', [ 1597, 1598 ], '54011', \&wide_csv);
	has_limit('columns in JSON', [ 1597, 1598 ], '54011', \&wide_json);
	has_limit('levels of JSON', [ 500, 501 ], '54000',
		sub { my $inner = shift() - 1; '{"id":' . '[' x $inner . ']' x $inner . "}\n" });

	my $columns = sub { join ', ', 'id int', map { "c$_ int" } 2 .. shift };

	$volume->put('limit', wide_csv(2));
	is(ids_of('limit', schema => $columns->(1597)), 1, 'a schema of 1597 columns is accepted');
	like(ids_of('limit', schema => $columns->(1598)), qr/\AERROR:  54011: /, 'one more is refused');

	# Each member unpacks to a row of 1 MB.  A comment fills it up to the ratio.
	my $row = '1,' . 'x' x ($MB - 3) . "\n";
	my $call = read_files('big.gz', schema => $SCHEMA, header => 'false');
	my $unpack = sub {
		my ($megabytes, $ratio) = @_;
		my $comment = '.' x ($MB / $ratio - length gzipped($row));

		$volume->put('big.gz', gzipped($row, Comment => $comment) x $megabytes);
		return $volume->outcome("DROP TABLE IF EXISTS loaded;"
			  . define_stream('loaded', "SELECT id FROM STREAM $call")
			  . "SELECT inserted FROM dlt.refresh('loaded')");
	};

	is($unpack->(256, 900), 256, 'a gzip file of 256 MB is accepted at any ratio');
	is($unpack->(257, 248), 257, 'a larger one at 248 times its size');
	like($unpack->(257, 252), refusal('54000', 'big.gz', '256 MB'), 'but not at 252 times');

	my $folder = join '/', 'long', ('d' x 200) x 4;
	my $path = "$folder/" . 'f' x (1023 - length "landing/$folder/");

	$volume->put($path, csv(1));
	is(ids_of('long'), 1, 'a path of 1023 bytes is accepted');
	$volume->put("${path}f", csv(2));
	like(ids_of('long'), refusal('54000', "${path}f", 'limit'), 'one more is refused');
};

subtest 'input far past a limit is refused at once' => sub {
	my $megabyte = gzipped('x' x $MB);

	for my $case (
		[ '20 GB of gzipped rows', '54000', gzipped("id,note\n") . gzipped("1,a\n" x ($MB / 4)) x 20_000 ],
		[ 'a quote open for 20 GB', '54000', gzipped(qq{id,note\n1,"}) . $megabyte x 20_000 ],
		[ '20 million fields', '54011', "id,note\n1" . ',' x (20 * $MB) . "\n" ],
		[ '20 million levels', '54000', '{"id":' . '[' x (20 * $MB) ])
	{
		my ($name, $sqlstate, $bytes) = @$case;

		$volume->put('limit', $bytes);
		like(
			$volume->outcome(
				"SET statement_timeout = '20s';" . $volume->loading('limit', schema => $SCHEMA)),
			refusal($sqlstate, 'limit', ''),
			$name);
	}
};

$volume->put('totals/a.csv', "id,note\n1,one\nTotal,1\n" . ",\n" x 100_000);
is( $volume->load('SELECT id FROM loaded WHERE _rescued_data IS NULL', 'totals', schema => 'id text, note text'),
	1, 'a row of totals is known by however many empty rows follow');

$volume->put('twice/a.csv', "amount\n123456\n");
my @readings = map { 'SELECT amount FROM ' . read_files('twice', schema => "amount numeric($_)") } 3, 9;
is( $volume->outcome(<<~"SQL"), '123456|1', 'two readings of a file keep their own rejects');
	SELECT FROM dlt.create_materialized_view('twice', \$\$$readings[0] UNION ALL $readings[1]\$\$);
	SELECT FROM dlt.refresh('twice');
	SELECT amount, (SELECT count(*) FROM dlt.quarantine WHERE dataset = 'public.twice') FROM twice;
	SQL

done_testing();
