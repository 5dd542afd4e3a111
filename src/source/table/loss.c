/*
 * Whether tables still hold all that a dataset has read from them.
 *
 * These functions return what a full refresh would lose, as a sentence, or NULL.
 */
#include "postgres.h"

#include "parser/parser.h"

#include "cdc/versions.h"
#include "pipeline/loss.h"
#include "pipeline/plan.h"
#include "pipeline/replaced.h"
#include "source/table/table.h"
#include "util/compat.h"
#include "util/relation.h"

static bool
reads_changes_of(const FlowPlan *plan, Oid relid)
{
	foreach_ptr(Stream, stream, plan->streams)
	{
		if (stream->mode == STREAM_CHANGES && stream->relid == relid)
			return true;
	}
	return false;
}

/* Is the option left out, or does it just spell out its default for this type of change? */
static bool
is_default_test(const char *condition, const char *type)
{
	const char *usual = psprintf("_change_type = '%s'", type);

	return condition == NULL ||
		   equal(linitial_node(RawStmt, raw_parser(condition, RAW_PARSE_PLPGSQL_EXPR))->stmt,
				 linitial_node(RawStmt, raw_parser(usual, RAW_PARSE_PLPGSQL_EXPR))->stmt);
}

/* Does the flow apply every change of CHANGES whole, so that it keeps nothing that has gone? */
static bool
applies_all_changes(const Flow *flow)
{
	return flow->kind == FLOW_APPLY_CHANGES && !flow->ignore_null_updates &&
		   is_default_test(flow->apply_as_deletes, "delete") &&
		   is_default_test(flow->apply_as_truncates, "truncate");
}

static bool
has_seed(const Dataset *dataset)
{
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (flow->kind == FLOW_ONCE)
			return true;
	}
	return false;
}

/* CHANGES, read from its start, tells only what there is now. */
static char *
find_in_changes(const Dataset *dataset, const FlowPlan *plan, const Cursor *cursor)
{
	bool is_lost;

	/* A seed gives its past versions again, and the flow has none until its table's rows change. */
	if (dataset->has_history && versions_have_past(dataset) &&
		(!has_seed(dataset) || cursor->reader->has_loss))
		return psprintf("It holds past versions, and flow \"%s\" can read only the present rows.",
						plan->flow->name);
	if (dataset->has_history)
		is_lost = cursor->reader->started && table_backlog_alters_rows(cursor);
	else
		is_lost = !applies_all_changes(plan->flow) && table_has_lost_rows(cursor, plan->streams);
	if (is_lost)
		return psprintf("It keeps past changes of %s, and flow \"%s\" can read only the present "
						"rows.",
						relation_name(cursor->relid), plan->flow->name);
	return NULL;
}

static char *
find_in_tables(const Dataset *dataset, const FlowPlan *plan, List *emptied_ids)
{
	if (!readers_are_set(plan->flow->id, plan->demands))
		return psprintf("The change log that flow \"%s\" read is missing.", plan->flow->name);

	foreach_ptr(Cursor, cursor, table_open_cursors(dataset, plan))
	{
		char *loss = NULL;

		if (reads_changes_of(plan, cursor->relid))
			loss = find_in_changes(dataset, plan, cursor);
		else if (table_has_lost_rows(cursor, plan->streams) &&
				 !loss_is_emptied(dataset_by_relid(cursor->relid), emptied_ids))
			loss = psprintf("Table %s no longer holds all that was read from it.",
							relation_name(cursor->relid));
		if (loss == NULL && cursor->is_cut && loss_has_rows(dataset) &&
			!replaced_has_rows_of(dataset, plan->flow, cursor->reader, cursor->relid,
								  replaced_table(cursor->reader)))
			loss = psprintf("Table %s has been replaced, and may lack rows that were read from it.",
							relation_name(cursor->relid));
		if (loss != NULL)
			return loss;
	}
	return NULL;
}

char *
table_source_find_loss(const Dataset *dataset, List *flows, List *emptied_ids)
{
	foreach_ptr(FlowPlan, plan, flows)
	{
		char *loss = find_in_tables(dataset, plan, emptied_ids);

		if (loss != NULL)
			return loss;
	}
	return NULL;
}
