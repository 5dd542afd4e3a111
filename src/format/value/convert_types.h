/*
 * The conversions to each family of types, among which convert_field() chooses.
 */
#ifndef DLT_FORMAT_VALUE_CONVERT_TYPES_H
#define DLT_FORMAT_VALUE_CONVERT_TYPES_H

#include "format/value/convert.h"

/* numeric.c */
extern Fit numeric_from_json(Converter *self, const char *text, int length, Datum *value);
extern Fit numeric_from_text(Converter *self, const char *text, int length, Convention convention,
							 Datum *value);

/* temporal.c */
extern Fit temporal_from_date(Converter *self, const char *text, int length, Convention convention,
							  Datum *value);
extern Fit temporal_from_time(Converter *self, const char *text, int length, Datum *value);
extern Fit temporal_from_interval(Converter *self, const char *text, int length, Datum *value);

/* literal.c */
extern bool literal_needs_care(const Converter *self);
extern Fit literal_convert(Converter *self, char *text, Datum *value);

/* nested.c */
extern Fit nested_to_array(Converter *self, const Field *field, Datum *value);
extern Fit nested_to_composite(Converter *self, const Field *field, Datum *value);

#endif
