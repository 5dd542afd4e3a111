/*
 * Writing values that messages spell in their own ways as PostgreSQL's input functions take them.
 */
#ifndef DLT_FORMAT_DEBEZIUM_LITERAL_H
#define DLT_FORMAT_DEBEZIUM_LITERAL_H

#include "format/value/record.h"
#include "format/value/wire.h"

/* These return NULL if the value is not one of their kind. */
extern const char *literal_of_bits(Slice bytes, int width);
extern const char *literal_of_geometry(const Field *object, Oid type);
extern const char *literal_of_hstore(const Field *object);
extern const char *literal_of_money(const Field *number);
extern const char *literal_of_remote_date(const Field *string);

#endif
