/*
 * What the calls of the sources' functions, such as read_files, have in common.
 *
 * Each is stored as a call of an internal function of the same name, with constants for arguments
 * and a list of column definitions.  The second argument has the options' names and values in turn.
 */
#include "postgres.h"

#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"

#include "format/value/options.h"
#include "source/call/arguments.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"

/* Is the raw node a call of that function, as users write it? */
bool
call_is_of(const Node *node, const char *function)
{
	const List *name = IsA(node, FuncCall) ? ((const FuncCall *) node)->funcname : NIL;

	return name != NIL && strcmp(strVal(llast(name)), function) == 0 &&
		   (list_length(name) == 1 || strcmp(strVal(linitial(name)), "dlt") == 0);
}

/* NULL for a null.  The elements of an array are joined by commas. */
static char *
constant_text(ParseState *state, const char *function, Node *value)
{
	A_Const *constant = (A_Const *) (IsA(value, TypeCast) ? ((TypeCast *) value)->arg : value);
	List *elements = NIL;

	if (IsA(constant, A_ArrayExpr))
	{
		foreach_ptr(Node, element, ((A_ArrayExpr *) constant)->elements)
		{
			char *text = constant_text(state, function, element);

			if (text != NULL)
				elements = lappend(elements, text);
		}
		return strings_join(elements, ",");
	}
	if (!IsA(constant, A_Const) || IsA(&constant->val, BitString))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("the arguments of %s must be constants", function),
				parser_errposition(state, exprLocation(value)));
	if (constant->isnull)
		return NULL;
	if (IsA(&constant->val, Integer))
		return psprintf("%d", intVal(&constant->val));
	if (IsA(&constant->val, Boolean))
		return boolVal(&constant->val) ? "true" : "false";
	return IsA(&constant->val, Float) ? constant->val.fval.fval : strVal(&constant->val);
}

/* Options are kept in the order of their names, so that another order is the same definition. */
void
arguments_add(Arguments *arguments, char *name, char *value)
{
	int place = 0;

	while (place < list_length(arguments->options) &&
		   strcmp(list_nth(arguments->options, place), name) < 0)
		place += 2;
	arguments->options =
		list_insert_nth(list_insert_nth(arguments->options, place, value), place, name);
}

/* The value of an option in a list of names and values, or NULL. */
const char *
options_find(List *options, const char *name)
{
	for (int i = 0; i + 1 < list_length(options); i += 2)
	{
		if (string_equal(list_nth(options, i), name))
			return list_nth(options, i + 1);
	}
	return NULL;
}

/* How many of a call's last columns were added to those that its option schema declares. */
int
options_count_added(List *options)
{
	const char *count = options_find(options, ADDED_COLUMNS_OPTION);

	return count != NULL ? Max(pg_strtoint32(count), 0) : 0;
}

/* Like arguments_add(), but the option may be there already. */
void
arguments_set(Arguments *arguments, char *name, char *value)
{
	for (int i = 0; i < list_length(arguments->options); i += 2)
	{
		if (strcmp(list_nth(arguments->options, i), name) != 0)
			continue;
		lfirst(list_nth_cell(arguments->options, i + 1)) = value;
		return;
	}
	arguments_add(arguments, name, value);
}

/* first names the argument that may be given without its name. */
Arguments
arguments_read(ParseState *state, const FuncCall *written, const char *first)
{
	const char *function = strVal(llast(written->funcname));
	Arguments arguments = {0};
	List *names = NIL;

	foreach_ptr(Node, argument, written->args)
	{
		const NamedArgExpr *named = IsA(argument, NamedArgExpr) ? (NamedArgExpr *) argument : NULL;
		char *name = named ? named->name : pstrdup(first);
		char *value = constant_text(state, function, named ? (Node *) named->arg : argument);

		if (strings_contain(names, name))
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("argument %s of %s is given twice", name, function),
					errhint("Pass all but the %s by name, as in format => 'json'.", first),
					parser_errposition(state, exprLocation(argument)));
		names = lappend(names, name);
		if (strcmp(name, first) == 0)
			arguments.first = value;
		else if (strcmp(name, "schema") == 0)
			arguments.schema = value;
		else if (value != NULL)
			arguments_add(&arguments, name, value);
	}
	return arguments;
}

static Node *
text_constant(const char *text)
{
	A_Const *constant = makeNode(A_Const);

	constant->val.sval = (String){T_String, pstrdup(text)};
	constant->location = -1;
	return (Node *) constant;
}

/* The raw item of FROM that is to stand for the written one, with these texts for arguments. */
Node *
call_make(const FuncCall *written, const RangeFunction *item, List *texts, TupleDesc desc)
{
	char *function = strVal(llast(written->funcname));
	RangeFunction *result = makeNode(RangeFunction);
	List *definitions = NIL;
	List *args = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		definitions = lappend(definitions, makeColumnDef(NameStr(column->attname), column->atttypid,
														 column->atttypmod, column->attcollation));
	}
	foreach_ptr(char, text, texts)
		args = lappend(args, text_constant(text));
	result->is_rowsfrom = true;
	result->alias = item->alias ? item->alias : makeAlias(function, NIL);
	result->functions = list_make1(
		list_make2(makeFuncCall(list_make2(makeString(INTERNAL_SCHEMA), makeString(function)), args,
								COERCE_EXPLICIT_CALL, written->location),
				   definitions));
	return (Node *) result;
}

/* NULL unless the entry is one that the function became.  Its arguments are then Consts. */
FuncExpr *
call_of_entry(const RangeTblEntry *rte, const char *name)
{
	FuncExpr *function;

	if (rte->rtekind != RTE_FUNCTION || list_length(rte->functions) != 1 || rte->funcordinality)
		return NULL;
	function = (FuncExpr *) linitial_node(RangeTblFunction, rte->functions)->funcexpr;
	if (!IsA(function, FuncExpr) || function->funcid != internal_function(name))
		return NULL;
	foreach_ptr(Const, argument, function->args)
	{
		if (!IsA(argument, Const) || argument->constisnull)
			return NULL;
	}
	return function;
}

/* The columns of such an entry. */
TupleDesc
call_desc(const RangeTblEntry *rte)
{
	const RangeTblFunction *item = linitial(rte->functions);

	return BuildDescFromLists(item->funccolnames, item->funccoltypes, item->funccoltypmods,
							  item->funccolcollations);
}

/* Does this value of the option on_error ask for quarantine? */
bool
on_error_quarantines(const char *value)
{
	bool quarantines = pg_strcasecmp(value, "quarantine") == 0;

	if (!quarantines && pg_strcasecmp(value, "fail") != 0)
		option_refuse(ON_ERROR, value, "Use 'quarantine' or 'fail'.");
	return quarantines;
}

/* Has a stored call on_error => 'quarantine'? */
bool
call_quarantines(const FuncExpr *call)
{
	const char *value =
		options_find(strings_from_array(lsecond_node(Const, call->args)->constvalue), ON_ERROR);

	return value != NULL && on_error_quarantines(value);
}
