/*
 * Carrying a row's unchanged values across a change of key.
 */
#ifndef DLT_HANDOVER_H
#define DLT_HANDOVER_H

#include "cdc/knowledge.h"

extern void handover_leave(Inheritance *self, HeldKind kind);
extern void handover_leave_held(Inheritance *self, const HeldItem *row);
extern List *handover_old_key(Inheritance *self, const HeldItem *item);
extern HeldItem *handover_claim(const Inheritance *self, List *other, int64 position);
extern bool handover_has_come(const HeldItem *claim);
extern void handover_consult(Inheritance *self, const HeldItem *claim, const HeldItem *item);
extern void handover_finish(Inheritance *self, HeldItem *claim, List *other, int64 position);
extern void handover_release_promises(List *items);

#endif
