# Stores that follow a feed from random points end with what the plain query gives them,
# also when the feed goes back in time.
use strict;
use warnings;

use Dlt::Node;
use Test::More;

my $first_seed = $ENV{DLT_SEED} // 1;
my $rounds = $ENV{DLT_ROUNDS} // 4;
my $node = Dlt::Node->launch('feeds', "work_mem = '64kB'", 'wal_level = replica', 'max_wal_senders = 4');

my $setup = <<~'SQL';
	CREATE TABLE stores AS SELECT generate_series(1, 4) AS id;
	CREATE TABLE own (store int, id int, amount numeric, PRIMARY KEY (store, id));
	CREATE TABLE moving (id int UNIQUE, store int, note text);
	CREATE TABLE common (id int PRIMARY KEY, note text);
	SELECT FROM dlt.create_demux('feed', 'TABLE stores');
	SELECT FROM dlt.add_route('feed', 'own', '{store,id}', 'store', record => 'own');
	SELECT FROM dlt.add_route('feed', 'moving', '{id}', 'store', record => 'moving');
	SELECT FROM dlt.add_route('feed', 'common', '{id}', shared => true, record => 'common');

	-- What each store has made of what it read.
	CREATE TABLE held (store int, record text, key jsonb, value jsonb, seq bigint, PRIMARY KEY (store, record, key));
	CREATE INDEX ON held (store, seq);
	CREATE FUNCTION poll(store int, most int) RETURNS bigint LANGUAGE plpgsql AS $$
	DECLARE
	    entry record;
	    taken bigint := 0;
	BEGIN
	    FOR entry IN SELECT * FROM dlt.read_feed('feed', $1::text,
	            (SELECT coalesce(max(seq), 0) FROM held h WHERE h.store = $1), most) LOOP
	        IF entry.seq <= (SELECT max(seq) FROM held h WHERE h.store = $1) THEN
	            RAISE 'seq has gone back';
	        END IF;
	        IF entry.key ? '*' THEN
	            DELETE FROM held h WHERE h.store = $1 AND h.record = entry.record;
	        END IF;
	        INSERT INTO held VALUES ($1, entry.record, entry.key, entry.value, entry.seq)
	        ON CONFLICT ON CONSTRAINT held_pkey DO UPDATE SET value = excluded.value, seq = excluded.seq;
	        taken := taken + 1;
	    END LOOP;
	    RETURN taken;
	END $$;
	SQL

sub pick { my ($count) = @_; return 1 + int rand $count }

my @common_steps = (
	sub { sprintf 'INSERT INTO own SELECT i %% 6 + 1, i / 6, %d FROM generate_series(%d, %d) i ON CONFLICT DO NOTHING', pick(3), pick(600), pick(900) },
	sub { sprintf 'UPDATE own SET amount = %s WHERE id %% 7 = %d', (qw(1 1.0 2 NULL))[ rand 4 ], rand 7 },
	sub { sprintf 'DELETE FROM own WHERE (store + id) %% 5 = %d', rand 5 },
	sub { sprintf q{INSERT INTO moving VALUES (%d, %d, repeat('x', %d)) ON CONFLICT DO NOTHING}, pick(8), pick(6), pick(3) * 3000 },
	sub { sprintf 'UPDATE moving SET store = nullif(%d, 6) WHERE id <= %d', pick(6), pick(8) },
	sub { sprintf 'DELETE FROM moving WHERE id = %d', pick(8) },
	sub { sprintf q{INSERT INTO common VALUES (%d, '%d') ON CONFLICT (id) DO UPDATE SET note = excluded.note}, pick(9), pick(2) },
	sub { sprintf 'DELETE FROM common WHERE id = %d', pick(9) },
	sub { q{SELECT FROM dlt.refresh('feed')} },
	sub { sprintf 'SELECT FROM poll(%d, %d)', pick(6), pick(100) },
	sub { sprintf 'SELECT FROM poll(%d, NULL)', pick(6) });
my @rare_steps = (
	sub { 'TRUNCATE ' . (qw(own moving common))[ rand 3 ] },
	sub { sprintf 'DELETE FROM stores WHERE id = %d', pick(6) },
	sub { sprintf 'INSERT INTO stores VALUES (%d)', pick(6) },
	sub { q{SELECT FROM dlt.refresh('feed', full_refresh => true)} },
	sub { q{BEGIN; DELETE FROM own; SELECT FROM dlt.refresh('feed'); ROLLBACK} },
	sub { q{SELECT FROM dlt.add_route('feed', 'moving', shared => true, record => 'moving')} },
	sub { q{SELECT FROM dlt.add_route('feed', 'moving', store_column => 'store', record => 'moving')} });

sub take_steps
{
	my ($server, $name) = @_;
	my @steps = map { rand() < 0.1 ? $rare_steps[ rand @rare_steps ]->() : $common_steps[ rand @common_steps ]->() } 1 .. 120;

	$server->sql(join ";\n", 'SET client_min_messages = error', @steps, <<~'SQL');
		SELECT FROM dlt.refresh('feed');
		SELECT poll(id, NULL) FROM stores;
		SQL
	return $server->holds('(SELECT store, record, value FROM held WHERE value IS NOT NULL AND store IN (TABLE stores))',
		<<~'SQL', $name);
		SELECT s.id, r.record, r.value
		FROM (SELECT DISTINCT id FROM stores) s,
		     LATERAL (SELECT 'own' AS record, to_jsonb(t) AS value FROM own t WHERE store = s.id
		              UNION ALL SELECT 'common', to_jsonb(t) FROM common t
		              UNION ALL SELECT 'moving', to_jsonb(t) FROM moving t
		              WHERE store = s.id OR (SELECT store_column IS NULL FROM dlt.flows WHERE flow = 'moving')) r
		SQL
}

# A script that gives another database the stores as they are now.
sub stores_as_they_are
{
	return "TRUNCATE held; COPY held FROM STDIN;\n" . $node->sql('COPY held TO STDOUT') . "\n\\.\n";
}

for my $seed ($first_seed .. $first_seed + $rounds - 1)
{
	srand $seed;
	$node->use_new_database("seed_$seed");
	$node->sql("CREATE EXTENSION dlt; $setup");
	take_steps($node, "seed $seed, at first");
	$node->safe_psql('postgres', "CREATE DATABASE earlier_$seed TEMPLATE seed_$seed");
	take_steps($node, "seed $seed, later");

	my $stores = stores_as_they_are();
	$node->use_database("earlier_$seed");
	$node->sql($stores);
	take_steps($node, "seed $seed, back in time");
}

my $backup = Dlt::Node->new('backup');
$node->backup('base');
take_steps($node, 'after a base backup');
$backup->init_from_backup($node, 'base');
$backup->use_database($node->database);
$backup->start;
$backup->sql(stores_as_they_are());
take_steps($backup, 'which is then started on the same timeline');

$backup->restart;
is($backup->sql(q{SELECT FROM dlt.refresh('feed'); SELECT sum(poll(id, NULL)) FROM stores}), 0, 'a restart repeats nothing');

# With its numbers moved ahead, the feed takes the clock to be behind.
$backup->sql(<<~'SQL');
	INSERT INTO dlt_internal.feed_era
	SELECT dataset_id, max(last_seq) + 1e12, max(last_seq) + 1e12, '-infinity', 0, 0
	FROM dlt_internal.feed_era GROUP BY 1;
	UPDATE held SET seq = (SELECT max(last_seq) + 5000 FROM dlt_internal.feed_era), value = '{}';
	SQL
take_steps($backup, 'a clock that is behind loses nothing');

done_testing();
