/*
 * Decoding a Protobuf message.
 */
#ifndef DLT_FORMAT_PROTOBUF_DECODE_H
#define DLT_FORMAT_PROTOBUF_DECODE_H

#include "format/protobuf/message.h"

#define NOT_PROTOBUF "it is not valid Protobuf: "

extern const char *protobuf_decode(const ProtoMessage *message, Slice bytes, TypedValue *value);

#endif
