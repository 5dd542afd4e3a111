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

/* A change's place in its stream.  The changes of one transaction have the same time. */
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

/* What a change does to its key.  Changes at one place are sorted by these numbers. */
typedef enum MirrorStep
{
	MIRROR_VISIT, /* nothing; but the key is in the target, and a truncate or a check bears on it */
	MIRROR_LEAVE, /* the row that held the key has gone */
	MIRROR_MAY_LEAVE,  /* a row has gone, which may or may not have held the key */
	MIRROR_UNSELECTED, /* a message for the key has given no row */
	MIRROR_REJECTED,   /* a row has come, and an expectation removed it */
	MIRROR_EVENT	   /* a row has come, and stands for an upsert or a delete */
} MirrorStep;

/* What the caller is reading from the source. */
typedef enum MirrorPass
{
	PASS_FIRST,	  /* its present rows, for the first load */
	PASS_CHANGES, /* its change log */
	PASS_CHECK	  /* its present rows, to settle the keys in doubt */
} MirrorPass;

typedef struct MirrorRules
{
	List *parts;				/* a SequencePart for each part of the sequence */
	bool has_departures;		/* a row that leaves the source deletes its key */
	bool has_unique_keys;		/* a unique index of the source covers the key */
	bool has_own_deletes;		/* some rows that come may stand for deletes */
	bool has_several_tables;	/* a key may arrive in one table just before it leaves another */
	bool may_share_keys;		/* two rows may have one key, even under stream order */
	bool may_be_in_other_table; /* a key that leaves one table may have been in another all along */
	bool truncates_by_key;		/* a truncate deletes key by key, so a reload can cancel it */
	bool is_shared;				/* the target has rows from elsewhere too */
	bool owns_keys;				/* even so, none of those may have one of this stream's keys */
	Deletions *deletions;		/* is told of each row that leaves; or NULL */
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
