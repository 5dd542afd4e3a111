/*
 * The steps that read a source's log.
 */
#ifndef DLT_COMPILE_TABLE_H
#define DLT_COMPILE_TABLE_H

#include "ivm/compile/level.h"

extern Step *table_step(Oid relid, List *columns, bool is_only);
extern Rows *table_narrow(Level *level, const Rows *table, List **quals, List *targets);

#endif
