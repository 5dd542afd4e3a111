/*
 * Files as a source.
 */
#ifndef DLT_SOURCE_FILES_ROUTINE_H
#define DLT_SOURCE_FILES_ROUTINE_H

#include "source/files/call.h"
#include "source/files/report.h"

extern FileReport *files_active_report(void);
extern Bitmapset *files_find_unused(const FileCall *call);

#endif
