/*
 * Making a date, a time, a timestamp or an interval from text.
 */
#ifndef DLT_FORMAT_VALUE_TEMPORAL_H
#define DLT_FORMAT_VALUE_TEMPORAL_H

#include "format/value/convert.h"

/* The text is not empty, and has no spaces around it. */
extern Fit temporal_from_date(Converter *self, const char *text, int length, Convention convention,
							  Datum *value);
extern Fit temporal_from_time(Converter *self, const char *text, int length, Datum *value);
extern Fit temporal_from_interval(Converter *self, const char *text, int length, Datum *value);

#endif
