/*
 * The schemas that Kafka Connect puts in its JSON.
 */
#ifndef DLT_CONNECT_H
#define DLT_CONNECT_H

#include "format/avro/schema.h"

extern AvroType *connect_parse_schema(const Field *json);

#endif
