/*
 * Telling whether two queries have the same keys and aggregates.
 *
 * A "term" is a text that stands for one of them.  It is the same whatever the order, the aliases
 * and the names of the outputs, whatever else the query joins, and under a cast that only widens.
 * What lies below the aggregation does not show in it: a change there applies to new rows.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "define/terms.h"
#include "define/widen.h"
#include "ivm/step/expr.h"
#include "ivm/step/sql.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"

static bool
is_of_stream(const Shape *shape, int rtindex)
{
	const Query *level = shape_level(shape);

	foreach_ptr(Stream, stream, stream_find(shape_query(shape), NULL))
	{
		if (stream->level == level &&
			(stream->table_index == rtindex || stream->marker_index == rtindex))
			return true;
	}
	return stream_is_in_entry(linitial(shape->scopes), rtindex);
}

/* A column of the stream goes by its name, and any other also by its table or else its alias. */
static char *
label_of_column(const Shape *shape, const Var *var)
{
	List *rtable = shape_level(shape)->rtable;
	RangeTblEntry *rte = rt_fetch(var->varno, rtable);
	const char *column = quote_identifier(get_rte_attribute_name(rte, var->varattno));
	bool goes_by_table = rte->rtekind == RTE_RELATION;

	if (is_of_stream(shape, var->varno))
		return pstrdup(column);
	foreach_node(RangeTblEntry, other, rtable)
	{
		if (goes_by_table && other != rte && other->rtekind == RTE_RELATION)
			goes_by_table = strcmp(get_rel_name(other->relid), get_rel_name(rte->relid)) != 0;
	}
	return psprintf(
		"%s.%s", quote_identifier(goes_by_table ? get_rel_name(rte->relid) : rte->eref->aliasname),
		column);
}

static Node *
strip_widening(Node *node)
{
	const FuncExpr *call = (FuncExpr *) node;
	Node *below = NULL;

	if (IsA(node, RelabelType))
		return strip_widening((Node *) ((RelabelType *) node)->arg);
	if (IsA(node, FuncExpr) && call->args != NIL &&
		(call->funcformat == COERCE_EXPLICIT_CAST || call->funcformat == COERCE_IMPLICIT_CAST))
		below = linitial(call->args);
	if (below != NULL &&
		type_widens(exprType(below), exprTypmod(below), exprType(node), exprTypmod(node)))
		return strip_widening(below);
	return node;
}

static char *
term_of_value(const Shape *shape, Node *value)
{
	List *labels = NIL;
	List *vars;

	value = strip_widening(value);
	vars = expr_vars(value);
	foreach_node(Var, var, vars)
		labels = lappend(labels, label_of_column(shape, var));
	return psprintf("%s of (%s)", sql_expression(expr_bind(value, vars), list_length(vars)),
					strings_join(labels, ", "));
}

static char *
term_of_call(const Shape *shape, const Aggref *call)
{
	char *argument = "*";
	char *filter = "";

	if (call->args != NIL)
		argument = term_of_value(shape, (Node *) linitial_node(TargetEntry, call->args)->expr);
	if (call->aggfilter != NULL)
		filter = psprintf(" FILTER %s", term_of_value(shape, (Node *) call->aggfilter));
	return psprintf("%s(%s%s)%s", get_func_name(call->aggfnoid),
					call->aggdistinct != NIL ? "DISTINCT " : "", argument, filter);
}

static int
compare_strings(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

static char *
join_sorted(List *strings)
{
	list_sort(strings, compare_strings);
	return psprintf("{%s}", strings_join(strings, ", "));
}

static char *
term_of_sets(const Shape *shape, List *key_terms)
{
	List *sets = NIL;

	foreach_ptr(Bitmapset, set, shape->sets)
	{
		List *keys = NIL;

		for (int key = -1; (key = bms_next_member(set, key)) >= 0;)
			keys = lappend(keys, list_nth(key_terms, key));
		sets = lappend(sets, join_sorted(keys));
	}
	return join_sorted(sets);
}

/* A term for each key, one for the grouping sets if there are several, and one for each call. */
List *
terms_of_shape(const Shape *shape)
{
	int guc_level = NewGUCNestLevel();
	List *terms = NIL;

	guc_use_portable_styles();
	guc_override("TimeZone", "UTC");
	guc_override("search_path", "pg_catalog, pg_temp");
	foreach_ptr(Node, key, shape->keys)
		terms = lappend(terms, term_of_value(shape, key));
	if (terms != NIL && shape->sets != NIL)
		terms = lappend(terms, term_of_sets(shape, terms));
	foreach_node(Aggref, call, shape->calls)
		terms = lappend(terms, term_of_call(shape, call));
	AtEOXact_GUC(false, guc_level);
	return terms;
}
