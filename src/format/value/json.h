/*
 * A JSON object or array as fields.
 */
#ifndef DLT_FORMAT_VALUE_JSON_H
#define DLT_FORMAT_VALUE_JSON_H

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "format/value/record.h"

/* What is wrong with some JSON. */
typedef struct JsonFault
{
	int offset;
	char *detail;
} JsonFault;

/* A name that no zero byte follows. */
typedef void (*JsonNamer)(Field *field, int position, const char *name, int length, void *arg);

extern bool json_read(const char *text, int length, Field *field, JsonFault *fault);
extern bool json_split(const char *text, int length, Record *record, JsonNamer namer, void *arg,
					   JsonFault *fault);
extern bool json_members(const Field *field, Record *record);
extern bool json_elements(const Field *field, Record *record);
extern bool json_pick(const Field *object, const char *const *names, int count, Field *members);
extern void json_set_field(Field *field, const char *text, int length);
extern pg_wchar json_take_escape(const char **at);

extern void json_put_string(StringInfo out, const char *text, int length);

static inline bool
json_is_object(const Field *field)
{
	return field->kind == FIELD_NESTED && *field->json == '{';
}

static inline bool
json_is_array(const Field *field)
{
	return field->kind == FIELD_NESTED && *field->json == '[';
}

/* A copy of a string, or NULL for any other value. */
static inline char *
json_string(const Field *field)
{
	return field->kind == FIELD_STRING ? pnstrdup(field->value, field->length) : NULL;
}

#endif
