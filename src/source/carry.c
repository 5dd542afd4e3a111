/*
 * Carrying a value from a query's streams up to its result.
 *
 * Each row of a streaming query comes from one row of one stream.  To tell something of that row
 * which the query does not select, each level between the two is given one more column.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "source/carry.h"
#include "util/compat.h"
#include "util/walk.h"

typedef struct Carrying
{
	char *name;
	Oid type;
	StreamValue value_of;
	void *arg;
	List *streams;
	List *ctes; /* that have been given the column */
} Carrying;

static bool add_to_query(Carrying *self, List *levels, bool is_required);

static Expr *
carried_var(const Carrying *self, int rtindex, int number)
{
	return (Expr *) makeVar(rtindex, (AttrNumber) number, self->type, -1,
							get_typcollation(self->type), 0);
}

static void
add_type(const Carrying *self, List **types, List **typmods, List **collations)
{
	*types = lappend_oid(*types, self->type);
	*typmods = lappend_int(*typmods, -1);
	*collations = lappend_oid(*collations, get_typcollation(self->type));
}

/* The entry that a Var reads, if that is the whole row of a subquery or WITH item with a stream. */
static RangeTblEntry *
whole_row_of_stream(const Var *var, List *levels)
{
	List *own_levels = list_copy_tail(levels, (int) var->varlevelsup);
	RangeTblEntry *rte = rt_fetch(var->varno, linitial_node(Query, own_levels)->rtable);

	return var->varattno == 0 && stream_is_in_entry(own_levels, var->varno) ? rte : NULL;
}

/* Spell out the references to such rows, so that the new column does not show in them. */
static Node *
spell_whole_rows(Node *node, List *levels)
{
	Var *var = (Var *) node;
	RangeTblEntry *rte;
	RowExpr *row;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, spell_whole_rows,
										   lcons(node, list_copy(levels)), QTW_DONT_COPY_QUERY);
	if (!IsA(node, Var) || (rte = whole_row_of_stream(var, levels)) == NULL)
		return expression_tree_mutator(node, spell_whole_rows, levels);

	row = makeNode(RowExpr);
	expandRTE(rte, var->varno, (int) var->varlevelsup, VAR_RETURNING_DEFAULT, -1, false,
			  &row->colnames, &row->args);
	row->row_typeid = RECORDOID;
	row->location = -1;
	return (Node *) row;
}

static bool
add_to_cte(Carrying *self, List *levels, RangeTblEntry *rte)
{
	List *cte_levels;
	CommonTableExpr *cte = query_find_cte(levels, rte, &cte_levels);

	if (!list_member_ptr(self->ctes, cte->ctequery))
	{
		if (cte->cterecursive || !add_to_query(self, lcons(cte->ctequery, cte_levels), false))
			return false;
		self->ctes = lappend(self->ctes, cte->ctequery);
		cte->ctecolnames = lappend(cte->ctecolnames, makeString(self->name));
		add_type(self, &cte->ctecoltypes, &cte->ctecoltypmods, &cte->ctecolcollations);
	}
	add_type(self, &rte->coltypes, &rte->coltypmods, &rte->colcollations);
	return true;
}

/* Like add_to_query(), for an entry of the first of the levels. */
static bool
add_to_entry(Carrying *self, List *levels, RangeTblEntry *rte, bool is_required)
{
	bool is_added = false;

	if (rte->rtekind == RTE_SUBQUERY)
		is_added = add_to_query(self, lcons(rte->subquery, list_copy(levels)), is_required);
	else if (rte->rtekind == RTE_CTE)
		is_added = add_to_cte(self, levels, rte);
	if (is_added)
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(self->name));
	return is_added;
}

/* Streams are never joined, so at most one item of FROM has the value. */
static Expr *
value_in_from_list(Carrying *self, List *levels)
{
	Query *query = linitial(levels);

	foreach_ptr(Stream, stream, self->streams)
	{
		if (stream->level == query)
			return self->value_of(stream, self->arg);
	}
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (add_to_entry(self, levels, rte, false))
			return carried_var(self, foreach_current_index(rte) + 1,
							   list_length(rte->eref->colnames));
	}
	return NULL;
}

static void
add_to_operations(const Carrying *self, Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	check_stack_depth();
	if (!IsA(node, SetOperationStmt))
		return;
	add_type(self, &operation->colTypes, &operation->colTypmods, &operation->colCollations);
	add_to_operations(self, operation->larg);
	add_to_operations(self, operation->rarg);
}

/* If one branch gets the column, all must. */
static Expr *
value_in_union(Carrying *self, List *levels, bool is_required)
{
	Query *query = linitial(levels);
	const Var *first = castNode(Var, linitial_node(TargetEntry, query->targetList)->expr);
	List *others = NIL;

	foreach_node(RangeTblEntry, branch, query->rtable)
	{
		if (add_to_entry(self, levels, branch, false))
			is_required = true;
		else
			others = lappend(others, branch);
	}
	if (!is_required)
		return NULL;
	foreach_node(RangeTblEntry, branch, others)
		(void) add_to_entry(self, levels, branch, true);
	add_to_operations(self, query->setOperations);
	return carried_var(self, first->varno, list_length(query_outputs(query)) + 1);
}

/*
 * Give the first of the levels the column, if a stream in it has a value or that is required, and
 * return whether it did.  The other levels are those around it.
 */
static bool
add_to_query(Carrying *self, List *levels, bool is_required)
{
	Query *query = linitial(levels);
	Expr *value;

	check_stack_depth();
	if (query->setOperations != NULL)
		value = value_in_union(self, levels, is_required);
	else
		value = value_in_from_list(self, levels);
	if (value == NULL && !is_required)
		return false;
	if (value == NULL)
		value = (Expr *) makeNullConst(self->type, -1, get_typcollation(self->type));
	query->targetList = list_insert_nth(query->targetList, list_length(query_outputs(query)),
										makeTargetEntry(value, 0, self->name, false));
	foreach_node(TargetEntry, target, query->targetList)
		target->resno = (AttrNumber) (foreach_current_index(target) + 1);
	return true;
}

/*
 * Add a last column to the query, and return its position, counted from 0.  It is null for the rows
 * of a stream that has no value.  If none has, nothing is added, and the result is -1.
 */
int
carry_column(Query *query, const char *name, Oid type, StreamValue value_of, void *arg)
{
	Carrying self = {pstrdup(name), type, value_of, arg};

	(void) spell_whole_rows((Node *) query, NIL);
	self.streams = stream_find(query, NULL);
	if (!add_to_query(&self, list_make1(query), false))
		return -1;
	return list_length(query_outputs(query)) - 1;
}
