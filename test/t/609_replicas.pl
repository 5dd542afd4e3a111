# apply_changes over Kafka's messages: a replica equals its source, whatever the query.
#
# The first part is a property test.  DLT_SEED sets its first seed, and DLT_ROUNDS their number.
use strict;
use warnings;
use feature qw(state);

use Dlt::Kafka;
use Dlt::Node;
use Dlt::Random qw(between chance);
use Dlt::Replicas qw(event tombstone move UNCHANGED);
use Dlt::Sql qw(literal);
use JSON::PP;
use Test::More;

my $kafka = Dlt::Kafka->spawn;
my $node = Dlt::Node->launch('main', 'fsync = off', 'client_min_messages = error');
my $json = JSON::PP->new->canonical;
my $topic_count = 0;
my $event_columns = '_key, _headers, _op, _source_timestamp';

$kafka->wait_until_ready;
$kafka->create_server($node, 'broker');

sub stream
{
	my ($topic, %options) = @_;

	%options = (server => 'broker', topics => $topic, format => 'json', %options);
	return 'STREAM read_kafka(' . join(', ', map { "$_ => " . literal($options{$_}) } sort keys %options) . ')';
}

# A new topic with these messages, and a schema of the same name.  Returns the name.
sub fill
{
	my (@messages) = @_;
	my $topic = 't' . ++$topic_count;

	$kafka->create_topic($topic);
	$kafka->produce($topic, @messages) if @messages;
	return $topic;
}

sub debezium
{
	my ($topic, %options) = @_;

	return stream($topic, envelope => 'debezium', schema => 'id int, n int, doc text, note text', %options);
}

sub plain
{
	my ($key, $value, %more) = @_;

	return { key => $json->encode($key), value => $value && $json->encode({ %$key, %$value }), %more };
}

sub apply
{
	my ($target, $source, $more, $keys) = @_;

	return sprintf "SELECT FROM dlt.apply_changes('%s', %s, keys => '{%s}'%s);\n", $target, literal($source),
	  $keys // 'id', $more ? ", $more" : '';
}

sub append
{
	my ($target, $query) = @_;

	return sprintf "SELECT FROM dlt.create_streaming_table('%s', %s);\n", $target, literal($query);
}

