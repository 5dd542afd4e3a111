/*
 * Quarantined rows as rows again: to replay them, and to test them against the condition of a
 * purge.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "flow/quarantined.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/sorter.h"
#include "util/value.h"
#include "util/walk.h"
#include "write/expressions.h"

#define ROWS_NAME "quarantine"

/* The range table index of the table in a purge's search. */
#define TABLE_INDEX 1

/* The quarantine in the shape of its table, with each entry's id in a last column. */
typedef struct QuarantineRows
{
	const Dataset *dataset;
	const Bitmapset *wanted; /* the numbers of the columns that the condition reads */
	TupleTableSlot *row;
	Tuplestorestate *rows;
	const Quarantined *entry; /* that is being read */
	int64 untested;
} QuarantineRows;

/* The sorted ids of the entries that are to go. */
typedef struct Matches
{
	Tuplesortstate *ids;
	bool has_id;
	Datum id;
} Matches;

/* The default of a column that the dataset has gained since the row was set aside. */
static Datum
default_value(Oid relid, TupleDesc desc, int index, bool *is_null)
{
	TupleDesc column = CreateTemplateTupleDesc(1);
	TupleTableSlot *result;

	TupleDescCopyEntry(column, 1, desc, index + 1);
	result = projection_apply(
		projection_create(expressions_assign_by_name(CreateTemplateTupleDesc(0), column, relid),
						  column),
		NULL);
	*is_null = result->tts_isnull[0];
	return result->tts_values[0];
}

static void
read_column(const Quarantined *entry, Oid relid, TupleTableSlot *row, int index)
{
	Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, index);
	int field = strings_position(entry->names, NameStr(column->attname));

	if (field < 0)
	{
		row->tts_values[index] =
			default_value(relid, row->tts_tupleDescriptor, index, &row->tts_isnull[index]);
		return;
	}
	row->tts_isnull[index] = list_nth(entry->values, field) == NULL;
	if (!row->tts_isnull[index])
		row->tts_values[index] =
			value_from_text(list_nth(entry->values, field), column->atttypid, column->atttypmod);
}

/* Fill a row by the names of its columns.  Those that the entry lacks get the table's defaults. */
void
quarantined_read(const Quarantined *entry, Oid relid, TupleTableSlot *row)
{
	ExecClearTuple(row);
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
		read_column(entry, relid, row, i);
	ExecStoreVirtualTuple(row);
}

static void
store_entry(void *arg)
{
	QuarantineRows *self = arg;
	TupleTableSlot *row = self->row;
	int width = row->tts_tupleDescriptor->natts - 1;

	ExecClearTuple(row);
	for (int i = 0; i < width; i++)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, i);

		row->tts_isnull[i] = true;
		if (!column->attisdropped && bms_is_member(i + 1, self->wanted))
			read_column(self->entry, self->dataset->relid, row, i);
	}
	row->tts_values[width] = Int64GetDatum(self->entry->id);
	row->tts_isnull[width] = false;
	tuplestore_puttupleslot(self->rows, ExecStoreVirtualTuple(row));
}

/* A record that made no row has none to test, nor has one whose value does not fit its column. */
static bool
visit_to_store(Quarantined *entry, void *arg)
{
	QuarantineRows *self = arg;

	self->entry = entry;
	if (entry->origin != NULL || attempt(store_entry, self) != NULL)
		self->untested++;
	return false;
}

/*
 * Quarantine has no values of generated columns, so have the condition compute them.  This also
 * spells out a whole row, column by column.
 */
static void
expand_generated(Query *search)
{
	RangeTblEntry *rte = list_nth(search->rtable, TABLE_INDEX - 1);
	Relation table = table_open(rte->relid, AccessShareLock);
	TupleDesc desc = RelationGetDescr(table);
	List *targets = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->attgenerated)
			targets =
				lappend(targets, makeTargetEntry((Expr *) build_generation_expression(table, i + 1),
												 (AttrNumber) (i + 1), NULL, false));
	}
	table_close(table, NoLock);
	search->jointree->quals =
		ReplaceVarsFromTargetList(search->jointree->quals, TABLE_INDEX, 0, rte, targets, 0,
								  REPLACEVARS_CHANGE_VARNO, TABLE_INDEX, &search->hasSubLinks);
}

