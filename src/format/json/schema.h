/*
 * A JSON Schema as a tree of types.
 */
#ifndef DLT_FORMAT_JSON_SCHEMA_H
#define DLT_FORMAT_JSON_SCHEMA_H

#include "format/document/schemas.h"

extern const char *json_parse_schema(KnownSchema *schema, const RegisteredSchema *registered);

#endif
