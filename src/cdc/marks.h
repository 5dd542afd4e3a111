/*
 * Sequences that bear on all keys of a target.
 */
#ifndef DLT_MARKS_H
#define DLT_MARKS_H

#include "utils/tuplesort.h"

#include "cdc/layout.h"

/* Each of the sequences is NULL if there is none. */
typedef struct Marks
{
	const Datum *latest;
	const Datum *latest_before; /* any were added */
	const Datum *first_added;
	const Datum *last_added;

	const Layout *layout;
	bool keeps_all;
	Target *target;
	Finder *finder;
	Tuplesortstate *added;
	TupleTableSlot *row;
} Marks;

extern Marks *marks_open(const Layout *layout, bool keeps_all);
extern void marks_add(Marks *marks, const Datum *sequence);
extern void marks_save(Marks *marks);
extern const Datum *marks_first_after(Marks *marks, const Datum *sequence);
extern void marks_close(Marks *marks);

/* Had a later mark been set before any were added? */
static inline bool
marks_make_late(const Marks *marks, const Datum *sequence)
{
	return marks->latest_before != NULL &&
		   layout_compare(marks->layout, sequence, marks->latest_before) < 0;
}

#endif
