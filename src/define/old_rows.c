/*
 * What the old rows of a streaming table get in a column that it gains.
 *
 * If the source's column is newer than every row that the flow has read, and gave its own old rows
 * one value, then ours get that value.  It is a default for as long as the column is being added,
 * so nothing is rewritten, and a history has it in all versions.  In any other case only a mirror
 * or a snapshot can know the values, and its next refresh looks them up; see cdc/new_values.c.
 *
 * A table keeps a column that its source drops.  If the source gains another of that name, the
 * column "returns", and what the old rows have in it is out of date.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "capture/logged.h"
#include "catalog/definition.h"
#include "catalog/event.h"
#include "catalog/provenance.h"
#include "catalog/source.h"
#include "define/alter.h"
#include "define/columns.h"
#include "define/migrate.h"
#include "define/old_rows.h"
#include "define/widen.h"
#include "pipeline/gain.h"
#include "source/departures.h"
#include "source/trace.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

/* A column of a streamed table that the query passes on as it is. */
typedef struct Origin
{
	const Source *source;
	Reader *reader;
	Form_pg_attribute column;
	const LateColumn *late; /* or NULL */
} Origin;

/* False unless this way through the query gives the output from a table that the flow has read. */
static bool
find_origin(const Trace *trace, int output, const Flow *flow, Origin *origin)
{
	AttrNumber number;

	if (stream_is_call(trace->stream))
		return false;
	number = trace_table_column(trace, list_nth(trace->outputs, output));
	*origin = (Origin){source_by_relid(trace->stream->relid)};
	if (number <= 0 || origin->source == NULL)
		return false;
	origin->reader = reader_get(flow->id, origin->source->id);
	origin->column = TupleDescAttr(relation_columns(trace->stream->relid), number - 1);
	foreach_ptr(LateColumn, late, origin->source->late_columns)
	{
		if (strcmp(late->name, NameStr(origin->column->attname)) == 0)
			origin->late = late;
	}
	return origin->reader != NULL;
}

/* Was the column added after the old query was bound, and after all that the flow has read? */
static bool
is_newer_than_rows(const Origin *origin, const Flow *old_flow)
{
	List *streams = stream_find(definition_load(old_flow->definition), NULL);
	const Stream *stream = list_length(streams) == 1 ? linitial(streams) : NULL;
	List *consumed = origin->reader->consumed;

	if (stream == NULL || stream->relid != origin->source->relid ||
		origin->column->attnum <=
			list_length(rt_fetch(stream->table_index, stream->level->rtable)->eref->colnames))
		return false;
	return consumed == NIL ||
		   ((IdRange *) llast(consumed))->last <= (origin->late ? origin->late->last_batch : 0);
}

/*
 * As text, the one value that the source's old rows all got; or NULL if that is not known.  That a
 * column has no default now proves nothing, since it may have had one before a rewrite.
 */
static char *
find_common_value(const Origin *origin)
{
	if (origin->late != NULL)
		return origin->late->value;
	return logged_value_in_older_rows(origin->source->relid, NameStr(origin->column->attname));
}

/* Is it known what all of the table's rows would have had in this output of the query? */
static bool
find_value(const Request *request, const Flow *old_flow, int output, const char *name, char **value)
{
	List *traces = trace_streams(request->query);
	Origin origin;

	if (list_length(traces) != 1 || provenance_list(old_flow->dataset_id) != NIL)
		return false;
	for (int i = 0; i < list_length(request->old_values); i += 2)
	{
		*value = list_nth(request->old_values, i + 1);
		if (strcmp(list_nth(request->old_values, i), name) == 0)
			return true;
	}
	return find_origin(linitial(traces), output, old_flow, &origin) &&
		   is_newer_than_rows(&origin, old_flow) && (*value = find_common_value(&origin)) != NULL;
}

static void
set_default(Column *column, char *value, Oid type)
{
	Constraint *constraint = makeNode(Constraint);
	A_Const *constant = makeNode(A_Const);
	TypeCast *cast = makeNode(TypeCast);

	constant->val.sval = (String){T_String, value};
	cast->arg = (Node *) constant;
	cast->typeName = makeTypeNameFromOid(getBaseType(type), -1);
	constraint->contype = CONSTR_DEFAULT;
	constraint->raw_expr = (Node *) cast;
	constant->location = cast->location = constraint->location = -1;
	column->definition = copyObject(column->definition);
	column->definition->constraints = lappend(column->definition->constraints, constraint);
}

/*
 * A flow may not start to read a column whose values its waiting rows lack.  Lift that for an
 * output that decides nothing, so that those rows get a null for now, like the old ones.
 */
