/*
 * What the join terms of one step's delta share: open tables, and rows in memory.
 *
 * A table is read without a query only where the executor would have nothing to add: no children,
 * no computed columns, no policy, and no right to check by column.
 */
#include "postgres.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "ivm/join/joiner.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "ivm/step/state.h"
#include "util/compat.h"
#include "util/role.h"
#include "write/expressions.h"

/* A source that was loaded for being small may prove a little larger, and that is no matter. */
#define LOADED_KEYS (MANY_ROWS / 16)

typedef struct StepRows
{
	const Step *step;
	RowSet *set;
} StepRows;

/* Begin a step's joins.  This switches to the joiner's memory context, until joiner_end(). */
Joiner *
joiner_begin(Pass *pass, const Step *step)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt join", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer_context = MemoryContextSwitchTo(context);
	Joiner *joiner = palloc(sizeof(Joiner));

	*joiner = (Joiner){pass, step, context, outer_context};
	return joiner;
}

static bool
can_scan_table(const Step *step, Relation table)
{
	Oid relid = RelationGetRelid(table);

	if (table->rd_rel->relkind != RELKIND_RELATION ||
		(table->rd_rel->relhassubclass && !step->is_only) ||
		pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
		check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		return false;
	if (step->state != NULL)
		return state_fits(step);

	foreach_node(Var, var, expr_vars((Node *) list_make2(step->targets, step->quals)))
	{
		if (var->varattno <= 0 ||
			TupleDescAttr(RelationGetDescr(table), var->varattno - 1)->attgenerated ==
				ATTRIBUTE_GENERATED_VIRTUAL)
			return false;
	}
	return true;
}

/*
 * Can we scan the index?  As in the planner, one that was built over broken HOT chains is refused
 * to old snapshots.
 */
static bool
can_scan_index(Relation index)
{
	if (!index->rd_index->indisvalid || index->rd_indam->amgettuple == NULL ||
		RelationGetIndexPredicate(index) != NIL)
		return false;
	return !index->rd_index->indcheckxmin ||
		   TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
								 TransactionXmin);
}

static void
open_table(StepTable *own)
{
	const Step *step = own->step;
	Relation table =
		table_open(step->state ? internal_relation(step->state) : step->relid, AccessShareLock);

	if (!can_scan_table(step, table))
	{
		table_close(table, NoLock);
		return;
	}
	own->table = table;
	if (step->kind == STEP_TABLE)
		own->quals = (List *) expression_planner((Expr *) step->quals);

	foreach_oid(oid, RelationGetIndexList(table))
	{
		Relation index = index_open(oid, AccessShareLock);

		if (can_scan_index(index))
			own->indexes = lappend(own->indexes, index);
		else
			index_close(index, NoLock);
	}
}

/* Open the table of a TABLE step or a step with state, with AccessShareLock, unless it is open. */
const StepTable *
joiner_table(Joiner *joiner, const Step *step)
{
	MemoryContext previous;
	StepTable *own;

	Assert(step_is_stored(step));
	foreach_ptr(StepTable, known, joiner->tables)
	{
		if (known->step == step)
			return known;
	}
	previous = MemoryContextSwitchTo(joiner->context);
	own = palloc0(sizeof(StepTable));
	own->step = step;
	open_table(own);
	joiner->tables = lappend(joiner->tables, own);
	MemoryContextSwitchTo(previous);
	return own;
}

Snapshot
joiner_snapshot(Joiner *joiner)
{
	if (joiner->snapshot == NULL)
		joiner->snapshot = snapshot_register_current();
	return joiner->snapshot;
}

/* Find a step's set in the list, or else add an empty one and return true. */
static bool
find_or_add(Joiner *joiner, List **list, const Step *step, RowSet **set)
{
	MemoryContext previous;
	StepRows *rows;

	foreach_ptr(StepRows, known, *list)
	{
		*set = known->set;
		if (known->step == step)
			return false;
	}
	previous = MemoryContextSwitchTo(joiner->context);
	rows = palloc(sizeof(StepRows));
	rows->step = step;
	rows->set = *set = row_set_create(step->desc, MATCH_IMAGE);
	*list = lappend(*list, rows);
	MemoryContextSwitchTo(previous);
	return true;
}

/* A step's delta, netted in memory; NULL if it is too large.  It must not be being read. */
const RowSet *
joiner_changes(Joiner *joiner, const Step *step)
{
	RowSet *set;

	if (find_or_add(joiner, &joiner->changes, step, &set))
		delta_read(pass_delta(joiner->pass, step), row_set_netting_sink(set));
	return set->is_full ? NULL : set;
}

/* Pass a table's rows to a sink, as its step gives them. */
static void
scan_table(Joiner *joiner, const StepTable *own, RowSink sink)
{
	const Step *step = own->step;
	TableScanDesc scan = table_beginscan(own->table, joiner_snapshot(joiner), 0, NULL);
	TupleTableSlot *stored = table_slot_create(own->table, NULL);
	ExprState *quals = ExecInitQual(own->quals, NULL);
	Projection *projection =
		projection_create(step->state ? step_vars(step, 0) : step->targets, step->desc);

	projection->context->ecxt_scantuple = stored;
	while (table_scan_getnextslot(scan, ForwardScanDirection, stored))
	{
		CHECK_FOR_INTERRUPTS();
		if (ExecQualAndReset(quals, projection->context))
			sink.put(projection_apply(projection, stored), sink.arg);
	}
	ExecDropSingleTupleTableSlot(stored);
	table_endscan(scan);
}

/* All of a step's present rows, in memory; NULL if they are too many. */
const RowSet *
joiner_load(Joiner *joiner, const Step *step)
{
	RowSet *set;

	if (!find_or_add(joiner, &joiner->loads, step, &set) || set->is_full)
		return set->is_full ? NULL : set;

	if (step_is_stored(step) && joiner_table(joiner, step)->table != NULL)
		scan_table(joiner, joiner_table(joiner, step), row_set_listing_sink(set));
	else
		pass_run_lookup(joiner->pass, joiner->step, LOADED_KEYS,
						&(Statement){sql_for_step(step), step->desc, row_set_listing_sink(set)});
	return set->is_full ? NULL : set;
}

void
joiner_end(Joiner *joiner)
{
	foreach_ptr(StepTable, own, joiner->tables)
	{
		foreach_ptr(RelationData, index, own->indexes)
			index_close(index, NoLock);
		if (own->table != NULL)
			table_close(own->table, NoLock);
	}
	if (joiner->snapshot != NULL)
		UnregisterSnapshot(joiner->snapshot);
	MemoryContextSwitchTo(joiner->outer_context);
	MemoryContextDelete(joiner->context);
}
