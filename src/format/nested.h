/*
 * Making arrays and composite values from nested JSON.
 */
#ifndef DLT_NESTED_H
#define DLT_NESTED_H

#include "format/convert.h"

extern Fit nested_to_array(Converter *self, const Field *field, Datum *value);
extern Fit nested_to_composite(Converter *self, const Field *field, Datum *value);

#endif
