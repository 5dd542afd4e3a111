/*
 * The datasets that a call has emptied, or has given a column that is still empty.
 */
#ifndef DLT_DEFINE_GAPS_H
#define DLT_DEFINE_GAPS_H

#include "catalog/dataset.h"

extern void gaps_begin(void);
extern List *gaps_end(void);
extern bool gaps_will_be_filled(const Dataset *dataset);
extern int32 gaps_first(void);
extern void gaps_note(const Dataset *dataset);
extern bool gaps_include(const Dataset *dataset);

#endif
