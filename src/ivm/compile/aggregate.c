/*
 * Compiling aggregates over one set of keys.
 *
 * An aggregate with DISTINCT accumulates the distinct pairs of a key and its argument.  If there is
 * one such argument, the pairs are finer groups that have the other aggregates' accumulators too,
 * so the input is read once.  With several, each kind of row goes into one union, with nulls in the
 * columns of the others, which every accumulator passes over.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/aggregate.h"
#include "util/compat.h"
#include "util/row.h"

/* The accumulators of so many calls are never packed. */
#define MAX_MERGED_CALLS 40

Rows *
aggregate_distinct(Level *level, Rows *rows)
{
	if (rows->columns == NIL)
		level_fail(level, "it has a set operation of no columns");
	return accumulators_compile(join_of(level, rows), rows->columns, NIL, rows->columns);
}

/*
 * One step for several aggregate steps to read: the keys, which become its Vars, and what the calls
 * read.
 */
Rows *
aggregate_input(const InnerJoin *from, List **keys, List *calls)
{
	List *read = vars_read(join_columns(from), (Node *) calls);
	List *vars = level_new_vars(from->level, *keys);
	Rows *rows = join_project(from, list_concat_copy(*keys, read), list_concat_copy(vars, read));

	*keys = vars;
	return rows;
}

static bool
can_accumulate(const Aggref *call)
{
	Node *argument;

	if (aggregate_rule(call) == RULE_OPAQUE)
		return false;
	if (call->aggdistinct == NIL)
		return true;
	argument = aggregate_argument(call);
	return get_typtype(exprType(argument)) != TYPTYPE_PSEUDO &&
		   type_can_match_by_value(exprType(argument)) &&
		   sort_key_has_default_equality(&(SortKey){argument, linitial(call->aggdistinct)});
}

static Aggref *
over_column(const Aggref *call, Node *column)
{
	Aggref *plain = copyObjectImpl(call);

	plain->args = list_make1(makeTargetEntry((Expr *) column, 1, NULL, false));
	plain->aggdistinct = plain->aggorder = NIL;
	plain->aggfilter = NULL;
	return plain;
}

/* The calls without DISTINCT, over the arguments in these columns. */
static List *
calls_over(List *calls, List *columns)
{
	List *plain = NIL;

	foreach_node(Aggref, call, calls)
		plain = lappend(plain, over_column(call, list_nth(columns, foreach_current_index(call))));
	return plain;
}

/* Compile DISTINCT aggregates by way of a union, as described at the top. */
static Rows *
compile_with_distinct(const InnerJoin *from, List *keys, List *calls, List *columns)
{
	Level *level = from->level;
	Rows *input = aggregate_input(from, &keys, calls);
	int key_count = list_length(keys);
	List *arguments = NIL;
	List *kinds = NIL; /* each distinct argument, and NULL for the rows as they are */
	List *branches = NIL;
	Rows *all;

	foreach_node(Aggref, call, calls)
	{
		Node *argument = aggregate_argument(call);

		if (argument == NULL || exprType(argument) == RECORDOID)
			argument = make_case(argument ? make_null_test(argument, IS_NOT_NULL) :
											makeBoolConst(true, false),
								 makeBoolConst(true, false), NULL);
		arguments = lappend(arguments, argument);
		kinds = list_append_unique(kinds, call->aggdistinct != NIL ? argument : NULL);
	}
	foreach_ptr(Node, kind, kinds)
	{
		Rows *rows = input;
		List *targets = list_copy(keys);

		if (kind != NULL)
			rows = aggregate_distinct(
				level, join_project(join_of(level, input), lappend(list_copy(keys), kind),
									lappend(list_copy(keys), level_new_var(level, kind))));
		foreach_node(Aggref, call, calls)
		{
			Node *argument = list_nth(arguments, foreach_current_index(call));

			if (!equal(kind, call->aggdistinct != NIL ? argument : NULL))
				argument = make_null_like(argument);
			else if (kind != NULL)
				argument = llast(rows->columns);
			targets = lappend(targets, argument);
		}
		branches = lappend(branches, join_compute(join_of(level, rows), targets)->step);
	}

	all = rows_of(level, list_length(branches) > 1 ? step_union(branches) : linitial(branches));
	return accumulators_compile(join_of(level, all), list_copy_head(all->columns, key_count),
								calls_over(calls, list_copy_tail(all->columns, key_count)),
								columns);
}

