/*
 * Avro's schemas.
 */
#ifndef DLT_AVRO_SCHEMA_H
#define DLT_AVRO_SCHEMA_H

#include "format/document/type.h"

/* Our own properties: the name of a type in pg_catalog, and that of a field's column. */
#define TYPE_PROPERTY "dlt.type"
#define COLUMN_PROPERTY "dlt.column"

extern SchemaType *avro_parse_schema(const char *text, List *references, char **fault);
extern bool avro_is_primitive_name(const char *name);

#endif
