/*
 * One table's part in a backfill: its rows, its columns, and whether it may lose any.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "backfill/stage.h"
#include "catalog/row_key.h"
#include "flow/quarantined.h"
#include "pipeline/loss.h"
#include "source/trace.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/expressions.h"

/* Call once the table is locked, before anything else here. */
void
stage_prepare(Stage *stage)
{
	Oid relid = stage->dataset->relid;
	int width = relation_columns(relid)->natts;

	/* A row that the search did not see would be written a second time. */
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot backfill %s, whose row-level security applies to role \"%s\"",
					   stage->dataset->name, GetUserNameFromId(GetUserId(), false)),
				errhint("Call it as a role with BYPASSRLS."));
	stage->desc = columns_extend(relation_columns(relid), STORED_COLUMNS);
	TupleDescInitEntry(stage->desc, (AttrNumber) (width + STORED_TID + 1), "ctid", TIDOID, -1, 0);
	TupleDescInitEntry(stage->desc, (AttrNumber) (width + STORED_MEMBER + 1), "tableoid", OIDOID,
					   -1, 0);
}

/* An empty tuplestore that the tables below may read too. */
Tuplestorestate *
stage_spool(Stage *stage)
{
	stage->spools = lappend(stage->spools, tuplestore_begin_heap(false, false, work_mem));
	return llast(stage->spools);
}

/* Call once all tables have been backfilled. */
void
stage_release(Stage *stage)
{
	foreach_ptr(Tuplestorestate, rows, stage->spools)
		tuplestore_end(rows);
}

/* A query for the stored rows in a range. */
Query *
stage_search(const Stage *stage, Node *range)
{
	Query *search = expressions_parse_search("true", stage->dataset->relid);
	List *places = query_output_expressions(search);

	search->targetList = NIL;
	for (int i = 0; i < stage->desc->natts - STORED_COLUMNS; i++)
	{
		Node *value = (Node *) makeNullConst(INT4OID, -1, InvalidOid);

		if (!TupleDescAttr(stage->desc, i)->attisdropped)
			value = (Node *) column_var(stage->desc, i);
		(void) query_add_target(search, value, false);
	}
	foreach_ptr(Node, place, places)
		(void) query_add_target(search, place, false);
	search->jointree->quals = range;
	search->hasSubLinks = checkExprHasSubLink(range);
	return search;
}

/* Collect the stored rows in a range.  Call as the role that gave the condition. */
Tuplestorestate *
stage_read(Stage *stage, Node *range)
{
	Tuplestorestate *rows = stage_spool(stage);

	(void) query_run(stage_search(stage, range), stage->environment, sink_to_tuplestore(rows));
	return rows;
}

/* Remove the rows of the range that expectations have set aside, and count them. */
int64
stage_release_quarantined(const Stage *stage)
{
	int64 untested;

	if (quarantine_is_empty(stage->dataset->id))
		return 0;
	return quarantined_remove(stage->dataset, stage_search(stage, stage->range), stage->environment,
							  &untested);
}

/* NULL if the table is not a parent. */
const Stage *
stage_parent(const Stage *stage, Oid relid)
{
	foreach_ptr(Stage, parent, stage->parents)
	{
		if (parent->dataset->relid == relid)
			return parent;
	}
	return NULL;
}

bool
stage_has_changed(const Stage *stage)
{
	return stage->tally.inserted + stage->tally.updated + stage->tally.deleted > 0;
}

/* The names of the table's columns that any flow gives. */
List *
stage_given_columns(const Stage *stage)
{
	List *table = column_names(relation_columns(stage->dataset->relid));
	List *given = NIL;

	foreach_ptr(FlowPlan, plan, stage->flows)
	{
		foreach_ptr(char, name, column_names(query_result_desc(plan->query)))
		{
			if (strings_contain(table, name))
				given = strings_add(given, name);
		}
	}
	return given;
}

static bool
is_users_function(Oid function, void *arg)
{
	return function >= FirstNormalObjectId;
}

static bool
may_read_data(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, SubLink) ||
		check_functions_in_node(node, is_users_function, NULL))
		return true;
	return expression_tree_walker(node, may_read_data, arg);
}

/* Is the expression like now() or nextval(), which tell only when or in what order a row came? */
static bool
is_stamp(Node *expression)
{
	return expression != NULL && !may_read_data(expression, NULL) &&
		   (IsA(expression, NextValueExpr) || !trace_is_repeatable(expression));
}

