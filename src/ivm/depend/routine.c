/*
 * What a user's function runs.
 *
 * The server records nothing of what a body calls if that is given as a string, and the string may
 * be in any language.  But short of dynamic SQL it can only use what it spells out, so every word
 * of it is taken for a name, in any schema that is on the path or is itself such a word.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ivm/depend/routine.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/relation.h"
#include "util/role.h"

typedef struct TableSearch
{
	List *seen; /* functions */
	Oid table;	/* InvalidOid if dynamic SQL was found instead */
} TableSearch;

static int
word_length(const char *text)
{
	int length = 0;

	while (isalnum((unsigned char) text[length]) || text[length] == '_' ||
		   IS_HIGHBIT_SET(text[length]))
		length++;
	return length;
}

static char *
exact_name(const char *text, int length)
{
	char *name = pnstrdup(text, length);

	truncate_identifier(name, length, false);
	return name;
}

/* Each word, as it is written and as SQL would fold it. */
static List *
split_words(const char *text)
{
	List *words = NIL;

	while (*text != '\0')
	{
		int length = word_length(text);

		if (length > 0)
		{
			words = strings_add(words, exact_name(text, length));
			words = strings_add(words, downcase_truncate_identifier(text, length, false));
		}
		text += Max(length, 1);
	}
	return words;
}

static const char *
skip_past(const char *text, const char *end)
{
	const char *found = strstr(text, end);

	return found != NULL ? found + strlen(end) : text + strlen(text);
}

/* Names as SQL reads them, and each other character as a token of its own. */
static List *
split_tokens(const char *text)
{
	List *tokens = NIL;

	while (*text != '\0')
	{
		int length = word_length(text);

		if (strncmp(text, "--", 2) == 0)
			text = skip_past(text, "\n");
		else if (strncmp(text, "/*", 2) == 0)
			text = skip_past(text, "*/");
		else if (*text == '\'')
		{
			tokens = lappend(tokens, "'");
			text = skip_past(text + 1, "'");
		}
		else if (*text == '"')
		{
			tokens = lappend(tokens, exact_name(text + 1, (int) strcspn(text + 1, "\"")));
			text = skip_past(text + 1, "\"");
		}
		else if (isspace((unsigned char) *text))
			text++;
		else
		{
			while (length > 0 && text[length] == '$')
				length += 1 + word_length(text + length + 1);
			length = Max(length, 1);
			tokens = lappend(tokens, downcase_truncate_identifier(text, length, false));
			text += length;
		}
	}
	return tokens;
}

/* Is it a user's function in a language other than C?  Only those have a body to look into. */
bool
routine_is_interpreted(Oid function)
{
	HeapTuple tuple;
	Oid language;

	if (function < FirstNormalObjectId)
		return false;
	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	if (tuple == NULL)
		return false;
	language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
	heap_freetuple(tuple);
	return language != INTERNALlanguageId && language != ClanguageId;
}

/* List the schemas that the words name, and those that the function's SET clauses do. */
static List *
schemas_named(HeapTuple function, List *words)
{
	bool is_null;
	Datum settings = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proconfig, &is_null);
	List *schemas = NIL;

	if (!is_null)
		words = list_concat(split_tokens(strings_join(strings_from_array(settings), " ")), words);
	foreach_ptr(char, word, words)
	{
		Oid schema = get_namespace_oid(word, true);

		if (OidIsValid(schema) && schema_is_lasting(schema))
			schemas = list_append_unique_oid(schemas, schema);
	}
	return schemas;
}

/* List the schemas of the search path, where a body finds what it does not qualify. */
List *
schemas_on_path(void)
{
	List *schemas = NIL;

	foreach_oid(schema, fetch_search_path(true))
	{
		if (schema_is_lasting(schema))
			schemas = lappend_oid(schemas, schema);
	}
	return schemas;
}

/* PL/pgSQL and PL/Python say "execute"; PL/Perl and PL/Tcl have spi_exec and its kind. */
static bool
starts_dynamic_sql(const char *word)
{
	return strcmp(word, "execute") == 0 || strncmp(word, "spi_", 4) == 0;
}

/* Return a function's body, or NULL unless the function is interpreted. */
Body *
routine_body(Oid function)
{
	HeapTuple tuple;
	Body *body;
	Datum value;
	bool is_null;

	if (!routine_is_interpreted(function))
		return NULL;
	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	if (tuple == NULL)
		return NULL;
	body = palloc0(sizeof(Body));
	value = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &is_null);
	if (!is_null)
	{
		body->tree = stringToNode(TextDatumGetCString(value));
		return body;
	}
	value = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &is_null);
	body->text = TextDatumGetCString(value);
	body->tokens = split_tokens(body->text);
	body->words = split_words(body->text);
	foreach_ptr(char, token, body->tokens)
		body->words = strings_add(body->words, token);
	body->schemas = schemas_named(tuple, body->words);
	foreach_ptr(char, word, body->words)
		body->is_dynamic |= starts_dynamic_sql(word);
	return body;
}

