/*
 * Taking the text that may quote a row out of events and updates.
 *
 * An error can show a row in any form, whole or in part, so nothing tells which errors are about
 * the rows of a purge.  Each one that could be keeps its time and SQLSTATE, and loses its text.
 *
 * An error is put on record a moment after it was raised.  A purge leaves its time in shared memory
 * for those that have yet to be written, and then waits for those that are being written.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "catalog/event_row.h"
#include "catalog/redact.h"
#include "catalog/table.h"
#include "catalog/update.h"
#include "shmem/activity.h"
#include "util/compat.h"

/* The lock that backends share while they record an error: a part of no real object. */
#define RECORDER_LOCK 1

/* An update in which a dataset has failed.  Its own error repeats that dataset's. */
typedef struct FailedUpdate
{
	int64 id;
	bool is_redacted;
} FailedUpdate;

typedef struct Redaction
{
	Bitmapset *dataset_ids;
	Bitmapset *changed_ids; /* of the datasets that were redefined or dropped after this event */
	HTAB *failed_updates;
} Redaction;

/*
 * Has there been a purge since an error was raised?  Then REDACTED_ERROR must be stored for it.
 * Call in the transaction that stores it, which must be a short one.
 */
bool
redact_is_due(TimestampTz failed_at)
{
	LockDatabaseObject(RelationRelationId, InvalidOid, RECORDER_LOCK, ShareLock);
	return activity_last_purge() >= failed_at;
}

static void
wait_for_recorders(void)
{
	activity_note_purge();
	LockDatabaseObject(RelationRelationId, InvalidOid, RECORDER_LOCK, ExclusiveLock);
	UnlockDatabaseObject(RelationRelationId, InvalidOid, RECORDER_LOCK, ExclusiveLock);
}

/* The reason for a rebuild may end with a colon and an error.  NULL if it does not. */
static char *
reason_without_error(const char *reason)
{
	const char *colon = strstr(reason, ": ");

	return colon != NULL ? pnstrdup(reason, colon - reason) : NULL;
}

/* Returns whether the details had that field. */
static bool
remove_detail(EventRow *event, const char *field)
{
	Datum name = CStringGetTextDatum(field);

	if (event->details == (Datum) 0 ||
		!DatumGetBool(DirectFunctionCall2(jsonb_exists, event->details, name)))
		return false;
	event->details = DirectFunctionCall2(jsonb_delete, event->details, name);
	return true;
}

/* No row has a part in the messages for lost connections, deadlocks, full disks and the like. */
static bool
message_may_quote_row(const EventRow *event)
{
	static const char *const harmless[] = {"08", "22012", "28", "40", "53", "57", "58"};
	const char *code = event_sqlstate(event);

	if (code == NULL)
		return true;
	for (size_t i = 0; i < lengthof(harmless); i++)
	{
		if (strncmp(code, harmless[i], strlen(harmless[i])) == 0)
			return false;
	}
	return true;
}

/* The message of a refresh is "method: reason".  Returns whether that reason ended with an error.
 */
static bool
remove_reasons_error(EventRow *event)
{
	const char *colon = strstr(event->message, ": ");
	const char *reason = colon ? reason_without_error(colon + strlen(": ")) : NULL;

	if (reason != NULL)
		event->message = psprintf("%s: %s", reason_without_error(event->message), reason);
	return reason != NULL;
}

/* Replace the scan's current event if it has text that may quote a row. */
static void
redact_event(CatalogScan *scan, EventRow event)
{
	bool has_changed = false;

	if (event_is_error(&event) && strcmp(event.message, REDACTED_ERROR) != 0)
	{
		has_changed = message_may_quote_row(&event);
		if (has_changed)
			event.message = REDACTED_ERROR;
		has_changed |= remove_detail(&event, "detail");
		has_changed |= remove_detail(&event, "hint");
		has_changed |= remove_detail(&event, "context");
	}
	else if (strcmp(event.level, "warning") == 0)
		has_changed = remove_detail(&event, "detail");
	else if (strcmp(event.event, "refreshed") == 0)
		has_changed = remove_reasons_error(&event);
	if (has_changed)
		catalog_replace_unless_gone(scan, &event);
}