static bool
gives_stamp(const FlowPlan *plan, int output)
{
	if (plan->streams == NIL)
		return is_stamp(list_nth(query_output_expressions(plan->query), output));
	foreach_ptr(Trace, trace, trace_streams(plan->query))
	{
		if (is_stamp(list_nth(trace->outputs, output)))
			return true;
	}
	return false;
}

static bool
is_steady(const Stage *stage, Relation table, const char *name)
{
	int index = column_index(RelationGetDescr(table), name);
	bool has_trigger =
		table->trigdesc != NULL && !strings_contain(stage_given_columns(stage), name);

	foreach_ptr(FlowPlan, plan, stage->flows)
	{
		int output = column_index(query_result_desc(plan->query), name);

		if (output >= 0 ? gives_stamp(plan, output) :
						  is_stamp(build_column_default(table, index + 1)))
			return false;
	}

	/* A column that no flow gives may be for a trigger to fill. */
	for (int i = 0; has_trigger && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (TRIGGER_TYPE_MATCHES(trigger->tgtype, TRIGGER_TYPE_ROW, TRIGGER_TYPE_BEFORE,
								 TRIGGER_TYPE_INSERT) &&
			get_func_namespace(trigger->tgfoid) != internal_schema() &&
			!TupleDescAttr(RelationGetDescr(table), index)->attgenerated)
			return false;
	}
	return true;
}

/* The names of the columns that come out the same whenever a row is made from the same data. */
List *
stage_steady_columns(const Stage *stage)
{
	Relation table = table_open(stage->dataset->relid, AccessShareLock);
	List *steady = NIL;

	foreach_ptr(char, name, column_names(RelationGetDescr(table)))
	{
		if (strings_contain(dataset_row_key(stage->dataset), name) || is_steady(stage, table, name))
			steady = strings_add(steady, name);
	}
	table_close(table, NoLock);
	return steady;
}

/* Is a column not steady, or made from one of a parent's that is stamped in turn? */
bool
stage_column_is_stamped(const Stage *stage, const char *name)
{
	if (!strings_contain(stage_steady_columns(stage), name))
		return true;
	foreach_ptr(FlowPlan, plan, stage->flows)
	{
		int output = column_index(query_result_desc(plan->query), name);

		if (output < 0)
			continue;
		foreach_ptr(Trace, trace, trace_streams(plan->query))
		{
			const Stage *parent = stage_parent(stage, trace->stream->relid);
			const Bitmapset *read;

			if (parent == NULL)
				continue;
			read = trace_columns(trace, list_nth(trace->outputs, output));
			for (int i = -1; (i = bms_next_member(read, i)) >= 0 && i < trace->width;)
			{
				Form_pg_attribute column = TupleDescAttr(parent->desc, i);

				if (!column->attisdropped &&
					stage_column_is_stamped(parent, NameStr(column->attname)))
					return true;
			}
		}
	}
	return false;
}

/* The names of the primary key's columns, if the flows give them all from their sources; or NIL. */
List *
stage_given_key(const Stage *stage)
{
	List *given = stage_given_columns(stage);
	List *steady = stage_steady_columns(stage);
	List *key = NIL;

	foreach_int(number, relation_primary_key(stage->dataset->relid))
	{
		char *name = NameStr(TupleDescAttr(stage->desc, number - 1)->attname);

		if (!strings_contain(given, name) || !strings_contain(steady, name))
			return NIL;
		key = lappend(key, name);
	}
	return key;
}

/*
 * Why rows that the flows no longer give may be the only copies, as a sentence; or NULL.  This may
 * read the sources whole, so ask only if such rows have been found.
 */
const char *
stage_find_loss(const Stage *stage)
{
	if (!stage->dataset->allow_reset)
		return "It has allow_reset => false.";
	if (stage->allows_loss && !stage->is_wider)
		return NULL;
	return loss_find_in_flows(stage->dataset, stage->flows, NIL);
}

/* Raise the error for a loss, unless that is NULL. */
void
stage_refuse_loss(const Stage *stage, const char *loss)
{
	const char *name = stage->dataset->name;
	const char *hint = "Narrow the condition; or, if those rows are to go, add allow_loss => true.";

	if (!stage->dataset->allow_reset)
		hint = "Narrow the condition, or define it again with allow_reset => true.";
	else if (stage->is_wider)
		hint = psprintf("Nothing tells which of its rows are in the range.  Have %s select the "
						"columns of the condition or a primary key, or refresh it fully.",
						name);
	if (loss != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot backfill %s without losing rows", name),
				errdetail("Its flows no longer give some rows of the range.  %s", loss),
				errhint("%s", hint));
}
