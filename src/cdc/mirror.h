/*
 * Turning the changes of a stream that knows its own order into events.
 */
#ifndef DLT_MIRROR_H
#define DLT_MIRROR_H

#include "datatype/timestamp.h"
#include "utils/tuplestore.h"

#include "cdc/cutoffs.h"
#include "cdc/deletions.h"
#include "cdc/queue.h"

/* Where a change stands in its stream.  The changes of one transaction have the same time. */
typedef struct ChangePlace
{
	TimestampTz time;
	int64 position;
} ChangePlace;

/* What a part of the target's sequence is. */
typedef enum SequencePart
{
	PART_OTHER,
	PART_TIME,
	PART_POSITION
} SequencePart;

/* What a change does to its key.  At one place they take effect in this order. */
typedef enum MirrorStep
{
	MIRROR_VISIT, /* nothing; but the key is in the target, and a truncate or a check bears on it */
	MIRROR_LEAVE, /* the row that held the key has gone */
	MIRROR_MAY_LEAVE,  /* a row has gone, which may or may not have held the key */
	MIRROR_UNSELECTED, /* a message for the key has given no row */
	MIRROR_REJECTED,   /* a row has come, and an expectation removed it */
	MIRROR_EVENT	   /* a row has come, and stands for an upsert or a delete */
} MirrorStep;

/* What is being read. */
typedef enum MirrorPass
{
	PASS_FIRST,	  /* the rows that there are, for the first time */
	PASS_CHANGES, /* changes */
	PASS_CHECK	  /* the rows that there are, to settle the keys in doubt */
} MirrorPass;

typedef struct MirrorRules
{
	List *parts;			 /* a SequencePart for each */
	bool has_departures;	 /* rows that go take their keys with them */
	bool has_unique_keys;	 /* an index of the source says so */
	bool has_own_deletes;	 /* some rows that come may stand for deletes */
	bool has_several_tables; /* so a key may arrive in one a moment before it leaves another */
	bool may_share_keys;   /* two of those may have one key, though the sequence is the stream's */
	bool may_have_twins;   /* a key that leaves one table may have been in another all along */
	bool truncates_by_key; /* so a key that is truncated and loaded again keeps its version */
	bool is_shared;		   /* the target has rows from elsewhere too */
	bool owns_keys;		   /* even so, none of those may have one of this stream's keys */
	Deletions *deletions;  /* is told of each row that leaves; or NULL */
} MirrorRules;

typedef struct Mirror Mirror;

extern bool mirror_has_stream_order(const MirrorRules *rules);
extern Mirror *mirror_begin(EventQueue *queue, Cutoffs *truncates, const MirrorRules *rules,
							MirrorPass pass, Tuplestorestate *doubts);
extern void mirror_put(Mirror *self, TupleTableSlot *event, ChangePlace place, MirrorStep step);
extern void mirror_truncate(Mirror *self, ChangePlace place);
extern void mirror_doubt_all(Mirror *self);
extern void mirror_end(Mirror *self, ChangePlace end);

#endif
