/*
 * Protobuf's scalars as typed values.
 */
#ifndef DLT_FORMAT_PROTOBUF_SCALAR_H
#define DLT_FORMAT_PROTOBUF_SCALAR_H

#include "format/protobuf/message.h"
#include "format/protobuf/wire.h"

extern const SchemaType scalar_null;

extern WireType scalar_wire_type(ProtoKind kind);
extern const SchemaType *scalar_schema_type(const ProtoField *field);
extern bool scalar_from_wire(const ProtoField *field, const WireField *wire, TypedValue *value);
extern const char *scalar_check_string(TypedValue *value);
extern bool scalar_set_default(ProtoField *field, const Slice *stated);

#endif
