/*
 * The SQL of steps.
 *
 * Expressions are deparsed by the server, under the search_path that they will be parsed under.
 * What we write by hand is qualified.  Within a step, the columns of all operands are called a1, a2
 * and so on, and the weights of operand n wn, so the user's own names appear only where a table is
 * read.  The SQL for present rows has no WITH, which would keep the server from merging it into the
 * joins that read it.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/plannodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "ivm/step/sql.h"
#include "util/compat.h"
#include "util/deparse.h"
#include "util/desc.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

/* Names made of a letter and each of count numbers, from first + 1 on. */
List *
sql_names(char letter, int first, int count)
{
	List *names = NIL;

	for (int i = 0; i < count; i++)
		names = lappend(names, psprintf("%c%d", letter, first + i + 1));
	return names;
}

/* The names that these columns of a step's operands have in its SQL. */
List *
sql_var_names(List *vars)
{
	List *names = NIL;

	foreach_node(Var, var, vars)
		names = lappend(names, psprintf("a%d", var->varattno));
	return names;
}

char *
sql_alias(const char *name, List *columns)
{
	return columns == NIL ? pstrdup(name) : psprintf("%s(%s)", name, sql_select_list(columns));
}

char *
sql_select_list(List *columns)
{
	return strings_join(columns, ", ");
}

/* Make a context in which the operands' columns are a1, a2 and so on, of a relation called i. */
static List *
deparse_context(int width)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	PlannedStmt *statement = makeNode(PlannedStmt);
	List *names = NIL;

	foreach_ptr(char, name, sql_names('a', 0, width))
		names = lappend(names, makeString(name));
	rte->rtekind = RTE_VALUES;
	rte->eref = makeAlias("i", names);
	statement->rtable = list_make1(rte);
	return deparse_context_for_plan_tree(statement, list_make1("i"));
}

static List *
deparse_each(List *expressions, List *context)
{
	List *parts = NIL;

	foreach_ptr(Node, expression, expressions)
	{
		/* Deparsing scribbles on subqueries. */
		char *sql = expression_to_sql(copyObject(expression), context, true);

		/* A domain may refuse a null that is cast to it, but not one that pads a row. */
		if (IsA(expression, Const) && ((Const *) expression)->constisnull &&
			get_typtype(exprType(expression)) == TYPTYPE_DOMAIN)
			sql = psprintf("SELECT %s WHERE false", sql);
		parts = lappend(parts, psprintf("(%s)", sql));
	}
	return parts;
}

static bool
are_all_columns(List *expressions)
{
	foreach_ptr(Node, expression, expressions)
	{
		if (!IsA(expression, Var))
			return false;
	}
	return true;
}

/* As deparse_each(), for a step's operands.  Plain columns need no context. */
static List *
deparse_targets(List *targets, List *context)
{
	List *parts = NIL;

	foreach_ptr(Node, target, targets)
	{
		if (IsA(target, Var))
			parts = lappend(parts, psprintf("(a%d)", ((Var *) target)->varattno));
		else
			parts = list_concat(parts, deparse_each(list_make1(target), context));
	}
	return parts;
}

/* Deparse a bound expression, over operands that have this many columns in all. */
char *
sql_expression(Node *expression, int width)
{
	return linitial(deparse_targets(list_make1(expression),
									IsA(expression, Var) ? NIL : deparse_context(width)));
}

