/*
 * Telling rows by whether other rows match them.
 *
 * If the two are tied by equalities alone, a MATCH step does that with no state.  Otherwise it is a
 * correlated EXISTS like any other.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteManip.h"

#include "ivm/compile/aggregate.h"
#include "ivm/compile/correlated.h"
#include "ivm/compile/item.h"
#include "ivm/compile/semijoin.h"
#include "ivm/compile/single.h"
#include "ivm/step/inspect.h"
#include "ivm/step/lookups.h"
#include "util/compat.h"
#include "util/row.h"

/* Does it depend on nothing but the row? */
bool
condition_is_plain(Node *condition)
{
	return expr_find(condition, T_SubLink) == NIL && inspect_why_unstable(condition) == NULL;
}

/* Around a change of the clocks, two local times equal the same timestamptz. */
static bool
tells_keys_apart(const Comparison *comparison)
{
	return comparison->other_type != TIMESTAMPTZOID || comparison->value_type == TIMESTAMPTZOID;
}

/* Which side of an equality reads the other rows alone, while its partner does not; or -1. */
static int
key_side(Node *condition, List *other_columns)
{
	for (int side = 0; side < 2; side++)
	{
		Comparison comparison;

		if (expr_is_comparison(condition, side, &comparison) &&
			comparison.strategy == BTEqualStrategyNumber && tells_keys_apart(&comparison) &&
			expr_reads_only(comparison.value, other_columns) &&
			vars_read(other_columns, comparison.other) == NIL)
			return side;
	}
	return -1;
}

bool
semijoin_is_keyed(List *other_columns, List *conditions)
{
	foreach_ptr(Node, condition, conditions)
	{
		if (!condition_is_plain(condition) ||
			(vars_read(other_columns, condition) != NIL &&
			 !expr_reads_only(condition, other_columns) && key_side(condition, other_columns) < 0))
			return false;
	}
	return true;
}

static bool
can_group_by(List *vars)
{
	foreach_node(Var, var, vars)
	{
		if (!type_can_match_by_value(var->vartype))
			return false;
	}
	return true;
}

/* The keys of the other rows.  *conditions become those that are left, over the keys. */
static Rows *
compile_keys(Level *level, Rows *other, List **conditions)
{
	InnerJoin *join = join_of(level, other);
	List *left = NIL;
	List *keys = NIL;
	List *vars = NIL;

	foreach_ptr(Node, condition, (List *) copyObject(*conditions))
	{
		ListCell *key;

		if (expr_reads_only(condition, other->columns))
		{
			join->quals = lappend(join->quals, condition);
			continue;
		}
		left = lappend(left, condition);
		if (vars_read(other->columns, condition) == NIL)
			continue;
		key = list_nth_cell(((OpExpr *) condition)->args, key_side(condition, other->columns));
		keys = lappend(keys, lfirst(key));
		vars = lappend(vars, level_new_var(level, lfirst(key)));
		lfirst(key) = expr_collated_like(llast(vars), lfirst(key));
	}
	*conditions = left;
	other = join_project(join, keys, vars);
	if (keys == NIL)
		return rows_of(level, step_if_any(level, other));
	if (lookups_are_possible(other->step, step_vars(other->step, 0)) || !can_group_by(vars))
		return rows_for_lookups(level, other);

	/* No index can have a key such as at::date, so count its rows. */
	return aggregate_distinct(level, other);
}

/* With FLAG_MATCHED, returns the flag. */
static Node *
add_match(InnerJoin *join, Rows *other, List *conditions, MatchMode mode, List *later)
{
	Level *level = join->level;
	Rows *keys = compile_keys(level, other, &conditions);
	Rows *rows = rows_for_lookups(level, join_take(join, (Node *) conditions, false, later));
	List *flag =
		mode == FLAG_MATCHED ? list_make1(level_new_var(level, makeBoolConst(true, false))) : NIL;
	Step *step = step_copying(STEP_MATCH, list_make2(rows->step, keys->step), flag);

	step->mode = mode;
	step->quals =
		(List *) expr_bind((Node *) conditions, list_concat_copy(rows->columns, keys->columns));
	join->inputs =
		lappend(join->inputs, rows_create(level, step, list_concat_copy(rows->columns, flag)));
	return flag != NIL ? linitial(flag) : NULL;
}

static void
bring_inside(Var *var, int outward, void *other_columns)
{
	int position = vars_position(other_columns, var);

	if (position < 0)
		return;
	var->varlevelsup--;
	var->varno = var->varnosyn = 1;
	var->varattno = var->varattnosyn = position + 1;
}

static SubLink *
exists_sublink(Level *level, const Rows *other, List *conditions)
{
	int width = list_length(other->columns);
	FromItem item = item_of_step(other->step);
	Query *query = stand_in_query(stand_in_create(level, &item, width));
	SubLink *link = makeNode(SubLink);

	query->targetList = NIL;
	query->hasSubLinks = true;
	query->jointree->quals = (Node *) copyObject(make_ands_explicit(conditions));
	IncrementVarSublevelsUp(query->jointree->quals, 1, 0);
	expr_visit_vars(query->jointree->quals, bring_inside, other->columns);
	link->subLinkType = EXISTS_SUBLINK;
	link->subselect = (Node *) query;
	return link;
}

/* Give the join a column that tells whether any of the other rows meets the conditions. */
Node *
semijoin_flag(InnerJoin *join, Rows *other, List *conditions, List *later)
{
	List *links;
	List *flags;
	Rows *rows;

	if (semijoin_is_keyed(other->columns, conditions))
		return add_match(join, other, conditions, FLAG_MATCHED, later);
	links = list_make1(exists_sublink(join->level, other, conditions));
	flags = level_new_vars(join->level, links);
	rows = join_take(join, (Node *) links, true, later);
	join->inputs = lappend(join->inputs, correlated_sublinks(join->level, rows, links, flags));
	return linitial(flags);
}

/* Keep the rows of the join for which one does, or for which none does. */
void
semijoin_filter(InnerJoin *join, Rows *other, List *conditions, MatchMode mode, List *later)
{
	Node *flag;

	if (semijoin_is_keyed(other->columns, conditions))
	{
		(void) add_match(join, other, conditions, mode, later);
		return;
	}
	flag = semijoin_flag(join, other, conditions, later);
	join->quals =
		lappend(join->quals, mode == KEEP_MATCHED ? (Expr *) flag : make_notclause((Expr *) flag));
}
