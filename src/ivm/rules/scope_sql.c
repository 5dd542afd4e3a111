/*
 * The SQL of RESCOPE steps.  The input rows to compute are in the step's tuplestore "scope".
 */
#include "postgres.h"

#include "access/stratnum.h"

#include "ivm/plan/indexes.h"
#include "ivm/rules/range_sql.h"
#include "ivm/rules/scope_sql.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/deparse.h"
#include "util/names.h"
#include "util/role.h"

static char *
stand_in_sql(const StandIn *stand_in)
{
	int width = stand_in->step->desc->natts;
	List *columns = NIL;

	foreach_int(column, stand_in->columns)
		columns = lappend(columns, column < 0 ? "NULL" : psprintf("a%d", column + 1));
	return psprintf("%s AS NOT MATERIALIZED (SELECT %s FROM (%s) %s%s)", stand_in->name,
					sql_select_list(columns), sql_for_step(stand_in->step),
					sql_alias("s", sql_names('a', 0, width)), sql_order_by(stand_in->order, width));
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
		*with = lappend(*with, is_exists(link) ?
								   psprintf("%s AS MATERIALIZED (SELECT i.*, true %s WHERE %s "
											"UNION ALL SELECT i.*, false %s WHERE NOT %s)",
											rows, from, value, from, value) :
								   psprintf("%s AS (SELECT i.*, %s %s)", rows, value, from));
	}
	return psprintf("SELECT * FROM %s", rows);
}

static bool
needs_joins(const Step *step, bool is_whole)
{
	bool has_exists = false;

	foreach_ptr(Node, link, step->sublinks)
		has_exists |= is_exists(link);
	if (has_exists && is_whole && list_length(step->sublinks) == 1)
		return !range_is_probed(step);
	foreach_ptr(Step, trail, has_exists ? step->trails : NIL)
	{
		if (!indexes_serve_operand(trail, 0))
			return true;
	}
	return false;
}

/* The step's rows for its scope.  As a lateral subquery, sublinks can be memoized by the server. */
char *
scope_sql(const Step *step, bool is_whole)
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
	foreach_ptr(StandIn, stand_in, step->stand_ins)
		with = lappend(with, stand_in_sql(stand_in));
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

	foreach_ptr(Node, tie, list_length(ties) > 1 ? ties : NIL)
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
	if ((sql = range_trail_sql(trail, stored)) != NULL)
		return sql;
	return psprintf(suits_semijoin(trail) ?
						"SELECT stored.ctid FROM %s WHERE EXISTS (SELECT FROM %s WHERE %s)" :
						"SELECT stored.ctid FROM %s, %s WHERE %s",
					stored, sql_select_list(items), trail->quals_sql);
}
