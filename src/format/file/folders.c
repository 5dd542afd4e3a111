/*
 * The fields that a file gets from folders such as day=2026-03-25.
 *
 * Hive began the custom, and Spark, Arrow and DuckDB follow it.  Names and values are UTF-8 with
 * percent escapes.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "format/file/folders.h"
#include "format/value/record.h"
#include "format/value/utf8.h"

#define NULL_VALUE "__HIVE_DEFAULT_PARTITION__"

/* If the escapes give no text, as in 50%ab, the percent signs were meant as they stand. */
static char *
unescape(const char *start, const char *end)
{
	char *written = pnstrdup(start, end - start);
	const char *next = pg_server_to_any(written, (int) (end - start), PG_UTF8);
	char *bytes = palloc(strlen(next) + 1);
	const char *text = bytes;
	int length = 0;

	for (; *next != '\0'; length++)
	{
		bool is_escape = *next == '%' && isxdigit((uint8) next[1]) && isxdigit((uint8) next[2]);

		if (is_escape)
			(void) hex_decode(next + 1, 2, bytes + length);
		else
			bytes[length] = *next;
		next += is_escape ? 3 : 1;
	}
	return utf8_to_server(&text, &length) == NULL ? pnstrdup(text, length) : written;
}

/* A Field for each such folder of a file, from the outermost.  The name starts with the volume. */
List *
folder_fields(const char *file)
{
	const char *start = strchr(file, '/');
	List *fields = NIL;

	for (const char *end; start != NULL && (end = strchr(++start, '/')) != NULL; start = end)
	{
		const char *equals = memchr(start, '=', end - start);
		Field *field;

		if (equals == NULL || equals == start)
			continue;
		field = palloc0(sizeof(Field));
		field->name = unescape(start, equals);
		field->value = unescape(equals + 1, end);
		field->length = (int) strlen(field->value);
		field->kind = strcmp(field->value, NULL_VALUE) == 0 ? FIELD_NULL : FIELD_TEXT;
		field->is_quoted = true;
		field->column = -1;
		fields = lappend(fields, field);
	}
	return fields;
}
