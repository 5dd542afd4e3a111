/*
 * The SQL of trails that several inequalities tie to the stored rows.
 *
 * The server would hash the keys alone, and compare each change with all the rows of its key.  So
 * each change is made to look its rows up in the state's index, which has their bounds too.
 *
 * That still passes over the entries of all the rows that end later.  Under EXISTS (... WHERE value
 * BETWEEN low AND high) most of them do not matter: a row that also reaches the key's next greater
 * value has that as a partner, and if that value is new, it has a trail of its own.  So only the
 * rows that end between the two values are read.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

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
	List *keys;	   /* of Comparison */
	Comparison *upper;
} Range;

/* Within a family, comparisons are transitive, except where they cross a change of the clocks. */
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
			!bms_is_member(1, step_operands_read(trail, comparison->value)) &&
			!bms_is_member(0, step_operands_read(trail, comparison->other)))
			return comparison;
	}
	return NULL;
}

/* Do the conditions bound one value of the leaf, once from above, and otherwise only match keys? */
static bool
find_range(const Step *trail, Range *range)
{
	List *bounded = NIL;
	int uppers = 0;

	*range = (Range){0};
	foreach_ptr(Node, qual, trail->quals)
	{
		Comparison *comparison;

		if (!bms_is_member(1, step_operands_read(trail, qual)))
			range->filters = lappend(range->filters, qual);
		else if ((comparison = leaf_comparison(trail, qual)) == NULL)
			return false;
		else if (comparison->strategy == BTEqualStrategyNumber)
			range->keys = lappend(range->keys, comparison);
		else
		{
			bounded = list_append_unique(bounded, comparison->value);
			if (comparison->strategy > BTEqualStrategyNumber)
				continue;
			range->upper = comparison;
			uppers++;
		}
	}
	return list_length(bounded) == 1 && uppers == 1;
}

/* Is the step one EXISTS over one item, all of whose conditions on that item the trail has? */
static bool
trail_decides(const Step *step)
{
	const SubLink *link = list_length(step->sublinks) == 1 ? linitial(step->sublinks) : NULL;
	const Query *query;
	int conditions = 0;

	if (link == NULL || !IsA(link, SubLink) || link->subLinkType != EXISTS_SUBLINK ||
		list_length(step->trails) != 1)
		return false;
	query = castNode(Query, link->subselect);
	if (!query_only_filters(query) || query_sole_item(query) == 0 ||
		rt_fetch(query_sole_item(query), query->rtable)->rtekind == RTE_SUBQUERY ||
		query->cteList != NIL || expr_find(query->jointree->quals, T_SubLink) != NIL)
		return false;
	foreach_ptr(Node, condition, expr_conjuncts(query->jointree->quals))
		conditions += contain_vars_of_level(condition, 0);
	return conditions == list_length(((Step *) linitial(step->trails))->quals);
}

static bool
find_probed_range(const Step *step, Range *range)
{
	const Step *trail;

	if (!trail_decides(step))
		return false;
	trail = linitial(step->trails);
	return ((Step *) linitial(trail->inputs))->kind == STEP_TABLE && step->stand_ins == NIL &&
		   find_range(trail, range) && indexes_serve_all(lookups_of_ranges(trail, 0));
}

/*
 * Is a RESCOPE step one EXISTS that asks for a range of a table's index?  One descent then answers
 * for a row, whereas a hash join would compare it with all the rows of its key.
 */
bool
range_is_probed(const Step *step)
{
	return find_probed_range(step, &(Range){0});
}

/* Compare a comparison's value with a column that has another such value.  NULL if none can. */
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

/* An item of FROM in which later.value is the next greater value of the changed row's key; or NULL.
 */
static char *
next_value_sql(const Step *trail, const Range *range)
{
	int width = step_width(trail);
	char *value = sql_expression(range->upper->value, width);
	List *changed = list_make1(psprintf("%s AS value", value));
	List *conditions =
		list_make1(with_own_kind(trail, range->upper, BTGreaterStrategyNumber, "changed.value"));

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
					"(SELECT %s FROM %s WHERE %s ORDER BY 1 LIMIT 1) later (value) ON true",
					sql_select_list(changed), value, sql_operand(trail, 0, INPUT_NEW),
					strings_join(conditions, " AND "));
}

/* The condition that a stored row ends before later.value; or NULL. */
static char *
ends_before_sql(const Step *trail, const Comparison *upper)
{
	Oid opno = comparison_operator(upper, upper->strategy == BTLessStrategyNumber ?
											  BTGreaterEqualStrategyNumber :
											  BTGreaterStrategyNumber);
	StringInfoData sql;

	if (!OidIsValid(opno))
		return NULL;
	initStringInfo(&sql);
	generate_operator_clause(&sql, "later.value", exprType(upper->value), opno,
							 sql_expression(upper->other, step_width(trail)),
							 exprType(upper->other));
	return sql.data;
}

/* As trail_sql(), given its items of FROM.  NULL for a trail of another kind. */
char *
range_trail_sql(const Step *trail, const char *changes, const char *stored)
{
	char *rows = psprintf("SELECT stored.ctid FROM %s WHERE %s", stored, trail->quals_sql);
	char *next = NULL;
	char *ends_before = NULL;
	Range range;

	if (!choice(indexes_serve_all(lookups_of_ranges(trail, 1))))
		return NULL;
	if (choice(true) && find_probed_range(llast(trail->inputs), &range))
	{
		next = next_value_sql(trail, &range);
		ends_before = ends_before_sql(trail, range.upper);
	}
	if (next == NULL || ends_before == NULL)
		return psprintf("SELECT found.* FROM %s, LATERAL (%s OFFSET 0) found", changes, rows);
	return psprintf("SELECT found.* FROM %s, %s, LATERAL (%s AND %s UNION ALL "
					"%s AND later.value IS NOT DISTINCT FROM NULL OFFSET 0) found",
					changes, next, rows, ends_before, rows);
}
