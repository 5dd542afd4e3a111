/*
 * The queries and expressions of a script, as the server is to read them.
 *
 * LIVE.name loses its prefix, Lakeflow's names for types are replaced, and the temporary views that
 * a query reads become its first WITH items.  All else stays as it was written.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "script/render.h"
#include "util/compat.h"
#include "util/names.h"

/* What the parentheses around a token hold, as far as it has come. */
typedef enum Scope
{
	SCOPE_OTHER, /* its FROM, if any, is that of a function such as extract() */
	SCOPE_SELECT,
	SCOPE_FROM
} Scope;

static bool
is_any(const Tokens *tokens, int index, const char *const *words)
{
	for (; *words != NULL; words++)
	{
		if (token_is(tokens, index, *words))
			return true;
	}
	return false;
}

/* The token after the parentheses that open at this one. */
static int
skip_parentheses(const Tokens *tokens, int index)
{
	int depth = tokens->all[index++].depth;

	while (tokens->all[index].kind != TOKEN_END && tokens->all[index].depth > depth)
		index++;
	return index + (tokens->all[index].kind != TOKEN_END);
}

/* If an item of WITH starts at this token, the one after its query; else 0. */
static int
with_item_end(const Tokens *tokens, int index)
{
	if (!token_is_name(tokens, index++))
		return 0;
	if (token_is(tokens, index, "("))
		index = skip_parentheses(tokens, index);
	if (!token_is(tokens, index++, "AS"))
		return 0;
	index += token_is(tokens, index, "NOT");
	index += token_is(tokens, index, "MATERIALIZED");
	return token_is(tokens, index, "(") ? skip_parentheses(tokens, index) : 0;
}

/* Does the WITH at that token have an item of this name, and is it known at the other? */
static bool
with_defines(const Tokens *tokens, int with, const char *name, int use)
{
	static const char *const queries[] = {"SELECT", "TABLE", "VALUES", "(", NULL};
	bool is_recursive = token_is(tokens, with + 1, "RECURSIVE");
	int index = with + 1 + is_recursive;
	int end;

	while ((end = with_item_end(tokens, index)) != 0)
	{
		if (strcmp(tokens->all[index].value, name) == 0)
			return is_recursive || use >= end;

		/* SEARCH and CYCLE, which have commas of their own, may come before the next. */
		for (index = end; !token_is(tokens, index, ",") || !with_item_end(tokens, index + 1);
			 index++)
		{
			if (tokens->all[index].kind == TOKEN_END || is_any(tokens, index, queries))
				return false;
		}
		index++;
	}
	return false;
}

/* Is the name at this token that of an item of a WITH around it? */
static bool
is_with_item(const Tokens *tokens, Span span, int index)
{
	int depth = tokens->all[index].depth;

	for (int i = index - 1; i >= span.first; i--)
	{
		depth = Min(depth, tokens->all[i].depth);
		if (tokens->all[i].depth == depth && token_is(tokens, i, "WITH") &&
			with_defines(tokens, i, tokens->all[index].value, index))
			return true;
	}
	return false;
}

/* The item that the server will find by an unqualified name, or NULL. */
static ScriptItem *
find_on_path(const Script *script, const char *name)
{
	ScriptItem *item = script_find(script, NULL, name);
	const char *previous = script->section->schema;

	foreach_ptr(char, schema, script->path_schemas)
	{
		if (item != NULL ||
			(previous && OidIsValid(get_relname_relid(name, get_namespace_oid(previous, true)))))
			break;
		previous = strcmp(schema, "$user") == 0 ? GetUserNameFromId(GetUserId(), false) : schema;
		item = script_find(script, previous, name);
	}
	return item;
}

/* The item that the name at this token stands for, or NULL. */
static ScriptItem *
item_at(const Script *script, Span span, int index)
{
	const Tokens *tokens = script->tokens;
	const ScriptToken *token = &tokens->all[index];

	if (token_is(tokens, index + 1, ".") && token_is_name(tokens, index + 2))
		return token_is(tokens, index, "LIVE") ? find_on_path(script, token[2].value) :
												 script_find(script, token->value, token[2].value);
	if (token_is(tokens, index + 1, "(") || is_with_item(tokens, span, index))
		return NULL;
	return find_on_path(script, token->value);
}

/*
 * The tokens at which the name of a table starts.  With is_from, the span follows FROM.
 *
 * This is one pass with a stack that has a Scope for each open parenthesis, innermost first.  A
 * name is a table's after FROM, JOIN or TABLE, and after a comma or parenthesis inside a FROM list.
 */
