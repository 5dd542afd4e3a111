/*
 * Parsing a user's query, with STREAM, CHANGES and the sources' functions.
 *
 * The server's grammar reads STREAM(t) as a function call, which we replace in the raw tree by
 * t joined to a marker function.  It cannot read STREAM t, so that keyword is first blanked out,
 * which leaves every position in the text as it was.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "parser/scanner.h"
#include "utils/lsyscache.h"

#include "catalog/namespace.h"
#include "source/call/arguments.h"
#include "source/changes.h"
#include "source/order.h"
#include "source/stream.h"
#include "source/syntax.h"
#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/fieldnames.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

#define KEYWORD "stream"
#define MARKER_ALIAS "dlt_marker"

/* The scanner's token numbers are private, but it promises this one. */
#define TOKEN_IDENTIFIER 258

typedef struct Rewrite
{
	ParseState *state;
	const Previous *previous;
	List *blanked; /* the offsets of the names that followed a blanked keyword */
} Rewrite;

/* What STREAM(t, ...) or CHANGES(t, ...) says beside the table. */
typedef struct StreamOptions
{
	bool skip_changes;
	bool old_rows;
	bool quarantines;
} StreamOptions;

List *
syntax_scan(const char *text)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner = scanner_init(text, &extra, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE value;
	List *tokens = NIL;
	YYLTYPE offset;
	int code;

	extra.escape_string_warning = false;
	while ((code = core_yylex(&value, &offset, scanner)) != 0)
	{
		Token *token = palloc0(sizeof(Token));

		token->code = code;
		token->offset = offset;
		token->is_name = code == TOKEN_IDENTIFIER;
		token->name = token->is_name ? value.str : NULL;
		for (int i = 0; code > TOKEN_IDENTIFIER && i < ScanKeywords.num_keywords; i++)
		{
			if (ScanKeywordTokens[i] != code)
				continue;
			token->keyword = GetScanKeyword(i, &ScanKeywords);
			token->is_name = ScanKeywordCategories[i] <= COL_NAME_KEYWORD;
			token->name = token->is_name ? token->keyword : NULL;
		}
		tokens = lappend(tokens, token);
	}
	scanner_finish(scanner);
	return tokens;
}

static bool
ends_from_list(const char *keyword)
{
	const char *const keywords[] = {"select", "where", "group",	 "having", "window",
									"order",  "limit", "offset", "values", "with"};

	for (size_t i = 0; i < lengthof(keywords); i++)
	{
		if (string_equal(keyword, keywords[i]))
			return true;
	}
	return false;
}

static bool
is_stream_keyword(const char *text, const Token *token)
{
	const char *start = text + token->offset;
	char after;

	if (token->code != TOKEN_IDENTIFIER || pg_strncasecmp(start, KEYWORD, strlen(KEYWORD)) != 0)
		return false;
	after = start[strlen(KEYWORD)];
	return !isalnum((unsigned char) after) && after != '_' && after != '$' &&
		   !IS_HIGHBIT_SET(after);
}

/* Blank each STREAM that stands where an item of FROM starts, with a name after it. */
static List *
blank_keywords(char *text)
{
	List *tokens = syntax_scan(text);
	List *in_from = list_make1_int(false); /* for each open parenthesis, innermost first */
	const char *last_keyword = NULL;
	bool item_starts = false;
	List *blanked = NIL;

	for (int i = 0; i + 1 < list_length(tokens); i++)
	{
		const Token *token = list_nth(tokens, i);
		const Token *next = list_nth(tokens, i + 1);
		bool starts_list =
			string_equal(token->keyword, "from") && !string_equal(last_keyword, "distinct");

		if (item_starts && is_stream_keyword(text, token) && next->is_name)
		{
			memset(text + token->offset, ' ', strlen(KEYWORD));
			blanked = lappend_int(blanked, next->offset);
		}

		if (token->code == '(' || token->code == '[')
			in_from = lcons_int(item_starts, in_from);
		else if ((token->code == ')' || token->code == ']') && list_length(in_from) > 1)
			in_from = list_delete_first(in_from);
		else if (starts_list ||
				 (ends_from_list(token->keyword) && !string_equal(next->keyword, "ordinality")))
			linitial_int(in_from) = starts_list;
		item_starts = starts_list || string_equal(token->keyword, "join") ||
					  ((token->code == ',' || token->code == '(') && linitial_int(in_from));
		last_keyword = token->keyword;
	}
	return blanked;
}

