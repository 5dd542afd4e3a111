/*
 * dlt.rename_column(): renaming a dataset's column, with its values.
 *
 * Readers are bound to the column's number, and do not notice.  But the dataset's own flows,
 * options and quarantine know its columns by name, so each of those takes the new one.  A flow's
 * text stays as its author wrote it.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "capture/follow.h"
#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/expectation.h"
#include "catalog/once_rows.h"
#include "catalog/quarantine.h"
#include "cdc/held.h"
#include "cdc/options.h"
#include "define/adapt.h"
#include "define/columns.h"
#include "define/common.h"
#include "define/expect.h"
#include "define/mention.h"
#include "define/rebind.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/retry.h"
#include "util/role.h"
#include "util/walk.h"

CHECKED_FUNCTION_INFO_V1(dlt_rename_column);

static void
check_names(const Dataset *dataset, const char *from, const char *to)
{
	if (*to == '\0' || strlen(to) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid column name \"%s\"", to),
				errhint("Give from 1 to %d bytes.", NAMEDATALEN - 1));
	if ((dataset->has_history && is_period_column(from)) || options_is_origin_column(from) ||
		options_is_origin_column(to))
		ereport(ERROR, errcode(ERRCODE_RESERVED_NAME),
				errmsg("cannot rename column \"%s\" of %s to \"%s\"", from, dataset->name, to),
				errdetail("One of those names has a meaning to dlt."),
				errhint("Give it another name in a view of the dataset."));
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (flow->stalled != NULL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot rename a column of %s, which has failed to follow a change",
						   dataset->name),
					errhint("Define flow \"%s\" again first.", flow->name));
		if (column_index(query_result_desc(definition_load(flow->definition)), to) >= 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("flow \"%s\" of %s already gives a column \"%s\"", flow->name,
						   dataset->name, to),
					errhint("Choose another name, or leave that column out of its query."));
	}
}

static void
rename_in_flow(const Dataset *dataset, Flow *flow, const char *from, const char *to)
{
	Query *old = definition_load(flow->definition);
	Query *query;
	SavedRole saved;

	if (column_index(query_result_desc(old), from) < 0)
		return;
	role_enter(dataset->owner, flow->settings, &saved);
	foreach_node(TargetEntry, target, query_outputs(old))
	{
		if (strcmp(target->resname, from) == 0)
			target->resname = pstrdup(to);
	}
	query =
		rebind_parse(old, rebind_text_is_current(dataset, flow, old) ? flow->query : NULL, false);
	definition_drop(flow->definition);
	flow->definition = definition_store(dataset, psprintf("flow_%d", flow->id), query);

	flow->column_list = strings_replace(flow->column_list, from, to);
	flow->except_column_list = strings_replace(flow->except_column_list, from, to);
	flow->unfilled = strings_replace(flow->unfilled, from, to);
	flow->sequence_by = mention_rename(flow->sequence_by, from, to);
	flow->apply_as_deletes = mention_rename(flow->apply_as_deletes, from, to);
	flow->apply_as_truncates = mention_rename(flow->apply_as_truncates, from, to);
	if (flow->terms != NULL)
		adapt_terms(dataset, flow, definition_load(flow->terms));
	flow_save(flow);
	once_rows_rename_column(flow->id, from, to);
	role_leave(&saved);
}

static void
rename_in_options(Dataset *dataset, const char *from, const char *to)
{
	List **lists[] = {&dataset->cluster_by,		  &dataset->keys,
					  &dataset->track_list,		  &dataset->track_except_list,
					  &dataset->value_columns,	  &dataset->tracked_columns,
					  &dataset->sequence_columns, &dataset->column_order,
					  &dataset->totals_names,	  &dataset->totals_unfilled};

	for (size_t i = 0; i < lengthof(lists); i++)
		*lists[i] = strings_replace(*lists[i], from, to);
	dataset->columns = mention_rename_declared(dataset->columns, from, to);
	if (string_equal(dataset->retention_column, from))
		dataset->retention_column = pstrdup(to);
}

static void
rename_in_expectations(const Dataset *dataset, const char *from, const char *to)
{
	foreach_ptr(Expectation, expectation, expectation_list(dataset->id))
	{
		expectation->condition = mention_rename(expectation->condition, from, to);
		expectation_save(expectation);
	}
	expect_rebind_all(dataset);
}

Datum
dlt_rename_column(PG_FUNCTION_ARGS)
{
	Dataset *dataset;
	SavedRole saved;
	char *from;
	char *to;

	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("rename_column");
	dataset = access_open(arg_required_text(fcinfo, 0, "dataset"));
	access_refuse_delivering(dataset, "rename a column of");
	from = linitial(columns_resolve(list_make1(arg_required_text(fcinfo, 1, "old")),
									relation_columns(dataset->relid), "old"));
	to = arg_required_text(fcinfo, 2, "new");

	role_enter(dataset->owner, role_current_settings(), &saved);
	check_names(dataset, from, to);
	retry_lock(dataset->relid, AccessExclusiveLock);
	ddl_run_sql("ALTER TABLE %s RENAME %s TO %s", dataset->name, quote_identifier(from),
				quote_identifier(to));
	follow_renamed_column(dataset->relid, from, to);
	rename_in_options(dataset, from, to);
	foreach_ptr(Flow, flow, flow_list(dataset->id))
		rename_in_flow(dataset, flow, from, to);
	rename_in_expectations(dataset, from, to);
	quarantine_rename_column(dataset->id, from, to);
	held_rename_column(dataset, from, to);
	define_settle(dataset);
	role_leave(&saved);
	define_record(dataset, false, psprintf("column \"%s\" was renamed to \"%s\"", from, to));
	PG_RETURN_VOID();
}
