/*
 * Text that is made from a script, and knows where in it each byte came from.
 *
 * The server's scanner knows neither ${name} nor backticks, so those go first.  That takes telling
 * quotes and comments from the rest, and no more of SQL than that.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "script/text.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/settings.h"

#define MAX_SCRIPT_MB 64
#define BOM "\xEF\xBB\xBF"

typedef struct Expander
{
	Blame *blame;
	Jsonb *variables;
	const char *script;
	int at;
	Text *text;
} Expander;

Text *
text_create(void)
{
	Text *text = palloc(sizeof(Text));

	initStringInfo(&text->bytes);
	text->room = 64;
	text->origins = palloc0(sizeof(int) * text->room);
	return text;
}

static void
add_byte(Text *text, char byte, int origin)
{
	if (text->bytes.len >= MAX_SCRIPT_MB * 1024 * 1024)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the script is longer than %d MB", MAX_SCRIPT_MB),
				errhint("Deploy it in parts, in one transaction."));
	if (text->bytes.len + 2 > text->room)
	{
		text->room *= 2;
		text->origins = repalloc(text->origins, sizeof(int) * text->room);
	}
	text->origins[text->bytes.len] = text->origins[text->bytes.len + 1] = origin;
	appendStringInfoChar(&text->bytes, byte);
}

void
text_add(Text *text, const char *bytes, int origin)
{
	for (; *bytes != '\0'; bytes++)
		add_byte(text, *bytes, origin);
}

void
text_copy(Text *text, const Text *from, int start, int end)
{
	for (int i = start; i < end; i++)
		add_byte(text, from->bytes.data[i], from->origins[i]);
}

static void
keep(Expander *self, size_t count)
{
	for (; count > 0 && self->script[self->at] != '\0'; count--, self->at++)
		add_byte(self->text, self->script[self->at], self->at);
}

static bool
is_at(const Expander *self, const char *bytes)
{
	return strncmp(self->script + self->at, bytes, strlen(bytes)) == 0;
}

static List *
variable_names(Jsonb *variables)
{
	JsonbIterator *iterator = variables ? JsonbIteratorInit(&variables->root) : NULL;
	JsonbIteratorToken token;
	List *names = NIL;
	JsonbValue key;

	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			names = lappend(names, pnstrdup(key.val.string.val, key.val.string.len));
	}
	return names;
}

/* The value of the ${name} that is next, which is passed over. */
static char *
take_variable(Expander *self)
{
	const char *name = self->script + self->at + 2;
	int length = (int) strcspn(name, "}\n");
	JsonbValue *value =
		self->variables ? getKeyJsonValueFromContainer(&self->variables->root, name, length, NULL) :
						  NULL;
	List *names;

	self->blame->offset = self->at;
	if (name[length] != '}')
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("\"${\" has no closing brace"));
	self->at += length + 3;
	if (value != NULL && value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	if (value != NULL && value->type != jbvNull)
		return JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0);
	names = variable_names(self->variables);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_PARAMETER),
			errmsg("variable \"%.*s\" has no value", length, name),
			names != NIL ? errhint("The nearest names are: %s.",
								   names_nearest(pnstrdup(name, length), names)) :
						   errhint("Give it one in the argument variables."));
	return NULL;
}

/* Within quotes a value is only text, so the characters that would end them are doubled. */
static void
expand_variable(Expander *self, const char *doubled)
{
	int origin = self->at;

	for (const char *c = take_variable(self); *c != '\0'; c++)
	{
		add_byte(self->text, *c, origin);
		if (strchr(doubled, *c) != NULL)
			add_byte(self->text, *c, origin);
	}
}

/*
 * Copy a quoted string or name, whose quote is the first of the special characters.  A doubled
 * quote just opens the next.  The server's scanner will complain if the quote is never closed.
 */
static void
keep_quoted(Expander *self, const char *special)
{
	keep(self, 1);
	while (self->script[self->at] != '\0' && self->script[self->at] != *special)
	{
		if (is_at(self, "${"))
			expand_variable(self, special);
		else
			keep(self, strchr(special, self->script[self->at]) ? 2 : 1);
	}
	keep(self, 1);
}

