/*
 * Refusing to empty a table whose rows would not come back.
 */
#ifndef DLT_LOSS_H
#define DLT_LOSS_H

#include "catalog/dataset.h"

extern bool loss_is_emptied(const Dataset *dataset, List *emptied_ids);
extern bool loss_has_rows(const Dataset *dataset);
extern void loss_note_rows(Dataset *dataset, int64 inserted, int64 deleted);
extern bool loss_is_emptied_unseen(const Dataset *dataset);
extern char *loss_why_rebuild(const Dataset *view, List *flows);
extern char *loss_find_cascade(const Dataset *dataset, List *emptied_ids);
extern char *loss_find_in_flows(const Dataset *dataset, List *flows, List *emptied_ids);
extern char *loss_find(const Dataset *dataset, List *emptied_ids);
extern void loss_refuse(const Dataset *dataset, const char *verb, const char *loss);
extern void loss_refuse_if_streamed(const Dataset *dataset, List *emptied_ids, const char *verb);
extern void loss_check(const Dataset *dataset, List *flows, List *full_ids, bool allow_loss);

#endif
