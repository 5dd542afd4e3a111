/*
 * Which types hold all the values of which.
 */
#ifndef DLT_WIDEN_H
#define DLT_WIDEN_H

#include "define/declared.h"

extern bool type_widens(Oid from, int32 from_typmod, Oid to, int32 to_typmod);

extern bool column_widens(const Column *from, const Column *to);
extern bool column_relabels(const Column *from, const Column *to);
extern bool column_never_rounds(const Column *from, const Column *to);
extern bool column_same_type(const Column *a, const Column *b);
extern Column *column_widest(Column *stored, const Column *given);

#endif
