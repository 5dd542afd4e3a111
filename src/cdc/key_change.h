/*
 * Carrying a row's unchanged values across a change of key.
 */
#ifndef DLT_CDC_KEY_CHANGE_H
#define DLT_CDC_KEY_CHANGE_H

#include "cdc/key_state.h"

extern void key_change_hand_over(Inheritance *self, HeldKind kind);
extern void key_change_hand_over_held(Inheritance *self, const HeldItem *row);
extern List *key_change_old_key(Inheritance *self, const HeldItem *item);
extern HeldItem *key_change_claim(const Inheritance *self, List *other, int64 position);
extern bool key_change_is_handover(const HeldItem *claim);
extern void key_change_inherit(Inheritance *self, const HeldItem *claim, const HeldItem *item);
extern void key_change_finish(Inheritance *self, HeldItem *claim, List *other, int64 position);
extern void key_change_release_promises(List *items);

#endif
