/*
 * Refusing a full refresh that would lose rows.
 *
 * A full refresh empties a streaming table.  That is safe only if its sources still hold all that
 * it was made from, and if the streams that read it start over too.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "cdc/versions.h"
#include "pipeline/loss.h"
#include "pipeline/plan.h"
#include "source/files/arrivals.h"
#include "source/kafka/seek.h"
#include "source/read.h"
#include "source/stream.h"
#include "util/compat.h"
#include "util/relation.h"

static bool
is_emptied(const Dataset *dataset, List *full_ids)
{
	return dataset != NULL && dataset_is_streaming(dataset) &&
		   list_member_int(full_ids, dataset->id);
}

/* The verb is for the message. */
void
loss_refuse_if_streamed(const Dataset *dataset, List *full_ids, const char *verb)
{
	Source *source = source_by_relid(dataset->relid);

	foreach_ptr(Reader, reader, source ? reader_list_of_source(source->id) : NIL)
	{
		/* It is not locked, and may just have been dropped. */
		const Dataset *stream = dataset_by_id(reader->dataset_id);

		if ((reader->needs & NEED_WHOLE_ROWS) && stream != NULL && !is_emptied(stream, full_ids))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot %s %s, which %s reads as a stream", verb, dataset->name,
						   stream->name),
					errhint("Select both, as with '%s+'.", dataset->name));
	}
}

/* A snapshot, and CHANGES from its start, tell only what there is now. */
static bool
starts_from_present(const FlowPlan *plan)
{
	foreach_ptr(Stream, stream, plan->streams)
	{
		if (stream->mode == STREAM_CHANGES)
			return true;
	}
	return plan->flow->kind == FLOW_SNAPSHOT;
}

static void
refuse_loss(const Dataset *dataset, const char *detail)
{
	if (detail != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot fully refresh %s without losing rows", dataset->name),
				errdetail("%s", detail),
				errhint("To rebuild from what is left, add allow_loss => true."));
}

/* The table's rows would come back, but not what their deletes had done to another. */
static void
refuse_if_cascading(const Dataset *dataset, List *full_ids)
{
	Relation table = table_open(dataset->relid, AccessShareLock);

	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if ((trigger->tgfoid == F_RI_FKEY_CASCADE_DEL || trigger->tgfoid == F_RI_FKEY_SETNULL_DEL ||
			 trigger->tgfoid == F_RI_FKEY_SETDEFAULT_DEL) &&
			!is_emptied(dataset_by_relid(trigger->tgconstrrelid), full_ids))
			refuse_loss(
				dataset,
				psprintf("Emptying it would set off the ON DELETE action of a foreign key of %s.",
						 relation_name(trigger->tgconstrrelid)));
	}
	table_close(table, NoLock);
}

static void
refuse_if_lossy(const Dataset *dataset, List *flows, List *full_ids)
{
	refuse_if_cascading(dataset, full_ids);
	foreach_ptr(FlowPlan, plan, flows)
	{
		if (dataset->has_history && starts_from_present(plan) && versions_have_past(dataset))
			refuse_loss(
				dataset,
				psprintf("It holds past versions, and flow \"%s\" can read only the present rows.",
						 plan->flow->name));
		refuse_loss(dataset, arrivals_find_loss(dataset, plan->flow, plan->file_streams));
		refuse_loss(dataset, kafka_find_loss(dataset, plan->flow, plan->kafka_streams));
		foreach_ptr(Cursor, cursor, cursors_open(plan->flow->id, plan->demands))
		{
			if (stream_has_loss(cursor, plan->streams) &&
				!is_emptied(dataset_by_relid(cursor->relid), full_ids))
				refuse_loss(dataset, psprintf("Table %s no longer holds all that was read from it.",
											  relation_name(cursor->relid)));
		}
	}
}

/*
 * full_ids lists the datasets that are refreshed fully, perhaps with this one.  The caller has
 * locked and planned it, and pushed the snapshot that it will be read under.
 */
void
loss_check(const Dataset *dataset, List *flows, List *full_ids, bool allow_loss)
{
	if (!is_emptied(dataset, full_ids))
		return;
	loss_refuse_if_streamed(dataset, full_ids, "fully refresh");
	if (!allow_loss)
		refuse_if_lossy(dataset, flows, full_ids);
}
