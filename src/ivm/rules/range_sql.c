/*
 * The SQL of trails that inequalities tie to the stored rows.
 *
 * The server would hash the keys alone, and compare each change with all the rows of its key.  So
 * each change is made to look its rows up in the state's index, which has their bounds too.
 *
 * That still passes over the entries of all the rows that end later.  Under EXISTS (... WHERE value
 * BETWEEN low AND high) most of them do not matter: a row that also reaches the key's next greater
 * value has that as a partner, and if that value is new, it has a trail of its own.  So only the
 * rows that end between the two values are read.  The same holds for an as-of lookup, which takes
 * the one row with the greatest value up to a bound; and, mirrored, for one that takes the least.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/plan/indexes.h"
#include "ivm/rules/range_sql.h"
#include "ivm/step/choice.h"
#include "ivm/step/expr.h"
#include "ivm/step/lookups.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/walk.h"

/* A trail's conditions.  The comparisons are as seen from the leaf. */
typedef struct Range
{
	List *filters; /* which read the leaf alone */
	List *keys;	   /* the equalities, each a Comparison */
	List *bounds;  /* the inequalities, each a Comparison */

	/* The one bound that a further value may break, where further is greater if it is an upper. */
	Comparison *end;
} Range;

/* Is the comparison transitive?  Within a family it is, except across a change of the clocks. */
static bool
is_transitive(const Comparison *comparison)
{
	return (comparison->value_type == TIMESTAMPTZOID) ==
			   (comparison->other_type == TIMESTAMPTZOID) &&
		   exprCollation(comparison->value) == exprCollation(comparison->other);
}

static Comparison *
leaf_comparison(const Step *trail, Node *qual)
{
	Comparison *comparison = palloc(sizeof(Comparison));

	for (int side = 0; side < 2; side++)
	{
		if (expr_is_comparison(qual, side, comparison) && is_transitive(comparison) &&
			bms_equal(step_operands_read(trail, comparison->value), bms_make_singleton(0)) &&
			!bms_is_member(0, step_operands_read(trail, comparison->other)))
			return comparison;
	}
	return NULL;
}

/* Do the conditions bound one value of the leaf, and otherwise only match keys? */
static bool
find_range(const Step *trail, Range *range)
{
	List *bounded = NIL;

	*range = (Range){0};
	foreach_ptr(Node, qual, trail->quals)
	{
		Comparison *comparison;

		if (!bms_is_member(1, step_operands_read(trail, qual)))
		{
			range->filters = lappend(range->filters, qual);
			continue;
		}
		comparison = leaf_comparison(trail, qual);
		if (comparison == NULL)
			return false;
		if (comparison->strategy == BTEqualStrategyNumber)
			range->keys = lappend(range->keys, comparison);
		else
		{
			bounded = list_append_unique(bounded, comparison->value);
			range->bounds = lappend(range->bounds, comparison);
		}
	}
	return list_length(bounded) == 1;
}

/* The step's subquery, if it has just one, of one table, all of whose conditions the trail has. */
static Query *
sole_subquery(const Step *step)
{
	Query *query = step->lateral;
	int conditions = 0;

	/* A lateral subquery stands within one that has the join's condition. */
	if (query != NULL && query_only_filters(query) && query_sole_item(query) != 0)
		query = rt_fetch(query_sole_item(query), query->rtable)->subquery;
	if (list_length(step->sublinks) == 1 && IsA(linitial(step->sublinks), SubLink))
		query = castNode(Query, linitial_node(SubLink, step->sublinks)->subselect);
	if (query == NULL || list_length(step->trails) != 1 || step->substitutes != NIL ||
		query->setOperations != NULL || query_sole_item(query) == 0 ||
		rt_fetch(query_sole_item(query), query->rtable)->rtekind != RTE_RELATION ||
		expr_find(query->jointree->quals, T_SubLink) != NIL)
		return NULL;
	foreach_ptr(Node, condition, expr_conjuncts(query->jointree->quals))
		conditions += contain_vars_of_level(condition, 0);
	return conditions == list_length(((Step *) linitial(step->trails))->quals) ? query : NULL;
}

