/*
 * What a source's unique indexes promise.  The caller has the table and its members locked.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/member.h"
#include "source/unique.h"
#include "util/compat.h"
#include "util/relation.h"

/* Copies of the pg_index rows of a table's valid unique indexes. */
static List *
unique_indexes(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	List *indexes = NIL;

	foreach_oid(index, RelationGetIndexList(table))
	{
		HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));

		if (HeapTupleIsValid(tuple) && ((Form_pg_index) GETSTRUCT(tuple))->indisunique &&
			((Form_pg_index) GETSTRUCT(tuple))->indisvalid)
			indexes = lappend(indexes, tuple);
	}
	table_close(table, NoLock);
	return indexes;
}

/* Has the table a unique constraint that a transaction may break for a while? */
bool
unique_is_deferrable(Oid relid)
{
	foreach_ptr(HeapTupleData, index, unique_indexes(relid))
	{
		if (!((Form_pg_index) GETSTRUCT(index))->indimmediate)
			return true;
	}
	return false;
}

/* The positions, from 0, of the columns that a table's unique indexes read. */
List *
unique_columns(Oid relid)
{
	Bitmapset *read = NULL;
	List *columns = NIL;

	foreach_ptr(HeapTupleData, tuple, unique_indexes(relid))
	{
		Form_pg_index form = (Form_pg_index) GETSTRUCT(tuple);
		Relation index = index_open(form->indexrelid, AccessShareLock);

		for (int i = 0; i < form->indnkeyatts; i++)
			read =
				bms_add_member(read, form->indkey.values[i] - FirstLowInvalidHeapAttributeNumber);
		pull_varattnos((Node *) RelationGetIndexExpressions(index), 1, &read);
		pull_varattnos((Node *) RelationGetIndexPredicate(index), 1, &read);
		index_close(index, AccessShareLock);
	}
	for (int member = -1; (member = bms_next_member(read, member)) >= 0;)
	{
		int number = member + FirstLowInvalidHeapAttributeNumber;

		if (number > 0)
			columns = lappend_int(columns, number - 1);
	}
	return columns;
}

/*
 * Does an index keep any two rows from having the same values in the columns of these numbers? With
 * counts_nulls, two rows must not agree by having nulls either.
 */
bool
unique_by_columns(Oid relid, const Bitmapset *columns, bool counts_nulls)
{
	TupleDesc table = relation_columns(relid);

	/* An index says nothing of the rows of children by inheritance. */
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE && list_length(member_list(relid)) > 1)
		return false;
	foreach_ptr(HeapTupleData, index, unique_indexes(relid))
	{
		Form_pg_index form = (Form_pg_index) GETSTRUCT(index);
		bool is_covered = heap_attisnull(index, Anum_pg_index_indpred, NULL);

		for (int i = 0; i < form->indnkeyatts; i++)
			is_covered &= bms_is_member(form->indkey.values[i], columns) &&
						  (!counts_nulls || form->indnullsnotdistinct ||
						   TupleDescAttr(table, form->indkey.values[i] - 1)->attnotnull);
		if (is_covered)
			return true;
	}
	return false;
}
