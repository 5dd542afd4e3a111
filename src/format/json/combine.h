/*
 * Combining the types of a JSON Schema's parts.
 */
#ifndef DLT_FORMAT_JSON_COMBINE_H
#define DLT_FORMAT_JSON_COMBINE_H

#include "format/document/type.h"

/* A callback of a format raises no error, so the parser gives up after this much work. */
#define MAX_SCHEMA_WORK (INT64CONST(256) * 1024 * 1024)

typedef enum Combination
{
	COMBINE_EITHER, /* a value has one of the types, as with oneOf */
	COMBINE_BOTH	/* it has both, as with allOf */
} Combination;

extern SchemaType *json_type_make(SchemaKind kind, const char *sql_type);
extern SchemaType *json_type_any(void);
extern SchemaType *json_types_combine(Combination how, SchemaType *a, SchemaType *b, int64 *work);

#endif
