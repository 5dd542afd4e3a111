/*
 * Telling which rows of a streaming query stand for deletes.
 *
 * No expectation tests a delete or truncate from CHANGES, or a tombstone among messages.  That goes
 * by where a row came from, not by the names of its columns: a flag is carried up from the stream.
 * A streaming table that stores such rows passes them on.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "catalog/definition.h"
#include "catalog/flow.h"
#include "format/message/message.h"
#include "source/call/arguments.h"
#include "source/carry.h"
#include "source/deletes.h"
#include "source/trace.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

/* Does the flow read messages, for STREAM_CALL, or else CHANGES? */
static bool
reads_source(const Flow *flow, StreamMode mode)
{
	if (mode == STREAM_CALL)
		return flow->topics != NIL;
	return definition_calls(flow->definition, internal_function(CHANGES_MARKER)) ||
		   definition_calls(flow->definition, internal_function(OLD_ROWS_MARKER));
}

/* Is it a table that such rows are appended to, directly or not? */
static bool
descends_from(Oid relid, StreamMode mode)
{
	const Dataset *dataset = dataset_by_relid(relid);

	check_stack_depth();
	if (dataset == NULL || dataset->kind != DATASET_APPEND)
		return false;
	foreach_ptr(Flow, flow, flow_list(dataset->id))
	{
		if (reads_source(flow, mode))
			return true;
		foreach_oid(input, definition_relations(internal_relation(flow->definition)))
		{
			if (input != relid && descends_from(input, mode))
				return true;
		}
	}
	return false;
}

static Expr *
test_kind(Expr *value, ChangeKind kind)
{
	Const *other = makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
							 CStringGetTextDatum(change_kind_names[kind]), false, false);

	return (Expr *) makeFuncExpr(F_TEXTEQ, BOOLOID, list_make2(copyObjectImpl(value), other),
								 InvalidOid, C_COLLATION_OID, COERCE_EXPLICIT_CALL);
}

/* The column of that entry, counted from 0, is a _deleted or a _change_type. */
static Expr *
test_column(int rtindex, int column, Oid type)
{
	Expr *value = (Expr *) makeVar(rtindex, (AttrNumber) (column + 1), type, -1,
								   type == TEXTOID ? DEFAULT_COLLATION_OID : InvalidOid, 0);

	if (type == BOOLOID)
		return value;
	return make_orclause(list_make3(test_kind(value, CHANGE_DELETE),
									test_kind(value, CHANGE_UPDATE_OLD),
									test_kind(value, CHANGE_TRUNCATE)));
}

static int
typed_column(TupleDesc desc, const char *name, Oid type)
{
	int column = column_index(desc, name);

	return column >= 0 && TupleDescAttr(desc, column)->atttypid == type ? column : -1;
}

/* A log is sure to have only the columns that the query reads. */
static Expr *
test_stored(const Stream *stream, StreamMode origin, const char *name, Oid type)
{
	int column = typed_column(relation_columns(stream->relid), name, type);
	const Bitmapset *read = query_columns_read(stream->level, stream->table_index);

	if (column < 0 || !(bms_is_member(column + 1, read) || bms_is_member(0, read)) ||
		!descends_from(stream->relid, origin))
		return NULL;
	return test_column(stream->table_index, column, type);
}

/* An expression that tells whether a row of the stream is a delete, or NULL if none is. */
static Expr *
test_stream(const Stream *stream, void *arg)
{
	const RangeTblEntry *rte = rt_fetch(stream->table_index, stream->level->rtable);
	Expr *of_changes;
	Expr *of_messages;

	if (stream_is_call(stream) && !stream->source->gives_messages)
		return NULL;
	if (stream->mode == STREAM_CHANGES)
		return test_column(stream->marker_index, CHANGE_TYPE, TEXTOID);
	if (stream_is_call(stream))
		return test_column(stream->table_index, column_index(call_desc(rte), DELETED_COLUMN),
						   BOOLOID);
	of_changes = test_stored(stream, STREAM_CHANGES, change_column_names[CHANGE_TYPE], TEXTOID);
	of_messages = test_stored(stream, STREAM_CALL, DELETED_COLUMN, BOOLOID);
	if (of_changes != NULL && of_messages != NULL)
		return make_orclause(list_make2(of_changes, of_messages));
	return of_changes ? of_changes : of_messages;
}

/*
 * Give the query a last column that tells whether a row stands for a delete, and return its
 * position, counted from 0.  If none can, return -1.
 */
int
deletes_show(Query *query)
{
	return carry_column(query, "dlt_is_delete", BOOLOID, test_stream, NULL);
}

/* Would a row of this kind, which tells of rows that have gone, look like one that has come? */
static void
refuse_if_hidden(const Trace *trace, ChangeKind kind, const Dataset *dataset)
{
	if (trace_reads_kind(trace, (Node *) trace->outputs) || !trace_may_pass(trace, kind) ||
		(!trace_may_pass(trace, CHANGE_INSERT) && !trace_may_pass(trace, CHANGE_UPDATE)))
		return;
	ereport(
		ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
		errmsg("cannot append the changes of %s to %s without their _change_type",
			   relation_name(trace->stream->relid), dataset->name),
		errdetail("A change of type \"%s\" would look like a new row.", change_kind_names[kind]),
		errhint("Select _change_type, or filter on it. To keep a copy of the table, use "
				"dlt.apply_changes."));
}

static void
refuse_hidden_rows(const Trace *trace, const Dataset *dataset)
{
	refuse_if_hidden(trace, CHANGE_DELETE, dataset);
	if (trace->stream->has_old_rows)
		refuse_if_hidden(trace, CHANGE_UPDATE_OLD, dataset);
}

/* Refuse a query that would append the rows that CHANGES deletes as if they were new. */
void
deletes_refuse_hidden(const Query *query, const Dataset *dataset)
{
	foreach_ptr(Trace, trace, trace_changes(query))
		refuse_hidden_rows(trace, dataset);
}

/*
 * The same for a truncate, once there is one.  A query that 0.1.0 accepted is refused here too,
 * unless rows have only been inserted.  The flow keeps its position, so a better query loses
 * nothing.
 */
void
deletes_check_backlog(const Query *query, List *cursors, const Dataset *dataset)
{
	foreach_ptr(Cursor, cursor, cursors)
	{
		const ChangeCounts *counts = &cursor->backlog.counts;
		bool has_old_rows = counts->updates + counts->deletes + counts->purges > 0;
		bool has_truncate = (cursor->backlog.marks & (MARK_TRUNCATED | MARK_RESET)) != 0;

		if (!cursor->reader->started || (!has_old_rows && !has_truncate))
			continue;
		foreach_ptr(Trace, trace, trace_changes(query))
		{
			if (trace->stream->relid == cursor->relid && has_old_rows)
				refuse_hidden_rows(trace, dataset);
			if (trace->stream->relid == cursor->relid && has_truncate)
				refuse_if_hidden(trace, CHANGE_TRUNCATE, dataset);
		}
	}
}
