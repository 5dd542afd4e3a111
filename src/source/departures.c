/*
 * "Departures": what a streaming query had made of the rows that leave its streams.
 *
 * A row that is deleted, or replaced by an update, must take with it what the query gave for it
 * when it arrived.  Running the query again would not tell, if that reads other tables or the
 * clock.  So we compute the keys from the old row alone, and test just the conditions that cannot
 * have changed.  If there are others, the row may never have been in the result, and that matters
 * unless an index shows that no other row can have its key.
 *
 * Keys that come from a function which returns a set cannot be had that way.  Then the query itself
 * is run on the old rows, provided that it reads nothing else.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "source/departures.h"
#include "source/read.h"
#include "source/unique.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/names.h"
#include "util/walk.h"

/* A Trace that is ready to run. */
typedef struct Route
{
	Oid relid;
	ExprState *filter;
	bool takes_only_deletes; /* no arrival passes it, so it is for the rows of other flows */
	bool is_certain;		 /* that a row which passes it held its key */
	bool may_fail;			 /* on a row that a join or an unknown condition kept from it */
	ProjectionInfo *all;	 /* the wanted columns */
	ProjectionInfo *keys;
} Route;

/* An old row on its way along a route. */
typedef struct Trial
{
	const Route *route;
	ExprContext *context;
	TupleTableSlot *result; /* NULL unless it passes the filter */
} Trial;

struct Departures
{
	DepartureSink sink;
	void *arg;
	bool has_unique_keys;
	ExprContext *context;
	List *routes;

	/* For running the query itself. */
	StreamQuery *run; /* or NULL */
	List *kinds;	  /* to show each old row as, since it is not known how it arrived */
};

static Node *
output_named(const Trace *trace, const Query *query, const char *name)
{
	return list_nth(trace->outputs, column_index(query_result_desc(query), name));
}

/* One of the keys that cannot be computed from an old row alone, or NULL. */
static char *
find_unknown_key(const Query *query, List *keys)
{
	foreach_ptr(Trace, trace, trace_changes(query))
	{
		foreach_ptr(char, key, keys)
		{
			if (!trace_is_known(output_named(trace, query, key)))
				return key;
		}
	}
	return NULL;
}

/* One of the keys that reads a column which CHANGES adds, and so is new with each change; or NULL.
 */
static char *
find_passing_key(const Query *query, List *keys)
{
	foreach_ptr(Trace, trace, trace_changes(query))
	{
		foreach_ptr(char, key, keys)
		{
			foreach_ptr(Node, var, pull_var_clause(output_named(trace, query, key), 0))
			{
				if (trace_change_column(trace, var) >= 0)
					return key;
			}
		}
	}
	return NULL;
}

/* Does the result depend on the rows of the streams alone? */
static bool
reads_only_streams(const Query *query)
{
	Query *copy = copyObjectImpl(query);
	int others = 0;

	/* A stream's marker function is not called. */
	foreach_ptr(Stream, stream, stream_find(copy, NULL))
	{
		rte_change_kind(list_nth(stream->level->rtable, stream->table_index - 1), RTE_RESULT);
		rte_change_kind(list_nth(stream->level->rtable, stream->marker_index - 1), RTE_RESULT);
	}
	foreach_node(Query, level, query_levels(copy))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
			others += rte->rtekind == RTE_RELATION;
	}
	return others == 0 && trace_is_repeatable((Node *) copy);
}

void
departures_refuse_key(const char *key, const char *target)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("cannot follow deletes into %s by key \"%s\"", target, key),
			errdetail("The key that a deleted row had cannot be computed from that row alone."),
			errhint("Compute the keys from the stream's columns with immutable functions, or use "
					"a materialized view. To keep deleted rows, add apply_as_deletes => 'false'."));
}

/* Refuse keys by which a row that leaves could not be found.  The target's name is for the error.
 */
void
departures_refuse_unknown(const Query *query, List *keys, const char *target)
{
	const char *key = find_passing_key(query, keys);

	if (key == NULL && !reads_only_streams(query))
		key = find_unknown_key(query, keys);
	if (key != NULL)
		departures_refuse_key(key, target);
}

/* Does the query read one table's changes, with keys that include the columns of a unique index? */
bool
departures_have_unique_keys(const Query *query, List *keys)
{
	List *traces = trace_changes(query);
	const Trace *trace = linitial(traces);
	Bitmapset *columns = NULL;

	if (list_length(traces) > 1 || list_length(stream_find(copyObjectImpl(query), NULL)) > 1)
		return false;
	foreach_ptr(char, key, keys)
	{
		AttrNumber column = trace_table_column(trace, output_named(trace, query, key));

		if (column != InvalidAttrNumber)
			columns = bms_add_member(columns, column);
	}
	return unique_by_columns(trace->stream->relid, columns, list_length(keys) > 1);
}

/* Gives those of the named columns that are known and the stream's own, and nulls for the rest. */
static ProjectionInfo *
prepare_outputs(Departures *self, const Trace *trace, TupleDesc desc, List *names)
{
	List *targets = NIL;

	foreach_ptr(Node, output, trace->outputs)
	{
		int i = foreach_current_index(output);
		Expr *value = (Expr *) makeNullConst(exprType(output), -1, InvalidOid);

		if (trace_change_column(trace, output) >= 0 ||
			(strings_contain(names, NameStr(TupleDescAttr(desc, i)->attname)) &&
			 trace_is_known(output)))
			value = expression_planner((Expr *) output);
		targets = lappend(targets, makeTargetEntry(value, (AttrNumber) (i + 1), NULL, false));
	}
	return ExecBuildProjectionInfo(targets, self->context,
								   MakeSingleTupleTableSlot(desc, &TTSOpsVirtual), NULL, NULL);
}

