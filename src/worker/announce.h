/*
 * Telling listeners what becomes of background updates.
 */
#ifndef DLT_ANNOUNCE_H
#define DLT_ANNOUNCE_H

#include "catalog/update.h"

extern void announce_state(const Update *update);
extern void announce_dataset(const Update *update, const char *dataset, const char *state);

#endif
