/*
 * Turning read_files, as users write it, into the call that is stored.
 *
 * That call has a list of column definitions, so the columns are fixed when the dataset is defined
 * and the server takes care of them from then on.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "catalog/definition.h"
#include "source/files/columns.h"
#include "source/files/rewrite.h"
#include "source/files/volume.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"
#include "util/row.h"
#include "util/walk.h"

typedef struct Arguments
{
	char *path;
	char *schema;
	List *names; /* of all that were given */
	List *options;
} Arguments;

bool
rewrite_is_read_files(const Node *node)
{
	const List *name = IsA(node, FuncCall) ? ((const FuncCall *) node)->funcname : NIL;

	return name != NIL && strcmp(strVal(llast(name)), READ_FILES) == 0 &&
		   (list_length(name) == 1 || strcmp(strVal(linitial(name)), "dlt") == 0);
}

/* NULL for a null. */
static char *
constant_text(ParseState *state, Node *value)
{
	A_Const *constant = (A_Const *) (IsA(value, TypeCast) ? ((TypeCast *) value)->arg : value);

	if (!IsA(constant, A_Const) || IsA(&constant->val, BitString))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("the arguments of " READ_FILES " must be constants"),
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
static void
add_option(Arguments *arguments, char *name, char *value)
{
	int place = 0;

	while (place < list_length(arguments->options) &&
		   strcmp(list_nth(arguments->options, place), name) < 0)
		place += 2;
	arguments->options =
		list_insert_nth(list_insert_nth(arguments->options, place, value), place, name);
}

static Arguments
read_arguments(ParseState *state, const FuncCall *written)
{
	Arguments arguments = {0};

	foreach_ptr(Node, argument, written->args)
	{
		const NamedArgExpr *named = IsA(argument, NamedArgExpr) ? (NamedArgExpr *) argument : NULL;
		char *name = named ? named->name : "path";
		char *value = constant_text(state, named ? (Node *) named->arg : argument);

		if (strings_contain(arguments.names, name))
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("argument %s of " READ_FILES " is given twice", name),
					errhint("Pass all but the path by name, as in format => 'csv'."),
					parser_errposition(state, exprLocation(argument)));
		arguments.names = lappend(arguments.names, name);
		if (strcmp(name, "path") == 0)
			arguments.path = value;
		else if (strcmp(name, "schema") == 0)
			arguments.schema = value;
		else if (value != NULL)
			add_option(&arguments, name, value);
	}
	if (arguments.path == NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg(READ_FILES " needs a path"),
				errhint("Give a volume and a path within it, as in 'landing/orders/*.csv'."),
				parser_errposition(state, written->location));
	return arguments;
}

static TupleDesc
find_columns(const FileCall *call, const char *schema, List *definitions, const char *previous)
{
	TupleDesc desc = NULL;

	if (schema != NULL || definitions != NIL)
		return file_columns_resolve(schema ? file_columns_parse(schema) : definitions);
	if (previous != NULL && OidIsValid(internal_relation(previous)))
		desc = file_columns_recall(call, definition_load(previous));
	return desc ? desc : file_columns_infer(call);
}

static Node *
text_constant(const char *text)
{
	A_Const *constant = makeNode(A_Const);

	constant->val.sval = (String){T_String, pstrdup(text)};
	constant->location = -1;
	return (Node *) constant;
}

/*
 * The item is where the call stands in FROM.  previous names the stored definition that is being
 * replaced, or is NULL.
 */
Node *
rewrite_read_files(ParseState *state, const FuncCall *written, const RangeFunction *item,
				   bool is_stream, const char *previous)
{
	Arguments arguments = read_arguments(state, written);
	FileCall *call = file_call_create(arguments.path, arguments.options);
	RangeFunction *result = makeNode(RangeFunction);
	List *definitions = NIL;
	List *args;
	TupleDesc desc;

	if (item->ordinality)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use WITH ORDINALITY with " READ_FILES),
				errhint("Use the columns _file and _line."),
				parser_errposition(state, written->location));
	volume_require_usage(call->pattern->volume, GetUserId());
	desc = find_columns(call, arguments.schema, item->coldeflist, previous);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		definitions = lappend(definitions, makeColumnDef(NameStr(column->attname), column->atttypid,
														 column->atttypmod, column->attcollation));
	}
	args =
		list_make4(text_constant(arguments.path),
				   text_constant(value_to_text(strings_to_array(arguments.options), TEXTARRAYOID)),
				   text_constant(is_stream ? "true" : "false"), text_constant("false"));
	result->is_rowsfrom = true;
	result->alias = item->alias ? item->alias : makeAlias(READ_FILES, NIL);
	result->functions = list_make1(
		list_make2(makeFuncCall(list_make2(makeString(INTERNAL_SCHEMA), makeString(READ_FILES)),
								args, COERCE_EXPLICIT_CALL, written->location),
				   definitions));
	return (Node *) result;
}

static bool returns_rescued(List *levels, int column, const RangeTblEntry *call);

/* levels lists the entry's query and then those around it.  Column 0 stands for all. */
static bool
entry_gives_rescued(List *levels, const RangeTblEntry *rte, int column, const RangeTblEntry *call)
{
	CommonTableExpr *cte;
	List *cte_levels;

	if (rte == call)
		return column == 0 || column == list_length(rte->eref->colnames);
	if (rte->rtekind == RTE_SUBQUERY)
		return returns_rescued(lcons(rte->subquery, list_copy(levels)), column, call);
	if (rte->rtekind != RTE_CTE || rte->self_reference)
		return false;
	cte = query_find_cte(levels, rte, &cte_levels);
	return returns_rescued(lcons(cte->ctequery, cte_levels), column, call);
}

/* Is an output column of the first of the levels computed from the call's _rescued_data? */
static bool
returns_rescued(List *levels, int column, const RangeTblEntry *call)
{
	Query *query = linitial(levels);
	List *outputs = query_output_expressions(query);
	Node *wanted = column == 0 ? (Node *) outputs : list_nth(outputs, column - 1);

	check_stack_depth();
	foreach_node(RangeTblEntry, branch, query->setOperations ? query->rtable : NIL)
	{
		if (entry_gives_rescued(levels, branch, column, call))
			return true;
	}
	wanted = flatten_join_alias_vars(NULL, query, flatten_group_exprs(NULL, query, wanted));
	foreach_ptr(Var, var, query->setOperations ? NIL : pull_vars_of_level(wanted, 0))
	{
		if (var->varattno >= 0 &&
			entry_gives_rescued(levels, rt_fetch(var->varno, query->rtable), var->varattno, call))
			return true;
	}
	return false;
}

/* Once a query is analyzed, tell each call whether the query keeps its _rescued_data. */
void
rewrite_note_rescued(Query *query)
{
	foreach_node(Query, level, query_levels(query))
	{
		foreach_node(RangeTblEntry, rte, level->rtable)
		{
			const FuncExpr *function = file_call_function(rte);

			if (function != NULL)
				list_nth_node(Const, function->args, ARG_KEEPS_RESCUED)->constvalue =
					BoolGetDatum(returns_rescued(list_make1(query), 0, rte));
		}
	}
}
