/*
 * The rules that give each kind of step its delta, and its state from scratch.
 *
 * A step's inputs have had their turn, so their deltas are complete and their state is up to date.
 * Tables are only ever read as they are now.
 */
#ifndef DLT_RULES_H
#define DLT_RULES_H

#include "capture/cursor.h"
#include "ivm/rules/delta.h"
#include "write/target.h"

/* rules.c */
extern void deltas_compute(Run *run, Delta *result);
extern void rules_compute_whole(Run *run, const Step *step, RowSink sink);

/* changes.c */
extern void table_deltas(const Run *run, const Cursor *cursor);

/* linear.c */
extern void select_delta(Run *run, const Step *step, Delta *delta);
extern void expand_delta(Run *run, const Step *step, Delta *delta);
extern void union_delta(const Run *run, const Step *step, Delta *delta);

/* match.c */
extern void match_delta(Run *run, const Step *step, Delta *delta);

/* accumulate.c */
extern void accumulate_delta(Run *run, const Step *step, Delta *delta);
extern void accumulate_whole(const Run *run, const Step *step, RowSink sink);

/* rescope.c */
extern void rescope_delta(Run *run, const Step *step, Delta *delta);
extern void rescope_whole(Run *run, const Step *step, RowSink sink);

/* stored.c */
extern void keep_delta(Run *run, const Step *step, Delta *delta);
extern void state_apply(Run *run, const Step *step, const Target *target, Netter *netter,
						Delta *delta);
extern void state_reload(Run *run, const Step *step);
extern void state_replace(Run *run, const Step *step, Delta *delta);

#endif
