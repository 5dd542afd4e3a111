/*
 * Giving the internal tables of totals the columns that their plan needs.
 *
 * A column is added only for a new measure, and changes its type only if every value is kept.  The
 * caller holds the dataset's lock.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "define/refit.h"
#include "define/retype.h"
#include "define/widen.h"
#include "define/zone.h"
#include "totals/tables.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

/* Do a column's values all stay what they are, and as equal and as ordered, in another's type? */
static bool
column_can_become(Form_pg_attribute old, Form_pg_attribute new, bool is_key)
{
	if (old->attcollation != new->attcollation &&
		!(is_key && OidIsValid(old->attcollation) && OidIsValid(new->attcollation) &&
		  get_collation_isdeterministic(old->attcollation) &&
		  get_collation_isdeterministic(new->attcollation)))
		return false;
	return old->atttypid == new->atttypid || type_widens(old->atttypid, -1, new->atttypid, -1);
}

static bool
has_column_of(TupleDesc stored, const Measure *measure)
{
	const char *prefix = psprintf("%s_", measure->name);

	foreach_ptr(char, column, column_names(stored))
	{
		if (strncmp(column, prefix, strlen(prefix)) == 0)
			return true;
	}
	return false;
}

/*
 * For a column that sums floats, or their squares: the stored column that has done so for the
 * integers that they were widened from.  Else NULL.
 */
static char *
integer_predecessor(TupleDesc stored, const char *name)
{
	const char *suffix = strchr(name, '_');
	char *measure = suffix ? pnstrdup(name, suffix - name) : "";
	char *sum = psprintf("%s_sum_2", measure);
	char *squares = psprintf("%s_sum_4", measure);
	bool is_variance = column_index(stored, squares) >= 0;

	if (string_equal(suffix, "_squares_3") && is_variance)
		return squares;
	if (string_equal(suffix, "_floats_2") && column_index(stored, sum) >= 0 &&
		(is_variance || TupleDescAttr(stored, column_index(stored, sum))->atttypid == INT8OID))
		return sum;
	return NULL;
}

/* Can one of the tables take the columns that the plan needs, and keep what it has for them? */
static bool
table_can_fit(const Dataset *dataset, const Totals *totals, const Measure *distinct)
{
	Oid relid = internal_relation(tables_name(dataset, distinct ? distinct->name : NULL));
	TupleDesc wanted = tables_columns(totals, distinct);
	List *new_columns = NIL;
	TupleDesc stored;

	if (!OidIsValid(relid))
		return distinct != NULL && strings_contain(dataset->totals_unfilled, distinct->name);
	stored = relation_columns(relid);
	foreach_ptr(Measure, measure, totals->measures)
	{
		if (strings_contain(dataset->totals_unfilled, measure->name) &&
			!has_column_of(stored, measure))
			new_columns = list_concat(new_columns, measure_columns(measure, totals->names));
	}
	foreach_ptr(char, name, column_names(wanted))
	{
		int i = foreach_current_index(name);
		int index = column_index(stored, name);

		if (index < 0 && !strings_contain(new_columns, name) &&
			integer_predecessor(stored, name) == NULL)
			return false;
		if (index >= 0 && !column_can_become(TupleDescAttr(stored, index), TupleDescAttr(wanted, i),
											 distinct != NULL || i < totals->step->key_count))
			return false;
	}
	return true;
}

/* NULL for the state, and then the measures that have a table. */
static List *
table_owners(const Totals *totals)
{
	List *measures = list_make1(NULL);

	foreach_ptr(Measure, measure, totals->measures)
	{
		if (measure->value >= 0)
			measures = lappend(measures, measure);
	}
	return measures;
}

/* Can the tables be made to fit the plan, with all that they have stored for it? */
bool
refit_is_possible(const Dataset *dataset, const Totals *totals)
{
	foreach_ptr(Measure, measure, table_owners(totals))
	{
		if (!table_can_fit(dataset, totals, measure))
			return false;
	}
	return true;
}

