/*
 * The indexes that a view's steps look rows up by.
 *
 * Without an index the result is still right, but each refresh reads that table.  We make these
 * indexes on state tables and on the owner's datasets, and only suggest them for other tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "catalog/copies.h"
#include "ivm/plan/indexes.h"
#include "ivm/plan/top.h"
#include "ivm/step/expr.h"
#include "ivm/step/lookups.h"
#include "ivm/step/sizes.h"
#include "util/compat.h"
#include "util/deparse.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

#define MAX_SHORT_COLUMNS 4

/* A B-tree is preferred to another index unless that has so many times its distinct values. */
#define FAR_MORE_DISTINCT 8

/* With so many rows in a group, a lost minimum or maximum is worth an index. */
#define LARGE_GROUP_ROWS 1000

/* Return the table that a lookup reads; InvalidOid for a state table that has yet to be made. */
static Oid
lookup_table(const Lookup *lookup)
{
	return lookup->step->state ? internal_relation(lookup->step->state) : lookup->step->relid;
}

/* Is the index's column at that place one of the keys? */
static bool
has_one_at(Relation index, int place, List *keys)
{
	AttrNumber number = index->rd_index->indkey.values[place];
	int expression = 0;

	for (int i = 0; i < place; i++)
		expression += index->rd_index->indkey.values[i] == InvalidAttrNumber;
	foreach_ptr(Node, key, keys)
	{
		if (IsA(key, Var) && ((Var *) key)->varattno == number)
			return true;
		if (!IsA(key, Var) && number == InvalidAttrNumber &&
			equal(eval_const_expressions(NULL, key),
				  expr_unlabeled(list_nth(RelationGetIndexExpressions(index), expression))))
			return true;
	}
	return false;
}

/* An index must start with one of the keys.  For a period, it must go on from others to that. */
static bool
index_suits(Relation index, List *keys, List *period)
{
	if (period == NIL)
		return has_one_at(index, 0, keys);
	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
	{
		/* A range of times alone would have the rows of all the other keys' groups. */
		if (has_one_at(index, i, period))
			return i > 0 || list_length(keys) == 1 ||
				   (index->rd_index->indnkeyatts > 1 && has_one_at(index, 1, keys));
		if (!has_one_at(index, i, keys))
			break;
	}
	return false;
}