/* Does the query give the columns of these names without computing anything? */
static bool
are_plain(const Trace *trace, TupleDesc desc, List *names)
{
	foreach_ptr(char, name, names)
	{
		int column = column_index(desc, name);

		if (column >= 0 && !IsA(list_nth(trace->outputs, column), Var))
			return false;
	}
	return true;
}

static Route *
prepare_route(Departures *self, const Trace *trace, TupleDesc desc, List *keys, List *wanted)
{
	Route *route = palloc0(sizeof(Route));
	List *filters = NIL;
	Node *filter;

	route->relid = trace->stream->relid;
	route->is_certain = !trace->is_joined;
	foreach_ptr(Node, condition, trace->filters)
	{
		if (trace_is_known(condition))
			filters = lappend(filters, condition);
		else
			route->is_certain = false;
	}

	filter = (Node *) make_ands_explicit(filters);
	route->takes_only_deletes = trace_passes_only_departures(trace);

	/* Otherwise the row arrived as an insert or as an update. */
	if (!route->takes_only_deletes && trace_reads_kind(trace, filter))
		filter = (Node *) make_orclause(list_make2(trace_with_kind(trace, filter, CHANGE_INSERT),
												   trace_with_kind(trace, filter, CHANGE_UPDATE)));
	route->filter = ExecInitQual(list_make1(expression_planner((Expr *) filter)), NULL);
	route->all = prepare_outputs(self, trace, desc, list_concat_copy(keys, wanted));

	/* An expression might fail on a row that the filter keeps from it. */
	if (self->has_unique_keys && are_plain(trace, desc, keys))
		route->keys = prepare_outputs(self, trace, desc, keys);
	route->may_fail = !route->is_certain &&
					  (filters != NIL || !are_plain(trace, desc, list_concat_copy(keys, wanted)));
	route->is_certain |= self->has_unique_keys;
	return route;
}

static void
put_result(TupleTableSlot *row, void *arg)
{
	Departures *self = arg;

	self->sink(row, true, self->arg);
}

/*
 * The keys, and the other columns that are wanted, are named as in the query's result.  Columns
 * that CHANGES adds are always given.  departures_refuse_unknown() must have accepted the keys.
 * They are unique if departures_have_unique_keys() says so and the target has no other source.
 */
Departures *
departures_begin(const Query *query, List *keys, bool has_unique_keys, List *wanted,
				 DepartureSink sink, void *arg)
{
	Departures *self = palloc0(sizeof(Departures));

	self->sink = sink;
	self->arg = arg;
	if (find_unknown_key(query, keys) != NULL)
	{
		self->run = stream_query_begin(query, (RowSink){put_result, self});
		self->kinds = list_make1_int(CHANGE_INSERT);
		foreach_ptr(Trace, trace, trace_changes(query))
		{
			if (trace_reads_kind(trace, (Node *) trace->filters))
				self->kinds = list_append_unique_int(self->kinds, CHANGE_UPDATE);
		}
		return self;
	}
	self->has_unique_keys = has_unique_keys;
	self->context = CreateStandaloneExprContext();
	foreach_ptr(Trace, trace, trace_changes(query))
		self->routes = lappend(self->routes,
							   prepare_route(self, trace, query_result_desc(query), keys, wanted));
	return self;
}

static void
store_old_row(const Departures *self, const Cursor *cursor, TupleTableSlot *row)
{
	Datum *type = row->tts_values + row->tts_tupleDescriptor->natts - CHANGE_COLUMNS + CHANGE_TYPE;
	Datum own_type = *type;

	foreach_int(kind, self->kinds)
	{
		*type = CStringGetTextDatum(change_kind_names[kind]);
		stream_query_put_change(self->run, cursor->relid, row, kind);
	}
	*type = own_type;
}

static void
run_trial(void *arg)
{
	Trial *trial = arg;

	if (ExecQualAndReset(trial->route->filter, trial->context))
		trial->result = ExecProject(trial->route->all);
}

/* Take a delete, or the old row of an update, from changes_load(). */
void
departures_put(Departures *self, const Cursor *cursor, TupleTableSlot *row, ChangeKind kind)
{
	if (self->run != NULL)
		store_old_row(self, cursor, row);
	foreach_ptr(Route, route, self->routes)
	{
		Trial trial = {route, self->context};

		if (route->relid != cursor->relid || (route->takes_only_deletes && kind != CHANGE_DELETE))
			continue;
		self->context->ecxt_scantuple = row;

		/* A row on which these expressions fail cannot have been in the result. */
		if (route->may_fail)
			(void) attempt(run_trial, &trial);
		else
			run_trial(&trial);
		if (trial.result != NULL)
			self->sink(trial.result, route->is_certain, self->arg);
		else if (route->keys != NULL)
		{
			/* It may have passed the filter that the flow had then. */
			self->sink(ExecProject(route->keys), false, self->arg);
		}
	}
}

void
departures_end(Departures *self)
{
	if (self->run == NULL)
	{
		FreeExprContext(self->context, true);
		return;
	}
	stream_query_end(self->run);
}
