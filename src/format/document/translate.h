/*
 * Translating JSON that a schema describes to the JSON that a column's type can read.
 */
#ifndef DLT_FORMAT_DOCUMENT_TRANSLATE_H
#define DLT_FORMAT_DOCUMENT_TRANSLATE_H

#include "format/document/type.h"
#include "format/value/wire.h"

typedef enum BytesStyle
{
	BYTES_BASE64,	 /* as Kafka Connect writes them */
	BYTES_CHARACTERS /* as Avro's defaults do, one for each byte */
} BytesStyle;

extern bool translate_base64(const Field *field, Slice *bytes);
extern bool translate_hex(const char *text, int length, Slice *bytes);
extern bool translate_utf8(const Field *field, Slice *bytes);
extern bool translate_field(const SchemaType *type, Field *field);
extern bool translate_value(const SchemaType *type, const Field *field, BytesStyle style,
							bool is_element, StringInfo out);

#endif
