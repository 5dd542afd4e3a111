/*
 * Whether a dataset's last refresh has failed.
 *
 * A failure rolls its transaction back, so it cannot be written to the dataset's row.  It is the
 * latest error event since the last good refresh or reset, which retention spares.  That event is
 * written by another process, a moment later or, for lack of a slot, never; so shared memory also
 * remembers the latest failures.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "catalog/event_row.h"
#include "catalog/failure.h"
#include "catalog/table.h"
#include "shmem/activity.h"

static int
sqlstate_of(const EventRow *event)
{
	const char *code = event_sqlstate(event);

	return code ? MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]) :
				  ERRCODE_INTERNAL_ERROR;
}

/* The dataset's latest error or reset after that time. */
static LastError
find_since(int32 dataset_id, TimestampTz last_refresh)
{
	LastError found = {.at = last_refresh};
	CatalogScan scan;
	EventRow event;

	catalog_open(&scan, &event_table, "event_dataset_idx");
	catalog_where(&scan, Int32GetDatum(dataset_id));
	scan.is_backward = true;
	while (catalog_next(&scan, &event) && event.at > last_refresh)
	{
		if (event_is_error(&event))
			found = (LastError){event.id, pstrdup(event.message), sqlstate_of(&event)};
		else if (strcmp(event.event, "reset") != 0)
			continue;
		found.at = event.at;
		break;
	}
	catalog_close(&scan);
	return found;
}

/* The dataset's standing error, by the event log alone.  A dataset that is gone has none. */
LastError
failure_find_event(int32 dataset_id)
{
	const Dataset *dataset = dataset_by_id(dataset_id);

	return dataset ? find_since(dataset_id, dataset->last_refresh) : (LastError){0};
}

/* The message of the error that the dataset has not got past, or NULL. */
char *
failure_find(const Dataset *dataset)
{
	LastError recorded = find_since(dataset->id, dataset->last_refresh);
	char *unrecorded = activity_find_failure(dataset->relid, recorded.at);

	return unrecorded ? unrecorded : recorded.message;
}

/* For ereport(): tell clients the schema of a relation that is in the way of an operation. */
int
failure_errschema(Oid relid)
{
	const char *schema = get_namespace_name(get_rel_namespace(relid));

	return schema ? err_generic_string(PG_DIAG_SCHEMA_NAME, schema) : 0;
}

/*
 * Raise a caught error again, with the dataset that failed in its fields for schema and table.
 * Those of an error that already names an object are kept.  The dataset may be NULL.
 *
 * The transaction has failed, so this reads no catalog.
 */
void
failure_rethrow(ErrorData *error, const Dataset *dataset)
{
	List *names = NIL;

	if (dataset != NULL && error->schema_name == NULL &&
		SplitIdentifierString(pstrdup(dataset->name), '.', &names) && list_length(names) == 2)
	{
		error->schema_name = linitial(names);
		error->table_name = lsecond(names);
	}
	FlushErrorState();
	ReThrowError(error);
}
