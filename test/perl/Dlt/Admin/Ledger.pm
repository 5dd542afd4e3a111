# The record that the models are worked out from, kept in plain tables that dlt knows nothing of.
#
# Whoever changes a source adds entries in the same transaction.  So the ledger agrees with the
# sources in any snapshot, and in any dump.
package Dlt::Admin::Ledger;

use strict;
use warnings;

sub schema
{
	return <<~'SQL';
		CREATE SCHEMA ledger;
		CREATE TABLE ledger.entries (source text, change text, id int, grp int, amount int, note text, seq bigserial);

		-- What each source should hold.
		CREATE TABLE ledger.rows (source text, id int, grp int, amount int, note text);

		-- Which streaming table reads which source, and the entries that it should have been given.
		CREATE TABLE ledger.flows (target text, source text, bonus int DEFAULT 0, PRIMARY KEY (target, source));
		CREATE TABLE ledger.taken (target text, change text, id int, grp int, amount int, note text, seq bigint, source text);

		-- Move the entries into "rows" and "taken".  The caller keeps one snapshot, or the writers still.
		CREATE PROCEDURE ledger.post() LANGUAGE sql AS $$
		    INSERT INTO ledger.taken
		    SELECT target, change, id, grp, amount + bonus, note, seq, source FROM ledger.entries JOIN ledger.flows USING (source);

		    DELETE FROM ledger.rows r USING ledger.entries e WHERE e.source = r.source AND (e.id = r.id OR e.change = 'truncate');
		    INSERT INTO ledger.rows
		    SELECT source, id, grp, amount, note
		    FROM (SELECT DISTINCT ON (source, id) * FROM ledger.entries ORDER BY source, id, seq DESC) e
		    WHERE change IN ('insert', 'update')
		      AND seq > ALL (SELECT seq FROM ledger.entries t WHERE t.source = e.source AND t.change = 'truncate');
		    DELETE FROM ledger.entries;
		$$;

		-- Have a table start over from what its sources hold, as of the last posting.
		CREATE PROCEDURE ledger.restart(name text) LANGUAGE sql AS $$
		    DELETE FROM ledger.taken WHERE target = name;
		    INSERT INTO ledger.taken
		    SELECT target, 'insert', id, grp, amount + bonus, note, 0, source
		    FROM ledger.rows JOIN ledger.flows USING (source) WHERE target = name;
		$$;

		GRANT USAGE ON SCHEMA ledger TO application;
		GRANT INSERT ON ledger.entries TO application;
		GRANT USAGE ON ledger.entries_seq_seq TO application;
		SQL
}

# A statement that enters the same change for each row of a FROM item.
sub enter
{
	my ($source, $change, $rows) = @_;

	return "INSERT INTO ledger.entries SELECT '$source', '$change', id, grp, amount, note FROM $rows";
}

# The rest are queries for the models.
sub rows
{
	my ($source) = @_;

	return "SELECT id, grp, amount, note FROM ledger.rows WHERE source = '$source'";
}

sub arrivals
{
	my ($target) = @_;

	return "SELECT id, grp, amount, note FROM ledger.taken WHERE target = '$target' AND change = 'insert'";
}

# Each change, numbered among those of its key.
sub changes
{
	my ($target) = @_;

	return "SELECT id, amount, note, change, row_number() OVER (PARTITION BY id ORDER BY seq) FROM ledger.taken WHERE target = '$target'";
}

# Each version, numbered among those of its key, and whether it is current.  Every write has a note
# of its own, so each starts a version.
sub versions
{
	my ($target) = @_;

	return <<~"SQL";
		SELECT id, amount, note, row_number() OVER (PARTITION BY id ORDER BY seq), seq = last_of_key AND seq > last_truncate
		FROM (SELECT *, max(seq) OVER (PARTITION BY id) AS last_of_key,
		             coalesce(max(seq) FILTER (WHERE change = 'truncate') OVER (), -1) AS last_truncate
		      FROM ledger.taken WHERE target = '$target') t
		WHERE change IN ('insert', 'update')
		SQL
}

1;
