/*
 * The way into a streaming table, for new rows and for replayed ones: through its expectations,
 * and then to be appended or applied by key.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "cdc/options.h"
#include "format/file/decoder.h"
#include "refresh/inlet.h"
#include "source/deletes.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/walk.h"
#include "write/target.h"

/* Defaults are filled in before the expectations, so that they see the row as it will be. */
static void
begin_append(Inlet *inlet, const Dataset *dataset, const char *flow_name, CheckMode mode,
			 Tally *tally)
{
	TupleDesc table = relation_columns(dataset->relid);
	List *names = NIL;
	Target *target;

	foreach_ptr(char, name, column_names(table))
	{
		if (!TupleDescAttr(table, column_index(table, name))->attgenerated)
			names = lappend(names, name);
	}
	target = target_create(dataset->relid, names, NIL, MATCH_IMAGE);
	inlet->desc = target->desc;
	inlet->checker = checker_begin(dataset, flow_name, inlet->desc, mode, tally);
	if (get_rel_relkind(dataset->relid) == RELKIND_PARTITIONED_TABLE)
		inlet->router = router_begin(target, tally);
	else
		inlet->writer = writer_open(dataset->relid, target->columns, tally);
}

static void
begin_apply(Inlet *inlet, const Dataset *dataset, List *flows, const char *flow_name,
			CheckMode mode, Tally *tally)
{
	const FlowPlan *own = plan_find(flows, flow_name);

	if (own == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("flow \"%s\" of %s does not exist", flow_name, dataset->name),
				errhint("Define it again, or discard its quarantined rows."));
	inlet->desc = options_source_desc(own->flow, query_result_desc(own->query));
	inlet->checker = checker_begin(dataset, flow_name, inlet->desc, mode, tally);
	inlet->applier = applier_begin(dataset, own->flow, inlet->desc, inlet->checker, tally);
}

/* flows lists all of the dataset's FlowPlans.  The caller acts as its owner. */
Inlet *
inlet_begin(const Dataset *dataset, List *flows, const char *flow_name, CheckMode mode,
			Tally *tally)
{
	Inlet *inlet = palloc0(sizeof(Inlet));

	inlet->relid = dataset->relid;
	inlet->tally = tally;
	if (dataset->kind == DATASET_KEYED)
		begin_apply(inlet, dataset, flows, flow_name, mode, tally);
	else
		begin_append(inlet, dataset, flow_name, mode, tally);
	return inlet;
}

/*
 * The row has inlet->desc.  is_delete tells of a delete or tombstone that is being appended.
 * Returns false if an expectation removed the row.  Call in a short-lived memory context.
 */
bool
inlet_put(Inlet *inlet, TupleTableSlot *row, bool is_delete)
{
	if (inlet->applier != NULL)
		return applier_put(inlet->applier, row);
	if (!checker_passes(inlet->checker, row, 1, is_delete))
		return false;
	if (inlet->router != NULL)
		router_put(inlet->router, row);
	else
		writer_insert(inlet->writer, row);
	return true;
}

static bool
is_change_without_row(TupleTableSlot *row, int column)
{
	bool is_null = true;
	Datum value = column < 0 ? (Datum) 0 : slot_getattr(row, column + 1, &is_null);

	return !is_null && DatumGetBool(value);
}

static void
put_query_row(TupleTableSlot *row, void *arg)
{
	Inlet *inlet = arg;

	inlet->tally->rows_in++;
	(void) inlet_put(inlet, projection_apply(inlet->casts, row),
					 is_change_without_row(row, inlet->delete_column));
}

/* Returns the form of a flow's query that is to be run into the sink. */
Query *
inlet_prepare_query(Inlet *inlet, const Query *query, RowSink *sink)
{
	Query *copy = copyObjectImpl(query);

	inlet->casts = projection_create(
		terms_assign_by_name(query_result_desc(query), inlet->desc, inlet->relid), inlet->desc);
	*sink = (RowSink){put_query_row, inlet};
	inlet->delete_column = -1;
	if (inlet->applier == NULL && checker_has_expectations(inlet->checker))
		inlet->delete_column = deletes_show(copy);
	return copy;
}

void
inlet_end(Inlet *inlet)
{
	if (inlet->applier != NULL)
		applier_end(inlet->applier);
	else if (inlet->router != NULL)
		router_end(inlet->router);
	else
		writer_close(inlet->writer);
	checker_end(inlet->checker);
}

/* Do the column lists of apply_changes leave out a _rescued_data that its query gives? */
bool
inlet_drops_rescued(const FlowPlan *plan)
{
	TupleDesc source = query_result_desc(plan->query);

	return column_index(source, RESCUED_COLUMN) >= 0 &&
		   column_index(options_kept_desc(plan->flow, source), RESCUED_COLUMN) < 0;
}