static List *
table_positions(const Tokens *tokens, Span span, bool is_from)
{
	static const char *const ends[] = {"WHERE", "GROUP", "HAVING", "WINDOW",
									   "ORDER", "LIMIT", "SELECT", NULL};
	List *scopes = list_make1_int(is_from ? SCOPE_FROM : SCOPE_OTHER);
	List *positions = NIL;
	bool starts = is_from;

	for (int i = span.first; i < span.end; i++)
	{
		bool is_prefix = starts && (token_is(tokens, i, "STREAM") || token_is(tokens, i, "ONLY") ||
									token_is(tokens, i, "CHANGES ("));
		bool is_keyword = !token_is(tokens, i - 1, ".");
		bool opens_from = is_keyword && token_is(tokens, i, "FROM") &&
						  linitial_int(scopes) != SCOPE_OTHER &&
						  !token_is(tokens, i - 1, "DISTINCT");

		if (starts && !is_prefix && token_is_name(tokens, i))
			positions = lappend_int(positions, i);
		if (token_is(tokens, i, "(") || token_is(tokens, i, "["))
			scopes = lcons_int(starts ? SCOPE_FROM : SCOPE_OTHER, scopes);
		else if ((token_is(tokens, i, ")") || token_is(tokens, i, "]")) && list_length(scopes) > 1)
			scopes = list_delete_first(scopes);
		else if (opens_from || (is_keyword && is_any(tokens, i, ends)))
			linitial_int(scopes) = opens_from ? SCOPE_FROM : SCOPE_SELECT;
		starts = is_prefix || opens_from ||
				 (is_keyword && (token_is(tokens, i, "JOIN") || token_is(tokens, i, "TABLE"))) ||
				 ((token_is(tokens, i, ",") || token_is(tokens, i, "(")) &&
				  linitial_int(scopes) == SCOPE_FROM);
	}
	return positions;
}

/* The items that a flow reads. */
List *
flow_inputs(const Script *script, const ScriptFlow *flow)
{
	List *inputs = NIL;

	foreach_int(index, table_positions(script->tokens, flow->query, flow->applies_changes))
	{
		ScriptItem *item = item_at(script, flow->query, index);

		if (item != NULL)
			inputs = list_append_unique_ptr(inputs, item);
	}
	return inputs;
}

static bool
is_cast_type(const Tokens *tokens, Span span, int index)
{
	int opening = index;

	if (token_is(tokens, index - 1, "::"))
		return true;
	if (!token_is(tokens, index - 1, "AS"))
		return false;
	while (opening > span.first && tokens->all[opening].depth >= tokens->all[index].depth)
		opening--;
	return token_is(tokens, opening - 1, "CAST (");
}

/* NULL unless the token is Lakeflow's name for a type, and stands for one. */
static const char *
translate_type(const Tokens *tokens, Span span, int index)
{
	static const char *const types[][2] = {{"STRING", "text"},
										   {"LONG", "bigint"},
										   {"DOUBLE", "double precision"},
										   {"BINARY", "bytea"}};

	for (size_t i = 0; i < lengthof(types); i++)
	{
		if (token_is(tokens, index, types[i][0]) && !token_is(tokens, index + 1, "PRECISION") &&
			!token_is(tokens, index + 1, ".") &&
			(tokens->all[index].is_type || is_cast_type(tokens, span, index)))
			return types[i][1];
	}
	return NULL;
}

/* What stands for LIVE where an item of WITH has the name that follows it. */
static const char *
schema_for_live(const Script *script, const ScriptItem *item, int index)
{
	const char *schema = item ? item->schema : script->section->schema;

	if (schema == NULL || (item != NULL && item->kind == ITEM_TEMPORARY_VIEW))
	{
		script->tokens->blame->offset = token_origin(script->tokens, index);
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_ALIAS),
				errmsg("an item of WITH hides LIVE.%s", script->tokens->all[index + 2].value),
				errhint("Give that item another name."));
	}
	return quote_identifier(schema);
}

/*
 * For each token of a query, what to write in its place, or NULL.  LIVE and its dot are left out,
 * and so is STREAM around a temporary view.
 */
static const char **
find_substitutes(const Script *script, Span span, bool is_from)
{
	const Tokens *tokens = script->tokens;
	const char **substitutes = palloc0(sizeof(char *) * (span.end - span.first));

	foreach_int(index, table_positions(tokens, span, is_from))
	{
		const ScriptItem *item = item_at(script, span, index);
		int at = index - span.first;
		bool is_live = token_is(tokens, index, "LIVE .") && token_is_name(tokens, index + 2) &&
					   index + 2 < span.end;
		int length = is_live ? 3 : 1;

		if (is_live && is_with_item(tokens, span, index + 2))
			substitutes[at] = schema_for_live(script, item, index);
		else if (is_live)
			substitutes[at] = substitutes[at + 1] = "";
		if (item == NULL || item->kind != ITEM_TEMPORARY_VIEW)
			continue;
		if (at >= 1 && token_is(tokens, index - 1, "STREAM"))
			substitutes[at - 1] = "";
		else if (at >= 2 && token_is(tokens, index - 2, "STREAM (") &&
				 token_is(tokens, index + length, ")") && index + length < span.end)
		{
			substitutes[at - 2] = substitutes[at - 1] = "";
			substitutes[at + length] = " ";
		}
	}
	return substitutes;
}

