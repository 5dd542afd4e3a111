# Stores that follow a feed from random points end with what the plain query gives them.
use strict;
use warnings;

use Dlt::Node;
use Test::More;

my $first_seed = $ENV{DLT_SEED} // 1;
my $rounds = $ENV{DLT_ROUNDS} // 4;
my $node = Dlt::Node->launch('feeds', "work_mem = '64kB'");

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
	CREATE FUNCTION poll(store int, most int) RETURNS bigint LANGUAGE plpgsql AS $$
	DECLARE
	    entry record;
	    taken bigint := 0;
	BEGIN
	    FOR entry IN SELECT * FROM dlt.read_feed('feed', $1::text,
	            (SELECT coalesce(max(seq), 0) FROM held h WHERE h.store = $1), most) LOOP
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

for my $seed ($first_seed .. $first_seed + $rounds - 1)
{
	srand $seed;
	$node->use_new_database("seed_$seed");
	$node->sql("CREATE EXTENSION dlt; $setup");
	for my $check (1 .. 3)
	{
		my @steps = map { rand() < 0.1 ? $rare_steps[ rand @rare_steps ]->() : $common_steps[ rand @common_steps ]->() } 1 .. 120;

		$node->sql(join ";\n", 'SET client_min_messages = error', @steps, <<~'SQL');
			SELECT FROM dlt.refresh('feed');
			SELECT poll(id, NULL) FROM stores;
			SQL
		$node->holds('(SELECT store, record, value FROM held WHERE value IS NOT NULL AND store IN (TABLE stores))',
			<<~'SQL', "seed $seed, check $check");
			SELECT s.id, r.record, r.value
			FROM (SELECT DISTINCT id FROM stores) s,
			     LATERAL (SELECT 'own' AS record, to_jsonb(t) AS value FROM own t WHERE store = s.id
			              UNION ALL SELECT 'common', to_jsonb(t) FROM common t
			              UNION ALL SELECT 'moving', to_jsonb(t) FROM moving t
			              WHERE store = s.id OR (SELECT store_column IS NULL FROM dlt.flows WHERE flow = 'moving')) r
			SQL
	}
}

done_testing();
