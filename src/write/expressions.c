/*
 * Expressions over one row: conditions, sequences and casts.
 *
 * They are stored like any definition, as a query.  That query reads a row of typed nulls rather
 * than the dataset's table, so it binds functions and types but does not hinder DROP TABLE, and
 * can stand for rows that no table holds.  Columns are matched by name each time it is used.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_target.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "util/compat.h"
#include "util/desc.h"
#include "util/errors.h"
#include "util/relation.h"
#include "util/row.h"
#include "util/walk.h"
#include "write/expressions.h"

#define PREFIX "SELECT "

typedef struct Binding
{
	List *names; /* of the columns that the Vars stand for */
	TupleDesc row;
	Oid defaults_from;
} Binding;

/* Add a subquery to the range table, with a typed null for each listed column (counted from 0). */
static ParseNamespaceItem *
add_null_row(ParseState *state, TupleDesc row, List *columns, const char *alias)
{
	Query *nulls = makeNode(Query);

	nulls->commandType = CMD_SELECT;
	nulls->canSetTag = true;
	nulls->jointree = makeFromExpr(NIL, NULL);
	foreach_int(index, columns)
	{
		Form_pg_attribute column = TupleDescAttr(row, index);
		Const *null = makeNullConst(column->attisdropped ? INT4OID : column->atttypid,
									column->atttypmod, column->attcollation);

		nulls->targetList = lappend(nulls->targetList,
									makeTargetEntry((Expr *) null, foreach_current_index(index) + 1,
													pstrdup(NameStr(column->attname)), false));
	}
	return addRangeTableEntryForSubquery(state, nulls, makeAlias(alias, NIL), false, true);
}

/* Parse PREFIX and the user's text, and return its ResTargets.  Any other clause is refused. */
static List *
parse_raw(ParseState *state, bool is_condition)
{
	const char *sql = state->p_sourcetext;
	List *statements = raw_parser(sql, RAW_PARSE_DEFAULT);
	SelectStmt *select = (SelectStmt *) linitial_node(RawStmt, statements)->stmt;
	SelectStmt *bare = makeNode(SelectStmt);

	bare->targetList = select->targetList;
	if (list_length(statements) != 1 || select->targetList == NIL || !equal(select, bare))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("\"%s\" is not an expression", sql + strlen(PREFIX)));
	if (is_condition && list_length(select->targetList) > 1)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("a condition must be one expression"),
				errhint("Join conditions with AND."),
				parser_errposition(state, lsecond_node(ResTarget, select->targetList)->location));
	foreach_node(ResTarget, target, select->targetList)
	{
		if (target->name != NULL)
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("syntax error at or near \"%s\"", target->name),
					parser_errposition(state, target->location));
	}
	return select->targetList;
}

/* Analyze one expression, which may read nothing but single columns of its row. */
static Node *
analyze(ParseState *state, const ResTarget *raw, bool is_condition)
{
	Node *expr = transformExpr(state, raw->val, EXPR_KIND_OTHER);

	if (state->p_hasSubLinks || state->p_hasAggs || state->p_hasWindowFuncs ||
		expression_returns_set(expr))
		ereport(ERROR,
				errcode(state->p_hasAggs ? ERRCODE_GROUPING_ERROR : ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use %s in an expression over one row",
					   state->p_hasSubLinks	   ? "a subquery" :
					   state->p_hasAggs		   ? "an aggregate" :
					   state->p_hasWindowFuncs ? "a window function" :
												 "a set-returning function"),
				errhint("Compute it as a column in the dataset's query."),
				parser_errposition(state, raw->location));
	foreach_node(Var, var, pull_var_clause(expr, 0))
	{
		if (var->varattno == 0)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot refer to the whole row"), errhint("Name its columns."),
					parser_errposition(state, var->location));
	}
	if (is_condition)
		expr = coerce_to_boolean(state, expr, "a condition");
	else if (exprType(expr) == UNKNOWNOID)
		expr = coerce_to_specific_type(state, expr, TEXTOID, "an expression");
	assign_expr_collations(state, expr);
	return expr;
}

/* Parse and analyze a list of expressions.  Without a row, only the syntax is checked. */
static List *
parse(const char *text, TupleDesc row, const char *alias, bool is_condition)
{
	ParseState *state = make_parsestate(NULL);
	List *exprs = NIL;
	UserText user_text;
	List *raw;

	state->p_sourcetext = psprintf(PREFIX "%s", text);
	user_text_begin(&user_text, text, PREFIX);
	raw = parse_raw(state, is_condition);
	if (row != NULL)
	{
		addNSItemToQuery(state, add_null_row(state, row, row_first_columns(row->natts), alias),
						 false, true, true);
		foreach_node(ResTarget, target, raw)
			exprs = lappend(exprs, analyze(state, target, is_condition));
	}
	user_text_end(&user_text);
	free_parsestate(state);
	return exprs;
}

