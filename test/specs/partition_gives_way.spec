# A refresh makes a partition of a table that has a foreign key, while the referenced table is written.
#
# The refresh waits for the open writer.  No writer waits for the refresh, which stays open.

setup
{
    CREATE TABLE stores (id int PRIMARY KEY);
    INSERT INTO stores VALUES (1);
    CREATE TABLE sales AS SELECT 1 AS store;
    SELECT dlt.create_streaming_table('by_store', 'SELECT * FROM STREAM(sales)', partition_by => 'store',
                                      columns => 'store int REFERENCES stores');
}

teardown { DROP TABLE by_store, sales, stores; }

session writer
step begin       { BEGIN; INSERT INTO stores VALUES (2); }
step commit_late { DO 'BEGIN PERFORM pg_sleep(0.2); END'; COMMIT; }
step write_again { INSERT INTO stores VALUES (3); }

session refresher
setup         { BEGIN; }
step r_refresh { SELECT inserted FROM dlt.refresh('by_store'); }
step r_commit  { COMMIT; }

permutation begin r_refresh commit_late write_again r_commit
