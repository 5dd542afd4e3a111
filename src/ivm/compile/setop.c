/*
 * Compiling UNION, INTERSECT and EXCEPT.
 *
 * INTERSECT and EXCEPT count how often each side has each row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/aggregate.h"
#include "ivm/compile/compile.h"
#include "ivm/compile/setop.h"
#include "util/compat.h"

/* One side with the operation's types, and then the marks. */
Step *
set_operation_side(Level *level, const SetOperationStmt *operation, Node *tree, List *marks)
{
	Rows *rows = set_operation_compile(level, tree);
	List *targets = NIL;

	foreach_ptr(Node, column, rows->columns)
	{
		int i = foreach_current_index(column);
		Node *value =
			coerce_to_common_type(NULL, column, list_nth_oid(operation->colTypes, i), "UNION");
		Oid collation = list_nth_oid(operation->colCollations, i);

		/* The operation may have taken its collation from a COLLATE clause in the other side. */
		if (OidIsValid(collation) && exprCollation(value) != collation)
			value = make_collate(value, collation);
		targets = lappend(targets, value);
	}
	return join_compute(join_of(level, rows), list_concat(targets, marks))->step;
}

static Rows *
compile_union_all(Level *level, const SetOperationStmt *operation, List *left_marks,
				  List *right_marks)
{
	Step *step =
		step_union(list_make2(set_operation_side(level, operation, operation->larg, left_marks),
							  set_operation_side(level, operation, operation->rarg, right_marks)));

	foreach_int(typmod, operation->colTypmods)
		TupleDescAttr(step->desc, foreach_current_index(typmod))->atttypmod = typmod;
	return rows_of(level, step);
}

static Node *
is_positive(Node *count)
{
	return make_call(F_INT8GT, list_make2(count, make_int8(0)));
}

/*
 * Make an aggregate for the left side's spelling of a key, since the group may show the right
 * side's 1.00 where the left has 1.  NULL if the two cannot differ, or the type has no min().
 */
static Aggref *
left_spelling(Node *key, Node *is_left)
{
	Oid function = aggregate_for_type("min", exprType(key));
	Aggref *call;

	if (key_has_one_image(key) || !OidIsValid(function))
		return NULL;
	call = make_aggregate(function, key);
	call->aggfilter = (Expr *) is_left;
	return call;
}

/*
 * Compile INTERSECT or EXCEPT: group the marked rows of both sides, and count each side's.  With
 * ALL, a group gives as many copies as the lesser count, or as their difference.
 */
static Rows *
compile_by_counts(Level *level, const SetOperationStmt *operation)
{
	Node *mark = makeBoolConst(true, false);
	Rows *both = compile_union_all(level, operation, list_make2(mark, make_null_like(mark)),
								   list_make2(make_null_like(mark), mark));
	int width = list_length(operation->colTypes);
	List *keys = list_copy_head(both->columns, width);
	List *calls = list_make2(make_aggregate(F_COUNT_ANY, list_nth(both->columns, width)),
							 make_aggregate(F_COUNT_ANY, llast(both->columns)));
	List *counts = level_new_vars(level, calls);
	List *results = list_copy(counts);
	List *outputs = list_copy(keys);
	InnerJoin *groups;
	bool is_intersect = operation->op == SETOP_INTERSECT;
	FuncExpr *copies;

	if (operation->all && !is_intersect)
	{
		for (int i = 0; i < width; i++)
		{
			Aggref *call = left_spelling(list_nth(keys, i), list_nth(both->columns, width));

			if (call == NULL)
				continue;
			calls = lappend(calls, call);
			results = lappend(results, level_new_var(level, (Node *) call));
			lfirst(list_nth_cell(outputs, i)) = llast(results);
		}
	}
	groups = join_of(level, aggregate_compile(join_of(level, both), keys, calls,
											  list_concat_copy(keys, results)));
	if (!operation->all)
	{
		Node *in_right = is_positive(lsecond(counts));

		groups->quals =
			list_make2(is_positive(linitial(counts)),
					   is_intersect ? (Expr *) in_right : make_notclause((Expr *) in_right));
		return join_project(groups, keys, keys);
	}
	copies = (FuncExpr *) make_call(
		F_GENERATE_SERIES_INT8_INT8,
		list_make2(make_int8(1), make_call(is_intersect ? F_INT8SMALLER : F_INT8MI, counts)));
	copies->funcretset = true;
	both = join_compute(groups, lappend(outputs, copies));
	return join_collapse(join_of(level, both), list_copy_head(both->columns, width));
}

Rows *
set_operation_compile(Level *level, Node *tree)
{
	SetOperationStmt *operation = (SetOperationStmt *) tree;
	Rows *rows;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
	{
		RangeTblEntry *rte = rt_fetch(((RangeTblRef *) tree)->rtindex, level->query->rtable);

		return rows_of(level,
					   compile_subquery(level, lcons(rte->subquery, list_copy(level->queries))));
	}
	if (operation->op != SETOP_UNION)
		return compile_by_counts(level, operation);
	rows = compile_union_all(level, operation, NIL, NIL);
	return operation->all ? rows : aggregate_distinct(level, rows);
}
