/*
 * The records of a JSON file.
 */
#ifndef DLT_OBJECTS_H
#define DLT_OBJECTS_H

#include "format/file/text.h"
#include "format/matcher.h"
#include "format/options.h"
#include "format/record.h"

typedef struct Objects Objects;

extern Objects *objects_open(Text *text, const FormatOptions *options, const Matcher *matcher);
extern bool objects_next(Objects *self, Record *record);

#endif
