/*
 * Sequences that apply to all keys of a target.
 */
#ifndef DLT_CDC_CUTOFFS_H
#define DLT_CDC_CUTOFFS_H

#include "utils/tuplesort.h"

#include "cdc/layout.h"

/* The open cutoffs table of a target.  Each of the four sequences is NULL if there is none. */
typedef struct Cutoffs
{
	const Datum *latest;		/* the highest that is stored */
	const Datum *latest_before; /* the highest that was stored when the table was opened */
	const Datum *first_added;	/* the lowest that cutoffs_save() has added */
	const Datum *last_added;	/* the highest that it has added */

	const Layout *layout;
	bool keeps_all; /* else the table has only the highest */
	Target *target;
	Finder *finder;
	Tuplesortstate *added;
	TupleTableSlot *row;
} Cutoffs;

extern Cutoffs *cutoffs_open(const Layout *layout, bool keeps_all);
extern void cutoffs_add(Cutoffs *cutoffs, const Datum *sequence);
extern void cutoffs_save(Cutoffs *cutoffs);
extern const Datum *cutoffs_first_after(Cutoffs *cutoffs, const Datum *sequence);
extern void cutoffs_close(Cutoffs *cutoffs);

/* Is the sequence below a cutoff of an earlier batch? */
static inline bool
cutoffs_make_late(const Cutoffs *cutoffs, const Datum *sequence)
{
	return cutoffs->latest_before != NULL &&
		   layout_compare(cutoffs->layout, sequence, cutoffs->latest_before) < 0;
}

#endif
