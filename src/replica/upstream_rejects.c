/*
 * RejectScan a replica of the change events that a table on their way has set aside.
 *
 * Such an event may give a large value that the next one leaves out, so cdc/rejection.c must hear
 * of it just as if the replica had rejected it.  Each is told once: for each table, the id of the
 * last entry that was seen is held under a key of nulls.
 */
#include "postgres.h"

#include "cdc/held.h"
#include "replica/routing.h"
#include "replica/upstream_rejects.h"
#include "source/message/reject.h"
#include "util/compat.h"
#include "util/errors.h"

typedef struct RejectScan
{
	Replicator *replicator;
	int64 last_id;
	const Quarantined *entry;
	TupleTableSlot *row;
} RejectScan;

static void
read_entry(void *arg)
{
	RejectScan *self = arg;

	self->row = key_reader_read_rejected(self->replicator->key_reader, self->entry);
}

/* A key that does not fit the table may be just why its message is there. */
static bool
tell_entry(Quarantined *entry, void *arg)
{
	RejectScan *self = arg;

	self->last_id = entry->id;
	self->entry = entry;
	if (entry_is_message(entry) && attempt(read_entry, self) == NULL && self->row != NULL)
		routing_reject(self->replicator, self->row);
	return false;
}

/* The item's position is the id of the table's dataset. */
static HeldItem *
find_mark(List *items, int32 table_id)
{
	foreach_ptr(HeldItem, item, items)
	{
		if (item->kind == HELD_LAST_SEEN && item->position == table_id)
			return item;
	}
	return NULL;
}

static void
tell_table(Replicator *self, int32 table_id)
{
	const Layout *layout = layout_create(self->dataset);
	Held *held = held_open(layout, self->plan->flow->id);
	TupleTableSlot *no_key = ExecStoreAllNullTuple(layout_slot(layout));
	HeldItem *mark = find_mark(held_read(held, no_key), table_id);
	RejectScan scan = {self};

	(void) quarantine_visit_after(table_id, mark ? mark->entry_id : 0, tell_entry, &scan);
	if (scan.last_id != 0)
		held_write(held, no_key,
				   list_make1(&((HeldItem){HELD_LAST_SEEN, table_id, .entry_id = scan.last_id})));
	if (scan.last_id != 0 && mark != NULL)
	{
		mark->is_released = true;
		held_write(held, no_key, list_make1(mark));
	}
	held_close(held);
}

/* Call once the routes for the stream have been begun. */
void
upstream_rejects_tell(Replicator *self)
{
	if (!self->inherits || self->stream->columns[ADDED_UNCHANGED] < 0)
		return;
	foreach_int(table_id, self->stream->table_ids)
	{
		if (!quarantine_is_empty(table_id))
			tell_table(self, table_id);
	}
}
