/*
 * Avro's schemas.
 */
#ifndef DLT_AVRO_SCHEMA_H
#define DLT_AVRO_SCHEMA_H

#include "nodes/pg_list.h"

#include "format/value/logical.h"
#include "format/value/record.h"

/* Our own properties: the name of a type in pg_catalog, and that of a field's column. */
#define TYPE_PROPERTY "dlt.type"
#define COLUMN_PROPERTY "dlt.column"

typedef enum AvroKind
{
	AVRO_NULL,
	AVRO_BOOLEAN,
	AVRO_INT,
	AVRO_LONG,
	AVRO_FLOAT,
	AVRO_DOUBLE,
	AVRO_BYTES,
	AVRO_STRING, /* the last of the primitive ones */
	AVRO_ARRAY,
	AVRO_MAP,
	AVRO_RECORD,
	AVRO_ENUM,
	AVRO_FIXED,
	AVRO_UNION
} AvroKind;

/* Types form a cycle where a record holds itself. */
typedef struct AvroType
{
	AvroKind kind;
	Logical logical;
	const char *name;		/* the full one, or NULL */
	const char *sql_type;	/* the name of the type that it was made from, or NULL */
	int size;				/* of a fixed */
	struct AvroType *items; /* of an array or a map */
	List *members;			/* a record's AvroFields, an enum's symbols, or a union's AvroTypes */
} AvroType;

typedef struct AvroField
{
	const char *name;
	char *label; /* the name as JSON has it, with a colon */
	int label_length;
	AvroType *type;
	List *aliases;
	Field fallback; /* its default, without JSON if it has none */
} AvroField;

extern AvroType *avro_parse_schema(const char *text, List *references, char **fault);
extern bool avro_is_primitive_name(const char *name);
extern void avro_set_connect_name(AvroType *type, const char *name, const Field *parameters);
extern const AvroType *avro_without_null(const AvroType *type);
extern const AvroType *avro_field_type(const AvroType *record, const char *name);
extern bool avro_is_named(const char *full_name, const char *name);

/* Does it become an object with a member for each of its fields?  The type may be NULL. */
static inline bool
avro_has_fields(const AvroType *type)
{
	return type != NULL && type->kind == AVRO_RECORD && type->logical.kind == LOGICAL_NONE;
}

#endif
