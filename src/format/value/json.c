/*
 * A JSON object or array as fields.
 *
 * Only the outermost level is taken apart: what is nested is checked and stays text, to be parsed
 * by the type that takes it.  Any text may be given that is valid in the database's encoding.  We
 * scan it ourselves, which is several times as fast as taking the server's tokens and bounds the
 * depth; the server's parser only words the faults.
 */
#include "postgres.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "common/jsonapi.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "format/value/bounds.h"
#include "format/value/json.h"
#include "format/value/utf8.h"
#include "util/compat.h"

#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))
#define UNICODE_ESCAPE_DIGITS 4

/* The functions that skip something return where it ends, or NULL if it is not there. */
typedef struct Scanner
{
	const char *end;
	int depth;
	bool has_escape; /* the last string has one */
	char *excess;	 /* the limit that was passed, if that is what is wrong */
} Scanner;

static const char *skip_nested(Scanner *scan, const char *at);

/*
 * Count the bytes at the start that need no escape in a string: sixteen at a time with SSE2, then
 * eight at a time within a word (SWAR), then singly.
 */
static pg_attribute_always_inline int
count_plain(const char *text, const char *end)
{
	const char *at = text;

#ifdef __SSE2__
	for (__m128i bytes; end - at >= (int) sizeof(bytes); at += sizeof(bytes))
	{
		__m128i controls;
		__m128i marks;
		uint32 found;

		memcpy(&bytes, at, sizeof(bytes));
		controls = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(' ' - 1)), bytes);
		marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
							 _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
		found = _mm_movemask_epi8(_mm_or_si128(controls, marks));
		if (found != 0)
			return (int) (at - text) + pg_rightmost_one_pos32(found);
	}
#endif
	for (uint64 word; end - at >= (int) sizeof(word); at += sizeof(word))
	{
		uint64 found;

		/* A subtraction sets the top bit of the first byte that is less than what it takes away. */
		memcpy(&word, at, sizeof(word));
#ifdef WORDS_BIGENDIAN
		word = pg_bswap64(word);
#endif
		found = ((word - EACH_BYTE(' ')) | ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
				 ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1))) &
				~word & EACH_BYTE(0x80);
		if (found != 0)
			return (int) (at - text) + (pg_rightmost_one_pos64(found) / BITS_PER_BYTE);
	}
	while (at < end && (uint8) *at >= ' ' && *at != '"' && *at != '\\')
		at++;
	return (int) (at - text);
}

static inline bool
is_at(const Scanner *scan, const char *at, char c)
{
	return at < scan->end && *at == c;
}

