/*
 * The stored events of one key of a history, in order.
 */
#ifndef DLT_TIMELINE_H
#define DLT_TIMELINE_H

#include "cdc/layout.h"

/* A cursor over one key's events.  The first four fields last until it moves. */
typedef struct Timeline
{
	TupleTableSlot *event;	 /* NULL if there is none */
	ItemPointer entry_tid;	 /* where the ledger holds it; NULL if its version implies it */
	TupleTableSlot *version; /* as each function describes, or NULL */
	ItemPointer version_tid;

	const Layout *layout;
	Target *ledger;
	Finder *versions; /* these two are NULL if their table is empty */
	Finder *entries;
	bool has_version;
	bool has_entry;
	TupleTableSlot *implied;
} Timeline;

extern Timeline *timeline_open(const Layout *layout, int64 key_count);
extern void timeline_find_last_onward(Timeline *self, TupleTableSlot *key);
extern void timeline_find_last(Timeline *self, TupleTableSlot *key, const Datum *before);
extern void timeline_seek(Timeline *self, TupleTableSlot *key, const Datum *moment);
extern void timeline_seek_first(Timeline *self, TupleTableSlot *key);
extern void timeline_advance(Timeline *self);
extern void timeline_stop(Timeline *self);
extern void timeline_close(Timeline *self);

#endif
