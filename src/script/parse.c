/*
 * The grammar of Pipeline SQL.  Queries, expressions and types are only delimited here, and are
 * left for the server to parse.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "define/seeding.h"
#include "script/script.h"
#include "util/compat.h"
#include "util/names.h"

static const char *const cdc_clauses[] = {"IGNORE NULL", "APPLY AS",	  "SEQUENCE BY", "COLUMNS",
										  "STORED AS",	 "TRACK HISTORY", NULL};

/* The item of that name, or NULL.  Without a schema, a temporary view comes first. */
ScriptItem *
script_find(const Script *script, const char *schema, const char *name)
{
	ScriptItem *found = NULL;

	foreach_ptr(ScriptItem, item, script->items)
	{
		if (strcmp(item->name, name) != 0)
			continue;
		if (!string_equal(item->schema, schema ? schema : script->section->schema))
			continue;
		if (item->kind != ITEM_TEMPORARY_VIEW)
			found = item;
		else if (schema == NULL && item->section->scope == script->section->scope)
			return item;
	}
	return found;
}

/* Read a name and return its item, which is added if it is new. */
static ScriptItem *
take_item(Script *script, ItemKind kind)
{
	Tokens *tokens = script->tokens;
	char *schema = NULL;
	char *name;
	ScriptItem *item;

	(void) tokens_take(tokens, "LIVE .");
	tokens->blame->offset = token_origin(tokens, tokens->next);
	name = tokens_take_name(tokens, "a name");
	if (kind != ITEM_TEMPORARY_VIEW && tokens_take(tokens, "."))
	{
		schema = name;
		name = tokens_take_name(tokens, "a name");
	}
	if (token_is(tokens, tokens->next, "."))
		ereport(
			ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("this name has too many parts"),
			errhint(
				"Write schema.name, or for a temporary view just its name.  There are no catalogs."));
	item = script_find(script, schema, name);

	/* A temporary view may hide a dataset that was declared in another scope. */
	if (item == NULL ||
		(kind == ITEM_TEMPORARY_VIEW && item->section->scope != script->section->scope))
	{
		item = palloc0(sizeof(ScriptItem));
		*item = (ScriptItem){ITEM_TARGET, schema ? schema : script->section->schema, name,
							 .statement = script->statement, .section = script->section};
		item->qualified = quote_qualified_identifier(item->schema, name);
		script->items = lappend(script->items, item);
	}
	if (item->schema == NULL && kind != ITEM_TEMPORARY_VIEW)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("there is no schema for \"%s\"", name),
				errhint("Qualify the name, or give the argument schema."));
	if (kind != ITEM_TARGET && item->kind != ITEM_TARGET)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("%s is declared twice", item->qualified));
	if ((!item_kind_takes_flows(kind) && item->flows != NIL) ||
		(kind == ITEM_TARGET && !item_kind_takes_flows(item->kind)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("a flow leads into %s, which is not a streaming table", item->qualified));
	if (kind != ITEM_TARGET)
	{
		item->kind = kind;
		item->statement = script->statement;
		item->section = script->section;
	}
	return item;
}

/* Read a list of names of columns. */
static List *
take_names(Tokens *tokens, bool needs_parentheses)
{
	bool has_parentheses = tokens_take(tokens, "(");
	List *names = NIL;

	if (needs_parentheses && !has_parentheses)
		tokens_expect(tokens, "(");
	do
		names = lappend(names, tokens_take_name(tokens, "a column"));
	while (tokens_take(tokens, ","));
	if (has_parentheses)
		tokens_expect(tokens, ")");
	return names;
}

