/*
 * Reading Avro's binary encoding.  These are callbacks of a MessageFormatRoutine.
 */
#ifndef DLT_AVRO_DECODE_H
#define DLT_AVRO_DECODE_H

#include "format/document/document.h"

extern const char *avro_choose_branch(Document *document);
extern const char *avro_read(Document *document);
extern TypedValue *avro_split(const TypedValue *value, int *count);
extern void avro_to_json(const TypedValue *value, StringInfo out);

#endif
