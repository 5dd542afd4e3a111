/*
 * What a message does to its key, as columns after those of a flow's query.
 *
 * A row in quarantine keeps these columns by name, so their names and values are stored.
 */
#ifndef DLT_EFFECT_H
#define DLT_EFFECT_H

#include "executor/tuptable.h"

#define POSITION_COLUMN "_stream_position"
#define SEQ_COLUMN "_stream_seq"
#define EFFECT_COLUMN "_stream_effect"
#define UNCHANGED_OUTPUTS_COLUMN "_stream_unchanged"
#define OTHER_KEY_COLUMN "_stream_other_key"
#define COMMITTED_AT_COLUMN "_stream_committed_at"
#define IS_CREATE_COLUMN "_stream_is_create"

typedef enum EffectField
{
	EFFECT_POSITION,	 /* bigint: where the message stands among those of its key */
	EFFECT_SEQ,			 /* bigint: the same, for messages with one position */
	EFFECT_KIND,		 /* integer: an Effect */
	EFFECT_UNCHANGED,	 /* text[]: the columns of the row that the message does not give */
	EFFECT_OTHER_KEY,	 /* text[]: the key that the row has moved from or to, or null */
	EFFECT_COMMITTED_AT, /* timestamptz: when the source's transaction did, or null */
	EFFECT_IS_CREATE	 /* boolean: true if the row is new to its key, and else null */
} EffectField;

#define EFFECT_FIELDS (EFFECT_IS_CREATE + 1)

/*
 * Those of one message take place in this order.  Only from EFFECT_ROW on is the row whole.  An
 * EFFECT_UNSELECTED has values too if its EFFECT_UNCHANGED is not null.
 */
typedef enum Effect
{
	EFFECT_VISIT = 0,		/* none, but what is held for the key is to be looked at */
	EFFECT_REJECTED = 1,	/* the message is in quarantine, with the values that it gives */
	EFFECT_MOVE = 2,		/* the row is about to go to the other key */
	EFFECT_UNSELECTED = 3,	/* the row leaves, unless the query gives one for this message */
	EFFECT_DELETE = 4,		/* the row leaves */
	EFFECT_KEPT_DELETE = 5, /* the row has left the source, and is only updated */
	EFFECT_ROW = 6,

	/* Effects of a row that meets a condition on unchanged values if it did before. */
	EFFECT_ROW_IF_PRESENT = 7, /* nothing else can have kept it out */
	EFFECT_ROW_OF_PRESENT = 8  /* if it was not in the target, nobody knows */
} Effect;

/* The row ends with these columns, and all have been fetched. */
static inline int
effect_column(const TupleTableSlot *row, EffectField field)
{
	return row->tts_tupleDescriptor->natts - EFFECT_FIELDS + (int) field;
}

static inline bool
effect_has(const TupleTableSlot *row, EffectField field)
{
	return !row->tts_isnull[effect_column(row, field)];
}

static inline Datum
effect_get(const TupleTableSlot *row, EffectField field)
{
	return row->tts_values[effect_column(row, field)];
}

static inline void
effect_set(TupleTableSlot *row, EffectField field, Datum value, bool is_null)
{
	row->tts_values[effect_column(row, field)] = value;
	row->tts_isnull[effect_column(row, field)] = is_null;
}

static inline Effect
effect_of(const TupleTableSlot *row)
{
	return (Effect) DatumGetInt32(effect_get(row, EFFECT_KIND));
}

static inline int64
effect_position(const TupleTableSlot *row)
{
	return DatumGetInt64(effect_get(row, EFFECT_POSITION));
}

static inline int64
effect_seq(const TupleTableSlot *row)
{
	return DatumGetInt64(effect_get(row, EFFECT_SEQ));
}

#endif
