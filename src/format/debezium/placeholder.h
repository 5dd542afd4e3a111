/*
 * What Debezium sends for a large value that an update left alone, and that is not in the log.
 */
#ifndef DLT_FORMAT_DEBEZIUM_PLACEHOLDER_H
#define DLT_FORMAT_DEBEZIUM_PLACEHOLDER_H

#include "format/document/typed.h"

#define PLACEHOLDER "__debezium_unavailable_value"
#define PLACEHOLDER_LENGTH ((int) sizeof(PLACEHOLDER) - 1)
#define MAX_PLACEHOLDER_BYTES 4096

extern bool placeholder_matches(const Field *field, const SchemaType *type);
extern bool placeholder_may_be(const TypedValue *value);
extern bool placeholder_may_be_array(const TypedValue *elements, int count);

/* A quick test that most values fail. */
static inline bool
placeholder_may_match(const Field *field)
{
	return field->length >= PLACEHOLDER_LENGTH && field->length <= MAX_PLACEHOLDER_BYTES;
}

#endif
