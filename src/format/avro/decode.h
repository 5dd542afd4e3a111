/*
 * Reading Avro's binary encoding, as JSON.
 */
#ifndef DLT_AVRO_DECODE_H
#define DLT_AVRO_DECODE_H

#include "format/avro/schema.h"
#include "format/value/wire.h"

extern const AvroType *avro_take_branch(const AvroType *type, Slice *bytes);
extern char *avro_to_json(const AvroType *type, Slice bytes, StringInfo out);

#endif
