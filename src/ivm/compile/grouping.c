/*
 * Compiling GROUP BY, with grouping sets, and HAVING.
 *
 * Grouping sets are the UNION ALL of an aggregate step for each.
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

/* Each has a state table. */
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
	return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(value), false,
							  true);
}

/* The keys, the calls and the GROUPING functions for one set of sortgrouprefs. */
static Rows *
compile_set(const InnerJoin *from, const Grouping *grouping, List *set)
{
	Level *level = from->level;
	List *keys = NIL;
	List *columns = NIL;
	List *targets = NIL;
	List *results = level_new_vars(level, grouping->calls);

	foreach_ptr(Node, key, grouping->keys)
	{
		bool is_grouped = is_in_set(grouping, foreach_current_index(key), set);

		targets =
			lappend(targets, is_grouped ? (Node *) level_new_var(level, key) : make_null_like(key));
		if (!is_grouped)
			continue;
		keys = lappend(keys, key);
		columns = lappend(columns, llast(targets));
	}
	targets = list_concat(targets, results);
	foreach_node(GroupingFunc, function, grouping->functions)
		targets = lappend(targets, grouping_value(function, set));
	return join_compute(join_of(level, aggregate_compile(from, keys, grouping->calls,
														 list_concat(columns, results))),
						targets);
}

static Step *
compile_sets(const InnerJoin *from, Grouping *grouping)
{
	Level *level = from->level;
	Query *query = level->query;
	List *sets = query->groupingSets != NIL ?
					 expand_grouping_sets(query->groupingSets, query->groupDistinct, -1) :
					 list_make1(grouping->references);
	List *branches = NIL;

	if (list_length(sets) > MAX_GROUPING_SETS)
		level_fail(level, psprintf("it has more than %d grouping sets", MAX_GROUPING_SETS));
	if (list_length(sets) == 1 || level->why != NULL)
		return compile_set(from, grouping, linitial(sets))->step;

	from = join_of(level, aggregate_input(from, &grouping->keys, grouping->calls));
	foreach_ptr(List, set, sets)
		branches = lappend(branches, compile_set(from, grouping, set)->step);
	return step_union(branches);
}

static List *
grouping_columns(const Grouping *grouping)
{
	return list_concat(list_concat_copy(grouping->keys, grouping->calls), grouping->functions);
}

/* Returns the groups that pass HAVING, and changes the targets to read those. */
InnerJoin *
grouping_compile(InnerJoin *from, List **targets, List *having)
{
	Level *level = from->level;
	List *later = list_make2(*targets, having);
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
	sublinks_filter(groups, lsecond(later), *targets);
	return groups;
}
