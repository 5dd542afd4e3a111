/*
 * The tables that a statement names outright, rather than by a reference.
 *
 * This follows FROM lists and WITH items, and knows no more of SQL.
 */
#include "postgres_fe.h"

#include "cli/project/scan.h"
#include "cli/project/tables.h"
#include "cli/util/text.h"

#define AFTER_FROM                                                                                 \
	"select where group having window order limit offset fetch for union intersect except values"

#define VALUE_FUNCTIONS "current_date current_time current_timestamp localtime localtimestamp"

/* What a pair of parentheses holds, as far as it has come. */
typedef enum Clause
{
	CLAUSE_NONE, /* its FROM, if any, is that of a function such as extract() */
	CLAUSE_QUERY,
	CLAUSE_FROM
} Clause;

typedef struct Scope
{
	Clause clause;
	int end; /* the index of the closing parenthesis */
	bool is_recursive;
	struct Scope *outer;
} Scope;

typedef struct WithItem
{
	const char *name;
	int first; /* of the tokens that see it */
	int end;
} WithItem;

typedef struct Walk
{
	const Array *tokens;
	Array *found;
	Array with_items;
	Scope *scope;
	bool expects_table;
} Walk;

/* Whether ${variable} stands for a source or a dataset. */
bool
is_reference(const char *variable)
{
	variable += strspn(variable, " ");
	return pg_strncasecmp(variable, "src_", 4) == 0 || pg_strncasecmp(variable, "ref_", 4) == 0;
}

/* Read a name with its dots, or "" if no name is next.  A variable in it stays as written. */
char *
take_dotted_name(const Array *tokens, int *index)
{
	Array parts = {0};

	do
	{
		const Token *token = token_at(tokens, *index);

		if (token->kind != TOKEN_VARIABLE && !token_is_name(tokens, *index))
			break;
		array_add(&parts,
				  token->kind == TOKEN_VARIABLE ? psprintf("${%s}", token->value) : token->value);
		(*index)++;
	} while (tokens_take(tokens, index, "."));
	return texts_join(&parts, ".");
}

/* Unless it is recursive, a WITH item does not hide a table of its name from its own query. */
static void
note_with_item(Walk *self, int index)
{
	const Array *tokens = self->tokens;
	int next =
		token_is(tokens, index + 1, "(") ? token_at(tokens, index + 1)->closing + 1 : index + 1;
	WithItem *item;

	if (!tokens_take(tokens, &next, "as"))
		return;
	(void) (tokens_take(tokens, &next, "materialized") ||
			tokens_take(tokens, &next, "not materialized"));
	if (!token_is(tokens, next, "("))
		return;
	item = pg_malloc(sizeof(WithItem));
	*item = (WithItem){token_at(tokens, index)->value,
					   self->scope->is_recursive ? 0 : token_at(tokens, next)->closing,
					   self->scope->end};
	array_add(&self->with_items, item);
}

static void
note_table(const Walk *self, int index)
{
	const Token *token = token_at(self->tokens, index);
	int next = index;
	const char *name = take_dotted_name(self->tokens, &next);
	Reference *table;

	if (*name == '\0' || token_is(self->tokens, next, "(") ||
		token_is(self->tokens, index, "rows from") ||
		token_is_any(self->tokens, index, "select values with table " VALUE_FUNCTIONS) ||
		(token->kind == TOKEN_VARIABLE && is_reference(token->value)))
		return;
	table = pg_malloc(sizeof(Reference));
	*table = (Reference){name, index, token->line};
	array_add(self->found, table);
}

static void
open_scope(Walk *self, int index)
{
	Scope *scope = pg_malloc(sizeof(Scope));

	/* After its table, STREAM( has only options. */
	bool is_list = self->expects_table && !token_is_any(self->tokens, index - 1, "stream changes");

	*scope = (Scope){is_list ? CLAUSE_FROM : CLAUSE_NONE, token_at(self->tokens, index)->closing,
					 false, self->scope};
	self->scope = scope;
}

/*
 * Follow one token: track the parentheses and the clause, and note a table's name or a WITH item.
 */
static void
step(Walk *self, int index)
{
	const Array *tokens = self->tokens;
	Scope *scope = self->scope;
	bool is_keyword = !token_is(tokens, index - 1, ".") &&
					  (!token_is(tokens, index - 1, "as") || scope->outer == NULL);
	bool is_prefix = token_is_any(tokens, index, "stream only lateral (") ||
					 token_is(tokens, index, "changes (");
	bool opens_from = is_keyword && token_is(tokens, index, "from") &&
					  scope->clause != CLAUSE_NONE && !token_is(tokens, index - 1, "distinct");

	if (self->expects_table && !is_prefix)
		note_table(self, index);
	if (token_is_name(tokens, index) && token_is_any(tokens, index - 1, "with recursive ,"))
		note_with_item(self, index);
	scope->is_recursive |= token_is(tokens, index, "with recursive");
	if (token_is(tokens, index, "("))
		open_scope(self, index);
	else if (index == scope->end && scope->outer != NULL)
		self->scope = scope->outer;
	else if (opens_from)
		scope->clause = CLAUSE_FROM;
	else if (is_keyword &&
			 (token_is_any(tokens, index, AFTER_FROM) || token_is(tokens, index, "keys (") ||
			  (token_is(tokens, index, "with") && self->expects_table)))
	{
		if (token_is(tokens, index, "select") || scope->clause != CLAUSE_NONE)
			scope->clause = CLAUSE_QUERY;
	}
	self->expects_table = (self->expects_table && is_prefix) || opens_from ||
						  (is_keyword && token_is_any(tokens, index, "join table")) ||
						  (token_is(tokens, index, ",") && scope->clause == CLAUSE_FROM);
}

static bool
is_with_item(const Walk *self, const Reference *table)
{
	array_each(WithItem, item, &self->with_items)
	{
		if (table->offset > item->first && table->offset < item->end &&
			strcmp(table->name, item->name) == 0)
			return true;
	}
	return false;
}

/* Add a Reference for each table that is named, from that token to the end of its statement. */
void
find_table_names(Array *found, const Array *tokens, int first)
{
	Array names = {0};
	Scope top = {CLAUSE_QUERY, PG_INT32_MAX};
	Walk self = {tokens, &names, .scope = &top};

	for (int i = first; token_at(tokens, i)->kind != TOKEN_END; i++)
		step(&self, i);
	array_each(Reference, table, &names)
	{
		if (!is_with_item(&self, table))
			array_add(found, table);
	}
}
