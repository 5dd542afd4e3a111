/*
 * What a streaming query makes of one row of a stream.
 *
 * The levels between a stream and the result are flattened into expressions over the stream's row,
 * much as the planner pulls up subqueries.  Whatever comes from another item of FROM, a subquery
 * expression or a function that returns a set is unknown, and a Var of UNKNOWN_ENTRY stands for it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "source/call/arguments.h"
#include "source/trace.h"
#include "util/compat.h"
#include "util/relation.h"
#include "util/walk.h"

/* The values of varno.  An unknown Var's varattno is its place in Trace.unknowns. */
#define ROW_ENTRY 1
#define UNKNOWN_ENTRY 2

/* Takes a trace through one level of the query. */
typedef struct Tracer
{
	Query *level;
	Trace *trace;
	int rtindex;  /* of the entry that the rows come from */
	List *inputs; /* its columns; NIL if it is the stream itself */
} Tracer;

typedef struct KindChange
{
	const Trace *trace;
	ChangeKind kind;
} KindChange;

static List *trace_level(List *streams, List *levels);
static Node *flatten(Node *node, Tracer *tracer);

/* The stream's columns that these Vars of the tracer's level are computed from. */
static Bitmapset *
columns_behind(Tracer *tracer, List *vars)
{
	Bitmapset *columns = NULL;

	foreach_node(Var, var, copyObject(vars))
	{
		var->varlevelsup = 0;
		columns =
			bms_add_members(columns, trace_columns(tracer->trace, flatten((Node *) var, tracer)));
	}
	return columns;
}

/* Return a placeholder Var for a node that is computed from these Vars of the tracer's level. */
static Node *
unknown(Tracer *tracer, Node *node, List *vars)
{
	Bitmapset *columns = columns_behind(tracer, vars);
	Trace *trace = tracer->trace;

	trace->unknowns = lappend(trace->unknowns, columns);
	return (Node *) makeVar(UNKNOWN_ENTRY, (AttrNumber) list_length(trace->unknowns),
							exprType(node), exprTypmod(node), exprCollation(node), 0);
}

static void
add_join_columns(Tracer *tracer, List *vars)
{
	Bitmapset *columns = columns_behind(tracer, vars);

	tracer->trace->join_columns = bms_add_members(tracer->trace->join_columns, columns);
}

/* The Vars of its own level that an entry's columns are computed from. */
static List *
lateral_vars(const RangeTblEntry *rte)
{
	if (rte->rtekind == RTE_SUBQUERY)
		return pull_vars_of_level((Node *) rte->subquery, 1);
	return pull_vars_of_level(
		(Node *) list_make3(rte->functions, rte->tablefunc, rte->values_lists), 0);
}

static Node *
flatten_var(Var *var, Tracer *tracer)
{
	const Stream *stream = tracer->trace->stream;
	RangeTblEntry *rte;
	List *columns;
	int number = var->varattno;

	if (var->varlevelsup > 0)
		return unknown(tracer, (Node *) var, NIL);
	rte = rt_fetch(var->varno, tracer->level->rtable);
	if (number == 0 && (rte->rtekind == RTE_JOIN || var->varno == tracer->rtindex))
	{
		expandRTE(rte, var->varno, 0, VAR_RETURNING_DEFAULT, -1, false, NULL, &columns);
		return unknown(tracer, (Node *) var, pull_vars_of_level((Node *) columns, 0));
	}
	if (rte->rtekind == RTE_JOIN)
		return flatten(list_nth(rte->joinaliasvars, number - 1), tracer);
	if (var->varno == tracer->rtindex && tracer->inputs != NIL)
		return copyObjectImpl(list_nth(tracer->inputs, number - 1));

	if (tracer->level == stream->level && var->varno == stream->marker_index &&
		!stream_is_call(stream))
		number += tracer->trace->width;
	else if (var->varno != tracer->rtindex)
		return unknown(tracer, (Node *) var, lateral_vars(rte));
	return (Node *) makeVar(ROW_ENTRY, (AttrNumber) number, var->vartype, var->vartypmod,
							var->varcollid, 0);
}

static Node *
flatten(Node *node, Tracer *tracer)
{
	check_stack_depth();
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return flatten_var((Var *) node, tracer);
	if (IsA(node, SubLink) || (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset) ||
		(IsA(node, OpExpr) && ((OpExpr *) node)->opretset))
		return unknown(tracer, node, pull_vars_of_level(node, 0));
	return expression_tree_mutator(node, flatten, tracer);
}