static bool
asks_existence(const Step *step, const Query *query)
{
	return step->sublinks != NIL &&
		   linitial_node(SubLink, step->sublinks)->subLinkType == EXISTS_SUBLINK &&
		   query_only_filters(query);
}

/* Does the query give only its first row, by a value that an inequality ties to the outer row? */
static bool
takes_extreme(Query *query, bool *is_greatest)
{
	Query unlimited = *query;
	SortGroupClause *order;
	TypeCacheEntry *type;
	Node *value;
	int64 limit;
	int64 offset;

	unlimited.limitCount = NULL;
	if (query->sortClause == NIL || query->distinctClause != NIL ||
		!query_only_filters(&unlimited) || !query_limits(query, &limit, &offset) || limit != 1)
		return false;
	order = linitial(query->sortClause);
	value = get_sortgroupclause_expr(order, query->targetList);
	type = lookup_type_cache(exprType(value), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	*is_greatest = order->sortop == type->gt_opr;
	if (!*is_greatest && order->sortop != type->lt_opr)
		return false;
	foreach_ptr(Node, condition, expr_conjuncts(query->jointree->quals))
	{
		for (int side = 0; side < 2; side++)
		{
			Comparison comparison;

			if (expr_is_comparison(condition, side, &comparison) &&
				comparison.strategy != BTEqualStrategyNumber && equal(comparison.value, value) &&
				contain_vars_of_level(value, 0) &&
				(contain_vars_of_level(comparison.other, 1) ||
				 contain_vars_of_level(comparison.other, 2)))
				return true;
		}
	}
	return false;
}

/* Can a value matter only to the rows that end before the next, and can an index find that one? */
static bool
find_end(const Step *step, Range *range)
{
	Query *query = sole_subquery(step);
	bool looks_up = true;
	const Step *trail;

	if (query == NULL || !(asks_existence(step, query) || takes_extreme(query, &looks_up)))
		return false;
	trail = linitial(step->trails);
	if (((Step *) linitial(trail->inputs))->kind != STEP_TABLE || !find_range(trail, range))
		return false;
	foreach_ptr(Comparison, bound, range->bounds)
	{
		if (comparison_is_less(bound) != looks_up)
			continue;
		if (range->end != NULL)
			return false;
		range->end = bound;
	}
	return range->end != NULL && indexes_serve_all(lookups_of_ranges(trail, 0, 1));
}

/*
 * Is a PARTITION_RECOMPUTE step one EXISTS that asks for a range of a table's index?  One descent
 * then answers for a row, whereas a hash join would compare it with all the rows of its key.
 */
bool
range_is_probed(const Step *step)
{
	Range range;

	return find_end(step, &range) && asks_existence(step, sole_subquery(step));
}

/*
 * Compare a comparison's value with a column of the same type.  NULL if there is no such operator.
 */
static char *
with_own_kind(const Step *trail, const Comparison *comparison, int strategy, const char *column)
{
	Oid type = exprType(comparison->value);
	Oid opno = get_opfamily_member(comparison->family, comparison->value_type,
								   comparison->value_type, (int16) strategy);
	StringInfoData sql;

	if (!OidIsValid(opno))
		return NULL;
	initStringInfo(&sql);
	generate_operator_clause(&sql, sql_expression(comparison->value, step_width(trail)), type, opno,
							 column, type);
	return sql.data;
}

/* An item of FROM in which later.value is the next value of the changed row's key; or NULL.
 */
static char *
next_value_sql(const Step *trail, const Range *range)
{
	int width = step_width(trail);
	char *value = sql_expression(range->end->value, width);
	List *changed = list_make1(psprintf("%s AS value", value));
	List *conditions = list_make1(with_own_kind(
		trail, range->end,
		comparison_is_less(range->end) ? BTGreaterStrategyNumber : BTLessStrategyNumber,
		"changed.value"));

	foreach_ptr(Comparison, key, range->keys)
	{
		int i = foreach_current_index(key);

		changed = lappend(changed, psprintf("%s AS key%d", sql_expression(key->value, width), i));
		conditions = lappend(conditions, with_own_kind(trail, key, BTEqualStrategyNumber,
													   psprintf("changed.key%d", i)));
	}
	foreach_ptr(Node, filter, range->filters)
		conditions = lappend(conditions, psprintf("(%s)", sql_expression(filter, width)));
	if (list_member_ptr(conditions, NULL))
		return NULL;
	return psprintf("LATERAL (SELECT %s) changed LEFT JOIN LATERAL "
					"(SELECT %s FROM %s WHERE %s ORDER BY 1 %s LIMIT 1) later (value) ON true",
					sql_select_list(changed), value, sql_operand(trail, 0, INPUT_NEW),
					strings_join(conditions, " AND "),
					comparison_is_less(range->end) ? "ASC" : "DESC");
}

/* The condition that a stored row ends before later.value; or NULL. */
static char *
ends_before_sql(const Step *trail, const Comparison *end)
{
	static const int negations[] = {[BTLessStrategyNumber] = BTGreaterEqualStrategyNumber,
									[BTLessEqualStrategyNumber] = BTGreaterStrategyNumber,
									[BTGreaterEqualStrategyNumber] = BTLessStrategyNumber,
									[BTGreaterStrategyNumber] = BTLessEqualStrategyNumber};
	Oid opno = comparison_operator(end, negations[end->strategy]);
	StringInfoData sql;

	if (!OidIsValid(opno))
		return NULL;
	initStringInfo(&sql);
	generate_operator_clause(&sql, "later.value", exprType(end->value), opno,
							 sql_expression(end->other, step_width(trail)), exprType(end->other));
	return sql.data;
}

/*
 * For a trail with one bound, keep only the change of each key that meets the bound most easily.
 * It leads to all the stored rows that the key's other changes do.
 */
static char *
loosest_changes_sql(const Step *trail, const Range *range, const char *changes)
{
	const Comparison *bound = linitial(range->bounds);
	int width = step_width(trail);
	List *filters = list_make1("true");
	List *keys = NIL;
	List *order;

	foreach_ptr(Node, filter, range->filters)
		filters = lappend(filters, psprintf("(%s)", sql_expression(filter, width)));
	foreach_ptr(Comparison, key, range->keys)
		keys = lappend(keys, sql_expression(key->value, width));
	order =
		lappend(list_copy(keys), psprintf("%s %s NULLS LAST", sql_expression(bound->value, width),
										  comparison_is_less(bound) ? "ASC" : "DESC"));
	return psprintf("(SELECT %s * FROM %s WHERE %s ORDER BY %s %s) loosest",
					keys != NIL ? psprintf("DISTINCT ON (%s)", sql_select_list(keys)) : "", changes,
					strings_join(filters, " AND "), sql_select_list(order),
					keys != NIL ? "" : "LIMIT 1");
}

/* As trail_sql(), given the stored rows as an item of FROM.  NULL for a trail of another kind. */
char *
range_trail_sql(const Step *trail, const char *stored)
{
	char *rows = psprintf("SELECT stored.ctid FROM %s WHERE %s", stored, trail->quals_sql);
	char *changes = sql_operand(trail, 0, INPUT_DELTA);
	char *next = NULL;
	char *ends_before = NULL;
	Range range;

	if (!indexes_serve_all(lookups_of_ranges(trail, 1, 1)) || !choice(true))
		return NULL;
	if (choice(true) && find_end(llast(trail->inputs), &range))
	{
		next = next_value_sql(trail, &range);
		ends_before = ends_before_sql(trail, range.end);
	}
	if (next != NULL && ends_before != NULL)
		return psprintf("SELECT found.* FROM %s, %s, LATERAL (%s AND %s UNION ALL "
						"%s AND later.value IS NOT DISTINCT FROM NULL OFFSET 0) found",
						changes, next, rows, ends_before, rows);

	if (find_range(trail, &range) && list_length(range.bounds) == 1)
		changes = loosest_changes_sql(trail, &range, changes);
	else if (lookups_of_ranges(trail, 1, 2) == NIL)
		return NULL;
	return psprintf("SELECT found.* FROM %s, LATERAL (%s OFFSET 0) found", changes, rows);
}
