/*
 * The order of a seed's events among those of its target's live flows.
 *
 * A "seed" is a flow of apply_changes that runs once.  Its rows are events like any others, except
 * that they lose ties.  So the outcome is the same whether it runs before the live flows or after.
 *
 * A live flow without sequence_by numbers its events itself.  A seed must then stay below all that
 * the flow has yet to give, or those events would be dropped as late.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "cdc/ledger.h"
#include "cdc/seed.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/value.h"

/* The sequence of a seed without sequence_by, in a target that stores its sequence as this type. */
Node *
seed_first_sequence(Oid type)
{
	if (type == INT8OID)
		return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(-1), false,
								  true);
	return (Node *) makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(TimestampTz),
							  TimestampTzGetDatum(DT_NOBEGIN), false, true);
}

LiveOrder
seed_live_order(const Layout *layout)
{
	Oid type = TupleDescAttr(layout->desc, layout->width)->atttypid;

	foreach_ptr(Flow, flow, flow_list(layout->dataset->id))
	{
		if (flow->kind != FLOW_APPLY_CHANGES || flow->sequence_by != NULL)
			continue;
		if (type == TIMESTAMPTZOID)
			return LIVE_BY_TIME;
		if (type == INT8OID)
			return LIVE_BY_POSITION;
	}
	return LIVE_BY_SEQUENCE;
}

/* Refuse the sequence of a seed's event if it would hide later events of a live flow. */
void
seed_check_sequence(const Layout *layout, LiveOrder order, const Datum *sequence)
{
	const char *name = layout->dataset->name;

	if (order == LIVE_BY_TIME && DatumGetTimestampTz(*sequence) > GetCurrentTimestamp())
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the seed of %s has a sequence in the future", name),
				errdetail("Its table's changes before %s would be dropped as late.",
						  value_to_text(*sequence, TIMESTAMPTZOID)),
				errhint("Correct the row, or leave out the seed's sequence_by."));
	if (order == LIVE_BY_POSITION && DatumGetInt64(*sequence) > 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the seed of %s has a sequence above 0", name),
				errdetail("Messages with a position below " INT64_FORMAT
						  " would be dropped as late.",
						  DatumGetInt64(*sequence)),
				errhint("Subtract a constant in the seed's sequence_by, or leave that out."));
}

static bool
has_positive(Oid relid, const char *column)
{
	SavedRole saved;
	uint64 count;

	role_enter(relation_owner(relid), NIL, &saved);
	count = query_run_sql(psprintf("SELECT FROM %s WHERE %s > 0 LIMIT 1", relation_name(relid),
								   quote_identifier(column)),
						  NULL, sink_to_nowhere());
	role_leave(&saved);
	return count > 0;
}

/* Has a target whose sequence is one bigint had any event that LIVE_BY_POSITION would refuse? */
bool
seed_has_positive_sequence(const Dataset *dataset)
{
	const Layout *layout = layout_create(dataset);
	List *columns = dataset->has_history ? list_make1(START_COLUMN) : dataset->sequence_columns;

	return has_positive(ledger_target(layout)->relid, "sequence_1") ||
		   has_positive(ledger_cutoffs_target(layout)->relid, "sequence_1") ||
		   (columns != NIL && has_positive(dataset->relid, linitial(columns)));
}
