/*
 * Knowing a change event that a connector sends again.
 */
#ifndef DLT_KAFKA_REPEATS_H
#define DLT_KAFKA_REPEATS_H

#include "catalog/offset.h"

typedef struct Repeats Repeats;

typedef enum Recall
{
	RECALL_NONE,   /* the event is past all that are remembered */
	RECALL_LATEST, /* it repeats only its key's latest event: others may share its position */
	RECALL_ANY
} Recall;

extern Repeats *repeats_create(KafkaTopic *topic);
extern bool repeats_find(Repeats *self, RankedEvent *event, Recall recall);
extern bool repeats_is_too_old(const Repeats *self, const RankedEvent *event);
extern void repeats_add(Repeats *self, const RankedEvent *event);
extern void repeats_forget_key(Repeats *self, int64 key);
extern void repeats_forget_all(KafkaTopic *topic);
extern void repeats_save(const Repeats *self);
extern int64 repeats_hash_key(const char *key, int length);

#endif
