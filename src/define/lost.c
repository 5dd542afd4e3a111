/*
 * Flows that a cascade has taken.
 *
 * A dataset that has lost a flow would otherwise look fresh for ever.  It counts as failed until
 * its owner defines that flow again or drops it by name.
 *
 * Callers hold the dataset's lock, and save it afterwards.
 */
#include "postgres.h"

#include "catalog/provenance.h"
#include "define/lost.h"
#include "util/compat.h"
#include "util/names.h"

static List *
list_lost(const Dataset *dataset)
{
	List *lost = NIL;

	foreach_ptr(Provenance, entry, provenance_list(dataset->id))
	{
		if (entry->kind == PROVENANCE_LOST_FLOW)
			lost = lappend(lost, entry);
	}
	return lost;
}

static bool
is_defined_again(const Provenance *entry)
{
	foreach_ptr(Flow, flow, flow_list(entry->dataset_id))
	{
		if (strcmp(flow->name, entry->flow) == 0 || (flow->is_default && entry->is_default))
			return true;
	}
	return false;
}

/* Forget the lost flows that have been defined again, and describe the first of the others. */
void
lost_settle(Dataset *dataset)
{
	dataset->lost = NULL;
	foreach_ptr(Provenance, entry, list_lost(dataset))
	{
		if (is_defined_again(entry))
			provenance_remove_lost_flow(dataset->id, entry->flow);
		else if (dataset->lost == NULL)
			dataset->lost = psprintf(
				"flow \"%s\" was lost when something that it read was dropped; define it again, or "
				"give it up with %s",
				entry->flow, dataset->kind == DATASET_VIEW ? "dlt.drop" : "dlt.drop_flow");
	}
}

/* Call once the flow has been dropped. */
void
lost_add(Dataset *dataset, const Flow *flow)
{
	provenance_add(&(Provenance){dataset->id, PROVENANCE_LOST_FLOW, flow->is_default,
								 .flow = flow->name, .query = flow->query});
	lost_settle(dataset);
}

/* Give up the lost flow of that name, or with NULL all.  Returns whether there was any. */
bool
lost_accept(Dataset *dataset, const char *flow_name)
{
	bool is_found = false;

	foreach_ptr(Provenance, entry, list_lost(dataset))
	{
		if (flow_name != NULL && strcmp(entry->flow, flow_name) != 0)
			continue;
		provenance_remove_lost_flow(dataset->id, entry->flow);
		is_found = true;
	}
	lost_settle(dataset);
	return is_found;
}