static void
add_filters(Tracer *tracer, Node *quals)
{
	if (quals != NULL && is_andclause(quals))
	{
		foreach_ptr(Node, qual, ((BoolExpr *) quals)->args)
			add_filters(tracer, qual);
	}
	else if (quals != NULL)
		tracer->trace->filters = lappend(tracer->trace->filters, flatten(quals, tracer));
}

/* The nullable side of an outer join, and its condition, drop no row of the other. */
static void
trace_from_item(Tracer *tracer, Node *item)
{
	const Stream *stream = tracer->trace->stream;
	JoinExpr *join = (JoinExpr *) item;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
	{
		int rtindex = ((RangeTblRef *) item)->rtindex;

		if (rtindex != tracer->rtindex &&
			(tracer->level != stream->level || rtindex != stream->marker_index))
			tracer->trace->is_joined = true;
	}
	else if (join->jointype == JOIN_LEFT || join->jointype == JOIN_RIGHT)
	{
		trace_from_item(tracer, join->jointype == JOIN_LEFT ? join->larg : join->rarg);
		add_join_columns(tracer, pull_vars_of_level(join->quals, 0));
	}
	else
	{
		trace_from_item(tracer, join->larg);
		trace_from_item(tracer, join->rarg);
		if (join->jointype == JOIN_INNER)
			add_filters(tracer, join->quals);
	}
}

/* The trace has come as far as an entry of the level.  Take it on to the level's result. */
static void
trace_through(Trace *trace, Query *level, int rtindex)
{
	Tracer tracer = {level, trace, rtindex, trace->outputs};

	foreach_ptr(Node, item, level->jointree->fromlist)
		trace_from_item(&tracer, item);
	add_filters(&tracer, level->jointree->quals);
	foreach_node(RangeTblEntry, rte, level->rtable)
	{
		if (rte->lateral && foreach_current_index(rte) + 1 != rtindex)
			add_join_columns(&tracer, lateral_vars(rte));
	}
	trace->is_joined |= level->hasTargetSRFs;
	trace->outputs = (List *) flatten((Node *) query_output_expressions(level), &tracer);
}

/* A branch's columns become those of the union. */
static void
trace_through_union(Trace *trace, const Query *level)
{
	List *outputs = NIL;

	foreach_oid(type, castNode(SetOperationStmt, level->setOperations)->colTypes)
	{
		Node *output = list_nth(trace->outputs, foreach_current_index(type));

		outputs =
			lappend(outputs, coerce_to_target_type(NULL, output, exprType(output), type, -1,
												   COERCION_EXPLICIT, COERCE_IMPLICIT_CAST, -1));
	}
	trace->outputs = outputs;
}

static List *
trace_entry(List *streams, List *levels, const RangeTblEntry *rte)
{
	CommonTableExpr *cte;
	List *cte_levels;

	if (rte->rtekind == RTE_SUBQUERY)
		return trace_level(streams, lcons(rte->subquery, list_copy(levels)));
	if (rte->rtekind != RTE_CTE)
		return NIL;
	cte = query_find_cte(levels, rte, &cte_levels);
	return cte->cterecursive ? NIL : trace_level(streams, lcons(cte->ctequery, cte_levels));
}

/* The traces to the result of the first of the levels.  The others are those around it. */
static List *
trace_level(List *streams, List *levels)
{
	Query *level = linitial(levels);
	List *traces = NIL;

	check_stack_depth();
	foreach_ptr(Stream, stream, streams)
	{
		Trace *trace;

		if (stream->level != level)
			continue;
		trace = palloc0(sizeof(Trace));
		trace->stream = stream;
		if (stream_is_call(stream))
			trace->width = call_desc(rt_fetch(stream->table_index, level->rtable))->natts;
		else
			trace->width = relation_columns(stream->relid)->natts;
		trace_through(trace, level, stream->table_index);
		return list_make1(trace);
	}
	foreach_node(RangeTblEntry, rte, level->rtable)
	{
		foreach_ptr(Trace, trace, trace_entry(streams, levels, rte))
		{
			if (level->setOperations != NULL)
				trace_through_union(trace, level);
			else
				trace_through(trace, level, foreach_current_index(rte) + 1);
			traces = lappend(traces, trace);
		}
	}
	return traces;
}

/* A Trace for each way from a stream to the query's result. */
List *
trace_streams(const Query *query)
{
	Query *copy = copyObjectImpl(query);

	return trace_level(stream_find(copy, NULL), list_make1(copy));
}

/* The same for the streams of CHANGES alone. */
List *
trace_changes(const Query *query)
{
	Query *copy = copyObjectImpl(query);
	List *streams = NIL;

	foreach_ptr(Stream, stream, stream_find(copy, NULL))
	{
		if (stream->mode == STREAM_CHANGES)
			streams = lappend(streams, stream);
	}
	return trace_level(streams, list_make1(copy));
}

