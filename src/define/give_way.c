/*
 * Taking developers' copies out of the way of a change to production.
 *
 * A copy that is a dataset is stalled, and one that is a plain view is dropped.  The next run of
 * its target defines it again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/copies.h"
#include "catalog/definition.h"
#include "catalog/event.h"
#include "define/give_way.h"
#include "define/stall.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"

static void
stall_copy(const Flow *listed, Oid changed)
{
	Dataset *dataset = listed ? dataset_by_id(listed->dataset_id) : NULL;
	Flow *flow;

	if (dataset == NULL || !copy_gives_way(dataset->relid, changed) ||
		(dataset = dataset_lock(dataset)) == NULL ||
		(flow = flow_by_id(dataset->id, listed->id)) == NULL)
		return;
	stall_flow(dataset, flow,
			   psprintf("it has given way to a change of %s; deploy its target again",
						relation_name(changed)));
	event_add(NULL, dataset, "warning", "changed", flow->stalled, NULL);
}

static void
release(Oid relid, AttrNumber column, Oid changed)
{
	check_stack_depth();
	foreach_oid(view, list_delete_oid(definition_users(relid, column), relid))
	{
		if (get_rel_namespace(view) == internal_schema())
			stall_copy(flow_by_view(view), changed);
		else if (get_rel_relkind(view) == RELKIND_VIEW && copy_gives_way(view, changed))
		{
			/* Anything but a copy that reads it stays in the way. */
			release(view, InvalidAttrNumber, changed);
			if (list_delete_oid(definition_users(view, InvalidAttrNumber), view) == NIL)
				relation_drop(view);
		}
	}
}

/*
 * A column of the relation, or with InvalidAttrNumber all of it, is about to be dropped or retyped.
 * The caller has checked the right to do that.
 */
void
give_way_to_change(Oid relid, AttrNumber column)
{
	release(relid, column, relid);
}
