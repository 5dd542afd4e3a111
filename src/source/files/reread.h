/*
 * Reading again the files that a flow has loaded.
 */
#ifndef DLT_SOURCE_FILES_REREAD_H
#define DLT_SOURCE_FILES_REREAD_H

#include "source/files/load.h"

extern void files_reread(FileLoader *loader, int32 flow_id, Oid owner);

#endif