/* Make the raw join of a table to a marker function, which is how a stream is stored. */
static Node *
make_stream(RangeVar *table, Alias *alias, const char *marker, List *args, int location)
{
	RangeFunction *function = makeNode(RangeFunction);
	JoinExpr *join = makeNode(JoinExpr);
	FuncCall *call =
		makeFuncCall(list_make2(makeString(INTERNAL_SCHEMA), makeString(pstrdup(marker))), args,
					 COERCE_EXPLICIT_CALL, location);

	function->functions = list_make1(list_make2(call, NIL));
	function->alias = makeAlias(MARKER_ALIAS, NIL);
	join->jointype = JOIN_INNER;
	join->larg = (Node *) table;
	join->rarg = (Node *) function;
	join->alias = alias ? alias : makeAlias(table->relname, NIL);
	table->alias = NULL;
	return (Node *) join;
}

static List *
skip_changes_argument(bool skip)
{
	A_Const *constant = makeNode(A_Const);

	constant->val.boolval.type = T_Boolean;
	constant->val.boolval.boolval = skip;
	constant->location = -1;
	return list_make1(constant);
}

/* The value of a named argument, if it is a constant of that kind; else NULL. */
static const union ValUnion *
option_value(const Node *argument, const char *name, NodeTag kind)
{
	const NamedArgExpr *named = (const NamedArgExpr *) argument;
	const A_Const *constant;

	if (!IsA(named, NamedArgExpr) || strcmp(named->name, name) != 0 || !IsA(named->arg, A_Const))
		return NULL;
	constant = (const A_Const *) named->arg;
	return !constant->isnull && nodeTag(&constant->val) == kind ? &constant->val : NULL;
}

static StreamOptions
parse_options(const Rewrite *rewrite, const FuncCall *call, bool is_changes)
{
	StreamOptions options = {0};
	bool has_flag = false;
	bool has_on_error = false;

	for (int i = 1; i < list_length(call->args); i++)
	{
		const Node *argument = list_nth(call->args, i);
		const union ValUnion *flag =
			option_value(argument, is_changes ? "old_rows" : "skip_changes", T_Boolean);
		const union ValUnion *on_error = option_value(argument, ON_ERROR, T_String);

		if (flag != NULL && !has_flag)
		{
			options.old_rows = is_changes && flag->boolval.boolval;
			options.skip_changes = !is_changes && flag->boolval.boolval;
			has_flag = true;
		}
		else if (on_error != NULL && !has_on_error && !is_changes)
		{
			options.quarantines = on_error_quarantines(on_error->sval.sval);
			has_on_error = true;
		}
		else
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unrecognized option of %s", is_changes ? "CHANGES" : "STREAM"),
				is_changes ?
					errhint("The only option is CHANGES(table, old_rows => true).") :
					errhint("The options are skip_changes => true and on_error => 'quarantine'."),
				parser_errposition(rewrite->state, exprLocation(argument)));
	}
	return options;
}

/*
 * The alias for CHANGES of a table.  A column of the table that has the name of one which CHANGES
 * adds gets a prefix, unless the user's alias names it.  That alias may be NULL.
 */
