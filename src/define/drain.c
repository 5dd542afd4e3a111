/*
 * Refreshing datasets in the middle of a migration.
 *
 * A streaming table keeps a column that its source drops, but its flow can no longer read it.  So
 * the rows that wait are taken in first, and what the table gets does not depend on when it was
 * last refreshed.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "capture/buffer.h"
#include "capture/handover.h"
#include "capture/member.h"
#include "catalog/access.h"
#include "catalog/definition.h"
#include "define/drain.h"
#include "define/unread.h"
#include "util/compat.h"
#include "util/errors.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"

static void
run_sql(void *sql)
{
	(void) query_run_sql(sql, NULL, sink_to_nowhere());
}

/* Refresh a dataset as its owner.  If that fails, undo it and return the error. */
ErrorData *
drain_refresh(const Dataset *dataset, bool upstream)
{
	char *sql = psprintf("SELECT FROM dlt.refresh(%s, upstream => %s)",
						 quote_literal_cstr(dataset->name), upstream ? "true" : "false");
	ErrorData *error;
	SavedRole saved;

	role_enter(dataset->owner, NIL, &saved);
	error = attempt_unless_interrupted(run_sql, sql);
	role_leave(&saved);
	return error;
}

/* Do rows wait whose values in the column the flow would store, and is it to go on without that? */
static bool
would_lose_values(const Source *source, const Reader *reader, AttrNumber column)
{
	const Flow *flow = flow_by_id(reader->dataset_id, reader->flow_id);
	Query *query;
	Log log;

	if (flow == NULL || flow->stalled != NULL || !(reader->needs & NEED_WHOLE_ROWS) ||
		!log_find(source->id, &log) || !handover_has_backlog(&log, reader))
		return false;
	query = definition_load(flow->definition);
	return !unread_is_ignored(flow, query, source->relid, column) &&
		   unread_find_user(flow, query, source->relid, column) == NULL;
}

static void
drain_source(const Source *source, const char *name, bool cascades)
{
	foreach_ptr(Reader, listed, reader_list_of_source(source->id))
	{
		/* An earlier refresh may have moved it on. */
		const Reader *reader = reader_get(listed->flow_id, source->id);
		const Dataset *dataset = dataset_by_id(listed->dataset_id);
		const ErrorData *error;

		if (reader == NULL || dataset == NULL || !OidIsValid(dataset->owner) ||
			!would_lose_values(source, reader, get_attnum(source->relid, name)) ||
			(error = drain_refresh(dataset, true)) == NULL)
			continue;
		ereport(cascades ? WARNING : ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("dataset %s could not take in the waiting values of column \"%s\" of %s",
					   dataset->name, name, relation_name(source->relid)),
				access_acts_for(dataset->owner) ? errdetail("Cause: %s.", error->message) : 0,
				cascades ? errhint("Those rows will have NULL there.") :
						   errhint("Refresh it first.  Or add CASCADE: those rows then get NULL."));
	}
}

/* A column of a locked table is about to be dropped.  No reader has been detached yet. */
void
drain_column(Oid relid, const char *name, bool cascades)
{
	buffer_flush_all();
	foreach_oid(member, member_list(relid))
	{
		const Source *source = source_by_relid(member);

		if (source != NULL)
			drain_source(source, name, cascades);
	}
}
