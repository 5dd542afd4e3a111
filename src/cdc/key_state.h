/*
 * What is known of a key's row while inherit.c works through its messages.
 */
#ifndef DLT_KNOWLEDGE_H
#define DLT_KNOWLEDGE_H

#include "utils/tuplesort.h"

#include "cdc/held.h"
#include "cdc/inherit.h"
#include "cdc/predecessor.h"
#include "write/expressions.h"

/* What is known of a key's row. */
typedef enum Knowledge
{
	KNOWN_NOTHING, /* but what the target says */
	KNOWN_ABSENT,
	KNOWN_IN_PART,	  /* its last message is waiting, or was rejected */
	KNOWN_UNSELECTED, /* the query left it out; its EFFECT_UNCHANGED has the values not known */
	KNOWN_WHOLE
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
	bool awaits_replay; /* those that are not known may be in a message that was rejected */
	bool has_moved;		/* the row has gone to another key, and none has come since */
	bool is_left_out;	/* it is KNOWN_ABSENT from the target, but the source has it */

	/* What overlap.c keeps for the key. */
	int64 judged_position; /* of the last message that it has seen */
	bool has_unchecked;	   /* it is not known yet whether a create has met a stored row */
	Create unchecked;

	/* Inheritance.leaving has an EFFECT_UNSELECTED that a row of its message may yet cancel. */
	bool is_leaving;
	HeldItem *leaving_item; /* that has it waiting, or NULL */

	List *items;	 /* all its HeldItems */
	int items_taken; /* how many of those that were read have had their turn */
	int items_read;
	List *waiting;		 /* those that a later row can make obsolete */
	bool awaits_move;	 /* the first of them has yet to get its handover */
	bool is_blocked;	 /* all later messages must wait behind them */
	const char *lacking; /* the column that one of them lacks, if no move can bring that */

	bool is_key_made;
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
	Projection *to_key; /* the target's */
	bool casts_keys;

	bool has_old_messages;
	MemoryContext key_context;
	MemoryContext item_context;
	Tuplesortstate *sort;	/* the rows of the next pass, or NULL */
	int64 row_count;		/* how many have been put */
	int64 truncated_at;		/* the position of the last truncate */
	int64 truncated_before; /* that of the last before this batch */
	List *truncates;		/* pointers to those of this batch */
	RowKey *by_own_values;	/* see OverlapRules */
	RowKey *by_deleted_values;
	int64 doubt_count;	 /* how many more keys are in doubt than were before */
	int64 waiting_count; /* how many more rows wait than did before */

	/* The pass under way. */
	Held *held;
	PredecessorScan *predecessors;
	StandingScan *sweep; /* for overlap.c; NULL until it is needed */
	KeyState state;
	TupleTableSlot *key; /* a row with nothing else */
	TupleTableSlot *target_key;
	TupleTableSlot *known; /* the row's values, if KeyState.knowledge has any */
	TupleTableSlot *row;   /* the one being worked on */
	TupleTableSlot *leaving;
	TupleTableSlot *spare;
};

extern char *knowledge_column_name(const Inheritance *self, int column);
extern TupleTableSlot *knowledge_cast_key(const Inheritance *self, TupleTableSlot *row);
extern TupleTableSlot *knowledge_target_key(Inheritance *self);
extern int64 knowledge_newest_stored(Inheritance *self);
extern bool knowledge_is_overtaken(Inheritance *self, int64 position);
extern const HeldItem *knowledge_find_rejection(const Inheritance *self);
extern HeldItem *knowledge_add_item(Inheritance *self, HeldKind kind, int64 position, List *other);
extern void knowledge_put_values(const Inheritance *self, HeldItem *item, TupleTableSlot *row);
extern void knowledge_forget_values(const Inheritance *self, TupleTableSlot *row);
extern void knowledge_read_values(TupleTableSlot *row, List *names, List *values);
extern void knowledge_set(Inheritance *self, Knowledge knowledge, int64 position,
						  TupleTableSlot *row);
extern void knowledge_set_held(Inheritance *self, const HeldItem *item, int64 position);
extern bool knowledge_has_values(const KeyState *state);
extern void knowledge_consult_target(Inheritance *self, int64 position);
extern Bitmapset *knowledge_unchanged_of(const Inheritance *self, const TupleTableSlot *row);
extern Bitmapset *knowledge_fill_row(Inheritance *self, const Bitmapset *unchanged);
extern HeldItem *knowledge_hold(Inheritance *self, int64 before);

#endif
