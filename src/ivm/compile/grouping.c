/*
 * Compiling GROUP BY, with grouping sets, and HAVING.
 *
 * Grouping sets are the UNION ALL of an aggregate step for each. Where the aggregates allow, a set
 * is made from the groups of the smallest set that includes it, its smallest parent in the cube's
 * lattice, and only the largest read the input.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"

#include "ivm/compile/accumulator.h"
#include "ivm/compile/aggregate.h"
#include "ivm/compile/grouping.h"
#include "ivm/compile/sublink.h"
#include "util/compat.h"
#include "util/role.h"
#include "util/row.h"

/* Each grouping set has a state table. */
#define MAX_GROUPING_SETS 256

typedef struct Grouping
{
	List *keys;
	List *references; /* the sortgroupref of each, as far as it is in GROUP BY */
	List *calls;
	List *functions; /* of GroupingFunc */
} Grouping;

/* As in array_agg(x) FROM (SELECT ... ORDER BY ...): make the order that rows arrive in its own. */
static void
order_as_arriving(Aggref *call, List *arrival)
{
	if (call->aggorder != NIL || call->aggdistinct != NIL || call->aggkind != AGGKIND_NORMAL ||
		call->args == NIL || aggregate_rule(call) != RULE_OPAQUE)
		return;
	foreach_ptr(SortKey, key, arrival)
	{
		SortGroupClause *clause = copyObject(key->clause);
		TargetEntry *target = makeTargetEntry(
			(Expr *) key->value, (AttrNumber) (list_length(call->args) + 1), NULL, true);

		clause->tleSortGroupRef = target->ressortgroupref = target->resno;
		call->args = lappend(call->args, target);
		call->aggorder = lappend(call->aggorder, clause);
	}
}

static bool
is_in_set(const Grouping *grouping, int key, List *set)
{
	return key >= list_length(grouping->references) ||
		   list_member_int(set, list_nth_int(grouping->references, key));
}

static Node *
grouping_value(const GroupingFunc *function, List *set)
{
	int32 value = 0;

	foreach_int(reference, function->refs)
		value = value * 2 + !list_member_int(set, reference);
	return make_int4(value);
}

static List *
keys_of_set(const Grouping *grouping, List *set)
{
	List *keys = NIL;

	foreach_ptr(Node, key, grouping->keys)
	{
		if (is_in_set(grouping, foreach_current_index(key), set))
			keys = lappend(keys, key);
	}
	return keys;
}

/*
 * The keys, the calls and the GROUPING functions for one set of sortgrouprefs.  They come from the
 * groups unless that is NULL.
 */
static Rows *
compile_set(const InnerJoin *from, const Grouping *grouping, List *set, const Groups *groups)
{
	Level *level = from->level;
	List *keys = keys_of_set(grouping, set);
	List *columns = NIL;
	List *targets = NIL;
	List *results = level_new_vars(level, grouping->calls);
	Rows *rows;

	foreach_ptr(Node, key, grouping->keys)
	{
		bool is_grouped = is_in_set(grouping, foreach_current_index(key), set);

		targets =
			lappend(targets, is_grouped ? (Node *) level_new_var(level, key) : make_null_like(key));
		if (is_grouped)
			columns = lappend(columns, llast(targets));
	}
	targets = list_concat(targets, results);
	foreach_node(GroupingFunc, function, grouping->functions)
		targets = lappend(targets, grouping_value(function, set));
	columns = list_concat(columns, results);
	if (groups != NULL)
		rows = aggregate_results(level, groups, keys, grouping->calls, columns);
	else
		rows = aggregate_compile(from, keys, grouping->calls, columns);
	return join_compute(join_of(level, rows), targets);
}

/* The place of the first later set that includes one, or -1.  The sets are in order of size. */
static int
finer_set(List *sets, int place)
{
	for (int i = place + 1; i < list_length(sets); i++)
	{
		if (list_difference_int(list_nth(sets, place), list_nth(sets, i)) == NIL)
			return i;
	}
	return -1;
}

/* List the sets of sortgrouprefs, smallest first.  A plain GROUP BY is one set. */
static List *
grouping_sets(const Query *query, const Grouping *grouping)
{
	if (query->groupingSets == NIL)
		return list_make1(grouping->references);
	return expand_grouping_sets(query->groupingSets, query->groupDistinct, -1);
}

static Step *
compile_sets(const InnerJoin *from, Grouping *grouping)
{
	Level *level = from->level;
	Query *query = level->query;
	List *sets = grouping_sets(query, grouping);
	int count = list_length(sets);
	bool merges = aggregate_can_merge(grouping->calls);
	Groups **groups = palloc0(sizeof(Groups *) * count);
	int readers = 0;
	List *branches = NIL;

	if (count > MAX_GROUPING_SETS)
		level_fail(level, psprintf("it has more than %d grouping sets", MAX_GROUPING_SETS));
	if (count == 1 || level->why != NULL)
		return compile_set(from, grouping, linitial(sets), NULL)->step;

	for (int i = 0; i < count; i++)
		readers += !merges || finer_set(sets, i) < 0;
	if (readers > 1)
		from = join_of(level, aggregate_input(from, &grouping->keys, grouping->calls));
	if (merges)
	{
		/* The largest sets come first, so that each finds the groups of its parent made. */
		for (int i = count - 1; i >= 0; i--)
		{
			int finer = finer_set(sets, i);

			groups[i] = aggregate_groups(from, finer >= 0 ? groups[finer] : NULL,
										 keys_of_set(grouping, list_nth(sets, i)), grouping->calls);
		}
	}
	for (int i = 0; i < count; i++)
		branches =
			lappend(branches, compile_set(from, grouping, list_nth(sets, i), groups[i])->step);
	return step_union(branches);
}

