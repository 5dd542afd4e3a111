/*
 * SQL for expressions and queries, that reads back the same under any DateStyle.
 *
 * The server writes constants in the current style.  Any but ISO gives a time zone by its
 * abbreviation, and India's IST is then read as Israel's.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/ruleutils.h"

#include "util/deparse.h"
#include "util/role.h"

static int
enter_iso_style(void)
{
	int guc_level = NewGUCNestLevel();

	guc_override("DateStyle", "ISO");
	return guc_level;
}

/* Deparse an expression.  Like query_to_sql(), this may scribble on subqueries. */
char *
expression_to_sql(Node *expression, List *context, bool shows_implicit)
{
	int guc_level;
	char *sql;

	/* Putting a setting back takes far longer than a small expression does. */
	if (DateStyle == USE_ISO_DATES)
		return deparse_expression(expression, context, false, shows_implicit);
	guc_level = enter_iso_style();
	sql = deparse_expression(expression, context, false, shows_implicit);
	AtEOXact_GUC(false, guc_level);
	return sql;
}

char *
query_to_sql(Query *query)
{
	int guc_level = enter_iso_style();
	char *sql = pg_get_querydef(query, false);

	AtEOXact_GUC(false, guc_level);
	return sql;
}