static void
parse_rule(Tokens *tokens, ScriptItem *item, char *name)
{
	ScriptRule *rule = palloc(sizeof(ScriptRule));

	foreach_ptr(ScriptRule, other, item->rules)
	{
		if (strcmp(other->name, name) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("%s has two expectations named \"%s\"", item->qualified, name));
	}
	tokens_expect(tokens, "(");
	*rule = (ScriptRule){name, tokens_take_until(tokens, NULL, "a condition"), EXPECT_WARN};
	tokens_expect(tokens, ")");
	item->rules = lappend(item->rules, rule);
	if (!tokens_take(tokens, "ON VIOLATION"))
		return;
	if (tokens_take(tokens, "DROP ROW"))
		rule->action = EXPECT_DROP;
	else if (tokens_take(tokens, "FAIL UPDATE"))
		rule->action = EXPECT_FAIL;
	else if (tokens_take(tokens, "QUARANTINE"))
		rule->action = EXPECT_QUARANTINE;
	else
		tokens_refuse(tokens, "DROP ROW, FAIL UPDATE or QUARANTINE");
}

static void
parse_column(Tokens *tokens, ScriptItem *item)
{
	static const char *const after_type[] = {",",		  "COMMENT",	 "NOT NULL",
											 "NULL",	  "PRIMARY KEY", "DEFAULT",
											 "GENERATED", "CONSTRAINT",	 NULL};
	static const char *const after_constraints[] = {",", "COMMENT", NULL};
	ScriptColumn *column = palloc0(sizeof(ScriptColumn));

	column->token = tokens->next;
	column->name = tokens_take_name(tokens, "a column or a constraint");
	tokens->all[tokens->next].is_type = true;
	column->type = tokens_take_until(tokens, after_type, NULL);
	column->constraints = tokens_take_until(tokens, after_constraints, NULL);
	if (tokens_take(tokens, "COMMENT"))
		column->comment = tokens_take_string(tokens);
	if (column->constraints.first == column->constraints.end &&
		token_is(tokens, tokens->next, "NOT NULL"))
		column->constraints = tokens_take_until(tokens, after_constraints, NULL);
	item->columns = lappend(item->columns, column);
}

static void
parse_element(Tokens *tokens, ScriptItem *item)
{
	static const char *const comma[] = {",", NULL};
	int first = tokens->next;
	Span *constraint;

	tokens->blame->offset = token_origin(tokens, first);
	if (token_is(tokens, first, "CONSTRAINT") && token_is(tokens, first + 2, "EXPECT"))
	{
		char *name;

		tokens->next++;
		name = tokens_take_name(tokens, "a name");
		tokens->next++;
		parse_rule(tokens, item, name);
	}
	else if (token_is(tokens, first, "CONSTRAINT") || token_is(tokens, first, "PRIMARY KEY"))
	{
		constraint = palloc(sizeof(Span));
		*constraint = tokens_take_until(tokens, comma, NULL);
		item->constraints = lappend(item->constraints, constraint);
	}
	else
		parse_column(tokens, item);
}

/* A string, or a dotted name or a number as it stands. */
static char *
take_property_part(Tokens *tokens)
{
	static const char *const stops[] = {",", "=", NULL};
	TokenKind kind = tokens->all[tokens->next].kind;
	List *parts = NIL;
	Span span;

	if (kind == TOKEN_STRING || kind == TOKEN_QUOTED)
		return tokens_take_string(tokens);
	span = tokens_take_until(tokens, stops, "a property");
	for (int i = span.first; i < span.end; i++)
		parts = lappend(parts, tokens->all[i].value);
	return strings_join(parts, "");
}

/* Read TBLPROPERTIES.  All but two are about Delta's files, and are ignored. */
static void
parse_properties(Tokens *tokens, Request *options)
{
	tokens_expect(tokens, "(");
	do
	{
		const char *name = take_property_part(tokens);
		const char *value;
		bool is_allowed;

		(void) tokens_take(tokens, "=");
		tokens->blame->offset = token_origin(tokens, tokens->next);
		value = take_property_part(tokens);
		if (pg_strcasecmp(name, "new_columns") == 0)
			options->adds_columns = request_parse_new_columns(value);
		if (pg_strcasecmp(name, "pipelines.reset.allowed") != 0)
			continue;
		if (!parse_bool(value, &is_allowed))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s must be true or false", name));
		options->allow_reset = is_allowed ? CHOICE_TRUE : CHOICE_FALSE;
	} while (tokens_take(tokens, ","));
	tokens_expect(tokens, ")");
}