/* Parse expressions that are separated by commas.  They may refer to the row by the alias. */
List *
expressions_parse(const char *text, TupleDesc row, const char *alias)
{
	return parse(text, row, alias, false);
}

/* Parse one boolean expression.  With no row, this checks the syntax and returns NULL. */
Node *
expressions_parse_condition(const char *text, TupleDesc row, const char *alias)
{
	List *exprs = parse(text, row, alias, true);

	return exprs == NIL ? NULL : linitial(exprs);
}

/* A query for the ctids of a table's rows that meet a condition, which may have subqueries. */
Query *
expressions_parse_search(const char *text, Oid relid)
{
	ParseState *state = make_parsestate(NULL);
	char *sql = psprintf("SELECT ctid, tableoid FROM %s", relation_name(relid));
	RawStmt *raw = linitial(raw_parser(sql, RAW_PARSE_DEFAULT));
	UserText user_text;
	Query *query;

	state->p_sourcetext = psprintf(PREFIX "%s", text);
	user_text_begin(&user_text, text, PREFIX);
	castNode(SelectStmt, raw->stmt)->whereClause =
		linitial_node(ResTarget, parse_raw(state, true))->val;
	query = parse_analyze_fixedparams(raw, state->p_sourcetext, NULL, 0, NULL);
	user_text_end(&user_text);
	return query;
}

/*
 * A query for one expression, which may have subqueries.  It selects from the source only if the
 * expression reads its columns or aggregates them.
 */
Query *
expressions_parse_over(const char *text, const Query *source, const char *alias)
{
	ParseState *state = make_parsestate(NULL);
	Query *query = makeNode(Query);
	UserText user_text;

	state->p_sourcetext = psprintf(PREFIX "%s", text);
	user_text_begin(&user_text, text, PREFIX);
	addNSItemToQuery(state,
					 addRangeTableEntryForSubquery(state, copyObjectImpl(source),
												   makeAlias(alias, NIL), false, true),
					 true, true, true);
	query->targetList =
		transformTargetList(state, parse_raw(state, false), EXPR_KIND_SELECT_TARGET);
	if (list_length(query->targetList) != 1 || state->p_hasWindowFuncs || state->p_hasTargetSRFs)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("\"%s\" is not a single value", text));
	resolveTargetListUnknowns(state, query->targetList);
	linitial_node(TargetEntry, query->targetList)->resname = "term_1";

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->hasAggs = state->p_hasAggs;
	query->hasSubLinks = state->p_hasSubLinks;
	if (query->hasAggs || contain_vars_of_level((Node *) query->targetList, 0))
		query->rtable = state->p_rtable;
	query->jointree = makeFromExpr(query->rtable != NIL ? state->p_joinlist : NIL, NULL);
	assign_query_collations(state, query);
	if (query->hasAggs)
		parseCheckAggregates(state, query);
	if (isQueryUsingTempRelation(query))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a definition cannot read a temporary table or view"),
				errhint("Make it permanent."));
	user_text_end(&user_text);
	return query;
}

/* Wrap expressions in the query that is stored.  It mentions only the columns that they use. */
Query *
expressions_to_query(List *exprs, TupleDesc row)
{
	ParseState *state = make_parsestate(NULL);
	Query *query = makeNode(Query);
	List *used = NIL;

	exprs = copyObject(exprs);

	/* Renumber the columns in order of first use. varattnosyn keeps the old number meanwhile. */
	foreach_node(Var, var, pull_var_clause((Node *) exprs, 0))
	{
		int position = 0;

		used = list_append_unique_int(used, var->varattnosyn - 1);
		while (list_nth_int(used, position) != var->varattnosyn - 1)
			position++;
		var->varattno = position + 1;
	}
	foreach_node(Var, var, pull_var_clause((Node *) exprs, 0))
		var->varattnosyn = var->varattno;

	addNSItemToQuery(state, add_null_row(state, row, used, "input"), true, true, true);
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = state->p_rtable;
	query->jointree = makeFromExpr(state->p_joinlist, NULL);
	foreach_ptr(Expr, expr, exprs)
	{
		int number = foreach_current_index(expr) + 1;

		query->targetList = lappend(
			query->targetList, makeTargetEntry(expr, number, psprintf("term_%d", number), false));
	}
	return query;
}

/* Return the names of the columns that stored expressions read. */
List *
expressions_columns(const Query *query)
{
	List *names = NIL;

	foreach_node(String, name, llast_node(RangeTblEntry, query->rtable)->eref->colnames)
		names = lappend(names, strVal(name));
	return names;
}

