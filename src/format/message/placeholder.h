/*
 * What Debezium sends for a large value that an update left alone, and that is not in the log.
 */
#ifndef DLT_PLACEHOLDER_H
#define DLT_PLACEHOLDER_H

#include "format/avro/schema.h"

#define PLACEHOLDER "__debezium_unavailable_value"
#define PLACEHOLDER_LENGTH ((int) sizeof(PLACEHOLDER) - 1)
#define MAX_PLACEHOLDER_BYTES 4096

extern bool placeholder_matches(const Field *field, const AvroType *type);

/* A quick test that most values fail. */
static inline bool
placeholder_may_match(const Field *field)
{
	return field->length >= PLACEHOLDER_LENGTH && field->length <= MAX_PLACEHOLDER_BYTES;
}

#endif
