/*
 * Compiling window functions and DISTINCT ON.
 *
 * The functions that share a PARTITION BY make one RESCOPE step, whose scope is that partition.
 * DISTINCT ON keeps the rows whose row_number() is 1.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "ivm/compile/call.h"
#include "ivm/compile/sublink.h"
#include "ivm/compile/window.h"
#include "util/compat.h"
#include "util/row.h"
#include "util/walk.h"

typedef struct Window
{
	WindowClause *clause;
	List *partition; /* of SortKey */
	List *order;
} Window;

static List *
add_sort_keys(Query *query, List *keys, List *columns)
{
	List *clauses = NIL;

	foreach_ptr(SortKey, key, keys)
	{
		TargetEntry *target = query_add_target(query, expr_bind(key->value, columns), true);
		SortGroupClause *clause = copyObject(key->clause);

		clause->tleSortGroupRef = target->ressortgroupref = target->resno;
		clauses = lappend(clauses, clause);
	}
	return clauses;
}

/* The rows with the values of the calls, which use windows that share their partition. */
static Rows *
add_calls(Level *level, const Rows *rows, List *windows, List *calls, List *vars)
{
	Step *step = step_copying(STEP_RESCOPE, list_make1(rows->step), vars);
	Query *query = query_of_name("", list_length(rows->columns));

	foreach_ptr(Node, target, list_concat_copy(rows->columns, calls))
		(void) query_add_target(query, expr_bind(target, rows->columns), false);
	foreach_ptr(Window, window, windows)
	{
		WindowClause *clause = copyObject(window->clause);

		clause->name = clause->refname = NULL;
		clause->copiedOrder = false;
		clause->partitionClause = add_sort_keys(query, window->partition, rows->columns);
		clause->orderClause = add_sort_keys(query, window->order, rows->columns);
		query->windowClause = lappend(query->windowClause, clause);
	}
	query->hasWindowFuncs = true;
	step->windows = query;

	/* A scope that leaves out a key is only larger than it need be. */
	foreach_ptr(SortKey, key, ((Window *) linitial(windows))->partition)
	{
		if (sort_key_has_default_equality(key) && type_can_match_by_value(exprType(key->value)))
			step->scope = list_append_unique_int(
				step->scope, vars_position(rows->columns, castNode(Var, key->value)));
	}
	return rows_create(level, step, list_concat_copy(rows->columns, vars));
}

static Window *
find_window(List *windows, const WindowFunc *call)
{
	foreach_ptr(Window, window, windows)
	{
		if (window->clause->winref == call->winref)
			return window;
	}
	return NULL;
}

