/*
 * Compiling the items of WITH RECURSIVE that read themselves.
 *
 * Such an item becomes a RECURSIVE step, whose state has each row with its iteration: 0 for a row
 * of the base term, and one more with each application of the recursive term.  That term is
 * compiled like any query, to steps that read the RECURSIVE step.  Those steps are its loop.
 *
 * The step's columns are the item's, then what cycle.c adds for a CYCLE clause, and the iteration.
 * For UNION without ALL, see rules/candidates.c for two more.
 *
 * An item whose recursive term is not linear is recomputed, by itself if it can be.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/carry.h"
#include "ivm/compile/cycle.h"
#include "ivm/compile/join.h"
#include "ivm/compile/known.h"
#include "ivm/compile/merge.h"
#include "ivm/compile/recompute.h"
#include "ivm/compile/recursive.h"
#include "ivm/compile/setop.h"
#include "ivm/compile/standalone.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/row.h"
#include "util/walk.h"

typedef struct Recursion
{
	const CommonTableExpr *cte;
	List *numbers;	 /* of the item's columns that can be stored; its steps start with those */
	Step *step;		 /* RECURSIVE; or NULL if the item is recomputed */
	const char *why; /* it is recomputed */
	Step *recomputed;
} Recursion;

/* The step's columns up to the iteration. */
static List *
row_vars(const Step *step)
{
	return list_truncate(step_vars(step, 0), step->iteration + 1);
}

/* The conditions that a stored row is one of the item's. */
static List *
member_quals(const Step *step)
{
	return step->is_distinct ? list_make1(llast(step_vars(step, 0))) : NIL;
}

/* The item as its recursive term reads it.  The columns to carry are numbered after its own. */
static FromItem
working_item(const Recursion *recursion, const RangeTblEntry *rte)
{
	Step *step = recursion->step;
	List *vars = row_vars(step);
	List *quals = list_concat(member_quals(step), cycle_quals(recursion->cte, vars));
	FromItem item = {step, list_copy(recursion->numbers)};

	for (int i = 0; list_length(item.numbers) < list_length(vars); i++)
		item.numbers = lappend_int(item.numbers, list_length(rte->coltypes) + i + 1);
	if (quals != NIL)
		item.step = step_select(list_make1(step), quals, vars);
	return item;
}

/* Does the step make its rows of each row of the loop alone, whatever other rows that has? */
static bool
is_linear(const Step *step, const Step *recursive)
{
	List *inputs = step->kind == STEP_OUTER_JOIN ? step->sides : step->inputs;
	int count = 0;

	foreach_ptr(Step, input, inputs)
		count += step_is_in_loop(input, recursive);
	if (step->kind == STEP_UNION)
		return count == list_length(inputs);
	if (step->kind == STEP_SELECT)
		return count == 1;
	if (count > 1 || !step_is_in_loop(linitial(inputs), recursive))
		return false;
	return step->kind == STEP_MATCH || step->kind == STEP_EXPAND ||
		   step->kind == STEP_MATERIALIZE ||
		   (step->kind == STEP_OUTER_JOIN && step->join_type == JOIN_LEFT) ||
		   (step->kind == STEP_PARTITION_RECOMPUTE && step->windows == NULL);
}

/* Mark the term's steps that depend on the RECURSIVE step, and give it their other inputs. */
static void
close_loop(Level *level, Step *recursive, Step *term)
{
	foreach_ptr(Step, step, steps_in_order(term))
	{
		List *inputs = list_concat_copy(step->sides, step->inputs);
		List *others = NIL;

		foreach_ptr(Step, input, inputs)
		{
			if (!step_is_in_loop(input, recursive))
				others = lappend(others, input);
		}
		if (list_length(others) == list_length(inputs))
			continue;
		if (!is_linear(step, recursive))
			level_fail(level, "its recursive term is not linear");
		step->loop = recursive;
		recursive->inputs = list_concat_unique_ptr(recursive->inputs, others);
	}
	recursive->term = term;
}

/*
 * Infer a recursion's key: the base term's key and the iteration, if the recursive term hands that
 * key on.
 */
static void
infer_key(Step *step, const Step *term)
{
	const Step *base = linitial(step->inputs);
	Step keyed = *step;
	List *inputs = NIL;

	if (step->is_distinct || !base->has_key || term->kind != STEP_SELECT)
		return;
	keyed.has_key = true;
	keyed.key = base->key;

	/* The last step only counts the iteration, and leaves the item's columns where they are. */
	while (list_length(term->inputs) == 1 && ((Step *) linitial(term->inputs))->kind == STEP_SELECT)
		term = linitial(term->inputs);
	foreach_ptr(Step, input, term->inputs)
		inputs = lappend(inputs, input == step ? &keyed : input);
	term = step_select(inputs, term->quals, term->targets);
	step->has_key = term->has_key && list_difference_int(term->key, base->key) == NIL;
	if (step->has_key)
		step->key = lappend_int(list_copy(base->key), step->iteration);
}

