/*
 * The side table of a target that reads messages.
 */
#ifndef DLT_HELD_H
#define DLT_HELD_H

#include "cdc/layout.h"

/* The kinds of item, by the file that uses them.  The table stores these values. */
typedef enum HeldKind
{
	/* key_state.c and waiting.c */
	HELD_UNSTORED = 'u', /* the values of the key's last row, which did not go into the target */
	HELD_WAITING = 'w',	 /* a row waits in quarantine for a value */

	/* rejection.c */
	HELD_REJECTED = 'r',   /* a message is in quarantine; names lists what it left unchanged */
	HELD_SUPERSEDED = 'o', /* the same, once later messages have been applied */

	/* key_change.c */
	HELD_HANDOVER = 'h', /* the values of a row that has left the other key for this one */
	HELD_PROMISE = 'p',	 /* such a row has left, but is itself waiting for values */
	HELD_ARRIVAL = 'a',	 /* a row has come from the other key, and needs no handover */

	/* deletions.c */
	HELD_DELETE = 'd',	  /* a delete; values has its sequence, if any */
	HELD_TRUNCATE = 't',  /* the last truncate */
	HELD_ROW = 'l',		  /* the key's last row */
	HELD_FORGOTTEN = 'f', /* the last delete whose sequence a history no longer holds */

	/* overlap.c */
	HELD_DISPLACED = 'v', /* a row that still had the key when a create brought another */
	HELD_SPARED = 's',	  /* a delete was of such a row, and left the key as it was */
	HELD_MARKED = 'm',	  /* the target's row is marked as deleted, so nothing can displace it */
	HELD_DOUBT = 'q',	  /* a delete may have been of a displaced row; quarantine says so */

	/* upstream_rejects.c */
	HELD_LAST_SEEN = 'n' /* the last entry of a source table's quarantine that has been seen */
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
	ItemPointerData tid;	/* valid if the table has it */
	bool is_released;		/* held_write() is to delete it */
	bool is_claimed;		/* another row or a rejected message relies on it */
	struct HeldItem *claim; /* what a waiting or rejected row has claimed, or NULL */
} HeldItem;

typedef struct Held Held;

extern void held_rename_column(const Dataset *dataset, const char *from, const char *to);
extern Held *held_open(const Layout *layout, int32 flow_id);
extern bool held_is_empty(const Held *self);
extern List *held_read(Held *self, TupleTableSlot *key);
extern void held_write(Held *self, TupleTableSlot *key, List *items);
extern void held_forget_key(Held *self, TupleTableSlot *key);
extern void held_forget_deletions(Held *self);
extern void held_close(Held *self);

#endif
