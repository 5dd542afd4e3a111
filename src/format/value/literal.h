/*
 * Arrays, ranges and composite values in SQL's own spelling.
 */
#ifndef DLT_FORMAT_VALUE_LITERAL_H
#define DLT_FORMAT_VALUE_LITERAL_H

#include "format/value/convert.h"

extern bool literal_needs_care(const Converter *self);
extern Fit literal_convert(Converter *self, char *text, Datum *value);

#endif
