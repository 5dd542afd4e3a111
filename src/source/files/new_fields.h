/*
 * Showing a watch what files have that their call's columns do not take.
 */
#ifndef DLT_SOURCE_FILES_NEW_FIELDS_H
#define DLT_SOURCE_FILES_NEW_FIELDS_H

#include "source/files/load.h"

extern struct Watch *new_fields_watch(const FileReport *report, const FileCall *call);
extern void new_fields_see_file(FileLoader *loader, FileSpan span);
extern void new_fields_see_record(FileLoader *loader, const Record *record);

#endif
