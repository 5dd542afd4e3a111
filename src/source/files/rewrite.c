/*
 * Turning read_files, as users write it, into the call that is stored.
 *
 * That call has a list of column definitions, so the columns are fixed when the dataset is defined
 * and the server takes care of them from then on.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "catalog/definition.h"
#include "format/file/decoder.h"
#include "format/message/columns.h"
#include "source/call/arguments.h"
#include "source/call/schema.h"
#include "source/files/columns.h"
#include "source/files/rewrite.h"
#include "source/files/volume.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/role.h"
#include "util/row.h"
#include "util/value.h"
#include "util/walk.h"

static TupleDesc
own_columns(TupleDesc desc)
{
	return columns_first(desc, desc->natts - FILE_COLUMNS);
}

/* The call's own columns: as declared, or as they were in the previous definition, or inferred. */
static TupleDesc
find_columns(const FileCall *call, Arguments *arguments, List *definitions,
			 const Previous *previous)
{
	const FileCall *old =
		previous ? file_columns_recall(call, definition_load(previous->definition)) : NULL;
	TupleDesc desc;

	if (arguments->schema != NULL || definitions != NIL)
	{
		desc = schema_resolve(arguments->schema ? schema_parse(arguments->schema) : definitions,
							  READ_FILES, decoder_has_column);
		return old ? schema_keep_added(desc, own_columns(old->desc), old->added_count, arguments) :
					 desc;
	}

	/* The stored call has its columns either way, so it needs a note of where they came from. */
	arguments->options = list_concat(arguments->options, list_make2("schema", "inferred"));
	if (old == NULL)
		return file_columns_infer(call, false);
	if (!previous->infers_anew)
		return own_columns(old->desc);
	desc = file_columns_infer(call, true);
	return columns_add_unmatched(schema_take_types(own_columns(old->desc), desc), desc);
}

/*
 * The item is where the call stands in FROM.  previous is the stored definition that is being
 * replaced, or is NULL.
 */
Node *
rewrite_read_files(ParseState *state, const FuncCall *written, const RangeFunction *item,
				   bool is_stream, const Previous *previous)
{
	Arguments arguments = arguments_read(state, written, "path");
	FileCall *call;
	TupleDesc desc;

	if (arguments.first == NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg(READ_FILES " needs a path"),
				errhint("Give a volume and a path within it, as in 'landing/orders/*.csv'."),
				parser_errposition(state, written->location));
	call = file_call_create(arguments.first, arguments.options);
	if (item->ordinality)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use WITH ORDINALITY with " READ_FILES),
				errhint("Use the columns _file and _line."),
				parser_errposition(state, written->location));
	if (call->quarantines && !is_stream)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use on_error => 'quarantine' without STREAM"),
				errhint("Read the files into a streaming table, and define views on that."),
				parser_errposition(state, written->location));
	volume_require_usage(call->pattern->volume, GetUserId());
	desc = decoder_add_columns(find_columns(call, &arguments, item->coldeflist, previous));
	return call_make(written, item,
					 list_make4(arguments.first,
								value_to_text(strings_to_array(arguments.options), TEXTARRAYOID),
								is_stream ? "true" : "false", "false"),
					 desc);
}

static bool returns_rescued(List *levels, int column, const RangeTblEntry *call);

/*
 * Is a column of a range table entry computed from the call's _rescued_data?  levels lists the
 * entry's query and then those around it.  Column 0 stands for all columns.
 */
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
	if (query->setOperations != NULL)
	{
		foreach_node(RangeTblEntry, branch, query->rtable)
		{
			if (entry_gives_rescued(levels, branch, column, call))
				return true;
		}
		return false;
	}
	wanted = flatten_join_alias_vars(NULL, query, flatten_group_exprs(NULL, query, wanted));
	foreach_ptr(Var, var, pull_vars_of_level(wanted, 0))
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
			const FuncExpr *function = call_of_entry(rte, READ_FILES);

			if (function != NULL)
				list_nth_node(Const, function->args, ARG_KEEPS_RESCUED)->constvalue =
					BoolGetDatum(returns_rescued(list_make1(query), 0, rte));
		}
	}
}
