/*
 * Columns that a query names only by way of a *, and has no use for.
 *
 * The server expands each * as it binds a query, which then depends on columns that it only passes
 * from one level to the next.  We follow a column from its table outwards, and put a null in each
 * place where it is merely passed on.  Any other mention of it is a real use.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "catalog/expectation.h"
#include "cdc/options.h"
#include "define/mention.h"
#include "define/unread.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"
#include "write/partition.h"

typedef struct Pruning
{
	Oid relid;
	AttrNumber column;
	List *levels; /* the queries around the present node, innermost first */
	List *nulled; /* the TargetEntries that passed the column on */
	bool is_used;
} Pruning;

static bool find_uses(Node *node, Pruning *self);

/* Did this output of a query, or with 0 any, pass the column on? */
static bool
output_is_nulled(const Pruning *self, const Query *query, AttrNumber number)
{
	foreach_node(TargetEntry, target, query->targetList)
	{
		if ((number == 0 || target->resno == number) && list_member_ptr(self->nulled, target))
			return true;
	}
	return false;
}

/* Does a Var of the first of the levels stand for the column, or for a row that has it? */
static bool
has_column(const Pruning *self, const Var *var, List *levels)
{
	const RangeTblEntry *rte;
	List *cte_levels;

	levels = list_copy_tail(levels, (int) var->varlevelsup);
	rte = rt_fetch(var->varno, linitial_node(Query, levels)->rtable);
	if (rte->rtekind == RTE_RELATION)
		return rte->relid == self->relid && (var->varattno == self->column || var->varattno == 0);
	if (rte->rtekind == RTE_SUBQUERY)
		return output_is_nulled(self, rte->subquery, var->varattno);
	if (rte->rtekind == RTE_CTE)
		return output_is_nulled(self, (Query *) query_find_cte(levels, rte, &cte_levels)->ctequery,
								var->varattno);
	if (rte->rtekind != RTE_JOIN)
		return false;
	foreach_ptr(Node, alias, rte->joinaliasvars)
	{
		if (var->varattno != 0 && var->varattno != foreach_current_index(alias) + 1)
			continue;
		foreach_node(Var, part, pull_var_clause(alias, 0))
		{
			if (has_column(self, part, levels))
				return true;
		}
	}
	return false;
}

/* A null of a user's type would keep that type from being dropped after the column. */
static void
put_null(Pruning *self, TargetEntry *target)
{
	Oid type = exprType((Node *) target->expr);

	target->expr =
		(Expr *) makeNullConst(type < FirstNormalObjectId ? type : UNKNOWNOID, -1, InvalidOid);
	self->nulled = lappend(self->nulled, target);
}

static bool
has_only_union_all(const Node *node)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) node;

	return !IsA(node, SetOperationStmt) ||
		   (operation->op == SETOP_UNION && operation->all && has_only_union_all(operation->larg) &&
			has_only_union_all(operation->rarg));
}

/* The outputs of a set operation refer to its first branch, but stand for all. */
static void
prune_set_operation(Pruning *self, Query *query)
{
	foreach_node(TargetEntry, target, query->targetList)
	{
		bool is_passed = false;

		foreach_node(RangeTblEntry, branch, query->rtable)
		{
			if (branch->rtekind == RTE_SUBQUERY)
				is_passed |= output_is_nulled(self, branch->subquery, target->resno);
		}
		if (!is_passed)
			continue;
		self->is_used |= query->sortClause != NIL || !has_only_union_all(query->setOperations);
		put_null(self, target);
	}
}

/* A query's own subqueries go first, so that each Var's origin has been seen. */
static void
prune(Pruning *self, Query *query)
{
	check_stack_depth();
	self->levels = lcons(query, self->levels);
	foreach_node(CommonTableExpr, cte, query->cteList)
	{
		prune(self, (Query *) cte->ctequery);
		self->is_used |= cte->cterecursive && output_is_nulled(self, (Query *) cte->ctequery, 0);
	}
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_SUBQUERY)
			prune(self, rte->subquery);
	}
	if (query->setOperations != NULL)
		prune_set_operation(self, query);
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		const Var *var = (Var *) target->expr;

		if (IsA(var, Var) && var->varattno != 0 && target->ressortgroupref == 0 &&
			has_column(self, var, self->levels))
			put_null(self, target);
	}
	(void) query_tree_walker(query, find_uses, self,
							 QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);
	self->levels = list_delete_first(self->levels);
}

static bool
find_uses(Node *node, Pruning *self)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		self->is_used |= has_column(self, (Var *) node, self->levels);
	else if (IsA(node, SubLink))
	{
		SubLink *link = (SubLink *) node;

		prune(self, (Query *) link->subselect);
		self->is_used |= link->subLinkType != EXISTS_SUBLINK &&
						 output_is_nulled(self, (Query *) link->subselect, 0);
		return find_uses(link->testexpr, self);
	}
	return expression_tree_walker(node, find_uses, self);
}

