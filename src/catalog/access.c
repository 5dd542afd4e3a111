/*
 * Finding a dataset by its name, and the right to work on it.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "util/compat.h"
#include "util/dry_run.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"

PG_FUNCTION_INFO_V1(dlt_acts_for);

static bool flows_are_running = false;

/* The first thing that each SQL function which writes does. */
void
access_begin(const char *function)
{
	char *name = psprintf("dlt.%s()", function);

	PreventCommandIfReadOnly(name);
	PreventCommandIfParallelMode(name);
	if (dry_run_is_on() && strcmp(function, "deploy") != 0 && strcmp(function, "reset") != 0 &&
		strcmp(function, "create_pipeline") != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot call %s in a dry run", name),
				errhint("Roll the transaction back first."));
	if (flows_are_running)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot call %s from within a refresh", name),
				errhint("Take the call out of the query, function or trigger that the flow runs."));
}

/* Say whether flows are running.  The caller switches this off again after an error. */
void
access_set_busy(bool is_busy)
{
	flows_are_running = is_busy;
}

List *
access_visible_datasets(void)
{
	List *visible = NIL;

	foreach_ptr(Dataset, dataset, dataset_all())
	{
		if (relation_is_visible(dataset->relid))
			visible = lappend(visible, dataset);
	}
	return visible;
}

/* A sink can go by its bare name, wherever it is.  NULL if there is none.  This takes no lock. */
Dataset *
access_find_sink(const char *name)
{
	List *parts = name_split(name);
	Dataset *found = NULL;

	if (list_length(parts) != 1)
		return NULL;
	foreach_ptr(Dataset, dataset, access_visible_datasets())
	{
		if (dataset->kind != DATASET_SINK ||
			!string_equal(get_rel_name(dataset->relid), linitial(parts)))
			continue;
		if (found != NULL)
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_ALIAS),
					errmsg("\"%s\" could be sink %s or %s", name, found->name, dataset->name),
					errhint("Give its schema too."));
		found = dataset;
	}
	return found;
}

/* Refuse a feed or a sink, for an operation that suits only streaming tables and views. */
void
access_refuse_delivering(const Dataset *dataset, const char *verb)
{
	if (dataset_delivers(dataset))
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot %s %s in this way, since it is a %s", verb, dataset->name,
				   dataset_kind_name(dataset->kind)),
			errhint("Work on the tables that it reads, or use the functions for feeds and sinks."));
}

void
access_require_kind(const Dataset *dataset, DatasetKind kind)
{
	if (dataset->kind != kind)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is a %s, not a %s", dataset->name, dataset_kind_name(dataset->kind),
					   dataset_kind_name(kind)),
				errhint("The view dlt.datasets shows the kind of each."));
}

/* The dataset of that name, which must exist.  This takes no lock. */
Dataset *
access_find(const char *name)
{
	Oid relid = RangeVarGetRelid(name_to_range_var(name), NoLock, true);
	Dataset *dataset = OidIsValid(relid) ? dataset_by_relid(relid) : access_find_sink(name);
	List *names = NIL;

	if (dataset != NULL)
		return dataset;
	if (OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is not a dataset", relation_name(relid)),
				errhint("The view dlt.datasets lists them."));
	foreach_ptr(Dataset, other, access_visible_datasets())
		names = lappend(names, other->name);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("dataset \"%s\" does not exist", name),
			names != NIL ? errhint("The nearest names are: %s.", names_nearest(name, names)) : 0);
	return NULL;
}

void
access_require_owner(const Dataset *dataset)
{
	if (!has_privs_of_role(GetUserId(), dataset->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of dataset %s", dataset->name));
}

/* Check the caller's rights, lock the dataset, and return it as it then is. */
Dataset *
access_lock(const Dataset *dataset)
{
	Dataset *locked;

	access_require_owner(dataset);
	if ((locked = dataset_lock(dataset)) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("dataset %s has just been dropped", dataset->name));
	access_require_owner(locked);
	return locked;
}

Dataset *
access_open(const char *name)
{
	return access_lock(access_find(name));
}

/* Like access_open(), for a sink.  A bare name finds a sink before any other relation. */
Dataset *
access_open_sink(const char *name)
{
	Dataset *dataset = access_find_sink(name);

	dataset = access_lock(dataset ? dataset : access_find(name));
	access_require_kind(dataset, DATASET_SINK);
	return dataset;
}

/* Has the caller this role's privileges?  For a role that is gone, only a superuser has. */
bool
access_acts_for(Oid role)
{
	return has_privs_of_role(GetUserId(), role);
}

/* This checks the version itself, since another version's views would pass another type. */
Datum
dlt_acts_for(PG_FUNCTION_ARGS)
{
	extension_check_version(ERROR);
	PG_RETURN_BOOL(access_acts_for(PG_GETARG_OID(0)));
}
