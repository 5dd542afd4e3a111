/*
 * Making arrays and composite values from nested JSON.
 */
#ifndef DLT_FORMAT_VALUE_NESTED_H
#define DLT_FORMAT_VALUE_NESTED_H

#include "format/value/convert.h"

extern Fit nested_to_array(Converter *self, const Field *field, Datum *value);
extern Fit nested_to_composite(Converter *self, const Field *field, Datum *value);

#endif
