/*
 * The indexes that a view's steps look rows up by.
 *
 * A join looks up one input by the changed rows of another, and a rescan looks up its groups.
 * Without an index the result is still right, but each refresh reads that table.  We make these
 * indexes on state tables and on the owner's datasets, and only suggest them for other tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ivm/aggregate.h"
#include "ivm/indexes.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/row.h"
#include "util/sorter.h"

/* Text up to this long always fits in a B-tree entry, beside a few other columns. */
#define SHORT_TEXT 128

typedef enum ValueSize
{
	VALUE_SHORT,
	VALUE_LONG_TEXT,
	VALUE_LONG
} ValueSize;

typedef struct Lookup
{
	Oid relid;
	List *columns; /* by number */
} Lookup;

/* Follow a step's columns, counted from 0, down to the tables that they come from. */
static List *
trace(List *lookups, const Step *step, List *columns)
{
	Lookup *lookup;

	if (columns == NIL)
		return lookups;
	if (step->kind == STEP_UNION || step->kind == STEP_SELECT)
	{
		foreach_ptr(Step, input, step->inputs)
		{
			int i = foreach_current_index(input);
			List *own = step->kind == STEP_UNION ? columns : NIL;

			foreach_int(column, step->kind == STEP_SELECT ? columns : NIL)
			{
				Var *var = (Var *) strip_implicit_coercions(list_nth(step->targets, column));

				if (IsA(var, Var) && step_input_of(step, var->varattno - 1) == i)
					own =
						list_append_unique_int(own, var->varattno - 1 - step_input_offset(step, i));
			}
			lookups = trace(lookups, input, own);
		}
		return lookups;
	}

	lookup = palloc0(sizeof(Lookup));
	lookup->relid = step->state ? internal_relation(step->state) : step->relid;
	foreach_int(column, columns)
	{
		int number = step->state ? column + 1 : list_nth_int(step->columns, column);

		if (number > 0 && type_is_sortable(TupleDescAttr(step->desc, column)->atttypid))
			lookup->columns = lappend_int(lookup->columns, number);
	}
	return OidIsValid(lookup->relid) && lookup->columns != NIL ? lappend(lookups, lookup) : lookups;
}

/* The columns of one input of a join that are equal to something of another. */
static List *
joined_columns(const Step *step, int input, int other)
{
	List *columns = NIL;

	foreach_ptr(List, pair, step_equalities(step))
	{
		int column = linitial_node(Var, pair)->varattno - 1;
		List *vars = pull_var_clause(lsecond(pair), 0);

		if (step_input_of(step, column) == input && vars != NIL &&
			step_input_of(step, linitial_node(Var, vars)->varattno - 1) == other)
			columns = list_append_unique_int(columns, column - step_input_offset(step, input));
	}
	return columns;
}

static List *
find_lookups(const ViewPlan *plan)
{
	List *lookups = NIL;

	foreach_ptr(Step, step, plan->steps)
	{
		if (step->kind == STEP_AGGREGATE && aggregate_may_rescan(step))
			lookups = trace(lookups, linitial(step->inputs), row_first_columns(step->key_count));
		foreach_ptr(Step, input, step->kind == STEP_SELECT ? step->inputs : NIL)
		{
			foreach_ptr(Step, other, step->inputs)
			{
				if (foreach_current_index(other) != foreach_current_index(input) &&
					!step_is_constant(other))
					lookups = trace(lookups, input,
									joined_columns(step, foreach_current_index(input),
												   foreach_current_index(other)));
			}
		}
	}
	return lookups;
}

/* Is there an index that starts with one of the columns? */
static bool
is_served(const Lookup *lookup)
{
	Relation table = table_open(lookup->relid, AccessShareLock);
	bool found = false;

	foreach_oid(oid, RelationGetIndexList(table))
	{
		Relation index = index_open(oid, AccessShareLock);

		found |= index->rd_index->indisvalid && index->rd_rel->relam != BRIN_AM_OID &&
				 RelationGetIndexPredicate(index) == NIL &&
				 list_member_int(lookup->columns, index->rd_index->indkey.values[0]);
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

static ValueSize
value_size(Oid relid, AttrNumber number)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(relid, number, &type, &typmod, &collation);
	type = getBaseTypeAndTypmod(type, &typmod);
	if (get_typlen(type) > 0 || type == NUMERICOID ||
		((type == VARCHAROID || type == BPCHAROID) && typmod >= 0 && typmod <= SHORT_TEXT))
		return VALUE_SHORT;
	return (type == TEXTOID || type == VARCHAROID) && get_collation_isdeterministic(collation) ?
			   VALUE_LONG_TEXT :
			   VALUE_LONG;
}

/*
 * A B-tree refuses long values, and an index that nobody asked for must never fail a write.  So it
 * takes only short columns; failing those it is a radix tree on text; and failing that, NULL.
 */
static char *
index_definition(const Lookup *lookup, bool is_unasked)
{
	List *names = NIL;
	char *text = NULL;

	foreach_int(number, lookup->columns)
	{
		ValueSize size = is_unasked ? value_size(lookup->relid, number) : VALUE_SHORT;
		char *name = get_attname(lookup->relid, number, false);

		if (size == VALUE_SHORT && list_length(names) < INDEX_MAX_KEYS)
			names = lappend(names, name);
		else if (size == VALUE_LONG_TEXT && text == NULL)
			text = name;
	}
	if (names != NIL)
		return psprintf("(%s)", names_join(names));
	return text ? psprintf("USING spgist (%s)", quote_identifier(text)) : NULL;
}

/* Is the index one that we make ourselves? */
static bool
is_ours(const Lookup *lookup, Oid owner)
{
	return index_definition(lookup, true) != NULL &&
		   has_privs_of_role(owner, relation_owner(lookup->relid)) &&
		   (get_rel_namespace(lookup->relid) == internal_schema() ||
			dataset_by_relid(lookup->relid) != NULL);
}

/* The CREATE INDEX statements that are left to the user. */
List *
indexes_missing(const ViewPlan *plan, Oid owner)
{
	List *statements = NIL;

	foreach_ptr(Lookup, lookup, find_lookups(plan))
	{
		if (!is_ours(lookup, owner) && !is_served(lookup))
			statements = strings_add(statements, psprintf("CREATE INDEX ON %s %s;",
														  relation_name(lookup->relid),
														  index_definition(lookup, false)));
	}
	return statements;
}

void
indexes_create_own(const ViewPlan *plan, Oid owner)
{
	foreach_ptr(Lookup, lookup, find_lookups(plan))
	{
		if (is_ours(lookup, owner) && !is_served(lookup))
			relation_try_index(lookup->relid, index_definition(lookup, true));
	}
}

/* With '{auto}' there is nothing to do here: the views that read the dataset index it. */
void
indexes_create_clustering(const Dataset *dataset)
{
	Lookup lookup = {dataset->relid, NIL};

	foreach_ptr(char, name, dataset->cluster_by)
		lookup.columns = lappend_int(lookup.columns, get_attnum(dataset->relid, name));
	if (lookup.columns != NIL &&
		!is_served(&(Lookup){dataset->relid, list_make1_int(linitial_int(lookup.columns))}))
		relation_try_index(lookup.relid, index_definition(&lookup, false));
}
