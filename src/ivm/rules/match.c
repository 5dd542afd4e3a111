/*
 * The delta of a semijoin or an antijoin on keys.
 *
 * Changed rows are judged by the keys that there are now.  The old rows change sides where a key
 * has appeared or vanished.  Finding those keys takes no state: a key that gained n rows is new if
 * it has just n, and one that lost rows is gone if it has none.  So no more than n + 1 are read.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/typcache.h"

#include "ivm/indexes.h"
#include "ivm/rules/rules.h"
#include "ivm/sql.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"

/* The keys of k are those of d. */
static char *
same_keys_sql(const Step *keys)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "true");
	for (int i = 0; i < keys->desc->natts; i++)
	{
		Oid type = TupleDescAttr(keys->desc, i)->atttypid;

		appendStringInfoString(&sql, " AND ");
		generate_operator_clause(&sql, psprintf("k.c%d", i + 1), type,
								 lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
								 psprintf("d.c%d", i + 1), type);
	}
	return sql.data;
}

/*
 * The keys that appeared, with weight 1, and those that vanished, with -1.  Without an index, a
 * lookup for each key would be a scan for each, so they are counted in one join.
 */
static char *
flips_sql(const Step *keys, bool is_indexed)
{
	List *columns = column_names(keys->desc);
	char *list = sql_select_list(columns);
	char *present = psprintf("(%s) %s", keys->sql, sql_alias("k", columns));
	List *outputs = NIL;
	char *changed = psprintf(
		"(SELECT %s FROM %s%s%s HAVING pg_catalog.sum(w) OPERATOR(pg_catalog.<>) 0) d",
		sql_select_list(
			lappend(list_copy(columns), "GREATEST(pg_catalog.sum(w)::pg_catalog.int8, 0) AS gain")),
		sql_rows_name("delta", keys), columns != NIL ? " GROUP BY " : "", list);
	char *select;

	foreach_ptr(char, column, columns)
		outputs = lappend(outputs, psprintf("d.%s", column));
	select =
		psprintf("SELECT %s FROM %s",
				 sql_select_list(lappend(list_copy(outputs),
										 "CASE WHEN gain OPERATOR(pg_catalog.>) 0 THEN 1 ELSE -1 "
										 "END::pg_catalog.int8")),
				 changed);
	if (is_indexed || columns == NIL)
		return psprintf("%s WHERE NOT EXISTS (SELECT FROM %s WHERE %s OFFSET gain)", select,
						present, same_keys_sql(keys));
	return psprintf("%s LEFT JOIN %s ON %s GROUP BY %s, gain "
					"HAVING pg_catalog.count(k.c1) OPERATOR(pg_catalog.=) gain",
					select, present, same_keys_sql(keys), sql_select_list(outputs));
}

/* What the flips do to the first input's rows in this form. */
static char *
term_sql(const Step *step, InputForm form)
{
	List *outputs = sql_operand_columns(step, 0);
	bool is_flag = step->mode == FLAG_MATCHED;

	if (is_flag)
		outputs = lappend(outputs, "flag");
	outputs = lappend(outputs, psprintf("w1 OPERATOR(pg_catalog.*) %s%s",
										is_flag					   ? "sign" :
										step->mode == KEEP_MATCHED ? "1" :
																	 "-1",
										form != INPUT_NEW ? " OPERATOR(pg_catalog.*) w0" : ""));
	return psprintf(
		"SELECT %s FROM %s, %s %s%s WHERE %s", sql_select_list(outputs), sql_operand(step, 0, form),
		sql_rows_name("flips", step), sql_alias("i1", lappend(sql_operand_columns(step, 1), "w1")),
		is_flag ? ", (VALUES (true, 1), (false, -1)) v(flag, sign)" : "", step->quals_sql);
}

void
match_delta(const Run *run, const Step *step, Delta *delta)
{
	const Step *keys = lsecond(step->inputs);
	bool has_changed_rows = !delta_is_empty(run_netted_delta(run, linitial(step->inputs)));
	Delta *flips;

	if (has_changed_rows)
		(void) run_query(run, sql_for_match(step, INPUT_DELTA), delta->desc, delta_sink(delta));

	/* Grouping by the keys nets them. */
	if (delta_is_empty(run_named_delta(run, keys)))
		return;
	flips = delta_create(keys->desc);
	(void) run_query(run, flips_sql(keys, indexes_serve(keys, step_vars(keys, 0))), flips->desc,
					 delta_sink(flips));
	query_name_rows(run->environment, sql_rows_name("flips", step), flips->rows, flips->desc);
	if (!delta_is_empty(flips))
		(void) run_query(run, term_sql(step, INPUT_NEW), delta->desc, delta_sink(delta));
	if (!delta_is_empty(flips) && has_changed_rows)
		(void) run_query(run, term_sql(step, INPUT_UNDO), delta->desc, delta_sink(delta));
	tuplestore_end(flips->rows);
}
