# ALTER EXTENSION dlt UPDATE, with stored data and changes pending.  .ci/update runs this.
#
# DLT_SERVER is the root of the server on PATH, which has a release of dlt.  DLT_UPDATE is a root
# with the files of the version to update to.
use strict;
use warnings;

use Dlt::AllState;
use Dlt::Kafka;
use Dlt::Pipelines;
use PostgreSQL::Test::Utils;
use Test::More;

my $kafka = Dlt::Kafka->launch;
my $node = Dlt::Pipelines->launch('update', @Dlt::AllState::SETTINGS);
my $all_state = Dlt::AllState->new($node, $kafka);
my $is_current = q{SELECT installed_version = default_version FROM pg_available_extensions WHERE name = 'dlt'};
my $release = $node->sql(q{SELECT extversion FROM pg_extension WHERE extname = 'dlt'});

# Write the definitions of the extension's objects to a file.  Only pg_upgrade's kind of dump has them.
sub save_definitions
{
	my ($database, $file) = @_;
	my ($dump, $errors) =
	  run_command([ 'pg_dump', '--schema-only', '--binary-upgrade', $node->connstr($database) ]);

	die "could not dump $database: $errors" if $errors ne '';
	$dump =~ s/^(?:--|\\|SELECT pg_catalog[.]binary_upgrade_(?:set_|create_empty_)).*\n//mg;
	$dump =~ s/^UPDATE pg_catalog[.]pg_class\n[^;]*;\n//mg;
	append_to_file($file, $dump =~ s/^\s*\n//mgr . "\n" . $node->safe_psql($database, <<~'SQL') . "\n");
		SELECT t::regclass::text, filter FROM pg_extension, unnest(extconfig, extcondition) c (t, filter)
		WHERE extname = 'dlt' ORDER BY 1
		SQL
	return;
}

sub difference_from_fresh
{
	my $folder = PostgreSQL::Test::Utils::tempdir();

	save_definitions($_, "$folder/$_") for qw(updated fresh);
	return join '', run_command([ 'diff', '--unified=2', "$folder/updated", "$folder/fresh" ]);
}

# The extension's C functions, as a hash from each one's declaration to a call of it.  Those that only
# the server can call have none.
sub functions
{
	my ($database) = @_;

	return map { split /[|]/, $_, 2 } split /\n/, $node->safe_psql($database, <<~'SQL');
		SELECT format('%s %s(%s) %s', prosrc, p.oid::regproc, pg_get_function_arguments(p.oid),
		              concat(pg_get_function_result(p.oid), CASE WHEN proisstrict THEN ' STRICT' END)),
		       CASE WHEN prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
		            THEN format('SELECT %s(%s)', p.oid::regproc, arguments) END
		FROM pg_proc p, LATERAL (
		    SELECT string_agg(CASE WHEN t.oid = 'record'::regtype THEN 'ROW(1)'
		                           WHEN t.typtype = 'p' AND t.oid <> 'cstring'::regtype THEN '1'
		                           WHEN t.typcategory = 'A' THEN format('%L::%s', '{1}', t.oid::regtype)
		                           ELSE format('%L::%s', '1', t.oid::regtype) END, ', ' ORDER BY n)
		    FROM unnest(proargtypes) WITH ORDINALITY a (type, n) JOIN pg_type t ON t.oid = a.type) a (arguments)
		WHERE probin = '$libdir/dlt'
		SQL
}

# Assert that the library trusts no declaration that has changed, in a database that is yet to be
# updated.  A function that the library no longer has is refused by the server.
sub check_refusals
{
	my ($database) = @_;
	my %released = functions($database);
	my %present = functions('fresh');
	my $refusal = qr/ERROR:  (?:55000: extension dlt is at version|42883: could not find function)/;

	$node->use_database($database);
	for my $declaration (sort keys %released)
	{
		my $call = $released{$declaration};
		my ($symbol) = split / /, $declaration;

		next if !$call && !grep { /^$symbol / } keys %present;
		if ($declaration =~ /^\w+ dlt_internal[.]/ && exists $present{$declaration})
		{
			isnt(($node->attempt($call))[0], 2, "in $database, the connection outlives $call") if $call;
		}
		elsif (ok($call, "in $database, there is a way to refuse $declaration"))
		{
			$node->fails($call, $refusal, "in $database, $call is refused");
		}
	}
	for my $view (split /\n/, $node->sql(q{SELECT viewname FROM pg_views WHERE schemaname = 'dlt'}))
	{
		my (undef, undef, $messages) = $node->attempt("\\set VERBOSITY verbose\nTABLE dlt.$view");

		like($messages, qr/\A\z|$refusal/, "in $database, dlt.$view is read or refused");
	}
	return;
}

$node->safe_psql('postgres', 'CREATE DATABASE updated; CREATE DATABASE fresh');
$node->safe_psql('updated', 'CREATE EXTENSION dlt');

# Tables whose past decides what may be done to them, and a right that an administrator has taken away.
$node->safe_psql('postgres', 'CREATE DATABASE past');
$node->safe_psql('past', <<~'SQL');
	CREATE EXTENSION dlt;
	REVOKE ALL ON FUNCTION dlt.deploy FROM PUBLIC;
	GRANT EXECUTE ON FUNCTION dlt.deploy TO pg_monitor;
	CREATE TABLE events AS SELECT 1 AS id;
	CREATE TABLE doomed AS SELECT 2 AS id;
	CREATE TABLE swapped AS SELECT 3 AS id;
	CREATE TABLE accounts (id int PRIMARY KEY, balance int);
	INSERT INTO accounts VALUES (1, 10), (2, 20);
	SELECT dlt.create_streaming_table(name, 'SELECT * FROM STREAM(events)')
	FROM unnest('{whole,added_to,later,thinned}'::text[]) name;
	SELECT dlt.append_flow('thinned', 'extra', 'SELECT * FROM STREAM(doomed)');
	SELECT dlt.create_streaming_table('orphaned', 'SELECT * FROM STREAM(doomed)');
	SELECT dlt.create_materialized_view('follower', 'TABLE swapped');
	SELECT dlt.create_streaming_table('audit', 'SELECT * FROM CHANGES(accounts)');
	SELECT dlt.apply_changes('mirror', 'SELECT * FROM CHANGES(accounts) WHERE balance > 0', '{id}', '_change_id',
	                         column_list => '{id,balance}');
	SELECT dlt.refresh();
	UPDATE accounts SET balance = 11 WHERE id = 1;
	SELECT dlt.refresh();
	INSERT INTO added_to VALUES (9);
	SELECT dlt.drop_flow('thinned', 'extra');
	DROP TABLE doomed CASCADE;
	DELETE FROM accounts WHERE id = 2;
	SQL

# Stores that have had all but the last change, one that has had nothing, and a view built on dlt's.
$node->safe_psql('postgres', 'CREATE DATABASE chain');
$node->use_database('chain');
$node->sql('CREATE EXTENSION dlt');
$kafka->create_server($node, 'broker');
$node->sql(<<~'SQL');
	CREATE DOMAIN code AS numeric(4, 1);
	CREATE DOMAIN article AS code;
	CREATE TYPE aisle AS ENUM ('dairy');
	CREATE TABLE goods AS SELECT i::article AS id, 'dairy'::aisle AS aisle FROM generate_series(1, 20) i;
	CREATE TABLE stores AS SELECT generate_series(1, 2) AS id;
	CREATE VIEW served AS TABLE dlt.store_topics;
	SELECT dlt.create_demux('feed', 'TABLE stores');
	SELECT dlt.add_route('feed', 'goods', '{id,aisle}', shared => true);
	SELECT dlt.create_kafka_sink('sink', 'feed', 'broker', 'chain.{store}');
	SELECT dlt.refresh('feed');
	SELECT dlt.refresh('sink');
	CREATE TABLE polled AS SELECT max(seq) AS seq FROM feed;
	DELETE FROM goods WHERE id = 1;
	INSERT INTO stores VALUES (3);
	SELECT dlt.refresh('feed');
	SQL

# Replicas of Debezium by each sequence that the manual showed, and one below a table of few columns.
sub produce_event
{
	my ($op, $lsn, $id, $price) = @_;
	my $row = qq({"id": $id, "price": $price});
	my $images = $op eq 'd' ? qq("before": $row, "after": null) : qq("before": null, "after": $row);
	my $source = qq({"connector": "postgresql", "table": "prices", "lsn": $lsn, "ts_ms": 1700000000000});

	$kafka->produce('prices', { key => qq({"id": $id}), value => qq({$images, "op": "$op", "source": $source}) });
	return;
}

my @replicas = qw(by_source_position by_seq by_offset below_table);
my $events = q{STREAM read_kafka(server => 'broker', topics => 'prices', format => 'json', envelope => 'debezium',
                                 schema => 'id int, price int')};

$kafka->create_topic('prices', partitions => 1);
produce_event('c', 1000 + $_, $_, 10) for 1 .. 3;
$node->sql(<<~"SQL");
	SELECT dlt.create_streaming_table('raw', \$\$SELECT id, price, _deleted, _seq, _source_position FROM $events\$\$);
	SELECT dlt.apply_changes(name, source, '{id}', sequence, apply_as_deletes => deletes,
	                         column_list => '{id,price}')
	FROM (SELECT 'by' || s, \$\$SELECT * FROM $events\$\$, s, '_deleted' FROM unnest('{_source_position,_seq,_offset}'::text[]) s
	      UNION ALL VALUES ('below_table', 'raw', '_source_position', NULL)) flow(name, source, sequence, deletes);
	SELECT dlt.refresh('raw @replicas');
	SQL
$node->use_database('postgres');

$node->stop;
system_or_bail('cp', '--recursive', '--remove-destination', "$ENV{DLT_UPDATE}/.", $ENV{DLT_SERVER});
$node->start;

$all_state->change($node);
pass('the new library captures changes before the update');
$node->safe_psql('fresh', 'CREATE EXTENSION dlt');
if ($node->sql($is_current) ne 't')
{
	check_refusals($_) for qw(updated postgres);
	$node->command_like([ 'pg_dump', 'postgres' ], qr/^COPY dlt_internal[.]dataset /m, 'a backup can still be made');
}

$node->safe_psql($_, 'ALTER EXTENSION dlt UPDATE') for qw(postgres updated past chain);
is($node->sql($is_current), 't', 'the extension is updated');
$all_state->check_moved($node, from_first_version => $release eq '0.1.0');

subtest 'what happened before the update still counts' => sub {
	$node->use_database('past');
	is($node->sql(q{SELECT string_agg(dataset, ' ') FROM dlt.datasets WHERE state = 'failed'}),
		'public.orphaned', 'a dataset that had lost its flow has failed');
	$node->sql(q{SELECT dlt.refresh('whole', full_refresh => true); SELECT dlt.refresh('mirror, audit')});
	$node->holds('mirror', 'TABLE accounts', 'a waiting delete reaches a mirror');
	$node->sql('INSERT INTO later VALUES (9)');
	$node->fails("SELECT dlt.reset('$_')", qr/55000: cannot reset public.$_ without losing rows/, "$_ keeps its rows")
	  for qw(added_to later thinned orphaned audit);
	$node->sql('ALTER TABLE swapped RENAME TO swapped_old; CREATE TABLE swapped AS SELECT 77 AS id');
	$node->sql(q{SELECT dlt.refresh('follower')});
	$node->holds('follower', 'TABLE swapped', 'a swap is followed');
	is( $node->sql(<<~'SQL'), 'f|t', 'a function that gained arguments has its grants');
		SELECT has_function_privilege('public', oid, 'EXECUTE'), has_function_privilege('pg_monitor', oid, 'EXECUTE')
		FROM pg_proc WHERE oid = 'dlt.deploy'::regproc
		SQL
};

subtest 'stores go on from where they are' => sub {
	my $keys = 'SELECT names, types::regtype[], types[1] ~ $$[(]4,1[)]$$ FROM dlt_internal.record_key';

	$node->use_database('chain');
	is($node->sql($keys), '{id,aisle}|{numeric,text}|t', 'the keys of records are known');
	$node->sql(q{DELETE FROM goods WHERE id = 2; SELECT dlt.refresh('feed')});
	is($node->sql(q{SELECT key ->> 'id', value FROM polled, dlt.read_feed('feed', '1', polled.seq)}),
		"1.0|\n2.0|", 'a store that polls gets just the changes');
	is($node->sql(q{SELECT inserted, deleted FROM dlt.refresh('sink') WHERE dataset = 'public.sink'}),
		'18|6', 'so do the topics, and the new store gets all');
	is(scalar(my @messages = $kafka->consume('chain.1')), 22, 'nothing was sent twice');
	is($node->sql('SELECT DISTINCT state FROM served JOIN dlt.store_topics USING (topic)'), 'fresh', 'all are fresh');
	is($node->sql(q{SELECT message FROM dlt.event_log WHERE level <> 'info'}), '', 'with no warning');
};

subtest 'replicas of Debezium carry on' => sub {
	$node->use_database('chain');
	produce_event('u', 2000, 1, 20);
	produce_event('u', 900, 2, 30);    # a transaction that began before the snapshot
	produce_event('d', 2001, 3, 10);
	$node->sql("SELECT dlt.refresh('raw @replicas')");
	is($node->sql("SELECT id, price FROM $_ ORDER BY id"), "1|20\n2|30", "$_ has every change") for @replicas;
};

is(difference_from_fresh(), '', 'its objects are those of a fresh install');

$node->safe_psql('updated', 'GRANT SELECT ON dlt.event_log TO pg_monitor');
like(difference_from_fresh(), qr/^-GRANT SELECT .* TO pg_monitor/m, 'and even one grant would have shown');

done_testing();
