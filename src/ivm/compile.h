/*
 * Compiling a view's query to steps.
 */
#ifndef DLT_COMPILE_H
#define DLT_COMPILE_H

#include "ivm/step.h"

extern Step *steps_compile(Query *query, Oid owner);

#endif
