/*
 * The internal tables of a streaming table of totals.
 *
 * The state has a row for each group.  A measure with DISTINCT also has a table of the values that
 * each group has had.  Where a function takes a measure, NULL stands for the state.
 *
 * The tables belong to the extension's owner, as a ledger does, so the dataset's owner cannot
 * change them.  Only a definition makes them: a refresh that finds one amiss fails.
 */
#include "postgres.h"

#include "totals/tables.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "write/writer.h"

char *
tables_name(const Dataset *dataset, const char *measure)
{
	if (measure == NULL)
		return psprintf("totals_%d", dataset->id);
	return psprintf("totals_%d_%s", dataset->id, measure);
}

/* The OIDs of those that exist. */
List *
tables_list(const Dataset *dataset)
{
	List *relids = NIL;

	if (dataset->kind != DATASET_TOTALS)
		return NIL;
	foreach_ptr(char, measure, lcons(NULL, list_copy(dataset->totals_names)))
	{
		Oid relid = internal_relation(tables_name(dataset, measure));

		if (OidIsValid(relid))
			relids = list_append_unique_oid(relids, relid);
	}
	return relids;
}

/* The columns that the plan needs in one of the tables. */
TupleDesc
tables_columns(const Totals *totals, const Measure *measure)
{
	const Step *step = totals->step;
	int count = measure ? step->key_count : step->desc->natts;
	TupleDesc desc = CreateTemplateTupleDesc(count + (measure != NULL));

	for (int i = 0; i < count; i++)
		column_copy(desc, i, list_nth(totals->names, i), TupleDescAttr(step->desc, i));
	if (measure != NULL)
		column_copy(desc, count, VALUE_NAME,
					TupleDescAttr(((Step *) linitial(step->inputs))->desc, measure->value));
	return desc;
}

/* Raise the error for state that a refresh cannot go on from.  The reason is a clause. */
void
tables_refuse(const Dataset *dataset, const char *why)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot keep the totals of %s: %s", dataset->name, why),
			errhint("Undo that change.  Or copy the totals elsewhere, and call dlt.reset."));
}

/* One of the tables, with those columns.  The state's key is the group, and another's its row. */
Target *
tables_target(const Dataset *dataset, const Totals *totals, const Measure *measure)
{
	const char *name = tables_name(dataset, measure ? measure->name : NULL);
	TupleDesc desc = tables_columns(totals, measure);
	Oid relid = internal_relation(name);
	TupleDesc stored;
	Target *target;

	if (!OidIsValid(relid))
		tables_refuse(dataset, psprintf("table %s.%s is missing", INTERNAL_SCHEMA, name));
	stored = relation_columns(relid);
	foreach_ptr(char, column, column_names(desc))
	{
		int index = column_index(stored, column);

		if (index < 0 || TupleDescAttr(stored, index)->atttypid !=
							 TupleDescAttr(desc, foreach_current_index(column))->atttypid)
			tables_refuse(dataset, psprintf("table %s.%s was altered", INTERNAL_SCHEMA, name));
	}
	target = target_create(relid, column_names(desc),
						   row_first_columns(measure ? desc->natts : totals->step->key_count),
						   MATCH_VALUE);
	target->is_state = true;
	return target;
}

/* Delete all rows, under the active snapshot.  The caller saves the dataset. */
void
tables_empty(Dataset *dataset)
{
	if (dataset->kind != DATASET_TOTALS)
		return;
	foreach_oid(relid, tables_list(dataset))
		table_delete_all(relid, true, NULL);
	dataset->totals_unfilled = NIL;
	dataset->signature = NULL;
}

/* Drop the tables, so that define_settle() makes new ones.  The caller saves the dataset. */
void
tables_drop(Dataset *dataset)
{
	foreach_oid(relid, tables_list(dataset))
		relation_drop(relid);
	dataset->totals_names = dataset->totals_terms = dataset->totals_unfilled = NIL;
}
