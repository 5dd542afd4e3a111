/*
 * Having protoc compile a schema.
 */
#ifndef DLT_FORMAT_PROTOBUF_PROTOC_H
#define DLT_FORMAT_PROTOBUF_PROTOC_H

#include "format/document/schemas.h"

extern const char *protoc_compile(const RegisteredSchema *schema, Slice *descriptors);

#endif
