/*
 * Having the server compute a WINDOW step's calls over rows that are already in order.
 */
#ifndef DLT_WINDOW_EVALUATOR_H
#define DLT_WINDOW_EVALUATOR_H

#include "ivm/window/ordering.h"

typedef struct Evaluator Evaluator;

/*
 * Takes a working row as it was given, and the step's row with the values that it should have.  It
 * is called in a memory context that is reset before the next.
 */
typedef void (*ResultCallback)(TupleTableSlot *given, TupleTableSlot *result, void *arg);

extern Evaluator *evaluator_begin(const Ordering *ordering);
extern void evaluator_put(Evaluator *self, TupleTableSlot *row);
extern int64 evaluator_row_count(const Evaluator *self);
extern void evaluator_clear(Evaluator *self);
extern void evaluator_run(Evaluator *self, ResultCallback callback, void *arg);
extern void evaluator_end(Evaluator *self);

extern bool window_row_is_read(const Step *step, TupleTableSlot *row);

#endif
