/*
 * What a message of Debezium's says of itself, apart from its row and its position.
 */
#ifndef DLT_FORMAT_DEBEZIUM_ENVELOPE_H
#define DLT_FORMAT_DEBEZIUM_ENVELOPE_H

#include "format/value/record.h"

/* The field with which ExtractNewRecordState marks a row as deleted, or as not. */
#define DELETED_FIELD "__deleted"

/* The field that Debezium adds to a key when it routes several tables to one topic. */
#define ROUTED_TABLE_FIELD "__dbz__physicalTableIdentifier"

extern bool envelope_is_event(const Field *value);
extern bool envelope_is_notice(const Field *value);
extern bool envelope_is_from_mysql(const Field *event);
extern const char *envelope_table(const Field *event);

#endif
