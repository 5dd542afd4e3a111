/*
 * Noticing text that is read as the present date or time.
 *
 * The server reads 'now', 'today', 'tomorrow' and 'yesterday' by the clock, so whether a cast from
 * text gives a lasting result depends on the data.  While a watch is on, each query that is planned
 * passes such text through dlt_internal.note_clock_text(), which looks for those words.  That
 * function is restricted to the leader of a parallel query, where the finding is kept.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "util/clock_text.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/role.h"

static bool is_watching = false;
static bool has_found = false;
static planner_hook_type next_planner_hook = NULL;

PG_FUNCTION_INFO_V1(dlt_note_clock_text);

static bool
is_letter(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool
has_clock_word(const char *text, const char *end)
{
	static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};

	while (text < end)
	{
		const char *start = text;
		size_t length;

		while (text < end && is_letter(*text))
			text++;
		length = text++ - start;
		if (length <= 1)
			continue;
		for (size_t i = 0; i < lengthof(words); i++)
		{
			if (length == strlen(words[i]) && pg_strncasecmp(start, words[i], length) == 0)
				return true;
		}
	}
	return false;
}

/* Does valid JSON have a clock word under one of these keys?  Other fields may be prose. */
static bool
json_has_clock_word(const char *json, List *keys)
{
	bool is_wanted = false;

	while ((json = strchr(json, '"')) != NULL)
	{
		const char *start = ++json;

		while (*json != '"')
			json += *json == '\\' ? 2 : 1;
		if (json[1 + strspn(json + 1, " \t\r\n")] == ':')
			is_wanted = strings_contain(keys, pnstrdup(start, json - start));
		else if (is_wanted && has_clock_word(start, json))
			return true;
		json++;
	}
	return false;
}

/* Returns its first argument.  The second has the keys to look under, if that is JSON. */
Datum
dlt_note_clock_text(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	Datum value = PG_GETARG_DATUM(0);
	const char *string;
	Oid output;
	bool is_varlena;

	if (type == TEXTOID || type == VARCHAROID)
	{
		const text *plain = DatumGetTextPP(value);

		string = VARDATA_ANY(plain);
		has_found |= has_clock_word(string, string + VARSIZE_ANY_EXHDR(plain));
		PG_RETURN_TEXT_P(plain);
	}
	getTypeOutputInfo(type, &output, &is_varlena);
	string = OidOutputFunctionCall(output, value);
	if (has_clock_word(string, string + strlen(string)))
	{
		List *keys = strings_from_array(PG_GETARG_DATUM(1));

		has_found |= keys == NIL || (type != JSONOID && type != JSONBOID) ||
					 json_has_clock_word(string, keys);
	}
	PG_RETURN_DATUM(value);
}

/* Is a date or a time part of the type?  This adds the names of the fields that have one. */
static bool
holds_time(Oid type, List **fields)
{
	bool is_held = false;
	TupleDesc desc;

	check_stack_depth();
	type = getBaseType(type);
	if (OidIsValid(get_element_type(type)))
		return holds_time(get_element_type(type), fields);
	if (type_is_multirange(type))
		return holds_time(get_multirange_range(type), fields);
	if (type_is_range(type))
		return holds_time(get_range_subtype(type), fields);
	if (get_typtype(type) != TYPTYPE_COMPOSITE)
		return type == DATEOID || type == TIMEOID || type == TIMETZOID || type == TIMESTAMPOID ||
			   type == TIMESTAMPTZOID;
	desc = lookup_rowtype_tupdesc_copy(type, -1);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(desc, i);

		if (field->attisdropped || !holds_time(field->atttypid, fields))
			continue;
		*fields = lappend(*fields, NameStr(field->attname));
		is_held = true;
	}
	return is_held;
}

