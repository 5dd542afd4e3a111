/*
 * The Avro schema that a sink gives its rows.
 */
#ifndef DLT_AVRO_LAYOUT_H
#define DLT_AVRO_LAYOUT_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "format/value/input.h"

typedef enum AvroForm
{
	FORM_BOOLEAN,
	FORM_INT,
	FORM_LONG,
	FORM_FLOAT,
	FORM_DOUBLE,
	FORM_DECIMAL,
	FORM_DATE,
	FORM_TIME,
	FORM_TIMESTAMP,
	FORM_BYTES,
	FORM_STRING,
	FORM_JSON /* in a string */
} AvroForm;

/* Of an array, all but the name are those of its elements. */
typedef struct AvroColumn
{
	const char *name;
	int name_length;
	bool is_array;
	Oid type;
	AvroForm form;
	int precision; /* of a decimal */
	int scale;
	TypeInput input;
} AvroColumn;

extern List *avro_layout(TupleDesc desc);
extern char *avro_layout_name(const char *record, bool is_key);
extern char *avro_layout_schema(const char *name, List *columns, bool is_key);

#endif
