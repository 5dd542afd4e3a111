/*
 * The message types that stand for a time, a number or some other plain value.
 */
#ifndef DLT_FORMAT_PROTOBUF_WELLKNOWN_H
#define DLT_FORMAT_PROTOBUF_WELLKNOWN_H

#include "format/protobuf/message.h"

typedef struct WellKnown WellKnown;

extern const WellKnown *well_known_find(const ProtoMessage *message);
extern const SchemaType *well_known_type(const ProtoMessage *message);
extern void well_known_convert(const ProtoMessage *message, TypedValue *value);

#endif
