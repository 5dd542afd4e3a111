/*
 * The fields that a file gets from folders such as day=2026-03-25.
 */
#ifndef DLT_FORMAT_FILE_FOLDERS_H
#define DLT_FORMAT_FILE_FOLDERS_H

#include "nodes/pg_list.h"

extern List *folder_fields(const char *file);

#endif
