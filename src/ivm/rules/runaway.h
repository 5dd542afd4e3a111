/*
 * Giving up a recursion that may have no end.
 */
#ifndef DLT_RUNAWAY_H
#define DLT_RUNAWAY_H

#include "ivm/delta/pass.h"

extern RowSink runaway_guard(const Pass *pass, const Step *step, RowSink sink);

#endif
