/*
 * Setting a table's retention.  Nothing is removed until its next refresh.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/event.h"
#include "define/columns.h"
#include "define/expiry.h"
#include "ivm/step/expr.h"
#include "pipeline/expiry.h"
#include "pipeline/plan.h"
#include "totals/picture.h"
#include "util/args.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/extension.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/retry.h"
#include "write/expressions.h"
#include "write/partition.h"

CHECKED_FUNCTION_INFO_V1(dlt_set_retention);

static bool
is_time_column(const Dataset *dataset, const char *column)
{
	Oid type = get_atttype(dataset->relid, get_attnum(dataset->relid, column));

	if (OidIsValid(type))
		type = getBaseType(type);
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

static bool
has_index_on(Oid relid, AttrNumber column)
{
	Relation table = table_open(relid, AccessShareLock);
	bool found = false;

	foreach_oid(oid, RelationGetIndexList(table))
	{
		Relation index = index_open(oid, AccessShareLock);

		found |= index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
				 index->rd_index->indkey.values[0] == column &&
				 RelationGetIndexPredicate(index) == NIL;
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

/*
 * Index what each refresh is going to search, so that an idle one reads next to nothing.  For
 * totals that is a column of the state, unless the table's is computed.
 */
static void
ensure_index(const Dataset *dataset, List *flows)
{
	const FlowPlan *plan = flows != NIL ? linitial(flows) : NULL;
	Query *search = expressions_parse_search(expiry_condition(dataset), dataset->relid);
	const Var *column;
	Oid relid;

	if (dataset->kind == DATASET_TOTALS && (plan == NULL || plan->totals == NULL))
		return;
	if (dataset->kind == DATASET_TOTALS)
		search = picture_search(dataset, plan->totals, search);
	relid = rt_fetch(1, search->rtable)->relid;
	column = (Var *) expr_unlabeled(linitial(castNode(OpExpr, search->jointree->quals)->args));
	if (IsA(column, Var) && !has_index_on(relid, column->varattno) &&
		!string_equal(partition_column(dataset->relid), dataset->retention_column) &&
		TupleDescAttr(relation_columns(relid), column->varattno - 1)->attgenerated !=
			ATTRIBUTE_GENERATED_VIRTUAL)
		relation_try_index(
			relid, psprintf("(%s)", quote_identifier(get_attname(relid, column->varattno, false))));
}

/* Check that a changed definition leaves the retention a column to go by.  flows has its plans. */
void
expiry_settle(const Dataset *dataset, List *flows)
{
	if (dataset->retention_column == NULL)
		return;
	if (!dataset_is_streaming(dataset) || !is_time_column(dataset, dataset->retention_column))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot make this change to %s, whose rows expire by column \"%s\"",
					   dataset->name, dataset->retention_column),
				errhint("End its retention first, with dlt.set_retention(%s, NULL, NULL).",
						quote_literal_cstr(dataset->name)));
	ensure_index(dataset, flows);
}

static char *
resolve_column(const Dataset *dataset, const char *name)
{
	char *column = linitial(columns_resolve(list_make1(pstrdup(name)),
											relation_columns(dataset->relid), "the retention"));

	if (!is_time_column(dataset, column))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("cannot expire the rows of %s by column \"%s\", which is of type %s",
				   dataset->name, column,
				   format_type_be(get_atttype(dataset->relid, get_attnum(dataset->relid, column)))),
			errhint("Use a column of type date, timestamp or timestamptz."));
	return column;
}

/* The interval as it is stored. */
static char *
check_keep(const Dataset *dataset, const Interval *keep)
{
	TimestampTz now = GetCurrentTransactionStartTimestamp();
	int guc_level = NewGUCNestLevel();
	char *text;

	guc_use_portable_styles();
	text = DatumGetCString(DirectFunctionCall1(interval_out, PointerGetDatum(keep)));
	AtEOXact_GUC(false, guc_level);
	if (DatumGetTimestampTz(DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(now),
												PointerGetDatum(keep))) > now)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot keep the rows of %s for a negative time, \"%s\"", dataset->name, text),
			errhint("Say how long a row stays, as in '30 days'."));
	return text;
}

/*
 * Set a locked dataset's retention or, if keep is NULL, end it.  is_declared tells that a script
 * says so.
 */
void
expiry_set(Dataset *dataset, const char *column, const Interval *keep, bool is_declared)
{
	Dataset before = *dataset;
	SavedRole saved;

	access_refuse_delivering(dataset, "set a retention on");
	if (dataset->kind == DATASET_VIEW && keep != NULL)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot set a retention on materialized view %s", dataset->name),
			errhint(
				"Set it on the tables that the view reads, or compare with now() in its query."));
	dataset->retention_column = keep ? resolve_column(dataset, column) : NULL;
	dataset->retention_keep = keep ? check_keep(dataset, keep) : NULL;
	if (string_equal(before.retention_column, dataset->retention_column) &&
		string_equal(before.retention_keep, dataset->retention_keep))
	{
		dataset->retention_is_declared |= is_declared && keep != NULL;
		if (dataset->retention_is_declared != before.retention_is_declared)
			dataset_save(dataset);
		return;
	}
	dataset->retention_zone = keep ? pstrdup(GetConfigOption("TimeZone", false, false)) : NULL;
	dataset->retention_is_declared = is_declared && keep != NULL;

	role_enter(dataset->owner, role_current_settings(), &saved);
	expiry_settle(dataset, dataset->kind == DATASET_TOTALS ? plan_build(dataset) : NIL);
	role_leave(&saved);
	plan_redefine(dataset);

	/* A script that says nothing of the retention still describes the dataset. */
	if (!before.retention_is_declared && !is_declared)
	{
		dataset->script_digest = before.script_digest;
		dataset_save(dataset);
	}
	event_add(NULL, dataset, "info", "changed",
			  keep ? psprintf("its rows now expire %s after their %s", dataset->retention_keep,
							  quote_identifier(dataset->retention_column)) :
					 "its retention was ended",
			  NULL);
}

Datum
dlt_set_retention(PG_FUNCTION_ARGS)
{
	Dataset *dataset;

	RETRY_WHEN_LOCKED_OUT(fcinfo);
	access_begin("set_retention");
	dataset = access_open(arg_required_text(fcinfo, 0, "dataset"));
	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		expiry_set(dataset, NULL, NULL, false);
	else
		expiry_set(dataset, arg_text(fcinfo, 1), PG_GETARG_INTERVAL_P(2), false);
	PG_RETURN_VOID();
}
