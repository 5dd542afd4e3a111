/*
 * Turning a table's changes into rows of its log.
 */
#ifndef DLT_TRIGGER_H
#define DLT_TRIGGER_H

#include "capture/log.h"

extern void capture_init(void);
extern void capture_change(int32 source_id, Relation table, char op, TupleTableSlot *old_row,
						   TupleTableSlot *new_row);
extern void capture_mark(int32 source_id, int mark);
extern void capture_rows_arriving(const Source *source, Relation member);
extern void capture_rows_leaving(const Source *source, Relation member);

#endif
