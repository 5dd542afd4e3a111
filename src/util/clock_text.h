/*
 * Noticing text that is read as the present date or time.
 */
#ifndef DLT_CLOCK_TEXT_H
#define DLT_CLOCK_TEXT_H

#include "nodes/primnodes.h"

extern bool clock_text_watch(void (*work)(void *), void *arg);
extern void clock_text_note_found(void);
extern Expr *clock_text_instrument(Expr *expression);

#endif
