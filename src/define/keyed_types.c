/*
 * Keeping the types of a target's sequence and internal tables in step with its columns and flows.
 *
 * Stored sequences are compared with those of later events, so their type may only widen.  Callers
 * hold the dataset's lock, and act as its owner.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "cdc/ledger.h"
#include "define/alter.h"
#include "define/keyed.h"
#include "define/keyed_types.h"
#include "define/retype.h"
#include "define/widen.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/role.h"

static void
set_type(TupleDesc sequence, int part, Oid type, int32 typmod)
{
	Oid collation = TupleDescAttr(sequence, part)->attcollation;

	TupleDescInitEntry(sequence, (AttrNumber) (part + 1), NULL, type, typmod, 0);
	TupleDescInitEntryCollation(sequence, (AttrNumber) (part + 1), collation);
}

static void
widen_to_flow(TupleDesc sequence, const Flow *flow)
{
	foreach_ptr(Node, term, keyed_sequence_of(flow))
	{
		int part = foreach_current_index(term);

		if (part < sequence->natts && flow->terms != NULL &&
			keyed_term_widens(term, TupleDescAttr(sequence, part)))
			set_type(sequence, part, getBaseType(exprType(term)), -1);
	}
}

/* The rows of a history have the first part of the sequence in their period. */
static void
follow_period(Migration *migration, const Dataset *dataset, TupleDesc sequence)
{
	Column *start = column_of_relation(dataset->relid, START_COLUMN);
	Column *part = column_from_attribute(TupleDescAttr(sequence, 0));
	int32 typmod = start->typmod;
	Oid type = getBaseTypeAndTypmod(start->type, &typmod);

	if (type_widens(part->type, part->typmod, type, typmod))
		set_type(sequence, 0, type, typmod);
	else
		alter_dataset(
			migration, dataset,
			list_make2(column_make(START_COLUMN, part->type, part->typmod, part->collation),
					   column_make(END_COLUMN, part->type, part->typmod, part->collation)),
			NIL);
}

static void
check_sequence(const Dataset *dataset, TupleDesc sequence, List *flows)
{
	TupleDesc stored = ledger_sequence_desc(dataset);
	bool fits = true;

	for (int i = 0; i < stored->natts; i++)
		fits &= column_widens(column_from_attribute(TupleDescAttr(stored, i)),
							  column_from_attribute(TupleDescAttr(sequence, i)));
	foreach_ptr(Flow, flow, flows)
	{
		foreach_ptr(Node, term, keyed_sequence_of(flow))
			fits = fits && foreach_current_index(term) < sequence->natts &&
				   keyed_term_fits(term,
								   TupleDescAttr(sequence, foreach_current_index(term))->atttypid,
								   flow->terms == NULL);
	}
	if (!fits)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the new type of the sequence of %s cannot be compared with the stored one",
					   dataset->name),
				errhint("Cast it in sequence_by, or widen the column that holds it."));
}

static void
retype_internal_table(const Dataset *dataset, Oid relid, TupleDesc wanted)
{
	List *columns = NIL;

	foreach_ptr(char, name, column_names(relation_columns(relid)))
	{
		Column *column = column_of_desc(wanted, name);

		if (column == NULL || column_same_type(column, column_of_relation(relid, name)))
			continue;
		if (!retype_keeps_values(relid, column))
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("not all values in the earlier events of %s would be kept as %s",
						   dataset->name, format_type_with_typemod(column->type, column->typmod)));
		columns = lappend(columns, column);
	}
	if (columns != NIL)
		retype_columns(relid, columns, NIL);
}

/* Call when the target's table has its new types, and its flows are stored. */
void
keyed_types_follow(Migration *migration, const Dataset *dataset)
{
	List *flows = NIL;
	TupleDesc sequence;
	TupleDesc wanted;
	SavedRole saved;

	if (!ledger_is_started(dataset))
		return;
	sequence = CreateTupleDescCopy(ledger_sequence_desc(dataset));
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		/* A seed without sequence_by goes first, whatever the type. */
		if (flow->stalled != NULL || (flow->kind == FLOW_ONCE && flow->sequence_by == NULL))
			continue;
		flows = lappend(flows, flow);
		widen_to_flow(sequence, flow);
	}
	foreach_ptr(char, name, dataset->sequence_columns)
		set_type(sequence, foreach_current_index(name),
				 getBaseType(column_of_relation(dataset->relid, name)->type), -1);
	if (dataset->has_history)
		follow_period(migration, dataset, sequence);
	check_sequence(dataset, sequence, flows);

	wanted = ledger_column_types(dataset, sequence);
	role_enter_internal(&saved);
	foreach_ptr(char, name, ledger_table_names(dataset))
	{
		if (OidIsValid(internal_relation(name)))
			retype_internal_table(dataset, internal_relation(name), wanted);
	}
	role_leave(&saved);
}