static Alias *
alias_of_changes(const RangeVar *table, Alias *alias)
{
	Oid relid = RangeVarGetRelid(table, AccessShareLock, true);
	List *names = alias ? list_copy(alias->colnames) : NIL;
	bool has_clash = false;
	List *columns;

	/* The parser will refuse any other relation. */
	if (get_rel_relkind(relid) != RELKIND_RELATION &&
		get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return alias;
	columns = column_names(relation_columns(relid));
	for (int i = list_length(names); i < list_length(columns); i++)
	{
		char *name = changes_column_name(relid, list_nth(columns, i));

		has_clash |= strcmp(name, list_nth(columns, i)) != 0;
		names = lappend(names, makeString(name));
	}
	if (!has_clash)
		return alias;
	return makeAlias(alias ? alias->aliasname : table->relname, names);
}

static Node *
rewrite_source_call(const Rewrite *rewrite, const FuncCall *call, const RangeFunction *item,
					bool is_stream)
{
	const SourceRoutine *source = sources_find_by_call((const Node *) call);

	return source->rewrite_call(rewrite->state, call, item, is_stream, rewrite->previous);
}

/* Return what is to stand for a function in FROM: a stream, a source's stored call, or itself. */
static Node *
rewrite_call(Rewrite *rewrite, RangeFunction *function)
{
	FuncCall *call = linitial(linitial(function->functions));
	ColumnRef *name;
	RangeVar *table;
	bool is_changes;
	StreamOptions options;

	if (!function->is_rowsfrom && sources_find_by_call((Node *) call) != NULL)
	{
		bool is_stream = list_member_int(rewrite->blanked, call->location);

		rewrite->blanked = list_delete_int(rewrite->blanked, call->location);
		return rewrite_source_call(rewrite, call, function, is_stream);
	}
	if (function->is_rowsfrom || !IsA(call, FuncCall) || list_length(call->funcname) != 1)
		return (Node *) function;
	is_changes = strcmp(strVal(linitial(call->funcname)), "changes") == 0;
	if (!is_changes && strcmp(strVal(linitial(call->funcname)), KEYWORD) != 0)
		return (Node *) function;

	if (!is_changes && list_length(call->args) == 1 &&
		sources_find_by_call(linitial(call->args)) != NULL)
		return rewrite_source_call(rewrite, linitial(call->args), function, true);
	name = call->args == NIL ? NULL : linitial(call->args);
	if (name == NULL || !IsA(name, ColumnRef) || !IsA(llast(name->fields), String) ||
		function->ordinality || function->coldeflist != NIL)
		ereport(
			ERROR, errcode(ERRCODE_SYNTAX_ERROR),
			errmsg("%s takes the name of a table", is_changes ? "CHANGES" : "STREAM"),
			errhint("Give the bare name, as in STREAM(raw.orders), and filter it in the query."),
			parser_errposition(rewrite->state, call->location));
	options = parse_options(rewrite, call, is_changes);
	table = makeRangeVarFromNameList(name->fields);
	table->location = name->location;
	if (is_changes)
		return make_stream(table, alias_of_changes(table, function->alias),
						   options.old_rows ? OLD_ROWS_MARKER : CHANGES_MARKER, NIL,
						   call->location);
	return make_stream(table, function->alias,
					   options.quarantines ? QUARANTINE_MARKER : STREAM_MARKER,
					   skip_changes_argument(options.skip_changes), call->location);
}

static Node *
rewrite_from_item(Rewrite *rewrite, Node *item)
{
	check_stack_depth();
	if (IsA(item, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) item;

		join->larg = rewrite_from_item(rewrite, join->larg);
		join->rarg = rewrite_from_item(rewrite, join->rarg);
	}
	else if (IsA(item, RangeFunction))
		return rewrite_call(rewrite, (RangeFunction *) item);
	else if (IsA(item, RangeVar) &&
			 list_member_int(rewrite->blanked, ((RangeVar *) item)->location))
	{
		RangeVar *table = (RangeVar *) item;

		rewrite->blanked = list_delete_int(rewrite->blanked, table->location);
		return make_stream(table, table->alias, STREAM_MARKER, skip_changes_argument(false),
						   table->location);
	}
	return item;
}

static bool
rewrite_streams(Node *node, Rewrite *rewrite)
{
	if (node == NULL)
		return false;
	if (IsA(node, SelectStmt))
	{
		List *items = ((SelectStmt *) node)->fromClause;

		for (int i = 0; i < list_length(items); i++)
			lfirst(list_nth_cell(items, i)) = rewrite_from_item(rewrite, list_nth(items, i));
	}
	return raw_expression_tree_walker(node, rewrite_streams, rewrite);
}

static const RangeTblEntry *
entry_of_side(const ParseState *state, const Node *side)
{
	return IsA(side, RangeTblRef) ?
			   rt_fetch(((const RangeTblRef *) side)->rtindex, state->p_rtable) :
			   NULL;
}

/* Is the item a stream of that table, which goes by the table's name and is within sight? */
static bool
is_stream_of(const ParseState *state, const ParseNamespaceItem *item, const RangeVar *name)
{
	const RangeTblEntry *table;
	const RangeTblEntry *marker;
	const JoinExpr *join;

	if (!item->p_rel_visible || item->p_rte->rtekind != RTE_JOIN ||
		(item->p_lateral_only && !(state->p_lateral_active && item->p_lateral_ok)) ||
		strcmp(item->p_names->aliasname, name->relname) != 0)
		return false;
	join = list_nth(state->p_joinexprs, item->p_rtindex - 1);
	table = entry_of_side(state, join->larg);
	marker = entry_of_side(state, join->rarg);
	return table != NULL && marker != NULL && strcmp(marker->eref->aliasname, MARKER_ALIAS) == 0 &&
		   table->rtekind == RTE_RELATION && table->relid == RangeVarGetRelid(name, NoLock, true);
}

static Node *
column_of_stream(ParseState *state, ParseNamespaceItem *item, int levels_up, const ColumnRef *ref)
{
	Node *column;

	if (IsA(llast(ref->fields), A_Star))
		return (Node *) makeWholeRowVar(item->p_rte, item->p_rtindex, levels_up, true);
	column = scanNSItemForColumn(state, item, levels_up, strVal(llast(ref->fields)), ref->location);
	if (column == NULL)
		errorMissingColumn(state, item->p_names->aliasname, strVal(llast(ref->fields)),
						   ref->location);
	return column;
}

/* The server takes schema.table.column only of a table, and to it a stream is a join. */
static Node *
resolve_qualified_column(ParseState *state, ColumnRef *ref, Node *found)
{
	const RangeVar *name;
	int levels_up = 0;

	if (found != NULL || list_length(ref->fields) != 3)
		return NULL;
	name = makeRangeVar(strVal(linitial(ref->fields)), strVal(lsecond(ref->fields)), -1);
	for (const ParseState *level = state; level; level = level->parentParseState, levels_up++)
	{
		foreach_ptr(ParseNamespaceItem, item, level->p_namespace)
		{
			if (is_stream_of(level, item, name))
				return column_of_stream(state, item, levels_up, ref);
		}
	}
	return NULL;
}

static void
set_hooks(ParseState *state, void *arg)
{
	state->p_pre_columnref_hook = order_resolve_marker;
	state->p_post_columnref_hook = resolve_qualified_column;
}

static void
refuse_unfit_query(ParseState *state, Query *query)
{
	List *names = NIL;

	if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a dataset's query cannot write"), errhint("Use a plain SELECT."));
	foreach_node(Query, level, query_levels(query))
	{
		if (level->rowMarks != NIL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a dataset's query cannot lock rows"),
					errhint("Remove FOR UPDATE or FOR SHARE."));
	}
	if (isQueryUsingTempRelation(query))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a dataset's query cannot read a temporary table or view"),
				errhint("Make it permanent."));
	foreach_node(TargetEntry, target, query_outputs(query))
	{
		if (strings_contain(names, target->resname))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" specified more than once", target->resname),
					errhint("Name each column with AS."),
					parser_errposition(state, exprLocation((Node *) target->expr)));
		names = lappend(names, target->resname);
	}
	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("a dataset's query must have at least one column"));
}

