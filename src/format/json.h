/*
 * A JSON object or array as fields.
 */
#ifndef DLT_JSON_H
#define DLT_JSON_H

#include "format/record.h"

/* What is wrong with some JSON. */
typedef struct JsonFault
{
	int offset;
	char *detail;
} JsonFault;

/* A name that no zero byte follows. */
typedef void (*JsonNamer)(Field *field, int position, const char *name, int length, void *arg);

extern bool json_split(const char *text, int length, Record *record, JsonNamer namer, void *arg,
					   JsonFault *fault);
extern void json_set_field(Field *field, const char *text, int length);

#endif
