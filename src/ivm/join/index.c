/*
 * Choosing the index that best serves a lookup.
 *
 * An index serves as far as its leading columns have equalities, and then one more that has bounds.
 * Besides the lookup's keys, the table's own comparisons with constants count, as in an index on a
 * tenant and an id.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ivm/join/estimate.h"
#include "ivm/join/index.h"
#include "ivm/step/expr.h"
#include "util/compat.h"
#include "util/relation.h"

/* The share of a key's rows that one bound is taken to leave. */
#define BOUND_SHARE 0.2

/* A condition that an index might serve. */
typedef struct Candidate
{
	Node *value; /* with Vars that are numbered as in the table */
	const ProbeKey *key;
	int position;
} Candidate;

static Candidate *
make_candidate(Node *value, const ProbeKey *key, int position)
{
	Candidate *candidate = palloc(sizeof(Candidate));

	/* The server stores the expressions of indexes in this form. */
	if (!IsA(value, Var))
		value = expr_unlabeled(eval_const_expressions(NULL, value));
	*candidate = (Candidate){value, key, position};
	return candidate;
}

/* For a condition of the table that compares something with a constant; else NULL. */
static Candidate *
constant_candidate(Node *qual)
{
	Comparison comparison;
	ProbeKey *key;
	Oid opno;

	if (!expr_is_comparison(qual, 0, &comparison) || !IsA(comparison.other, Const) ||
		((Const *) comparison.other)->constisnull)
		return NULL;
	opno = comparison_operator(&comparison, comparison.strategy);
	key = palloc(sizeof(ProbeKey));
	*key = (ProbeKey){comparison.value, comparison.other, opno, exprCollation(comparison.value),
					  comparison.strategy};
	return make_candidate(comparison.value, key, -1);
}

static List *
list_candidates(const StepTable *table, List *keys)
{
	const Step *step = table->step;
	List *candidates = NIL;

	foreach_ptr(ProbeKey, key, keys)
	{
		Node *value = key->value;

		if (step->kind == STEP_TABLE)
			value = expr_substitute(value, step->targets);
		candidates = lappend(candidates, make_candidate(value, key, foreach_current_index(key)));
	}
	foreach_ptr(Node, qual, table->quals)
	{
		Candidate *candidate = constant_candidate(qual);

		if (candidate != NULL)
			candidates = lappend(candidates, candidate);
	}
	return candidates;
}

static bool
column_holds(Relation index, int column, Node *value)
{
	const AttrNumber *numbers = index->rd_index->indkey.values;
	int expressions_before = 0;

	if (numbers[column] != InvalidAttrNumber || IsA(value, Var))
		return IsA(value, Var) && ((Var *) value)->varattno == numbers[column];
	for (int i = 0; i < column; i++)
		expressions_before += numbers[i] == InvalidAttrNumber;
	return equal(value,
				 expr_unlabeled(list_nth(RelationGetIndexExpressions(index), expressions_before)));
}

/* The conditions that one column can take: an equality, or else any bounds. */
static List *
column_conditions(Relation index, int column, List *candidates)
{
	Oid collation = index->rd_indcollation[column];
	List *bounds = NIL;

	foreach_ptr(Candidate, candidate, candidates)
	{
		const ProbeKey *key = candidate->key;
		IndexCondition *condition;

		if (!column_holds(index, column, candidate->value) ||
			(OidIsValid(collation) && collation != key->collation) ||
			!op_in_opfamily(key->opno, index->rd_opfamily[column]))
			continue;
		condition = palloc(sizeof(IndexCondition));
		*condition = (IndexCondition){column, key, candidate->position};
		if (key->strategy == BTEqualStrategyNumber)
			return list_make1(condition);
		if (index->rd_rel->relam == BTREE_AM_OID)
			bounds = lappend(bounds, condition);
	}
	return bounds;
}

static double
column_distinct(Relation index, int column, double rows)
{
	AttrNumber number = index->rd_index->indkey.values[column];

	if (number == InvalidAttrNumber)
		return relation_estimate_distinct(RelationGetRelid(index), (AttrNumber) (column + 1), rows);
	return relation_estimate_distinct(index->rd_index->indrelid, number, rows);
}

/* What one index can do for the candidates.  It has no conditions if it serves none of the keys. */
static IndexChoice
try_index(Relation index, List *candidates, double rows)
{
	Form_pg_index form = index->rd_index;
	IndexChoice choice = {index, .rows = rows};
	bool serves_key = false;
	int equalities = 0;

	/* Stop after the first column that has no equality. */
	for (int column = 0; column < form->indnkeyatts && column == equalities; column++)
	{
		foreach_ptr(IndexCondition, condition, column_conditions(index, column, candidates))
		{
			choice.conditions = lappend(choice.conditions, condition);
			serves_key |= condition->position >= 0;
			if (condition->key->strategy != BTEqualStrategyNumber)
				choice.rows *= BOUND_SHARE;
			else
			{
				choice.rows /= column_distinct(index, column, rows);
				equalities++;
			}
		}
	}

	choice.is_unique = form->indisunique && form->indimmediate &&
					   index->rd_rel->relam == BTREE_AM_OID && equalities == form->indnkeyatts;
	choice.rows = choice.is_unique ? 1 : Max(choice.rows, 1);
	if (!serves_key)
		choice.conditions = NIL;
	return choice;
}

/*
 * Choose the index of a table or state that should fetch the fewest rows.  NULL if none serves a
 * key.
 */
IndexChoice *
index_choose(Joiner *joiner, const Step *step, List *keys)
{
	const StepTable *table = keys != NIL ? joiner_table(joiner, step) : NULL;
	IndexChoice *best = NULL;
	List *candidates;

	if (table == NULL || table->indexes == NIL)
		return NULL;
	candidates = list_candidates(table, keys);
	foreach_ptr(RelationData, index, table->indexes)
	{
		IndexChoice choice = try_index(index, candidates, estimate_stored_rows(joiner->pass, step));

		if (choice.conditions == NIL ||
			(best != NULL && choice.rows >= best->rows && !choice.is_unique))
			continue;
		if (best == NULL)
			best = palloc(sizeof(IndexChoice));
		*best = choice;
	}
	return best;
}
