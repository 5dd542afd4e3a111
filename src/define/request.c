/*
 * Matching a request with the stored flow that it replaces.
 */
#include "postgres.h"

#include "catalog/namespace.h"

#include "define/request.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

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

/* The stored query that a request would replace, or NULL.  This takes no lock. */
Previous *
request_find_previous(const Request *request)
{
	Oid relid = RangeVarGetRelid(name_to_range_var(request->name), NoLock, true);
	const Flow *flow =
		request_find_flow(relation_is_owned(relid) ? dataset_by_relid(relid) : NULL, request);
	Previous *previous;

	if (flow == NULL || !OidIsValid(internal_relation(flow->definition)))
		return NULL;
	previous = palloc(sizeof(Previous));
	*previous = (Previous){flow->definition, request->reset};
	return previous;
}

/* Does this value of the option new_columns ask for them to be added?  It may be NULL. */
Choice
request_parse_new_columns(const char *text)
{
	if (text == NULL)
		return CHOICE_UNSET;
	if (pg_strcasecmp(text, "add") == 0)
		return CHOICE_TRUE;
	if (pg_strcasecmp(text, "ignore") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unrecognized value of new_columns: \"%s\"", text),
				errhint("Use 'add' or 'ignore'."));
	return CHOICE_FALSE;
}
