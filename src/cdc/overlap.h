/*
 * Following a key that has two rows for part of a transaction.
 */
#ifndef DLT_OVERLAP_H
#define DLT_OVERLAP_H

#include "cdc/key_state.h"

extern void overlap_begin(Inheritance *self);
extern bool overlap_take_row(Inheritance *self);
extern void overlap_note_mark(Inheritance *self);
extern void overlap_end_key(Inheritance *self);
extern void overlap_end_pass(Inheritance *self);

#endif
