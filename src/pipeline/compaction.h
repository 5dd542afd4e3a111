/*
 * What the compaction of a topic means for the datasets that read it.
 */
#ifndef DLT_COMPACTION_H
#define DLT_COMPACTION_H

#include "source/kafka/bookmark.h"

extern char *compaction_find_loss(const Dataset *dataset, List *flows);
extern void compaction_refuse_gap(const Bookmark *bookmark, List *flows);
extern bool compaction_pass_gaps(const Dataset *dataset, List *bookmarks);

#endif
