/*
 * The rules that give each kind of step its delta, and its state from scratch.  The table in
 * rules.c says which kind has which.
 *
 * When a rule runs, the state of all steps below is up to date. It asks the pass for their deltas.
 * Tables are only ever read as they are now.
 */
#ifndef DLT_RULES_H
#define DLT_RULES_H

#include "capture/cursor.h"
#include "ivm/delta/pass.h"
#include "write/target.h"

/* rules.c */
extern void deltas_compute(Pass *pass, Delta *result);
extern void rules_compute_whole(Pass *pass, const Step *step, RowSink sink);
extern void rules_index_state(const Step *step);

/* changes.c */
extern void table_delta(Pass *pass, const Step *step, Delta *delta);

/* linear.c */
extern void select_delta(Pass *pass, const Step *step, Delta *delta);
extern void expand_delta(Pass *pass, const Step *step, Delta *delta);
extern void union_delta(Pass *pass, const Step *step, Delta *delta);

/* match.c */
extern void match_delta(Pass *pass, const Step *step, Delta *delta);

/* accumulate.c */
extern void accumulate_delta(Pass *pass, const Step *step, Delta *delta);
extern void accumulate_whole(Pass *pass, const Step *step, RowSink sink);

/* partition.c */
extern void partition_recompute_delta(Pass *pass, const Step *step, Delta *delta);
extern void partition_recompute_whole(Pass *pass, const Step *step, RowSink sink);

/* recursion.c */
extern void recursion_delta(Pass *pass, const Step *step, Delta *delta);
extern void recursion_whole(Pass *pass, const Step *step, RowSink sink);
extern void recursion_index_state(const Step *step);

/* stored.c */
extern void materialize_delta(Pass *pass, const Step *step, Delta *delta);
extern void stored_apply(Pass *pass, const Step *step, const Target *target, Netter *netter,
						 Delta *delta);
extern void stored_reload(Pass *pass, const Step *step);
extern void stored_replace(Pass *pass, const Step *step, Delta *delta);

#endif
