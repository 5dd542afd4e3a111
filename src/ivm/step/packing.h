/*
 * Accumulators in the rows of a state table.
 */
#ifndef DLT_PACKING_H
#define DLT_PACKING_H

#include "executor/tuptable.h"

#include "ivm/step/step.h"

/* So many values always fit in a page, since TOAST leaves none longer than 24 bytes. */
#define MAX_UNPACKED 256

extern List *packing_lay_out(List *keys, List *accumulators, List **values);
extern List *packing_sql(const Step *step, List *accumulators);
extern void packing_read(const Step *step, TupleTableSlot *row, Datum *values, bool *nulls);
extern void packing_write(const Step *step, const Datum *values, const bool *nulls,
						  TupleTableSlot *row);

#endif
