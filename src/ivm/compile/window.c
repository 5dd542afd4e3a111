/*
 * Compiling window functions and DISTINCT ON.
 *
 * The functions that share a PARTITION BY make one WINDOW step for each ORDER BY. If one of them
 * needs its whole partition, they make a single PARTITION_RECOMPUTE step instead, which computes
 * changed partitions again.  DISTINCT ON keeps the rows whose row_number() is 1.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/compile/call.h"
#include "ivm/compile/frames.h"
#include "ivm/compile/sublink.h"
#include "ivm/compile/window.h"
#include "ivm/step/inspect.h"
#include "util/compat.h"
#include "util/row.h"
#include "util/walk.h"

typedef struct Window
{
	WindowClause *clause;
	List *partition; /* of SortKey */
	List *order;
} Window;

/* The calls that one step computes. */
typedef struct Stage
{
	List *windows;
	List *calls;
	List *vars;		 /* that stand for the calls' values */
	bool is_ordered; /* it is a WINDOW step */
} Stage;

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
	Step *step = step_copying(STEP_PARTITION_RECOMPUTE, list_make1(rows->step), vars);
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

	/* Leaving a key out only has more rows computed again than need be. */
	foreach_ptr(SortKey, key, ((Window *) linitial(windows))->partition)
	{
		if (sort_key_has_default_equality(key) && type_can_match_by_value(exprType(key->value)))
			step->partition_key = list_append_unique_int(
				step->partition_key, vars_position(rows->columns, castNode(Var, key->value)));
	}
	return rows_create(level, step, list_concat_copy(rows->columns, vars));
}

/*
 * As frames_analyze(), for a stage whose windows have the same keys.  NULL if no WINDOW step will
 * do.
 */
static Windowing *
analyze_stage(const Stage *stage, const Rows *rows)
{
	const Window *first = linitial(stage->windows);
	List *clauses = NIL;

	foreach_ptr(Window, window, stage->windows)
		clauses = lappend(clauses, window->clause);
	return frames_analyze(sort_keys_bind(first->partition, rows->columns),
						  sort_keys_bind(first->order, rows->columns), clauses,
						  (List *) expr_bind((Node *) stage->calls, rows->columns));
}

/*
 * Choose the columns whose hash orders peers.  A row should keep its place when its other columns
 * change, so they are its key if it has one, and the results of other windows count last.  Enums
 * and their kind are left out, since their hashes change in a restore.
 */
static void
choose_tie_columns(Windowing *window, const Rows *rows, List *results)
{
	const Step *input = rows->step;
	List *columns = input->has_key ? list_copy(input->key) : row_first_columns(input->desc->natts);

	foreach_ptr(SortKey, key, list_concat_copy(window->partition, window->order))
		columns = list_delete_int(columns, sort_key_column(key));
	foreach_int(column, columns)
	{
		Var *var = list_nth(rows->columns, column);

		if (inspect_holds_object_ids(var->vartype))
			continue;
		if (vars_position(results, var) >= 0)
			window->minor_tie_columns = lappend_int(window->minor_tie_columns, column);
		else
			window->tie_columns = lappend_int(window->tie_columns, column);
	}
}