/* A copy of the calls, without the DISTINCT that changes nothing. */
static List *
simplified(List *calls)
{
	calls = copyObject(calls);
	foreach_node(Aggref, call, calls)
	{
		if (aggregate_rule(call) == RULE_EXTREME || aggregate_rule(call) == RULE_BOOLEAN)
			call->aggdistinct = NIL;
	}
	return calls;
}

static List *
distinct_arguments(List *calls)
{
	List *arguments = NIL;

	foreach_node(Aggref, call, calls)
	{
		if (call->aggdistinct != NIL)
			arguments = list_append_unique(arguments, aggregate_argument(call));
	}
	return arguments;
}

static List *
plain_calls(List *calls)
{
	List *plain = NIL;

	foreach_node(Aggref, call, calls)
	{
		if (call->aggdistinct == NIL)
			plain = lappend(plain, call);
	}
	return plain;
}

static bool
can_accumulate_all(List *calls)
{
	foreach_node(Aggref, call, calls)
	{
		if (!can_accumulate(call))
			return false;
	}
	return true;
}

/*
 * Can the calls be computed from the accumulators of finer groups?  The pairs for a DISTINCT are
 * small groups, which would lose an extreme at nearly every delete.
 */
bool
aggregate_can_merge(List *calls)
{
	int most_distinct = 1;

	calls = simplified(calls);
	foreach_node(Aggref, call, calls)
	{
		if (aggregate_rule(call) == RULE_EXTREME)
			most_distinct = 0;
	}
	return can_accumulate_all(calls) && list_length(distinct_arguments(calls)) <= most_distinct &&
		   list_length(calls) <= MAX_MERGED_CALLS;
}

/*
 * Make the groups that calls are computed from, for which aggregate_can_merge() holds.  If finer is
 * not NULL, it has finer groups for the same calls, which are read in place of the input.
 */
Groups *
aggregate_groups(const InnerJoin *from, const Groups *finer, List *keys, List *calls)
{
	calls = simplified(calls);
	keys = list_concat_copy(keys, distinct_arguments(calls));
	if (finer != NULL)
		return groups_coarsen(from->level, finer, keys, NIL);
	return groups_compile(from, keys, plain_calls(calls));
}

/* The keys and then the calls, from what aggregate_groups() made for them. */
Rows *
aggregate_results(Level *level, const Groups *groups, List *keys, List *calls, List *columns)
{
	int next_plain = 0;
	int next_distinct = list_length(groups->results);
	List *distinct = NIL;
	List *results = NIL;

	calls = simplified(calls);
	foreach_node(Aggref, call, calls)
	{
		if (call->aggdistinct != NIL)
			distinct = lappend(
				distinct, over_column(call, groups_key_column(groups, aggregate_argument(call))));
	}
	if (distinct != NIL)
		groups = groups_coarsen(level, groups, keys, distinct);
	foreach_node(Aggref, call, calls)
		results =
			lappend(results, list_nth(groups->results,
									  call->aggdistinct != NIL ? next_distinct++ : next_plain++));
	return groups_project(level, groups, keys, results, columns);
}

/*
 * Compile an aggregation, with or without DISTINCT calls.  Its rows have the keys and then the
 * calls, which the level knows by the Vars in columns.
 */
Rows *
aggregate_compile(const InnerJoin *from, List *keys, List *calls, List *columns)
{
	calls = simplified(calls);
	if (distinct_arguments(calls) == NIL || !can_accumulate_all(calls))
		return accumulators_compile(from, keys, calls, columns);
	if (plain_calls(calls) == NIL || !aggregate_can_merge(calls))
		return compile_with_distinct(from, keys, calls, columns);
	return aggregate_results(from->level, aggregate_groups(from, NULL, keys, calls), keys, calls,
							 columns);
}