/* The stream's columns that an expression, or a list of them, depends on, counted from 0. */
Bitmapset *
trace_columns(const Trace *trace, Node *expression)
{
	Bitmapset *columns = NULL;

	foreach_node(Var, var, pull_var_clause(expression, 0))
	{
		if (var->varno == UNKNOWN_ENTRY)
			columns = bms_add_members(columns, list_nth(trace->unknowns, var->varattno - 1));
		else if (var->varattno > 0)
			columns = bms_add_member(columns, var->varattno - 1);
	}
	return columns;
}

static bool
function_may_vary(Oid function, void *arg)
{
	char volatility = func_volatile(function);

	if (volatility != PROVOLATILE_STABLE)
		return volatility == PROVOLATILE_VOLATILE;
	switch (function)
	{
		case F_NOW:
		case F_TRANSACTION_TIMESTAMP:
		case F_STATEMENT_TIMESTAMP:
		case F_AGE_TIMESTAMP:
		case F_AGE_TIMESTAMPTZ:
		case F_CURRENT_SETTING_TEXT:
		case F_CURRENT_SETTING_TEXT_BOOL:
			return true;
		default:
			/* The server's other stable functions rest on settings, which a flow keeps. */
			return function >= FirstGenbkiObjectId;
	}
}

static bool
may_vary(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, SQLValueFunction) || check_functions_in_node(node, function_may_vary, NULL))
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, may_vary, arg, 0);
	return expression_tree_walker(node, may_vary, arg);
}

/* Do the functions in an expression or query give the same result in any refresh? */
bool
trace_is_repeatable(Node *node)
{
	return !may_vary(node, NULL);
}

/* Can an expression of a trace be computed from the stream's row, as it was when that arrived? */
bool
trace_is_known(Node *expression)
{
	foreach_node(Var, var, pull_var_clause(expression, 0))
	{
		if (var->varno == UNKNOWN_ENTRY)
			return false;
	}
	return trace_is_repeatable(expression);
}

/* Does an expression depend on _change_type? */
bool
trace_reads_kind(const Trace *trace, Node *expression)
{
	return bms_is_member(trace->width + CHANGE_TYPE, trace_columns(trace, expression));
}

/* The number in the stream's row of the column that an expression is, or 0. */
static AttrNumber
plain_column(Node *expression)
{
	const Var *var = (Var *) expression;

	if (!IsA(expression, Var) || var->varno != ROW_ENTRY)
		return InvalidAttrNumber;
	return var->varattno;
}

/* The number of the table's column that an expression is, or 0. */
AttrNumber
trace_table_column(const Trace *trace, Node *expression)
{
	if (plain_column(expression) > trace->width)
		return InvalidAttrNumber;
	return plain_column(expression);
}

/* Which of the columns that CHANGES adds an expression is, or -1. */
int
trace_change_column(const Trace *trace, Node *expression)
{
	return Max(plain_column(expression) - trace->width - 1, -1);
}

static Node *
change_kind(Node *node, KindChange *change)
{
	if (node == NULL)
		return NULL;
	if (change->kind == CHANGE_TRUNCATE &&
		trace_table_column(change->trace, node) != InvalidAttrNumber)
		return (Node *) makeNullConst(exprType(node), exprTypmod(node), exprCollation(node));
	if (trace_change_column(change->trace, node) != CHANGE_TYPE)
		return expression_tree_mutator(node, change_kind, change);
	return (Node *) makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
							  CStringGetTextDatum(change_kind_names[change->kind]), false, false);
}

/* An expression, or a list of them, as it is for rows of one _change_type. */
Node *
trace_with_kind(const Trace *trace, Node *expression, ChangeKind kind)
{
	return change_kind(expression, &(KindChange){trace, kind});
}

/* Could a row of that _change_type meet the filters? */
bool
trace_may_pass(const Trace *trace, ChangeKind kind)
{
	foreach_ptr(Node, filter, trace->filters)
	{
		Const *value = (Const *) eval_const_expressions(NULL, trace_with_kind(trace, filter, kind));

		if (IsA(value, Const) && (value->constisnull || !DatumGetBool(value->constvalue)))
			return false;
	}
	return true;
}

/* Do the filters keep out every insert and update, but not every delete? */
bool
trace_passes_only_departures(const Trace *trace)
{
	return !trace_may_pass(trace, CHANGE_INSERT) && !trace_may_pass(trace, CHANGE_UPDATE) &&
		   trace_may_pass(trace, CHANGE_DELETE);
}
