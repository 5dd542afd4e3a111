/*
 * Writing a segment of one key's versions over those that are stored.
 */
#ifndef DLT_VERSIONS_H
#define DLT_VERSIONS_H

#include "cdc/keyed_writer.h"

typedef struct Versions
{
	bool may_differ; /* until the caller sets this, nothing is written */

	const Layout *layout;
	KeyedWriter *writer;
	Finder *finder;
	RowKey *whole;
	TupleTableSlot *spare;
	TupleTableSlot *pending; /* the last version, not yet written; or empty */
	ItemPointerData pending_tid;
	ItemPointerData met_tid; /* the stored version that starts at the present moment */
} Versions;

extern Versions *versions_open(const Layout *layout, Tally *tally);
extern void versions_resume(Versions *self, TupleTableSlot *stored, ItemPointer tid);
extern void versions_meet(Versions *self, ItemPointer tid);
extern void versions_leave_moment(Versions *self, const Datum *moment);
extern void versions_start(Versions *self, TupleTableSlot *event);
extern void versions_end(Versions *self, TupleTableSlot *last_event, const Datum *moment);
extern void versions_flush(Versions *self);
extern void versions_close(Versions *self);

extern bool versions_have_past(const Dataset *dataset);

#endif
