/*
 * The rows of CHANGES(t).
 */
#ifndef DLT_CHANGES_H
#define DLT_CHANGES_H

#include "utils/tuplestore.h"

#include "capture/cursor.h"

extern TupleDesc changes_desc(TupleDesc table_desc);
extern void changes_load(Cursor *cursor, TupleDesc table_desc, Tuplestorestate *rows);

#endif
