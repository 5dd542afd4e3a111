/*
 * Writing decoded Protobuf as JSON.
 */
#ifndef DLT_FORMAT_PROTOBUF_WRITE_H
#define DLT_FORMAT_PROTOBUF_WRITE_H

#include "format/document/typed.h"

extern void protobuf_write_json(const TypedValue *value, StringInfo out);
extern void protobuf_write_default(const TypedValue *value, Field *json);

#endif
