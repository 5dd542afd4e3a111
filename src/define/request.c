/*
 * Matching a request with the stored flow that it replaces.
 */
#include "postgres.h"

#include "catalog/namespace.h"

#include "define/request.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"

bool
request_replaces(const Request *request, const Flow *flow)
{
	return request->flow_name ? strcmp(flow->name, request->flow_name) == 0 : flow->is_default;
}

/* The flow that a request would replace, or NULL.  The dataset may be NULL. */
Flow *
request_find_flow(const Dataset *dataset, const Request *request)
{
	if (dataset == NULL)
		return NULL;
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (request_replaces(request, flow))
			return flow;
	}
	return NULL;
}

/* The name of the stored query that a request would replace, or NULL.  This takes no lock. */
char *
request_find_previous(const Request *request)
{
	Oid relid = RangeVarGetRelid(name_to_range_var(request->name), NoLock, true);
	const Flow *flow =
		request_find_flow(relation_is_owned(relid) ? dataset_by_relid(relid) : NULL, request);

	return flow ? flow->definition : NULL;
}
