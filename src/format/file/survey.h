/*
 * Settling a value that can be read in two ways, by the other values of its file.
 */
#ifndef DLT_SURVEY_H
#define DLT_SURVEY_H

#include "format/convert.h"
#include "format/file/records.h"

typedef struct Survey Survey;

extern Survey *survey_take(FileSpan span, const FormatOptions *options, const Matcher *matcher,
						   Converter **converters);
extern Convention survey_settle(const Survey *survey, const Field *field, const char *column,
								Place place);

#endif
