/*
 * A row as an entry for quarantine.
 */
#ifndef DLT_WRITE_ENTRY_H
#define DLT_WRITE_ENTRY_H

#include "catalog/quarantine.h"
#include "write/expressions.h"

extern Quarantined entry_of_row(TupleTableSlot *row, TupleDesc desc);
extern Projection *entry_prepare_record(TupleDesc desc);
extern void entry_add_record(Quarantined *entry, Projection *to_record, TupleTableSlot *row,
							 int shown);
extern Quarantined entry_of_whole_row(TupleTableSlot *row, bool has_record);

#endif
