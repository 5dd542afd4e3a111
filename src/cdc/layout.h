/*
 * The form that events take on their way into a target of apply_changes.
 *
 * These words are used throughout the folder:
 *
 * - An "event" is an upsert or a delete of one key.  It may be "partial", and give only some
 *   columns.
 * - Its "sequence" is the value of sequence_by, which orders the events of a key.  It may have
 *   several parts, of which the first is its "moment".
 * - An event is "late" if one with a higher sequence has already been applied to its key, and
 *   "tied" if one with the same sequence has.
 * - A "history" is an SCD type 2 target.  Each of its rows is a "version" of a key, valid from one
 *   moment to another.
 * - A "departure" is the delete that we make when a row leaves the source, as opposed to one that
 *   the source's data spells out.
 *
 * ledger.c defines "ledger" and "cutoff", and held.c defines "held".
 */
#ifndef DLT_LAYOUT_H
#define DLT_LAYOUT_H

#include "utils/sortsupport.h"

#include "catalog/row_key.h"
#include "write/finder.h"

static inline bool
is_period_column(const char *name)
{
	return strcmp(name, START_COLUMN) == 0 || strcmp(name, END_COLUMN) == 0;
}

/* The kinds of event.  Ledgers store these values, so they must not change. */
typedef enum EventKind
{
	EVENT_UPSERT = 'u',
	EVENT_START = 's', /* an upsert that starts a version */
	EVENT_DELETE = 'd',
	EVENT_ENDED_UPSERT = 'U', /* an upsert, and then a departure with the same sequence */
	EVENT_ENDED_START = 'S',
	EVENT_UNSELECTED = 'o',	  /* a delete that loses ties, for a row that the source still has */
	EVENT_PURGED = 'p',		  /* a delete that wins ties */
	EVENT_PURGED_RANGE = 'r', /* also rejects all events up to the next stored one */

	/* These are never stored. */
	EVENT_VISIT = 'v',	   /* changes nothing itself, but has a new truncate applied to the key */
	EVENT_DEPARTURE = 'x', /* in a history, a delete that ends a tied upsert's version */
	EVENT_RETURN = 'n',	   /* without history, an upsert that undoes a later delete */
	EVENT_RETRACT = 'w'	   /* takes back the stored event with its sequence; see retraction.c */
} EventKind;

/*
 * The columns of a target's events, and how to compare them.
 *
 * An event has the key, the values, the sequence, its kind, and the set of columns that it gives.
 * A row of the table has the key and the values, and then, in a history, its start and its end.  So
 * a version's start is in the same column as an event's moment, and event_sequence() works on both.
 */
typedef struct Layout
{
	const Dataset *dataset;
	Target *table;
	TupleDesc desc; /* of an event */
	int key_count;
	int width; /* of the key and the values */
	int sequence_count;
	int kind_column;
	int given_column;
	Bitmapset *all_values; /* the positions of the value columns */

	SortSupport key_order;
	SortSupport sequence_order;
	RowKey *contents;	   /* the key and the values, by their bytes */
	RowKey *tracked;	   /* the columns whose change starts a new version */
	TupleTableSlot *draft; /* see layout_draft() */
} Layout;

extern Layout *layout_create(const Dataset *dataset);
extern List *layout_key_and_sequence(const Layout *layout);
extern TupleTableSlot *layout_slot(const Layout *layout);
extern TupleTableSlot *layout_draft(const Layout *layout, TupleTableSlot *from, int count);
extern TupleTableSlot *layout_draft_bare(const Layout *layout, TupleTableSlot *key,
										 const Datum *sequence, EventKind kind);
extern void layout_keep(const Layout *layout, TupleTableSlot *to, TupleTableSlot *event);
extern Datum *layout_copy_sequence(const Layout *layout, const Datum *sequence);

extern Bitmapset *given_from_datum(const Layout *layout, Datum value, bool is_null);
extern Datum given_to_datum(const Layout *layout, const Bitmapset *given, bool *is_null);

