/*
 * Reading the first rows of a TOP step's input, and the indexes that make that cheap.
 *
 * The input is stored, with an index on as many of the leading keys as a B-tree can take.  It can
 * take text only up to a length, so the rows with longer keys are left out of it, and are found
 * through an index of their own.
 */
#include "postgres.h"

#include "common/int.h"

#include "ivm/plan/top.h"
#include "ivm/step/sizes.h"
#include "ivm/step/sql.h"
#include "util/compat.h"

#define MAX_INDEXED_KEYS 4

static List *
indexed_keys(const Step *step)
{
	List *keys = NIL;

	foreach_ptr(SortKey, key, step->order)
	{
		if (sort_key_size(key) == VALUE_LONG || list_length(keys) == MAX_INDEXED_KEYS)
			break;
		keys = lappend(keys, key);
	}
	return keys;
}

/* Name a sort key's column, as the state table has it or else as the step's input does. */
static char *
key_name(const Step *step, const SortKey *key, bool is_stored)
{
	if (is_stored)
		return psprintf("c%d", step_stored_column(linitial(step->inputs), key->value)->varattno);
	return psprintf("a%d", castNode(Var, key->value)->varattno);
}

/* Write the condition that a row's keys are too long for the index; NULL if they cannot be. */
static char *
too_long_sql(const Step *step, bool is_stored)
{
	List *names = NIL;

	foreach_ptr(SortKey, key, indexed_keys(step))
	{
		if (sort_key_size(key) == VALUE_LONG_TEXT)
			names = lappend(names, key_name(step, key, is_stored));
	}
	return sql_too_long(names);
}

/* What follows the name of the input's state table in CREATE INDEX. */
List *
top_index_definitions(const Step *step)
{
	char *too_long = too_long_sql(step, true);
	List *keys = NIL;

	foreach_ptr(SortKey, key, indexed_keys(step))
		keys = lappend(keys, sql_sort_key(key, key_name(step, key, true)));
	if (too_long == NULL)
		return keys != NIL ? list_make1(psprintf("(%s)", sql_select_list(keys))) : NIL;
	return list_make2(psprintf("(%s) WHERE %s IS NOT TRUE", sql_select_list(keys), too_long),
					  psprintf("((1)) WHERE %s IS TRUE", too_long));
}

static char *
fetch_sql(const Step *step, int64 count)
{
	if (count < 0)
		return "";
	return psprintf(" FETCH FIRST " INT64_FORMAT " ROWS %s", count,
					step->with_ties ? "WITH TIES" : "ONLY");
}

/*
 * Write the query for a TOP step's rows.  It merges the first indexed rows with the overlong ones.
 */
char *
top_sql(const Step *step)
{
	char *order = sql_order_by(step->order, step_width(step));
	char *too_long = too_long_sql(step, false);
	char *from = sql_operand(step, 0, INPUT_NEW);
	int64 needed;

	if (step->limit < 0 || pg_add_s64_overflow(step->limit, step->offset, &needed))
		needed = -1;
	if (too_long != NULL)
		from = psprintf("((SELECT * FROM %s WHERE %s IS NOT TRUE%s%s) "
						"UNION ALL SELECT * FROM %s WHERE %s IS TRUE) i",
						from, too_long, order, fetch_sql(step, needed), from, too_long);
	return psprintf("SELECT * FROM %s%s OFFSET " INT64_FORMAT "%s", from, order, step->offset,
					fetch_sql(step, step->limit));
}
