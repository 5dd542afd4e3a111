/*
 * Fields that are Datums, for when they cannot go into a column as they are.
 */
#ifndef DLT_FORMAT_FILE_TYPED_H
#define DLT_FORMAT_FILE_TYPED_H

#include "format/value/record.h"

extern void typed_field_to_json(Field *field);
extern void typed_record_to_json(Record *record);

#endif