/* Write a sort key as in ORDER BY.  For a default order, that also suits CREATE INDEX. */
char *
sql_sort_key(const SortKey *key, const char *value)
{
	TypeCacheEntry *type =
		lookup_type_cache(exprType(key->value), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	const char *nulls = key->clause->nulls_first ? "FIRST" : "LAST";
	Oid sortop = key->clause->sortop;
	Form_pg_operator form;

	if (sortop == type->lt_opr || sortop == type->gt_opr)
		return psprintf("%s %s NULLS %s", value, sortop == type->lt_opr ? "ASC" : "DESC", nulls);
	form = (Form_pg_operator) GETSTRUCT(SearchSysCacheCopy1(OPEROID, ObjectIdGetDatum(sortop)));
	return psprintf("%s USING OPERATOR(%s.%s) NULLS %s", value,
					quote_identifier(get_namespace_name(form->oprnamespace)),
					NameStr(form->oprname), nulls);
}

/* Write an ORDER BY clause, with a leading space; or nothing if there are no keys. */
char *
sql_order_by(List *order, int width)
{
	List *keys = NIL;

	foreach_ptr(SortKey, key, order)
		keys = lappend(keys, sql_sort_key(key, sql_expression(key->value, width)));
	return keys == NIL ? "" : psprintf(" ORDER BY %s", sql_select_list(keys));
}

/* The name that queries know one of a step's tuplestores by. */
char *
sql_rows_name(const char *kind, const Step *step)
{
	return psprintf("dlt_%s_%d", kind, step->number);
}

/* Write a column of a table that is called t.  Number 0 is the whole row. */
static char *
numbered_column(Oid relid, int number)
{
	if (number == 0)
		return psprintf("t.*::%s", format_type_be_qualified(get_rel_type_id(relid)));
	return psprintf("t.%s", quote_identifier(get_attname(relid, (AttrNumber) number, false)));
}

static List *
numbered_columns(Oid relid, List *numbers)
{
	List *columns = NIL;

	foreach_int(number, numbers)
		columns = lappend(columns, numbered_column(relid, number));
	return columns;
}

/* Write a query for some columns of a table, by number.  Number 0 is the whole row. */
char *
sql_for_table(Oid relid, List *columns, bool only)
{
	return psprintf("SELECT %s FROM %s%s t", sql_select_list(numbered_columns(relid, columns)),
					only ? "ONLY " : "", relation_name(relid));
}

static char *
rows_sql(const Step *input, InputForm form)
{
	switch (form)
	{
		case INPUT_NEW:
			return psprintf("(%s)", sql_for_step(input));
		case INPUT_DELTA:
			return sql_rows_name("delta", input);
		case INPUT_UNDO:
			return psprintf(
				"(SELECT %s FROM %s)",
				sql_select_list(lappend(column_names(input->desc), "OPERATOR(pg_catalog.-) w")),
				rows_sql(input, INPUT_DELTA));
		case INPUT_BEFORE:
			break;
	}
	return psprintf("(SELECT * FROM %s u(%s) WHERE w OPERATOR(pg_catalog.>) 0)",
					rows_sql(input, INPUT_UNDO),
					sql_select_list(lappend(column_names(input->desc), "w")));
}

List *
sql_operand_columns(const Step *step, int operand)
{
	const Step *input = list_nth(step_operands(step), operand);

	return sql_names('a', step_operand_offset(step, operand), input->desc->natts);
}

/* Write an operand as an item of FROM.  The first is called i, and the others i1, i2 and so on. */
char *
sql_operand(const Step *step, int operand, InputForm form)
{
	List *columns = sql_operand_columns(step, operand);

	if (form != INPUT_NEW)
		columns = lappend(columns, psprintf("w%d", operand));
	return psprintf("%s %s", rows_sql(list_nth(step_operands(step), operand), form),
					sql_alias(operand == 0 ? "i" : psprintf("i%d", operand), columns));
}

/*
 * Write one join term of a SELECT step: the step over its inputs in these forms, with the product
 * of their weights as a last column.  If forms is NULL, write the step's present rows instead.  The
 * further condition may be NULL.
 */
char *
sql_for_join_term(const Step *step, const InputForm *forms, const char *condition)
{
	List *items = NIL;
	List *weights = NIL;

	for (int i = 0; i < list_length(step->inputs); i++)
	{
		items = lappend(items, sql_operand(step, i, forms ? forms[i] : INPUT_NEW));
		if (forms != NULL && forms[i] != INPUT_NEW)
			weights = lappend(weights, psprintf("w%d", i));
	}
	return psprintf("SELECT %s%s%s%s%s WHERE %s%s%s", step->targets_sql,
					step->targets != NIL && weights != NIL ? ", " : "",
					strings_join(weights, " OPERATOR(pg_catalog.*) "), items != NIL ? " FROM " : "",
					sql_select_list(items), step->quals_sql, condition ? " AND " : "",
					condition ? condition : "");
}

static char *
match_sql(const Step *step)
{
	List *columns = sql_operand_columns(step, 0);
	char *exists = psprintf("EXISTS (SELECT FROM %s WHERE %s)", sql_operand(step, 1, INPUT_NEW),
							step->quals_sql);

	if (step->mode == FLAG_MATCHED)
		columns = lappend(columns, exists);
	return psprintf("SELECT %s FROM %s WHERE %s%s", sql_select_list(columns),
					sql_operand(step, 0, INPUT_NEW), step->mode == KEEP_UNMATCHED ? "NOT " : "",
					step->mode == FLAG_MATCHED ? "true" : exists);
}

/* An EXPAND step over its input in this form. */
char *
sql_for_expansion(const Step *step, InputForm form)
{
	List *columns = NIL;

	foreach_ptr(char, column, sql_operand_columns(step, 0))
		columns = lappend(columns, psprintf("i.%s", column));
	return psprintf("SELECT %s%s FROM %s %s JOIN LATERAL %s x ON true",
					sql_select_list(lappend(columns, "x.*")), form != INPUT_NEW ? ", i.w0" : "",
					sql_operand(step, 0, form), step->join_type == JOIN_LEFT ? "LEFT" : "INNER",
					step->body_sql);
}

/*
 * Deparse a query that has outer references, in parentheses.  The server can do that only for a
 * sublink.
 */
static char *
lateral_sql(Query *query, List *context)
{
	SubLink link = {.xpr.type = T_SubLink,
					.subLinkType = EXPR_SUBLINK,
					.subselect = (Node *) query};

	return expression_to_sql((Node *) &link, context, true);
}

/* Deparse the step's own expressions, which the other functions here put into their SQL. */
void
sql_write_step(Step *step)
{
	bool is_table = step->kind == STEP_TABLE;
	List *context = NIL;

	/* Making a context takes time by the square of the columns. */
	if (is_table && step->quals != NIL)
		context = deparse_context_for("t", step->relid);
	else if (!is_table &&
			 (step->quals || step->lateral || step->sublinks || !are_all_columns(step->targets)))
		context = deparse_context(step_width(step));

	step->quals_sql =
		step->quals != NIL ? strings_join(deparse_each(step->quals, context), " AND ") : "true";
	step->targets_sql = is_table ? "" : sql_select_list(deparse_targets(step->targets, context));
	if (step->lateral != NULL)
		step->body_sql = lateral_sql(step->lateral, context);
	else if (step->sublinks != NIL)
		step->body_sql =
			psprintf("(SELECT %s%s)", sql_select_list(deparse_each(step->sublinks, context)),
					 step->kind == STEP_PARTITION_RECOMPUTE ? " OFFSET 0" : "");
}

/*
 * Write a query for the step's present rows.
 *
 * It spells out all steps down to the tables and states.  That can be long, and few refreshes need
 * it, so it is put together at each call.
 */
char *
sql_for_step(const Step *step)
{
	List *branches = NIL;

	check_stack_depth();
	if (step->fixed_sql != NULL)
		return step->fixed_sql;
	if (step->state != NULL)
		return psprintf("SELECT %s FROM %s.%s", names_join(column_names(step->desc)),
						INTERNAL_SCHEMA, step->state);
	switch (step->kind)
	{
		case STEP_TABLE:
			return psprintf("%s%s%s", sql_for_table(step->relid, step->columns, step->is_only),
							step->quals != NIL ? " WHERE " : "",
							step->quals != NIL ? step->quals_sql : "");
		case STEP_SELECT:
			return sql_for_join_term(step, NULL, NULL);
		case STEP_EXPAND:
			return sql_for_expansion(step, INPUT_NEW);
		case STEP_MATCH:
			return match_sql(step);
		case STEP_OUTER_JOIN:
			return psprintf("SELECT * FROM %s %s JOIN %s ON %s", sql_operand(step, 0, INPUT_NEW),
							step->join_type == JOIN_FULL ? "FULL" : "LEFT",
							sql_operand(step, 1, INPUT_NEW), step->quals_sql);
		case STEP_UNION:
			foreach_ptr(Step, input, step->inputs)
				branches = lappend(branches, rows_sql(input, INPUT_NEW));
			return strings_join(branches, " UNION ALL ");
		default:
			return NULL;
	}
}
