/*
 * Giving a replayed message its place among the deletes that have been applied since.
 */
#ifndef DLT_DELETIONS_H
#define DLT_DELETIONS_H

#include "cdc/layout.h"

typedef struct Deletions Deletions;

/* A delete or a truncate that removed a key's row after some message. */
typedef struct Deletion
{
	int64 position;
	const Datum *sequence; /* its sequence in the history; NULL if it found no row */
	bool is_forgotten;	   /* its sequence is lost, because too many deletes have followed */
} Deletion;

/* Throughout, a key is a row that starts with the target's key. */
extern Deletions *deletions_begin(const Dataset *dataset, int32 flow_id);
extern void deletions_add(Deletions *self, TupleTableSlot *key, int64 position,
						  const Datum *sequence);
extern void deletions_add_row(Deletions *self, TupleTableSlot *key, int64 position);
extern void deletions_add_truncate(Deletions *self, int64 position);
extern bool deletions_may_follow(const Deletions *self, int64 position);
extern Deletion *deletions_find_next(Deletions *self, TupleTableSlot *key, int64 position);
extern bool deletions_has_later_row(Deletions *self, TupleTableSlot *key, int64 position);
extern void deletions_refuse_replay(const Deletions *self, TupleTableSlot *key);
extern void deletions_end(Deletions *self, bool may_be_replayed);

#endif
