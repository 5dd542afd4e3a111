/*
 * Sort keys that put a view's own rows first among their peers.
 */
#ifndef DLT_IVM_VERIFY_TIE_BREAKER_H
#define DLT_IVM_VERIFY_TIE_BREAKER_H

#include "write/target.h"

typedef struct TieBreaker TieBreaker;

extern TieBreaker *tie_breaker_create(const Target *view, List *values, int position);
extern Node *tie_breaker_key(TieBreaker *breaker, List *peer_values);
extern Node *tie_breaker_limit_key(TieBreaker *breaker, Node *first, Node *last, int64 offset,
								   int64 limit);
extern TieBreaker *tie_breaker_create_watcher(void);
extern Node *tie_breaker_watch(TieBreaker *breaker, Node *rows, Node *places);
extern bool tie_breaker_saw_ties(const TieBreaker *breaker);
extern void tie_breakers_forget(void);

#endif
