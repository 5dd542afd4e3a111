/*
 * Which datasets must start over in one transaction.
 *
 * A full refresh of a streaming table writes all of its rows again.  If that committed alone, and
 * the update were then stopped, the streams that read the table would take those rows for new ones.
 * So the job that empties a table also takes the streams below it, and all that they read.
 */
#include "postgres.h"

#include "catalog/flow.h"
#include "catalog/source.h"
#include "pipeline/graph.h"
#include "util/compat.h"
#include "worker/restart.h"

/* Has the update yet to refresh the dataset fully?  Nothing would fill a table with no flow. */
bool
restart_is_due(const Update *update, const Dataset *dataset)
{
	return list_member_int(update->full_ids, dataset->id) && dataset->last_full_id != update->id &&
		   flow_list(dataset->id) != NIL;
}

static bool
contains(List *datasets, int32 id)
{
	foreach_ptr(Dataset, dataset, datasets)
	{
		if (dataset->id == id)
			return true;
	}
	return false;
}

/* The streams that must start over with some of the datasets, and are not among them. */
static List *
find_missing_streams(const Update *update, List *datasets)
{
	List *streams = NIL;

	foreach_ptr(Dataset, dataset, datasets)
	{
		const Source *source = source_by_relid(dataset->relid);

		if (source == NULL || !dataset_is_streaming(dataset) || !restart_is_due(update, dataset))
			continue;
		foreach_ptr(Reader, reader, reader_list_of_source(source->id))
		{
			Dataset *stream;

			if ((reader->needs & NEED_WHOLE_ROWS) == 0 || contains(datasets, reader->dataset_id))
				continue;
			if ((stream = dataset_by_id(reader->dataset_id)) != NULL &&
				restart_is_due(update, stream))
				streams = lappend(streams, stream);
		}
	}
	return streams;
}

/*
 * The ids of the datasets that a job for these must refresh, in the order to refresh them in.  This
 * takes no lock.
 */
List *
restart_widen_job(const Update *update, List *dataset_ids)
{
	List *datasets = NIL;
	List *widened = NIL;
	List *streams;

	if (update->full_ids == NIL)
		return dataset_ids;
	foreach_int(id, dataset_ids)
	{
		Dataset *dataset = dataset_by_id(id);

		if (dataset != NULL)
			datasets = lappend(datasets, dataset);
	}
	if ((streams = find_missing_streams(update, datasets)) == NIL)
		return dataset_ids;
	do
		datasets = graph_with_upstream(list_concat(datasets, streams));
	while ((streams = find_missing_streams(update, datasets)) != NIL);

	/* As in any update, what is upstream is left alone if it is another role's. */
	foreach_ptr(Dataset, dataset, datasets)
	{
		if (list_member_int(dataset_ids, dataset->id) ||
			list_member_int(update->full_ids, dataset->id) ||
			has_privs_of_role(update->role, dataset->owner))
			widened = lappend_int(widened, dataset->id);
	}
	return widened;
}