/* Without keeps_layout, all space and comments between tokens become one space. */
static void
add_tokens(Text *text, const Script *script, Span span, const char **substitutes, bool keeps_layout)
{
	const Tokens *tokens = script->tokens;

	for (int i = span.first; i < span.end; i++)
	{
		const ScriptToken *token = &tokens->all[i];
		const char *type = translate_type(tokens, span, i);

		if (i > span.first && keeps_layout)
			text_copy(text, tokens->text, token[-1].end, token->start);
		else if (i > span.first && token[-1].end < token->start)
			text_add(text, " ", token_origin(tokens, i));
		if (substitutes != NULL && substitutes[i - span.first] != NULL)
			text_add(text, substitutes[i - span.first], token_origin(tokens, i));
		else if (type != NULL)
			text_add(text, type, token_origin(tokens, i));
		else
			text_copy(text, tokens->text, token->start, token->end);
	}
}

void
render_into(Text *text, const Script *script, Span span)
{
	add_tokens(text, script, span, NULL, false);
}

/* Return a text's bytes, and register it so that the server's errors in it can be placed. */
char *
render_finish(const Script *script, Text *text)
{
	script->tokens->blame->texts = lappend(script->tokens->blame->texts, text);
	return text->bytes.data;
}

/* NULL if the span is empty. */
char *
render_expression(const Script *script, Span span)
{
	Text *text = text_create();

	render_into(text, script, span);
	return span.first < span.end ? render_finish(script, text) : NULL;
}

static List *
add_temporary_views(List *views, List *inputs)
{
	check_stack_depth();
	foreach_ptr(ScriptItem, input, inputs)
	{
		if (input->kind == ITEM_TEMPORARY_VIEW && !list_member_ptr(views, input))
			views = lappend(add_temporary_views(views, input->inputs), input);
	}
	return views;
}

/* The temporary views among the inputs and theirs, in dependency order.  They form no cycle. */
List *
temporary_views(List *inputs)
{
	return add_temporary_views(NIL, inputs);
}

/* The source of AUTO CDC may be a bare name, which is then read as a stream unless ONCE. */
static void
add_source(Text *text, const Script *script, const ScriptFlow *flow, List *inputs)
{
	const Tokens *tokens = script->tokens;
	Span span = flow->query;
	int origin = token_origin(tokens, span.first);
	bool is_bare =
		!flow->is_once &&
		span.end - span.first == (token_is(tokens, span.first + 1, ".") ? 3 : 1) &&
		(inputs == NIL || ((ScriptItem *) linitial(inputs))->kind != ITEM_TEMPORARY_VIEW);

	text_add(text, is_bare ? "SELECT * FROM STREAM " : "SELECT * FROM ", origin);
	add_tokens(text, script, span, find_substitutes(script, span, true), true);
	if (token_is(tokens, span.first, "(") && token_is(tokens, span.end - 1, ")"))
		text_add(text, " source", origin);
}

/* A flow's query as SQL, with the temporary views that it reads as its first WITH items. */
char *
render_flow(const Script *script, const ScriptFlow *flow)
{
	const Tokens *tokens = script->tokens;
	List *inputs = flow_inputs(script, flow);
	List *views = temporary_views(inputs);
	Span span = flow->query;
	int origin = token_origin(tokens, span.first);
	bool has_with = views != NIL && !flow->applies_changes && token_is(tokens, span.first, "WITH");
	Text *text = text_create();

	foreach_ptr(ScriptItem, view, views)
	{
		Span body = ((ScriptFlow *) linitial(view->flows))->query;

		text_add(text,
				 psprintf("%s %s AS NOT MATERIALIZED (",
						  foreach_current_index(view) == 0 ? "WITH" : ",",
						  quote_identifier(view->name)),
				 token_origin(tokens, body.first));
		add_tokens(text, script, body, find_substitutes(script, body, false), true);
		text_add(text, ")\n", token_origin(tokens, body.end));
	}
	text_add(text, has_with ? "SELECT * FROM (" : "", origin);
	if (flow->applies_changes)
		add_source(text, script, flow, inputs);
	else
		add_tokens(text, script, span, find_substitutes(script, span, false), true);
	text_add(text, has_with ? ") query" : "", origin);
	text->origins[text->bytes.len] = token_origin(tokens, span.end);
	return render_finish(script, text);
}
