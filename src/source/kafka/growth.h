/*
 * Telling which messages were written before a topic gained partitions.
 */
#ifndef DLT_KAFKA_GROWTH_H
#define DLT_KAFKA_GROWTH_H

#include "format/message/message.h"

typedef struct Growth Growth;

extern Growth *growth_create(int fewest, int count);
extern void growth_add(Growth *self, const Message *message);
extern void growth_settle(Growth *self);
extern int growth_stage(const Growth *self, const Message *message);

#endif
