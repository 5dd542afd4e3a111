/*
 * The state of a recursion that has UNION without ALL.
 */
#ifndef DLT_CANDIDATES_H
#define DLT_CANDIDATES_H

#include "ivm/delta/pass.h"
#include "ivm/delta/queue.h"

typedef struct Candidates Candidates;

extern void candidates_create_index(const Step *step);
extern Candidates *candidates_open(Pass *pass, const Step *step);
extern int64 candidates_next_iteration(const Candidates *self);
extern void candidates_settle(Candidates *self, RowQueue *changes, int64 iteration, Delta *members);
extern void candidates_close(Candidates *self);

#endif