/* Spark's names ignore case even in backticks, so a plain one is folded as it is without them. */
static void
convert_backticks(Expander *self)
{
	int origin = self->at++;
	StringInfoData name;
	bool is_plain = true;

	initStringInfo(&name);
	while (!is_at(self, "`") || is_at(self, "``"))
	{
		self->blame->offset = origin;
		if (self->script[self->at] == '\0')
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("a backtick is never closed"));
		if (is_at(self, "${"))
			appendStringInfoString(&name, take_variable(self));
		else
		{
			appendStringInfoChar(&name, self->script[self->at]);
			self->at += is_at(self, "``") ? 2 : 1;
		}
	}
	self->at++;
	for (int i = 0; i < name.len; i++)
		is_plain &=
			IS_HIGHBIT_SET(name.data[i]) || isalnum((uint8) name.data[i]) || name.data[i] == '_';
	add_byte(self->text, '"', origin);
	for (int i = 0; i < name.len; i++)
	{
		add_byte(self->text, is_plain ? (char) pg_ascii_tolower(name.data[i]) : name.data[i],
				 origin);
		if (name.data[i] == '"')
			add_byte(self->text, '"', origin);
	}
	add_byte(self->text, '"', origin);
}

static void
keep_block_comment(Expander *self)
{
	int depth = 0;

	do
	{
		int step = is_at(self, "/*") - is_at(self, "*/");

		depth += step;
		keep(self, step != 0 ? 2 : 1);
	} while (depth > 0 && self->script[self->at] != '\0');
}

static size_t
word_length(const char *word, bool with_dollars)
{
	size_t length = 0;

	while (isalnum((uint8) word[length]) || IS_HIGHBIT_SET(word[length]) || word[length] == '_' ||
		   (with_dollars && word[length] == '$' && word[length + 1] != '{'))
		length++;
	return length;
}

/* Nothing is expanded between dollar quotes, which is the way to write "${" itself. */
static void
keep_dollar(Expander *self)
{
	const char *start = self->script + self->at;
	size_t length = word_length(start + 1, false) + 2;
	const char *end =
		start[length - 1] == '$' ? strstr(start + length, pnstrdup(start, length)) : NULL;

	keep(self, end ? end - start + length : 1);
}

static void
expand_next(Expander *self)
{
	const char *next = self->script + self->at;

	if (is_at(self, "--"))
		keep(self, strcspn(next, "\r\n"));
	else if (is_at(self, "/*"))
		keep_block_comment(self);
	else if (is_at(self, "${"))
		expand_variable(self, "");
	else if (*next == '$')
		keep_dollar(self);
	else if (*next == '`')
		convert_backticks(self);
	else if (*next == '\'' || *next == '"')
		keep_quoted(self, *next == '"' ? "\"" : "'");
	else if (is_at(self, "E'") || is_at(self, "e'"))
	{
		keep(self, 1);
		keep_quoted(self, "'\\");
	}
	else if (is_at(self, BOM) && GetDatabaseEncoding() == PG_UTF8)
		self->at += (int) strlen(BOM);
	else
		keep(self, Max(word_length(next, true), 1));
}

/* The script as the server's scanner can read it.  The variables are an object, or NULL. */
Text *
text_expand(Blame *blame, Jsonb *variables)
{
	Expander self = {blame, variables, blame->script, 0, text_create()};

	while (self.script[self.at] != '\0')
	{
		CHECK_FOR_INTERRUPTS();
		expand_next(&self);
	}
	return self.text;
}

/* Where in the script an error is. */
int
blame_offset(const Blame *blame, const ErrorData *error)
{
	if (error->internalpos <= 0)
		return blame->offset;
	foreach_ptr(Text, text, blame->texts)
	{
		if (string_equal(error->internalquery, text->bytes.data))
			return text->origins[pg_mbcharcliplen(text->bytes.data, text->bytes.len,
												  error->internalpos - 1)];
	}
	return blame->offset;
}

/*
 * Give an error its place in the script, and show that line in place of any query.  For people the
 * place starts the message.  For programs it is an internal position that has no internal query.
 */
void
blame_place(const Blame *blame, int offset, ErrorData *error)
{
	const char *start = blame->script;
	int line = 1;

	for (const char *c = start; c < blame->script + offset; c++)
	{
		line += *c == '\n';
		start = *c == '\n' ? c + 1 : start;
	}
	if (strncmp(start, BOM, strlen(BOM)) == 0 && start < blame->script + offset)
		start += strlen(BOM);
	error->context = psprintf("line %d of the script: %.*s", line,
							  pg_mbcliplen(start, (int) strcspn(start, "\r\n"), 200), start);
	error->internalquery = NULL;
	error->internalpos = error->cursorpos = 0;
	if (dlt_script_error_prefix)
		error->message =
			psprintf("line %d, column %d: %s", line,
					 pg_mbstrlen_with_len(start, (int) (blame->script + offset - start)) + 1,
					 error->message);
	else
		error->internalpos = pg_mbstrlen_with_len(blame->script, offset) + 1;
}
