/*
 * Making a jsonb object of some columns of a row.
 */
#ifndef DLT_FORMAT_VALUE_ASSEMBLER_H
#define DLT_FORMAT_VALUE_ASSEMBLER_H

#include "executor/tuptable.h"
#include "nodes/primnodes.h"

typedef struct Assembler Assembler;

extern Assembler *assembler_create(List *names, List *vars);
extern Datum assembler_apply(Assembler *self, TupleTableSlot *row);

#endif
