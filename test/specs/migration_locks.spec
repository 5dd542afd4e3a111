# A migration of several tables never deadlocks with a refresh, a plan of a widening waits for
# nobody, and a stream does not resume over writes that a late handover has missed.

setup
{
	CREATE TABLE a (id int, n int);
	CREATE TABLE b (id int, n int);
	INSERT INTO a VALUES (1, 1);
	INSERT INTO b VALUES (1, 1);
	SELECT dlt.create_materialized_view('joined', 'SELECT a.n + b.n AS n FROM a JOIN b USING (id)'),
	       dlt.create_streaming_table('copied', 'SELECT * FROM STREAM(b)', partition_by => 'id'),
	       dlt.create_materialized_view('below', 'SELECT a.n + c.n AS n FROM a JOIN copied c USING (id)');
	CREATE POLICY positive ON copied USING (n > 0);
}
setup { SELECT count(*) FROM dlt.refresh(); }

teardown
{
	SET client_min_messages = error;
	DROP TABLE IF EXISTS below, joined, copied, a, b, b_old;
}

session migration
step begin { BEGIN; }
step retype_a { ALTER TABLE a ALTER n TYPE bigint; }
step retype_b { ALTER TABLE b ALTER n TYPE bigint; }
step commit { COMMIT; }
step plan { SELECT action FROM dlt.deploy('CREATE STREAMING TABLE copied PARTITIONED BY (id) AS SELECT id, n::bigint FROM STREAM(b)', schema => 'public', dry_run => true); }
step swap { CREATE TABLE b_new AS TABLE b; ALTER TABLE b RENAME TO b_old; ALTER TABLE b_new RENAME TO b; }
step write { INSERT INTO b VALUES (1, 2); }

session refresher
setup { SET client_min_messages = error; }
step joined { SELECT count(*) FROM dlt.refresh('joined'); }
step below { SELECT count(*) FROM dlt.refresh('below', upstream => false); }
step read { BEGIN; SELECT count(*) FROM copied; }
step hold { BEGIN; SELECT dlt.purge('copied', 'false'); }
step release { COMMIT; }
step copied { SELECT count(*) FROM dlt.refresh('copied'); }
step resume { SELECT dlt.resume_stream('copied'); }

permutation begin retype_b joined retype_a commit
permutation begin retype_a joined retype_b commit
permutation begin retype_b below retype_a commit
permutation read plan release
permutation hold swap(*) write release copied resume
