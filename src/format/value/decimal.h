/*
 * Decimals as Avro and Kafka Connect send them.
 */
#ifndef DLT_FORMAT_VALUE_DECIMAL_H
#define DLT_FORMAT_VALUE_DECIMAL_H

#include "lib/stringinfo.h"

extern bool decimal_to_text(StringInfo out, const char *bytes, int length, int32 scale);
extern const char *decimal_from_text(const char *text, int precision, int scale, int *length);
extern bool decimal_read_typmod(int32 typmod, int *precision, int *scale);
extern int32 decimal_make_typmod(int precision, int scale);

#endif
