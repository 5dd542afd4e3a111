/*
 * Keeping a table of totals in step with its state.
 *
 * The table is written as a view's is, so its expectations and its quarantine describe the present
 * groups.  A group that HAVING or an expectation hides stays in the state, and goes on counting.
 * Wherever the table is in doubt it is drawn again from the state, and never from the sources.
 *
 * The caller holds the dataset's lock, and acts as its owner under the flow's settings.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "ivm/output.h"
#include "ivm/step/expr.h"
#include "totals/picture.h"
#include "totals/tables.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/relation.h"
#include "util/walk.h"
#include "write/expressions.h"

/* The range table index of the table in a search. */
#define TABLE_INDEX 1

struct Picture
{
	const Dataset *dataset;
	const Flow *flow;
	const Totals *totals;
	Tally *tally;
	ExprContext *context;
	ExprState *conditions;
	Projection *outputs;
	Delta *delta; /* NULL if the table is going to be drawn anew */
};

/* Make a query of the dataset's table read the state instead, and return a Var for each position.
 */
static List *
read_state(Query *query, const Dataset *dataset, const Totals *totals)
{
	const Target *state = tables_target(dataset, totals, NULL);
	TupleDesc desc = relation_columns(state->relid);
	RangeTblEntry *rte = rt_fetch(TABLE_INDEX, query->rtable);
	List *columns = NIL;

	rte->eref->colnames = NIL;
	for (int i = 0; i < desc->natts; i++)
		rte->eref->colnames =
			lappend(rte->eref->colnames, makeString(NameStr(TupleDescAttr(desc, i)->attname)));
	rte_redirect(query, rte, state->relid, relation_owner(state->relid));
	foreach_int(number, state->columns)
		columns = lappend(columns, column_var(desc, number - 1));
	return columns;
}

static void
replace_rows(const Dataset *dataset, const Flow *flow, const Totals *totals, Tally *tally)
{
	ViewPlan plan = *totals->picture;
	Tally before = *tally;
	List *columns;

	plan.query = expressions_parse_search("true", dataset->relid);
	columns = read_state(plan.query, dataset, totals);
	plan.query->targetList = NIL;
	foreach_ptr(Node, output, totals->outputs)
		(void) query_add_target(plan.query, expr_substitute(output, columns), false);
	plan.query->jointree->quals =
		expr_substitute((Node *) make_ands_explicit(totals->conditions), columns);
	output_replace(dataset, flow, &plan, false, tally);
	tally->rows_in = before.rows_in;
	tally->dropped += before.dropped;
}

/* Write the difference between the table and the whole state.  The caller saves the dataset. */
void
picture_draw(Dataset *dataset, const Flow *flow, const Totals *totals, Tally *tally)
{
	replace_rows(dataset, flow, totals, tally);
	dataset->signature = pstrdup(totals->picture->signature);
}

/* Begin to collect changes of the state.  Unless totals_are_shown(), they are passed over. */
Picture *
picture_begin(const Dataset *dataset, const Flow *flow, const Totals *totals, Tally *tally)
{
	Picture *self = palloc(sizeof(Picture));
	TupleDesc desc = totals->picture->root->desc;

	*self = (Picture){dataset, flow, totals, tally};
	if (!totals_are_shown(dataset, totals))
		return self;
	self->context = CreateStandaloneExprContext();
	self->conditions =
		ExecInitQual(list_make1(expression_planner(make_ands_explicit(totals->conditions))), NULL);
	self->outputs = projection_create(totals->outputs, desc);
	self->delta = delta_create(desc);
	return self;
}

/* Note that a row of the state has come, with weight 1, or gone, with -1. */
void
picture_put(Picture *self, TupleTableSlot *group, int64 weight)
{
	if (self->delta == NULL)
		return;
	self->context->ecxt_scantuple = group;
	if (ExecQualAndReset(self->conditions, self->context))
		delta_put(self->delta, projection_apply(self->outputs, group), weight);
}

/* Write the changes to the table.  The state has been written. */
void
picture_end(Picture *self)
{
	if (self->delta == NULL)
		return;
	if (!delta_is_empty(self->delta) &&
		!output_apply(self->dataset, self->flow, self->totals->picture, self->delta, self->tally))
		replace_rows(self->dataset, self->flow, self->totals, self->tally);
	tuplestore_end(self->delta->rows);
}

/*
 * Turn a search of the table, from expressions_parse_search(), into one of the state.  That also
 * finds the groups that are hidden.
 */
Query *
picture_search(const Dataset *dataset, const Totals *totals, const Query *search)
{
	Query *query = copyObjectImpl(search);
	TupleDesc table = relation_columns(dataset->relid);
	List *columns = read_state(query, dataset, totals);
	List *targets = NIL;
	Bitmapset *given = NULL;

	foreach_ptr(char, name, column_names(totals->picture->result))
	{
		int index = column_index(table, name);
		Node *output = list_nth(totals->outputs, foreach_current_index(name));

		output = expression_assign(expr_substitute(output, columns), TupleDescAttr(table, index));
		targets = lappend(targets,
						  makeTargetEntry((Expr *) output, (AttrNumber) (index + 1), NULL, false));
		given = bms_add_member(given, index + 1);
	}
	foreach_node(Var, var, expr_vars(query->jointree->quals))
	{
		if (var->varattno <= 0 || !bms_is_member(var->varattno, given))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot choose groups of %s by a column that its query does not give",
						   dataset->name),
					errhint("Use the query's columns, by their names."));
	}
	query->jointree->quals = ReplaceVarsFromTargetList(
		query->jointree->quals, TABLE_INDEX, 0, rt_fetch(TABLE_INDEX, query->rtable), targets, 0,
		REPLACEVARS_REPORT_ERROR, 0, &query->hasSubLinks);
	return query;
}