static inline const char *
skip_spaces(const Scanner *scan, const char *at)
{
	while (at < scan->end && (uint8) *at <= ' ' &&
		   (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
		at++;
	return at;
}

/* The start is after the backslash. */
static const char *
skip_escape(const Scanner *scan, const char *at)
{
	if (is_at(scan, at, '"'))
		return at + 1;
	if (!is_at(scan, at, 'u'))
		return at < scan->end && *at != '\0' && strchr("\"\\/bfnrt", *at) != NULL ? at + 1 : NULL;
	for (int i = 0; i < UNICODE_ESCAPE_DIGITS; i++)
	{
		if (++at == scan->end || !isxdigit((uint8) *at))
			return NULL;
	}
	return at + 1;
}

static pg_attribute_always_inline const char *
skip_string(Scanner *scan, const char *at)
{
	scan->has_escape = false;
	for (at++; at != NULL; at = skip_escape(scan, at + 1))
	{
		at += count_plain(at, scan->end);
		if (!is_at(scan, at, '\\'))
			return is_at(scan, at, '"') ? at + 1 : NULL;
		scan->has_escape = true;
	}
	return NULL;
}

static inline const char *
skip_digits(const Scanner *scan, const char *start)
{
	const char *at = start;

	while (at < scan->end && *at >= '0' && *at <= '9')
		at++;
	return at > start ? at : NULL;
}

static pg_attribute_always_inline const char *
skip_number(const Scanner *scan, const char *at)
{
	at += *at == '-';
	at = is_at(scan, at, '0') ? at + 1 : skip_digits(scan, at);
	if (at != NULL && is_at(scan, at, '.'))
		at = skip_digits(scan, at + 1);
	if (at != NULL && (is_at(scan, at, 'e') || is_at(scan, at, 'E')))
		at = skip_digits(scan, at + 1 + (is_at(scan, at + 1, '+') || is_at(scan, at + 1, '-')));
	return at;
}

static inline const char *
skip_word(const Scanner *scan, const char *at, const char *word)
{
	int length = (int) strlen(word);

	return scan->end - at >= length && memcmp(at, word, length) == 0 ? at + length : NULL;
}

static pg_attribute_always_inline const char *
skip_value(Scanner *scan, const char *at)
{
	if (at == scan->end)
		return NULL;
	switch (*at)
	{
		case '"':
			return skip_string(scan, at);
		case '{':
		case '[':
			return skip_nested(scan, at);
		case 't':
			return skip_word(scan, at, "true");
		case 'f':
			return skip_word(scan, at, "false");
		case 'n':
			return skip_word(scan, at, "null");
		default:
			return skip_number(scan, at);
	}
}

/* Read a valid escape from its backslash on.  It may be half of a surrogate pair. */
pg_wchar
json_take_escape(const char **at)
{
	static const char letters[] = "\"\\/bfnrt";
	char letter = (*at)[1];
	pg_wchar code = 0;

	*at += 2;
	if (letter == '"')
		return letter;
	if (letter != 'u')
		return (uint8) "\"\\/\b\f\n\r\t"[strchr(letters, letter) - letters];
	for (int i = 0; i < UNICODE_ESCAPE_DIGITS; i++, (*at)++)
		code = (code * 16) + (**at <= '9' ? **at - '0' : (**at | 0x20) - 'a' + 10);
	return code;
}

/* Write the character of an escape, which is never longer.  NULL if text cannot hold it. */
static char *
put_escaped(const char **at, char *out)
{
	pg_wchar code = json_take_escape(at);
	uint8 bytes[MAX_MULTIBYTE_CHAR_LEN];
	const char *character = (char *) bytes;
	int length;

	if (code > 0 && code < 0x80)
	{
		*out = (char) code;
		return out + 1;
	}
	if (is_utf16_surrogate_first(code) && **at == '\\')
	{
		pg_wchar second = json_take_escape(at);

		code = is_utf16_surrogate_second(second) ? surrogate_pair_to_codepoint(code, second) : 0;
	}
	length = pg_utf_mblen(unicode_to_utf8(code, bytes));
	if (utf8_to_server(&character, &length) != NULL)
		return NULL;
	memcpy(out, character, length);
	return out + length;
}

/* Replace a string's escapes.  One that text cannot hold makes just this field unreadable. */
static void
unescape(Field *field)
{
	const char *at = field->value;
	const char *end = at + field->length;
	char *result = palloc(field->length);
	char *out = result;

	while (at < end)
	{
		if (*at != '\\')
			*out++ = *at++;
		else if ((out = put_escaped(&at, out)) == NULL)
		{
			field->kind = FIELD_UNREADABLE;
			return;
		}
	}
	field->value = result;
	field->length = (int) (out - result);
}

static inline void
set_field(Field *field, const char *text, int length, bool has_escape)
{
	bool is_string = *text == '"';

	field->json = text;
	field->json_length = length;
	field->value = text + is_string;
	field->length = length - (2 * is_string);
	if (is_string)
		field->kind = FIELD_STRING;
	else if (*text == '{' || *text == '[')
		field->kind = FIELD_NESTED;
	else if (*text == 't' || *text == 'f')
		field->kind = FIELD_BOOLEAN;
	else
		field->kind = *text == 'n' ? FIELD_NULL : FIELD_NUMBER;
	if (is_string && has_escape)
		unescape(field);
}

/* Set a field's value from one valid value of JSON. */
void
json_set_field(Field *field, const char *text, int length)
{
	set_field(field, text, length, memchr(text, '\\', length) != NULL);
}

/* Skip a member's name, up to its value.  The name may be NULL. */
static pg_attribute_always_inline const char *
skip_name(Scanner *scan, const char *start, Field *name)
{
	const char *at = is_at(scan, start, '"') ? skip_string(scan, start) : NULL;

	if (at == NULL)
		return NULL;
	if (name != NULL)
		set_field(name, start, (int) (at - start), scan->has_escape);
	at = skip_spaces(scan, at);
	return is_at(scan, at, ':') ? skip_spaces(scan, at + 1) : NULL;
}

static pg_attribute_always_inline const char *
take_member(Scanner *scan, const char *at, Record *record, JsonNamer namer, void *arg)
{
	Field *field = record_add_field(record);
	const char *end;
	Field name;

	if (record->count > MAX_ARRAY_ELEMENTS)
	{
		scan->excess = psprintf("It has more members than the limit of %d.", MAX_ARRAY_ELEMENTS);
		return NULL;
	}
	if (namer != NULL)
	{
		at = skip_name(scan, at, &name);
		if (at == NULL)
			return NULL;
		namer(field, record->count - 1, name.value, name.length, arg);
	}
	end = skip_value(scan, at);
	if (end != NULL)
		set_field(field, at, (int) (end - at), scan->has_escape);
	return end;
}

/* Go through an object or array, and make fields of its members if there is a record for them. */
static pg_attribute_always_inline const char *
walk(Scanner *scan, const char *at, Record *record, JsonNamer namer, void *arg)
{
	char last = *at == '{' ? '}' : ']';

	at = skip_spaces(scan, at + 1);
	if (is_at(scan, at, last))
		return at + 1;
	for (;; at = skip_spaces(scan, at + 1))
	{
		if (record != NULL)
			at = take_member(scan, at, record, namer, arg);
		else
		{
			if (last == '}')
				at = skip_name(scan, at, NULL);
			if (at != NULL)
				at = skip_value(scan, at);
		}
		if (at == NULL)
			return NULL;
		at = skip_spaces(scan, at);
		if (!is_at(scan, at, ','))
			return is_at(scan, at, last) ? at + 1 : NULL;
	}
}

static const char *
skip_nested(Scanner *scan, const char *at)
{
	check_stack_depth();
	if (++scan->depth > MAX_JSON_DEPTH)
	{
		scan->excess = psprintf("It is nested deeper than the limit of %d levels.", MAX_JSON_DEPTH);
		return NULL;
	}
	at = walk(scan, at, NULL, NULL, NULL);
	scan->depth--;
	return at;
}

/* Have the server's parser word a fault.  It stops where we did, so it stays within our depth. */
static JsonFault
explain(const Scanner *scan, const char *text)
{
	int length = (int) (scan->end - text);
	JsonLexContext *lexer;
	JsonParseErrorType error;

	if (scan->excess != NULL)
		return (JsonFault){0, scan->excess};
	lexer = makeJsonLexContextCstringLen(NULL, pnstrdup(text, length), (int) strnlen(text, length),
										 GetDatabaseEncoding(), false);
	error = pg_parse_json(lexer, &nullSemAction);
	if (error == JSON_SUCCESS)
		return (JsonFault){0, pstrdup("It is a value of another kind.")};
	return (JsonFault){lexer->token_start ? (int) (lexer->token_start - lexer->input) : length,
					   json_errdetail(error, lexer)};
}

static bool
finish(const Scanner *scan, const char *text, const char *at, JsonFault *fault)
{
	if (at != NULL && skip_spaces(scan, at) == scan->end)
		return true;
	if (fault != NULL)
		*fault = explain(scan, text);
	return false;
}

/* Make one field of the text.  The fault may be NULL. */
bool
json_read(const char *text, int length, Field *field, JsonFault *fault)
{
	Scanner scan = {text + length};
	const char *start = skip_spaces(&scan, text);
	const char *end = skip_value(&scan, start);

	if (end != NULL)
		set_field(field, start, (int) (end - start), scan.has_escape);
	return finish(&scan, text, end, fault);
}

/*
 * Make a field of each member of an object, which the namer names; or, without a namer, of each
 * element of an array.  The fault may be NULL.  Call in a short-lived memory context.
 */
bool
json_split(const char *text, int length, Record *record, JsonNamer namer, void *arg,
		   JsonFault *fault)
{
	Scanner scan = {text + length, .depth = 1};
	const char *at = skip_spaces(&scan, text);

	record->count = 0;
	if (is_at(&scan, at, namer ? '{' : '['))
		at = walk(&scan, at, record, namer, arg);
	else
	{
		/* This finds out whether the text is too deep to be explained. */
		(void) skip_value(&scan, at);
		at = NULL;
	}
	return finish(&scan, text, at, fault);
}

static void
copy_name(Field *field, int position, const char *name, int length, void *arg)
{
	field->name = pnstrdup(name, length);
}

/* Make a record of an object's members, with their names.  False for any other value. */
bool
json_members(const Field *field, Record *record)
{
	*record = record_create();
	return json_is_object(field) &&
		   json_split(field->json, field->json_length, record, copy_name, NULL, NULL);
}

/* The same for the elements of an array. */
bool
json_elements(const Field *field, Record *record)
{
	*record = record_create();
	return json_is_array(field) &&
		   json_split(field->json, field->json_length, record, NULL, NULL, NULL);
}

#define LENGTH_BUCKETS 32

/* The names that are wanted, and a set of their positions for each length, modulo the buckets. */
typedef struct Names
{
	const char *const *names;
	uint32 by_length[LENGTH_BUCKETS];
} Names;

static void
find_name(Field *field, int position, const char *name, int length, void *arg)
{
	const Names *wanted = arg;

	field->column = -1;
	for (uint32 left = wanted->by_length[length % LENGTH_BUCKETS]; left != 0; left &= left - 1)
	{
		int i = pg_rightmost_one_pos32(left);
		const char *other = wanted->names[i];

		if (length > 0 && *other == *name && strncmp(other, name, length) == 0 &&
			other[length] == '\0')
			field->column = i;
	}
}

/*
 * Find the members of an object that have just these names, at most 32.  One that is absent is a
 * null without JSON.  False if the field is no valid object, or has one of them twice.
 */
bool
json_pick(const Field *object, const char *const *names, int count, Field *members)
{
	Record record = record_create();
	Names wanted = {names};
	bool is_valid;

	Assert(count <= (int) sizeof(*wanted.by_length) * BITS_PER_BYTE);
	for (int i = 0; i < count; i++)
		wanted.by_length[strlen(names[i]) % LENGTH_BUCKETS] |= UINT32_C(1) << i;
	is_valid = object->kind == FIELD_NESTED &&
			   json_split(object->json, object->json_length, &record, find_name, &wanted, NULL);
	for (int i = 0; i < count; i++)
		members[i] = (Field){FIELD_NULL};
	for (int i = 0; is_valid && i < record.count; i++)
	{
		int column = record.fields[i].column;

		if (column >= 0)
		{
			is_valid = members[column].json == NULL;
			members[column] = record.fields[i];
		}
	}
	pfree(record.fields);
	return is_valid;
}

/* Unlike escape_json(), this takes a length, and so zero bytes. */
void
json_put_string(StringInfo out, const char *text, int length)
{
	static const char escaped[] = "\"\\\b\f\n\r\t";
	const char *end = text + length;

	appendStringInfoCharMacro(out, '"');
	for (;; text++)
	{
		int plain = count_plain(text, end);
		const char *known;

		if (plain >= out->maxlen - out->len)
			enlargeStringInfo(out, plain);
		memcpy(out->data + out->len, text, plain);
		out->len += plain;
		text += plain;
		if (text == end)
			break;
		known = memchr(escaped, *text, sizeof(escaped) - 1);
		if (known != NULL)
			appendBinaryStringInfo(out, (char[]){'\\', "\"\\bfnrt"[known - escaped]}, 2);
		else
			appendStringInfo(out, "\\u%04x", *text);
	}
	appendStringInfoCharMacro(out, '"');
}
