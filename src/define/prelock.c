/*
 * Locking a source together with the datasets that retyping its column is likely to alter.
 *
 * A migration that held the source while it waited for a dataset would keep the application's
 * writers waiting behind a report, and would deadlock with a transaction that reads the dataset and
 * then writes.  So it waits for one lock at a time, and holds none of the others meanwhile, as
 * std::lock does in C++.  Nothing rests on this: whatever is missed here is locked when it is
 * needed.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "catalog/flow.h"
#include "define/prelock.h"
#include "pipeline/gate.h"
#include "pipeline/graph.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/system.h"

/* Tables that are never free at one moment are then locked one after the other. */
#define MAX_ROUNDS 20

/* The numbers of a relation's columns that have this type.  This locks nothing. */
static List *
columns_of_type(Oid relid, Oid type, int32 typmod)
{
	List *numbers = NIL;

	foreach_ptr(FormData_pg_attribute, column,
				system_rows(AttributeRelationId, AttributeRelidNumIndexId,
							Anum_pg_attribute_attrelid, relid))
	{
		if (column->attnum > 0 && column->atttypid == type && column->atttypmod == typmod)
			numbers = lappend_int(numbers, column->attnum);
	}
	return numbers;
}

/* Add the datasets and plain views that have the column's type, and may have it from there. */
static List *
add_heirs(List *relids, Oid relid, AttrNumber number)
{
	Oid type;
	int32 typmod;
	Oid collation;

	check_stack_depth();
	get_atttypetypmodcoll(relid, number, &type, &typmod, &collation);
	foreach_oid(view, definition_users(relid, number))
	{
		const Flow *flow = flow_by_view(view);
		const Dataset *dataset = flow != NULL ? dataset_by_id(flow->dataset_id) : NULL;
		Oid heir = dataset != NULL ? dataset->relid : view;

		if (get_rel_namespace(heir) == internal_schema() || list_member_oid(relids, heir))
			continue;
		foreach_int(own, columns_of_type(heir, type, typmod))
			relids = add_heirs(list_append_unique_oid(relids, heir), heir, (AttrNumber) own);
	}
	return relids;
}

static List *
add_tag(List *tags, LOCKTAG tag)
{
	LOCKTAG *copy = palloc(sizeof(LOCKTAG));

	*copy = tag;
	return lappend(tags, copy);
}

/* Wait for the first lock, and take the others if all are free.  Else return one that is not. */
static LOCKTAG *
try_round(List *tags)
{
	foreach_ptr(LOCKTAG, tag, tags)
	{
		int held = foreach_current_index(tag);

		if (LockAcquire(tag, AccessExclusiveLock, false, held > 0) != LOCKACQUIRE_NOT_AVAIL)
			continue;
		while (held > 0)
			(void) LockRelease(list_nth(tags, --held), AccessExclusiveLock, false);
		return tag;
	}
	AcceptInvalidationMessages();
	return NULL;
}

/* Call at the start of a user's command, before anything has locked its table. */
void
prelock_for_retyping(const AlterTableStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
	List *relids = list_make1_oid(relid);
	List *tags = NIL;
	List *below;
	LOCKTAG tag;

	/* The command has yet to check rights, and a stranger must lock nothing. */
	if (!OidIsValid(relid) || !relation_is_owned(relid) || dataset_by_relid(relid) != NULL)
		return;
	foreach_node(AlterTableCmd, command, statement->cmds)
	{
		if (command->subtype == AT_AlterColumnType && get_attnum(relid, command->name) > 0)
			relids = add_heirs(relids, relid, get_attnum(relid, command->name));
	}
	below = list_length(relids) > 1 ? graph_downstream(list_make1_oid(relid)) : NIL;
	if (below == NIL)
		return;
	foreach_oid(table, relids)
	{
		SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
		tags = add_tag(tags, tag);
	}

	/* A refresh that had passed a gate could be waiting for one of those tables. */
	foreach_ptr(Dataset, dataset, below)
		tags = add_tag(tags, gate_tag(dataset->relid));
	for (int round = 0; round < MAX_ROUNDS; round++)
	{
		LOCKTAG *busy = try_round(tags);

		if (busy == NULL)
			break;
		tags = lcons(busy, list_delete_ptr(tags, busy));
	}
}
