/*
 * Messages in one piece, to be kept in memory or in a temporary file.
 */
#ifndef DLT_SOURCE_KAFKA_PACKED_H
#define DLT_SOURCE_KAFKA_PACKED_H

#include "format/message/message.h"

extern bytea *message_pack(const Message *message);
extern const Message *message_unpack(const bytea *packed, const char *topic);

#endif