static Node *
assign(Node *value, const char *name, Oid type, int32 typmod)
{
	Node *cast = coerce_to_target_type(NULL, value, exprType(value), type, typmod,
									   COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);

	if (cast == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" is of type %s but the query gives %s", name,
					   format_type_be(type), format_type_be(exprType(value))),
				errhint("Cast it in the query."));
	if (cast != value)
		assign_expr_collations(NULL, cast);
	return cast;
}

/* Cast a value as INSERT would, to store it in the column. */
Node *
expression_assign(Node *value, Form_pg_attribute column)
{
	return assign(value, NameStr(column->attname), column->atttypid, column->atttypmod);
}

/* Return an expression for a jsonb object that has these values under these names. */
Node *
expression_to_jsonb(List *values, List *names)
{
	RowExpr *row = makeNode(RowExpr);

	row->row_typeid = RECORDOID;
	row->args = values;
	foreach_ptr(char, name, names)
		row->colnames = lappend(row->colnames, makeString(name));
	return (Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, list_make1(row), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Node *bind_vars(Node *node, Binding *binding);

/*
 * Return an expression of the given type for the named column: the row's column if it has one, else
 * the table's default or generation expression, else null.
 */
static Node *
column_value(const char *name, Oid type, int32 typmod, const Binding *binding)
{
	int index = column_index(binding->row, name);
	Node *value = index >= 0 ? (Node *) column_var(binding->row, index) : NULL;

	if (value == NULL && OidIsValid(binding->defaults_from))
	{
		Relation table = table_open(binding->defaults_from, AccessShareLock);
		TupleDesc desc = RelationGetDescr(table);
		Binding own = {NIL, binding->row, binding->defaults_from};

		for (int i = 0; i < desc->natts; i++)
			own.names = lappend(own.names, NameStr(TupleDescAttr(desc, i)->attname));
		index = column_index(desc, name);
		if (index >= 0)
			value = bind_vars(build_column_default(table, index + 1), &own);
		table_close(table, NoLock);
	}
	return assign(value ? value : (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid), name, type,
				  typmod);
}

static Node *
bind_vars(Node *node, Binding *binding)
{
	Var *var = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, bind_vars, binding);
	if (var->varattno <= 0 || binding->names == NIL)
		return (Node *) makeNullConst(var->vartype, -1, InvalidOid);
	return column_value(list_nth(binding->names, var->varattno - 1), var->vartype, -1, binding);
}

/*
 * Bind stored expressions to this row's columns, by name.  A column that the row lacks gets its
 * default in the table defaults_from, which may be InvalidOid.
 */
List *
expressions_bind(const Query *query, TupleDesc row, Oid defaults_from)
{
	Binding binding = {expressions_columns(query), row, defaults_from};
	List *exprs = NIL;

	foreach_node(TargetEntry, target, query->targetList)
		exprs = lappend(exprs, bind_vars((Node *) target->expr, &binding));
	return exprs;
}

/* Return an expression for each column of to, which takes the column of that name in from. */
List *
expressions_assign_by_name(TupleDesc from, TupleDesc to, Oid defaults_from)
{
	Binding binding = {NIL, from, defaults_from};
	List *exprs = NIL;

	for (int i = 0; i < to->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(to, i);

		exprs = lappend(exprs, column_value(NameStr(column->attname), column->atttypid,
											column->atttypmod, &binding));
	}
	return exprs;
}

Projection *
projection_create(List *exprs, TupleDesc result)
{
	Projection *projection = palloc(sizeof(Projection));
	List *targets = NIL;

	foreach_ptr(Expr, expr, exprs)
		targets = lappend(targets, makeTargetEntry(expression_planner(expr),
												   foreach_current_index(expr) + 1, NULL, false));
	projection->is_copy = list_length(targets) == result->natts && targets_copy_row(targets);
	projection->context = CreateStandaloneExprContext();
	projection->info = ExecBuildProjectionInfo(
		targets, projection->context, MakeSingleTupleTableSlot(result, &TTSOpsVirtual), NULL, NULL);
	return projection;
}

/* Project a row.  The result lasts as long as the row does, and until the next call. */
TupleTableSlot *
projection_apply(Projection *projection, TupleTableSlot *row)
{
	TupleTableSlot *result = projection->info->pi_state.resultslot;

	if (projection->is_copy)
	{
		row_store(result, row, result->tts_tupleDescriptor->natts);
		return result;
	}
	ResetExprContext(projection->context);
	projection->context->ecxt_scantuple = row;
	return ExecProject(projection->info);
}
