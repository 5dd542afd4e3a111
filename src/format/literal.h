/*
 * Arrays, ranges and composite values in SQL's own spelling.
 */
#ifndef DLT_LITERAL_H
#define DLT_LITERAL_H

#include "format/convert.h"

extern bool literal_needs_care(const Converter *self);
extern Fit literal_convert(Converter *self, char *text, Datum *value);

#endif
