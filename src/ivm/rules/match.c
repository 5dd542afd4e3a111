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

#include "ivm/plan/indexes.h"
#include "ivm/rules/ranges.h"
#include "ivm/rules/rules.h"
#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"

/* Exact for any number of rows that there can be, and far quicker than a sum of bigints. */
#define NET_WEIGHT "pg_catalog.sum(w::pg_catalog.float8)::pg_catalog.int8"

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

/* The keys whose rows changed in number, weighted with how many they gained, or else 0. */
static char *
gains_sql(const Step *keys)
{
	List *columns = column_names(keys->desc);

	return psprintf("SELECT %s FROM %s%s%s HAVING " NET_WEIGHT " OPERATOR(pg_catalog.<>) 0",
					sql_select_list(lappend(list_copy(columns), "GREATEST(" NET_WEIGHT ", 0)")),
					sql_rows_name("delta", keys), columns != NIL ? " GROUP BY " : "",
					sql_select_list(columns));
}

/* Those to look up.  It is cheaper to first drop the keys that no row has, if there may be many. */
static char *
candidates_sql(const Step *step, InputForm form)
{
	char *gains = sql_rows_name("gains", step);

	if (form == INPUT_NEW && !step_is_filtered(linitial(step->inputs)))
		return gains;
	return psprintf("(SELECT * FROM %s %s WHERE EXISTS (SELECT FROM %s WHERE %s) OFFSET 0)", gains,
					sql_alias("i1", sql_operand_columns(step, 1)), sql_operand(step, 0, form),
					step->quals_sql);
}

/*
 * The keys that appeared, with weight 1, and those that vanished, with -1.  Without an index, a
 * lookup for each key would be a scan for each, so they are counted in one join.
 */
static char *
flips_sql(const Step *step, InputForm form)
{
	const Step *keys = lsecond(step->inputs);
	List *columns = column_names(keys->desc);
	char *present = psprintf("(%s) %s", keys->sql, sql_alias("k", columns));
	List *outputs = NIL;
	char *select;

	foreach_ptr(char, column, columns)
		outputs = lappend(outputs, psprintf("d.%s", column));
	select =
		psprintf("SELECT %s FROM %s %s",
				 sql_select_list(lappend(
					 list_copy(outputs),
					 "CASE WHEN w OPERATOR(pg_catalog.>) 0 THEN 1 ELSE -1 END::pg_catalog.int8")),
				 candidates_sql(step, form), sql_alias("d", columns));
	if (columns == NIL || indexes_serve(keys, step_vars(keys, 0)))
		return psprintf("%s WHERE NOT EXISTS (SELECT FROM %s WHERE %s OFFSET w)", select, present,
						same_keys_sql(keys));
	return psprintf("%s LEFT JOIN %s ON %s GROUP BY %s, w "
					"HAVING pg_catalog.count(k.c1) OPERATOR(pg_catalog.=) w",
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
	outputs =
		lappend(outputs, psprintf("w1 OPERATOR(pg_catalog.*) %s%s",
								  is_flag					 ? "sign" :
								  step->mode == KEEP_MATCHED ? "1" :
															   "-1",
								  sql_form_has_weights(form) ? " OPERATOR(pg_catalog.*) w0" : ""));
	return psprintf(
		"SELECT %s FROM %s, %s %s%s WHERE %s", sql_select_list(outputs), sql_operand(step, 0, form),
		sql_rows_name("flips", step), sql_alias("i1", lappend(sql_operand_columns(step, 1), "w1")),
		is_flag ? ", (VALUES (true, 1), (false, -1)) v(flag, sign)" : "", step->quals_sql);
}

/* Pass a query that gives weighted keys, and name its result. */
static Delta *
fetch_keys(const Pass *pass, const Step *step, const char *kind, const char *sql)
{
	Delta *keys = delta_create(((Step *) lsecond(step->inputs))->desc);

	(void) pass_query(pass, sql, keys->desc, sink_to_tuplestore(keys->rows));
	pass_name_rows(pass, step, kind, keys->rows, keys->desc);
	return keys;
}

static void
add_flipped_rows(const Pass *pass, const Step *step, InputForm form, Delta *delta)
{
	Delta *flips = fetch_keys(pass, step, "flips", flips_sql(step, form));

	if (!delta_is_empty(flips))
		(void) pass_query(pass, term_sql(step, form), delta->desc, delta_sink(delta));
	tuplestore_end(flips->rows);
}

/* Only behind a filter is each of the keys looked up among those rows; see candidates_sql(). */
static void
add_flipped_present_rows(const Pass *pass, const Step *step, Delta *delta)
{
	Tuplestorestate *near =
		step_is_filtered(linitial(step->inputs)) ?
			ranges_fetch(pass, step, pass_delta(pass, lsecond(step->inputs)), 1, 0) :
			NULL;

	add_flipped_rows(pass, step, near ? INPUT_NEAR : INPUT_NEW, delta);
	if (near != NULL)
		tuplestore_end(near);
}

void
match_delta(Pass *pass, const Step *step, Delta *delta)
{
	bool has_changed_rows = !delta_is_empty(pass_netted_delta(pass, linitial(step->inputs)));
	Delta *gains;

	if (has_changed_rows)
		(void) pass_query(pass, sql_for_match(step, INPUT_DELTA), delta->desc, delta_sink(delta));

	/* Grouping by the keys nets them. */
	if (delta_is_empty(pass_named_delta(pass, lsecond(step->inputs))))
		return;
	gains = fetch_keys(pass, step, "gains", gains_sql(lsecond(step->inputs)));
	if (!delta_is_empty(gains))
		add_flipped_present_rows(pass, step, delta);
	if (!delta_is_empty(gains) && has_changed_rows)
		add_flipped_rows(pass, step, INPUT_UNDO, delta);
	tuplestore_end(gains->rows);
}