static Step *
create_step(const CommonTableExpr *cte, Step *base, bool is_distinct)
{
	List *columns = step_vars(base, 0);
	Step *step;

	if (is_distinct)
		columns = lappend(lappend(columns, make_int8(0)), makeBoolConst(true, false));
	step = step_create(STEP_RECURSIVE, list_make1(base), columns);
	step->iteration = base->desc->natts - 1;
	step->is_distinct = is_distinct;
	for (int i = 0; i < step->iteration; i++)
		TupleDescAttr(step->desc, i)->atttypmod =
			i < list_length(cte->ctecoltypmods) ? list_nth_int(cte->ctecoltypmods, i) : -1;
	if (is_distinct)
	{
		foreach_ptr(Node, column, row_vars(step))
			step->keeps_earliest |= !key_has_one_image(column);
	}
	return step;
}

static const char *
why_not_stored(const CommonTableExpr *cte, const SetOperationStmt *operation)
{
	if (cte->ctecoltypes == NIL)
		return "its recursion has no columns";
	if (cte->search_clause != NULL && !operation->all)
		return "its recursion has SEARCH with UNION";
	foreach_oid(type, cte->ctecoltypes)
	{
		if (get_typtype(type) == TYPTYPE_PSEUDO)
			return "its recursion passes on an anonymous record";
		if (!operation->all && !type_can_match_by_value(type))
			return "its recursion has a column with no hash function";
	}
	return cycle_why_not(cte);
}

static Step *
compile_base(Level *level, const CommonTableExpr *cte, SetOperationStmt *operation)
{
	Rows *rows = rows_of(level, set_operation_side(level, operation, operation->larg, NIL));
	List *targets = list_concat_copy(rows->columns, cycle_first_values(cte, rows->columns));

	return join_compute(join_of(level, rows), lappend(targets, make_int4(0)))->step;
}

/*
 * Compile the recursive term, which already gives the carried columns, and count its iteration up.
 */
static Step *
compile_term(Level *level, const CommonTableExpr *cte, SetOperationStmt *operation)
{
	int width = list_length(cte->ctecoltypes);
	Rows *rows = rows_of(level, set_operation_side(level, operation, operation->rarg, NIL));
	List *targets = list_copy_head(rows->columns, width);
	List *carried = list_copy_tail(rows->columns, width);

	targets = list_concat_copy(targets, cycle_next_values(cte, targets, carried));
	targets = lappend(targets, make_call(F_INT4PL, list_make2(llast(carried), make_int4(1))));
	return join_compute(join_of(level, rows), targets)->step;
}

/* Make the RECURSIVE step, or return why not.  The first of the queries has the item. */
static const char *
compile_recursion(Compiler *compiler, Recursion *recursion, List *queries)
{
	const CommonTableExpr *cte = recursion->cte;
	Query *query = (Query *) copyObject(cte->ctequery);
	SetOperationStmt *operation = castNode(SetOperationStmt, query->setOperations);
	Level level = {compiler, query, lcons(query, list_copy(queries))};
	Step *step;
	Step *term;

	level_fail(&level, known_why_not(query));
	level_fail(&level, why_not_stored(cte, operation));
	if (level.why != NULL)
		return level.why;

	step = create_step(cte, compile_base(&level, cte, operation), !operation->all);
	step->may_be_endless = strings_contain(compiler->cut_short, cte->ctename);
	recursion->step = rows_of(&level, step)->step;
	carry_through_term(&level, cte,
					   list_copy_tail(row_vars(step), list_length(recursion->numbers)));
	if (level.why != NULL)
		return level.why;

	term = compile_term(&level, cte, operation);
	close_loop(&level, step, term);
	if (level.why != NULL)
		return level.why;
	infer_key(step, term);
	return NULL;
}

static Recursion *
find_recursion(Compiler *compiler, List *readers, const RangeTblEntry *rte)
{
	List *queries;
	const CommonTableExpr *cte = query_find_cte(readers, rte, &queries);
	Recursion *recursion;

	foreach_ptr(Recursion, known, compiler->recursions)
	{
		if (known->cte == cte)
			return known;
	}
	recursion = palloc0(sizeof(Recursion));
	recursion->cte = cte;
	foreach_oid(type, rte->coltypes)
	{
		if (get_typtype(type) != TYPTYPE_PSEUDO)
			recursion->numbers = lappend_int(recursion->numbers, foreach_current_index(type) + 1);
	}
	compiler->recursions = lappend(compiler->recursions, recursion);
	recursion->why = compile_recursion(compiler, recursion, queries);

	/*
	 * A series or a calendar never changes, so it needs only its rows.  Its query may still name a
	 * table that its steps have no need of, and would then be run for that table's changes.
	 */
	if (recursion->why == NULL && step_is_constant(recursion->step))
	{
		const char *why = "its recursion reads no table";
		Query *alone = standalone_query(readers, rte, recursion->numbers, true);

		if (alone != NULL && step_is_constant(recompute_on_change(alone, compiler->owner, why)))
			recursion->why = why;
	}
	if (recursion->why != NULL)
		recursion->step = NULL;
	return recursion;
}

