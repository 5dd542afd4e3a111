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

	/* For the format's split and to_json: its bytes, or the parts that were decoded from them. */
	union
	{
		Slice encoded;
		struct
		{
			struct TypedValue *parts;
			int count;
		};
	};
	union
	{
		int64 integer; /* also a boolean, or the scale of a variable decimal */
		float4 narrow;
		float8 wide;
	};

	/*
	 * A string or a symbol is in the database's encoding, and has no data if it has a zero byte.  A
	 * record has here the fields that came although its type lacks them.
	 */
	Slice bytes;
} TypedValue;

extern bool typed_to_datum(Converter *column, const TypedValue *value, Datum *result);
extern bool typed_to_array(Converter *column, const TypedValue *elements, int count, Datum *result);
extern void typed_put_scalar(StringInfo out, const TypedValue *value);
extern const char *typed_put_unreadable(StringInfo out, const Logical *logical, Slice raw,
										bool is_element);

static inline bool
typed_has_unknown_fields(const TypedValue *value)
{
	return type_has_fields(value->type) && value->bytes.length > 0;
}

#endif
