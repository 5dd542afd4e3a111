/*
 * Values that a binary format has decoded, and making Datums of them.
 */
#ifndef DLT_FORMAT_DOCUMENT_TYPED_H
#define DLT_FORMAT_DOCUMENT_TYPED_H

#include "format/document/type.h"
#include "format/value/convert.h"

typedef struct TypedValue
{
	const SchemaType *type; /* in a union, that of the branch */
	Slice encoded;			/* for the format's split and to_json */
	union
	{
		int64 integer; /* also a boolean, or the scale of a variable decimal */
		float4 narrow;
		float8 wide;
	};

	/* A string or a symbol is in the database's encoding, and has no data if it has a zero byte. */
	Slice bytes;
} TypedValue;

extern bool typed_to_datum(Converter *column, const TypedValue *value, Datum *result);
extern bool typed_to_array(Converter *column, const TypedValue *elements, int count, Datum *result);

#endif
