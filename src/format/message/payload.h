/*
 * Writing a jsonb object as the key or value of a message.
 */
#ifndef DLT_PAYLOAD_H
#define DLT_PAYLOAD_H

#include "access/tupdesc.h"
#include "lib/stringinfo.h"
#include "utils/jsonb.h"

#include "format/message/message.h"

typedef struct PayloadWriter PayloadWriter;

extern PayloadWriter *payload_writer_create(MessageFormat format, const char *record,
											TupleDesc columns, bool is_key);
extern const char *payload_schema_name(const PayloadWriter *self);
extern const char *payload_schema(const PayloadWriter *self);
extern void payload_write(PayloadWriter *self, int32 schema_id, Jsonb *object, StringInfo out);

#endif