/*
 * A step that recomputes just the item.  with_order gives it a last column that counts the rows.
 * NULL if the item cannot be run by itself.
 */
static Step *
recomputed_step(Level *level, Recursion *recursion, List *queries, const RangeTblEntry *rte,
				bool with_order)
{
	Query *query;
	Step *step;

	if (recursion->recomputed != NULL && !with_order)
		return recursion->recomputed;
	query = standalone_query(queries, rte, recursion->numbers, with_order);
	if (query == NULL)
		return NULL;
	step = recompute_on_change(query, level->compiler->owner, recursion->why);
	step->may_be_endless = strings_contain(level->compiler->cut_short, recursion->cte->ctename);
	if (!with_order)
		recursion->recomputed = step;
	return step;
}

/* The numbers of the item's columns that a query reads, with a whole row spelled out. */
static Bitmapset *
columns_read(Query *query, int rtindex)
{
	Bitmapset *read = query_columns_read(query, rtindex);

	if (!bms_is_member(0, read))
		return read;
	return bms_add_range(NULL, 1, list_length(rt_fetch(rtindex, query->rtable)->coltypes));
}

/* As columns_read(), less the columns that only an ORDER BY reads which decides nothing. */
static Bitmapset *
columns_needed(const Level *level, Query *query, int rtindex)
{
	Query unsorted = *query;

	if (query == level->query && query_only_filters(query))
		unsorted.targetList = query_outputs(query);
	return columns_read(&unsorted, rtindex);
}

/* Does the query only aggregate its rows, in ways that their order does not show in? */
static bool
ignores_order(const Query *query)
{
	foreach_node(Aggref, call,
				 expr_find((Node *) list_make2(query->targetList, query->havingQual), T_Aggref))
	{
		if (call->aggorder == NIL && aggregate_rule(call) == RULE_OPAQUE)
			return false;
	}

	/* An aggregate of the query's could also stand in a subquery. */
	return query->hasAggs && !query->hasSubLinks;
}

/* The columns that a reader wants of the rows, which start with the storable ones. */
static FromItem
reader_item(const Recursion *recursion, Step *rows, Bitmapset *read, bool with_order)
{
	List *vars = rows->kind == STEP_RECURSIVE ? row_vars(rows) : step_vars(rows, 0);
	List *targets = NIL;
	FromItem item = {0};

	foreach_int(number, recursion->numbers)
	{
		if (!bms_is_member(number, read))
			continue;
		item.numbers = lappend_int(item.numbers, number);
		targets = lappend(targets, list_nth(vars, foreach_current_index(number)));
		read = bms_del_member(read, number);
	}

	/* The level will drop these, so any value can stand for them. */
	for (int number = -1; (number = bms_next_member(read, number)) >= 0;)
	{
		item.numbers = lappend_int(item.numbers, number);
		targets = lappend(targets, makeBoolConst(false, true));
	}

	if (with_order)
		targets = lappend(targets, llast(vars));
	item.step = step_select(list_make1(rows), member_quals(rows), targets);
	if (with_order)
		item.order = list_make1(sort_key_create(llast(step_vars(item.step, 0)), false));
	return item;
}

/*
 * As item_compile(), for an entry that names a recursive item.  The server gives such an item's
 * rows one iteration after another, and queries rely on that, so it is the item's order.
 */
FromItem
recursive_item(Level *level, List *queries, int rtindex, bool with_order)
{
	Query *query = linitial(queries);
	const RangeTblEntry *rte = rt_fetch(rtindex, query->rtable);
	Recursion *recursion = find_recursion(level->compiler, queries, rte);
	Bitmapset *needed = columns_needed(level, query, rtindex);
	Step *rows = recursion->step;

	foreach_int(number, recursion->numbers)
		needed = bms_del_member(needed, number);
	if (!bms_is_empty(needed) && bms_next_member(needed, -1) <= list_length(rte->coltypes))
		level_fail(level, "it reads an anonymous record of a recursion");
	if (rte->self_reference)
		return working_item(recursion, rte);

	with_order &= !ignores_order(query);
	if (rows != NULL && rows->is_distinct && with_order)
		rows->keeps_earliest = true;
	if (rows == NULL)
		rows = recomputed_step(level, recursion, queries, rte, with_order);
	if (rows == NULL)
	{
		level_fail(level, recursion->why);
		return (FromItem){step_select(NIL, NIL, NIL)};
	}
	return reader_item(recursion, rows, columns_read(query, rtindex), with_order);
}
