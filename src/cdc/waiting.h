/*
 * Rows that wait in quarantine for an unchanged value.
 */
#ifndef DLT_WAITING_H
#define DLT_WAITING_H

#include "catalog/quarantine.h"
#include "cdc/key_state.h"

extern HeldItem *waiting_add(Inheritance *self, HeldItem *item, const char *reason);
extern void waiting_for_value(Inheritance *self, HeldItem *item, HeldItem *claim, List *other,
							  int column);
extern void waiting_add_doubt(Inheritance *self);
extern void waiting_release(Inheritance *self, HeldItem *item);
extern void waiting_supersede(Inheritance *self);
extern void waiting_refuse(const Inheritance *self);
extern void waiting_warn(const Inheritance *self);
extern bool waiting_has_entry(const Quarantined *entry);
extern char *waiting_describe(const Dataset *dataset, TimestampTz *moving_since);

#endif