static Expr *
call_note(Node *value, List *keys)
{
	Const *array =
		makeConst(TEXTARRAYOID, -1, InvalidOid, -1, strings_to_array(keys), false, false);

	return (Expr *) makeFuncExpr(internal_function("note_clock_text"), exprType(value),
								 list_make2(value, array), exprCollation(value), InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/* The cell of the argument that a call such as jsonb_to_record() makes rows of; or NULL. */
static ListCell *
json_argument(Node *node)
{
	if (!IsA(node, FuncExpr))
		return NULL;
	switch (((FuncExpr *) node)->funcid)
	{
		case F_JSON_TO_RECORD:
		case F_JSON_TO_RECORDSET:
		case F_JSONB_TO_RECORD:
		case F_JSONB_TO_RECORDSET:
			return list_head(((FuncExpr *) node)->args);
		case F_JSON_POPULATE_RECORD:
		case F_JSON_POPULATE_RECORDSET:
		case F_JSONB_POPULATE_RECORD:
		case F_JSONB_POPULATE_RECORDSET:
			return list_second_cell(((FuncExpr *) node)->args);
		default:
			return NULL;
	}
}

/* Given the columns of a function in FROM, list those that hold a time, and their fields. */
static List *
time_columns(const RangeTblFunction *function)
{
	List *keys = NIL;

	foreach_oid(type, function->funccoltypes)
	{
		if (holds_time(type, &keys))
			keys = lappend(keys,
						   strVal(list_nth(function->funccolnames, foreach_current_index(type))));
	}
	return keys;
}

static bool
any_holds_time(List *types)
{
	List *fields = NIL;

	foreach_oid(type, types)
	{
		if (holds_time(type, &fields))
			return true;
	}
	return false;
}

#if PG_VERSION_NUM >= 170000
/* The key that a constant JSON path ends with; NULL if it ends otherwise. */
static char *
last_key(Node *path)
{
	char *text;
	char *start;

	if (!IsA(path, Const) || ((Const *) path)->constisnull)
		return NULL;
	text = OidOutputFunctionCall(F_JSONPATH_OUT, ((Const *) path)->constvalue);
	if (text[strlen(text) - 1] != '"' || strchr(text, '\\') != NULL)
		return NULL;
	text[strlen(text) - 1] = '\0';
	start = strrchr(text, '"');
	return start > text && start[-1] == '.' ? start + 1 : NULL;
}

/* For JSON_VALUE(), JSON_QUERY(), and the columns of JSON_TABLE(). */
static void
instrument_json_path(JsonExpr *call)
{
	List *fields = NIL;
	char *key;

	if (call->op == JSON_TABLE_OP || !holds_time(exprType((Node *) call), &fields))
		return;
	key = last_key(call->path_spec);
	call->formatted_expr =
		(Node *) call_note(call->formatted_expr, key ? lappend(fields, key) : NIL);
}
#endif

/*
 * Wrap in note_clock_text() each input that is read as a date or a time.  This changes the tree in
 * place, as the planner does.
 */
static bool
instrument(Node *node, void *arg)
{
	List *keys = NIL;
	ListCell *json;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, instrument, arg, 0);
	(void) expression_tree_walker(node, instrument, arg);
	if (IsA(node, CoerceViaIO) && holds_time(exprType(node), &keys))
		((CoerceViaIO *) node)->arg = call_note((Node *) ((CoerceViaIO *) node)->arg, NIL);
	else if (IsA(node, RangeTblFunction) &&
			 (json = json_argument(((RangeTblFunction *) node)->funcexpr)) != NULL &&
			 (keys = time_columns((RangeTblFunction *) node)) != NIL)
		lfirst(json) = call_note(lfirst(json), keys);
	else if ((json = json_argument(node)) != NULL && holds_time(exprType(node), &keys))
		lfirst(json) = call_note(lfirst(json), keys);
	else if (IsA(node, TableFunc) && exprType(((TableFunc *) node)->docexpr) == XMLOID &&
			 any_holds_time(((TableFunc *) node)->coltypes))
		((TableFunc *) node)->docexpr = (Node *) call_note(((TableFunc *) node)->docexpr, NIL);
#if PG_VERSION_NUM >= 170000
	else if (IsA(node, JsonExpr))
		instrument_json_path((JsonExpr *) node);
#endif
	return false;
}

/* Instrument a copy of an expression that is run without the planner, if a watch is on. */
Expr *
clock_text_instrument(Expr *expression)
{
	if (!is_watching)
		return expression;
	expression = copyObjectImpl(expression);
	(void) instrument((Node *) expression, NULL);
	return expression;
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	if (is_watching)
		(void) instrument((Node *) query, NULL);
	if (next_planner_hook != NULL)
		return next_planner_hook(query, text, options, parameters);
	return standard_planner(query, text, options, parameters);
}

/* For a parallel worker's leader: the worker's own watch has found such text. */
void
clock_text_note_found(void)
{
	has_found = true;
}

/* Do some work, and return whether it read such text.  Plans that it caches stay instrumented. */
bool
clock_text_watch(void (*work)(void *), void *arg)
{
	static bool is_hooked = false;

	Assert(!is_watching);
	if (!is_hooked)
	{
		next_planner_hook = planner_hook;
		planner_hook = plan_query;
		is_hooked = true;
	}
	is_watching = true;
	has_found = false;
	PG_TRY();
	{
		work(arg);
	}
	PG_FINALLY();
	{
		is_watching = false;
	}
	PG_END_TRY();
	return has_found;
}
