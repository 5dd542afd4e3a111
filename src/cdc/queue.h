/*
 * A batch of events in the order of key, sequence and arrival.
 */
#ifndef DLT_QUEUE_H
#define DLT_QUEUE_H

#include "utils/tuplesort.h"

#include "cdc/layout.h"

typedef struct EventQueue
{
	TupleTableSlot *next; /* NULL at the end; its values last until queue_advance() */
	int64 count;
	bool loses_ties;	  /* its events yield to any other with their sequence */
	bool has_null_events; /* some key has a null */
	bool has_null_rows;	  /* and that of an upsert does */
	int64 unreplaced;	  /* keys that latest_apply() left with less after an EVENT_RETRACT */

	const Layout *layout;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
} EventQueue;

extern EventQueue *queue_create(const Layout *layout, bool by_sequence);
extern void queue_put(EventQueue *queue, TupleTableSlot *event);
extern void queue_put_visits(EventQueue *queue, const Target *target, const Datum *sequence,
							 bool (*is_wanted)(TupleTableSlot *row, void *arg), void *arg);
extern void queue_admit_keys(const EventQueue *queue);
extern void queue_sort(EventQueue *queue);
extern void queue_advance(EventQueue *queue);
extern void queue_free(EventQueue *queue);

/* The next event if it has this row's key, else NULL. */
static inline TupleTableSlot *
queue_next_of_key(const EventQueue *queue, const TupleTableSlot *key)
{
	return queue->next && layout_same_key(queue->layout, queue->next, key) ? queue->next : NULL;
}

#endif
