/*
 * The rule of WINDOW steps.
 */
#ifndef DLT_WINDOW_WINDOW_H
#define DLT_WINDOW_WINDOW_H

#include "ivm/delta/pass.h"

/* slice.c */
extern void window_delta(Pass *pass, const Step *step, Delta *delta);

/* whole.c */
extern void window_whole(Pass *pass, const Step *step, RowSink sink);

#endif