/* Have an output left out of the query's SQL.  Returns false if that would change its rows. */
static bool
hide_output(Query *query, AttrNumber number)
{
	bool is_hidden = query->distinctClause == NIL || query->hasDistinctOn;

	get_tle_by_resno(query->targetList, number)->resjunk = true;
	if (query->setOperations == NULL)
		return is_hidden;
	foreach_node(RangeTblEntry, branch, query->rtable)
	{
		if (branch->rtekind == RTE_SUBQUERY)
			is_hidden &= hide_output(branch->subquery, number);
	}
	return is_hidden;
}

/* Do the flow's terms or its dataset's expectations mention the name? */
static bool
is_tested(const Flow *flow, const char *name)
{
	foreach_ptr(Expectation, expectation, expectation_list(flow->dataset_id))
	{
		if (mention_exists(expectation->condition, name))
			return true;
	}
	return mention_exists(flow->sequence_by, name) ||
		   mention_exists(flow->apply_as_deletes, name) ||
		   mention_exists(flow->apply_as_truncates, name);
}

/*
 * Take the column out of a flow's query, and set *carried to the names of the outputs by which it
 * went into the dataset's table.  Returns false if the flow has any other use for it.
 */
static bool
remove_column(const Flow *flow, Query *query, Oid relid, AttrNumber column, List **carried)
{
	TupleDesc kept = options_kept_desc(flow, query_result_desc(query));
	Pruning pruning = {relid, column};

	*carried = NIL;
	prune(&pruning, query);
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		if (!list_member_ptr(pruning.nulled, target))
			continue;
		if (is_tested(flow, target->resname) || !hide_output(query, target->resno))
			return false;
		if (column_index(kept, target->resname) >= 0)
			*carried = lappend(*carried, target->resname);
	}
	return !pruning.is_used && query_outputs(query) != NIL &&
		   !(flow->kind == FLOW_SNAPSHOT &&
			 mention_exists(flow->sequence_by, get_attname(relid, column, false)));
}

/* Does the dataset's definition ask for a column of its table by name? */
static bool
is_named(const Dataset *dataset, const Flow *flow, const char *name)
{
	return mention_exists(flow->query, name) || mention_exists(dataset->columns, name) ||
		   strings_contain(flow->column_list, name) || strings_contain(dataset->keys, name) ||
		   strings_contain(dataset->track_list, name) ||
		   strings_contain(dataset->cluster_by, name) ||
		   string_equal(partition_column(dataset->relid), name);
}

/* What below a dataset has a use for one of its columns, or NULL. */
static char *
find_user_below(const Dataset *dataset, AttrNumber column)
{
	foreach_oid(view, definition_users(dataset->relid, column))
	{
		const Flow *flow = flow_by_view(view);
		char *user = NULL;

		/* A streaming table keeps the column, so a plain view of it does no harm by itself. */
		if (flow != NULL)
			user =
				unread_find_user(flow, definition_load(flow->definition), dataset->relid, column);
		else if (dataset->kind == DATASET_VIEW ||
				 list_delete_oid(definition_users(view, InvalidAttrNumber), view) != NIL)
			user = psprintf("view %s", relation_name(view));
		if (user != NULL)
			return user;
	}
	return NULL;
}

/*
 * What would miss a column that a flow's query depends on, as in "dataset gold.totals"; or NULL.
 * That may be something below the flow's own dataset, if only a * carries the column into that.
 */
char *
unread_find_user(const Flow *flow, Query *query, Oid relid, AttrNumber column)
{
	const Dataset *dataset = dataset_by_id(flow->dataset_id);
	char *itself = psprintf("dataset %s", dataset->name);
	List *carried;

	check_stack_depth();
	if (!remove_column(flow, copyObject(query), relid, column, &carried))
		return itself;
	foreach_ptr(char, name, carried)
	{
		char *user = is_named(dataset, flow, name) ?
						 itself :
						 find_user_below(dataset, get_attnum(dataset->relid, name));

		if (user != NULL)
			return user;
	}
	return NULL;
}

/* Would the flow write the same rows, whatever values the column had? */
bool
unread_is_ignored(const Flow *flow, Query *query, Oid relid, AttrNumber column)
{
	List *carried;

	return remove_column(flow, copyObject(query), relid, column, &carried) && carried == NIL;
}

/*
 * Take a column that nothing would miss out of the query, which is then fit only to be deparsed.
 * Returns the names of the dataset's columns that it no longer fills.
 */
List *
unread_remove(const Flow *flow, Query *query, Oid relid, AttrNumber column)
{
	List *carried;

	(void) remove_column(flow, query, relid, column, &carried);
	return carried;
}
