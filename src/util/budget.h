/*
 * Giving up work that takes too long.
 */
#ifndef DLT_BUDGET_H
#define DLT_BUDGET_H

#include "nodes/execnodes.h"

/* Returns how many milliseconds the work may take in all. */
typedef double (*BudgetSource)(void *arg);

/* Ticks until the clock is next read; 0 if no budget is running. */
extern int budget_ticks_left;

extern bool budget_run(BudgetSource source, void (*work)(void *), void *arg, ErrorData **error);
extern void budget_pause(void);
extern void budget_resume(void);
extern void budget_check(void);
extern void budget_expect(double ms);
extern void budget_charge(double ms);
extern void budget_watch_plan(PlanState *plan);

/* Call for each row in any loop that the work may spend long in.  It may raise an error. */
static inline void
budget_tick(void)
{
	if (budget_ticks_left > 0 && --budget_ticks_left == 0)
		budget_check();
}

#endif
