/*
 * Sequences that bear on all keys of a target.
 */
#ifndef DLT_CDC_CUTOFFS_H
#define DLT_CDC_CUTOFFS_H

#include "utils/tuplesort.h"

#include "cdc/layout.h"

/* Each of the sequences is NULL if there is none. */
typedef struct Cutoffs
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
} Cutoffs;

extern Cutoffs *cutoffs_open(const Layout *layout, bool keeps_all);
extern void cutoffs_add(Cutoffs *cutoffs, const Datum *sequence);
extern void cutoffs_save(Cutoffs *cutoffs);
extern const Datum *cutoffs_first_after(Cutoffs *cutoffs, const Datum *sequence);
extern void cutoffs_close(Cutoffs *cutoffs);

/* Had a later cutoff been set before any were added? */
static inline bool
cutoffs_make_late(const Cutoffs *cutoffs, const Datum *sequence)
{
	return cutoffs->latest_before != NULL &&
		   layout_compare(cutoffs->layout, sequence, cutoffs->latest_before) < 0;
}

#endif