/* These take slots whose columns have all been fetched. */

static inline int
compare_values(SortSupport comparators, const Datum *a, const Datum *b, int count)
{
	int order = 0;

	for (int i = 0; order == 0 && i < count; i++)
		order = ApplySortComparator(a[i], false, b[i], false, &comparators[i]);
	return order;
}

static inline bool
layout_same_key(const Layout *layout, const TupleTableSlot *a, const TupleTableSlot *b)
{
	for (int i = 0; i < layout->key_count; i++)
	{
		if (ApplySortComparator(a->tts_values[i], a->tts_isnull[i], b->tts_values[i],
								b->tts_isnull[i], &layout->key_order[i]) != 0)
			return false;
	}
	return true;
}

/* A null in a part of a key is a value like any other, but a key of nothing else is no key. */
static inline bool
layout_has_key(const Layout *layout, const TupleTableSlot *row)
{
	return memchr(row->tts_isnull, false, layout->key_count) != NULL;
}

static inline bool
layout_key_has_null(const Layout *layout, const TupleTableSlot *row)
{
	return memchr(row->tts_isnull, true, layout->key_count) != NULL;
}

static inline int
layout_compare(const Layout *layout, const Datum *a, const Datum *b)
{
	return compare_values(layout->sequence_order, a, b, layout->sequence_count);
}

/* Compare only the first parts of two sequences, which are all that a version's period shows. */
static inline int
layout_compare_moments(const Layout *layout, const Datum *a, const Datum *b)
{
	return compare_values(layout->sequence_order, a, b, 1);
}

static inline const Datum *
event_sequence(const Layout *layout, const TupleTableSlot *event)
{
	return event->tts_values + layout->width;
}

/* Are all parts of the sequence set?  Only a delete on its way to mirror.c may lack them. */
static inline bool
event_has_sequence(const Layout *layout, const TupleTableSlot *event)
{
	return memchr(event->tts_isnull + layout->width, true, layout->sequence_count) == NULL;
}

static inline EventKind
event_kind(const Layout *layout, const TupleTableSlot *event)
{
	return DatumGetChar(event->tts_values[layout->kind_column]);
}

static inline void
event_set_kind(const Layout *layout, TupleTableSlot *event, EventKind kind)
{
	event->tts_values[layout->kind_column] = CharGetDatum(kind);
}

/* Is this row of a history its key's current version, which has no end? */
static inline bool
version_is_current(const Layout *layout, const TupleTableSlot *version)
{
	return version->tts_isnull[layout->width + 1];
}

/* The moment at which a version ends.  The version must not be current. */
static inline const Datum *
version_end(const Layout *layout, const TupleTableSlot *version)
{
	Assert(!version_is_current(layout, version));
	return version->tts_values + layout->width + 1;
}

/* Does the event leave some columns as they were? */
static inline bool
event_is_partial(const Layout *layout, const TupleTableSlot *event)
{
	return !event->tts_isnull[layout->given_column];
}

static inline Bitmapset *
event_given(const Layout *layout, const TupleTableSlot *event)
{
	return given_from_datum(layout, event->tts_values[layout->given_column],
							event->tts_isnull[layout->given_column]);
}

static inline bool
kind_is_upsert(EventKind kind)
{
	return kind == EVENT_UPSERT || kind == EVENT_START;
}

static inline bool
kind_is_ended(EventKind kind)
{
	return kind == EVENT_ENDED_UPSERT || kind == EVENT_ENDED_START;
}

static inline bool
kind_is_delete(EventKind kind)
{
	return kind == EVENT_DELETE || kind == EVENT_DEPARTURE || kind == EVENT_UNSELECTED;
}

static inline bool
kind_is_purged(EventKind kind)
{
	return kind == EVENT_PURGED || kind == EVENT_PURGED_RANGE;
}

#endif
