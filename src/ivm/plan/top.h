/*
 * Reading the first rows of a TOP step's input, and the indexes that make that cheap.
 */
#ifndef DLT_TOP_H
#define DLT_TOP_H

#include "ivm/step/step.h"

extern char *top_sql(const Step *step);
extern List *top_index_definitions(const Step *step);

#endif