/* The rows with the values of a stage's calls, among some columns of the step's own. */
static Rows *
add_ordered_calls(Level *level, const Rows *rows, const Stage *stage, List *results)
{
	Windowing *window = analyze_stage(stage, rows);
	List *tie_and_copy = list_make2(make_int8(0), makeNullConst(INT4OID, -1, InvalidOid));
	List *added = list_concat(level_new_vars(level, tie_and_copy), stage->vars);
	Step *step;

	foreach_ptr(WindowCall, call, window->calls)
	{
		if (!call->is_shown)
			added = lappend(added, level_new_var(level, (Node *) call->function));
	}
	choose_tie_columns(window, rows, results);
	step = step_copying(STEP_WINDOW, list_make1(rows->step), added);
	step->window = window;
	return rows_create(level, step, list_concat_copy(rows->columns, added));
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

/*
 * Does a call show the order that rows came in?  Some do if there is no ORDER BY, though all rows
 * are peers.
 */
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

static bool
share_order(const Window *a, const Window *b)
{
	return equal(a->clause->orderClause, b->clause->orderClause);
}

/* Divide a stage into one for each set of windows that are alike. */
static List *
split_stage(const Stage *whole, bool (*are_alike)(const Window *, const Window *))
{
	List *left = whole->windows;
	List *stages = NIL;

	while (left != NIL)
	{
		Stage *stage = palloc0(sizeof(Stage));

		foreach_ptr(Window, window, left)
		{
			if (are_alike(window, linitial(left)))
				stage->windows = lappend(stage->windows, window);
		}
		foreach_node(WindowFunc, call, whole->calls)
		{
			if (find_window(stage->windows, call) == NULL)
				continue;
			stage->calls = lappend(stage->calls, call);
			stage->vars = lappend(stage->vars, list_nth(whole->vars, foreach_current_index(call)));
		}
		stages = lappend(stages, stage);
		left = list_difference_ptr(left, stage->windows);
	}
	return stages;
}

static bool
has_rank(const Stage *stage)
{
	foreach_node(WindowFunc, call, stage->calls)
	{
		if (window_call_is_rank(call))
			return true;
	}
	return false;
}

/*
 * Divide the calls into stages, one for each step.  Ranks come last, where a bound on them may
 * spare the rows above it.
 */
static List *
plan_stages(const Stage *all, const Rows *rows)
{
	List *stages = NIL;
	List *ranking = NIL;

	foreach_ptr(Stage, partitioned, split_stage(all, share_partition))
	{
		List *ordered = split_stage(partitioned, share_order);
		bool needs_partition = false;

		foreach_ptr(Stage, stage, ordered)
			needs_partition |= analyze_stage(stage, rows) == NULL;
		if (needs_partition)
		{
			stages = lappend(stages, partitioned);
			continue;
		}
		foreach_ptr(Stage, stage, ordered)
		{
			stage->is_ordered = true;
			if (has_rank(stage))
				ranking = lappend(ranking, stage);
			else
				stages = lappend(stages, stage);
		}
	}
	return list_concat(stages, ranking);
}

/* The rows with just their key, and the columns that the targets and the later stages read. */
static Rows *
keep_needed(Level *level, Rows *rows, List *targets, List *later_stages)
{
	List *readers = list_copy(targets);
	List *needed;

	foreach_int(column, rows->step->key)
		readers = lappend(readers, list_nth(rows->columns, column));
	foreach_ptr(Stage, stage, later_stages)
	{
		readers = list_concat(readers, stage->calls);
		foreach_ptr(Window, window, stage->windows)
			readers = list_concat(readers, sort_key_values(window_keys(window)));
	}
	needed = vars_read(rows->columns, (Node *) readers);
	return join_project(join_of(level, rows), needed, needed);
}

/* Compile the level's window functions, and change the targets to read their values. */
InnerJoin *
windows_compile(InnerJoin *from, List **targets)
{
	Level *level = from->level;
	Stage all = {0};
	List *stages;
	Rows *rows;

	*targets = (List *) frames_split_aggregates((Node *) *targets, level->query->windowClause);
	all.calls = expr_find((Node *) *targets, T_WindowFunc);
	if (all.calls == NIL)
		return from;
	all.vars = level_new_vars(level, all.calls);
	all.windows = list_windows(level, all.calls, *targets);
	*targets = (List *) expr_replace((Node *) *targets, all.calls, all.vars);
	foreach_ptr(Window, window, all.windows)
	{
		foreach_ptr(SortKey, key, window_keys(window))
		{
			if (expression_returns_set(key->value))
				level_fail(level, "a window's key is a set-returning function");
		}
	}
	level->arrival = NIL;
	rows = compile_inputs(from, all.windows, &all.calls, *targets);

	stages = plan_stages(&all, rows);
	foreach_ptr(Stage, stage, stages)
	{
		if (!stage->is_ordered)
		{
			rows = add_calls(level, rows, stage->windows, stage->calls, stage->vars);
			continue;
		}
		rows = add_ordered_calls(level, rows, stage, all.vars);
		rows = keep_needed(level, rows, *targets,
						   list_copy_tail(stages, foreach_current_index(stage) + 1));
	}
	return join_of(level, rows);
}

/* Drop the partition's own keys from an order, since they are constant within a partition. */
static List *
order_within(List *partition, List *order)
{
	List *keys = NIL;

	foreach_ptr(SortKey, key, order)
	{
		bool is_constant = false;

		foreach_ptr(SortKey, other, partition)
			is_constant |=
				equal(key->value, other->value) && key->clause->eqop == other->clause->eqop;
		if (!is_constant)
			keys = lappend(keys, key);
	}
	return keys;
}

static Node *
make_is_first(Node *number)
{
	Oid equals = lookup_type_cache(INT8OID, TYPECACHE_EQ_OPR)->eq_opr;

	return (Node *) make_opclause(equals, BOOLOID, false, (Expr *) number, (Expr *) make_int8(1),
								  InvalidOid, InvalidOid);
}

/* Compile DISTINCT ON, as the rows whose row_number() is 1.  The keys are columns of the rows. */
Rows *
distinct_on_compile(Level *level, Rows *rows, List *partition, List *order)
{
	Window window = {makeNode(WindowClause), partition, order_within(partition, order)};
	WindowFunc *number = makeNode(WindowFunc);
	Stage stage = {list_make1(&window), list_make1(number)};
	Node *is_first;
	Rows *numbered;
	Step *step;

	number->winfnoid = F_ROW_NUMBER;
	number->wintype = INT8OID;
	number->winref = window.clause->winref = 1;
	window.clause->frameOptions = FRAMEOPTION_DEFAULTS;
	if (analyze_stage(&stage, rows) != NULL)
	{
		stage.vars = level_new_vars(level, stage.calls);
		numbered = add_ordered_calls(level, rows, &stage, NIL);
		is_first = make_is_first(linitial(stage.vars));
	}
	else
	{
		/* Store only whether a row is first, which seldom changes. */
		List *calls = list_make1(make_is_first((Node *) number));

		is_first = (Node *) level_new_var(level, linitial(calls));
		numbered = add_calls(level, rows, stage.windows, calls, list_make1(is_first));
	}
	step =
		step_select(list_make1(numbered->step), list_make1(expr_bind(is_first, numbered->columns)),
					step_vars(rows->step, 0));
	step->has_key = true;
	step->key = NIL;
	foreach_ptr(SortKey, key, partition)
		step->key = list_append_unique_int(step->key,
										   vars_position(rows->columns, castNode(Var, key->value)));
	return rows_create(level, step, rows->columns);
}