static bool
has_index(Oid relid, List *keys, List *period)
{
	Relation table = table_open(relid, AccessShareLock);
	bool found = false;

	foreach_oid(oid, RelationGetIndexList(table))
	{
		Relation index = index_open(oid, AccessShareLock);

		found |= index->rd_index->indisvalid && index->rd_rel->relam != BRIN_AM_OID &&
				 RelationGetIndexPredicate(index) == NIL && index_suits(index, keys, period);
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

/* Are there lookups, and has each an index? */
bool
indexes_serve_all(List *lookups)
{
	foreach_ptr(Lookup, lookup, lookups)
	{
		if (!OidIsValid(lookup_table(lookup)) ||
			!has_index(lookup_table(lookup), lookup->keys, lookup->period))
			return false;
	}
	return lookups != NIL;
}

/* Can indexes find a step's rows by these values of its columns? */
bool
indexes_serve(const Step *step, List *values)
{
	return indexes_serve_all(lookups_of_values(step, values));
}

/* Can indexes find the rows of one operand of a join from those of the others? */
bool
indexes_serve_operand(const Step *step, int operand)
{
	return indexes_serve_all(lookups_of_operand(step, operand));
}

static char *
key_sql(Oid relid, Node *key)
{
	char *sql = expression_to_sql(key, deparse_context_for("t", relid), false);

	return IsA(key, Var) ? sql : psprintf("(%s)", sql);
}

/*
 * As value_size(), but an unbounded numeric counts as long in a user's table.  In a state table,
 * one that is too long for the index only causes a rebuild.
 */
static ValueSize
key_size(const Lookup *lookup, Node *key)
{
	if (lookup->step->state == NULL && getBaseType(exprType(key)) == NUMERICOID &&
		exprTypmod(key) < 0)
		return VALUE_LONG;
	return value_size(exprType(key), exprTypmod(key));
}

/* The index for a column whose values may be too long for a B-tree; or NULL. */
static char *
long_value_definition(const Lookup *lookup, Node *key)
{
	char *name = key_sql(lookup_table(lookup), key);

	if (key_size(lookup, key) == VALUE_LONG_TEXT &&
		get_collation_isdeterministic(exprCollation(key)))
		return psprintf("USING spgist (%s)", name);
	if (OidIsValid(lookup_type_cache(exprType(key), TYPECACHE_HASH_PROC)->hash_proc))
		return psprintf("USING hash (%s)", name);
	return NULL;
}

/*
 * Define the index that dlt makes by itself for a lookup.
 *
 * An index that nobody asked for must never fail a write, so it has no expressions. A B-tree
 * refuses long values, so it takes only short columns. If there are none, or a long column tells
 * the rows apart far better, it is on the long column with most distinct values. NULL if no column
 * can be indexed.
 */
static char *
unasked_definition(const Lookup *lookup)
{
	Oid relid = lookup_table(lookup);
	double rows = Max(relation_estimate_rows(relid), 1);
	List *names = NIL;
	double short_distinct = 1;
	char *other = NULL;
	double other_distinct = 0;

	foreach_ptr(Node, key, lookup->keys)
	{
		double distinct;

		if (!IsA(key, Var))
			continue;
		distinct = relation_estimate_distinct(relid, ((Var *) key)->varattno, rows);
		if (key_size(lookup, key) == VALUE_SHORT && list_length(names) < MAX_SHORT_COLUMNS)
		{
			names = lappend(names, key_sql(relid, key));
			short_distinct *= distinct;
		}
		else if (distinct > other_distinct && long_value_definition(lookup, key) != NULL)
		{
			other = long_value_definition(lookup, key);
			other_distinct = distinct;
		}
	}
	if (names == NIL || other_distinct > short_distinct * FAR_MORE_DISTINCT)
		return other;
	return psprintf("(%s)", strings_join(names, ", "));
}

/* Drop a lookup's period, unless an index that dlt makes by itself could have all of its keys. */
static const Lookup *
unasked_lookup(const Lookup *lookup)
{
	if (lookup->period == NIL)
		return lookup;
	foreach_ptr(Node, key, lookup->keys)
	{
		if (!IsA(key, Var) || key_size(lookup, key) != VALUE_SHORT ||
			list_length(lookup->keys) > MAX_SHORT_COLUMNS)
		{
			Lookup *plain = palloc(sizeof(Lookup));

			*plain = (Lookup){lookup->step, list_difference(lookup->keys, lookup->period)};
			return plain;
		}
	}
	return lookup;
}

static void
create_unasked(const Lookup *lookup)
{
	char *definition;

	lookup = unasked_lookup(lookup);
	if (has_index(lookup_table(lookup), lookup->keys, lookup->period))
		return;
	definition = unasked_definition(lookup);
	if (definition != NULL)
		relation_try_index(lookup_table(lookup), definition);
}

static bool
is_on_own_dataset(const Lookup *lookup, Oid owner)
{
	Oid relid = lookup->step->relid;

	return OidIsValid(relid) && has_privs_of_role(owner, relation_owner(relid)) &&
		   dataset_by_relid(relid) != NULL && unasked_definition(lookup) != NULL;
}

/* Is this the time to index the lookup's dataset?  See indexes_create_on_datasets(). */
static bool
is_indexed_now(const Lookup *lookup, bool is_definition)
{
	Oid relid = lookup->step->relid;

	if (dataset_by_relid(relid)->kind != DATASET_APPEND)
		return !is_definition;
	return is_definition || CheckRelationOidLockedByMe(relid, ShareLock, true);
}

/* For a view that has been built, the lookups of extremes in groups that have proved large. */
static List *
lookups_in_large_groups(const ViewPlan *plan, const Dataset *dataset)
{
	List *lookups = NIL;

	if (dataset == NULL || !view_plan_fits(plan, dataset->signature))
		return NIL;
	foreach_ptr(Step, step, plan->steps)
	{
		if (step->kind != STEP_AGGREGATE || step->key_count == 0)
			continue;
		foreach_ptr(Lookup, lookup, lookups_of_extremes(step))
		{
			double groups = (double) Max(dataset->state_rows[step->state_number], 1);
			double rows = lookup->step->state ? 0 : relation_estimate_rows(lookup->step->relid);

			if (rows > MANY_ROWS && rows > groups * LARGE_GROUP_ROWS)
				lookups = lappend(lookups, lookup);
		}
	}
	return lookups;
}

/* The CREATE INDEX statements that are left to the user.  The dataset may be NULL. */
List *
indexes_missing(const ViewPlan *plan, const Dataset *dataset, Oid owner)
{
	List *large = lookups_in_large_groups(plan, dataset);
	List *statements = NIL;

	foreach_ptr(Lookup, lookup, list_concat(lookups_of_steps(plan->steps), large))
	{
		Oid relid = lookup->step->relid;
		List *keys = NIL;

		if (!OidIsValid(relid) || has_index(relid, lookup->keys, lookup->period))
			continue;
		if (!list_member_ptr(large, lookup) && is_on_own_dataset(lookup, owner) &&
			(dataset == NULL || is_indexed_now(lookup, false)))
			continue;
		foreach_ptr(Node, key, list_copy_head(lookup->keys, INDEX_MAX_KEYS))
			keys = lappend(keys, key_sql(relid, key));
		statements =
			strings_add(statements, psprintf("CREATE INDEX ON %s (%s);", relation_name(relid),
											 strings_join(keys, ", ")));
	}
	return statements;
}

/* A developer's copy leaves production's tables as they are. */
static bool
is_to_be_indexed(const Lookup *lookup, const Dataset *reader, bool is_definition)
{
	return is_on_own_dataset(lookup, reader->owner) && is_indexed_now(lookup, is_definition) &&
		   !copy_gives_way(reader->relid, lookup->step->relid);
}

/*
 * Make the indexes that a view needs on its owner's datasets.  A dataset with cluster_by =>
 * '{auto}' also gets those that only a rebuild would use.
 *
 * The application may write a streaming table, and a new index would keep it waiting until commit.
 * So those get theirs from the view's definition, and other datasets from a refresh, once loaded.
 */
void
indexes_create_on_datasets(const ViewPlan *plan, const Dataset *dataset, bool is_definition)
{
	foreach_ptr(Lookup, lookup, lookups_of_steps(plan->steps))
	{
		if (is_to_be_indexed(lookup, dataset, is_definition))
			create_unasked(lookup);
	}
	foreach_ptr(Step, step, plan->steps)
	{
		if (step->kind != STEP_AGGREGATE)
			continue;
		foreach_ptr(Lookup, lookup, lookups_of_groups(step))
		{
			if (is_to_be_indexed(lookup, dataset, is_definition) &&
				dataset_by_relid(lookup->step->relid)->clusters_for_readers)
				create_unasked(lookup);
		}
	}
}

/*
 * Make the indexes that other steps need on a step's state.  is_new: the table has just been made.
 */
void
indexes_create_on_state(const ViewPlan *plan, const Step *step, bool is_new)
{
	if (is_new)
	{
		foreach_ptr(Step, top, plan->steps)
		{
			if (top->kind != STEP_TOP || step_stored_in(linitial(top->inputs)) != step)
				continue;
			foreach_ptr(char, definition, top_index_definitions(top))
				relation_try_index(internal_relation(step->state), definition);
		}
	}
	foreach_ptr(Lookup, lookup, lookups_of_steps(plan->steps))
	{
		if (lookup->step == step)
			create_unasked(lookup);
	}
}

/* Index a dataset by its cluster_by.  Under '{auto}' that is empty, and its readers index it. */
void
indexes_create_clustering(const Dataset *dataset)
{
	Var first = {.xpr.type = T_Var};

	if (dataset->cluster_by == NIL)
		return;
	first.varattno = get_attnum(dataset->relid, linitial(dataset->cluster_by));
	if (!has_index(dataset->relid, list_make1(&first), NIL))
		relation_try_index(dataset->relid, psprintf("(%s)", names_join(dataset->cluster_by)));
}