/* Turn the search of the table into one of the named rows, which gives their ids. */
static void
search_named_rows(Query *search, TupleDesc desc, Tuplestorestate *rows)
{
	RangeTblEntry *rte = list_nth(search->rtable, TABLE_INDEX - 1);

	rte_change_kind(rte, RTE_NAMEDTUPLESTORE);
	rte->enrname = ROWS_NAME;
	rte->enrtuples = (double) tuplestore_tuple_count(rows);
	rte->eref->colnames = lappend(rte->eref->colnames, makeString("dlt id"));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		rte->coltypes = lappend_oid(rte->coltypes, column->atttypid);
		rte->coltypmods = lappend_int(rte->coltypmods, column->atttypmod);
		rte->colcollations = lappend_oid(rte->colcollations, column->attcollation);
	}
	search->targetList = NIL;
	(void) query_add_target(search, (Node *) column_var(desc, desc->natts - 1), false);
}

static void
add_match(TupleTableSlot *row, void *ids)
{
	bool is_null;

	tuplesort_putdatum(ids, slot_getattr(row, 1, &is_null), false);
}

static void
next_match(Matches *matches)
{
	bool is_null;

	matches->has_id = tuplesort_getdatum(matches->ids, true, false, &matches->id, &is_null, NULL);
}

/* Entries are visited in the order of their ids. */
static bool
visit_to_remove(Quarantined *entry, void *arg)
{
	Matches *matches = arg;

	if (!matches->has_id || DatumGetInt64(matches->id) != entry->id)
		return false;
	next_match(matches);
	return true;
}

/*
 * Remove the entries that a search of the dataset's table would find if they were in it, and return
 * how many.  The caller has locked the dataset and pushed a snapshot.
 */
int64
quarantined_remove(const Dataset *dataset, const Query *search, QueryEnvironment *environment,
				   int64 *untested)
{
	Query *query = copyObjectImpl(search);
	TupleDesc desc = columns_extend(relation_columns(dataset->relid), 1);
	QuarantineRows self = {dataset};
	Matches matches;
	SavedRole saved;
	int64 count;

	/* A condition on ctid or tableoid is about the rows that are stored. */
	query->targetList = NIL;
	if (bms_is_member(SYSTEM_COLUMN, query_columns_read(query, TABLE_INDEX)))
		return 0;
	expand_generated(query);
	self.wanted = query_columns_read(query, TABLE_INDEX);

	TupleDescInitEntry(desc, (AttrNumber) desc->natts, "dlt id", INT8OID, -1, 0);
	self.row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	self.rows = tuplestore_begin_heap(false, false, work_mem);
	role_enter(dataset->owner, role_current_settings(), &saved);
	(void) quarantine_visit(dataset->id, visit_to_store, &self);
	role_leave(&saved);
	*untested = self.untested;

	matches.ids = sorter_begin_int64();
	query_name_rows(environment, ROWS_NAME, self.rows, desc);
	search_named_rows(query, desc, self.rows);
	if (tuplestore_tuple_count(self.rows) > 0)
		(void) query_run(query, environment, (RowSink){add_match, matches.ids});
	tuplesort_performsort(matches.ids);
	next_match(&matches);
	count = matches.has_id ? quarantine_visit(dataset->id, visit_to_remove, &matches) : 0;

	tuplesort_end(matches.ids);
	tuplestore_end(self.rows);
	return count;
}

/* Likewise, with a warning of the records that could not be tested. */
int64
quarantined_purge(const Dataset *dataset, const Query *search)
{
	int64 untested = 0;
	int64 count = quarantined_remove(dataset, search, create_queryEnv(), &untested);

	if (untested > 0)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("could not test " INT64_FORMAT " of the quarantined records of %s", untested,
					   dataset->name),
				errdetail("They did not fit its columns, so the condition says nothing of them."),
				errhint("Look at them in dlt.quarantine, and remove any with dlt.discard."));
	return count;
}
