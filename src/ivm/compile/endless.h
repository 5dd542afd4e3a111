/*
 * Recursions that only their reader may bring to an end.
 */
#ifndef DLT_ENDLESS_H
#define DLT_ENDLESS_H

#include "ivm/compile/level.h"

extern void endless_refuse(Level *level);
extern bool endless_is_streamed(const Level *level);

#endif