static void
accept_waiting_rows(const Query *query, int output, const Flow *flow)
{
	foreach_ptr(Trace, trace, trace_streams(query))
	{
		Origin origin;

		if (!find_origin(trace, output, flow, &origin) || origin.late == NULL ||
			origin.late->value != NULL ||
			bms_is_member(origin.column->attnum - 1, trace_columns(trace, (Node *) trace->filters)))
			continue;
		origin.reader->columns = strings_add(origin.reader->columns, origin.late->name);
		reader_save(origin.reader);
	}
}

/* The Columns that the drafted flow gives, and that the table has although no flow fills them. */
static List *
returning_columns(const Dataset *dataset, const Request *request, const Flow *flow)
{
	TupleDesc given = columns_filled_by(flow, query_result_desc(request->query));
	List *columns = NIL;

	foreach_ptr(char, name, gain_idle_columns(dataset))
	{
		if (column_index(given, name) >= 0)
			columns = lappend(columns, column_of_desc(given, name));
	}
	return columns;
}

/*
 * Give an exact mirror's returning columns their new types, as a migration would.  It has no use
 * for their old values.  Call before the table's columns are planned.
 */
void
old_rows_retype(const Dataset *dataset, const Request *request, const Flow *flow)
{
	foreach_ptr(Column, given, returning_columns(dataset, request, flow))
	{
		const Column *stored = column_of_relation(dataset->relid, given->name);
		Migration *migration;

		if (!gain_may_retype(dataset, flow) || request->columns != NULL ||
			column_widens(stored, given) || column_widens(given, stored))
			continue;
		migration = migration_begin(
			psprintf("column \"%s\" of %s was retyped", given->name, dataset->name));
		alter_dataset(migration, dataset, list_make1(given), list_make1(given->name));
		migration_finish(migration);
	}
}

/* Have a mirror that is not exact look up a returning column, or say that it cannot. */
static void
renew_values(const Dataset *dataset, const Request *request, Flow *flow, bool is_only_flow,
			 char *name)
{
	if (is_only_flow && !dataset->has_history && !flow->ignore_null_updates &&
		departures_have_unique_keys(request->query, dataset->keys))
		flow->unfilled = strings_add(list_copy(flow->unfilled), name);
	else
		event_warn(NULL, dataset, "column returned",
				   psprintf("its old rows keep their former values in column \"%s\"", name),
				   "A row gets the source's new value when it next changes.",
				   "To read them all again, refresh with full_refresh => true.");
}

/*
 * Decide for each column that the reshape adds to a table which keeps its rows.  This changes those
 * columns' definitions, and the drafted flow.
 */
OldRows
old_rows_plan(Reshape *reshape, const Request *request, Flow *flow, const Flow *old_flow,
			  bool is_only_flow)
{
	const Dataset *dataset = reshape->dataset;
	TupleDesc given = query_result_desc(request->query);
	bool is_mirror =
		flow->kind == FLOW_APPLY_CHANGES && streams_have_changes(stream_find(request->query, NULL));
	bool can_look_up = is_mirror || flow->kind == FLOW_SNAPSHOT;
	OldRows result = {NIL};

	foreach_ptr(Column, column, returning_columns(dataset, request, flow))
	{
		if (is_mirror || request->is_growth)
			accept_waiting_rows(request->query, column_index(given, column->name), old_flow);
		if (is_mirror && !flow->is_exact)
			renew_values(dataset, request, flow, is_only_flow, column->name);
		result.are_lacking |= can_look_up;
	}
	if (!can_look_up && !dataset->adds_columns)
		return result;
	foreach_ptr(Column, column, reshape->added)
	{
		int output = column_index(given, column->name);
		char *value;

		if (output < 0 || column->default_value != NULL || column->automatic != NIL)
			continue;
		if (is_only_flow && find_value(request, old_flow, output, column->name, &value))
		{
			set_default(column, value, TupleDescAttr(given, output)->atttypid);
			result.defaulted = lappend(result.defaulted, column->name);
			continue;
		}
		if (is_mirror || request->is_growth)
			accept_waiting_rows(request->query, output, old_flow);
		result.are_lacking |= can_look_up;

		/* Without a history, a snapshot or an exact mirror's second pass updates the rows anyway.
		 */
		if (can_look_up && (dataset->has_history || (is_mirror && !flow->is_exact)))
			flow->unfilled = strings_add(list_copy(flow->unfilled), column->name);
	}

	/* A query that has only gained columns with known values makes the same of its old rows. */
	if (request->is_growth && reshape->added != NIL && reshape->retyped == NIL &&
		!result.are_lacking && !old_flow->must_reread)
	{
		flow->must_reread = false;
		flow->signature = NULL;
	}
	return result;
}

/* Call once the table has been altered. */
void
old_rows_finish(const Dataset *dataset, const OldRows *old_rows)
{
	foreach_ptr(char, name, old_rows->defaulted)
		ddl_run_sql("ALTER TABLE %s ALTER %s DROP DEFAULT", dataset->name, quote_identifier(name));
}
