/*
 * Keeping rows from inheriting values that a quarantined message has replaced.
 */
#ifndef DLT_REJECTION_H
#define DLT_REJECTION_H

#include "cdc/key_state.h"

extern void rejection_add(Inheritance *self);
extern bool rejection_take_superseded(Inheritance *self);
extern void rejection_take(Inheritance *self, HeldItem *item);
extern void rejection_settle(Inheritance *self, int64 before);

#endif
