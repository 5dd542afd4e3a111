/*
 * The state that inherit.c and its helpers share while they work through a key's messages.
 */
#ifndef DLT_CDC_KEY_STATE_H
#define DLT_CDC_KEY_STATE_H

#include "utils/tuplesort.h"

#include "cdc/held.h"
#include "cdc/inherit.h"
#include "cdc/predecessor.h"
#include "write/expressions.h"

/* How much is known of the key's row in the source, as of the last message processed. */
typedef enum Knowledge
{
	KNOWN_NOTHING,	  /* no message has been processed, nor the target consulted */
	KNOWN_ABSENT,	  /* the key has no row */
	KNOWN_IN_PART,	  /* its last message is waiting, or was rejected */
	KNOWN_UNSELECTED, /* the query left it out; its EFFECT_UNCHANGED has the values not known */
	KNOWN_WHOLE		  /* all of its values are known */
} Knowledge;

/* A message that brings a row to a key. */
typedef struct Create
{
	int64 position;
	TimestampTz transaction;
	bool is_move; /* the row comes from another key */
} Create;

/* The key being worked on. */
typedef struct KeyState /* NOLINT(clang-analyzer-optin.performance.Padding): grouped by use */
{
	Knowledge knowledge;
	int64 position;		/* of the message that the knowledge is from */
	bool is_in_target;	/* the values that are known are those that the target will have */
	bool awaits_replay; /* the unknown values may be in a rejected message */
	bool has_moved;		/* the row has gone to another key, and none has come since */
	bool is_left_out;	/* it is KNOWN_ABSENT from the target, but the source has it */

	/* What overlap.c keeps for the key. */
	int64 judged_position; /* of the last message that it has seen */
	bool has_unchecked;	   /* the lookup for a stored row that this create displaces is put off */
	Create unchecked;

	/* Inheritance.leaving has an EFFECT_UNSELECTED that a row of its message may yet cancel. */
	bool is_leaving;
	HeldItem *leaving_item; /* its HELD_WAITING, or NULL */

	List *items;	 /* the key's HeldItems: those that were read, then new ones */
	int items_taken; /* how many of those that were read have had their turn */
	int items_read;
	List *waiting;		 /* the HELD_WAITING items that a later row can supersede */
	bool awaits_move;	 /* the first of them has yet to get its handover */
	bool is_blocked;	 /* all later messages must wait behind them */
	const char *lacking; /* a column that one lacks and no move or replay can bring */

	bool is_key_made;			/* target_key has been computed */
	TupleTableSlot *target_key; /* NULL if the key does not fit the target */
} KeyState;

struct Inheritance
{
	const Layout *layout;
	const Flow *flow;
	Checker *checker;
	InheritRules rules;
	InheritSink sink;
	TupleDesc desc;
	int width; /* without the columns of effect.h */
	List *key_columns;
	RowKey *source_key;
	Bitmapset *kept;	/* the values that go into the target */
	Projection *to_key; /* casts a row's key to the target's types */
	bool casts_keys;

	bool has_old_messages;
	MemoryContext key_context;
	MemoryContext item_context;
	Tuplesortstate *sort;	/* the rows of the next pass, or NULL */
	int64 row_count;		/* how many have been put */
	int64 truncated_at;		/* the position of the last truncate */
	int64 truncated_before; /* that of the last before this batch */
	List *truncates;		/* of int64: the positions of this batch's truncates */
	RowKey *by_own_values;	/* see OverlapRules */
	RowKey *by_deleted_values;
	int64 doubt_count;	 /* how many more keys are in doubt than were before */
	int64 waiting_count; /* how many more rows wait than did before */

	/* The pass under way. */
	Held *held;
	PredecessorScan *predecessors;
	KeyLookup *sweep; /* for overlap.c; NULL until it is needed */
	KeyState state;
	TupleTableSlot *key; /* the current key, with nulls in the other columns */
	TupleTableSlot *target_key;
	TupleTableSlot *known; /* the row's values, if KeyState.knowledge has any */
	TupleTableSlot *row;   /* the current row */
	TupleTableSlot *leaving;
	TupleTableSlot *spare; /* scratch space */
};

extern char *key_state_column_name(const Inheritance *self, int column);
extern TupleTableSlot *key_state_cast_key(const Inheritance *self, TupleTableSlot *row);
extern TupleTableSlot *key_state_target_key(Inheritance *self);
extern int64 key_state_newest_stored(Inheritance *self);
extern bool key_state_is_superseded(Inheritance *self, int64 position);
extern const HeldItem *key_state_find_rejection(const Inheritance *self);
extern HeldItem *key_state_add_item(Inheritance *self, HeldKind kind, int64 position, List *other);
extern void key_state_put_values(const Inheritance *self, HeldItem *item, TupleTableSlot *row);
extern void key_state_forget_values(const Inheritance *self, TupleTableSlot *row);
extern void key_state_read_values(TupleTableSlot *row, List *names, List *values);
extern void key_state_set(Inheritance *self, Knowledge knowledge, int64 position,
						  TupleTableSlot *row);
extern void key_state_set_held(Inheritance *self, const HeldItem *item, int64 position);
extern bool key_state_has_values(const KeyState *state);
extern void key_state_consult_target(Inheritance *self, int64 position);
extern Bitmapset *key_state_unchanged_of(const Inheritance *self, const TupleTableSlot *row);
extern Bitmapset *key_state_fill_row(Inheritance *self, const Bitmapset *unchanged);
extern HeldItem *key_state_hold(Inheritance *self, int64 before);

#endif
