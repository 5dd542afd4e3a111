/*
 * A JSON object or array as fields.
 *
 * The server's lexer gives the tokens.  Only the outermost level is taken apart: what is nested
 * is checked and stays text, to be parsed by the type that takes it.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"

#include "format/bounds.h"
#include "format/json.h"
#include "util/compat.h"

typedef struct Splitter
{
	JsonLexContext *lexer;
	JsonParseErrorType error;
} Splitter;

static JsonLexContext *
create_lexer(const char *text, int length, bool unescapes)
{
	return makeJsonLexContextCstringLen(NULL, unconstify(char *, text), length,
										GetDatabaseEncoding(), unescapes);
}

/* A string's escapes are read apart, so that one bad escape costs just that field. */
static void
unescape(Field *field)
{
	JsonLexContext *lexer;

	field->value = field->json + 1;
	field->length = field->json_length - 2;
	if (memchr(field->value, '\\', field->length) == NULL)
		return;
	lexer = create_lexer(field->json, field->json_length, true);
	if (json_lex(lexer) != JSON_SUCCESS)
	{
		field->kind = FIELD_UNREADABLE;
		return;
	}
	field->value = ((StringInfo) lexer->strval)->data;
	field->length = ((StringInfo) lexer->strval)->len;
}

/* Set a field's value from one value of JSON, whose tokens are valid. */
void
json_set_field(Field *field, const char *text, int length)
{
	field->value = field->json = text;
	field->length = field->json_length = length;
	field->kind = *text == '"'				   ? FIELD_STRING :
				  *text == '{' || *text == '[' ? FIELD_NESTED :
				  *text == 't' || *text == 'f' ? FIELD_BOOLEAN :
				  *text == 'n'				   ? FIELD_NULL :
												 FIELD_NUMBER;
	if (field->kind == FIELD_STRING)
		unescape(field);
}

static bool
advance(Splitter *splitter)
{
	return (splitter->error = json_lex(splitter->lexer)) == JSON_SUCCESS;
}

static bool
expect(Splitter *splitter, bool is_met, JsonParseErrorType error)
{
	if (!is_met)
		splitter->error =
			splitter->lexer->token_type == JSON_TOKEN_END ? JSON_EXPECTED_MORE : error;
	return is_met;
}

static bool
check_nested(Splitter *splitter, const Field *field)
{
	JsonLexContext *lexer = create_lexer(field->json, field->json_length, false);

	if ((splitter->error = pg_parse_json(lexer, &nullSemAction)) != JSON_SUCCESS)
		splitter->lexer = lexer;
	return splitter->error == JSON_SUCCESS;
}

/* Take the value at the present token, and go past it. */
static bool
take_value(Splitter *splitter, Field *field)
{
	JsonLexContext *lexer = splitter->lexer;
	const char *start = lexer->token_start;
	int depth = 0;

	for (;;)
	{
		JsonTokenType token = lexer->token_type;
		bool closes = token == JSON_TOKEN_OBJECT_END || token == JSON_TOKEN_ARRAY_END;
		bool is_inner = closes || token == JSON_TOKEN_COMMA || token == JSON_TOKEN_COLON;

		if (!expect(splitter, token != JSON_TOKEN_END && (depth > 0 || !is_inner),
					JSON_EXPECTED_JSON))
			return false;
		depth += (token == JSON_TOKEN_OBJECT_START || token == JSON_TOKEN_ARRAY_START) - closes;
		if (depth == 0)
			break;
		if (!advance(splitter))
			return false;
	}
	json_set_field(field, start, (int) (lexer->token_terminator - start));
	return (field->kind != FIELD_NESTED || check_nested(splitter, field)) && advance(splitter);
}

static bool
take_member(Splitter *splitter, Record *record, JsonNamer namer, void *arg)
{
	Field *field = record_add_field(record);
	Field name;

	if (namer == NULL)
		return record->count <= MAX_ARRAY_ELEMENTS && take_value(splitter, field);
	if (!expect(splitter, splitter->lexer->token_type == JSON_TOKEN_STRING, JSON_EXPECTED_STRING) ||
		!take_value(splitter, &name) ||
		!expect(splitter, splitter->lexer->token_type == JSON_TOKEN_COLON, JSON_EXPECTED_COLON) ||
		!advance(splitter))
		return false;
	namer(field, record->count - 1, name.value, name.length, arg);
	return take_value(splitter, field);
}

static bool
take_members(Splitter *splitter, Record *record, JsonNamer namer, void *arg)
{
	JsonLexContext *lexer = splitter->lexer;
	JsonTokenType last = namer ? JSON_TOKEN_OBJECT_END : JSON_TOKEN_ARRAY_END;

	/* The caller has seen the opening bracket, so that cannot fail. */
	(void) advance(splitter);
	if (!advance(splitter))
		return false;
	if (lexer->token_type == last)
		return true;
	while (take_member(splitter, record, namer, arg))
	{
		if (lexer->token_type != JSON_TOKEN_COMMA)
			return expect(splitter, lexer->token_type == last,
						  namer ? JSON_EXPECTED_OBJECT_NEXT : JSON_EXPECTED_ARRAY_NEXT);
		if (!advance(splitter))
			break;
	}
	return false;
}

/*
 * Make a field of each member of an object, which the namer names; or, without a namer, of each
 * element of an array.  The text must be just that, with its brackets in balance.  The fault may be
 * NULL.  Call in a short-lived memory context.
 */
bool
json_split(const char *text, int length, Record *record, JsonNamer namer, void *arg,
		   JsonFault *fault)
{
	Splitter splitter = {create_lexer(text, length, false)};

	record->count = 0;
	if (take_members(&splitter, record, namer, arg))
		return true;
	if (fault != NULL)
		*fault = (JsonFault){
			splitter.lexer->token_start ? (int) (splitter.lexer->token_start - text) : length,
			json_errdetail(splitter.error, splitter.lexer)};
	return false;
}
