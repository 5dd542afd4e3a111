/*
 * Steps that run a query whole, and when they have to.
 */
#include "postgres.h"

#include "capture/readers.h"
#include "catalog/definition.h"
#include "ivm/compile/recompute.h"
#include "ivm/step/inspect.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/walk.h"

/* Watch the tables under a query, or find out why it must run at every refresh. */
static char *
watch_tables(Step *step, Query *query, Oid owner)
{
	char *why = inspect_why_unstable((Node *) query);

	foreach_node(Query, level, query_levels(query))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			int rtindex = foreach_current_index(rte) + 1;

			if (why != NULL || rte->rtekind != RTE_RELATION)
				continue;
			if (rte->relkind == RELKIND_VIEW)
			{
				why = inspect_why_not_inlined(rte->relid, owner);
				if (why == NULL)
					why = watch_tables(step, view_query(rte->relid), owner);
			}
			else
			{
				why = inspect_why_no_log(level, rtindex, owner);
				if (why == NULL)
					step->watched = demand_add(step->watched, rte->relid, NEED_DELTAS,
											   query_columns_read(level, rtindex));
			}
			if (why == NULL)
				relation_require_rights(rte->relid, owner, ACL_SELECT);
		}
	}
	return why;
}

Step *
recompute_always(Query *query, const char *reason)
{
	Step *step = step_create(STEP_RECOMPUTE, NIL, query_output_expressions(query));

	step->query = query;
	step->reason = reason;
	step->is_always = true;
	return step;
}

/*
 * Make a step that runs a query when a table under it changes; or always, if logs cannot tell that.
 */
Step *
recompute_on_change(Query *query, Oid owner, const char *reason)
{
	Step *step = recompute_always(query, reason);
	char *why_always = watch_tables(step, query, owner);

	step->is_always = why_always != NULL;
	if (step->is_always)
	{
		/* This only picks the words to show: keep the given reason if it says as much. */
		if (strstr(reason, why_always) == NULL)
			step->reason = why_always;
		step->watched = NIL;
	}
	return step;
}
