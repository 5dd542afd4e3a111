/*
 * Making the rows that tell a replica what a message does to its key.
 */
#ifndef DLT_REPLICA_EFFECTS_H
#define DLT_REPLICA_EFFECTS_H

#include "cdc/reading.h"
#include "cdc/replica.h"
#include "replica/replicator.h"
#include "source/message/identity.h"

/* A Way (see source/message/way.h), with the projections that a replica needs of it. */
typedef struct Route
{
	const Way *way;
	Bitmapset *identity;	/* see identity_columns() */
	Bitmapset *selectors;	/* those, and the other columns that read_kafka adds */
	bool may_fail;			/* to_unselected can, on a row that a filter was to keep from it */
	ProjectionInfo *to_key; /* these give some columns of the result */
	ProjectionInfo *to_delete;
	ProjectionInfo *to_unselected;
	ProjectionInfo *to_values; /* the same, with all that the target needs */
	bool values_may_fail;
	Bitmapset *large_columns; /* those of variable length that it reads */
	ProjectionInfo *to_row;	  /* NULL until it is needed */
} Route;

struct Replicator
{
	const Dataset *dataset;
	const FlowPlan *plan;
	Tally *tally;
	MessageRules rules;
	Replica *replica;
	bool has_others; /* the target has rows of more than one topic, stream or flow */
	bool inherits;
	bool deletes_have_sequence;
	Frontier *frontier; /* see OverlapRules */

	/* Sets of the columns of the query's result. */
	TupleDesc result;
	Bitmapset *keys;
	Bitmapset *needed; /* by the target or the flow's terms */
	Bitmapset *kept;
	Bitmapset *sequence_reads;
	Bitmapset *delete_reads;

	int carried[ADDED_COLUMNS]; /* where the prepared query gives each; or -1 */
	TupleTableSlot *row;		/* as the replica takes it */
	int64 count;				/* stands for the order of a table that has none */

	/* The stream being read; NULL for one of another kind. */
	const MessageStream *stream;
	AddedColumn position;
	List *ways;
	List *routes;
	int unknown_key;	/* see identity_find_unknown_key() */
	bool shows_deleted; /* a delete that removes nothing has something to put in the target */
	KeyReader *key_reader;
	MessageKey key;
	bool is_key_read;
	bool is_key_checked;
};

extern bool effects_is_operation(Datum value, char operation);
extern TupleTableSlot *effects_begin_row(Replicator *self, TupleTableSlot *result);
extern void effects_begin(Replicator *self, TupleTableSlot *result, Effect effect,
						  const TupleTableSlot *from, const int *columns);
extern void effects_put(Replicator *self);
extern void effects_name_unchanged(Replicator *self, const Bitmapset *outputs);
extern void effects_set_unchanged(Replicator *self, const Bitmapset *outputs);
extern bool effects_have_key(const Replicator *self, const TupleTableSlot *result);
extern List *effects_key_as_text(const Replicator *self, const TupleTableSlot *result);
extern List *effects_key_in_header(Replicator *self, const Route *route, Datum headers,
								   const char *name, TupleTableSlot *message);
extern void effects_set_old_key(Replicator *self, List *old_key);

#endif
