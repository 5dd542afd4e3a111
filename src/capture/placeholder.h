/*
 * Starting capture ahead of a definition that will go on to load rows.
 */
#ifndef DLT_CAPTURE_PLACEHOLDER_H
#define DLT_CAPTURE_PLACEHOLDER_H

#include "capture/readers.h"

extern void placeholders_begin(void);
extern void placeholders_note(const Demand *demand, bool is_locked);
extern bool placeholders_are_wanted(void);
extern void placeholders_place(int32 dataset_id);
extern void placeholders_remove(void);
extern void placeholders_end(void);

extern bool placeholders_are_in_use(void);
extern const Reader *placeholder_find(const Source *source);
extern void placeholder_take_over(const Reader *reader);

extern bool placeholders_are_left(int32 dataset_id);
extern void placeholders_drop(int32 dataset_id);

#endif
