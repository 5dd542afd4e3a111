# A swap and a refresh never deadlock, and a swap waits for no dataset.

setup
{
	CREATE TABLE items (id int PRIMARY KEY, price int);
	INSERT INTO items VALUES (1, 10);
	CREATE TABLE items_new AS SELECT 2 AS id, 20 AS price;
	SELECT dlt.create_materialized_view('total', 'SELECT sum(price) FROM items'),
	       dlt.apply_changes('mirror', 'CHANGES(items)', ARRAY['id']);
}
setup { SELECT count(*) FROM dlt.refresh(); }

teardown
{
	SET client_min_messages = error;
	DROP TABLE IF EXISTS total, mirror, items, items_old, items_new;
}

session loader
step lock { BEGIN; LOCK items; }
step swap { ALTER TABLE items RENAME TO items_old; ALTER TABLE items_new RENAME TO items; }
step reload { SET LOCAL client_min_messages = error; DROP TABLE items CASCADE; ALTER TABLE items_new RENAME TO items; }
step commit { COMMIT; }
step done { }

session refresher
step refresh { SELECT count(*) FROM dlt.refresh(); }
step show { SELECT * FROM total, mirror; }

session owner
step hold { BEGIN; SELECT dlt.purge('mirror', 'false'); }
step release { COMMIT; }

# A refresh that waits for the old table goes on with the new one.
permutation lock refresh swap commit show
permutation lock refresh reload commit show

# The swap leaves a busy dataset to the next refresh.
permutation hold lock swap commit(*) done release refresh show
