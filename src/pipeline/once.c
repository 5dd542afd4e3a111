/*
 * Flows that run once, and whether they could run again.
 *
 * Nothing captures what such a flow reads, and it is often a backfill whose source is emptied
 * afterwards.  So we keep a sorted list of its rows' hashes, and before its table is emptied we
 * check that the query still gives them all.  It may give more.
 *
 * Callers act as the dataset's owner, and have pushed a snapshot.
 */
#include "postgres.h"

#include "access/transam.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/once_rows.h"
#include "pipeline/once.h"
#include "util/compat.h"
#include "util/deparse.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/row.h"
#include "util/sorter.h"
#include "util/walk.h"

#define HASHES_PER_PART 32768

typedef struct Hasher
{
	RowKey *key;
	Tuplesortstate *hashes;
	RowSink sink;
} Hasher;

typedef struct Comparison
{
	const Query *query;
	const OnceRowsPart *first;
	bool has_all;
} Comparison;

static void
hash_row(TupleTableSlot *row, void *arg)
{
	Hasher *hasher = arg;

	slot_getallattrs(row);
	tuplesort_putdatum(hasher->hashes,
					   UInt64GetDatum(row_key_hash(hasher->key, row->tts_values, row->tts_isnull)),
					   false);
	hasher->sink.put(row, hasher->sink.arg);
}

/* Run the query into the sink, and return the sorted hashes of those of its columns. */
static Tuplesortstate *
run_and_hash(const Query *query, List *columns, RowSink sink)
{
	TupleDesc desc = query_result_desc(query);
	List *positions = NIL;
	Hasher hasher;

	foreach_ptr(char, name, columns)
		positions = lappend_int(positions, column_index(desc, name));
	hasher = (Hasher){row_key_create(desc, positions, MATCH_IMAGE), sorter_begin_int64(), sink};
	(void) query_run(query, NULL, (RowSink){hash_row, &hasher});
	tuplesort_performsort(hasher.hashes);
	return hasher.hashes;
}

static bool
next_hash(Tuplesortstate *hashes, int64 *hash)
{
	Datum value;
	bool is_null;

	if (!tuplesort_getdatum(hashes, true, false, &value, &is_null, NULL))
		return false;
	*hash = DatumGetInt64(value);
	return true;
}

/* Name the outputs worth hashing.  One such as now() would differ in any second run. */
static List *
repeatable_columns(const Query *query)
{
	List *names = NIL;

	foreach_node(TargetEntry, target, query_outputs(query))
	{
		if (!contain_mutable_functions((Node *) target->expr) ||
			(contain_var_clause((Node *) target->expr) &&
			 !contain_volatile_functions((Node *) target->expr)))
			names = lappend(names, target->resname);
	}
	return names;
}

/* Name the types of the columns, or give '' for one that might be renamed or dropped. */
static List *
list_types(TupleDesc desc, List *columns)
{
	List *types = NIL;

	foreach_ptr(char, name, columns)
	{
		Form_pg_attribute column = TupleDescAttr(desc, column_index(desc, name));

		types =
			lappend(types, column->atttypid < FirstGenbkiObjectId ?
							   column_type_sql(column->atttypid, column->atttypmod, InvalidOid) :
							   pstrdup(""));
	}
	return types;
}

/* The query, with each column that has been widened since it was hashed cast back to what it was.
 */
static const Query *
with_hashed_types(const Query *query, const OnceRowsPart *part)
{
	List *present = list_types(query_result_desc(query), part->columns);
	List *outputs = NIL;

	if (strings_equal(present, part->types))
		return query;
	foreach_ptr(char, name, part->columns)
	{
		const char *type = list_nth(part->types, foreach_current_index(name));
		const char *column = quote_identifier(name);

		outputs =
			lappend(outputs, *type ? psprintf("CAST(%s AS %s)", column, type) : pstrdup(column));
	}
	return query_parse(psprintf("SELECT %s FROM (%s) rows", strings_join(outputs, ", "),
								query_to_sql(copyObjectImpl(query))),
					   NULL);
}

/* Run the plan's query, as prepared for the sink, and store the hashes of its rows. */
void
once_run(const FlowPlan *plan, const Query *query, RowSink sink)
{
	OnceRowsPart part = {plan->flow->id, 0, repeatable_columns(plan->query)};
	Tuplesortstate *hashes = run_and_hash(query, part.columns, sink);
	MemoryContext part_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt once rows", ALLOCSET_DEFAULT_SIZES);

	once_rows_forget(part.flow_id);
	part.types = list_types(query_result_desc(query), part.columns);
	part.hashes = palloc(sizeof(int64) * HASHES_PER_PART);
	do
	{
		MemoryContext previous;

		part.count = 0;
		while (part.count < HASHES_PER_PART && next_hash(hashes, &part.hashes[part.count]))
			part.count++;
		previous = MemoryContextSwitchTo(part_context);
		once_rows_add(&part);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(part_context);
		part.number++;
	} while (part.count == HASHES_PER_PART);

	MemoryContextDelete(part_context);
	tuplesort_end(hashes);
}

/* Merge the stored hashes with the present ones, and return whether all of the former are there. */
static bool
has_all_hashes(int32 flow_id, Tuplesortstate *present)
{
	MemoryContext part_context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt once rows", ALLOCSET_DEFAULT_SIZES);
	bool has_all = true;

	for (int32 number = 0; has_all; number++)
	{
		MemoryContext previous = MemoryContextSwitchTo(part_context);
		const OnceRowsPart *part = once_rows_get(flow_id, number);

		MemoryContextSwitchTo(previous);
		if (part == NULL)
			break;
		for (int i = 0; has_all && i < part->count; i++)
		{
			int64 hash = 0;

			do
				has_all = next_hash(present, &hash);
			while (has_all && hash < part->hashes[i]);
			has_all &= hash == part->hashes[i];
		}
		MemoryContextReset(part_context);
	}
	MemoryContextDelete(part_context);
	return has_all;
}

static void
compare_hashes(void *arg)
{
	Comparison *self = arg;
	Tuplesortstate *present = run_and_hash(with_hashed_types(self->query, self->first),
										   self->first->columns, sink_to_nowhere());

	self->has_all = has_all_hashes(self->first->flow_id, present);
	tuplesort_end(present);
}

/* Why a second run would not give all the rows of the first, as a sentence; or NULL. */
char *
once_find_loss(const FlowPlan *plan)
{
	const Flow *flow = plan->flow;
	const OnceRowsPart *first;
	Comparison comparison;

	if (flow->kind != FLOW_ONCE || !flow->done)
		return NULL;
	if ((first = once_rows_get(flow->id, 0)) == NULL)
		return psprintf("There is no record of the rows that flow \"%s\" gave.", flow->name);
	foreach_ptr(char, name, first->columns)
	{
		if (column_index(query_result_desc(plan->query), name) < 0)
			return psprintf("Flow \"%s\" no longer gives column \"%s\".", flow->name, name);
	}

	/* A value that no longer fits its old type leaves the question open, which counts as a loss. */
	comparison = (Comparison){plan->query, first};
	(void) attempt_unless_interrupted(compare_hashes, &comparison);
	return comparison.has_all ?
			   NULL :
			   psprintf("Flow \"%s\" no longer gives all the rows that it gave.", flow->name);
}
