/*
 * Writing a row, given as jsonb, in Avro's binary encoding.
 */
#ifndef DLT_AVRO_ENCODE_H
#define DLT_AVRO_ENCODE_H

#include "utils/jsonb.h"

#include "format/avro/layout.h"

extern void avro_put_string(StringInfo out, const char *text, int length);
extern void avro_put_row(StringInfo out, List *columns, Jsonb *object);

#endif
