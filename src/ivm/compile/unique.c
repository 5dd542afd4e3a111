/*
 * Proving that a join finds at most one row.
 *
 * Unlike a step's key, this decides rows.  It rests on GROUP BY, or on such unique indexes as the
 * planner removes joins by, so the plain query takes the same for granted.  Dropping the index
 * makes the plan obsolete, and the new plan has other steps, so the view is rebuilt.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "ivm/compile/unique.h"
#include "util/compat.h"

/* Is a column, counted from 1, compared for equality by this family and collation? */
static bool
is_fixed(List *equalities, int column, Oid family, Oid collation)
{
	foreach_ptr(Comparison, equality, equalities)
	{
		Var *var = (Var *) expr_unlabeled(equality->value);

		if (IsA(var, Var) && var->varattno == column && family == equality->family &&
			exprCollation(equality->value) == collation)
			return true;
	}
	return false;
}

static bool
index_is_fixed(Relation index, List *equalities)
{
	Form_pg_index form = index->rd_index;

	if (!form->indisunique || !form->indimmediate || !form->indisvalid || form->indcheckxmin ||
		index->rd_rel->relam != BTREE_AM_OID || RelationGetIndexPredicate(index) != NIL)
		return false;
	for (int i = 0; i < form->indnkeyatts; i++)
	{
		if (form->indkey.values[i] == InvalidAttrNumber ||
			!is_fixed(equalities, form->indkey.values[i], index->rd_opfamily[i],
					  index->rd_indcollation[i]))
			return false;
	}
	return true;
}

static bool
table_is_unique_for(Oid relid, List *equalities)
{
	Relation table = table_open(relid, AccessShareLock);
	bool is_unique = false;

	/* An index of an inheritance parent says nothing of the children's rows. */
	if (table->rd_rel->relkind == RELKIND_RELATION &&
		find_inheritance_children(relid, NoLock) == NIL)
	{
		foreach_oid(indexid, RelationGetIndexList(table))
		{
			Relation index = index_open(indexid, AccessShareLock);

			is_unique |= index_is_fixed(index, equalities);
			index_close(index, AccessShareLock);
		}
	}
	table_close(table, NoLock);
	return is_unique;
}

/* Copies of the equalities, over what the step's targets read. */
static List *
through_targets(const Step *step, List *equalities)
{
	List *below = NIL;

	foreach_ptr(Comparison, equality, equalities)
	{
		Comparison *copy = palloc(sizeof(Comparison));

		*copy = *equality;
		copy->value = expr_substitute(equality->value, step->targets);
		below = lappend(below, copy);
	}
	return below;
}

static bool
step_is_unique_for(const Step *step, List *equalities)
{
	check_stack_depth();
	if (step->is_single)
		return true;
	if (step->kind == STEP_TABLE)
		return table_is_unique_for(step->relid, through_targets(step, equalities));
	if (step->kind == STEP_SELECT)
		return list_length(step->inputs) == 1 && !expression_returns_set((Node *) step->targets) &&
			   step_is_unique_for(linitial(step->inputs), through_targets(step, equalities));
	if (step->kind != STEP_AGGREGATE)
		return false;

	/* Groups are told apart by the default equality of each key's own type. */
	for (int i = 0; i < step->key_count; i++)
	{
		Form_pg_attribute key = TupleDescAttr(step->desc, i);

		if (!is_fixed(
				equalities, i + 1,
				lookup_type_cache(getBaseType(key->atttypid), TYPECACHE_BTREE_OPFAMILY)->btree_opf,
				key->attcollation))
			return false;
	}
	return true;
}

/* Can at most one of the rows meet the conditions, whatever the other columns that those read? */
bool
rows_are_unique_for(const Rows *rows, List *conditions)
{
	List *equalities = NIL;

	for (int i = 0; i < 2 * list_length(conditions); i++)
	{
		Node *condition = list_nth(conditions, i / 2);
		Comparison *equality = palloc(sizeof(Comparison));

		/* An equality that has no hash, as of a timestamp with a timestamptz, is not transitive. */
		if (!expr_is_comparison(condition, i % 2, equality) ||
			equality->strategy != BTEqualStrategyNumber ||
			!op_hashjoinable(((OpExpr *) condition)->opno, exprType(equality->value)) ||
			!expr_reads_only(equality->value, rows->columns) ||
			vars_read(rows->columns, equality->other) != NIL)
			continue;
		equality->value = expr_bind(equality->value, rows->columns);
		equalities = lappend(equalities, equality);
	}
	return step_is_unique_for(rows->step, equalities);
}