# Run a script and refresh; return the table's rows on one line.
sub rows
{
	my ($table, $script, $columns) = @_;

	$node->sql(($script // '') . "SELECT FROM dlt.refresh('$table');");
	return $node->sql('SELECT ' . ($columns // '*') . " FROM $table t ORDER BY t") =~ tr/\n/ /r;
}

sub refused
{
	my ($table, $script, $pattern, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return $node->fails("BEGIN; $script SELECT dlt.refresh('$table');", $pattern, $name);
}

sub reasons
{
	my ($table) = @_;

	return $node->sql("SELECT reasons[1] FROM dlt.quarantine WHERE dataset = '$table' ORDER BY id");
}

sub whole { my ($row) = @_; return @$row{qw(id n doc note)}; }
sub is_good { my ($value) = @_; return ($value // '') =~ /^good/; }

# Each flow has its query, in which # is the stream; a model; and perhaps options and a rule.
my %flows = (
	whole => { query => '#', model => \&whole },
	renamed => {
		query => 'SELECT id, note AS doc, upper(doc) AS note FROM (SELECT * FROM #) m',
		model => sub { my ($row) = @_; return ($row->{id}, $row->{note}, uc($row->{doc} // '')); }
	},
	filtered => {
		query => 'SELECT id, n, doc, note FROM # WHERE n % 3 > 0 AND id % 4 > 0 AND NOT _deleted',
		model => sub { my ($row) = @_; return $row->{n} % 3 && $row->{id} % 4 ? whole($row) : (); }
	},
	by_large => {
		query => q{SELECT id, n, doc, note FROM # WHERE doc LIKE 'good%'},
		model => sub { my ($row) = @_; return is_good($row->{doc}) ? whole($row) : (); }
	},
	joined => {
		query => 'SELECT id, doc, name FROM # JOIN names ON n % 3 = rest',
		model => sub { my ($row) = @_; return $row->{n} % 3 ? (@$row{qw(id doc)}, 'name' . $row->{n} % 3) : (); }
	},
	outer_joined => {
		query => 'SELECT id, doc, name FROM # LEFT JOIN names ON n % 3 = rest',
		model => sub { my ($row) = @_; return (@$row{qw(id doc)}, $row->{n} % 3 ? 'name' . $row->{n} % 3 : undef); }
	},
	checked => {
		query => '#',
		rule => q{n % 4 > 0 AND doc LIKE 'good%'},
		model => sub { my ($row) = @_; return $row->{n} % 4 && is_good($row->{doc}) ? whole($row) : 'rejected'; }
	},
	own_order => {
		query => 'SELECT * FROM (SELECT id, n, doc, note, n AS version FROM #) m',
		options => q{sequence_by => 'version', except_column_list => '{version}'},
		model => \&whole
	});

sub define_flows
{
	my ($schema, $stream) = @_;
	my $script = append("$schema.bronze", "SELECT * FROM $stream");
	my %targets;

	for my $name (sort keys %flows)
	{
		for my $variant ([ 'topic', $stream ], [ 'table', "STREAM($schema.bronze)" ])
		{
			for my $type (1, 2)
			{
				my $flow = $flows{$name};
				my $target = "$schema.${name}_$variant->[0]_$type";

				$script .= apply($target, $flow->{query} =~ s/#/$variant->[1]/r,
					join ', ', "stored_as_scd_type => $type", $flow->{options} // ());
				$script .= "SELECT FROM dlt.expect_or_drop('$target', 'rule', " . literal($flow->{rule}) . ");\n"
				  if $flow->{rule};
				$targets{$target} = { %$flow, type => $type };
			}
		}
	}
	$node->sql($script);
	return %targets;
}

# What each target holds, and what it should.
sub compare
{
	my ($table, $targets, $name) = @_;
	my ($script, $wanted) = ('', '');

	for my $target (sort keys %$targets)
	{
		my $flow = $targets->{$target};
		my $columns = $flow->{query} =~ /^SELECT (id.*?) FROM/ ? $1 =~ s/[\w()]+ AS //gr : 'id, n, doc, note';
		my $lines = $flow->{type} == 1 ? $table->latest($flow->{model}) : $table->history($flow->{model});

		$script .= "SELECT '$target';\n";
		$script .=
		  $flow->{type} == 1
		  ? "TABLE $target ORDER BY id;\n"
		  : "SELECT $columns, __end_at IS NULL FROM $target ORDER BY id, __start_at;\n";
		$wanted .= "$target\n" . ($lines eq '' ? '' : "$lines\n");
	}
	$script .= <<~'SQL';
		SELECT count(*) FROM dlt.quarantine;
		SELECT format('SELECT %L FROM dlt_internal.%I WHERE kind <> ''u''', 'left in ' || relname, relname)
		FROM pg_class WHERE relname ~ '^held_\d+$' \gexec
		SQL
	return is_deeply([ split /\n(?=\w+[.])/, $node->sql($script) ], [ split /\n(?=\w+[.])/, "${wanted}0" ], $name);
}

# Partitions fall behind one another, so the halves of a change of key come in any order.
sub run_round
{
	my ($seed) = @_;
	my $table = Dlt::Replicas->new(3);
	my $topic = "round$seed";

	srand($seed * 2_654_435_761 % 2**32);
	$kafka->create_topic($topic, partitions => 3);
	my %targets = define_flows($topic, debezium($topic));

	for my $step (1 .. 9)
	{
		my $is_checked = $step % 3 == 0;

		if ($step == 7 && chance(0.7))
		{
			$table->change for 1 .. 3;
			$kafka->produce($topic, $table->take_all);
			$table->truncate_all;
			$kafka->produce($topic, $table->take_all);
		}
		$table->change for 1 .. between(5, 30);
		my @messages = $is_checked ? $table->take_all : $table->take_some;

		$kafka->produce($topic, @messages) if @messages;
		$node->sql("SET work_mem = '64kB'; SELECT FROM dlt.refresh('$topic')");
		return 0 if $is_checked && !compare($table, \%targets, "seed $seed, step $step");
	}
	$node->sql("DROP SCHEMA $topic CASCADE");
	return 1;
}

$node->sql(q{CREATE TABLE names AS SELECT rest, 'name' || rest AS name FROM generate_series(1, 2) rest});
for my $round (0 .. ($ENV{DLT_ROUNDS} // 2) - 1)
{
	last if !run_round(($ENV{DLT_SEED} // 1) + $round);
}

subtest 'a plain topic' => sub {
	my $topic = fill(map { plain({ id => $_ }, { n => $_ }) } 1 .. 4);
	my $stream = stream($topic, schema => 'id int, n int');

	is(rows('p.short', apply('p.short', $stream)), '1|1 2|2 3|3 4|4', 'the keys are all that it needs');
	$node->sql(
		'SELECT FROM dlt.deploy(' . literal(<<~"SQL") . ", pipeline => 'scripted');"
			CREATE OR REFRESH STREAMING TABLE scripted.t;
			CREATE FLOW f AS AUTO CDC INTO scripted.t FROM $stream KEYS (id);
			SQL
		  . apply('p.given', "SELECT id, n, _seq FROM $stream WHERE n < 10", q{sequence_by => '_seq'})
		  . apply('p.all', $stream, q{apply_as_deletes => 'false'})
		  . apply('p.marked', "SELECT id, n, _deleted AS is_gone FROM $stream", q{apply_as_deletes => 'false'})
		  . apply('p.own', $stream, q{apply_as_deletes => 'n = 30'})
		  . apply('p.low', "SELECT id, n FROM $stream WHERE n < 10", q{name => 'low'})
		  . apply('p.split', "SELECT id, n FROM $stream WHERE n < 10", q{name => 'low'})
		  . apply('p.split', "SELECT id, n FROM $stream WHERE n >= 10", q{name => 'high'})
		  . q{SELECT FROM dlt.refresh('p');});
	$kafka->produce($topic, plain({ id => 1 }, undef), plain({ id => 2 }, { n => 20 }), plain({ id => 3 }, { n => 30 }),
		plain({ id => 2 }, { n => 5 }));
	is(rows('p.short'), '2|5 3|30 4|4', 'a tombstone deletes');
	is(rows('scripted.t'), '2|5 3|30 4|4', 'in a script too');
	is(rows('p.given', '', 'id, n'), '2|5 4|4', 'with sequence_by, deletes apply, and a row leaves the filter');
	is(rows('p.all'), '1|1 2|5 3|30 4|4', 'deletes can be turned off');
	is(rows('p.marked'), '1|1|t 2|5|f 3|30|f 4|4|f', 'and then mark the row, which keeps its values');
	is(rows('p.own'), '2|5 4|4', 'another condition adds deletes');
	is(rows('p.split'), '2|5 3|30 4|4', 'a row passes between the filters of two flows');
};

subtest 'keys' => sub {
	my $topic = fill(
		(map { plain({ store => $_, item => 1 }, { code => "a$_" }) } 1, 2),
		(map { plain({ store => $_, item => 2 }, { code => "b$_" }) } 1, 2),
		plain({ store => 2, item => 1 }, undef));
	my $stream = stream($topic, schema => 'store int, item int, code text');
	my $refusal = qr/42P17: the keys of k.t are not those of its messages.*the key \(store, item\)/s;

	is(rows('k.one', apply('k.one', "SELECT item, code FROM $stream WHERE store = 1", '', 'item')),
		'1|a1 2|b1', "another store's messages have no effect");
	refused('k.t', apply('k.t', $stream, '', 'item'), $refusal, 'a part of the key is refused');
	refused('k.t', apply('k.t', "SELECT item, _seq FROM $stream JOIN names ON store = rest", q{sequence_by => '_seq'}, 'item'),
		$refusal, 'with sequence_by too, if a join picks the rest');
	refused('k.t', apply('k.t', $stream, '', 'code'), $refusal, 'and so is another column');
	refused('k.t', apply('k.t', "SELECT name FROM $stream JOIN names ON store = rest", '', 'name'),
		qr/42P17: cannot follow deletes into k.t by key "name"/, 'or one of another table');
	is(rows('k.events', apply('k.events', $stream, q{sequence_by => '_seq', apply_as_deletes => 'false'}, 'code'), 'code'),
		'a1 b1 a2 b2', 'the way that the hint names works');

	$topic = fill({ key => 7, value => '{"id": 7}' }, { key => 8, value => '{"id": 8}' }, { key => 7, value => undef });
	refused('k.t', apply('k.t', stream($topic, schema => 'id int', key_format => 'text')),
		qr/42P17: cannot follow deletes into k.t without key_column/, 'a bare key must have a column');
	is(rows('k.bare', apply('k.bare', stream($topic, schema => 'id int', key_column => 'id'))), 8, 'and then deletes');
	is(rows('k.bytes', apply('k.bytes', q{SELECT convert_from(_key, 'UTF8') AS id FROM } . stream($topic, format => 'text'))),
		8, 'as does one that the query reads');

	$topic = fill(event('c', { id => 1, doc => 'a' }));
	refused('k.t', apply('k.t', debezium($topic), q{sequence_by => '_source_position'}, 'doc'),
		qr/42P17: the keys of k.t are not/, "Debezium's messages are never taken as events unasked");
	$node->sql(append('k.bronze', "SELECT id::bigint AS number, doc, $event_columns, _seq FROM " . debezium($topic)));
	refused('k.t', apply('k.t', 'k.bronze', '', 'doc'), qr/the key \(number\)/, 'also from a table');
	is(rows('k.t', apply('k.t', 'k.bronze', '', 'number')), '1|a', 'which may rename and cast the key');
};

subtest 'truncates' => sub {
	my @topics = map { fill(event('c', { id => $_ }), event('t', undef), event('c', { id => $_ + 10 })) } 1, 2;
	my $both = debezium(join ',', @topics);

	is(rows('r.kept', apply('r.kept', debezium($topics[0]), q{apply_as_truncates => 'false'}), 'id'), '1 11', 'can be turned off');
	refused('r.t', apply('r.t', $both), qr/55000: cannot apply a truncate to r.t/, 'one of several topics is refused');
	is(rows('r.t', apply('r.t', $both, q{apply_as_truncates => 'false'}), 'id'), '1 2 11 12', 'until the flow says what to do');
};

subtest 'queries that cannot keep an unchanged value' => sub {
	my $topic = fill(event('c', { id => 1, n => 1, doc => 'long', note => 'a' }),
		event('u', { id => 1, n => 2, doc => UNCHANGED, note => 'b' }));
	my $stream = debezium($topic);
	my $needs = qr/0A000: the query of q.t needs the value of "doc"/;

	refused('q.t', apply('q.t', "SELECT id, doc || note AS text FROM $stream"), $needs, 'an expression with another column');
	refused('q.t', apply('q.t', "SELECT id FROM $stream WHERE length(doc) > n"), $needs, 'such a condition');
	refused('q.t', apply('q.t', "SELECT id, rest FROM $stream LEFT JOIN names ON name = doc"), $needs, 'a join');
	refused('q.t', apply('q.t', "SELECT id, (SELECT rest FROM names WHERE name = doc) FROM $stream"), $needs, 'a subquery');
	refused('q.t', apply('q.t', "SELECT id, to_jsonb(m) FROM (SELECT id, doc FROM $stream) m"), $needs, 'a whole row');
	refused('q.t', apply('q.t', "SELECT id, doc FROM $stream WHERE n > 1"),
		qr/55000: a message leaves "doc" out as unchanged, and q.t has never had its value/, 'a value that was too short to hold while its row was left out');
	refused('q.t', append('q.t', "SELECT id, doc FROM $stream"),
		qr/0A000: cannot append a message to q.t without its _unchanged/, 'a streaming table without _unchanged');
	refused('q.t', append('q.t', "SELECT * FROM $stream WHERE doc <> ''"), $needs, 'or with a filter');

	is(rows('q.other', apply('q.other', "SELECT id, note || n AS text FROM $stream WHERE note <> ''")),
		'1|b2', 'the same over other columns is harmless');
	is(rows('q.narrow', append('q.narrow', "SELECT id, note FROM $stream")), '1|a 1|b', 'in a streaming table too');
	is( rows(
			'q.bronze',
			append('q.bronze', "SELECT id, n, coalesce(doc, '') AS body, note AS doc, _unchanged, $event_columns, _seq FROM $stream")
			  . q{SELECT FROM dlt.expect_or_drop('q.bronze', 'has_body', 'n > 0 AND length(body) > 0');},
			'body, doc, _unchanged'),
		'long|a| |b|{body}',
		'_unchanged names the columns of its table, and no rule tests them');
	is(rows('q.silver', apply('q.silver', 'SELECT id, body, doc FROM STREAM(q.bronze)')), '1|long|b', 'so they are kept');
	refused('q.t', append('q.t', 'SELECT id, body FROM STREAM(q.bronze)'), qr/without its _unchanged/, 'and not dropped further on');
	is( rows(
			'q.strict',
			q{SELECT FROM dlt.create_streaming_table('q.strict', columns => 'id int, n int, doc varchar(9) NOT NULL');}
			  . apply('q.strict', "SELECT id, n, doc FROM $stream")
			  . q{SELECT FROM dlt.expect_or_fail('q.strict', 'is_long', 'length(doc) > n');}),
		'1|2|long',
		'constraints and rules see the value');
};

subtest 'a value that has not come' => sub {
	my $topic = fill(map { event('u', { id => $_, n => 1, doc => UNCHANGED }) } 1, 2);
	my @move = move(3, { id => 4, n => 2, doc => UNCHANGED });
	my $held = q{SELECT format('SELECT count(*) FROM dlt_internal.held_%s', id) FROM dlt_internal.dataset
		WHERE relation = 'w.t'::regclass \gexec};

	refused('w.t', apply('w.t', debezium($topic, on_error => 'fail')), qr/55000: .* has never had its value/, 'can fail the refresh');
	is(rows('w.t', apply('w.t', debezium($topic))), '', 'else its row is not stored');
	is(reasons('w.t'), join("\n", ('doc is unchanged, and its value has not come') x 2), 'but waits in quarantine');
	like($node->sql(q{SELECT state, last_error FROM dlt.datasets WHERE dataset = 'w.t'}), qr/^failed.rows that wait/, 'as its state says');
	is($node->sql(q{SELECT dlt.replay('w.t')}), 0, 'where a replay leaves it');
	$kafka->produce($topic, event('r', { id => 1, n => 1, doc => 'read' }), event('d', { id => 2 }));
	is(rows('w.t') . reasons('w.t'), '1|1|read|', 'until a snapshot or a delete makes it obsolete');

	$kafka->produce($topic, event('c', { id => 3, n => 1, doc => 'moved' }, lsn => 1), @move[ 0, 1 ]);
	is(rows('w.t'), '1|1|read|', 'a row is between two keys');
	$node->run_log([ 'pg_dump', '-Fc', '-f', $node->basedir . '/dump', '-d', $node->connstr('postgres') ]);
	$node->use_new_database('restored');
	$node->run_log([ 'pg_restore', '-d', $node->connstr('restored'), $node->basedir . '/dump' ]);
	$kafka->produce($topic, $move[2], @move);
	is(rows('w.t') . reasons('w.t'), '1|1|read| 4|2|moved|', 'its value survives a dump, and the messages coming twice');
	$node->use_database('postgres');

	$kafka->produce($topic, event('u', { id => 1, n => -1, doc => 'secret' }));
	rows('w.t', q{SELECT FROM dlt.expect_or_drop('w.t', 'positive', 'n > 0');});
	is($node->sql($held), 1, 'the values of a row that was dropped are held');
	$node->sql(q{SELECT dlt.purge('w.t', 'id = 1')});
	is($node->sql($held), 0, 'until its key is purged');
};

subtest 'a value that a quarantined message has replaced' => sub {
	my $topic = fill(
		(map { event('c', { id => $_, n => 1, doc => 'old' x 9, note => 'kept' x 9 }) } 1 .. 4),
		event('u', { id => 1, n => 1 << 40, doc => 'new', note => UNCHANGED }),
		event('u', { id => 2, n => 1 << 40, doc => UNCHANGED, note => UNCHANGED }),
		event('u', { id => 3, n => -1, doc => 'new', note => UNCHANGED }),
		event('u', { id => 4, n => 1 << 40, doc => 'new', note => UNCHANGED }),
		map { event('u', { id => $_, n => 3, doc => UNCHANGED, note => UNCHANGED }) } 1, 2);
	my $columns = 'id int, n bigint, doc text, note text';
	my $shown = 'id, n, left(doc, 3), left(note, 4)';
	my $define = sub {
		my ($stream) = @_;

		return
			apply('x.plain', $stream)
		  . apply('x.history', $stream, 'stored_as_scd_type => 2')
		  . apply('x.filtered', "SELECT id, n, doc, note FROM $stream WHERE n <> 1");
	};

	$node->sql((join '', map { "SELECT dlt.create_streaming_table('x.$_', columns => '$columns, CONSTRAINT c CHECK (n > 0)');" } qw(plain filtered))
		  . "SELECT dlt.create_streaming_table('x.history', columns => '$columns, __start_at bigint, __end_at bigint');"
		  . $define->(debezium($topic)));
	is(rows('x.plain', '', $shown), '1|1|old|kept 2|3|old|kept 3|1|old|kept 4|1|old|kept', 'is not kept, but one that it left unchanged is');
	is(rows('x.filtered', '', $shown), '2|3|old|kept', 'also for a row that enters a filter');
	rows('x.history');
	$kafka->produce(
		$topic,
		(map { event('u', { id => 1, n => $_, doc => UNCHANGED, note => UNCHANGED }) } 4, 5),
		event('u', { id => 3, n => 3, doc => UNCHANGED, note => UNCHANGED }),
		move(4, { id => 5, n => 6, doc => UNCHANGED, note => UNCHANGED }),
		event('c', { id => 6, n => 1 << 40, doc => 'first', note => 'a' }),
		move(6, { id => 7, n => 1 << 40, doc => UNCHANGED, note => 'b' }));
	is(rows('x.plain', '', 'id, n'), '1|1 2|3 3|1', 'later messages wait too');
	is($node->sql(q{SELECT record->>'n' FROM dlt.quarantine WHERE dataset = 'x.plain' AND record->>'id' = '1'}), 5, 'the last for all');
	rows("x.$_") for qw(filtered history);
	like($node->sql(q{SELECT last_error FROM dlt.datasets WHERE dataset = 'x.history'}), qr/replay.*dlt.discard/, 'the ways on are named');

	$node->sql(q{ALTER TABLE x.plain DROP CONSTRAINT c; ALTER TABLE x.filtered DROP CONSTRAINT c;}
		  . $define->(debezium($topic, schema => $columns))
		  . join '', map { "SELECT dlt.replay('x.$_');" } qw(plain filtered history));
	is(rows("x.$_", '', $shown) . reasons("x.$_"), '1|5|new|kept 2|3|old|kept 3|3|new|kept 5|6|new|kept 7|1099511627776|fir|b',
		"$_: a replay brings it, also to another key")
	  for qw(plain filtered);
	is($node->sql(q{SELECT string_agg(id || left(doc, 1), ' ' ORDER BY id, __start_at) FROM x.history}) . reasons('x.history'),
		'1o 1n 1n 1n 1n 2o 2o 2o 3o 3n 3n 4o 4n 5n 6f 7f', 'and every version');
};

subtest 'a message that a table in between has quarantined' => sub {
	my %same = (doc => UNCHANGED, note => UNCHANGED);
	my $topic = fill(
		(map { event('c', { id => $_, n => 1, doc => 'old', note => 'kept' }) } 1 .. 3),
		event('u', { id => 1, n => 1 << 40, doc => 'new', note => UNCHANGED }),
		event('u', { id => 1, n => 3, %same }),
		(map { event('u', { id => 2, n => $_, %same }) } 1 << 40, 3),
		event('u', { id => 3, n => 1 << 40, doc => 'new', note => UNCHANGED }),
		move(3, { id => 4, n => 4, %same }));
	my $define = sub {
		return append('h.bronze', "SELECT id, n::bigint, doc AS body, note, $event_columns, _seq, _unchanged FROM "
			  . debezium($topic, schema => "id int, n $_[0], doc text, note text"));
	};

	is(rows('h.t', $define->('int') . apply('h.t', 'h.bronze')), '1|1|old|kept 2|3|old|kept', 'keeps the rows waiting that need its values');
	is(rows('h.t', $define->('bigint') . q{SELECT dlt.replay('h.bronze');}) . reasons('h.t'),
		'1|3|new|kept 2|3|old|kept 4|4|new|kept', 'until it is replayed there');
};

subtest 'a replay after later messages' => sub {
	my %same = (doc => UNCHANGED, note => UNCHANGED);
	my $topic = fill(
		event('c', { id => 1, n => 2, doc => 'first', note => 'a' }),
		event('u', { id => 1, n => 1, doc => 'second' x 9, note => UNCHANGED }),
		(map { event('u', { id => 1, n => $_, %same }) } 1 << 40, 1),
		event('c', { id => 2, n => 2, doc => 'moved', note => 'a' }),
		move(2, { id => 3, n => 1 << 40, %same }),
		(map { event('u', { id => 3, n => $_, %same }) } 1, 3, 4),
		move(3, { id => 4, n => 5, %same }),
		event('c', { id => 5, n => 2, doc => 'gone', note => 'a' }),
		event('u', { id => 5, n => 1 << 40, %same }),
		event('d', { id => 5 }));
	my @targets = qw(checked history filtered own);
	my $define = sub {
		my $stream = debezium($topic, schema => "id int, n $_[0], doc text, note text");
		my $query = "SELECT id, n::bigint, doc, note FROM $stream";

		return
			apply('l.checked', $query)
		  . apply('l.history', $query, 'stored_as_scd_type => 2')
		  . apply('l.own', "$query WHERE id = 5", q{sequence_by => 'n'})
		  . apply('l.filtered', "$query WHERE n <> 1 OR id = 1");
	};

	$node->sql($define->('int') . join '', map { "SELECT dlt.expect_or_drop('l.$_', 'rule', 'n <> 1');" } @targets);
	$node->sql(q{SELECT dlt.refresh('l');} . $define->('bigint') . join '', map { "SELECT dlt.replay('l.$_');" } @targets);
	is(rows("l.$_", '', 'id, left(doc, 5)') . reasons("l.$_"), '1|secon 4|moved', "$_: finds the values from before it") for qw(checked filtered);
	is($node->sql(q{SELECT string_agg(id || left(doc, 1), ' ' ORDER BY id, __start_at) FROM l.history}) . reasons('l.history'),
		'1f 1s 2m 3m 3m 3m 4m 5g 5g', 'for each version');
	is(rows('l.own') . reasons('l.own'), '', 'and brings back no deleted row, whatever the sequence');
};

subtest 'a replay under a sequence of the row' => sub {
	my @changes = ([ 1, 1 ], [ 1, 1 << 40 ], [1], [ 2, 1 << 40 ], [2], [ 2, 2 ], [ 3, 1 ], [ 3, 1 << 40 ], [ 4, 7 ], [4], [ 5, 1 ], [ 5, 7 ], [ 5, 9 ], [5]);
	my %topics = (
		plain => fill(map { plain({ id => $_->[0] }, $_->[1] && { n => $_->[1] }) } @changes),
		events => fill(
			(map { event('c', { id => $_->[0], n => $_->[1] }) } [ 8, 1 << 40 ], [ 9, 7 ]),
			event('t', undef), map { event($_->[1] ? 'u' : 'd', { id => $_->[0], n => $_->[1] }) } @changes));

	for my $kind (sort keys %topics)
	{
		my $define = sub {
			my $stream = stream($topics{$kind}, schema => "id int, n $_[0]", $kind eq 'events' ? (envelope => 'debezium') : ());

			return append("$kind.bronze", "SELECT id, n::bigint, _deleted, _seq@{[ $kind eq 'events' ? qq{, $event_columns} : '' ]} FROM $stream")
			  . join '', map {
				apply("$kind.$_->[0]", "SELECT id, n::bigint FROM $_->[1]", "sequence_by => 'n'" . ($_->[2] // ''))
			  } [ 'latest', $stream ], [ 'silver', "STREAM($kind.bronze)" ],
			  [ 'history', "$stream WHERE n > 0", q{, stored_as_scd_type => 2, track_history_column_list => '{n}'} ];
		};
		my $states = "SELECT string_agg(state, ' ' ORDER BY dataset) FROM dlt.datasets WHERE dataset LIKE '$kind.%'";
		my $rule = sub { return join '', map { "SELECT FROM dlt.expect_or_quarantine('$kind.$_', 'rule', '$_[0]');" } qw(latest history) };

		$node->sql($define->('int') . $rule->('n <> 7') . "SELECT FROM dlt.refresh('$kind')");
		is($node->sql($states), 'fresh stale stale stale', "$kind: a replica is stale while a message is set aside, there or on its way");
		$node->sql($define->('bigint') . $rule->('true') . join '', map { "SELECT dlt.replay('$kind.$_');" } qw(bronze latest history));
		is(rows("$kind.$_") . reasons("$kind.$_"), '2|2 3|1099511627776', "$_: a replay brings back no deleted row") for qw(latest silver);
		is( rows("$kind.history", '', 'id, n, __end_at') =~ s/1099511627776/big/gr,
			'1|1|big 1|big|big 2|2| 3|1|big 3|big| 4|7|7 5|1|7 5|7|9 5|9|9' . ($kind eq 'events' ? ' 8|big|big 9|7|7' : ''),
			'a history gains its version, unless a later row has a lower sequence');
		is($node->sql($states), 'fresh fresh fresh fresh', 'and leaves all fresh');
	}

	my $topic = fill(event('d', { id => 1, n => 1 << 40 }), event('c', { id => 1, n => 1 }));
	my $define = sub { return apply('e.t', 'SELECT id, n::bigint FROM ' . debezium($topic, schema => "id int, n $_[0]"), q{sequence_by => 'n'}); };

	rows('e.t', $define->('int'));
	like(rows('e.t', $define->('bigint') . q{SELECT dlt.replay('e.t');}) . ' ' . reasons('e.t'),
		qr/^1\|1 it deletes the key \(id\)=\(1\), whose row in e.t may be later/, 'a delete is not replayed over a row that may be later');
};

# The oracle is a history that gets every message in its turn.  The others replay some of them.
subtest 'replays into a history under a sequence of the row' => sub {
	my $topic = fill();
	my $query = sub { return "SELECT id, n, n / 3 AS era, doc::int FROM $_[0] WHERE n % 5 > 0"; };
	my %sequences = (one => 'n', two => 'era, n');
	my ($n, %is_present);
	my $stream = sub { return debezium($topic, schema => "id int, n int, doc $_[0], note $_[1]"); };
	my $define = sub {
		my ($type, $rule) = @_;
		my $script = append('v.bronze', "SELECT id, n, doc, $event_columns, _source_position, _unchanged, note::text FROM " . $stream->('int', $type));

		for my $name (sort keys %sequences)
		{
			my %sources = (oracle => $stream->('int', 'text'), rule => $stream->('int', 'text'), topic => $stream->('int', $type), table => 'STREAM(v.bronze)');

			$script .= apply("v.${_}_$name", $query->($sources{$_}) =~ s/ FROM/, note::text FROM/r,
				"sequence_by => '$sequences{$name}', stored_as_scd_type => 2, except_column_list => '{note}'")
			  for sort keys %sources;
			$script .= "SELECT FROM dlt.expect_or_quarantine('v.rule_$name', 'rule', " . literal($rule) . ');';
		}
		return $script . apply('v.latest', $query->('STREAM(v.bronze)'), q{sequence_by => 'n'});
	};

	srand 5;
	$node->sql($define->('int', q{note = '0'}));
	for my $batch (1 .. 3)
	{
		my @messages;

		for my $id (map { between(1, 30) } 1 .. 80)
		{
			my $row = { id => $id, n => ++$n, doc => between(1, 2), note => chance(0.3) ? 'bad' : '0' };
			my $op = !$is_present{$id} ? 'c' : chance(0.4) ? 'd' : 'u';

			$is_present{$id} = $op ne 'd';
			push @messages, $op eq 'd' ? (event('d', { id => $id }, time => $n), tombstone({ id => $id })) : event($op, $row, time => $n);
		}
		%is_present = () if $batch == 2;
		$kafka->produce($topic, @messages, $batch == 2 ? event('t', undef, time => $n) : ());
		$node->sql(q{SELECT FROM dlt.refresh('v')});
	}
	$node->sql($define->('text', 'true') . q{SELECT dlt.replay(dataset) FROM dlt.quarantine GROUP BY dataset HAVING dataset LIKE 'v.%';});
	for my $name (sort keys %sequences)
	{
		is_deeply([ split / /, rows("v.${_}_$name") ], [ split / /, rows("v.oracle_$name") ], "$_, by $sequences{$name}") for qw(topic rule table);
	}
	is(rows('v.latest', '', 'id, n'), $node->sql('SELECT id, n FROM v.oracle_one WHERE __end_at IS NULL ORDER BY id') =~ tr/\n/ /r,
		'and a row that has left the filter stays out of a replica');

	$node->sql(q{SELECT dlt.purge('v.oracle_two', 'true')});
	is( $node->sql(q{SELECT format('SELECT count(*) FROM dlt_internal.ledger_%s WHERE value_1 IS NOT NULL', id)
			FROM dlt_internal.dataset WHERE relation = 'v.oracle_two'::regclass \gexec}),
		0, 'a purge leaves no value of a version that a delete has ended');

	$topic = fill(map { (plain({ id => 1 }, { n => $_, note => $_ == 1 || $_ == 70 ? 'bad' : 0 }), plain({ id => 1 }, undef)) } 1 .. 70);
	$define = sub {
		return apply('g.often', 'SELECT id, n, note::text FROM ' . stream($topic, schema => "id int, n int, note $_[0]"),
			q{sequence_by => 'n', stored_as_scd_type => 2});
	};
	rows('g.often', $define->('int'));
	$node->sql($define->('text') . q{SELECT dlt.replay('g.often')});
	is( $node->sql(q{SELECT min(n), max(n), count(__end_at) FROM g.often;
			SELECT count(*) FROM dlt.event_log WHERE dataset = 'g.often' AND message LIKE '%have no effect: 1'}),
		"2|70|69\n1", 'a row from before very many deletes has no place, and says so');

	$topic = fill(event('c', { id => 1, n => 1 }), event('d', { id => 1, n => 1 << 40 }), event('c', { id => 1, n => 2 }));
	$define = sub { return append('g.bronze', "SELECT id, n::bigint, $event_columns, _seq FROM " . debezium($topic, schema => "id int, n $_[0]")); };
	rows('g.t', $define->('int') . apply('g.t', 'SELECT id, n FROM STREAM(g.bronze)', q{sequence_by => 'n'}));
	is(rows('g.t', $define->('bigint') . q{SELECT dlt.replay('g.bronze');}), '1|2', 'a delete that a table replays spares a later row');
};

subtest 'a table in between that lacks columns' => sub {
	my $topic = fill(event('c', { id => 1, n => 1 }), event('c', { id => 2, n => 2 }), event('d', { id => 2 }));
	my $stream = debezium($topic, schema => 'id int, n int');
	my $narrow = "SELECT id, n, _key, _deleted, _seq FROM $stream";
	my $refusal = qr/42P17: cannot follow the deletes of i.\w+ into i.t.*lacks _headers, _op, _source_timestamp/s;

	$node->sql(append('i.narrow', $narrow) . append('i.wide', "SELECT * FROM $stream"));
	refused('i.t', apply('i.t', 'i.narrow'), $refusal, 'is refused');
	refused('i.t', apply('i.t', 'i.narrow', q{sequence_by => '_seq'}), $refusal, 'with sequence_by too');
	refused('i.t', append('i.filled', "SELECT *, '{}'::jsonb AS _headers, 'u' AS _op, now() AS _source_timestamp FROM STREAM(i.narrow)") . apply('i.t', 'i.filled'),
		$refusal, 'as is one that only has their names');
	refused('i.t', apply('i.t', 'SELECT id, n FROM STREAM(i.wide)') . 'SELECT dlt.create_streaming_table(\'i.wide\', ' . literal($narrow) . ', reset => true);',
		$refusal, 'or that loses them');
	is(rows('i.told', apply('i.told', 'i.narrow', q{apply_as_deletes => '_deleted'})), '1|1', 'unless the flow says what a delete is');
	is(rows('i.t', append('i.narrow', "SELECT id, n, $event_columns, _deleted, _seq FROM $stream") . apply('i.t', 'i.narrow')), '1|1', 'or the table gains them');
};

subtest 'repeats of a change of key' => sub {
	my @created = map { event('c', { id => $_, n => 1, doc => "of $_" }, time => 1) } 7, 1, 2, 5;
	my @moves = map { move($_, { id => $_ + 1, n => 2, doc => UNCHANGED }, time => 3) } 1, 5;
	my @rest = map { event('c', { id => $_, n => 3, doc => 'new' }, time => 4) } 1, 5;
	my @repeated = (event('d', { id => 2 }, time => 2, lsn => decode_json($created[-1]{value})->{source}{lsn} + 1), @moves, @rest);
	my @overlap = (event('c', { id => 7, n => 4, doc => 'new' }, time => 4), event('d', { id => 7, n => 1, doc => 'of 7' }, time => 4));

	# The snapshot's row raises the position of the delete after it.
	my $topic = fill(@created, @repeated, $overlap[0], event('r', { id => 9 }, lsn => 900_000, time => 4), $overlap[1]);
	my $source = 'SELECT id, n, doc FROM ' . debezium($topic) . ' WHERE id < 9';

	$node->sql(apply('a.t', $source) . apply('a.history', $source, 'stored_as_scd_type => 2') . apply('a.own', "$source AND id IN (5, 6)", q{sequence_by => 'n'}));
	$kafka->produce_series($topic, 1, 66_000, { key => '{"id":9}', value => '{"op":"u","source":{"lsn":#000000,"ts_ms":5},"after":{"id":9}}' });
	$node->sql(q{SELECT FROM dlt.refresh('a')});
	my $history = rows('a.history');

	$kafka->produce($topic, @repeated[ 0 .. 5 ]);
	rows('a.own');
	$kafka->produce($topic, @repeated[ 6 .. $#repeated ], @overlap);
	is(rows('a.t') . reasons('a.t'), '1|3|new 2|2|of 1 5|3|new 6|2|of 5 7|4|new', "carry no other row's value, however old they are");
	is(rows('a.history') . reasons('a.history'), $history, 'and add no version');
	is(rows('a.own'), '5|3|new 6|2|of 5', 'nor under a sequence of the row');
};

subtest 'a change of key whose second half comes first' => sub {
	my @move = move(1, { id => 2, n => 1, doc => UNCHANGED });
	my $topic = fill();
	my $status = q{SELECT state, (SELECT count(*) FROM dlt.event_log e WHERE e.dataset = d.dataset AND level = 'warning')
		FROM dlt.datasets d WHERE dataset = 'm.t'};

	$kafka->add_partitions($topic, 2);
	$kafka->produce($topic, { %{ event('c', { id => 1, doc => 'long' }, lsn => 1) }, partition => 0 }, { %{ $move[2] }, partition => 1 });
	rows('m.t', apply('m.t', debezium($topic)));
	is($node->sql($status), 'stale|0', 'is no cause for alarm');
	is($node->sql(qq{UPDATE dlt_internal.quarantine SET at = at - interval '1 hour'; $status}), 'failed|0', 'unless it takes long');
	$kafka->produce($topic, map { +{ %$_, partition => 0 } } @move[ 0, 1 ]);
	is(rows('m.t') . ' ' . $node->sql($status), '2|1|long| fresh|0', 'and passes');
};

subtest 'a replay that leaves a row waiting' => sub {
	my $topic = fill(
		event('c', { id => 1, n => 1 << 40, doc => 'old', note => 'a' }),
		event('u', { id => 1, n => 1 << 40, doc => 'new', note => UNCHANGED }),
		event('u', { id => 1, n => 3, doc => UNCHANGED, note => UNCHANGED }));
	my $define = sub { return apply('z.t', 'SELECT id, n::bigint, doc, note FROM ' . debezium($topic, schema => "id int, n $_[0], doc text, note text")); };
	my $replay = q{SELECT dlt.replay('z.t', array_agg(id)) FROM dlt.quarantine WHERE origin = '%s:0:%d';};

	rows('z.t', $define->('int'));
	is(rows('z.t', $define->('bigint') . join '', map { sprintf $replay, $topic, $_ } 1, 0), '1|3|new|a', 'loses none of its values');
};

subtest 'a table without a key' => sub {
	my $change = sub {
		my ($lsn, $old, $new) = @_;

		return $json->encode({ op => $old ? 'u' : 'c', source => { lsn => $lsn }, before => $old, after => $new });
	};
	my $topic = fill(
		$change->(1, undef, { id => 1, n => 1 }),
		$change->(2, { id => 1, n => 1 }, { id => 1, n => 2 }),
		$change->(3, { id => 1, n => 2 }, { id => 2, n => 2 }));

	is(rows('n.t', apply('n.t', debezium($topic)), 'id, n'), '2|2', "a row leaves the target's key when an update changes that");
	is(rows('n.history', apply('n.history', debezium($topic), 'stored_as_scd_type => 2'), 'id, __start_at, __end_at'), '1|1|2 1|2|3 2|3|', 'in a history too');
	$node->sql(append('n.bronze', 'SELECT * FROM ' . debezium($topic)));
	refused('n.silver', apply('n.silver', 'n.bronze'), qr/55000: cannot follow a change of key into n.silver.*"id"/s, 'a table in between has no old key');
	$topic = fill($change->(1, undef, { id => 1, n => 1 }), $change->(2, { id => 1, n => 1 }, { id => 1, n => 2 }));
	is(rows('n.silver', append('n.other', 'SELECT * FROM ' . debezium($topic)) . apply('n.silver', 'n.other'), 'id, n'),
		'1|2', 'which other updates do not need');
};

# The messages of one transaction on a table with REPLICA IDENTITY FULL.  Each change is the old
# and the new row, as [ id, n ].
sub transaction
{
	my (@changes) = @_;
	state $time = 1000;
	my @messages;

	$time++;
	for my $change (@changes)
	{
		my ($old, $new) = map { $_ && { id => $_->[0], n => $_->[1] } } @$change;

		push @messages,
			!$old ? event('c', $new, time => $time)
		  : !$new ? (event('d', $old, time => $time), tombstone({ id => $old->{id} }))
		  : $old->{id} == $new->{id} ? event('u', $new, time => $time)
		  : move($old, $new, time => $time);
	}
	return @messages;
}

subtest 'a deferrable key' => sub {
	my @first = transaction(map { [ undef, $_ ] } [ 1, 10 ], [ 2, 21 ], [ 3, 30 ], [ 4, 30 ], [ 5, 51 ], [ 8, 80 ], [ 9, 90 ]);
	my @shift = transaction(map { [ $_, [ $_->[0] + 1, $_->[1] ] ] } [ 1, 10 ], [ 2, 21 ], [ 3, 30 ], [ 4, 30 ], [ 5, 51 ]);
	my @others = (
		transaction([ [ 8, 80 ], [ 9, 80 ] ], [ [ 9, 90 ], [ 8, 90 ] ]),
		transaction([ undef, [ 3, 32 ] ], [ [ 3, 32 ], [ 3, 34 ] ], [ [ 3, 21 ], undef ]),
		transaction([ undef, [ 20, 2 ] ], [ [ 20, 2 ], [ 21, 2 ] ], [ [ 21, 2 ], undef ]));
	my @rest = (@shift, @others);
	my $even = '2|10 3|34 4|30 5|30 8|90 9|80';
	my $all = $even =~ s/8/6|51 8/r;
	my %ways = (
		'at once' => [ [ @first, @rest ] ],
		'with repeats' => [ \@first, [ @shift, @shift ], \@others, \@rest ],
		'a message at a time' => [ \@first, map { [$_] } @rest ]);

	for my $way (sort keys %ways)
	{
		my $topic = fill();
		my $stream = debezium($topic, schema => 'id int, n int');

		$node->sql(apply("$topic.plain", $stream)
			  . apply("$topic.history", $stream, 'stored_as_scd_type => 2')
			  . apply("$topic.even", "SELECT id, n FROM $stream WHERE n % 2 = 0")
			  . apply("$topic.even_history", "SELECT id, n FROM $stream WHERE n % 2 = 0", 'stored_as_scd_type => 2')
			  . apply("$topic.marked", "SELECT id, n, _deleted AS is_gone FROM $stream", q{apply_as_deletes => 'false'})
			  . apply("$topic.checked", $stream)
			  . "SELECT FROM dlt.expect_or_drop('$topic.checked', 'is_even', 'n % 2 = 0');"
			  . append("$topic.bronze", "SELECT * FROM $stream")
			  . apply("$topic.silver", "$topic.bronze"));
		for my $batch (@{ $ways{$way} })
		{
			$kafka->produce($topic, @$batch);
			$node->sql("SELECT FROM dlt.refresh('$topic')");
		}
		is( $node->sql(
				join '',
				(map { "SELECT string_agg(id || '|' || n, ' ' ORDER BY id) FROM $topic.$_;" } 'plain', 'silver',
					'marked WHERE NOT is_gone', 'history WHERE __end_at IS NULL', 'even', 'even_history WHERE __end_at IS NULL', 'checked'),
				"SELECT count(*) FROM $topic.history;",
				"SELECT count(*) FROM dlt.quarantine WHERE dataset LIKE '$topic.%'"),
			join("\n", ($all) x 4, ($even) x 3, 17, 0),
			"$way: rows are renumbered, swapped and replaced");
	}

	my $topic = fill(transaction([ undef, [ 1, 10 ] ], [ undef, [ 2, 20 ] ], [ undef, [ 5, 51 ] ], [ undef, [ 6, 60 ] ]));
	my $stream = debezium($topic, schema => 'id int, n int');

	rows('d.own', apply('d.own', "SELECT id, n FROM $stream WHERE n % 2 = 0", q{sequence_by => 'n'}));
	$kafka->produce(
		$topic,
		transaction([ [ 1, 10 ], [ 2, 10 ] ], [ [ 2, 10 ], [ 3, 10 ] ]),
		transaction([ [ 6, 60 ], [ 5, 60 ] ], [ [ 5, 51 ], [ 6, 51 ] ]));
	refused('d.t', apply('d.t', debezium($topic, on_error => 'fail')), qr/55000: cannot tell which of two rows/, 'a row that passes through a key');
	is(rows('d.t', apply('d.t', $stream)), '3|10 5|60 6|51', 'takes the other with it');
	like($node->sql(q{SELECT state, last_error FROM dlt.datasets WHERE dataset = 'd.t'}), qr/^failed.keys that may.*incremental snapshot/, 'as the state says');
	rows('d.own');
	is($node->sql(q{SELECT record->>'id' FROM dlt.quarantine WHERE dataset = 'd.own' ORDER BY 1}), "2\n5", 'any such key is in doubt under a sequence of the row');
	$kafka->produce($topic, event('r', { id => 2, n => 20 }));
	is(rows('d.t') . reasons('d.t'), '2|20 3|10 5|60 6|51', 'until the row comes again');
};

subtest 'deletes that only mark their rows' => sub {
	my @again = transaction([ undef, [ 1, 11 ] ], [ [ 1, 11 ], undef ]);
	my @batches = (
		[ transaction([ undef, [ 1, 10 ] ], [ undef, [ 2, 20 ] ], [ undef, [ 3, 20 ] ]), transaction([ [ 1, 10 ], undef ]) ],
		\@again,
		[ transaction([ [ 2, 20 ], undef ]), transaction([ undef, [ 2, 21 ] ], [ [ 2, 21 ], undef ]) ],
		[ transaction([ undef, [ 4, 20 ] ], [ [ 4, 20 ], undef ]) ],
		[ transaction([ undef, [ 3, 31 ] ], [ [ 3, 20 ], undef ]) ]);
	my $topic = fill();
	my $stream = debezium($topic, schema => 'id int, n int');
	my $off = q{apply_as_deletes => 'false'};

	$node->sql(apply('f.t', "SELECT id, n, _deleted AS is_gone FROM $stream", $off)
		  . apply('f.events', "SELECT id % 2 AS parity, n, _deleted, _seq FROM $stream", "$off, sequence_by => '_seq'", 'parity'));
	for my $batch (@batches)
	{
		$kafka->produce($topic, @$batch);
		$node->sql(q{SELECT FROM dlt.refresh('f')});
	}
	is(rows('f.t') . reasons('f.t'), '1|11|t 2|21|t 3|31|f 4|20|t', 'a marked row is no second row of its key');
	is(reasons('f.events'), '', "nor are rows that share a key which is not the message's");
};

subtest 'a record type that has no row' => sub {
	my $topic = fill(plain({ id => 1 }, {}, headers => { 'dlt.record' => 'a' }));
	my $refresh = sub { return ($node->psql('postgres', q{SET client_min_messages = notice; SELECT dlt.refresh('y')}))[2]; };

	$node->sql(join '', map { apply("y.$_", stream($topic, schema => 'id int', record => $_)) } qw(a b));
	like($refresh->(), qr/no row of record "b"/, 'is told at the first reading');
	$kafka->add_partitions($topic, 2);
	$kafka->produce($topic, plain({ id => 1 }, {}, headers => { 'dlt.record' => 'b' }));
	unlike($refresh->(), qr/no row of record/, 'but not when the topic gains partitions');
};

subtest 'going over to the order of the stream' => sub {
	my $topic = fill(map { plain({ id => $_ }, { n => 0 }) } (1 .. 6) x 2);
	my $events = fill(map { event('c', { id => 1, n => $_ }, lsn => $_) } 1 .. 3);
	my $stream = stream($topic, schema => 'id int, n int');
	my $old = q{sequence_by => '_offset', apply_as_deletes => '_deleted'};

	$node->sql(apply('o.listed', "SELECT id, n, _offset, _deleted FROM $stream", "$old, except_column_list => '{_offset,_deleted}'")
		  . apply('o.wide', $stream, $old)
		  . apply('o.history', $stream, "$old, column_list => '{id,n}', stored_as_scd_type => 2")
		  . append('o.bronze', "SELECT * FROM $stream")
		  . apply('o.silver', 'o.bronze', $old)
		  . apply('o.events', debezium($events), q{sequence_by => '_seq', column_list => '{id,n}'})
		  . apply('o.positions', debezium($events), q{sequence_by => '_source_position'})
		  . q{SELECT FROM dlt.refresh('o');});
	$kafka->add_partitions($topic, 3);
	$kafka->produce($topic, map { plain({ id => $_ }, { n => 1 }) } 1 .. 6);
	$kafka->produce($events, event('u', { id => 1, n => 4 }, lsn => 4));
	refused("o.$_", '', qr/55000: ordering o.$_ by _offset would drop a newer message/, "$_: _offset is refused")
	  for qw(listed wide history silver);
	$node->sql(apply('o.listed', "SELECT id, n FROM $stream")
		  . (join '', map { apply("o.$_", $stream) } qw(wide history))
		  . apply('o.silver', 'o.bronze')
		  . (join '', map { apply("o.$_", debezium($events)) } qw(events positions events)));
	is(rows("o.$_", '', 'n'), '1 1 1 1 1 1', "$_: the short call needs no reset") for qw(listed wide silver);
	is(rows('o.history', '', 'n, __end_at IS NULL'), join(' ', ('0|f 1|t') x 6), 'a history goes on');
	is(rows("o.$_", '', 'n'), 4, "$_: so does a replica of Debezium") for qw(events positions);
};

subtest 'a null in a key, and a seed' => sub {
	my $topic = fill(map { plain({ id => $_, part => undef }, { n => $_ }) } 1 .. 3);
	my $live = apply('k.parts', stream($topic, schema => 'id int, part int, n int'), '', 'id,part');
	my $seed = apply('k.parts', 'SELECT i AS id, NULL::int AS part, 0 AS n FROM generate_series(2, 4) i', 'once => true', 'id,part');

	is(rows('k.parts', $live, 'id, n'), '1|1 2|2 3|3', 'the keys are taken');
	$kafka->produce($topic, plain({ id => 1, part => undef }, { n => 5 }), plain({ id => 2, part => undef }, undef));
	is(rows('k.parts', '', 'id, n'), '1|5 3|3', 'updated and deleted');
	is(rows('k.parts', $seed, 'id, n'), '1|5 3|3 4|0', 'a late seed comes before all messages');
};

done_testing();
