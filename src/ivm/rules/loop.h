/*
 * Running the steps of a recursive term, round after round.
 */
#ifndef DLT_LOOP_H
#define DLT_LOOP_H

#include "ivm/delta/pass.h"

typedef struct Loop Loop;

extern Loop *loop_begin(Pass *pass, const Step *recursive, RowSink output);
extern bool loop_run(Loop *loop, Delta *rows);
extern void loop_end(Loop *loop);

#endif
