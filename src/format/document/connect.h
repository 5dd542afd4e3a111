/*
 * The schemas that Kafka Connect puts in its JSON.
 */
#ifndef DLT_FORMAT_DOCUMENT_CONNECT_H
#define DLT_FORMAT_DOCUMENT_CONNECT_H

#include "format/document/type.h"

extern bool connect_set_kind(SchemaType *type, const char *name);
extern SchemaType *connect_parse_schema(const Field *json);

#endif
