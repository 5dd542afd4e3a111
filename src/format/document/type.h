/*
 * The types that a message's schema describes.
 *
 * The schemas of all formats are parsed to this one tree.  Its kinds are Avro's, which Kafka
 * Connect and Protobuf also map to.
 */
#ifndef DLT_FORMAT_DOCUMENT_TYPE_H
#define DLT_FORMAT_DOCUMENT_TYPE_H

#include "nodes/pg_list.h"

#include "format/value/logical.h"
#include "format/value/record.h"

typedef enum SchemaKind
{
	SCHEMA_NULL,
	SCHEMA_BOOLEAN,
	SCHEMA_INT,
	SCHEMA_LONG,
	SCHEMA_FLOAT,
	SCHEMA_DOUBLE,
	SCHEMA_BYTES,
	SCHEMA_STRING,
	SCHEMA_ARRAY,
	SCHEMA_MAP,
	SCHEMA_RECORD,
	SCHEMA_ENUM,
	SCHEMA_FIXED,
	SCHEMA_UNION
} SchemaKind;

/* Types form a cycle where a record holds itself. */
typedef struct SchemaType
{
	SchemaKind kind;
	Logical logical;
	const char *name;		  /* the full one, or NULL */
	const char *sql_type;	  /* the name of the type that it was made from, or NULL */
	int size;				  /* of a fixed */
	struct SchemaType *items; /* of an array or a map */
	List *members; /* a record's SchemaFields, an enum's symbols, or a union's SchemaTypes */
} SchemaType;

typedef struct SchemaField
{
	const char *name;
	char *label; /* the name as JSON has it, with a colon */
	int label_length;
	SchemaType *type;
	List *aliases;
	int number;			 /* that stays with it when it is renamed, or 0 */
	Field default_value; /* its default, without JSON if it has none */
} SchemaField;

extern bool type_kind_is_primitive(SchemaKind kind);
extern bool type_read_property(const Field *json, int *number);
extern void type_set_logical(SchemaType *type, const char *name, const Field *precision,
							 const Field *scale);
extern void type_set_connect_name(SchemaType *type, const char *name, const Field *parameters);
extern const SchemaType *type_without_null(const SchemaType *type);
extern const SchemaType *type_of_field(const SchemaType *record, const char *name);
extern bool type_is_named(const char *full_name, const char *name);

/* Is it a record, other than one that stands for a decimal?  The type may be NULL. */
static inline bool
type_has_fields(const SchemaType *type)
{
	return type != NULL && type->kind == SCHEMA_RECORD && type->logical.kind == LOGICAL_NONE;
}

/* Is a value of this type, which is no union, an object or an array in JSON? */
static inline bool
type_is_nested(const SchemaType *type)
{
	return type->kind == SCHEMA_ARRAY || type->kind == SCHEMA_MAP || type_has_fields(type);
}

#endif
