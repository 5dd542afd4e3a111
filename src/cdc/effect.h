/*
 * What a message does to its key, as columns after those of a flow's query.
 *
 * A message's "position" orders it among the messages of its key.  One message may have several
 * effects, each of which travels as a row.  A row in quarantine keeps these columns by name, so
 * their names and values are stored and must not change.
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
	EFFECT_POSITION,	 /* bigint: orders the messages of a key */
	EFFECT_SEQ,			 /* bigint: orders messages that share a position */
	EFFECT_KIND,		 /* integer: an Effect */
	EFFECT_UNCHANGED,	 /* text[]: the columns of the row that the message does not give */
	EFFECT_OTHER_KEY,	 /* text[]: the key that the row has moved from or to, or null */
	EFFECT_COMMITTED_AT, /* timestamptz: when the source's transaction committed, or null */
	EFFECT_IS_CREATE	 /* boolean: true if the row is new to its key, and else null */
} EffectField;

#define EFFECT_FIELDS (EFFECT_IS_CREATE + 1)

/*
 * The effects of one message are sorted by these numbers, and take place in that order.
 *
 * Only those for which effect_is_row() holds carry a whole row.  An EFFECT_UNSELECTED has values
 * too if its EFFECT_UNCHANGED is not null.
 */
typedef enum Effect
{
	EFFECT_VISIT = 0,		/* no effect, but the key's held items are processed */
	EFFECT_REJECTED = 1,	/* the message is in quarantine, with the values that it gives */
	EFFECT_MOVE = 2,		/* the row is about to go to the other key */
	EFFECT_UNSELECTED = 3,	/* the row leaves, unless the query gives one for this message */
	EFFECT_DELETE = 4,		/* the row leaves */
	EFFECT_KEPT_DELETE = 5, /* the row has left the source, but the target keeps it */
	EFFECT_ROW = 6,			/* the query has given a row for the key */

	/*
	 * The query's filter reads a value that the message leaves out as unchanged, so the row passes
	 * if it did before.  These two differ in what it means if the target lacks the key.
	 */
	EFFECT_ROW_IF_PRESENT = 7,		 /* the row failed this filter, and still does */
	EFFECT_ROW_UNKNOWN_IF_ABSENT = 8 /* it is unknown whether the row passes */
} Effect;

/* Does the effect bring a row of the query to its key? */
static inline bool
effect_is_row(Effect effect)
{
	switch (effect)
	{
		case EFFECT_ROW:
		case EFFECT_ROW_IF_PRESENT:
		case EFFECT_ROW_UNKNOWN_IF_ABSENT:
			return true;
		case EFFECT_VISIT:
		case EFFECT_REJECTED:
		case EFFECT_MOVE:
		case EFFECT_UNSELECTED:
		case EFFECT_DELETE:
		case EFFECT_KEPT_DELETE:
			break;
	}
	return false;
}

/* Here and below, the row ends with the EffectFields, and all its columns have been fetched. */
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
