/*
 * What it means for a flow that a table which it reads has been replaced.
 *
 * A stream's change log passes to the new table, with a mark at the swap.  A target that can be
 * compared with the new table, or that ignores events which it has seen, reads on past the mark.
 * For any other, the new table's rows may be new ones or copies, and we do not guess.  Such a flow
 * takes in what came before the mark, and is then "stopped" until its owner says which they are.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/buffer.h"
#include "catalog/definition.h"
#include "catalog/provenance.h"
#include "cdc/options.h"
#include "cdc/reading.h"
#include "pipeline/replaced.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/names.h"
#include "util/query.h"
#include "util/relation.h"
#include "util/role.h"
#include "util/walk.h"

/* A view under a table's old name, for the sake of old clients, does not replace that table. */
static bool
is_replacement(Oid holder, Oid relid)
{
	char relkind = get_rel_relkind(holder);

	if (relkind == RELKIND_VIEW)
		return !list_member_oid(definition_relations(holder), relid);
	return relkind == RELKIND_RELATION || relkind == RELKIND_PARTITIONED_TABLE ||
		   relkind == RELKIND_MATVIEW || relkind == RELKIND_FOREIGN_TABLE;
}

/*
 * The other relation that has one of the input's names, or InvalidOid.  The oldest name counts
 * first, since the definition has that one.  This takes no lock.
 */
Oid
replaced_by(const MovedInput *input)
{
	for (int i = 0; i < list_length(input->names); i += 2)
	{
		Oid holder = get_relname_relid(list_nth(input->names, i + 1),
									   get_namespace_oid(list_nth(input->names, i), true));

		if (OidIsValid(holder) && holder == input->relid)
			break;
		if (is_replacement(holder, input->relid))
			return holder;
	}
	return InvalidOid;
}

/* A relation that has taken the name of one which the flow's query still reads, or InvalidOid. */
Oid
replaced_find_usurper(const Flow *flow)
{
	foreach_ptr(MovedInput, input, moved_list(flow->id))
	{
		if (input->kind == MOVED_RENAMED && OidIsValid(replaced_by(input)) &&
			list_member_oid(definition_relations(internal_relation(flow->definition)),
							input->relid))
			return replaced_by(input);
	}
	return InvalidOid;
}

/* Should the target have just the rows that this flow gives for its tables as they are? */
static bool
can_compare(const Dataset *dataset, const Flow *flow)
{
	ReadingRules rules;
	Query *query;

	if (flow->is_exact)
		return true;
	if (flow->stalled != NULL || list_length(flow_list(dataset->id)) > 1 ||
		provenance_list(dataset->id) != NIL)
		return false;
	query = definition_load(flow->definition);
	foreach_ptr(Stream, stream, stream_find(query, NULL))
	{
		if (stream->mode != STREAM_CHANGES)
			return false;
	}
	rules = reading_rules(flow, query, options_load_expressions(flow, query_result_desc(query)));
	return rules.follows_deletes && rules.follows_truncates;
}

/* If the backlog has a swap that stops the flow, cut it off there and return true. */
bool
replaced_cut_backlog(const Dataset *dataset, const Flow *flow, const Log *log, const Reader *reader,
					 Snapshot snapshot, Backlog *backlog)
{
	if (!(backlog->marks & MARK_REPLACED) || !reader->started || !(reader->needs & NEED_WHOLE_ROWS))
		return false;
	if (dataset->kind == DATASET_KEYED)
	{
		bool can_pass = !(reader->needs & NEED_CHANGES);
		SavedRole saved;

		role_enter(dataset->owner, flow->settings, &saved);
		can_pass = can_pass || can_compare(dataset, flow);
		role_leave(&saved);
		if (can_pass)
			return false;
	}
	backlog_cut_at_swap(log, snapshot, backlog);
	return true;
}

/* Get all that the reader can take in by the latest snapshot, and tell whether a swap ends that. */
bool
replaced_has_stopped(const Dataset *dataset, const Flow *flow, const Reader *reader,
					 Backlog *backlog)
{
	Snapshot latest;
	bool is_cut;
	Log log;

	*backlog = (Backlog){0};
	if (!log_find(reader->source_id, &log))
		return false;
	buffer_flush_all();
	latest = RegisterSnapshot(GetLatestSnapshot());
	backlog_read(&log, reader, latest, backlog);
	is_cut = replaced_cut_backlog(dataset, flow, &log, reader, latest, backlog);
	UnregisterSnapshot(latest);
	return is_cut;
}

char *
replaced_describe_stop(const Flow *flow, Oid relid)
{
	return psprintf("%s has been replaced, and flow \"%s\" cannot tell whether it has had the new "
					"table's rows; if it has, call dlt.resume_stream; if they are new, define it "
					"again with keep_rows; or load it afresh with reset",
					relation_name(relid), flow->name);
}

/* The table that a stopped reader read before the swap, or InvalidOid if that has been dropped. */
Oid
replaced_table(const Reader *reader)
{
	foreach_ptr(MovedInput, input, moved_list(reader->flow_id))
	{
		if (input->kind == MOVED_REPLACED && input->source_id == reader->source_id &&
			get_rel_relkind(input->relid) != '\0')
			return input->relid;
	}
	return InvalidOid;
}

/* Is a table known to have all the rows of an old one, in the columns that the reader reads? */
bool
replaced_has_rows_of(const Dataset *dataset, const Flow *flow, const Reader *reader, Oid relid,
					 Oid old_relid)
{
	const char *columns = names_join(reader->columns);
	SavedRole saved;
	List *missing;

	foreach_ptr(char, name, reader->columns)
	{
		if (get_attnum(relid, name) == InvalidAttrNumber ||
			get_attnum(old_relid, name) == InvalidAttrNumber)
			return false;
	}
	if (!OidIsValid(old_relid))
		return false;
	role_enter(dataset->owner, flow->settings, &saved);
	missing = query_fetch_text(psprintf("SELECT 'missing'::text FROM (SELECT ROW(%s)::text FROM %s"
										" EXCEPT ALL SELECT ROW(%s)::text FROM %s) missing LIMIT 1",
										columns, relation_name(old_relid), columns,
										relation_name(relid)));
	role_leave(&saved);
	return missing == NIL;
}
