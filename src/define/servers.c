/*
 * Following DDL on the foreign servers of sources and sinks.
 *
 * Definitions, and the record of loaded files, hold a server by its name.  So one that is dropped
 * can be made again and its flows go on, but under another name they would load every file anew.
 */
#include "postgres.h"

#include "catalog/flow.h"
#include "catalog/sink.h"
#include "define/servers.h"
#include "source/source.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

static bool
uses_server(const Flow *flow, const char *name)
{
	if (flow->kind == FLOW_PUBLISH)
		return string_equal(sink_get(flow->dataset_id)->server, name);
	if (!OidIsValid(internal_relation(flow->definition)))
		return false;
	foreach_ptr(SourceRoutine, source, sources_all())
	{
		if (source->function == NULL)
			continue;
		foreach_ptr(SourceInput, input, source->list_inputs(flow))
		{
			if (string_equal(input->server, name))
				return true;
		}
	}
	return false;
}

/* The first dataset that uses the server, or NULL. */
static const Dataset *
find_user(const char *name)
{
	foreach_ptr(Flow, flow, flow_all())
	{
		const Dataset *dataset = dataset_by_id(flow->dataset_id);

		if (dataset != NULL && OidIsValid(dataset->owner) && uses_server(flow, name))
			return dataset;
	}
	return NULL;
}

static int
detail_user(const Dataset *user)
{
	return relation_is_visible(user->relid) ? errdetail("One of them is %s.", user->name) : 0;
}

void
servers_follow_rename(const char *old_name)
{
	const Dataset *user = find_user(old_name);

	if (user != NULL)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot rename server \"%s\", which datasets use", old_name),
				detail_user(user), errhint("To point it elsewhere, change its options."));
}

void
servers_follow_drop(const char *name)
{
	const Dataset *user = find_user(name);

	if (user != NULL)
		ereport(WARNING, errcode(ERRCODE_WARNING), errmsg("datasets still use server \"%s\"", name),
				detail_user(user),
				errhint("Their refreshes fail until there is a server of that name again."));
}