/* The transition and final functions of an aggregate that is not built in; else NIL. */
List *
routine_parts(Oid aggregate)
{
	Form_pg_aggregate form;

	if (aggregate < FirstNormalObjectId || get_func_prokind(aggregate) != PROKIND_AGGREGATE)
		return NIL;
	form =
		(Form_pg_aggregate) GETSTRUCT(SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(aggregate)));
	return OidIsValid(form->aggfinalfn) ? list_make2_oid(form->aggtransfn, form->aggfinalfn) :
										  list_make1_oid(form->aggtransfn);
}

/*
 * Is the schema neither temporary nor dlt's?  Objects in those come and go with a session or a
 * version.
 */
bool
schema_is_lasting(Oid schema)
{
	return !isAnyTempNamespace(schema) && schema != internal_schema() &&
		   schema != get_namespace_oid("dlt", true);
}

/* The functions of that name in these schemas. */
List *
routines_named(const char *name, List *schemas)
{
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	List *functions = NIL;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc form = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (list_member_oid(schemas, form->pronamespace))
			functions = lappend_oid(functions, form->oid);
	}
	ReleaseSysCacheList(candidates);
	return functions;
}

static bool
token_is(List *tokens, int position, const char *text)
{
	return position >= 0 && position < list_length(tokens) &&
		   strcmp(list_nth(tokens, position), text) == 0;
}

static bool
is_from_keyword(List *tokens, int position)
{
	return token_is(tokens, position, "from") && !token_is(tokens, position - 1, "distinct");
}

/* Does the comma at this position separate the items of a FROM clause? */
static bool
is_in_from_list(List *tokens, int position)
{
	static const char *const other_lists[] = {";", "by", "into", "loop", "returning", "select"};
	int depth = 0;

	while (--position >= 0 && depth >= 0)
	{
		depth += token_is(tokens, position, ")") - token_is(tokens, position, "(");
		if (depth != 0)
			continue;
		if (is_from_keyword(tokens, position))
			return true;
		for (size_t i = 0; i < lengthof(other_lists); i++)
		{
			if (token_is(tokens, position, other_lists[i]))
				return false;
		}
	}
	return false;
}

/* The relation that the token names, if it stands where a query names a table; or InvalidOid. */
static Oid
table_at(List *tokens, int position)
{
	bool is_qualified = token_is(tokens, position - 1, ".") && position >= 2;
	int before = position - (is_qualified ? 3 : 1);
	Oid table;

	if (token_is(tokens, position + 1, "(") || token_is(tokens, position + 1, "."))
		return InvalidOid;
	while (token_is(tokens, before, "only") || token_is(tokens, before, "("))
		before--;
	if (!is_from_keyword(tokens, before) && !token_is(tokens, before, "join") &&
		!token_is(tokens, before, "table") && !token_is(tokens, before, ","))
		return InvalidOid;
	if (is_qualified)
		table = get_relname_relid(list_nth(tokens, position),
								  get_namespace_oid(list_nth(tokens, position - 2), true));
	else
		table = RelnameGetRelid(list_nth(tokens, position));
	if (OidIsValid(table) && token_is(tokens, before, ",") && !is_in_from_list(tokens, before))
		return InvalidOid;
	return table;
}

static bool find_table_in_tree(Node *node, TableSearch *search);

static bool
find_table_in_function(Oid function, void *arg)
{
	TableSearch *search = arg;
	Body *body;

	check_stack_depth();
	if (list_member_oid(search->seen, function))
		return false;
	body = routine_body(function);
	if (body == NULL)
		return false;
	search->seen = lappend_oid(search->seen, function);
	foreach_ptr(char, token, body->tokens)
	{
		int position = foreach_current_index(token);

		search->table = table_at(body->tokens, position);
		if (OidIsValid(search->table) || starts_dynamic_sql(token))
			return true;
		if (!token_is(body->tokens, position + 1, "("))
			continue;
		foreach_oid(callee, routines_named(token, list_concat(schemas_on_path(), body->schemas)))
		{
			if (find_table_in_function(callee, search))
				return true;
		}
	}
	return find_table_in_tree(body->tree, search);
}

static bool
find_table_in_tree(Node *node, TableSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_table_in_tree, search,
								 QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		search->table = ((RangeTblEntry *) node)->relid;
		return OidIsValid(search->table);
	}
	return check_functions_in_node(node, find_table_in_function, search) ||
		   expression_tree_walker(node, find_table_in_tree, search);
}

/*
 * Does the function, or one that it calls, name a table or run dynamic SQL, which may read any?
 * Returns a phrase such as "reads public.rates", or NULL.  Lookups are often marked IMMUTABLE, and
 * no log tells a view of that table's changes.
 */
const char *
routine_find_lookup(Oid function)
{
	TableSearch search = {0};

	if (!find_table_in_function(function, &search))
		return NULL;
	if (!OidIsValid(search.table))
		return "runs dynamic SQL";
	return psprintf("reads %s", relation_name(search.table));
}