static RefreshPolicy
take_policy(Tokens *tokens)
{
	if (tokens_take(tokens, "INCREMENTAL"))
		return tokens_take(tokens, "STRICT") ? POLICY_STRICT : POLICY_INCREMENTAL;
	if (tokens_take(tokens, "FULL"))
		return POLICY_FULL;
	if (!tokens_take(tokens, "AUTO"))
		tokens_refuse(tokens, "AUTO, INCREMENTAL or FULL");
	return POLICY_AUTO;
}

static void
parse_retention(Tokens *tokens, ScriptItem *item)
{
	tokens_expect(tokens, "(");
	item->retention_column = tokens_take_name(tokens, "a column");
	tokens_expect(tokens, ")");
	tokens_expect(tokens, "FOR");
	(void) tokens_take(tokens, "INTERVAL");
	tokens->blame->offset = token_origin(tokens, tokens->next);
	item->retention_keep = DatumGetIntervalP(
		DirectFunctionCall3(interval_in, CStringGetDatum(tokens_take_string(tokens)),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

/* False if no clause is next. */
static bool
parse_clause(Tokens *tokens, ScriptItem *item)
{
	Request *options = &item->options;
	bool is_dataset = item_kind_is_dataset(item->kind);

	if (tokens_take(tokens, "COMMENT"))
		options->comment = tokens_take_string(tokens);
	else if (tokens_take(tokens, "TBLPROPERTIES"))
		parse_properties(tokens, options);
	else if (is_dataset && tokens_take(tokens, "PARTITIONED BY ("))
	{
		options->partition_by = tokens_take_name(tokens, "a column");
		if (!tokens_take(tokens, ")"))
			tokens_refuse(tokens, "\")\", since a table is partitioned by one column");
	}
	else if (is_dataset && tokens_take(tokens, "CLUSTER BY AUTO"))
		options->clusters_for_readers = true;
	else if (is_dataset && tokens_take(tokens, "CLUSTER BY"))
		options->cluster_by = take_names(tokens, true);
	else if (item->kind == ITEM_STREAMING_TABLE && tokens_take(tokens, "RETAIN"))
		parse_retention(tokens, item);
	else if (item->kind == ITEM_MATERIALIZED_VIEW && tokens_take(tokens, "REFRESH POLICY"))
		options->policy = take_policy(tokens);
	else
		return false;
	return true;
}

static ScriptFlow *
add_flow(const Script *script, ScriptItem *item, char *name)
{
	ScriptFlow *flow = palloc0(sizeof(ScriptFlow));

	foreach_ptr(ScriptFlow, other, item->flows)
	{
		if (strcmp(other->name ? other->name : item->name, name ? name : item->name) == 0)
			ereport(
				ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("%s has two flows named \"%s\"", item->qualified, name ? name : item->name),
				errhint("Give each a name of its own, with CREATE FLOW."));
	}
	flow->statement = script->statement;
	flow->section = script->section;
	flow->name = name;

	/* The default flow gives the table its columns. */
	item->flows = name ? lappend(item->flows, flow) : lcons(flow, item->flows);
	return flow;
}

static void
parse_declaration(Script *script, ItemKind kind)
{
	Tokens *tokens = script->tokens;
	ScriptItem *item;

	(void) tokens_take(tokens, "IF NOT EXISTS");
	item = take_item(script, kind);
	if (!item_kind_is_dataset(kind) && token_is(tokens, tokens->next, "("))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("view %s cannot have a list of columns or expectations", item->qualified),
			errhint(
				"Name its columns in the query, and give expectations to a dataset that reads it."));
	if (tokens_take(tokens, "("))
	{
		do
			parse_element(tokens, item);
		while (tokens_take(tokens, ","));
		tokens_expect(tokens, ")");
	}
	while (parse_clause(tokens, item))
		;
	if (kind == ITEM_STREAMING_TABLE && tokens->all[tokens->next].kind == TOKEN_END)
		return;
	tokens_expect(tokens, "AS");
	add_flow(script, item, NULL)->query = tokens_take_until(tokens, NULL, "a query");
}

static void
take_column_set(Tokens *tokens, List **list, List **except_list)
{
	if (tokens_take(tokens, "* EXCEPT"))
		*except_list = take_names(tokens, true);
	else if (!tokens_take(tokens, "*"))
		*list = take_names(tokens, false);
}

static Span
take_sequence(Tokens *tokens)
{
	Span span;

	if (!tokens_take(tokens, "STRUCT ("))
		return tokens_take_until(tokens, cdc_clauses, "an expression");
	span = tokens_take_until(tokens, NULL, "an expression");
	tokens_expect(tokens, ")");
	return span;
}

static bool
parse_cdc_clause(Tokens *tokens, ScriptFlow *flow)
{
	Request *options = &flow->options;

	if (tokens_take(tokens, "IGNORE NULL UPDATES"))
		options->ignore_null_updates = CHOICE_TRUE;
	else if (tokens_take(tokens, "APPLY AS DELETE WHEN"))
		flow->deletes = tokens_take_until(tokens, cdc_clauses, "a condition");
	else if (tokens_take(tokens, "APPLY AS TRUNCATE WHEN"))
		flow->truncates = tokens_take_until(tokens, cdc_clauses, "a condition");
	else if (tokens_take(tokens, "SEQUENCE BY"))
		flow->sequence = take_sequence(tokens);
	else if (tokens_take(tokens, "COLUMNS"))
		take_column_set(tokens, &options->column_list, &options->except_column_list);
	else if (tokens_take(tokens, "STORED AS SCD TYPE"))
	{
		options->scd_type = tokens_take(tokens, "2") ? 2 : 1;
		if (options->scd_type == 1 && !tokens_take(tokens, "1"))
			tokens_refuse(tokens, "1 or 2");
	}
	else if (tokens_take(tokens, "TRACK HISTORY ON"))
		take_column_set(tokens, &options->track_list, &options->track_except_list);
	else
		return false;
	return true;
}

static void
parse_cdc(Script *script, char *name)
{
	static const char *const keys[] = {"KEYS (", NULL};
	Tokens *tokens = script->tokens;
	bool is_once = tokens_take(tokens, "ONCE");
	ScriptFlow *flow;

	tokens_expect(tokens, "INTO");
	if (is_once && name == NULL)
		name = pstrdup(SEED_NAME);
	flow = add_flow(script, take_item(script, ITEM_TARGET), name);
	flow->is_once = is_once;
	flow->applies_changes = true;
	flow->options = (Request){.ignore_null_updates = CHOICE_FALSE, .scd_type = 1};
	tokens_expect(tokens, "FROM");
	flow->query = tokens_take_until(tokens, keys, "a stream");
	tokens_expect(tokens, "KEYS");
	flow->options.keys = take_names(tokens, true);
	while (parse_cdc_clause(tokens, flow))
		;
}

static void
parse_flow(Script *script)
{
	Tokens *tokens = script->tokens;
	char *name = tokens_take_name(tokens, "a name");
	ScriptFlow *flow;
	bool is_once;

	if (tokens_take(tokens, "COMMENT"))
		(void) tokens_take_string(tokens);
	tokens_expect(tokens, "AS");
	if (tokens_take(tokens, "AUTO CDC") || tokens_take(tokens, "APPLY CHANGES"))
	{
		parse_cdc(script, name);
		return;
	}
	if (!tokens_take(tokens, "INSERT"))
		tokens_refuse(tokens, "INSERT or AUTO CDC");
	is_once = tokens_take(tokens, "ONCE");
	tokens_expect(tokens, "INTO");
	if (!token_is(tokens, tokens->next, "ONCE BY NAME") &&
		!token_is(tokens, tokens->next, "ONCE ."))
		is_once |= tokens_take(tokens, "ONCE");
	flow = add_flow(script, take_item(script, ITEM_TARGET), name);
	flow->is_once = is_once;
	tokens_expect(tokens, "BY NAME");
	flow->query = tokens_take_until(tokens, NULL, "a query");
}

static void
parse_create(Script *script)
{
	Tokens *tokens = script->tokens;
	bool is_temporary;

	(void) (tokens_take(tokens, "OR REFRESH") || tokens_take(tokens, "OR REPLACE"));
	is_temporary = tokens_take(tokens, "TEMPORARY") || tokens_take(tokens, "TEMP") ||
				   tokens_take(tokens, "PRIVATE");
	if (tokens_take(tokens, "STREAMING TABLE") || tokens_take(tokens, "STREAMING LIVE TABLE") ||
		tokens_take(tokens, "INCREMENTAL LIVE TABLE"))
		parse_declaration(script, ITEM_STREAMING_TABLE);
	else if (tokens_take(tokens, "MATERIALIZED VIEW") || tokens_take(tokens, "LIVE TABLE"))
		parse_declaration(script, ITEM_MATERIALIZED_VIEW);
	else if (tokens_take(tokens, "LIVE VIEW") || tokens_take(tokens, "STREAMING LIVE VIEW") ||
			 tokens_take(tokens, "INCREMENTAL LIVE VIEW"))
		parse_declaration(script, ITEM_TEMPORARY_VIEW);
	else if (tokens_take(tokens, "VIEW"))
		parse_declaration(script, is_temporary ? ITEM_TEMPORARY_VIEW : ITEM_VIEW);
	else if (tokens_take(tokens, "FLOW"))
		parse_flow(script);
	else
		tokens_refuse(tokens, "STREAMING TABLE, MATERIALIZED VIEW, VIEW or FLOW");
}

static void
parse_use(Script *script)
{
	Tokens *tokens = script->tokens;
	ScriptSection *section = palloc(sizeof(ScriptSection));

	*section = *script->section;
	if (tokens_take(tokens, "SCHEMA"))
		section->schema = tokens_take_name(tokens, "a schema");
	else if (tokens_take(tokens, "PIPELINE"))
	{
		section->pipeline = tokens_take_name(tokens, "a pipeline");
		section->scope++;
		script->pipelines = strings_add(script->pipelines, section->pipeline);
	}
	else
		tokens_refuse(tokens, "SCHEMA or PIPELINE");
	script->section = section;
}

/*
 * The tokens of the next statement.  A missing semicolon is refused here, since notebooks end a
 * statement with its cell, and a query would swallow the statement after it.
 */
static Span
delimit_statement(const Tokens *tokens)
{
	Span span = {tokens->next, tokens->next};

	for (; tokens->all[span.end].kind != TOKEN_END; span.end++)
	{
		if (span.end == span.first || token_is(tokens, span.end - 1, "AS") ||
			token_is(tokens, span.end - 1, "."))
			continue;
		if (tokens->all[span.end].depth == 0 && (token_is(tokens, span.end, "CREATE") ||
												 token_is(tokens, span.end, "APPLY CHANGES INTO")))
		{
			tokens->blame->offset = token_origin(tokens, span.end);
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("the statement before this one has no semicolon"));
		}
	}
	return span;
}

/* Fill in the items, in the order in which they are first named. */
void
script_parse(Script *script)
{
	Tokens *tokens = script->tokens;

	script->pipelines = script->section->pipeline ? list_make1(script->section->pipeline) : NIL;
	for (; tokens->next < tokens->count; tokens->next++)
	{
		CHECK_FOR_INTERRUPTS();
		script->statement = delimit_statement(tokens);
		if (script->statement.end == tokens->next)
			continue;
		if (tokens_take(tokens, "APPLY CHANGES") || tokens_take(tokens, "AUTO CDC"))
			parse_cdc(script, NULL);
		else if (tokens_take(tokens, "CREATE"))
			parse_create(script);
		else if (tokens_take(tokens, "USE"))
			parse_use(script);
		else
			tokens_refuse(tokens, "CREATE or APPLY CHANGES");
		if (tokens->next != script->statement.end)
			tokens_refuse(tokens, "\";\"");
	}
}
