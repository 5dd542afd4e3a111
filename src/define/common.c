/*
 * The first and last steps of a definition, which are the same for every kind of dataset.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "define/common.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/event.h"
#include "define/expiry.h"
#include "define/lost.h"
#include "define/totals.h"
#include "ivm/output.h"
#include "ivm/plan/indexes.h"
#include "pipeline/graph.h"
#include "pipeline/plan.h"
#include "pipeline/sharing.h"
#include "totals/totals.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

/* A new dataset, not yet saved.  The shape is what follows the name in CREATE TABLE. */
Dataset *
define_create_table(RangeVar *name, DatasetKind kind, const char *shape)
{
	Oid schema;
	Oid relid;

	if (name->schemaname != NULL && strcmp(name->schemaname, "pg_temp") != 0 &&
		!OidIsValid(get_namespace_oid(name->schemaname, true)))
		ddl_run_sql("CREATE SCHEMA %s", quote_identifier(name->schemaname));
	schema = RangeVarGetCreationNamespace(name);
	if (isAnyTempNamespace(schema) || schema == internal_schema())
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot create dataset \"%s\" in a temporary or internal schema",
					   name->relname));
	relid = get_relname_relid(name->relname, schema);
	if (OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation %s already exists, and is not a dataset", relation_name(relid)),
				errhint("Choose another name, or drop it first."));
	ddl_run_sql("CREATE TABLE %s %s",
				quote_qualified_identifier(get_namespace_name(schema), name->relname), shape);
	return dataset_new(get_relname_relid(name->relname, schema), kind);
}

/* NULL if there is no such dataset.  This takes no lock. */
Dataset *
define_find(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	return OidIsValid(relid) ? dataset_by_relid(relid) : NULL;
}

/*
 * Set the comment and the pipeline unless they are NULL.  Returns whether the dataset needs saving.
 */
bool
define_label(Dataset *dataset, const char *comment, char *pipeline)
{
	bool has_moved = pipeline != NULL && !string_equal(pipeline, dataset->pipeline);

	if (has_moved)
		dataset->pipeline = pipeline;
	if (comment != NULL &&
		!string_equal(comment, GetComment(dataset->relid, RelationRelationId, 0)))
		CreateComments(dataset->relid, RelationRelationId, 0, comment);
	return has_moved;
}

/* Check a view's refresh policy, and make the indexes that its plan needs. */
static void
settle_view(const Dataset *dataset, const FlowPlan *plan)
{
	const char *why = plan->view->why_not_incremental;

	if (why != NULL && (dataset->policy == POLICY_INCREMENTAL || dataset->policy == POLICY_STRICT))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("materialized view %s cannot be incremental, because %s", dataset->name, why),
			errhint("Change the query, or use refresh_policy => 'auto'."));
	target_drop_other_indexes(dataset->relid, view_target(dataset, plan->view));
	indexes_create_on_datasets(plan->view, dataset, true);
}

/*
 * Finish any change to a locked dataset's definition: check that it can run as it now stands, set
 * its readers, and save it.  The caller acts as its owner.
 */
void
define_settle(Dataset *dataset)
{
	List *flows;

	if (dataset->lost != NULL)
		lost_settle(dataset);
	totals_settle(dataset, NULL);
	plan_redefine(dataset);

	/* This raises an error if the datasets now form a cycle. */
	(void) graph_with_upstream(list_make1(dataset));
	flows = plan_build(dataset);
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (plan->view != NULL)
			settle_view(dataset, plan);
		if (plan->totals != NULL)
			target_drop_other_indexes(dataset->relid, view_target(dataset, plan->totals->picture));
		foreach_ptr(SourcePlan, source, plan->sources)
		{
			if (source->routine->define != NULL)
				source->routine->define(dataset, plan->flow, source);
		}
	}
	expiry_settle(dataset, flows);
	sharing_refuse_unsure_deletes(dataset, flows);
	plan_set_readers(dataset, flows);
	plan_invalidate(dataset);
}

/* Add the event of a definition.  change is its message, unless the dataset is new. */
void
define_record(const Dataset *dataset, bool is_new, const char *change)
{
	event_add(NULL, dataset, "info", is_new ? "created" : "changed",
			  is_new ? "the dataset was created" : change, NULL);
}
