/*
 * The columns that a call of read_files gives.
 */
#ifndef DLT_FILE_COLUMNS_H
#define DLT_FILE_COLUMNS_H

#include "source/files/call.h"

extern const FileCall *file_columns_recall(const FileCall *call, Query *previous);
extern TupleDesc file_columns_infer(const FileCall *call, bool reads_all);

#endif
