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

#define SQLSTATE_LENGTH 5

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

static bool
has_text(const CatalogRow *event, int column, const char *text)
{
	return strcmp(catalog_get_text(event, column), text) == 0;
}

/* Returns whether the details had that field. */
static bool
remove_detail(CatalogRow *event, const char *field)
{
	Datum name = CStringGetTextDatum(field);
	Datum *details = &event->values[EVENT_DETAILS];

	if (event->nulls[EVENT_DETAILS] ||
		!DatumGetBool(DirectFunctionCall2(jsonb_exists, *details, name)))
		return false;
	*details = DirectFunctionCall2(jsonb_delete, *details, name);
	return true;
}

/* Lost connections, deadlocks, full disks and their kind have messages that no row has a part in.
 */
static bool
message_may_quote_row(const CatalogRow *event)
{
	static const char *const harmless[] = {"08", "22012", "28", "40", "53", "57", "58"};
	JsonbValue found;
	JsonbValue *code = NULL;

	if (!event->nulls[EVENT_DETAILS])
		code = getKeyJsonValueFromContainer(&DatumGetJsonbP(event->values[EVENT_DETAILS])->root,
											"sqlstate", strlen("sqlstate"), &found);
	if (code == NULL || code->type != jbvString || code->val.string.len != SQLSTATE_LENGTH)
		return true;
	for (size_t i = 0; i < lengthof(harmless); i++)
	{
		if (strncmp(code->val.string.val, harmless[i], strlen(harmless[i])) == 0)
			return false;
	}
	return true;
}

static void
redact_event(CatalogScan *scan)
{
	CatalogRow event = scan->row;
	const char *message = catalog_get_text(&event, EVENT_MESSAGE);
	const char *reason = strstr(message, ": ");
	bool has_changed = false;

	if (has_text(&event, EVENT_LEVEL, "error") && strcmp(message, REDACTED_ERROR) != 0)
	{
		has_changed = message_may_quote_row(&event);
		if (has_changed)
			catalog_set_text(&event, EVENT_MESSAGE, REDACTED_ERROR);
		has_changed |= remove_detail(&event, "detail");
		has_changed |= remove_detail(&event, "hint");
		has_changed |= remove_detail(&event, "context");
	}
	else if (has_text(&event, EVENT_LEVEL, "warning"))
		has_changed = remove_detail(&event, "detail");
	else if (has_text(&event, EVENT_EVENT, "refreshed") && reason != NULL &&
			 (reason = reason_without_error(reason + 2)) != NULL)
	{
		catalog_set_text(&event, EVENT_MESSAGE,
						 psprintf("%s: %s", reason_without_error(message), reason));
		has_changed = true;
	}
	if (has_changed)
		catalog_replace_unless_gone(scan, &event);
}

static bool
is_callers(const CatalogRow *event)
{
	return has_privs_of_role(GetUserId(), DatumGetObjectId(event->values[EVENT_ROLE]));
}

/* What a dataset read before it was redefined or dropped is not known, so it may be anything. */
static bool
may_quote_rows(const Redaction *self, const CatalogRow *event)
{
	int32 id = DatumGetInt32(event->values[EVENT_DATASET_ID]);

	if (bms_is_member(id, self->dataset_ids))
		return true;
	return !has_text(event, EVENT_LEVEL, "info") && is_callers(event) &&
		   (bms_is_member(id, self->changed_ids) || dataset_by_id(id) == NULL);
}

static void
visit_dataset_event(Redaction *self, CatalogScan *scan)
{
	const CatalogRow *event = &scan->row;
	bool is_redacted;

	if (event->nulls[EVENT_DATASET_ID])
		return;
	is_redacted = may_quote_rows(self, event);
	if (has_text(event, EVENT_LEVEL, "error") && !event->nulls[EVENT_UPDATE_ID])
	{
		int64 id = DatumGetInt64(event->values[EVENT_UPDATE_ID]);
		bool is_known;
		FailedUpdate *update = hash_search(self->failed_updates, &id, HASH_ENTER, &is_known);

		update->is_redacted =
			(is_redacted && message_may_quote_row(event)) || (is_known && update->is_redacted);
	}
	if (has_text(event, EVENT_EVENT, "changed"))
	{
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(self));

		self->changed_ids =
			bms_add_member(self->changed_ids, DatumGetInt32(event->values[EVENT_DATASET_ID]));
		MemoryContextSwitchTo(previous);
	}
	if (is_redacted)
		redact_event(scan);
}

/* An update's error is taken for a dataset's unless another dataset's event accounts for it. */
static void
visit_update_error(Redaction *self, CatalogScan *scan)
{
	const CatalogRow *event = &scan->row;
	int64 id = DatumGetInt64(event->values[EVENT_UPDATE_ID]);
	const FailedUpdate *update;

	if (event->nulls[EVENT_UPDATE_ID] || !has_text(event, EVENT_LEVEL, "error"))
		return;
	update = hash_search(self->failed_updates, &id, HASH_FIND, NULL);
	if (update != NULL ? !update->is_redacted : !is_callers(event))
		return;
	if (update != NULL || message_may_quote_row(event))
		update_replace_error(id, REDACTED_ERROR);
	if (event->nulls[EVENT_DATASET_ID])
		redact_event(scan);
}

/* The latest event comes first. */
static void
visit_events(Redaction *self, void (*visit)(Redaction *, CatalogScan *))
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "dlt event", ALLOCSET_DEFAULT_SIZES);
	CatalogScan scan;

	catalog_open(&scan, "event", "event_pkey");
	scan.is_backward = true;
	while (catalog_next(&scan))
	{
		MemoryContext previous = MemoryContextSwitchTo(context);

		visit(self, &scan);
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
