/*
 * Which rows of a table with a retention have expired, and which of those must wait.
 *
 * A row waits until the streams and CHANGES that read its table have had it.  A reader's backlog
 * tells from which transaction on it is behind, so the rows that older ones wrote can go even while
 * no reader is ever quite up to date.  Transaction ids do not survive a restore, and a row may then
 * go early.  That loses nothing, since the change log keeps each row for the readers that lack it.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/buffer.h"
#include "capture/member.h"
#include "capture/position.h"
#include "pipeline/expiry.h"
#include "pipeline/graph.h"
#include "util/compat.h"
#include "util/query.h"
#include "util/relation.h"

/* A continuous update lets rows be overdue by this share of their time, up to a limit. */
#define OVERDUE_SHARE 10
#define MAX_OVERDUE USECS_PER_MINUTE

/* Act as the owner, in the time zone of the table's first flow.  End with role_leave(). */
void
expiry_enter(const Dataset *dataset, SavedRole *saved)
{
	List *flows = flow_list(dataset->id);

	role_enter(dataset->owner, flows != NIL ? ((Flow *) linitial(flows))->settings : NIL, saved);
	if (flows == NIL)
		guc_override("TimeZone", dataset->retention_zone);
}

/* A date is compared with the day of the cutoff, so it expires once all of it is older. */
static char *
write_condition(const Dataset *dataset, bool allows_overdue)
{
	Oid type = getBaseType(
		get_atttype(dataset->relid, get_attnum(dataset->relid, dataset->retention_column)));
	TimestampTz now = GetCurrentTransactionStartTimestamp();
	SavedRole saved;
	Datum cutoff;
	char *literal;

	expiry_enter(dataset, &saved);
	guc_use_portable_styles();
	cutoff = DirectFunctionCall2(
		timestamptz_mi_interval, TimestampTzGetDatum(now),
		DirectFunctionCall3(interval_in, CStringGetDatum(dataset->retention_keep),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	if (allows_overdue && !TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(cutoff)))
		cutoff = TimestampTzGetDatum(
			DatumGetTimestampTz(cutoff) -
			Min((now - DatumGetTimestampTz(cutoff)) / OVERDUE_SHARE, MAX_OVERDUE));
	if (type == DATEOID)
		literal = DatumGetCString(
			DirectFunctionCall1(date_out, DirectFunctionCall1(timestamptz_date, cutoff)));
	else if (type == TIMESTAMPOID)
		literal = DatumGetCString(
			DirectFunctionCall1(timestamp_out, DirectFunctionCall1(timestamptz_timestamp, cutoff)));
	else
		literal = DatumGetCString(DirectFunctionCall1(timestamptz_out, cutoff));
	role_leave(&saved);
	return psprintf("%s OPERATOR(pg_catalog.<) %s::%s", quote_identifier(dataset->retention_column),
					quote_literal_cstr(literal), format_type_be_qualified(type));
}

/* The condition that a row has expired when this transaction began, as SQL; or NULL if none can. */
char *
expiry_condition(const Dataset *dataset)
{
	return dataset->retention_column != NULL ? write_condition(dataset, false) : NULL;
}

/* The same for a row that expired a while ago, so that a continuous update removes many at once. */
char *
expiry_overdue_condition(const Dataset *dataset)
{
	return write_condition(dataset, true);
}

static bool
lacks_all(const Unread *unread)
{
	return unread->reader != NULL && !TransactionIdIsValid(unread->since);
}

static void
note_backlog(Unread *unread, const Dataset *dataset, const Reader *reader)
{
	Snapshot snapshot = snapshot_register_current();
	const Batch *batch;
	Backlog backlog;
	LogScan *scan;
	Log log;

	if (log_find(reader->source_id, &log))
	{
		backlog_read(&log, reader, snapshot, &backlog);
		scan = log_scan_begin(&log, backlog.ids, snapshot);
		while ((batch = log_scan_next(scan)) != NULL)
		{
			bool is_null;
			TransactionId writer = DatumGetTransactionId(
				slot_getsysattr(scan->slot, MinTransactionIdAttributeNumber, &is_null));

			/* A batch may have been written in a later subtransaction than its rows. */
			if (TransactionIdIsCurrentTransactionId(writer))
				writer = GetTopTransactionId();
			if (batch->counts.inserts + batch->counts.updates > 0 &&
				(unread->reader == NULL || TransactionIdPrecedes(writer, unread->since)))
				*unread = (Unread){dataset, writer};
		}
		log_scan_end(scan);
	}
	UnregisterSnapshot(snapshot);
}

/* Is the dataset going to read its sources whole, and not just what is new in them? */
static bool
reads_whole(const Dataset *dataset, const Update *update, List *full_ids)
{
	return dataset->totals_unfilled != NIL ||
		   flow_waits_to_run_once(list_make1((Dataset *) dataset)) ||
		   (dataset_is_streaming(dataset) && update != NULL &&
			list_member_int(full_ids, dataset->id) && dataset->last_full_id != update->id);
}

/* full_ids lists the datasets that the update refreshes fully.  Without any, it may be NULL. */
Unread
expiry_find_unread(const Dataset *dataset, const Update *update, List *full_ids)
{
	Unread unread = {0};

	foreach_ptr(Dataset, reader, graph_readers(dataset->relid))
	{
		if (reads_whole(reader, update, full_ids))
			return (Unread){reader};
	}
	buffer_flush_all();
	foreach_oid(member, member_list(dataset->relid))
	{
		const Source *source = source_by_relid(member);

		foreach_ptr(Reader, reader, source ? reader_list_of_source(source->id) : NIL)
		{
			/* The reading dataset is not locked, and may just have been dropped. */
			const Dataset *own = dataset_by_id(reader->dataset_id);

			if (own == NULL || !(reader->needs & NEED_WHOLE_ROWS))
				continue;
			if (!reader->started || reads_whole(own, update, full_ids))
				return (Unread){own};
			note_backlog(&unread, own, reader);
		}
	}
	return unread;
}

/*
 * Must a row that this transaction wrote wait for a reader?  A frozen row keeps its writer's id,
 * which may have come round again, so only those up to the present count.
 */
bool
expiry_must_wait(const Unread *unread, TransactionId writer)
{
	if (unread->reader == NULL || lacks_all(unread))
		return unread->reader != NULL;
	return TransactionIdFollowsOrEquals(writer, unread->since) &&
		   TransactionIdPrecedes(writer, ReadNextTransactionId());
}

void
expiry_explain(StringInfo out, const Dataset *dataset)
{
	Unread unread;

	if (dataset->retention_column == NULL)
		return;
	appendStringInfo(out, "\nexpires rows %s after their %s", dataset->retention_keep,
					 quote_identifier(dataset->retention_column));
	unread = expiry_find_unread(dataset, NULL, NIL);
	if (unread.reader != NULL)
		appendStringInfo(out, "\n  but keeps those that %s has yet to read",
						 relation_is_visible(unread.reader->relid) ? unread.reader->name :
																	 "another role's dataset");
}
