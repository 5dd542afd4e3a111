/*
 * Checking foreign keys between datasets at the end of a refresh.
 */
#ifndef DLT_REFERENCES_H
#define DLT_REFERENCES_H

#include "nodes/execnodes.h"

extern List *references_linked_tables(Oid relid);
extern void references_begin(List *relids);
extern void references_check(Oid relid);
extern void references_end(void);

/* For writers. */
extern List *references_take_over(ResultRelInfo *info, Oid root);
extern void references_note(List *checks, Relation table, TupleTableSlot *old_row,
							TupleTableSlot *new_row);

#endif
