/*
 * What is held for the keys of a target, so that no unchanged value is lost.
 */
#ifndef DLT_HELD_H
#define DLT_HELD_H

#include "cdc/layout.h"

/* The table stores these values. */
typedef enum HeldKind
{
	HELD_WAITING = 'w',	  /* a row in quarantine, which lacks a value */
	HELD_UNSTORED = 'u',  /* the values of the key's last row, which did not go into the target */
	HELD_REJECTED = 'r',  /* word of a message in quarantine; names has what it left unchanged */
	HELD_OVERTAKEN = 'o', /* the same, once later messages have been applied */
	HELD_HANDOVER = 'h',  /* the values of a row that has left the other key for this one */
	HELD_PROMISE = 'p',	  /* word that such a row has left, and is itself waiting for values */
	HELD_ARRIVAL = 'a',	  /* word that a row has come from the other key, and needs no handover */
	HELD_DELETE = 'd',	  /* word of a delete, for deletions.c; values has its sequence, if any */
	HELD_TRUNCATE = 't',  /* word of the last truncate, likewise */
	HELD_ROW = 'l',		  /* word of the key's last row, likewise */
	HELD_FORGOTTEN = 'f', /* word of the last delete that a history no longer holds, likewise */
	HELD_TOLD = 'n',   /* the last entry of a table's quarantine that has been seen; see hidden.c */
	HELD_RIVAL = 'v',  /* a row that still had the key when a create brought another */
	HELD_SPARED = 's', /* word that a delete was of such a row, and leaves the key as it is */
	HELD_MARKED = 'm', /* word that the target's row has left the source, and so is no rival */
	HELD_DOUBT = 'q'   /* word in quarantine that a delete may have been of such a row */
} HeldKind;

typedef struct HeldItem
{
	HeldKind kind;
	int64 position;
	int64 seq;
	List *other_key;
	int64 entry_id; /* in quarantine */
	List *names;	/* NIL if it has no values */
	List *values;	/* as text */

	/* The remaining fields exist only in memory. */
	ItemPointerData tid; /* valid if the table has it */
	bool is_released;
	bool is_claimed; /* by a row that has had its turn, or for values by a rejected message */
	struct HeldItem *claim; /* that of a waiting or rejected row, or NULL */
} HeldItem;

typedef struct Held Held;

extern Held *held_open(const Layout *layout, int32 flow_id);
extern bool held_is_empty(const Held *self);
extern List *held_read(Held *self, TupleTableSlot *key);
extern void held_write(Held *self, TupleTableSlot *key, List *items);
extern void held_forget_key(Held *self, TupleTableSlot *key);
extern void held_forget_deletions(Held *self);
extern void held_close(Held *self);

#endif