/* With no ORDER BY all rows are peers, yet some functions show the order they came in. */
static bool
follows_arrival(const WindowFunc *call, const WindowClause *clause)
{
	const char *name = get_func_name(call->winfnoid);

	if (clause->orderClause != NIL)
		return false;
	if (!call->winagg)
		return strstr(name, "rank") == NULL && strcmp(name, "cume_dist") != 0;
	return strstr(name, "agg") != NULL ||
		   ((clause->frameOptions & FRAMEOPTION_ROWS) &&
			!((clause->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
			  (clause->frameOptions & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)));
}

static List *
list_windows(Level *level, List *calls, List *targets)
{
	List *windows = NIL;

	foreach_node(WindowClause, clause, level->query->windowClause)
	{
		Window *window = palloc(sizeof(Window));
		Node *frame = (Node *) list_make2(clause->startOffset, clause->endOffset);
		bool is_used = false;

		foreach_node(WindowFunc, call, calls)
		{
			if (call->winref != clause->winref)
				continue;
			is_used = true;
			if (level->arrival != NIL && follows_arrival(call, clause))
				level_fail(level, "a window without ORDER BY relies on the order of a subquery");
		}
		if (!is_used)
			continue;
		if (expr_find(frame, T_SubLink) != NIL)
			level_fail(level, "a window's frame has a subquery");
		level_require_stable(level, frame);
		window->clause = clause;
		window->partition = level_sort_keys(level, clause->partitionClause, targets);
		window->order = level_sort_keys(level, clause->orderClause, targets);
		windows = lappend(windows, window);
	}
	return windows;
}

static List *
window_keys(const Window *window)
{
	return list_concat_copy(window->partition, window->order);
}

/* Compute what the windows and the targets read.  The windows and the calls then read its Vars. */
static Rows *
compile_inputs(InnerJoin *from, List *windows, List **calls, List *targets)
{
	List *passed = vars_read(join_columns(from), (Node *) targets);
	List *inputs = list_copy(passed);
	List *vars;

	foreach_ptr(Window, window, windows)
		inputs = list_concat_unique(inputs, sort_key_values(window_keys(window)));
	*calls = copyObject(*calls);
	foreach_node(WindowFunc, call, *calls)
	{
		call->args = call_guard_arguments(call->args, call->aggfilter);
		inputs = list_concat_unique(inputs,
									call_inputs((Node *) list_make2(call->args, call->aggfilter)));
	}
	vars = list_concat(passed,
					   level_new_vars(from->level, list_copy_tail(inputs, list_length(passed))));
	*calls = (List *) expr_replace((Node *) *calls, inputs, vars);
	foreach_ptr(Window, window, windows)
	{
		foreach_ptr(SortKey, key, window_keys(window))
			key->value = list_nth(vars, exprs_position(inputs, key->value));
	}
	if (expr_find((Node *) *calls, T_SubLink) != NIL)
		level_fail(from->level, "it passes on an anonymous record");
	level_require_stable(from->level, (Node *) *calls);
	inputs = sublinks_lift(from, inputs, NIL);
	return join_project(from, inputs, vars);
}

static bool
share_partition(const Window *a, const Window *b)
{
	return equal(a->clause->partitionClause, b->clause->partitionClause);
}

/* Changes the targets to read the functions' values. */
InnerJoin *
windows_compile(InnerJoin *from, List **targets)
{
	Level *level = from->level;
	List *calls = expr_find((Node *) *targets, T_WindowFunc);
	List *vars = level_new_vars(level, calls);
	List *windows = list_windows(level, calls, *targets);
	Rows *rows;

	if (calls == NIL)
		return from;
	*targets = (List *) expr_replace((Node *) *targets, calls, vars);
	foreach_ptr(Window, window, windows)
	{
		foreach_ptr(SortKey, key, window_keys(window))
		{
			if (expression_returns_set(key->value))
				level_fail(level, "a window's key is a set-returning function");
		}
	}
	level->arrival = NIL;
	rows = compile_inputs(from, windows, &calls, *targets);

	while (windows != NIL)
	{
		List *own = NIL;
		List *own_calls = NIL;
		List *own_vars = NIL;

		foreach_ptr(Window, window, windows)
		{
			if (share_partition(window, linitial(windows)))
				own = lappend(own, window);
		}
		foreach_node(WindowFunc, call, calls)
		{
			if (find_window(own, call) == NULL)
				continue;
			own_calls = lappend(own_calls, call);
			own_vars = lappend(own_vars, list_nth(vars, foreach_current_index(call)));
		}
		rows = add_calls(level, rows, own, own_calls, own_vars);
		windows = list_difference_ptr(windows, own);
	}
	return join_of(level, rows);
}

/* The keys are columns of the rows.  We store only whether a row is first, which seldom changes. */
Rows *
distinct_on_compile(Level *level, Rows *rows, List *partition, List *order)
{
	Window window = {makeNode(WindowClause), partition, order};
	WindowFunc *number = makeNode(WindowFunc);
	List *calls = list_make1(make_call(F_INT8EQ, list_make2(number, make_int8(1))));
	List *vars;
	Rows *numbered;
	Step *step;

	number->winfnoid = F_ROW_NUMBER;
	number->wintype = INT8OID;
	number->winref = window.clause->winref = 1;
	window.clause->frameOptions = FRAMEOPTION_DEFAULTS;
	vars = level_new_vars(level, calls);
	numbered = add_calls(level, rows, list_make1(&window), calls, vars);
	step =
		step_select(list_make1(numbered->step),
					(List *) expr_bind((Node *) vars, numbered->columns), step_vars(rows->step, 0));
	step->has_key = true;
	step->key = NIL;
	foreach_ptr(SortKey, key, partition)
		step->key = list_append_unique_int(step->key,
										   vars_position(rows->columns, castNode(Var, key->value)));
	return rows_create(level, step, rows->columns);
}
