/*
 * Finding the band: the rows that a moving threshold has passed.
 *
 * When a one-row input of a join changes, every row of the others meets its old row and its new. If
 * the join only compares something with that input, the two cancel for all but the rows between the
 * old threshold and the new, and an index can find those. That serves for time windows, and for
 * comparisons with a scalar subquery.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "ivm/step/band.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/names.h"

typedef struct Search
{
	const Step *step;
	int input;
	List *comparisons;
} Search;

/* Can the thresholds be sorted, and the value be compared with them in any way? */
static bool
has_full_order(const Comparison *comparison)
{
	Oid collation = exprCollation(comparison->other);

	return lookup_type_cache(getBaseType(exprType(comparison->other)), TYPECACHE_BTREE_OPFAMILY)
				   ->btree_opf == comparison->family &&
		   collation == exprCollation(comparison->value) &&
		   OidIsValid(comparison_operator(comparison, BTGreaterEqualStrategyNumber)) &&
		   OidIsValid(comparison_operator(comparison, BTLessEqualStrategyNumber));
}

static bool
is_threshold(const Search *search, const Comparison *comparison)
{
	Node *both = (Node *) list_make2(comparison->value, comparison->other);

	return bms_equal(step_operands_read(search->step, comparison->other),
					 bms_make_singleton(search->input)) &&
		   !bms_is_member(search->input, step_operands_read(search->step, comparison->value)) &&
		   expr_find(both, T_CaseTestExpr) == NIL && !expression_returns_set(both) &&
		   has_full_order(comparison);
}

/*
 * Does the expression read the one-row input other than as a threshold?  The comparisons with
 * thresholds are collected in the search on the way.
 */
static bool
has_other_use(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return step_operand_of(search->step, ((Var *) node)->varattno - 1) == search->input;
	if (!IsA(node, OpExpr))
		return expression_tree_walker(node, has_other_use, search);
	for (int side = 0; side < 2; side++)
	{
		Comparison *comparison = palloc(sizeof(Comparison));

		if (expr_is_comparison(node, side, comparison) && is_threshold(search, comparison))
		{
			search->comparisons = lappend(search->comparisons, comparison);
			return false;
		}
	}
	return expression_tree_walker(node, has_other_use, search);
}

/* Compare the value with the least or the greatest threshold in the delta. */
static char *
edge_sql(const Search *search, const Comparison *comparison, int strategy, const char *direction)
{
	int width = step_width(search->step);
	StringInfoData sql;

	initStringInfo(&sql);
	generate_operator_clause(&sql, sql_expression(comparison->value, width),
							 exprType(comparison->value), comparison_operator(comparison, strategy),
							 psprintf("(SELECT %s FROM %s ORDER BY 1 %s LIMIT 1)",
									  sql_expression(comparison->other, width),
									  sql_operand(search->step, search->input, INPUT_DELTA),
									  direction),
							 exprType(comparison->other));
	return sql.data;
}

/*
 * Build the SQL of a band.  For an inequality it has the values between the old and the new
 * threshold, and for an equality just those two.  It holds only if no threshold is or was null.
 */
static Band *
make_band(const Search *search)
{
	Band *band = palloc0(sizeof(Band));
	List *ranges = NIL;
	List *known = NIL;

	band->input = search->input;
	foreach_ptr(Comparison, comparison, search->comparisons)
	{
		bool is_equality = comparison->strategy == BTEqualStrategyNumber;

		band->values = list_append_unique(band->values, comparison->value);
		known = strings_add(known,
							psprintf("%s IS DISTINCT FROM NULL",
									 sql_expression(comparison->other, step_width(search->step))));
		ranges = strings_add(
			ranges,
			psprintf(
				"(%s %s %s)",
				edge_sql(search, comparison,
						 is_equality ? BTEqualStrategyNumber : BTGreaterEqualStrategyNumber, "ASC"),
				is_equality ? "OR" : "AND",
				edge_sql(search, comparison,
						 is_equality ? BTEqualStrategyNumber : BTLessEqualStrategyNumber, "DESC")));
	}
	band->condition = psprintf("(%s)", strings_join(ranges, " OR "));
	band->check = psprintf("SELECT FROM %s HAVING pg_catalog.bool_and(%s)",
						   sql_operand(search->step, search->input, INPUT_DELTA),
						   strings_join(known, " AND "));
	return band;
}

/* Find the bands of a SELECT step's one-row inputs.  The inputs must have their numbers. */
List *
bands_find(const Step *step)
{
	List *bands = NIL;

	if (list_length(step->inputs) < 2)
		return NIL;
	foreach_ptr(Step, input, step->inputs)
	{
		Search search = {step, foreach_current_index(input)};

		if (input->is_single && !step_is_constant(input) &&
			!has_other_use((Node *) list_make2(step->quals, step->targets), &search) &&
			search.comparisons != NIL)
			bands = lappend(bands, make_band(&search));
	}
	return bands;
}