static bool
is_callers(const EventRow *event)
{
	return has_privs_of_role(GetUserId(), event->role);
}

/* What a dataset read before it was redefined or dropped is not known, so it may be anything. */
static bool
may_quote_rows(const Redaction *self, const EventRow *event)
{
	int32 id = event->dataset_id;

	if (bms_is_member(id, self->dataset_ids))
		return true;
	return strcmp(event->level, "info") != 0 && is_callers(event) &&
		   (bms_is_member(id, self->changed_ids) || dataset_by_id(id) == NULL);
}

/* The first pass: redact the datasets' events, and note which updates have failed with them. */
static void
visit_dataset_event(Redaction *self, CatalogScan *scan, const EventRow *event)
{
	bool is_redacted;

	if (event->dataset_id == 0)
		return;
	is_redacted = may_quote_rows(self, event);
	if (event_is_error(event) && event->update_id != 0)
	{
		int64 id = event->update_id;
		bool is_known;
		FailedUpdate *update = hash_search(self->failed_updates, &id, HASH_ENTER, &is_known);

		update->is_redacted =
			(is_redacted && message_may_quote_row(event)) || (is_known && update->is_redacted);
	}
	if (strcmp(event->event, "changed") == 0)
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

		self->changed_ids = bms_add_member(self->changed_ids, event->dataset_id);
		MemoryContextSwitchTo(previous);
	}
	if (is_redacted)
		redact_event(scan, *event);
}

/*
 * The second pass: redact an update's error, unless it repeats that of a dataset which was not
 * redacted.
 */
static void
visit_update_error(Redaction *self, CatalogScan *scan, const EventRow *event)
{
	int64 id = event->update_id;
	const FailedUpdate *update;

	if (event->update_id == 0 || !event_is_error(event))
		return;
	update = hash_search(self->failed_updates, &id, HASH_FIND, NULL);
	if (update != NULL ? !update->is_redacted : !is_callers(event))
		return;
	if (update != NULL || message_may_quote_row(event))
		update_replace_error(id, REDACTED_ERROR);
	if (event->dataset_id == 0)
		redact_event(scan, *event);
}

/* Visit all events, the latest first, each in a memory context of its own. */
static void
visit_events(Redaction *self, void (*visit)(Redaction *, CatalogScan *, const EventRow *))
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt event", ALLOCSET_DEFAULT_SIZES);
	CatalogScan scan;

	catalog_open(&scan, &event_table, NULL);
	scan.is_backward = true;
	while (catalog_next(&scan, NULL))
	{
		MemoryContext previous = MemoryContextSwitchTo(context);

		visit(self, &scan, catalog_read(&scan));
		MemoryContextSwitchTo(previous);
		MemoryContextReset(context);
	}
	catalog_close(&scan);
	MemoryContextDelete(context);
}

static bool
rebuild_reason_has_error(const Dataset *dataset)
{
	return dataset != NULL && dataset->rebuild_reason != NULL &&
		   reason_without_error(dataset->rebuild_reason) != NULL;
}

static void
redact_rebuild_reason(Dataset *dataset)
{
	if (rebuild_reason_has_error(dataset))
		dataset = dataset_lock(dataset);
	if (!rebuild_reason_has_error(dataset))
		return;
	dataset->rebuild_reason = reason_without_error(dataset->rebuild_reason);
	dataset_save(dataset);
}

/* Redact all that is on record of these datasets, and of the caller's former ones. */
void
redact_records(List *datasets)
{
	HASHCTL control = {.keysize = sizeof(int64),
					   .entrysize = sizeof(FailedUpdate),
					   .hcxt = CurrentMemoryContext};
	Redaction *self = palloc0(sizeof(Redaction));

	wait_for_recorders();
	foreach_ptr(Dataset, dataset, datasets)
	{
		self->dataset_ids = bms_add_member(self->dataset_ids, dataset->id);
		activity_replace_failure(dataset->relid, REDACTED_ERROR);
		redact_rebuild_reason(dataset);
	}
	self->failed_updates =
		hash_create("dlt failed updates", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	visit_events(self, visit_dataset_event);
	visit_events(self, visit_update_error);
	hash_destroy(self->failed_updates);
}