/*
 * Can an input of one row be joined to the groups instead of to their rows?  It can if only calls
 * such as max() read it, as a way to get its value past GROUP BY.  Those go into *calls.
 */
static bool
passes_through(const InnerJoin *from, const Rows *input, List *later, List **calls)
{
	const Query *query = from->level->query;
	List *readers = list_concat_copy(from->quals, sort_key_values(from->level->arrival));

	if (!input->step->is_single || query->groupClause == NIL || query->groupingSets != NIL ||
		list_length(from->inputs) == 1)
		return false;
	foreach_node(Aggref, call, expr_find((Node *) later, T_Aggref))
	{
		Node *argument = aggregate_argument(call);

		if (aggregate_rule(call) == RULE_EXTREME && IsA(argument, Var) &&
			exprType(argument) == call->aggtype && expr_reads_only(argument, input->columns))
			*calls = lappend(*calls, call);
	}
	readers = lappend(readers, expr_replace((Node *) later, *calls, make_nulls_like(*calls)));
	return *calls != NIL && vars_read(input->columns, (Node *) readers) == NIL;
}

/*
 * Take such inputs out of the join and return them, and put their columns in the place of those
 * calls.  Every row has the same value, so each that went would otherwise cost a rescan.
 */
static List *
take_passing_inputs(InnerJoin *from, List **later)
{
	List *taken = NIL;

	foreach_ptr(Rows, input, list_copy(from->inputs))
	{
		List *calls = NIL;
		List *arguments = NIL;

		if (!passes_through(from, input, *later, &calls))
			continue;
		foreach_node(Aggref, call, calls)
			arguments = lappend(arguments, aggregate_argument(call));
		*later = (List *) expr_replace((Node *) *later, calls, arguments);
		from->inputs = list_delete_ptr(from->inputs, input);
		taken = lappend(taken, input);
	}
	return taken;
}

static List *
grouping_columns(const Grouping *grouping)
{
	return list_concat(list_concat_copy(grouping->keys, grouping->calls), grouping->functions);
}

/*
 * Compile GROUP BY and HAVING.  Returns the groups that pass, and changes the targets to read
 * those.
 */
InnerJoin *
grouping_compile(InnerJoin *from, List **targets, List *having)
{
	Level *level = from->level;
	List *later = list_make2(*targets, having);
	List *passing = take_passing_inputs(from, &later);
	Grouping grouping = {.calls = expr_find((Node *) later, T_Aggref),
						 .functions = expr_find((Node *) later, T_GroupingFunc)};
	List *vars;
	List *lifted;
	InnerJoin *groups;

	foreach_ptr(SortKey, key, level_sort_keys(level, level->query->groupClause, *targets))
	{
		if (!sort_key_has_default_equality(key))
			level_fail(level, "it groups by an operator of its own");
		grouping.keys = lappend(grouping.keys, key->value);
		grouping.references = lappend_int(grouping.references, (int) key->clause->tleSortGroupRef);
	}
	vars = level_new_vars(level, grouping_columns(&grouping));
	later = (List *) expr_replace((Node *) later, grouping_columns(&grouping), vars);
	*targets = linitial(later);
	foreach_node(SortGroupClause, clause, level->query->groupClause)
		lfirst(list_nth_cell(
			*targets, get_sortgroupclause_tle(clause, level->query->targetList)->resno - 1)) =
			list_nth(vars, foreach_current_index(clause));

	/* A column that depends on a grouped primary key may be used ungrouped.  Group by it too, if we
	 * can. */
	foreach_node(Var, var, vars_read(join_columns(from), (Node *) later))
	{
		vars = list_insert_nth(vars, list_length(grouping.keys), var);
		if (type_can_match_by_value(var->vartype))
			grouping.keys = lappend(grouping.keys, var);
		else
			grouping.calls =
				lcons(make_aggregate(internal_function("any_value"), (Node *) var), grouping.calls);
	}

	grouping.calls = copyObject(grouping.calls);
	foreach_node(Aggref, call, grouping.calls)
		order_as_arriving(call, level->arrival);
	level->arrival = NIL;
	lifted = sublinks_lift(from, list_make2(grouping.keys, grouping.calls), NIL);
	grouping.keys = linitial(lifted);
	grouping.calls = lsecond(lifted);

	groups = join_of(level, rows_create(level, compile_sets(from, &grouping), vars));
	groups->inputs = list_concat(groups->inputs, passing);
	sublinks_filter(groups, lsecond(later), *targets);
	return groups;
}
