/*
 * Making a value of a number type from text.
 */
#ifndef DLT_FORMAT_VALUE_NUMERIC_H
#define DLT_FORMAT_VALUE_NUMERIC_H

#include "format/value/convert.h"

extern Fit numeric_from_json(Converter *self, const char *text, int length, Datum *value);
extern Fit numeric_from_text(Converter *self, const char *text, int length, Convention convention,
							 Datum *value);

#endif
