/*
 * Taking back a row that was loaded before its file had the end of it.
 */
#ifndef DLT_SOURCE_FILES_RETRACT_H
#define DLT_SOURCE_FILES_RETRACT_H

#include "source/files/cut.h"

extern void retract_cut_row(const CutRow *cut, void *run);

#endif
