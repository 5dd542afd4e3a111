/*
 * Which columns of a change a source's views need.
 */
#ifndef DLT_NARROW_H
#define DLT_NARROW_H

#include "executor/tuptable.h"
#include "utils/datum.h"

#include "catalog/source.h"

/* For one member table.  Arrays have an element for each of its columns. */
typedef struct Narrowing
{
	int column_count;
	int column_limit;  /* views read none from here on */
	List *column_sets; /* for the views that read any, each distinct list of column indexes */
	bool *read_by_any; /* NULL if that is every logged column */
	bool omits_others; /* a change may lack columns of a reader that it is not meant for */
	bool *wanted;	   /* the result of narrow_update() */
} Narrowing;

extern Narrowing *narrow_prepare(const Source *source, TupleDesc desc, MemoryContext context);
extern bool narrow_update(Narrowing *narrowing, TupleTableSlot *old_row, TupleTableSlot *new_row,
						  const bool **wanted);

/* Compares stored bytes, so it reads no TOAST; it may miss that two values are the same. */
static inline bool
narrow_is_same(const TupleTableSlot *a, const TupleTableSlot *b, int index)
{
	const FormData_pg_attribute *column = TupleDescAttr(a->tts_tupleDescriptor, index);

	if (a->tts_isnull[index] || b->tts_isnull[index])
		return a->tts_isnull[index] == b->tts_isnull[index];
	return datumIsEqual(a->tts_values[index], b->tts_values[index], column->attbyval,
						column->attlen);
}

#endif
