/*
 * Telling a replica of the change events that a table on their way has set aside.
 */
#ifndef DLT_HIDDEN_H
#define DLT_HIDDEN_H

#include "refresh/effects.h"

extern void hidden_tell_rejections(Replicator *self);

#endif
