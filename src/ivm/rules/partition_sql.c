/*
 * The SQL of PARTITION_RECOMPUTE steps.  The input rows to compute are in the step's tuplestore
 * "scope".
 */
#include "postgres.h"

#include "access/stratnum.h"

#include "ivm/plan/indexes.h"
#include "ivm/rules/partition_sql.h"
#include "ivm/rules/range_sql.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/deparse.h"
#include "util/names.h"
#include "util/role.h"

static char *
cte_substitute_sql(const CteSubstitute *substitute)
{
	int width = substitute->step->desc->natts;
	List *columns = NIL;

	foreach_int(column, substitute->columns)
		columns = lappend(columns, column < 0 ? "NULL" : psprintf("a%d", column + 1));
	return psprintf("%s AS NOT MATERIALIZED (SELECT %s FROM (%s) %s%s)", substitute->name,
					sql_select_list(columns), sql_for_step(substitute->step),
					sql_alias("s", sql_names('a', 0, width)),
					sql_order_by(substitute->order, width));
}

static bool
is_exists(const Node *node)
{
	return IsA(node, SubLink) && ((const SubLink *) node)->subLinkType == EXISTS_SUBLINK;
}

/*
 * With no index to look rows up by, EXISTS as a value would scan a table for each row.  As a
 * condition the server can make it a join, at the price of asking twice.  That also suits a
 * rebuild.
 */
static char *
sublinks_as_joins(const Step *step, List **with)
{
	int width = step_width(step);
	char *rows = sql_rows_name("scope", step);

	foreach_ptr(Node, link, step->sublinks)
	{
		int i = foreach_current_index(link);
		char *from = psprintf("FROM %s %s", rows, sql_alias("i", sql_names('a', 0, width + i)));
		char *value = sql_expression(link, width);

		rows = psprintf("dlt_pass_%d", i);
		if (is_exists(link))
			*with = lappend(*with, psprintf("%s AS MATERIALIZED (SELECT i.*, true %s WHERE %s "
											"UNION ALL SELECT i.*, false %s WHERE NOT %s)",
											rows, from, value, from, value));
		else
			*with = lappend(*with, psprintf("%s AS (SELECT i.*, %s %s)", rows, value, from));
	}
	return psprintf("SELECT * FROM %s", rows);
}

/* Should the step's EXISTS sublinks be run as joins?  See sublinks_as_joins(). */
static bool
needs_joins(const Step *step, bool is_whole)
{
	bool has_exists = false;

	foreach_ptr(Node, link, step->sublinks)
		has_exists |= is_exists(link);
	if (!has_exists)
		return false;
	if (is_whole && list_length(step->sublinks) == 1)
		return !range_is_probed(step);
	foreach_ptr(Step, trail, step->trails)
	{
		if (!indexes_serve_operand(trail, 0))
			return true;
	}
	return false;
}

/*
 * Write the query that computes the step's rows for those input rows.  Sublinks are put in a
 * lateral subquery, which the server can memoize.
 */
char *
partition_sql(const Step *step, bool is_whole)
{
	char *from = psprintf("%s %s", sql_rows_name("scope", step),
						  sql_alias("i", sql_operand_columns(step, 0)));
	List *with = NIL;
	char *select;

	if (step->windows != NULL)
	{
		Query *query = copyObject(step->windows);

		linitial_node(RangeTblEntry, query->rtable)->ctename = sql_rows_name("scope", step);
		return query_to_sql(query);
	}
	foreach_ptr(CteSubstitute, substitute, step->substitutes)
		with = lappend(with, cte_substitute_sql(substitute));
	if (step->lateral != NULL)
		select = psprintf(
			"SELECT i.*, x.* FROM %s LEFT JOIN LATERAL (SELECT s.*, "
			"pg_catalog.row_number() OVER () OPERATOR(pg_catalog.=) 1 FROM %s s) x ON true",
			from, step->body_sql);
	else if (needs_joins(step, is_whole))
		select = sublinks_as_joins(step, &with);
	else
		select = psprintf("SELECT i.*, x.* FROM %s, LATERAL %s x", from, step->body_sql);
	return with != NIL ? psprintf("WITH %s %s", sql_select_list(with), select) : select;
}

/* The conditions that read the stored rows. */
static List *
ties_of(const Step *trail)
{
	List *ties = NIL;

	foreach_ptr(Node, qual, trail->quals)
	{
		if (bms_is_member(list_length(trail->inputs) - 1, step_operands_read(trail, qual)))
			ties = lappend(ties, qual);
	}
	return ties;
}

bool
trail_leads_to_all(const Step *trail)
{
	return ties_of(trail) == NIL;
}

/*
 * The server can drive a semijoin from the changed rows only if it is on equalities alone.  A plain
 * join may find a stored row many times over, which one wide condition would make too many.
 */
static bool
suits_semijoin(const Step *trail)
{
	List *ties = ties_of(trail);
	Comparison comparison;

	if (list_length(ties) <= 1)
		return true;
	foreach_ptr(Node, tie, ties)
	{
		if (!expr_is_comparison(tie, 0, &comparison) ||
			comparison.strategy != BTEqualStrategyNumber)
			return false;
	}
	return true;
}

/* The ctids of the stored rows that the delta of the trail's leaf leads to. */
char *
trail_sql(const Step *trail)
{
	int last = list_length(trail->inputs) - 1;
	char *stored = psprintf("%s.%s %s", INTERNAL_SCHEMA, ((Step *) llast(trail->inputs))->state,
							sql_alias("stored", sql_operand_columns(trail, last)));
	List *items = NIL;
	char *sql;

	for (int i = 0; i < last; i++)
		items = lappend(items, sql_operand(trail, i, i == 0 ? INPUT_DELTA : INPUT_NEW));
	sql = range_trail_sql(trail, stored);
	if (sql != NULL)
		return sql;
	return psprintf(suits_semijoin(trail) ?
						"SELECT stored.ctid FROM %s WHERE EXISTS (SELECT FROM %s WHERE %s)" :
						"SELECT stored.ctid FROM %s, %s WHERE %s",
					stored, sql_select_list(items), trail->quals_sql);
}
