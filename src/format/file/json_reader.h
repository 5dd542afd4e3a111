/*
 * The records of a JSON file.
 */
#ifndef DLT_FORMAT_FILE_JSON_READER_H
#define DLT_FORMAT_FILE_JSON_READER_H

#include "format/file/text.h"
#include "format/value/matcher.h"
#include "format/value/options.h"
#include "format/value/record.h"

typedef struct Objects Objects;

extern Objects *objects_open(Text *text, const FormatOptions *options, const Matcher *matcher);
extern bool objects_next(Objects *self, Record *record);

#endif