/*
 * Bind a query as the current role, under its search_path.  Errors point into the text.  previous
 * is the stored definition that it is to replace, or is NULL.
 */
Query *
syntax_analyze(const char *text, const Previous *previous)
{
	Rewrite rewrite = {make_parsestate(NULL), previous};
	char *sql = pstrdup(text);
	UserText user_text;
	List *statements;
	RawStmt *raw;
	Query *query;

	rewrite.state->p_sourcetext = sql;
	user_text_begin(&user_text, text, "");
	rewrite.blanked = blank_keywords(sql);
	statements = raw_parser(sql, RAW_PARSE_DEFAULT);
	raw = list_length(statements) == 1 ? linitial(statements) : NULL;
	if (raw == NULL || !IsA(raw->stmt, SelectStmt))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("a dataset's query must be one SELECT statement"));

	(void) rewrite_streams(raw->stmt, &rewrite);
	if (rewrite.blanked != NIL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("STREAM takes the name of a table"),
				parser_errposition(rewrite.state, linitial_int(rewrite.blanked)));
	order_mark_stars(raw->stmt);
	query = parse_analyze_withcb(raw, sql, set_hooks, NULL, NULL);
	refuse_unfit_query(rewrite.state, query);
	order_check_query(rewrite.state, query);
	foreach_ptr(SourceRoutine, source, sources_all())
	{
		if (source->end_analysis != NULL)
			source->end_analysis(query);
	}
	(void) stream_find(query, rewrite.state);
	user_text_end(&user_text);
	return (Query *) fieldnames_spell_out((Node *) query);
}
