/*
 * Freeing a column from the readers that a script is about to replace.
 *
 * Until its turn comes, such a reader has a query with the same columns that reads nothing.  So a
 * flow keeps its position and a view its own readers, and nobody sees it, since a deployment is all
 * or nothing.
 */
#include "postgres.h"

#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "define/rebind.h"
#include "define/stall.h"
#include "script/apply.h"
#include "script/release.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/role.h"

/* Give an ordinary view a placeholder for its query, if it is among the users. */
static bool
release_view(const ScriptItem *item, List *users)
{
	Oid view = apply_find_relation(item);

	if (!list_member_oid(users, view) || get_rel_relkind(view) != RELKIND_VIEW)
		return false;

	if (!relation_is_owned(view))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_VIEW, item->name);
	rebind_detach(view);
	return true;
}

static bool
will_redefine(const ScriptItem *item, const Flow *stored)
{
	return apply_declares_flow(item, stored) || item->kind != ITEM_TARGET;
}

static bool
release_flows(const ScriptItem *item, List *users)
{
	Dataset *reader = apply_find_dataset(item);
	bool has_released = false;

	if (reader == NULL || dataset_delivers(reader))
		return false;
	foreach_ptr(Flow, flow, flow_list(reader->id))
	{
		Oid view = internal_relation(flow->definition);

		if (!will_redefine(item, flow) || !list_member_oid(users, view))
			continue;
		reader = access_lock(reader);
		stall_briefly(flow);
		has_released = true;
	}
	return has_released;
}

/*
 * Have the items that are yet to be applied let go of a column of the source, or with
 * InvalidAttrNumber of all of it.  Returns whether there were any.
 */
bool
release_readers(const Script *script, const ScriptItem *source, AttrNumber column)
{
	List *users = definition_users(apply_find_relation(source), column);
	bool has_released = false;

	foreach_ptr(ScriptItem, item, script->order)
	{
		if (!item->is_done && item != source)
			has_released |=
				item->kind == ITEM_VIEW ? release_view(item, users) : release_flows(item, users);
	}
	return has_released;
}
