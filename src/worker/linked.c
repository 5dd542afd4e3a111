/*
 * Which datasets must be refreshed in one transaction, since foreign keys link them.
 *
 * New rows need the referenced dataset to commit first, and deleted rows need it to commit last.
 * So a job that breaks a foreign key is tried again together with the linked datasets of its
 * update, and all that those read.
 */
#include "postgres.h"

#include "utils/acl.h"

#include "pipeline/graph.h"
#include "util/compat.h"
#include "util/names.h"
#include "worker/linked.h"
#include "write/references.h"

/* The selected datasets, and what is upstream of them unless it is another role's. */
static List *
list_update_relids(const Update *update)
{
	List *selected = NIL;
	List *relids = NIL;

	foreach_ptr(Dataset, dataset, dataset_all())
	{
		if (OidIsValid(dataset->owner) && update_selects(update, dataset))
			selected = lappend(selected, dataset);
	}
	foreach_ptr(Dataset, dataset, graph_with_upstream(selected))
	{
		if (has_privs_of_role(update->role, dataset->owner))
			relids = lappend_oid(relids, dataset->relid);
	}
	return relids;
}

/* The ids of the datasets that a job for these is to refresh, in the order to refresh them in. */
List *
linked_widen_job(const Update *update, List *dataset_ids)
{
	List *allowed = list_update_relids(update);
	List *datasets = NIL;
	List *widened = NIL;
	int known;

	foreach_int(id, dataset_ids)
	{
		Dataset *dataset = dataset_by_id(id);

		if (dataset != NULL)
			datasets = lappend(datasets, dataset);
	}
	do
	{
		List *linked = NIL;

		known = list_length(datasets);
		foreach_ptr(Dataset, dataset, datasets)
		{
			foreach_oid(relid, references_linked_tables(dataset->relid))
			{
				Dataset *other = list_member_oid(allowed, relid) ? dataset_by_relid(relid) : NULL;

				if (other != NULL)
					linked = lappend(linked, other);
			}
		}
		datasets = graph_with_upstream(list_concat(datasets, linked));
	} while (list_length(datasets) > known);
	foreach_ptr(Dataset, dataset, datasets)
	{
		if (list_member_int(dataset_ids, dataset->id) || list_member_oid(allowed, dataset->relid))
			widened = lappend_int(widened, dataset->id);
	}
	return widened;
}

/* Return a hint for a foreign key violation, or NULL if no key links the dataset to another. */
char *
linked_hint(const Dataset *dataset)
{
	List *names = NIL;

	foreach_oid(relid, references_linked_tables(dataset->relid))
	{
		const Dataset *other = dataset_by_relid(relid);

		if (other != NULL && other->id != dataset->id)
			names = lappend(names, other->name);
	}
	if (names == NIL)
		return NULL;
	return psprintf("If the change needs %s to change too, select them in the same update, or call "
					"dlt.refresh for all of them.  Otherwise correct the rows in their sources.",
					strings_join(names, ", "));
}
