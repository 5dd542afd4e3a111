/*
 * Choices that bear only on speed.
 */
#ifndef DLT_CHOICE_H
#define DLT_CHOICE_H

extern void choice_define_setting(void);
extern bool choice(bool best);

#endif
