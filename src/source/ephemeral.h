/*
 * Running a streaming query with ephemeral relations in the place of its streams.
 */
#ifndef DLT_SOURCE_EPHEMERAL_H
#define DLT_SOURCE_EPHEMERAL_H

#include "source/read.h"

extern void ephemeral_run(const StreamQuery *self, bool on_tables);
extern Query *ephemeral_unstream(const Query *query);

#endif
