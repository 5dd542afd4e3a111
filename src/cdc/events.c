/*
 * What the options of apply_changes make of a flow's events.
 *
 * A flow's terms are its sequence expressions and then its test for a delete.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"

#include "cdc/events.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/sorter.h"
#include "write/terms.h"

/* The columns of an event that go into the target. */
TupleDesc
events_kept_desc(const Flow *flow, TupleDesc event)
{
	List *kept = NIL;
	TupleDesc desc;

	foreach_ptr(char, name, column_names(event))
	{
		if (flow->column_list != NIL ? strings_contain(flow->column_list, name) :
									   !strings_contain(flow->except_column_list, name))
			kept = lappend(kept, name);
	}
	desc = CreateTemplateTupleDesc(list_length(kept));
	foreach_ptr(char, name, kept)
		column_copy(desc, foreach_current_index(name), name,
					TupleDescAttr(event, column_index(event, name)));
	return desc;
}

List *
events_parse_terms(const Flow *flow, TupleDesc event, const char *alias)
{
	List *terms = terms_parse(flow->sequence_by, event, alias);

	/* "(a, b)" means the same as "a, b". */
	if (list_length(terms) == 1 && IsA(linitial(terms), RowExpr))
		terms = linitial_node(RowExpr, terms)->args;
	foreach_ptr(Node, term, terms)
	{
		if (!type_is_sortable(exprType(term)))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
					errmsg("cannot sequence by \"%s\": type %s has no ordering", flow->sequence_by,
						   format_type_be(exprType(term))));
	}
	return lappend(terms, flow->apply_as_deletes ?
							  terms_parse_condition(flow->apply_as_deletes, event, alias) :
							  makeBoolConst(false, false));
}

List *
events_sequence_terms(List *terms)
{
	return list_truncate(list_copy(terms), list_length(terms) - 1);
}

/* The target's columns that get the flow's sequence unchanged, or NIL if any part goes nowhere. */
List *
events_kept_sequence(const Dataset *dataset, const Flow *flow, TupleDesc event, List *terms)
{
	TupleDesc kept = events_kept_desc(flow, event);
	TupleDesc table = relation_columns(dataset->relid);
	List *names = NIL;

	foreach_ptr(Var, var, events_sequence_terms(terms))
	{
		char *name =
			IsA(var, Var) ? NameStr(TupleDescAttr(event, var->varattno - 1)->attname) : NULL;
		Form_pg_attribute column;

		if (name == NULL || column_index(kept, name) < 0 || column_index(table, name) < 0)
			return NIL;
		column = TupleDescAttr(table, column_index(table, name));
		if (column->atttypid != var->vartype ||
			(column->atttypmod >= 0 && column->atttypmod != var->vartypmod))
			return NIL;
		names = lappend(names, name);
	}
	return names;
}