/* Would it depend on a time zone what some stored values become? */
bool
refit_needs_zone(const Dataset *dataset, const Totals *totals)
{
	foreach_ptr(Measure, measure, table_owners(totals))
	{
		Oid relid = internal_relation(tables_name(dataset, measure ? measure->name : NULL));
		TupleDesc wanted = tables_columns(totals, measure);

		foreach_ptr(char, name, column_names(wanted))
		{
			AttrNumber number = get_attnum(relid, name);

			if (number > 0 &&
				zone_decides_cast(get_atttype(relid, number), column_of_desc(wanted, name)->type))
				return true;
		}
	}
	return false;
}

/* Add, widen and drop the columns of a table for which table_can_fit() holds. */
static void
alter_table(Oid relid, TupleDesc wanted)
{
	TupleDesc stored = relation_columns(relid);
	List *commands = NIL;
	SavedRole saved;

	role_enter_internal(&saved);
	foreach_ptr(char, name, column_names(wanted))
	{
		const char *old = integer_predecessor(stored, name);

		if (old == NULL)
			continue;
		ddl_run_sql("ALTER TABLE %s ALTER %s TYPE bytea USING %s.exact_sum_of(%s)",
					relation_name(relid), old, INTERNAL_SCHEMA, old);
		ddl_run_sql("ALTER TABLE %s RENAME %s TO %s", relation_name(relid), old, name);
	}
	stored = relation_columns(relid);
	foreach_ptr(char, name, column_names(stored))
	{
		if (column_index(wanted, name) < 0)
			commands = lappend(commands, psprintf("DROP %s", quote_identifier(name)));
	}
	foreach_ptr(char, name, column_names(wanted))
	{
		Form_pg_attribute new = TupleDescAttr(wanted, foreach_current_index(name));
		char *type = column_type_sql(new->atttypid, new->atttypmod, new->attcollation);
		int index = column_index(stored, name);

		if (index < 0)
			commands = lappend(commands, psprintf("ADD %s %s", name, type));
		else if (TupleDescAttr(stored, index)->atttypid != new->atttypid ||
				 TupleDescAttr(stored, index)->attcollation != new->attcollation)
			commands = lappend(commands, psprintf("ALTER %s TYPE %s", name, type));
	}
	if (commands != NIL)
		ddl_run_sql("ALTER TABLE %s %s", relation_name(relid), strings_join(commands, ", "));
	role_leave(&saved);
}

static void
fit_table(const Dataset *dataset, const Totals *totals, const Measure *distinct)
{
	const char *name = tables_name(dataset, distinct ? distinct->name : NULL);
	TupleDesc wanted = tables_columns(totals, distinct);

	/* Groups are updated in place, and free space in each page lets those be HOT updates. */
	if (OidIsValid(internal_relation(name)))
		alter_table(internal_relation(name), wanted);
	else
		relation_attach_to(
			relation_create_internal(name, wanted, "", distinct ? "" : "WITH (fillfactor = 90)"),
			dataset->relid);
	target_ensure_index(tables_target(dataset, totals, distinct));
}

/* Make the tables that are missing, and alter the others.  See refit_is_possible() first. */
void
refit_tables(const Dataset *dataset, const Totals *totals)
{
	foreach_ptr(Measure, measure, table_owners(totals))
		fit_table(dataset, totals, measure);
}

/* Labels stay distinct under another type, but may not keep their order, so only keys follow. */
static void
relabel_keys(Oid relid, const Totals *totals, const Measure *distinct)
{
	TupleDesc wanted = tables_columns(totals, distinct);
	List *columns = NIL;

	for (int i = 0; i < totals->step->key_count + (distinct != NULL); i++)
	{
		Column *new = column_from_attribute(TupleDescAttr(wanted, i));
		const Column *old = column_of_relation(relid, new->name);

		if (old != NULL && old->type != new->type &&type_is_enum(old->type) &&
			(type_is_enum(new->type) || new->type == TEXTOID) && retype_keeps_values(relid, new))
			columns = lappend(columns, new);
	}
	if (columns != NIL)
		retype_columns(relid, columns, NIL);
}

/* Have keys and distinct values follow a migration from an enum to a type that has their labels. */
void
refit_follow_enums(const Dataset *dataset, const Totals *totals)
{
	SavedRole saved;

	role_enter_internal(&saved);
	foreach_ptr(Measure, measure, table_owners(totals))
	{
		Oid relid = internal_relation(tables_name(dataset, measure ? measure->name : NULL));

		if (OidIsValid(relid))
			relabel_keys(relid, totals, measure);
	}
	role_leave(&saved);
}
