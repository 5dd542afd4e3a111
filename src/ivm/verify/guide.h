/*
 * Sort keys that put a view's own rows first among their peers.
 */
#ifndef DLT_GUIDE_H
#define DLT_GUIDE_H

#include "write/target.h"

typedef struct Guide Guide;

extern Guide *guide_create(const Target *view, List *values, int position);
extern Node *guide_key(Guide *guide, List *peer_values);
extern Node *guide_limit_key(Guide *guide, Node *first, Node *last, int64 offset, int64 limit);
extern Guide *guide_create_watcher(void);
extern Node *guide_watch(Guide *guide, Node *rows, Node *places);
extern bool guide_saw_ties(const Guide *guide);
extern void guides_forget(void);

#endif
